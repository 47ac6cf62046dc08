"""Runs faults against one cluster under load, and holds each to its targets."""

import asyncio
import contextlib
import gc
import math
from dataclasses import dataclass
from datetime import UTC, datetime

from gateway.reports.running import run_report
from gateway.runtime.clock import monotonic
from tests.chaos.faults import Story, patiently
from tests.chaos.judge import Judge
from tests.chaos.rig import CUT_OFF, ONE_BROKER, Rig
from tests.chaos.small_disk import SMALL_DISK, small_disk
from tests.chaos.traffic import PROVIDERS, WINDOW, Traffic
from tests.integration.platform import free_base_port, until
from tests.integration.postgres import Postgres

_CALM_GAP_S = 1
_WARM_WAIT_S = 1
# For one fault that kills, freezes or cuts off a node or a broker: two for each way in, of which the SMPP providers
# have five and the HTTP provider one on each node.
_REPEATED_REPLIES = 16
ROUND_TRIP_FAULTS = (
    "receipts lost",
    "with two final statuses",
    "with a wrong status",
    "replies lost",
    "replies invented",
)


@dataclass
class Outcome:
    """What one fault cost, held against its targets."""

    fault: object
    verdict: object
    gap_s: float
    notes: list
    broken: list  # promises
    missed: list  # targets in seconds, which a busy machine can miss


def assess(fault, story, verdict):
    calm = set(PROVIDERS) - story.affected
    counts = {name: getattr(verdict, name) for name in ("lost", "invented", "corrupted", "refused_for_good")}
    broken = [f"{count} {name.replace('_', ' ')}" for name, count in counts.items() if count] + story.failures
    if verdict.replies_repeated > (0 if fault.duplicates == 0 else _REPEATED_REPLIES):
        broken.append(f"{verdict.replies_repeated} replies came twice")
    for name in PROVIDERS:
        allowed = 0 if name in calm else fault.duplicates
        if allowed:  # a queue that had built up is sent in a burst, so 100 ms of traffic can be more than the average
            allowed = max(allowed, WINDOW + verdict.last_burst[name])
        if allowed is not None and verdict.duplicates[name] > allowed:
            broken.append(f"{verdict.duplicates[name]} duplicates at {name}")
        if verdict.peak_binds[name] > story.traffic.allowed_binds[name]:
            broken.append(f"{verdict.peak_binds[name]} binds in use at {name}")
        if name in calm and any(at < story.calm_until for at in verdict.new_binds[name]):
            broken.append(f"{name} lost its bind, though its node was well")
    gap_s = max(verdict.gaps_s[name] for name in story.affected or PROVIDERS)
    limits = [("the gap", gap_s, fault.gap_s), ("the longest wait", verdict.longest_wait_s, fault.wait_s)]
    limits += [(f"the gap at {name}", verdict.gaps_s[name], _CALM_GAP_S) for name in sorted(calm)]
    missed = [f"{what} was {found:.1f} s, not {limit} s" for what, found, limit in limits if limit and found > limit]
    return Outcome(fault=fault, verdict=verdict, gap_s=gap_s, notes=story.notes, broken=broken, missed=missed)


