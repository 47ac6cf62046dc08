"""The figures of Kannel's /status, added up from the cluster's heartbeats."""

from collections import Counter, deque
from collections.abc import Sequence

from gateway.cluster.signals import Heartbeat, parse_unit
from gateway.ingress.http.kannel_status import Count, Figures, SmscFigures
from gateway.model.config import CANARY, Config, Provider
from gateway.runtime import metrics

_COUNT_S, _SAMPLE_S = 2, 5
_WINDOWS_S = (60, 300)

# By provider: submits, those of them that failed, replies, and receipts.
Traffic = dict[str, tuple[int, int, int, int]]


def own_traffic() -> Traffic:
    """What this node has counted since it started."""
    counters = metrics.SUBMITS, metrics.SUBMIT_ERRORS, metrics.REPLIES_RECEIVED, metrics.RECEIVED
    submits, errors, replies, received = totals = [Counter[str]() for _ in counters]
    for counter, total in zip(counters, totals, strict=True):
        for sample in (sample for family in counter.collect() for sample in family.samples):
            if sample.name.endswith("_total"):
                total[sample.labels["provider"]] += int(sample.value)
    return {p: (submits[p], errors[p], replies[p], max(0, received[p] - replies[p])) for p in submits | received}


class StatusWatch:
    """Follows the heartbeats, so that a total does not fall when a node leaves. No I/O, no clock."""

    def __init__(self, now: float) -> None:
        self._started_at, self._counted_at = now, now - _COUNT_S
        self._own: Traffic = {}
        self._heard: dict[str, Traffic] = {}  # by instance
        self._totals = Counter[tuple[str, int]]()  # by provider, and place in `Traffic`
        self._first: Counter[tuple[str, int]] | None = None
        self._samples: deque[tuple[float, Counter[tuple[str, int]]]] = deque(maxlen=max(_WINDOWS_S) // _SAMPLE_S + 1)
        self._seen_since: dict[str, float] = {}  # by instance
        self._up_since: dict[str, float] = {}  # by provider

    def report(self, beats: Sequence[Heartbeat], now: float) -> Traffic:
        """For this node's next heartbeat. `beats` are those of the live nodes."""
        if now - self._counted_at >= _COUNT_S:
            self._own, self._counted_at = own_traffic(), now
            self._observe(beats, now)
        return self._own

    def _observe(self, beats: Sequence[Heartbeat], now: float) -> None:
        for beat in beats:
            heard = self._heard.get(beat.instance, {})
            for provider, counts in beat.about.traffic.items():
                for place, (count, before) in enumerate(zip(counts, heard.get(provider, (0, 0, 0, 0)), strict=True)):
                    self._totals[provider, place] += count - before
            # It is kept when the node goes silent, as the node may only have paused.
            self._heard[beat.instance] = beat.about.traffic
        self._seen_since = {beat.instance: self._seen_since.get(beat.instance, now) for beat in beats}
        up = {unit.name for beat in beats for unit, status in beat.units().items() if status.state.is_up}
        self._up_since = {name: self._up_since.get(name, now) for name in up}
        if beats and (not self._samples or now - self._samples[-1][0] >= _SAMPLE_S):
            self._samples.append((now, self._totals.copy()))
            self._first = self._samples[0][1] if self._first is None else self._first

    def figures(self, state: str, config: Config, beats: Sequence[Heartbeat], now: float) -> Figures:
        self._observe(beats, now)
        waiting = Counter[tuple[str, str]]()
        for unit, depth in (item for beat in beats for item in beat.about.depths.items()):
            waiting[parse_unit(unit)[:2]] += depth
        oldest = [
            next((s for s in self._samples if now - s[0] <= window), (now, self._totals)) for window in _WINDOWS_S
        ]
        spans = [(max(1, now - at), then) for at, then in (*oldest, (self._started_at, self._first or self._totals))]

        def count(provider: str, place: int, less: int | None = None) -> Count:
            def of(totals: Counter[tuple[str, int]]) -> int:
                return totals[provider, place] - (0 if less is None else totals[provider, less])

            minute, five, overall = (max(0, of(self._totals) - of(then)) / span_s for span_s, then in spans)
            return Count(total=of(self._totals), rates=(minute, five, overall))

        smscs = [
            SmscFigures(
                id=provider.smsc_id or name,
                admin_id=name,
                name=_link_name(provider),
                status=self._status(provider, now),
                queued=waiting["provider", name],
                failed=self._totals[name, 1],
                sent=count(name, 0, less=1),
                replies=count(name, 2),
                receipts=count(name, 3),
            )
            for name, provider in config.providers.items()
            if name != CANARY
        ]
        return Figures(
            state=state,
            uptime_s=int(now - self._started_at),
            nodes=[(beat.node, beat.about.host, int(now - self._seen_since[beat.instance])) for beat in beats],
            smscs=smscs,
            to_customers=sum(
                depth for (kind, _), depth in waiting.items() if kind in ("delivery", "webhook", "receiver")
            ),
            stored=waiting.total(),
        )

    def _status(self, provider: Provider, now: float) -> str:
        if (since := self._up_since.get(provider.name)) is not None:
            return f"online {int(now - since)}s"
        return "re-connecting" if provider.enabled else "dead"


def _link_name(provider: Provider) -> str:
    if provider.kind != "smpp":
        return f"HTTP:{provider.name}"
    return f"SMPP:{provider.host}:{provider.port}/{provider.port}:{provider.system_id}:{provider.system_type}"
