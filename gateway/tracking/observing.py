"""Counts what a tracker's transaction did, for the quality app. No I/O, no clock.

The tracker counts because only it knows which message a receipt is about, and ends each message once.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from gateway.model.config import CANARY, Config
from gateway.model.countries import NO_COUNTRY, quick_country
from gateway.model.numbers import digits_of
from gateway.model.quality import SLOT_MS, USED, Observation, Observations, encode_observations
from gateway.tracking.correlation import OPEN_STATUSES, MessageHistory
from gateway.tracking.row_keys import Owner

# A message that was never accepted counts against its provider with these statuses, except with these errors.
_FAILURES = ("rejected", "unknown")
_NOT_THE_PROVIDERS = ("invalid_message", "no_route", "incomplete", "no_credit", "daily_cap", "opted_out")
_REFUSED = " refused it with "  # in the step "rerouted", as `Failover.after_refusal` words it

# A history before a transaction: its status, and how many steps it had.
Before = tuple[str, int]
_NEW: Before = ("accepted", 0)


class Observer:
    """The counts of one transaction."""

    def __init__(self) -> None:
        self._rows: dict[tuple[str, str, str, int], Observation] = {}

    @property
    def providers(self) -> list[str]:
        return list({provider for provider, _, _, _ in self._rows if provider})

    def record(self) -> bytes:
        """Empty if there is nothing to tell. The audit's canary is left out, so that an idle cluster tells nothing."""
        rows = [row for row in self._rows.values() if row.customer != CANARY]
        return encode_observations(Observations(rows)) if rows else b""

    def accepted(self, rows: Iterable[tuple[Any, ...]]) -> None:
        """Takes rows of the table `messages`."""
        lists: dict[tuple[str, str, int], list[int]] = {}
        for _, inbound, owner, _, digits, accepted_at, _, _ in rows:
            if not inbound and digits.isdecimal() and (country := quick_country(digits)) != NO_COUNTRY:
                lists.setdefault((owner, country, accepted_at // SLOT_MS), []).append(int(digits))
        for (owner, country, slot), numbers in lists.items():
            self._row("", country, Owner.of_key(owner).name, slot * SLOT_MS).numbers += numbers

    def changed(
        self, histories: Mapping[str, MessageHistory], ids: Iterable[str], before: Mapping[str, Before]
    ) -> None:
        """Every message passes here twice, so the usual history takes a short way: a submit, and then its receipt."""
        rows = self._rows
        for id_ in ids:
            history = histories[id_]
            steps, summary, status = history.steps, history.summary, history.status
            country = quick_country(digits_of(summary.destination))
            is_usual = (status == "sent" and len(steps) == 1) or (
                status == "delivered" and len(steps) == 2 and steps[1][1] == "receipt"
            )
            if not is_usual:
                self._changed(history, country, before.get(id_, _NEW))
                continue
            at, (former, known) = steps[0][0], before.get(id_, _NEW)
            key = history.provider, country, summary.customer, at - at % SLOT_MS
            row = rows.get(key) or self._row(*key)
            if not known:
                row.sent += 1
            if status == "delivered" and former != "delivered":
                row.delivered += 1
                row.delay_ms += max(0, history.done_at - at)

    def _changed(self, history: MessageHistory, country: str, before: Before) -> None:
        (former, known), customer, sent_at = before, history.summary.customer, None
        for place, (at, event, detail) in enumerate(history.steps):
            if event == "submitted" and sent_at is None:
                sent_at, row = at, self._row(history.provider, country, customer, at)
                row.sent += place >= known
            elif place >= known and (provider := _failed_attempt(event, detail)):
                self._failure(provider, country, customer, at)
        has_ended = former in OPEN_STATUSES and history.status not in OPEN_STATUSES
        if sent_at is None:
            if has_ended and history.status in _FAILURES and history.error not in _NOT_THE_PROVIDERS:
                self._failure(history.provider, country, customer, history.done_at)
            return
        if has_ended and history.status == "delivered":
            row.delivered += 1
            row.delay_ms += max(0, history.done_at - sent_at)
        elif has_ended:
            row.failed += 1
        row.used += next((place for place, step in enumerate(history.steps) if step[1] == USED), -1) >= known

    def _failure(self, provider: str, country: str, customer: str, at: int) -> None:
        if provider:
            row = self._row(provider, country, customer, at)
            row.sent += 1
            row.failed += 1

    def _row(self, provider: str, country: str, customer: str, at: int) -> Observation:
        key = provider, country, customer, at - at % SLOT_MS
        if (row := self._rows.get(key)) is None:
            row = self._rows[key] = Observation(*key)
        return row


def _failed_attempt(event: str, detail: str) -> str:
    """The provider, if this step says that one refused the message or did not answer, and that it was tried again."""
    if event == "unanswered":
        return detail.removeprefix("by ")
    if event == "rerouted" and _REFUSED in detail:
        return detail.partition(_REFUSED)[0].rpartition(" ")[2]
    return ""


class ReceiptClock:
    """Tells the quality app how far a tracker has read, for as long as a provider's receipts may become overdue.

    A receipt that waits in Kafka for a slow tracker is not overdue, so the app cannot go by its own clock.
    """

    def __init__(self) -> None:
        self._active_at: dict[str, int] = {}  # by provider
        self._told_slot = 0

    def saw(self, providers: Iterable[str], now_ms: int) -> None:
        self._active_at.update(dict.fromkeys(providers, now_ms))

    def record(self, read_to: int, config: Config) -> bytes:
        """At most one for each slot, and otherwise empty."""
        slot = read_to - read_to % SLOT_MS
        if slot == self._told_slot or not self._active_at:
            return b""
        self._told_slot, rows = slot, []
        for name, active_at in list(self._active_at.items()):
            provider = config.providers.get(name) if name != CANARY else None
            if provider is not None:
                rows.append(Observation(provider=name, country="", customer="", slot=slot, read_to=read_to))
            if provider is None or read_to > active_at + 1000 * provider.receipt_overdue_seconds + SLOT_MS:
                del self._active_at[name]
        return encode_observations(Observations(rows)) if rows else b""
