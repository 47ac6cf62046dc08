"""A node's side of `heliograph trace`: it sets taps as requests ask, and writes their copies to Kafka."""

import asyncio
from collections.abc import Callable

from gateway.kafka.writer import Writer
from gateway.model.records import Outgoing, encode
from gateway.model.traces import MAX_TRACE_BYTES, MAX_TRACES, REQUEST_HOLDS_S, Frames, TraceRequest
from gateway.runtime import metrics, taps
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log
from gateway.runtime.taps import Tap

_FLUSH_S = 0.1
_FRAMES_PER_RECORD = 10  # the largest frames still fit a record


class Tracer:
    """The traces that run on this node. While there are none it has no task, timer or producer.

    `open_writer` must give a writer with a timeout, and of its own: a copy may be lost, and must not delay traffic.
    """

    def __init__(self, node: str, topic: str, open_writer: Callable[[], Writer]) -> None:
        self._node, self._topic, self._open_writer = node, topic, open_writer
        self._taps: dict[str, Tap] = {}
        self._ends_at: dict[str, float] = {}
        self._unannounced: set[str] = set()
        self._task: asyncio.Task[None] | None = None

    def request(self, request: TraceRequest) -> None:
        """Begins a trace, or renews it. One beyond the limit is not answered, and its command says so."""
        if request.id not in self._taps:
            if len(self._taps) >= MAX_TRACES:
                return
            request.max_bytes = min(request.max_bytes, MAX_TRACE_BYTES)
            self._taps[request.id] = Tap(request)
            self._unannounced.add(request.id)
            self._publish_taps()
            log.info("trace began", **{request.peer.side: request.peer.name}, with_text=request.keep_text)
        self._ends_at[request.id] = monotonic() + REQUEST_HOLDS_S
        if self._task is None:
            self._task = asyncio.create_task(self._write_while_tracing())

    def collect(self, now: float) -> list[Outgoing]:
        """The records for what was copied since the last call. It also ends the traces that were not renewed."""
        records: list[Outgoing] = []
        for id_, tap in list(self._taps.items()):
            frames, skipped = tap.take()
            if frames or skipped or id_ in self._unannounced:
                for at in range(0, len(frames) or 1, _FRAMES_PER_RECORD):
                    some = frames[at : at + _FRAMES_PER_RECORD]
                    record = Frames(id=id_, node=self._node, frames=some)
                    if at + _FRAMES_PER_RECORD >= len(frames):
                        record.skipped, record.is_full = skipped, tap.is_full
                    records.append((self._topic, 0, encode(record), None))
            if now >= self._ends_at[id_]:
                del self._taps[id_], self._ends_at[id_]
                self._publish_taps()
                log.info("trace ended", **{tap.request.peer.side: tap.request.peer.name})
        self._unannounced.clear()
        return records

    def _publish_taps(self) -> None:
        taps.ACTIVE.clear()
        for tap in self._taps.values():
            taps.ACTIVE.setdefault(tap.request.peer, []).append(tap)
        metrics.TRACES.set(len(self._taps))

    async def _write_while_tracing(self) -> None:
        writer = self._open_writer()
        try:
            writer.refresh(self._topic)
            while self._taps:
                if records := self.collect(monotonic()):
                    writer.write(records, lambda _: None)
                await asyncio.sleep(_FLUSH_S)
        finally:
            self._task = None
            writer.close()
