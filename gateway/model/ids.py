"""Message ids: 32 characters, unique without coordination."""

import hashlib
import itertools
import re
import secrets

KEYED = "k"  # begins the id of a message with an idempotency key

_PROCESS = secrets.token_hex(6)
_counter = itertools.count()
# It starts anywhere, so that two processes are unlikely to be in the same range.
_short_counter = itertools.count(secrets.randbits(32))
SHORT_ID_LENGTH = 8  # all that SMPP 3.3 has room for
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def new_id(now_ms: int) -> str:
    """A new id, made of the time, this process's random tag and a counter. Ids therefore sort by time."""
    return f"{now_ms:012x}{_PROCESS}{next(_counter) & 0xFFFFFFFF:08x}"


def keyed_id(customer: str, idempotency_key: bytes, place_in_batch: int | None, generation: int = 0) -> str:
    """The id of a message with an idempotency key, which is the same on every node.

    The leading letter keeps it apart from the ids that begin with a time. `generation` keeps it apart from those of
    a removed customer of the same name.
    """
    owner = f"{customer}#{generation}" if generation else customer
    return KEYED + hashlib.sha256(f"{owner}\0{place_in_batch}\0".encode() + idempotency_key).hexdigest()[:31]


def answer_id(reply_id: str, number: int, *, to_opt_out: bool) -> str:
    """The id of one of the automatic answers to a reply. It is keyed, so the router drops the answer's repeats.

    No other keyed id has a second letter beyond "f", so a customer cannot make one that `answers_opt_out`.
    """
    digest = hashlib.sha256(f"{reply_id}\0{number}".encode()).hexdigest()
    return f"{KEYED}{'s' if to_opt_out else 'r'}{digest[:30]}"


def answers_opt_out(id_: str) -> bool:
    """Whether the message answers a STOP or a START, and so may go to a handset that has opted out."""
    return id_.startswith(KEYED + "s")


def resend_id(name: str) -> str:
    """The id under which an operator sends a failed message again, from its `message_name`. It is keyed, too."""
    return f"{KEYED}t{hashlib.sha256(name.encode()).hexdigest()[:30]}"


def is_resend(id_: str) -> bool:
    return id_.startswith(KEYED + "t")


def batch_id(first_id: str) -> str:
    """From the id of a batch's first message, so that a retry with the same idempotency key gets the same."""
    return "b" + first_id[-15:]


def submit_ids(now_ms: int, count: int, *, short: bool) -> list[str]:
    """The ids of one PDU's messages, one for each of up to 256 recipients. `smpp_id` gives the same for all."""
    serial = f"{next(_short_counter) & 0xFFFFFFFF:08x}"
    stem = f"s{serial}{now_ms:011x}{_PROCESS[:10]}" if short else f"m{now_ms:011x}{_PROCESS[:10]}{serial}"
    return [f"{stem}{recipient:02x}" for recipient in range(count)]


def own_id(given: str) -> str:
    """A message's id from the way that a dialect spells it: as a UUID, or as Twilio's SM and the id."""
    return given.replace("-", "") if len(given) == 36 else given.removeprefix("SM") if len(given) == 34 else given


def smpp_id(id_: str) -> str:
    """The id under which a customer knows this message over SMPP."""
    if id_[0] == "s" and len(id_) == 32:
        return id_[1 : 1 + SHORT_ID_LENGTH]
    return id_[:30] + "00" if id_[0] == "m" and len(id_) == 32 else id_


def short_id_range(text: str) -> tuple[str, str] | None:
    """If `text` is a short id, the lowest and highest ids that it can stand for. Those in between sort by time."""
    if not re.fullmatch(r"[0-9a-fA-F]{1,8}", text):
        return None
    stem = "s" + text.lower().zfill(SHORT_ID_LENGTH)  # clients that read it as a number drop the zeros
    return stem.ljust(32, "0"), stem.ljust(32, "f")


def loose(key: str) -> str:
    """The form that all spellings of a provider's id share: no case, padding, brackets, 0x, or hyphens of a UUID."""
    key = key.lower()
    if not key.isalnum():
        key = key.strip(" \t\r\n\0\"'<>{}[]")
        if _UUID.fullmatch(key):
            key = key.replace("-", "")
    return key.removeprefix("0x").lstrip("0") or key[:1]
