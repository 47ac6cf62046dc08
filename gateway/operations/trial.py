"""A trial bind to a provider, from outside the cluster, and a test message that shows its habits."""

import asyncio
import secrets
from collections.abc import Callable

from msgspec.structs import replace

from gateway.ingress.http.bodies import Submit, read_submit
from gateway.ingress.http.dialect import Problem
from gateway.model.config import Customer, Provider
from gateway.model.conversion import style_of
from gateway.model.errors import OperatorError
from gateway.model.ids import new_id
from gateway.model.records import Message, Part
from gateway.operations.learning import Keys, Learnt, alternatives, field_refused, learn_from_receipts
from gateway.operations.trial_link import TrialLink
from gateway.providers.smpp import binding
from gateway.providers.smpp.submits import submit_writer
from gateway.providers.transport import ConnectFailed
from gateway.runtime.clock import wall_ms
from gateway.smpp import constants as c
from gateway.smpp.codec import decode_short_message, encode_short_message
from gateway.text import gsm, udh

RECEIPT_S = 60
_HALVES = (b"Heliograph test ", b"message")


def trial_message(provider: Provider, sender: str, number: str) -> Message:
    if provider.bind_type == "receiver":
        raise OperatorError("A receiver cannot send. Leave test_number empty.")
    submit, now_ms = Submit(source=sender, to=number, text=b"".join(_HALVES).decode()), wall_ms()
    try:
        return read_submit(submit, Customer(name="trial", password="none"), new_id(now_ms), now_ms).message
    except Problem as problem:
        raise OperatorError(problem.detail.replace("`to`", "test_number").replace("`from`", "test_sender")) from None


def try_provider(
    provider: Provider, message: Message | None, say: Callable[[str], None], patience_s: float = RECEIPT_S
) -> Learnt:
    """Returns what the trial showed, with the bind closed again. The password is in clear."""
    return asyncio.run(_try(provider, message, say, patience_s))


async def _try(provider: Provider, message: Message | None, say: Callable[[str], None], patience_s: float) -> Learnt:
    link = await _bind(provider, say)
    try:
        if message is None:
            return Learnt()
        keys = await _send(link, provider, message, say)
        provider, ids = provider.model_copy(update=keys), " and ".join(part.id for part in link.parts)
        accepted = f"The test message was accepted as {ids}"
        if not _gets_receipts(provider):
            say(f"{accepted}. This bind gets no receipts.")
            return Learnt(keys)
        await link.await_receipts(patience_s)
        _check_receipts(link, accepted, patience_s)
        learnt = learn_from_receipts(provider, link.parts, message.destination, waited=link.usable)
        learnt.keys = keys | learnt.keys
        last = [part.reports[-1].receipt for part in link.parts if part.reports][-1]
        habit = learnt.keys["receipt_ids"]
        say(f"{accepted}, and its receipt ({last.state}) names it {last.message_id}: receipt_ids is {habit}.")
        return learnt
    finally:
        await link.unbind(2)


async def _bind(provider: Provider, say: Callable[[str], None]) -> TrialLink:
    reasons = []
    for address in binding.addresses_of(provider):
        link = TrialLink(provider)
        try:
            await binding.open_socket(link, provider, address)
            await binding.bind(link, provider, provider.password)
        except ConnectFailed as error:
            reasons.append(binding.at_address(provider, address, str(error)))
            if error.bad_login:
                break  # providers lock accounts that keep failing
        else:
            skipped = "".join(f" Before that, {reason}." for reason in reasons)
            say(f"{address[0]}:{address[1]} accepted a trial bind as {provider.system_id}.{skipped}")
            return link
    raise OperatorError(
        f"The trial bind to {provider.name} failed: {'. '.join(reasons)}. The address and login are in the Connection."
    )


async def _send(link: TrialLink, provider: Provider, message: Message, say: Callable[[str], None]) -> Keys:
    """Sends the message, in other forms while a field of its first part is refused. Returns the keys that it took."""
    kept: Keys = {}
    status = await link.send(_bodies(provider, message))
    mended = set()
    while status and len(link.parts) == 1 and (group := field_refused(status)) not in mended:
        mended.add(group)
        refusal = status
        for keys in alternatives(refusal, provider, message.source, message.destination):
            say(f"The test message was refused with {c.describe(status or refusal)}. Trying {_listed(keys)}.")
            status = await link.send(_bodies(provider.model_copy(update=kept | keys), message))
            if status not in group or len(link.parts) > 1:
                kept |= keys
                break
        else:
            status = refusal
    if status is None:
        raise OperatorError(f"The test message got no answer ({link.session.closed or 'timeout'}). Ask the provider.")
    if status:
        raise OperatorError(
            f"The test message was refused with {c.describe(status)}. "
            "Check that the account may use this test_sender and test_number."
        )
    if "source_ton" in kept and provider.alphanumeric_ton is provider.alphanumeric_npi is None:
        kept |= {"alphanumeric_ton": 5, "alphanumeric_npi": 0}  # a number as the sender shows nothing about names
    return kept


def _listed(keys: Keys) -> str:
    return ", ".join(f"{key}: {value}" for key, value in keys.items())


def _gets_receipts(provider: Provider) -> bool:
    return provider.receipts != "none" and provider.bind_type == "transceiver"


def _bodies(provider: Provider, message: Message) -> list[bytes]:
    """The submits that a node would write, but in two parts where that can show which parts are reported."""
    write, style = submit_writer(provider), style_of(provider)
    if provider.concatenation == "payload" or provider.receipts != "all" or not _gets_receipts(provider):
        return write(message, style, (), 0, "", "")
    reference, bodies = secrets.randbits(8), []
    for number, half in enumerate(_HALVES, 1):
        [body] = write(replace(message, parts=(Part(ids=(message.id,), data=half),)), style, (), 0, "", "")
        m = decode_short_message(body)
        if provider.concatenation == "sar":
            place = reference.to_bytes(2), b"\2", bytes((number,))
            m.tlvs += tuple(zip((c.TLV_SAR_REFERENCE, c.TLV_SAR_TOTAL, c.TLV_SAR_NUMBER), place, strict=True))
        else:
            header = udh.write_header(
                udh.concatenation_element(reference, 2, number, wide=provider.concatenation == "udh16")
            )
            is_packed = provider.packed and provider.alphabet == "gsm"
            m.data = header + (gsm.pack(half, len(header)) if is_packed else half)
            m.esm_class |= c.ESM_UDH
        bodies.append(encode_short_message(m))
    return bodies


def _check_receipts(link: TrialLink, accepted: str, patience_s: float) -> None:
    reports = [report for part in link.parts for report in part.reports]
    if not reports:
        others = f" Receipts came for other ids, such as {link.strangers[-1]}." if link.strangers else ""
        raise OperatorError(
            f"{accepted}, but no receipt for it came within {patience_s:g} s."
            f'{others} Use a handset that is switched on, or put "receipts": "none" in the settings.'
        )
    for report in reports:
        if report.meaning not in ("delivered", "sent", None):
            raise OperatorError(
                f"The test message was not delivered: stat:{report.receipt.state} err:{report.receipt.error}. "
                "Check test_number, or ask the provider what that code means."
            )
