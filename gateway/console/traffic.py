"""Each provider's recent messages over time, for its charts."""

import sqlalchemy as sa
from msgspec import Struct

from gateway.audit.results import bounded_start, count_overdue, outcomes_since
from gateway.database.engine import Database
from gateway.database.schema import outcomes
from gateway.model.config import Config

_BARS = 60
_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 180, 300, 360, 600, 900, 1440)
_SERIES = ("delivered", "failed", "pending", "overdue")
_KINDS = {"delivered": "delivered", "accepted": "pending", "sent": "pending"}


class Traffic(Struct):
    """The counts behind the providers' bar charts.

    A message counts at the time of its acceptance, under the status that it has now.
    """

    start: int
    step_ms: int
    bars: int
    cut: bool  # the span is shorter than was asked for, because it held too many messages
    providers: dict[str, dict[str, list[int]]]  # by the names in _SERIES


def traffic(database: Database, now_ms: int, span_ms: int, config: Config) -> Traffic:
    with database.transaction() as connection:
        since_ms = bounded_start(connection, now_ms - span_ms)
        exact_ms = -(-(now_ms - since_ms) // _BARS)
        step_ms = next((1000 * step for step in _STEPS_S if 1000 * step >= exact_ms), exact_ms)
        # On multiples of the step, so that a bar keeps its messages from one poll to the next.
        last = now_ms // step_ms
        first = min(since_ms // step_ms + 1, last)
        o = outcomes.c
        bar = (o.accepted_at // sa.literal_column(str(step_ms), sa.BigInteger)).label("bar")
        query = sa.select(o.provider, o.status, bar, sa.func.count(), count_overdue(config, now_ms))
        rows = connection.execute(
            query.where(outcomes_since(first * step_ms)).group_by(o.provider, o.status, bar)
        ).all()
    found = Traffic(
        start=first * step_ms, step_ms=step_ms, bars=last - first + 1, cut=since_ms > now_ms - span_ms, providers={}
    )
    for provider, status, number, count, overdue in rows:
        if provider not in found.providers:
            found.providers[provider] = {kind: [0] * found.bars for kind in _SERIES}
        # A node's clock may run ahead of ours.
        series, place = found.providers[provider], min(int(number), last) - first
        series[_KINDS.get(status, "failed")][place] += count - overdue
        series["overdue"][place] += overdue
    return found
