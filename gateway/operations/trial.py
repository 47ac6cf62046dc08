"""A trial bind to a provider, from outside the cluster, and a test message that shows its receipts' id format."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from gateway.ingress.http.bodies import Submit, read_submit
from gateway.ingress.http.dialect import Problem
from gateway.model.config import Customer, Provider
from gateway.model.conversion import style_of, write_message
from gateway.model.errors import OperatorError
from gateway.model.ids import new_id
from gateway.providers.smpp.submits import receipt_key
from gateway.providers.smpp.transport import tls_context
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.link import BindFailed, Link, connect
from gateway.smpp import constants as c
from gateway.smpp.codec import Bind, Pdu, decode_short_message, decode_string
from gateway.smpp.constants import PeerError, Status
from gateway.smpp.receipts import Receipt, is_receipt, parse_receipt
from gateway.smpp.session import Timers

RECEIPT_S = 60
_FORMATS = ("same", "hex-to-decimal", "decimal-to-hex")
_UNDER_WAY = ("ACCEPTD", "ENROUTE")
_MENDS: dict[int | None, str] = {
    Status.INVALID_PASSWORD: "The password is wrong: correct it in the Connection.",
    Status.INVALID_SYSTEM_ID: "The system ID is wrong: correct the Connection's login.",
    Status.ALREADY_BOUND: "The account has no bind to spare: stop whatever else is bound to it.",
    None: "Check the Connection's host, port and TLS fields, and that the provider admits this machine's address.",
}


def id_format(answer_id: str, receipt_id: str, preferred: str) -> str | None:
    """The `receipt_ids` under which a node would match the two. Short ids fit several, and `preferred` wins."""
    for habit in (preferred, *_FORMATS):
        if receipt_key(answer_id, habit, in_receipt=False) == receipt_key(receipt_id, habit, in_receipt=True):
            return habit
    return None


def trial_message(provider: Provider, sender: str, number: str) -> bytes:
    """The submit_sm that a node would write."""
    if provider.bind_type == "receiver":
        raise OperatorError("A receiver cannot send. Leave test_number empty.")
    submit, now_ms = Submit(source=sender, to=number, text="Heliograph test message"), wall_ms()
    try:
        message = read_submit(submit, Customer(name="trial", password="none"), new_id(now_ms), now_ms).message
    except Problem as problem:
        raise OperatorError(problem.detail.replace("`to`", "test_number").replace("`from`", "test_sender")) from None
    return write_message(message, style_of(provider), (), 0, int(provider.receipts != "none"))[0]


def try_provider(
    provider: Provider, message: bytes | None, say: Callable[[str], None], patience_s: float = RECEIPT_S
) -> str:
    """Returns the `receipt_ids` to use, with the bind closed again. The password is in clear."""
    return asyncio.run(_try(provider, message, say, patience_s))


async def _try(provider: Provider, message: bytes | None, say: Callable[[str], None], patience_s: float) -> str:
    link, bind = _TrialLink(provider), Bind(provider.system_id, provider.password, provider.system_type)
    try:
        await connect(link, provider.host, provider.port, c.BIND_KINDS[provider.bind_type], bind, tls_context(provider))
    except BindFailed as error:
        mend = _MENDS.get(error.status, "Check the Connection's login, password and system type with the provider.")
        raise OperatorError(f"The trial bind to {provider.name} failed: {error}. {mend}") from None
    say(f"{provider.host}:{provider.port} accepted a trial bind as {provider.system_id}.")
    try:
        if message is not None:
            await link.send(message, patience_s)
            say(_verdict(link, patience_s))
    finally:
        await link.unbind(2)
    return link.habit


def _verdict(link: "_TrialLink", patience_s: float) -> str:
    if link.answer is None:
        raise OperatorError(f"The test message got no answer ({link.session.closed or 'timeout'}). Ask the provider.")
    if link.answer.status:
        raise OperatorError(
            f"The test message was refused with {c.describe(link.answer.status)}. "
            "Check that the account may use this test_sender and test_number."
        )
    if not link.expects_receipt:
        return f"The test message was accepted as {link.answer_id}. This bind gets no receipts."
    if link.receipt is None:
        others = f" Receipts came for other ids, such as {link.strangers[-1]}." if link.strangers else ""
        raise OperatorError(
            f"The test message was accepted as {link.answer_id}, but no receipt for it came within {patience_s:g} s."
            f'{others} Use a handset that is switched on, or put "receipts": "none" in the settings.'
        )
    if link.receipt.state not in ("DELIVRD", *_UNDER_WAY):
        raise OperatorError(
            f"The test message was not delivered: stat:{link.receipt.state} err:{link.receipt.error}. "
            "Check test_number, or ask the provider what that code means."
        )
    return (
        f"The test message was accepted as {link.answer_id}, and its receipt ({link.receipt.state}) names it "
        f"{link.receipt.message_id}: receipt_ids is {link.habit}."
    )


class _TrialLink(Link):
    """The trial's SMPP connection.

    It acknowledges only its own receipt, so the provider keeps every other delivery for the cluster's bind.
    """

    def __init__(self, provider: Provider) -> None:
        super().__init__(server=False, timers=Timers(10, provider.enquire_link_seconds, provider.response_seconds))
        self.habit: str = provider.receipt_ids
        self.expects_receipt = provider.receipts != "none" and provider.bind_type == "transceiver"
        self.answer: Pdu | None = None
        self.answer_id = ""
        self.receipt: Receipt | None = None
        self.strangers: list[str] = []
        self._awaiting_answer = False
        self._held: list[Pdu] = []  # a receipt may overtake the answer that gives its id
        self._done = asyncio.Event()

    async def send(self, message: bytes, patience_s: float) -> None:
        self._awaiting_answer = True
        self.session.request(c.SUBMIT_SM, message, monotonic(), message)
        self.flush()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._done.wait(), patience_s)

    def on_input(self, requests: list[Pdu], responses: list[tuple[Pdu, Any]]) -> None:
        for answer, _ in responses:
            self.answer, self.answer_id, self._awaiting_answer = answer, decode_string(answer.body)[:128], False
            if answer.status or not self.expects_receipt:
                self._done.set()
        self._held += requests
        while self._held and not self._awaiting_answer:
            pdu = self._held.pop(0)
            self.session.respond(pdu, Status.OK if self._take(pdu) else Status.TEMPORARY_ERROR, b"\0")

    def on_overdue(self, contexts: list[Any]) -> None:
        self._done.set()

    def on_lost(self) -> None:
        self._done.set()

    def _take(self, pdu: Pdu) -> bool:
        try:
            delivery = decode_short_message(pdu.body, data_sm=pdu.command == c.DATA_SM)
        except PeerError:
            return False
        receipt = parse_receipt(delivery) if self.answer_id and is_receipt(delivery) else None
        if receipt is None:
            return False
        habit = id_format(self.answer_id, receipt.message_id, self.habit)
        if habit is None:
            self.strangers.append(receipt.message_id)
            return False
        if not self._done.is_set():
            self.habit, self.receipt = habit, receipt
            if receipt.state not in _UNDER_WAY:
                self._done.set()
        return True
