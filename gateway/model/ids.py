"""Message ids: 32 characters, unique without coordination."""

import hashlib
import itertools
import secrets

_PROCESS = secrets.token_hex(6)
_counter = itertools.count()


def new_id(now_ms: int) -> str:
    """Sorts by time."""
    return f"{now_ms:012x}{_PROCESS}{next(_counter) & 0xFFFFFFFF:08x}"


def keyed_id(customer: str, idempotency_key: bytes, place_in_batch: int | None) -> str:
    """The same on every node. The leading letter keeps it apart from the ids that begin with a time."""
    return "k" + hashlib.sha256(f"{customer}\0{place_in_batch}\0".encode() + idempotency_key).hexdigest()[:31]
