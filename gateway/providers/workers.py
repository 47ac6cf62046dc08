"""What the runner does with a provider's queues: submit while the connection is up, and fail over while it is not."""

from gateway.cluster.signals import Pace
from gateway.model.records import Message
from gateway.providers.failover import Failover
from gateway.providers.pace_meter import PaceMeter
from gateway.providers.submitter import Submitter
from gateway.providers.transport import Transport
from gateway.queues.runner import Worker
from gateway.queues.window import Attempt
from gateway.routing.live import LiveConfig
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms

_REVIEW_S = 1
_DROP_S, _DROP_IDLE_S = 0.01, 0.2  # until the next look for held and cancelled messages, if there were more or not
_THROTTLED_S = 15  # for which a throttle is reported


class FailoverWorker(Worker[None]):
    """Moves or expires the messages of a connection that cannot send, from `start_at` on. It writes to no peer."""

    def __init__(self, failover: Failover, start_at: float) -> None:
        self._failover, self._start_at = failover, start_at

    def prepare(self, now: float) -> None:
        if now < self._start_at:
            self.next_at = self._start_at
            return
        if now - self._failover.reviewed_at >= _REVIEW_S:
            self._failover.reviewed_at = now
            self._failover.review_parked()
        self.next_at = now + 0.01 if self._failover.sweep(wall_ms()) else None


class SubmitWorker(Worker[list[Attempt[Message]]]):
    """Sends a connection's messages through its open transport."""

    handover_s = 10

    def __init__(self, transport: Transport, submitter: Submitter, failover: Failover, live: LiveConfig) -> None:
        self._transport, self._submitter, self._live = transport, submitter, live
        self._name = transport.provider.name
        # An entry that became a receiver has no route left, but may still have a queue.
        self._instead = None if transport.can_send else FailoverWorker(failover, start_at=0)
        self._reviewed_at = self._drop_at = 0.0
        self._is_dropping = False
        self._bulk, self._meter = failover.check.bulk, PaceMeter()
        self._submits = metrics.SUBMITS.labels(self._name)

    def pace(self) -> Pace:
        return Pace(rate=self._meter.rate, is_throttled=monotonic() - self._submitter.throttled_at < _THROTTLED_S)

    def maintain(self, now: float) -> None:
        provider = self._live.config.providers[self._name]
        if provider is not self._submitter.provider:
            self._transport.provider = provider
            self._submitter.configure(provider, now)
        self._submitter.give_up(now, wall_ms())
        if now - self._reviewed_at >= _REVIEW_S:
            self._reviewed_at = now
            self._submitter.expire_waiting(wall_ms())
            self._meter.note(now, self._submitter.accepted)

    def prepare(self, now: float) -> list[Attempt[Message]]:
        attempts: list[Attempt[Message]] = []
        if self._instead is not None:
            self._instead.prepare(now)
            self.next_at = self._instead.next_at
        elif self._transport.failure:
            self.next_at = None
        else:
            attempts, self.next_at = self._submitter.launch(now, wall_ms())
            if self._bulk.until_ms and not attempts:
                self._drop_stopped(now)
        return attempts

    def _drop_stopped(self, now: float) -> None:
        """Without this, a provider that is throttling or has a full window would delay their outcomes and refunds."""
        if now >= self._drop_at:
            self._is_dropping = self._submitter.drop_stopped(wall_ms())
            self._drop_at = now + (_DROP_S if self._is_dropping else _DROP_IDLE_S)
        if self._is_dropping:
            self.next_at = min(self.next_at or self._drop_at, self._drop_at)

    def send(self, batch: list[Attempt[Message]], now: float) -> None:
        self._transport.send(batch, now)
        segments = self._transport.segments(batch)
        self._submits.inc(segments)
        if segments > len(batch):
            self._submitter.spend(segments - len(batch))

    def wind_down(self) -> bool:
        # Receipts are taken while answers are awaited, but a steady stream of them must not hold up the handover.
        return not self._transport.is_open or (not self._submitter.awaiting and self._transport.quiesce())
