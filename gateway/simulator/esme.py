"""A simulated customer: an SMPP client."""

import asyncio
import ssl
from collections.abc import Callable
from typing import Any

from gateway.runtime.clock import monotonic
from gateway.runtime.link import Link, connect
from gateway.runtime.settings import split_address
from gateway.smpp import constants as c
from gateway.smpp.codec import Bind, Pdu, ShortMessage, decode_short_message, decode_string, encode_short_message
from gateway.smpp.session import Timers
from gateway.text import alphabets, udh
from gateway.text.rendering import Style, render


def text_messages(source: str, destination: str, text: str, reference: int = 0, **fields: Any) -> list[ShortMessage]:
    """The short messages that carry a text, split as a handset would split it."""
    data, coding = alphabets.encode(text)
    data_coding, segments = render([(b"", data)], coding, alphabets.NO_CLASS, Style(), reference)
    return [
        ShortMessage(
            source, destination, s.data, esm_class=c.ESM_UDH if s.has_header else 0, data_coding=data_coding, **fields
        )
        for s in segments
    ]


def whole_texts(messages: list[ShortMessage]) -> list[str]:
    """What a handset shows after receiving these, in the order of completion."""
    texts: list[str] = []
    pending: dict[tuple[str, str, str, int], dict[int, bytes]] = {}
    for m in messages:
        place, _, start = udh.read_header(m.data) if m.esm_class & c.ESM_UDH else (None, b"", 0)
        data = m.data[start:]
        if place is not None:
            key = m.source, m.destination, place.reference, place.total
            parts = pending.setdefault(key, {})
            parts[place.number] = data
            if len(parts) < place.total:
                continue
            data = b"".join(data for _, data in sorted(pending.pop(key).items()))
        texts.append(alphabets.decode(data, alphabets.read_data_coding(m.data_coding, alphabets.GSM)[0]) or "")
    return texts


class Esme(Link):
    """A simulated customer's SMPP client. By default it acknowledges every delivery, and keeps it in `delivered`."""

    def __init__(self) -> None:
        super().__init__(server=False, timers=Timers(10, 15, 30))
        self.delivered: list[ShortMessage] = []
        self.on_delivery: Callable[[Pdu], int] = self._keep  # returns the status to answer with
        self._awaited: set[asyncio.Future[Pdu]] = set()

    async def bind(
        self, address: str, name: str, password: str, kind: str = "transceiver", tls: ssl.SSLContext | None = None
    ) -> "Esme":
        """Raises BindFailed."""
        return await connect(self, *split_address(address), c.BIND_KINDS[kind], Bind(name, password), tls)

    async def request(self, command: int, body: bytes) -> Pdu:
        """Raises ConnectionError if no answer comes."""
        if not self.usable:
            raise ConnectionError(self.session.closed)
        answer: asyncio.Future[Pdu] = self._loop.create_future()
        self._awaited.add(answer)
        answer.add_done_callback(self._awaited.discard)
        self.session.request(command, body, monotonic(), answer)
        self.flush()
        return await answer

    async def submit(self, message: ShortMessage) -> tuple[int, str]:
        """Sends a submit_sm, and returns the status and the message id of its response."""
        answer = await self.request(c.SUBMIT_SM, encode_short_message(message))
        return answer.status, decode_string(answer.body)

    def on_input(self, requests: list[Pdu], responses: list[tuple[Pdu, Any]]) -> None:
        for pdu in requests:
            self.session.respond(pdu, self.on_delivery(pdu), b"\0")
        self.on_answers(responses)

    def on_answers(self, responses: list[tuple[Pdu, Any]]) -> None:
        for pdu, answer in responses:
            if not answer.done():
                answer.set_result(pdu)

    def on_overdue(self, contexts: list[Any]) -> None:
        for answer in self._awaited.intersection(contexts):
            if not answer.done():
                answer.set_exception(ConnectionError(self.session.closed or "no answer came"))

    def on_lost(self) -> None:
        self.on_overdue(list(self._awaited))

    def _keep(self, pdu: Pdu) -> int:
        self.delivered.append(decode_short_message(pdu.body))
        return 0
