"""Each measure of `make bench`. One prints its rows of the table as it goes."""

import asyncio
import bisect
import os
import signal
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.credit import measure_credit
from benchmarks.footprint import measure_disk, measure_memory
from benchmarks.invoices import measure_invoices
from benchmarks.opt_outs import measure_opt_outs
from benchmarks.outage import measure_outage
from benchmarks.overload import measure_overload
from benchmarks.pumping import measure_pumping
from benchmarks.release import measure_against_release
from benchmarks.rivals import NAME, PASSWORD, generator_alone
from benchmarks.rounds import compare, warm_up
from benchmarks.size import Size
from benchmarks.sustained import measure_sustained
from benchmarks.table import row, spread, whole
from gateway.model.config import Customer, Provider, Route
from gateway.operations.configure import apply, document_of
from gateway.runtime.clock import monotonic
from gateway.simulator.esme import Esme
from gateway.simulator.habits import Habits
from gateway.simulator.measure import SENDER, Shape, Trial
from gateway.simulator.smsc import Smsc
from gateway.smpp.codec import ShortMessage
from tests.integration.platform import until


class Bench:
    def __init__(self, count, runs, customers, ways, seconds):
        self.count, self.runs, self.customers, self.ways, self.seconds = count, runs, customers, ways, seconds
        self.rates = {}  # for the chart
        self.ours = self._warmed = None

    async def ceiling(self):
        for name, shape in (("SMPP", Shape(self.count)), ("HTTP", Shape(self.count, "http", 100))):
            row(f"The generator alone, {name}", spread([await generator_alone(shape) for _ in range(self.runs)]))

    async def _warm_up(self):
        if self._warmed is not self.ours:
            await warm_up(self.ours, self.count)
            self._warmed = self.ours

    async def peak(self):
        await self._warm_up()
        self.rates |= await compare(self.ours, self.ways, self.count // 2, self.runs)

    async def postgresql(self):
        await self._warm_up()
        await compare(self.ours, ("smpp", "receipts"), self.count // 2, self.runs, ", on PostgreSQL")

    async def release(self):
        await measure_against_release(self.count // 2, self.runs)

    async def sustained(self):
        await self._warm_up()
        peaks = self.rates
        if not {"receipts", "kannel receipts"} <= peaks.keys():
            peaks = await compare(self.ours, ("receipts",), self.count // 2, 1)
        self.rates |= await measure_sustained(self.ours, peaks, self.seconds)

    async def memory(self):
        await measure_memory(self.ours)

    async def disk(self):
        await measure_disk(self.ours, self.count)

    async def parts(self):
        await self._warm_up()
        await self.ours.provide(Habits(receipts=False), receipts="none")
        await self.ours.carry(Shape(self.count // 3 * 3, parts=3))
        shape = Shape(3 * self.count, parts=3)
        rates = [measure.per_second for measure in whole([(await self.ours.carry(shape))[0] for _ in range(self.runs)])]
        row("Parts of three-part messages, over two nodes", spread(rates), "5,000/s", median(rates) >= 5000)

    async def cpu(self):
        """Everything that a message causes, up to its place in the database and the archive."""
        await self._warm_up()
        await self.ours.provide(Habits(receipts=False), receipts="none")
        await self.ours.archived()
        before = self.ours.cpu()
        async with self.ours.watching_cpu():
            whole([(await self.ours.carry(Shape(self.count)))[0] for _ in range(self.runs)])
            await self.ours.archived()
        used = {part: 1e6 * (after - before[part]) / self.count / self.runs for part, after in self.ours.cpu().items()}
        del used["generator"]
        total, parts = sum(used.values()), ", ".join(f"{part} {spent:.0f}" for part, spent in sorted(used.items()))
        row("CPU for a message, SMPP in", f"{total:.0f} µs: {parts}", "70 µs", total <= 70)

    async def latency(self):
        async def after_burst():
            await self.ours.measure(Shape(self.count))
            await asyncio.sleep(10)

        await self._warm_up()
        await self.ours.provide(Habits(receipts=False), receipts="none")
        for title, before, parts, target_ms in (
            ("Customer to provider", self.ours.archived, 1, 10),
            (f"The same, ten seconds after a burst of {self.count:,}", after_burst, 1, 15),
            ("Last part to provider", self.ours.archived, 3, 1500),
        ):
            shape, measures = Shape(1000 * parts, parts=parts, rate=100 * parts), []
            for _ in range(self.runs):
                await before()
                measures += whole([await self.ours.measure(shape)])
            p50, p99s = median(m.p50_ms for m in measures), [m.p99_ms for m in measures]
            result = f"p50 {p50:,.1f} ms, p99 {spread(p99s, '{:,.1f}', ' ms')}"
            row(f"{title}, at 100 messages a second", result, f"p99 {target_ms:,} ms", median(p99s) <= target_ms)

    async def limits(self):
        for title, habits, settings, allowed in (
            ("A provider 50 ms away, window 10", Habits(delay_s=0.05, receipts=False), {"window": 10}, 200),
            ("A provider limited to 100 a second", Habits(receipts=False), {"rate": 100}, 100),
        ):
            await self.ours.provide(habits, receipts="none", **settings)
            trial = Trial(Shape(15 * allowed))
            (measure,) = whole([await trial.run(await self.ours.connect(trial))])
            times = sorted(trial.arrived_at)
            peak = max(bisect.bisect_left(times, at + 1) - index for index, at in enumerate(times))
            met = measure.per_second >= 0.95 * allowed and peak <= allowed
            row(title, f"{measure.per_second:.1f}/s; at most {peak} in any second", f"95% of {allowed}/s", met)

    async def priority(self):
        """The password is sent the moment that the last bulk message has been acknowledged."""
        await self.ours.provide(Habits(receipts=False), "bulk", receipts="none", rate=100)
        bind = await Esme().bind(self.ours.platform.smpp(), NAME, PASSWORD)
        bulk, arrivals = Trial(Shape(50_000)), []
        load = await self.ours.connect(bulk)
        count, self.ours.smsc.on_submit = (
            self.ours.smsc.on_submit,
            lambda submit: arrivals.append(submit) or count(submit),
        )
        await load.run()
        sent_at = monotonic()
        await bind.submit(ShortMessage(SENDER, "447700900123", b"password", priority=1))
        (arrival,) = await until(lambda: [submit for submit in arrivals if submit.body.endswith(b"password")])
        wait_s = arrival.at - sent_at
        row("A one-time password behind 50,000 bulk messages", f"{1000 * wait_s:.0f} ms", "1 s", wait_s <= 1)
        await self.ours.provide(Habits(receipts=False), receipts="none")
        whole([await bulk.finish(load)])
        for sender in (bind, *load.senders):
            sender.close("done")

    async def backlog(self):
        found = []
        for count in (self.count, 10 * self.count):
            await self.ours.provide(Habits(receipts=False), receipts="none", enabled=False)
            trial = Trial(Shape(count, "http", 10, batch=500))
            load = await self.ours.connect(trial)
            await load.run()
            await self.ours.tracked()
            await self.ours.archived()
            enabling, sizes = asyncio.create_task(self.ours.provide(Habits(receipts=False), receipts="none")), []
            finishing = asyncio.create_task(trial.finish(load))
            while not finishing.done():
                sizes.append(self.ours.node_megabytes())
                await asyncio.wait([finishing], timeout=1)
            await enabling
            whole([finishing.result()])
            found.append((count / (max(trial.arrived_at) - min(trial.arrived_at)), max(sizes)))
            for sender in load.senders:
                sender.close("done")
            await self.ours.tracked()
        (rate, size), (big_rate, big_size) = found
        result = f"{rate:,.0f}/s and {size:.0f} MB, then {big_rate:,.0f}/s and {big_size:.0f} MB"
        met = abs(big_rate / rate - 1) <= 0.2 and abs(big_size / size - 1) <= 0.2
        row(f"A backlog of {self.count:,}, then of {10 * self.count:,}", result, "the same, within 20%", met)

    async def credit(self):
        await measure_credit(self.ours, self.count, self.runs)

    async def opt_outs(self):
        await measure_opt_outs(self.ours.platform, 10 * self.count)

    async def invoices(self):
        with tempfile.TemporaryDirectory(prefix="heliograph-bench-") as folder:
            measure_invoices(Path(folder), (10 * self.count, 100 * self.count))

    async def overload(self):
        await measure_overload(self.ours, self.count, seconds=180)

    async def outage(self):
        measure_outage()

    async def pumping(self):
        measure_pumping()

    async def idle(self):
        """A fresh platform with Airflow, over whole periods of its scheduled DAGs."""
        await self.ours.provide(Habits())
        await asyncio.sleep(90)
        before, started = self.ours.cpu(), monotonic()
        async with self.ours.watching_cpu():
            await asyncio.sleep(300)
        used = {part: (after - before[part]) / (monotonic() - started) for part, after in self.ours.cpu().items()}
        del used["generator"]
        shares = ", ".join(f"{part} {share:.1%}" for part, share in sorted(used.items()))
        total = sum(used.values())
        row("Idle, with Airflow", f"{total:.0%} of a core: {shares}", "under 25%", total < 0.25)

    async def scale(self):
        """50 providers of 4 binds, and 50 customers of 10, each of whom keeps its provider busy."""
        platform, names = self.ours.platform, [f"wide{number}" for number in range(50)]
        smscs, entries = [await Smsc(Habits(binds=4, receipts=False)).start() for _ in names], []
        for name, smsc in zip(names, smscs, strict=True):
            address = {"host": "127.0.0.1", "port": smsc.port, "system_id": NAME, "password": PASSWORD}
            entries += [Customer(name=name, password=PASSWORD), Provider(name=name, binds=4, **address)]
            entries.append(Route(name=name, customer=name, providers=[name]))
        await asyncio.to_thread(apply, platform.settings, document_of(*entries))
        await until(lambda: all(len(smsc.links) == 4 for smsc in smscs), 180)
        binds = [[await Esme().bind(platform.smpp(1 + n % 3), name, PASSWORD) for n in range(10)] for name in names]
        victim = next(n for n in (await asyncio.to_thread(platform.status))["nodes"] if not n["rebalancer"])
        survivor = int(victim["id"][-1]) % 3

        async def trickle(bind):
            acknowledged = set()
            while sending:
                text = f"{monotonic()}".encode()
                if not (await bind.submit(ShortMessage(SENDER, "447700900123", text)))[0]:
                    acknowledged.add(text)
                await asyncio.sleep(1 / 6)
            return acknowledged

        sending = True
        senders = [asyncio.create_task(trickle(own[survivor])) for own in binds]
        await asyncio.sleep(20)
        size, killed_at = self.ours.node_megabytes(), monotonic()
        assert all(len(smsc.binds) == 4 for smsc in smscs), "a bind was lost before the fault"
        os.kill(victim["pid"], signal.SIGKILL)
        await until(lambda: any(len(smsc.links) < 4 for smsc in smscs))
        await until(lambda: all(len(smsc.links) == 4 for smsc in smscs))
        mended_s, sending = monotonic() - killed_at, False
        for smsc, texts in zip(smscs, await asyncio.gather(*senders), strict=True):
            await until(lambda smsc=smsc, texts=texts: texts <= {submit.message.data for submit in smsc.submits})
        size = max(size, self.ours.node_megabytes())
        result = f"{size:.0f} MB a node; all bound again {mended_s:.1f} s after `kill -9`; none lost"
        title = "200 provider connections, and 50 customers with 10 binds each, on three nodes at 300 messages a second"
        row(title, result, "1 GB; 5 s", size < 1000 and mended_s <= 5)

    async def size(self):
        await Size(self.ours.platform).run(self.customers)
