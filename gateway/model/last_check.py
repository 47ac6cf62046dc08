"""The rules that have the last word before a provider is sent a message. No I/O, no clock."""

from collections.abc import Callable
from typing import NamedTuple

from gateway.model.bulk_orders import BulkOrders
from gateway.model.records import Ended, FinalStatus, Message, MessageSummary


class Ending(NamedTuple):
    """A rule's answer that the message is never sent, with the outcome that it gets."""

    status: FinalStatus
    error: str
    detail: str = ""
    is_certain: bool = False  # it has been shown that no earlier owner of its queue sent it

    def event(self, message: Message, at: int) -> Ended:
        summary = MessageSummary.of(message)
        return Ended(summary=summary, at=at, status=self.status, error=self.error, detail=self.detail)

    def in_doubt(self) -> "Ending":
        """The same for a message that a provider may have without having said so."""
        unknown = Ending("unknown", "no_answer", f"it was stopped ({self.error}), but may have left before")
        return self if self.is_certain else unknown


CANCELLED_IN_BULK = Ending("cancelled", "cancelled", "by the operator")


class Change(NamedTuple):
    """A rule's answer that it has changed the message in place, with the step for its timeline.

    A message whose `scheduled_at` is now in the future leaves its provider's queue for the schedule.
    """

    at: int
    event: str
    detail: str


# Is given a message and the time before each attempt, so it must be quick. None lets the message pass.
Rule = Callable[[Message, int], Ending | Change | None]


class LastCheck:
    """One node's rules: cancellations, opt-outs and quiet hours. While none is on, a message pays nothing for them.

    No rule is asked about a message that awaits a provider's answer, or of which a segment has been accepted.
    """

    def __init__(self) -> None:
        self.rules: list[Rule] = []  # always this list, as connections keep a reference
        self.bulk = BulkOrders()  # apart from the rules, as an order may name a provider. `Stops` keeps it current
        self._loading: set[str] = set()

    @property
    def is_ready(self) -> bool:
        """Whether every rule has its data. Until then the node takes no work."""
        return not self._loading

    def switch(self, rule: Rule, *, on: bool) -> None:
        """Keep a rule off while it has nothing to stop."""
        if on and rule not in self.rules:
            self.rules.append(rule)
        elif not on and rule in self.rules:
            self.rules.remove(rule)

    def await_data(self, name: str) -> Callable[[], None]:
        """For a rule whose data is read at the node's start. Call the result once it has been."""
        self._loading.add(name)
        return lambda: self._loading.discard(name)
