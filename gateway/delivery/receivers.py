"""The receiver binds that customers have on this node, and the deliver_sm that are on their way through them."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gateway.delivery.relay_records import OVERDUE, RETURNED, Address, RelayRequest
from gateway.routing.live import LiveConfig
from gateway.runtime.clock import monotonic
from gateway.runtime.link import Link
from gateway.smpp import constants as c
from gateway.smpp.codec import Pdu


class Channel(NamedTuple):
    """The sender that a PDU came from, and to which its answer goes."""

    origin: Address
    number: int


_PduId = tuple[Channel, int]


@dataclass
class _Binds:
    """One customer's binds with the PDUs that each awaits an answer to, and the PDUs that wait for a place."""

    links: dict[Link, set[_PduId]] = field(default_factory=dict)
    unsent: deque[tuple[_PduId, bytes]] = field(default_factory=deque)


class Receivers:
    """Sends PDUs through customers' binds, each within its customer's window, and reports every answer.

    It stores nothing. A PDU's queue belongs to the node that sent the request, which sends the PDU again if it comes
    back as RETURNED, or if this node is lost. Ingress adds and removes the binds, and passes on their responses.
    """

    def __init__(
        self,
        live: LiveConfig,
        may_send: Callable[[], bool],
        report: Callable[[Channel, int, int], None],
        changed: Callable[[str], None],
    ) -> None:
        """`report` gets a PDU's channel, number and status. `changed` gets a customer that has bound or unbound."""
        self._live, self._may_send, self._report, self._changed = live, may_send, report, changed
        self._binds: dict[str, _Binds] = {}
        self._stopped = False

    @property
    def customers(self) -> list[str]:
        """Those that can be delivered to here."""
        return [] if self._stopped else list(self._binds)

    @property
    def awaiting(self) -> bool:
        return any(any(binds.links.values()) for binds in self._binds.values())

    def count(self, customer: str) -> int:
        return len(self._binds[customer].links) if customer in self._binds and not self._stopped else 0

    def add(self, customer: str, link: Link) -> None:
        self._binds.setdefault(customer, _Binds()).links[link] = set()
        self._send(customer)
        self._changed(customer)

    def remove(self, customer: str, link: Link) -> None:
        binds = self._binds[customer]
        for channel, number in binds.links.pop(link):
            self._report(channel, number, RETURNED)
        if not binds.links:
            self.give_back(lambda _: True, customer)
            del self._binds[customer]
        self._changed(customer)

    def take(self, request: RelayRequest, *, valid: bool) -> None:
        channel = Channel(request.origin, request.channel)
        if valid and self.count(request.customer):
            self._binds[request.customer].unsent.extend(((channel, number), body) for number, body in request.pdus)
            self._send(request.customer)
        else:
            for number, _ in request.pdus:
                self._report(channel, number, RETURNED)

    def answered(self, customer: str, link: Link, responses: list[tuple[Pdu, Any]]) -> None:
        self._conclude(customer, link, [(id_, pdu.status) for pdu, id_ in responses])

    def overdue(self, customer: str, link: Link, contexts: list[Any]) -> None:
        self._conclude(customer, link, [(id_, OVERDUE) for id_ in contexts])

    def give_back(self, chosen: Callable[[Channel], bool], customer: str | None = None) -> None:
        """Returns the unsent PDUs of these channels, for one customer or all."""
        for binds in self._binds.values() if customer is None else filter(None, [self._binds.get(customer)]):
            unsent, binds.unsent = binds.unsent, deque()
            for entry in unsent:
                if chosen(entry[0][0]):
                    self._report(*entry[0], RETURNED)
                else:
                    binds.unsent.append(entry)

    def stop(self) -> None:
        """Sends nothing more. Answers to what was sent are still reported."""
        self._stopped = True
        self.give_back(lambda _: True)

    def _conclude(self, customer: str, link: Link, statuses: list[tuple[_PduId, int]]) -> None:
        binds = self._binds.get(customer)
        awaited = binds.links.get(link, set()) if binds else set()
        for id_, status in statuses:
            awaited.discard(id_)
            self._report(*id_, status)
        if binds:
            self._send(customer)

    def _send(self, name: str) -> None:
        binds, customer = self._binds[name], self._live.config.customers.get(name)
        if not binds.unsent:
            return
        if customer is None or not self._may_send():
            self.give_back(lambda _: True, name)
            return
        now = monotonic()
        for link, awaited in list(binds.links.items()):
            if link.usable and binds.unsent and len(awaited) < customer.window:
                for _ in range(min(customer.window - len(awaited), len(binds.unsent))):
                    id_, body = binds.unsent.popleft()
                    awaited.add(id_)
                    link.session.request(c.DELIVER_SM, body, now, id_)
                link.flush()
