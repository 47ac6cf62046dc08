"""A node's memory of each peer's recent refusals, errors and webhook calls, which `heliograph activity` asks for.

It keeps a count and the latest case of each kind, so a flood costs no more memory than one refusal.
"""

from gateway.model.activity import KEPT_MS, MAX_KINDS, Occurrence, Topic
from gateway.model.traces import Peer
from gateway.runtime import metrics
from gateway.runtime.clock import wall_ms

_MAX_DETAIL = 300


class RecentActivity:
    """The occurrences of each configured peer. Callers never note a name that a stranger made up."""

    def __init__(self) -> None:
        self._by_peer: dict[Peer, dict[tuple[Topic, str], Occurrence]] = {}  # each peer's newest last

    def note(self, peer: Peer, topic: Topic, code: str, detail: str, now_ms: int, count: int = 1) -> None:
        kinds = self._by_peer.setdefault(peer, {})
        found = kinds.pop((topic, code), None)
        if found is None or found.last_at < now_ms - KEPT_MS:
            found = Occurrence(topic=topic, code=code, count=0, first_at=now_ms, last_at=now_ms, detail="")
        # A detail may quote a request, and one lone surrogate would make the whole answer unwritable.
        found.detail = detail[:_MAX_DETAIL].encode(errors="replace").decode()
        found.count, found.last_at = found.count + count, now_ms
        kinds[topic, code] = found
        if len(kinds) > MAX_KINDS:
            del kinds[next(iter(kinds))]

    def of(self, peer: Peer, now_ms: int) -> list[Occurrence]:
        return [one for one in self._by_peer.get(peer, {}).values() if one.last_at >= now_ms - KEPT_MS]


RECENT = RecentActivity()


def note_customer(name: str, topic: Topic, code: str, detail: str) -> None:
    RECENT.note(Peer("customer", name), topic, code, detail, wall_ms())


def note_refusal(customer: str, code: str, detail: str, count: int = 1) -> None:
    """For a submit or request that a customer was refused, whichever way it came in. It counts in the metric too."""
    metrics.REFUSED.labels(customer, code).inc(count)
    RECENT.note(Peer("customer", customer), "refusal", code, detail, wall_ms(), count)


def note_submit_error(provider: str, code: str, detail: str) -> None:
    """For a submit that a provider refused or left unanswered. It counts in the metric too."""
    metrics.SUBMIT_ERRORS.labels(provider, code).inc()
    RECENT.note(Peer("provider", provider), "error", code, detail, wall_ms())
