"""Gives each message with an idempotency key its own rows, though a key that is used again gives the same id."""

from collections.abc import Collection

import sqlalchemy as sa

from gateway.database import rows
from gateway.database.schema import key_uses, messages, outcomes
from gateway.model.records import Message
from gateway.routing.repeats import is_within_window
from gateway.tracking.row_keys import later_use_key

Identity = tuple[str, int]  # a message's id, and when it was accepted


def drop_repeats(sql: sa.Connection, requests: list[tuple[int, Message]]) -> tuple[list[Message], list[Message]]:
    """Of requests with their offsets, those whose key is new to this table, and those whose key's window has passed.

    The rest are the repeats, which the router drops by the same rule.
    """
    found = rows.fetch(sql, list(key_uses.c), {message.id for _, message in requests})
    last = {id_: (offset, at) for id_, offset, at in found}
    first, again = [], []
    for offset, message in requests:
        earlier = last.get(message.id)
        if earlier is None or earlier[0] >= offset:  # the latter if the log, or the other tables, lost their tail
            first.append(message)
        elif not is_within_window(earlier, offset, message.accepted_at):
            again.append(message)
        last[message.id] = offset, message.accepted_at
    rows.put(sql, key_uses, [(id_, *use) for id_, use in sorted(last.items())], "replace")
    return first, again


def row_keys(sql: sa.Connection, identities: Collection[Identity]) -> dict[Identity, str]:
    """The key of each message in `messages` and `outcomes`. The first that is stored in either gets the plain id."""
    wanted = {key for id_, at in identities for key in (id_, later_use_key(id_, at))}
    taken: dict[str, int] = {}
    for table in (messages, outcomes):
        taken |= dict(rows.fetch(sql, (table.c.id, table.c.accepted_at), wanted, lock=False))
    keys = {}
    for id_, at in sorted(identities):
        later = later_use_key(id_, at)
        keys[id_, at] = later if later in taken or taken.setdefault(id_, at) != at else id_
    return keys
