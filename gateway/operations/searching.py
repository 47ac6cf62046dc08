"""Finds messages by what an operator typed, which is seldom spelt as the store has it, or says why there are none."""

import re
from dataclasses import replace

from msgspec import structs

from gateway.database.engine import Database
from gateway.model.config import CANARY, Config
from gateway.model.numbers import MAX_TYPED, digits_of, searchable
from gateway.registry.document import suggest
from gateway.tracking.search import Page, Query, get, has_address, nth_newest_at, search

MAX_SCANNED = 200_000  # the newest messages, among which an address is sought that no index can find
_FEWEST_DIGITS = 4
_MAX_PAGES = 20
_ID = re.compile(r"(SM)?[0-9A-Za-z]{32}|[0-9A-Za-z]{8}(-[0-9A-Za-z]{4}){3}-[0-9A-Za-z]{12}")
_NOT_STORED = "A message that was refused is not stored, nor one past retention, and the newest may not be tracked yet."


class Found(Page):
    """A page of matches. `note` says how the words were read if they did not fit as typed, or why nothing matches."""

    note: str = ""


def find_messages(database: Database, config: Config, typed: str, query: Query, *, with_canary: bool = True) -> Found:
    """`typed` is an id, a number or its last digits, a sender, or a customer. `query` has the other filters.

    Raises ValueError for a cursor that no page gave.
    """
    typed = re.sub(r"(?i)^(tel|sms):", "", typed.strip())[: MAX_TYPED + 1].strip()
    if _ID.fullmatch(typed):
        message = get(database, typed[:2] + typed[2:].lower() if len(typed) == 34 else typed.lower())
        return Found([message], None) if message else Found([], None, f"No message has this id. {_NOT_STORED}")
    if query.customer is not None:
        query = replace(query, customer=_customer_like(config, query.customer) or query.customer.strip())
    query, note = _reading(database, config, typed, query) if typed else (query, "")
    found = Found(*structs.astuple(search(database, query))) if with_canary else _without_canary(database, query)
    if found.messages or query.cursor:
        found.note = note
    elif typed and (by_short_id := get(database, typed)):
        found.messages = [by_short_id]
    elif query.customer is not None and query.customer not in config.customers:
        found.note = f"There is no customer {query.customer}; {suggest(query.customer, config.customers)}"
    elif query.addresses and (query.customer or query.status or query.since_ms or query.until_ms):
        found.note = "Messages have this address, but none passes the other filters."
    else:
        found.note = f"{note} {_NOT_STORED}".strip()
    return found


def _reading(database: Database, config: Config, typed: str, query: Query) -> tuple[Query, str]:
    """The query for the first of these that fits: the whole address, a customer's name, or a loose match."""
    digits = re.sub(r"\D", "", typed) if not re.search(r"[^\W\d]", typed) else ""
    spellings = {searchable(typed)}
    if digits:
        # SMPP stores a national number as it came, and HTTP in international form, by its customer's country.
        countries = {customer.country for customer in config.customers.values()} - {None}
        spellings |= {digits_of(digits), *(searchable(typed, country) for country in countries)}
    if stored := tuple(sorted(one for one in spellings if one and has_address(database, one))):
        return replace(query, addresses=stored), ""
    if query.customer is None and (customer := _customer_like(config, typed)):
        return replace(query, customer=customer), f"These are the messages of the customer {customer}."
    oldest_ms = nth_newest_at(database, MAX_SCANNED)
    among = f", among the newest {MAX_SCANNED:,} messages" if oldest_ms else ""
    query = replace(query, since_ms=max(query.since_ms or 0, oldest_ms or 0) or None)
    if not digits:
        return replace(query, any_case=typed), f"No address is spelt just so. It was sought in any letter case{among}."
    if len(ending := digits.lstrip("0") if len(digits) > 6 else digits) < _FEWEST_DIGITS:
        return replace(query, number=digits), f"To search by a number's last digits, type {_FEWEST_DIGITS} or more."
    return replace(query, ending=ending), f"No address is just that. Those that end in {ending} were sought{among}."


def _customer_like(config: Config, typed: str) -> str | None:
    if (typed := typed.strip()) in config.customers:
        return typed
    alike = [name for name in config.customers if name.casefold() == typed.casefold()]
    return alike[0] if len(alike) == 1 else None


def _without_canary(database: Database, query: Query) -> Found:
    """Reads on while the canary's messages leave a page less than half full."""
    found = Found([], None)
    for _ in range(_MAX_PAGES):
        page = search(database, query)
        found.messages += [message for message in page.messages if message.customer != CANARY]
        found.next = page.next
        if not page.next or 2 * len(found.messages) >= query.limit:
            break
        query = replace(query, cursor=page.next)
    return found
