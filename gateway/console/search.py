"""Message search from one box, which takes an id, a number or a sender's name."""

import re
from dataclasses import replace

from gateway.audit.facts import CANARY
from gateway.database.engine import Database
from gateway.model.numbers import searchable
from gateway.tracking.search import Page, Query, get, search

_PAGE = 50
_MAX_PAGES = 20


def find(database: Database, typed: str, customer: str, status: str, since_ms: int | None, cursor: str) -> Page:
    """One page of matches, without the canary's messages unless that customer is asked for.

    Raises ValueError for a cursor that no page gave.
    """
    if re.fullmatch(r"[0-9A-Za-z]{32}", typed):
        message = get(database, typed.lower())
        return Page([message] if message else [], None)
    number = searchable(typed) if typed else None
    query = Query(customer or None, number, status or None, since_ms, cursor=cursor or None, limit=_PAGE)
    found = Page([], None)
    for _ in range(_MAX_PAGES):
        page = search(database, query)
        found.messages += [message for message in page.messages if customer or message.customer != CANARY]
        found.next = page.next
        if not page.next or len(found.messages) >= _PAGE // 2:
            break
        query = replace(query, cursor=page.next)
    return found
