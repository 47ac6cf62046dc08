"""The SMPP connection of a trial bind: it sends the test message, and keeps the receipts that are about it."""

import asyncio
import contextlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gateway.model.config import Provider
from gateway.providers.smpp.binding import CONNECT_S, ProviderSocket
from gateway.providers.smpp.deliveries import find_receipt, is_intermediate, key_of, meaning_of
from gateway.providers.smpp.submits import receipt_key
from gateway.runtime.clock import monotonic
from gateway.smpp import constants as c
from gateway.smpp.codec import Pdu, ShortMessage, decode_string
from gateway.smpp.constants import PeerError, Status
from gateway.smpp.receipts import Receipt
from gateway.smpp.salvage import CUTS_TEXT, salvage
from gateway.smpp.session import Timers

_ID_FORMATS = ("same", "hex-to-decimal", "decimal-to-hex")


def _id_formats(answer_id: str, receipt: Receipt, preferred: str) -> list[str]:
    """Each `receipt_ids` under which the tracker would match the two. Short ids fit several."""

    def loosely(key: str) -> str:
        return key.lower().strip("{}").removeprefix("0x").replace("-", "").lstrip("0")

    return [
        habit
        for habit in dict.fromkeys((preferred, *_ID_FORMATS))
        if loosely(receipt_key(answer_id, habit, in_receipt=False)) == loosely(key_of(receipt, habit))
    ]


class Report(NamedTuple):
    """One receipt for the test message."""

    pdu: ShortMessage
    receipt: Receipt
    id_format: str
    meaning: str | None  # as in `meaning_of`


@dataclass
class SentPart:
    """One submit_sm of the test message, and what came back for it."""

    status: int | None = None  # None until it is answered
    id: str = ""
    reports: list[Report] = field(default_factory=list)

    @property
    def has_ended(self) -> bool:
        return any(report.meaning not in ("sent", None) for report in self.reports)


class TrialLink(ProviderSocket):
    """The trial's SMPP connection.

    It acknowledges only its own receipts, so the provider keeps every other delivery for the cluster's bind.
    """

    def __init__(self, provider: Provider) -> None:
        timers = Timers(CONNECT_S, provider.enquire_link_seconds, provider.response_seconds)
        super().__init__(server=False, timers=timers)
        self.parts: list[SentPart] = []
        self.strangers: list[str] = []  # the last few ids of others' receipts
        # A receipt that is not marked as one is still known by the test message's id.
        self._provider = provider.model_copy(update={"unmarked_receipts": True})
        self._awaiting_answer = False
        self._held: list[Pdu] = []  # a receipt may overtake the answer that gives its id
        self._changed = asyncio.Event()

    async def send(self, bodies: list[bytes]) -> int | None:
        """Sends parts until one is refused. Returns the last answer's status, or None if none came."""
        self.parts = []
        for body in bodies:
            self.parts.append(part := SentPart())
            self._awaiting_answer = True
            self.session.request(c.SUBMIT_SM, body, monotonic(), part)
            self.flush()
            while self._awaiting_answer and not self.lost.is_set():
                await self._change()
            if part.status != Status.OK:
                break
        return self.parts[-1].status

    async def await_receipts(self, patience_s: float) -> None:
        """Until each id has a final one. Only the whole wait can show that a provider leaves a part unreported."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience_s):
                while not self.lost.is_set() and {p.id for p in self.parts} - {p.id for p in self.parts if p.has_ended}:
                    await self._change()

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def on_input(self, requests: list[Pdu], responses: list[tuple[Pdu, Any]]) -> None:
        for answer, part in responses:
            part.status, part.id, self._awaiting_answer = answer.status, decode_string(answer.body)[:128], False
        self._held += requests
        while self._held and (not self._awaiting_answer or len(self._held) > 1000):
            pdu = self._held.pop(0)
            self.session.respond(pdu, Status.OK if self._take(pdu) else Status.TEMPORARY_ERROR, b"\0")
        self._changed.set()

    def on_overdue(self, contexts: list[Any]) -> None:
        self._awaiting_answer = False
        self._changed.set()

    def on_lost(self) -> None:
        self._changed.set()

    def _take(self, pdu: Pdu) -> bool:
        provider = self._provider
        try:
            m, fault = salvage(pdu.body, data_sm=pdu.command == c.DATA_SM)
            receipt = find_receipt(m, provider, cut=fault in CUTS_TEXT)
        except PeerError:
            return False
        if receipt is None:
            return False
        # With ids that follow each other, a receipt may fit one part as it is and another in a different base.
        fits = [
            (_ID_FORMATS.index(habit) if habit != provider.receipt_ids else -1, part.has_ended, habit, part)
            for part in self.parts
            if part.id and not part.status
            for habit in _id_formats(part.id, receipt, provider.receipt_ids)
        ]
        if not fits:
            self.strangers = [*self.strangers[-9:], receipt.message_id]
            return False
        *_, habit, part = min(fits, key=lambda fit: fit[:2])
        meaning = "sent" if is_intermediate(m, receipt, provider) else meaning_of(receipt, provider)
        part.reports = [*part.reports[-19:], Report(pdu=m, receipt=receipt, id_format=habit, meaning=meaning)]
        return True
