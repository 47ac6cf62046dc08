"""The one loop that works through a unit's queues. It owns the lease check, the checkpoints and the handover.

The router, providers' connections and deliveries to customers are each a `Worker`, which the runner calls only while
this node may send. A worker never sees the lease, so it cannot forget to check it.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any, Generic, TypeVar

from gateway.queues.assignment import Assignment
from gateway.queues.backlog import T
from gateway.queues.journal import Journal, QueueStorage, Source
from gateway.runtime.clock import monotonic

B = TypeVar("B")

_MAINTAIN_S = 1
_MIN_DELAY_S = 0.001


class Worker(ABC, Generic[B]):
    """What a runner does with its backlog. `B` is a batch that is ready to send. No method may block.

    A worker that gets an answer changes the backlog, and then calls `Runner.pump`.
    """

    # Pauses the worker while its results are not in a checkpoint, which bounds what a crash makes a peer get twice.
    awaits_checkpoints = True
    # How long a planned handover waits for `wind_down`.
    handover_s: float = 0
    # When to call `prepare` again even if nothing happens. The worker sets it.
    next_at: float | None = None

    @abstractmethod
    def prepare(self, now: float) -> B:
        """Takes jobs and renders them, but writes to no peer. A false result means that there is nothing to send."""

    def send(self, batch: B, now: float) -> None:
        """Writes the batch to its peers at once: the lease was checked just before this call."""

    def maintain(self, now: float) -> None:
        """Is called every second, and after each change of configuration."""

    def wind_down(self) -> bool:
        """Is called repeatedly after the last `send`, until it says that no answer is awaited any more."""
        return True


class Runner(Generic[T]):
    """Runs one worker at a time on a unit's backlog."""

    def __init__(self, assignment: Assignment, journal: Journal[T]) -> None:
        self.backlog, self.when_stored = journal.backlog, journal.when_stored
        self.settle = journal.settle
        self.wake = assignment.wake.set  # makes `run` call `maintain`, and look at its condition
        self._assignment, self._journal = assignment, journal
        self._worker: Worker[Any] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._failure: Exception | None = None
        self._loop = asyncio.get_running_loop()
        journal.on_progress = self.pump

    def watch_queues(self, callback: Callable[[], None]) -> None:
        """Sets what is called when records have arrived, and when checkpoints have been stored."""
        self._journal.on_queues = callback

    async def run(self, worker: Worker[Any], until: Callable[[], bool] = lambda: False) -> None:
        """Works until the condition holds or the unit is taken away, and then winds the worker down."""
        assignment, self._worker = self._assignment, worker
        try:
            while assignment.active and not until():
                worker.maintain(monotonic())
                self.pump()
                await assignment.wait(_MAINTAIN_S)
                if self._failure is not None:
                    raise self._failure
        finally:
            self._worker = None
            self._wake_at(None, 0)
        # Without the lease there is no waiting: the next owner has begun, and sends again what is unanswered.
        deadline = monotonic() + worker.handover_s
        while assignment.leased and monotonic() < deadline and not worker.wind_down():
            await assignment.wait(0.1)

    def pump(self) -> None:
        """Schedules a checkpoint for what has changed, and lets the worker send what it can."""
        worker, now = self._worker, monotonic()
        if worker is None:
            self.wake()  # a handover may be waiting for the answer that just came
        elif self._assignment.active and not (worker.awaits_checkpoints and self._journal.lagging(now)):
            try:
                batch = worker.prepare(now)
                # The fence. Preparing takes time, so the lease is checked again just before the write.
                if batch and self._assignment.leased:
                    worker.send(batch, now)
            except Exception as error:  # noqa: BLE001 (the caller is a socket or a timer; `run` raises it instead)
                self._failure, self._worker = error, None
                self.wake()
                return
            self._wake_at(worker.next_at, now)
        self._journal.touch()

    def _wake_at(self, at: float | None, now: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None if at is None else self._loop.call_later(max(_MIN_DELAY_S, at - now), self.pump)


@asynccontextmanager
async def open_runner(
    storage: QueueStorage,
    assignment: Assignment,
    sources: Iterable[Source],
    decode: Callable[[bytes], T],
    checkpoint_s: float = 0.03,
) -> AsyncIterator[Runner[T]]:
    """Leaving normally waits for the last checkpoint. Leaving by an exception stores no more, as in a crash."""
    journal: Journal[T] = Journal(storage, assignment, checkpoint_s)
    try:
        await journal.open(sources, decode)
        async with asyncio.TaskGroup() as tasks:
            saving = tasks.create_task(journal.save_forever())
            yield Runner(assignment, journal)
            await journal.settle()
            saving.cancel()
    finally:
        journal.close()
