"""Judges what replies set in motion: the opt-out lists, and automatic answers."""

from collections.abc import Iterable, Iterator, Mapping

from gateway.audit.findings import Finding
from gateway.audit.wording import count
from gateway.model.answer_counts import PAUSE_MS, AnswerCount
from gateway.model.config import Config

_MOST_NAMED = 20  # customers


def check_opt_outs(end: int, read_to: Mapping[str, int]) -> Iterator[Finding]:
    """`end` is the topic's, from some seconds before the nodes were asked how far they have read."""
    for node, offset in sorted(read_to.items()):
        if offset < end:
            summary = f"Node {node} has not read {count(end - offset, 'change')} of the opt-out lists."
            action = "It may send to people who have opted out. Unless a large import is running, restart it."
            yield Finding("warning", "replies", summary, action, node)


def check_answers(config: Config, recent: Iterable[AnswerCount], now_ms: int) -> Iterator[Finding]:
    """Handsets that get no automatic answers just now, as they have had too many."""
    silenced: dict[str, dict[int, str]] = {}
    for one in recent:
        customer = config.customers.get(one.customer)
        if customer and one.count >= customer.max_answers and now_ms - one.at < PAUSE_MS:
            silenced.setdefault(one.customer, {})[one.pair] = one.reply_id
    for name, replies in sorted(silenced.items())[:_MOST_NAMED]:
        summary = f"Customer {name} has reached max_answers with {count(len(replies), 'handset')}."
        action = (
            f"See the reply {list(replies.values())[-1]}. If a machine sent it, put its number in the service's "
            "denied_from_prefixes. If a person did, raise max_answers."
        )
        yield Finding("info", "replies", summary, action, name)
