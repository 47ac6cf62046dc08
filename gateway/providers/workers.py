"""What the runner does with a provider's queues: submit while the connection is up, and fail over while it is not."""

from gateway.model.records import Message
from gateway.providers.failover import Failover
from gateway.providers.submitter import Submitter
from gateway.providers.transport import Transport
from gateway.queues.runner import Worker
from gateway.queues.window import Attempt
from gateway.routing.live import LiveConfig
from gateway.runtime import metrics
from gateway.runtime.clock import wall_ms

_REVIEW_S = 1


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
        self._reviewed_at = 0.0
        self._submits = metrics.SUBMITS.labels(self._name)

    def maintain(self, now: float) -> None:
        provider = self._live.config.providers[self._name]
        if provider is not self._submitter.provider:
            self._transport.provider = provider
            self._submitter.configure(provider, now)
        self._submitter.give_up(now, wall_ms())
        if now - self._reviewed_at >= _REVIEW_S:
            self._reviewed_at = now
            self._submitter.expire_waiting(wall_ms())

    def prepare(self, now: float) -> list[Attempt[Message]]:
        attempts: list[Attempt[Message]] = []
        if self._instead is not None:
            self._instead.prepare(now)
            self.next_at = self._instead.next_at
        elif self._transport.failure:
            self.next_at = None
        else:
            attempts, self.next_at = self._submitter.launch(now, wall_ms())
        return attempts

    def send(self, batch: list[Attempt[Message]], now: float) -> None:
        self._transport.send(batch, now)
        segments = self._transport.segments(batch)
        self._submits.inc(segments)
        if segments > len(batch):
            self._submitter.spend(segments - len(batch))

    def wind_down(self) -> bool:
        # Receipts are taken while answers are awaited, but a steady stream of them must not hold up the handover.
        return not self._transport.is_open or (not self._submitter.awaiting and self._transport.quiesce())
