"""Message ids: 32 characters, unique without coordination."""

import hashlib
import itertools
import secrets

_PROCESS = secrets.token_hex(6)
_counter = itertools.count()


def new_id(now_ms: int) -> str:
    """A new id, made of the time, this process's random tag and a counter. Ids therefore sort by time."""
    return f"{now_ms:012x}{_PROCESS}{next(_counter) & 0xFFFFFFFF:08x}"


def keyed_id(customer: str, idempotency_key: bytes, place_in_batch: int | None) -> str:
    """The id of a message with an idempotency key, which is the same on every node.

    The leading letter keeps it apart from the ids that begin with a time.
    """
    return "k" + hashlib.sha256(f"{customer}\0{place_in_batch}\0".encode() + idempotency_key).hexdigest()[:31]
