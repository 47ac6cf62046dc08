"""Message search from one box."""

from gateway.database.engine import Database
from gateway.model.config import Config
from gateway.operations.searching import Found, find_messages
from gateway.tracking.search import Query

_PAGE = 50


def find(
    database: Database,
    typed: str,
    customer: str,
    status: str,
    since_ms: int | None,
    cursor: str,
    config: Config | None = None,
) -> Found:
    """One page of matches, without the canary's messages unless that customer is asked for.

    `config` lets it read national numbers and customers' names. Raises ValueError for a cursor that no page gave.
    """
    query = Query(
        customer=customer.strip() or None, status=status or None, since_ms=since_ms, cursor=cursor or None, limit=_PAGE
    )
    return find_messages(database, config or Config(), typed, query, with_canary=bool(query.customer))
