"""A stall of a node's event loop, as its log and its heartbeats tell of it."""

from msgspec import Struct


class Stall(Struct, frozen=True):
    """A time in which the event loop ran no timer, and so sent no heartbeat."""

    seconds: float
    cpu_seconds: float  # that the loop's own thread used meanwhile
    place: str = ""  # the code that the loop was in, if it was seen
    age_s: float = 0  # since it ended

    @property
    def was_busy(self) -> bool:
        return self.cpu_seconds >= self.seconds / 2

    def __str__(self) -> str:
        if self.was_busy:
            cause = f"it was busy in {self.place}" if self.place else "it was busy"
        else:
            cause = "the process was paused, or waited for the CPU, the disk or another thread"
            cause += f" in {self.place}" if self.place else ""
        return f"event loop stalled for {self.seconds:.1f} s: {cause}"
