"""Moves messages that their connection cannot send to one that can. No I/O, no clock."""

import math
import secrets
import zlib
from collections import deque
from collections.abc import Callable

from gateway.kafka.topics import Topics
from gateway.model.config import Provider
from gateway.model.last_check import LastCheck
from gateway.model.records import Message, MessageSummary, Noted, encode
from gateway.providers.last_check import ConnectionCheck
from gateway.providers.submitter import EXPIRED, Verdict, end, is_expired
from gateway.queues.backlog import Backlog, Job, PartitionQueue
from gateway.queues.effects import Stamper
from gateway.queues.fair import customer_key
from gateway.routing.postponing import schedule_record
from gateway.routing.table import Table

_SWEEP = 200  # messages in one turn of the event loop
_TURN = 20  # of those, from one customer before the next has its turn


class Failover:
    """Finds another connection for a message: one of the same provider, or else of its route's next provider.

    A message never moves once one of its segments was accepted. One that has nowhere to go is parked: it stays open,
    in memory, until its own connection returns, another one does, or it expires.
    """

    def __init__(
        self,
        backlog: Backlog[Message],
        topics: Topics,
        provider: str,
        slot: int,
        table: Callable[[], Table],
        open_slots: Callable[[str], list[int]],
        last_check: LastCheck | None = None,
    ) -> None:
        self.check = ConnectionCheck(backlog, provider, last_check or LastCheck(), self._postpone)
        self._backlog, self._topics, self._name, self._slot = backlog, topics, provider, slot
        self._table, self._open_slots = table, open_slots
        self._stamper = Stamper(f"{provider}.{slot}/moved", tenure=secrets.token_hex(4))
        self._held = topics.provider(provider, "held")
        self._to_review: deque[Job[Message]] = deque()
        self._to_sweep: deque[PartitionQueue[Message]] = deque()
        self.reviewed_at = -math.inf  # for the caller: when it last called `review_parked`

    def after_refusal(self, job: Job[Message], why: str, now_ms: int) -> bool:
        """Moves the message to a provider that has not refused it. False if there is none."""
        job.item.refused_by += (self._name,)
        return self._move(job, f"{self._name} refused it with {why}", now_ms, must=True)

    def hold(self, job: Job[Message]) -> bool:
        """Moves a message that can only wait to the `held` queue, out of others' way. False if it is there already."""
        if job.queue.topic == self._held:
            return False
        self._write(job, self._held, job.queue.partition)
        return True

    def review_parked(self) -> None:
        """Makes `sweep` look at the parked messages again, to move or end those that now can or must be."""
        if self._to_review:
            return
        for queue in self._members():
            self._to_review.extend(queue.jobs.values())
            if len(queue.ready) > len(queue.jobs):
                queue.ready = deque(job for job in queue.ready if not job.finished)

    def sweep(self, now_ms: int) -> bool:
        """Works through a connection's queues while it is down, each customer's in turn. Returns whether to go on.

        When too many are parked, one with nowhere to go is written to the `held` queue instead, so that it does not
        block the messages behind it that have a fallback.
        """
        count = min(_SWEEP // 2, len(self._to_review))
        for _ in range(count):
            if not (job := self._to_review.popleft()).finished:
                self._dispose(job, now_ms)
        # A queue that has its turn again goes last, so one that has just got records goes before it.
        known = set(self._to_sweep)
        self._to_sweep.extendleft(
            reversed([queue for queue in self._members() if queue.records and queue not in known])
        )
        while self._to_sweep and count < _SWEEP:
            queue = self._to_sweep.popleft()
            count += (taken := self._sweep_queue(queue, now_ms))
            if taken == _TURN:
                self._to_sweep.append(queue)
        return bool(self._to_review or self._to_sweep)

    def _members(self) -> list[PartitionQueue[Message]]:
        return [member for queue in self._backlog.queues for member in queue.members()]

    def _sweep_queue(self, queue: PartitionQueue[Message], now_ms: int) -> int:
        """Returns how many messages it took."""
        may_spill = queue.topic != self._held and self._table().has_fallback(self._name)
        count, most_parked = 0, queue.max_open // 2
        queue.expect_wait()
        while count < _TURN and (may_spill or len(queue.jobs) < most_parked) and (job := queue.take()):
            count += 1
            if self._dispose(job, now_ms):
                continue
            if len(queue.jobs) <= most_parked or job.progress is not None:
                queue.ready.append(job)
            else:
                self.hold(job)
        queue.served()
        return count

    def _dispose(self, job: Job[Message], now_ms: int) -> bool:
        """Returns whether the message has expired, moved, or been stopped or rejected."""
        removed = self._name not in self._table().config.providers
        why = f"{self._name} {'was removed' if removed else 'is down'}"
        if is_expired(job.item, now_ms):
            end(self._backlog, job, EXPIRED, self._name, now_ms)
        elif self._is_taken(job, now_ms) or self._move(job, why, now_ms, must=removed):
            pass
        elif removed:
            end(
                self._backlog,
                job,
                Verdict("rejected", "no_route", "its provider was removed"),
                self._name,
                now_ms,
            )
        return job.finished

    def _is_taken(self, job: Job[Message], now_ms: int) -> bool:
        return self.check.concerns(job) and self.check.takes(job, now_ms)

    def _move(self, job: Job[Message], why: str, now_ms: int, *, must: bool) -> bool:
        """Only to a connection that is up, unless the message `must` leave."""
        message = job.item
        if job.progress is not None and job.progress.accepted:
            return False
        choices = [p for p in self._table().providers(message) if p.name not in message.refused_by]
        choices.sort(key=lambda provider: provider.name != self._name)  # its own other binds first
        able = [(p, slots) for p in choices if (slots := self._other_slots(p))]
        if not able and not (must and choices):
            return False
        provider, slots = able[0] if able else (choices[0], list(range(choices[0].binds)))
        slot = slots[zlib.crc32(message.id.encode()) % len(slots)]
        if provider.name != self._name:
            self._table().readdress(message, provider)
        self._write(job, self._topics.provider(provider.name, message.traffic_class), slot)
        if provider.name != self._name:
            self._backlog.events.append(
                Noted(MessageSummary.of(message), now_ms, "rerouted", f"to {provider.name}: {why}")
            )
        return True

    def _other_slots(self, provider: Provider) -> list[int]:
        ours = self._slot if provider.name == self._name else None
        slots = self._open_slots(provider.name) if provider.enabled else []
        return [slot for slot in slots if slot != ours and slot < provider.binds]

    def _postpone(self, job: Job[Message]) -> None:
        job.item.stamp = self._stamper.next()
        self._backlog.writes.append(schedule_record(self._topics, self._table().config, job.item))
        job.queue.finish(job)

    def _write(self, job: Job[Message], topic: str, partition: int) -> None:
        self.check.note_doubt(job)
        job.item.stamp = self._stamper.next()  # its place in the router's order means nothing in another queue
        self._backlog.writes.append((topic, partition, encode(job.item), customer_key(job.item).encode()))
        job.queue.finish(job)