class Run:
    """One cluster under load, which suffers faults one after another."""

    def __init__(self, rig):
        self.rig, self.traffic = rig, Traffic(rig)
        self.judge = Judge(self.traffic)
        self._first_day = datetime.now(UTC).date()
        self._delivered_to_others = 0

    async def flow(self, act, patience_s=60):
        """Load around `act`, then quiet until all has arrived. Returns its first message, start and end."""
        traffic, first = self.traffic, len(self.traffic.sent)
        gc.freeze()  # a full collection of our own notes would stall this process, and look like a gap
        traffic.flowing = True
        await asyncio.sleep(1)
        since = monotonic()
        await act()
        await self.rig.owners()
        await asyncio.sleep(1)
        traffic.flowing, ended = False, monotonic()
        await until(lambda: all(sent.answered_at for sent in traffic.sent[first:]))
        await patiently(lambda: not self.judge.missing(first), patience_s)
        await asyncio.sleep(0.5)
        return first, since, ended

    async def warm_up(self, most_s):
        """Sends for some seconds, and on until the cluster keeps up. New JVMs take several times their later CPU."""
        deadline = monotonic() + most_s
        while True:
            verdict = self.judge.verdict(*await self.flow(lambda: asyncio.sleep(5)))
            if verdict.longest_wait_s < _WARM_WAIT_S or monotonic() > deadline:
                return

    async def suffer(self, fault, mutation=None):
        if mutation:
            await self.rig.stop(CUT_OFF)
            await self.rig.start(CUT_OFF, mutation)
        self.traffic.allowed_binds = dict.fromkeys(PROVIDERS, 1)
        story = Story(self.rig, self.traffic, self.judge, await self.rig.owners())
        span = await self.flow(lambda: fault.act(story), 10 if mutation else 60)
        self._delivered_to_others += story.delivered_to_others
        verdict = self.judge.verdict(*span, silent_is_unused=story.silent_is_unused)
        story.failures += await self.traffic.payer.audit(self.judge, 0 if mutation else 60)
        return assess(fault, story, verdict)

    async def round_trip(self):
        """A message of which only some parts were acknowledged ends when assembly gives up on it."""
        patience_s = 1.5 * self.rig.settings.assembly_timeout_seconds + 30
        # What is still coming is late, and not lost: a saturated machine can leave a provider minutes of callbacks.
        fewest, deadline = math.inf, monotonic() + patience_s
        while (
            owed := sum(map(self.judge.round_trip().get, ("receipts lost", "replies lost")))
        ) and monotonic() < deadline:
            if owed < fewest:
                fewest, deadline = owed, monotonic() + patience_s
            await asyncio.sleep(1)
        return self.judge.round_trip()

    async def report_differences(self):
        """Where the report differs from what the customer and the providers counted themselves."""
        report = await asyncio.to_thread(run_report, self.rig.settings, self._first_day, datetime.now(UTC).date())
        carried, found, sent = self.judge.carried(), report.reconciliation, self.traffic.sent
        # A message that went to two providers is billed at one of them, so those two are compared as a pair.
        pairs = list(self.judge.detours.items())
        problems = [f"{e.id}: {e.detail}" for e in found.exceptions[:5]] + report.warnings
        for names in [*pairs, *((name,) for name in PROVIDERS if not any(name in pair for pair in pairs))]:
            rows = [row for row in report.usage if row.provider in names]
            billed = sum(row.messages for row in rows), sum(row.segments - row.resent_segments for row in rows)
            counted = tuple(sum(carried[name][column] for name in names) for column in (0, 1))
            problems += [f"{names} counted {counted}, and the report {billed}"] * (billed != counted)
        told_delivered = sum(s.acknowledged and "DELIVRD" in self.traffic.receipts.get(s.ids[0], ()) for s in sent)
        unacknowledged = sum(not s.acknowledged and self.judge.is_whole(n, s) for n, s in enumerate(sent))
        delivered = found.outcomes.get("delivered", 0) - self._delivered_to_others - len(self.judge.paid_segments())
        if delivered != told_delivered + unacknowledged:
            problems.append(f"the customer counted {told_delivered} + {unacknowledged}, and the report {delivered}")
        return problems


@contextlib.asynccontextmanager
async def running(home, shape=ONE_BROKER, warming_s=0, **settings):
    with contextlib.ExitStack() as stack:
        postgres = None
        if shape.postgres:
            postgres = stack.enter_context(Postgres(free_base_port() + 99))
            settings["database_url"] = postgres.url
        if shape == SMALL_DISK:
            settings |= stack.enter_context(small_disk(home))
        rig = Rig(home, shape, **settings)
        rig.postgres, run = postgres, Run(rig)
        try:
            await rig.up()
            await run.traffic.start()
            await run.warm_up(warming_s)
            yield run
            await run.traffic.stop()
        finally:
            await rig.down()
