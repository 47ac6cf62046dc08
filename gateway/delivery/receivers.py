"""The receiver binds that customers have on this node, and the deliver_sm that are on their way through them."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import Struct

from gateway.delivery.pdus import for_version_33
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


# Gets a channel, and the number and status of some of its PDUs.
Report = Callable[[Channel, list[tuple[int, int]]], None]


class _Outbound(Struct, eq=False, gc=False):
    """One deliver_sm. It is its own context in the session."""

    channel: Channel
    number: int
    body: bytes


@dataclass(slots=True)
class _Bind:
    """One receiver bind, with the PDUs that it has yet to answer."""

    takes_tlvs: bool
    awaited: set[_Outbound] = field(default_factory=set)
    silent: bool = False  # an answer is overdue, and none has come since


@dataclass(slots=True)
class _Binds:
    """One customer's binds, and the PDUs that wait for a place in their windows."""

    generation: int
    links: dict[Link, _Bind] = field(default_factory=dict)
    unsent: deque[_Outbound] = field(default_factory=deque)


class Receivers:
    """Sends PDUs through customers' binds, each within its customer's window, and reports every answer.

    It stores nothing. A PDU's queue belongs to the node that sent the request, which sends the PDU again if it comes
    back as RETURNED, or if this node is lost. Ingress adds and removes the binds, and passes on their responses.
    """

    def __init__(
        self,
        live: LiveConfig,
        may_send: Callable[[], bool],
        *,
        answered: Report,
        returned: Report,
        changed: Callable[[str], None],
    ) -> None:
        """`changed` gets a customer that has bound or unbound. Only `answered` may call `take` before it returns."""
        self._live, self._may_send, self._changed = live, may_send, changed
        self._answered, self._returned = answered, returned
        self._binds: dict[str, _Binds] = {}
        self._stopped = False

    @property
    def customers(self) -> list[str]:
        """Those that can be delivered to here."""
        return [] if self._stopped else list(self._binds)

    @property
    def awaiting(self) -> bool:
        return any(bind.awaited for binds in self._binds.values() for bind in binds.links.values())

    def count(self, customer: str) -> int:
        return len(self._binds[customer].links) if customer in self._binds and not self._stopped else 0

    def add(self, customer: str, link: Link, *, takes_tlvs: bool = True) -> None:
        """The bind is the present customer's. Those of a removed one of that name get nothing more."""
        generation = self._live.config.generation(customer)
        if (former := self._binds.get(customer)) and former.generation != generation:
            for old in list(former.links):
                self.remove(customer, old)
        self._binds.setdefault(customer, _Binds(generation)).links[link] = _Bind(takes_tlvs)
        self._send(customer)
        self._changed(customer)

    def remove(self, customer: str, link: Link) -> None:
        """Does nothing the second time."""
        binds = self._binds.get(customer)
        if binds is None or link not in binds.links:
            return
        self._return(binds.links.pop(link).awaited)
        if not binds.links:
            self.give_back(lambda _: True, customer)
            del self._binds[customer]
        self._changed(customer)

    def take(self, request: RelayRequest, *, valid: bool) -> None:
        channel, binds = Channel(request.origin, request.channel), self._binds.get(request.customer)
        if valid and binds and binds.generation == request.generation and not self._stopped:
            binds.unsent.extend([_Outbound(channel, number, body) for number, body in request.pdus])
            self._send(request.customer)
        else:
            self._returned(channel, [(number, RETURNED) for number, _ in request.pdus])

    def answered(self, customer: str, link: Link, responses: list[tuple[Pdu, Any]]) -> None:
        self._conclude(customer, link, responses, silent=False)

    def overdue(self, customer: str, link: Link, contexts: list[Any]) -> None:
        stand_in = Pdu(command=c.GENERIC_NACK, status=OVERDUE, sequence=0)
        self._conclude(customer, link, [(stand_in, outbound) for outbound in contexts], silent=True)

    def give_back(self, chosen: Callable[[Channel], bool], customer: str | None = None) -> None:
        """Returns the unsent PDUs of these channels, for one customer or all."""
        for binds in self._binds.values() if customer is None else filter(None, [self._binds.get(customer)]):
            self._return([outbound for outbound in binds.unsent if chosen(outbound.channel)])
            binds.unsent = deque(outbound for outbound in binds.unsent if not chosen(outbound.channel))

    def stop(self) -> None:
        """Sends nothing more. Answers to what was sent are still reported."""
        self._stopped = True
        self.give_back(lambda _: True)

    def _return(self, pdus: Iterable[_Outbound]) -> None:
        for outbound in pdus:
            self._returned(outbound.channel, [(outbound.number, RETURNED)])

    def _conclude(self, customer: str, link: Link, responses: list[tuple[Pdu, Any]], *, silent: bool) -> None:
        binds = self._binds.get(customer)
        bind = (binds and binds.links.get(link)) or _Bind(takes_tlvs=True)
        bind.silent, by_channel, channel = silent, dict[Channel, list[tuple[int, int]]](), None
        for pdu, outbound in responses:
            bind.awaited.discard(outbound)
            if outbound.channel is not channel:
                channel = outbound.channel
                statuses = by_channel.setdefault(channel, [])
            statuses.append((outbound.number, pdu.status))
        for channel, statuses in by_channel.items():
            self._answered(channel, statuses)
        if customer in self._binds:
            self._send(customer)

    def _send(self, name: str) -> None:
        binds, config = self._binds[name], self._live.config
        if not binds.unsent:
            return
        customer = config.customers.get(name)
        if customer is None or binds.generation != config.generation(name) or not self._may_send():
            self.give_back(lambda _: True, name)
            return
        now, usable = monotonic(), [(link, bind) for link, bind in binds.links.items() if link.usable]
        for link, bind in [entry for entry in usable if not entry[1].silent] or usable:
            if (count := min(customer.window - len(bind.awaited), len(binds.unsent))) > 0:
                request = link.session.request
                for _ in range(count):
                    outbound = binds.unsent.popleft()
                    bind.awaited.add(outbound)
                    body = outbound.body if bind.takes_tlvs else for_version_33(outbound.body)
                    request(c.DELIVER_SM, body, now, outbound)
                link.flush()
