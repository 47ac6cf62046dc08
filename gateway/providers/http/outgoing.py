"""Turns a message into what each call to an HTTP provider carries. No I/O, no clock."""

from typing import Literal, NamedTuple

from gateway.model.config import Provider
from gateway.model.conversion import HANDSET_TLVS, text_of
from gateway.model.records import Message
from gateway.providers.transport import CannotCarry, Render
from gateway.queues.backlog import Job, Progress
from gateway.text import alphabets, gsm, rendering, shifting, splitting
from gateway.text.alphabets import BINARY, GSM, UCS2

FLASH = 0  # the message class
_SHOWN_AS_USUAL = (alphabets.NO_CLASS, 1)

# What a message may need of a provider beyond one segment of GSM text.
Need = Literal["unicode", "long", "binary", "flash", "udh", "sim", "protocol_id", "schedule", "smpp"]
_WORDS: dict[Need, str] = {
    "unicode": "text outside the GSM alphabet",
    "long": "more than one segment",
    "binary": "binary data",
    "flash": "a flash message",
    "udh": "a user data header",
    "sim": "a message for the SIM",
    "protocol_id": "a protocol id",
    "schedule": "a scheduled time",
    "smpp": "this data coding, or ports in TLVs",
}


class Abilities(NamedTuple):
    """What one HTTP provider can be given."""

    carries: frozenset[Need]
    picks_alphabet: bool  # it is given text, and sends that as GSM whenever it can
    max_segments: int = splitting.MAX_SEGMENTS
    max_characters: int | None = None
    cuts_blindly: bool = False  # it fills each segment, even if that parts an escape or a surrogate pair


class Sms(NamedTuple):
    """The user data of one call: one segment with its header, or a whole message that the provider cuts."""

    coding: int  # GSM, UCS2 or BINARY
    data: bytes
    header: bytes = b""
    segments: int = 1

    @property
    def text(self) -> str:
        """Empty for binary data."""
        return alphabets.decode(self.data, self.coding) or ""


def sms_renderer(provider: Provider, abilities: Abilities) -> Render:
    """Gives an `Sms` for each call. We cut a long message ourselves if the provider takes a header."""
    takes_header = "udh" in abilities.carries
    usual_style = rendering.Style(concatenation=provider.concatenation if takes_header else "payload")
    most = provider.max_segments or abilities.max_segments

    def require(need: Need) -> None:
        if need not in abilities.carries:
            raise CannotCarry(f"{provider.name} cannot carry {_WORDS[need]}")

    def render(job: Job[Message], reference: int, now_ms: int) -> list[Sms]:
        message, style, progress = job.item, usual_style, job.progress
        if progress is not None and progress.style is not None and progress.accepted:
            style, reference = progress.style, progress.reference
            if not takes_header or style.concatenation == "sar" or style.alphabet != GSM:
                raise ValueError("it was begun over SMPP, and its other segments cannot follow over HTTP")
            style = style._replace(packed=False)
        for need in _needs_of_fields(message, now_ms):
            require(need)
        parts, coding = _in_common_coding(message, abilities.picks_alphabet)
        if coding != GSM:
            require("binary" if coding == BINARY else "unicode")
        if any(elements for elements, _ in parts):
            require("udh")
        calls = _cut(parts, coding, style, reference, abilities.cuts_blindly)
        if (segments := sum(sms.segments for sms in calls)) > 1 and not (takes_header and len(calls) > 1):
            require("long")
        if segments > most:
            raise CannotCarry(f"{provider.name} takes at most {most} segments, and this is {segments}")
        if abilities.max_characters and len(calls[0].text) > abilities.max_characters:
            raise CannotCarry(f"{provider.name} takes at most {abilities.max_characters:,} characters")
        if len(calls) > 1:
            job.progress = progress = progress or Progress()
            progress.style, progress.reference = style, reference
        return calls

    return render


def _needs_of_fields(message: Message, now_ms: int) -> list[Need]:
    needs: list[Need] = []
    if message.message_class not in _SHOWN_AS_USUAL:
        needs.append("flash" if message.message_class == FLASH else "sim")
    if message.protocol_id:
        needs.append("protocol_id")
    if message.scheduled_at > now_ms:
        needs.append("schedule")
    # A coding group, such as a waiting voicemail's, says more than the alphabet.
    if message.coding >= 0x10 or any(tag in HANDSET_TLVS for tag, _ in message.tlvs):
        needs.append("smpp")
    return needs


def _in_common_coding(message: Message, picks_alphabet: bool) -> tuple[rendering.Parts, int]:
    """The message's parts as binary data, UCS-2, or GSM with no national table."""
    parts, coding = [(part.elements, part.data) for part in message.parts], alphabets.alphabet_of(message.coding)
    plain_gsm = coding == GSM and all(shifting.tables_of(elements) == gsm.DEFAULT_TABLES for elements, _ in parts)
    if coding == BINARY or plain_gsm or (coding == UCS2 and not picks_alphabet):
        return parts, coding
    if (text := text_of(message)) is None:
        raise CannotCarry("only SMPP can carry this data coding")
    data, coding = alphabets.encode(text)
    return [(shifting.without_tables(next((elements for elements, _ in parts if elements), b"")), data)], coding


def _cut(parts: rendering.Parts, coding: int, style: rendering.Style, reference: int, blindly: bool) -> list[Sms]:
    calls = []
    for segment in rendering.render(parts, coding, alphabets.NO_CLASS, style, reference)[1]:
        at = segment.data[0] + 1 if segment.has_header else 0
        header, data = segment.data[:at], segment.data[at:]
        count = len(splitting.split(data, coding, max(0, at - 1))) if style.concatenation == "payload" else 1
        if blindly and count > 1:
            count = -(-len(data) // (153 if coding == GSM else 134))
        calls.append(Sms(coding=coding, data=data, header=header, segments=count))
    return calls
