"""The process in which a node does its tracking SQL, and the node's handle on it.

A thread would compete with traffic for the interpreter, and would freeze with its node while holding the
database's write lock. The process ends when its input closes.
"""

import asyncio
import contextlib
import gc
import os
import signal
import sys

from gateway.database import rows
from gateway.model.errors import OperatorError
from gateway.model.records import encode
from gateway.runtime.clock import monotonic
from gateway.runtime.cpu_priority import SessionPriority
from gateway.runtime.settings import load_settings
from gateway.tracking.store import TrackingStore
from gateway.tracking.store_requests import StoreRequest, StoreResult, decode_request, decode_result

_NICE = 10
_AWAITED_S = 2  # after a transaction that had receipts for customers, more are expected for this long


def _frame(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data


class StoreProcess:
    """A node's handle on the child process that runs its TrackingStore.

    The child starts at the first request, and again after a failure. Requests run one at a time.
    """

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._lock = asyncio.Lock()
        self._priority: SessionPriority | None = None
        self._awaited_until = 0.0

    def give_way(self, wanted: bool) -> None:
        """Lowers the child's share of the CPU, or restores it. Call it often.

        The share stays while customers get receipts from the child, as those would only come later.
        """
        if self._priority:
            self._priority.lower(wanted and monotonic() >= self._awaited_until)

    async def give(self, request: StoreRequest) -> StoreResult:
        async with self._lock:
            if self._process is None:
                pipe = asyncio.subprocess.PIPE
                self._process = await asyncio.create_subprocess_exec(
                    sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe, limit=2**24
                )
                self._priority = SessionPriority(self._process.pid, _NICE)
            assert self._process.stdin
            assert self._process.stdout
            try:
                self._process.stdin.write(_frame(encode(request)))
                size = int.from_bytes(await self._process.stdout.readexactly(4))
                result = decode_result(await self._process.stdout.readexactly(size))
            except BaseException:
                self._kill()  # else the next request would read this one's answer
                raise
        if result.outbox:
            self._awaited_until = monotonic() + _AWAITED_S
        return result

    async def close(self) -> None:
        if process := self._process:
            self._kill()
            await process.wait()

    def _kill(self) -> None:
        process, self._process, self._priority = self._process, None, None
        if process and process.returncode is None:
            process.kill()


def main() -> None:
    # A signal to the whole process group must not cut short the node's handover.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with contextlib.suppress(OSError):
        os.setsid()  # for `StoreProcess.give_way`
    rows.speed_up_sqlite_parameters()
    store = TrackingStore(load_settings())
    gc.freeze()
    gc.set_threshold(50_000)
    while size := int.from_bytes(sys.stdin.buffer.read(4)):
        data = sys.stdin.buffer.read(size)
        if len(data) < size:
            return
        try:
            result = store.execute(decode_request(data))
        except OperatorError as error:
            result = StoreResult(error=str(error))
        try:
            sys.stdout.buffer.write(_frame(encode(result)))
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            os._exit(0)


if __name__ == "__main__":
    main()
