"""What the code that works on a unit knows of its ownership."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from gateway.cluster.member import Grant
from gateway.cluster.signals import Pace, Unit, UnitState, UnitStatus
from gateway.runtime.clock import monotonic


@dataclass
class Assignment:
    """One unit on this node, from its grant to its release.

    When `ending` is set, the work finishes what it has sent and hands over. When the lease runs out, it stops at once.
    """

    grant: Grant
    ending: bool = False
    # Set whenever there may be something to do: records, a new configuration, the end.
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    depth: Callable[[], dict[str, int]] = dict  # records waiting, by topic
    waiting: Callable[[], dict[str, int]] = dict  # records waiting, by customer: of providers and delivery shards
    finished: Callable[[], int] = int  # a running count of jobs, which may start again
    finished_by: Callable[[], dict[str, int]] = dict  # the same for each customer in a delivery shard's `waiting`
    pace: Callable[[], Pace] | None = None  # of a provider's connection, once it has been open
    problem: str = ""  # makes the node unready while it is set

    @property
    def unit(self) -> Unit:
        return self.grant.unit

    @property
    def leased(self) -> bool:
        """Whether no other node can own the unit yet."""
        return self.grant.valid(monotonic())

    @property
    def active(self) -> bool:
        """Whether new work may begin."""
        return not self.ending and self.grant.valid(monotonic())

    def report(self, state: UnitState, reason: str = "") -> bool:
        """Puts the state into the next heartbeat, and brings that forward. Returns whether it changed."""
        status = UnitStatus(state, reason)
        if status == self.grant.status:
            return False
        self.grant.status = status
        self.grant.member.announce()
        return True

    async def wait(self, timeout_s: float | None = None) -> None:
        """Returns when `wake` is set, or after the timeout."""
        loop = asyncio.get_running_loop()
        timer = None if timeout_s is None else loop.call_later(timeout_s, self.wake.set)
        await self.wake.wait()
        self.wake.clear()
        if timer:
            timer.cancel()
