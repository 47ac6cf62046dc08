"""The measure `size`: one platform of three nodes and 100 providers, which grows to an aggregator's size.

Each customer has a route of its own, and every other one a webhook. From 2,000 customers on, a least-cost route
chooses among ten providers by a million prices, and a node is killed. The targets are for 2,000 customers.

A gap is the longest time without a submit at one of those ten, which are spread over all nodes and get five messages a
second each, or without a bind at any of the hundred.
"""

import asyncio
import os
import signal
from contextlib import asynccontextmanager
from dataclasses import dataclass
from statistics import mean

import psutil
import yaml

from benchmarks.size_traffic import (
    OTHERS_A_ROUND,
    PASSWORD,
    ROUNDS_PER_S,
    Receipts,
    longest_gap,
    longest_unbound,
    steady_traffic,
)
from benchmarks.table import row
from gateway.model.config import Customer, Route
from gateway.operations.configure import await_nodes
from gateway.registry.secrets import hash_password
from gateway.registry.store import Registry, published_header
from gateway.registry.tables import save_password_checks
from gateway.runtime.clock import monotonic
from gateway.simulator.habits import Habits
from gateway.simulator.smsc import Smsc
from tests.integration.platform import until

CUSTOMER_COUNTS = (20, 200, 2000, 20_000)
TARGET_CUSTOMERS = 2000
PROVIDERS, PRICED_PROVIDERS, PRICES_IN_A_LIST = 100, 10, 100_000
SENDING_CUSTOMERS = 200
IDLE_S = 20

# Ten ranges of numbers for the least-cost route, each with an even and an odd prefix; one number for each other
# provider; and one for the sender's own route.
WATCHED = [[f"447{digit}000{odd}1234" for digit in range(PRICED_PROVIDERS)] for odd in (0, 1)]
LEAST_COST = [*WATCHED[0], *WATCHED[1]]
OTHERS = [*(f"336{n:02}123456" for n in range(PRICED_PROVIDERS, PROVIDERS)), "4915112345678"]


def cheapest(prefix):
    """The provider that the imported lists favour. Before the import it is the range's own, also for an odd prefix."""
    return (int(prefix[3]) + int(prefix[7]) % 2) % PRICED_PROVIDERS


def price_file(provider, edition):
    prefixes = [f"447{number:05}" for number in range(PRICES_IN_A_LIST)]
    rows = (f"{p},0.0{1 if cheapest(p) == provider else 5}{(int(p) * 7919 + edition) % 9973:04}\n" for p in prefixes)
    return "prefix,price\n" + "".join(rows)


@dataclass
class Event:
    """What the providers saw while something was done."""

    took_s: float = 0
    gap_s: float = 0
    rebound: frozenset = frozenset()  # the providers that got a new bind


class Size:
    """Grows the platform step by step, and prints the rows of each step."""

    def __init__(self, platform):
        self.platform, self._kafka = platform, platform.kafka()
        self._smscs, self._receipts = {}, Receipts()
        self._customers = self._edition = 0
        self._first_idle = None

    async def run(self, counts):
        await self._receipts.listen()
        self._smscs = {f"p{number}": await Smsc(Habits(binds=1)).start() for number in range(PROVIDERS)}
        try:
            await self._apply(self._providers(first_prices=True))
            await until(lambda: all(smsc.links for smsc in self._smscs.values()), 180)
            for count in counts:
                await self._measure(count, in_full=count >= min(TARGET_CUSTOMERS, max(counts)))
        finally:
            for smsc in self._smscs.values():
                smsc.stop()
            await self._receipts.close()

    async def _measure(self, count, *, in_full):
        self._count = count
        await self._grow(count)
        watched = {f"p{number}" for number in range(PRICED_PROVIDERS)}
        for number in range(self.platform.layout.nodes):
            assert watched & await self._bound_on(f"node-{number + 1}"), "a stall of this node would not be seen"
        price_files = await asyncio.to_thread(self._write_price_files) if in_full else []
        spread = range(0, count - 1, 2 * max(1, count // SENDING_CUSTOMERS))
        senders = {f"c{number + webhook}": bool(webhook) for number in spread for webhook in (0, 1)}
        async with steady_traffic(
            self.platform, self._smscs.values(), self._receipts, senders, WATCHED, OTHERS
        ) as traffic:
            if in_full:
                await self._import_prices(price_files)
            await self._small_apply()
            await self._one_more_customer()
            heartbeat_bytes = await asyncio.to_thread(self._largest_record, self._kafka.topics.heartbeats, 30)
            if in_full:
                await self._kill_and_return()
        self._row(
            f"{ROUNDS_PER_S * (PRICED_PROVIDERS + OTHERS_A_ROUND)} messages a second from {len(senders)} of them",
            f"{len(traffic.accepted):,} accepted, all sent, all with receipts; {traffic.not_accepted} not accepted",
        )
        record_bytes = await asyncio.to_thread(self._largest_record, self._kafka.topics.config, 1)
        topics = len((await asyncio.to_thread(self._kafka.admin.list_topics, timeout=30)).topics)
        sizes = f"configuration record {record_bytes / 1000:,.0f} kB; heartbeat {heartbeat_bytes:,} bytes"
        self._row("what Kafka holds", f"{sizes}; {topics} topics")
        await self._idle()

    async def _grow(self, count):
        added, self._customers = range(self._customers, count), count
        if count <= TARGET_CUSTOMERS:
            took_s = await self._apply(self._customer_entries(added))
            self._row(f"`apply` of {len(added):,} new ones", f"{took_s:.1f} s")
        else:
            await asyncio.to_thread(self._seed, self._customer_entries(added))
            self._row(
                f"{len(added):,} new ones", "stored through the registry with one shared password hash, not timed"
            )

    def _seed(self, entries):
        registry, hashed = Registry(self.platform.settings), hash_password(PASSWORD)
        customers = {entry["name"]: Customer(**entry | {"password": hashed}) for entry in entries["customers"]}
        routes = {entry["name"]: Route(**entry) for entry in entries["routes"]}
        _, version = registry.change(
            lambda old: old.model_copy(update={"customers": old.customers | customers, "routes": old.routes | routes})
        )
        save_password_checks(
            registry.database, dict.fromkeys(customers, registry.vault.password_check(hashed, PASSWORD))
        )
        assert not await_nodes(registry.kafka, version, 60)

    def _write_price_files(self):
        self._edition += 1
        files = [self.platform.home / f"prices-{number}.csv" for number in range(PRICED_PROVIDERS)]
        for number, path in enumerate(files):
            path.write_text(price_file(number, self._edition))
        return files

    async def _import_prices(self, files):
        async with self._event() as event:
            for number, path in enumerate(files):
                await asyncio.to_thread(self.platform.run, "prices", "import", f"p{number}", path)
            version = (await asyncio.to_thread(published_header, self._kafka)).version
            assert not await asyncio.to_thread(await_nodes, self._kafka, version, 30)
        for number in range(PRICED_PROVIDERS):
            latest = {submit.message.destination for submit in self._smscs[f"p{number}"].submits[-5:]}
            priced = {destination for destination in latest if destination in LEAST_COST}
            assert priced == {d for d in LEAST_COST if cheapest(d) == number}, f"p{number} got {latest}"
        self._undisturbed_row(f"importing {PRICED_PROVIDERS} lists of {PRICES_IN_A_LIST:,} prices", event)

    async def _small_apply(self):
        route = {"name": "small", "prefix": f"1{self._count}", "providers": ["p0"]}
        async with self._event() as event:
            await self._apply({"routes": [route]})
        self._undisturbed_row("a small `apply`", event)

    async def _one_more_customer(self):
        first = self._customers
        self._customers += 2
        alone_s = await self._apply(self._customer_entries([first]))
        complete, providers = self._customer_entries(range(self._customers)), self._providers(first_prices=False)
        complete_s = await self._apply(providers | complete | {"routes": providers["routes"] + complete["routes"]})
        result = f"{alone_s:.1f} s from a file of its own, {complete_s:.1f} s from the complete file"
        self._row("one more customer", result, "5 s", max(alone_s, complete_s) <= 5)

    async def _kill_and_return(self):
        """A message also waits if its partition's router was on the dead node, so any provider may see a gap."""
        status = await asyncio.to_thread(self.platform.status)
        victim = next(node for node in status["nodes"] if node["rebalancer"])
        its_own = await self._bound_on(victim["id"])
        async with self._event() as event:
            os.kill(victim["pid"], signal.SIGKILL)
            await until(lambda: not all(smsc.links for smsc in self._smscs.values()))
            await until(lambda: all(smsc.links for smsc in self._smscs.values()))
        self._moved_row("`kill -9` of the rebalancer's node", event, its_own, 5)

        async def has_its_share():
            return len(await self._bound_on(victim["id"])) >= PROVIDERS // self.platform.layout.nodes

        before = sum(len(smsc.binds) for smsc in self._smscs.values())
        async with self._event() as event:
            await asyncio.to_thread(self.platform.up)
            await until(lambda: sum(len(smsc.binds) for smsc in self._smscs.values()) - before >= PROVIDERS // 3, 120)
            await until(has_its_share)
        self._moved_row("its return", event, await self._bound_on(victim["id"]), 1.5)

    async def _idle(self):
        """Of the node processes alone. The tracker's process runs beside one of them, and holds no configuration."""
        nodes = [
            psutil.Process(self.platform.processes.pid(f"node-{n + 1}")) for n in range(self.platform.layout.nodes)
        ]
        await asyncio.sleep(5)
        for node in nodes:
            node.cpu_percent()
        await asyncio.sleep(IDLE_S)
        cpu, megabytes = mean(n.cpu_percent() for n in nodes), max(n.memory_info().rss for n in nodes) / 1e6
        title = f"an idle node, {'with a million' if self._edition else 'without imported'} prices"
        result = f"{cpu:.1f}% of a core on average; the largest {megabytes:.0f} MB"
        if self._first_idle is None:
            self._first_idle = self._count, cpu, megabytes
            self._row(title, result)
        else:
            count, first_cpu, first_megabytes = self._first_idle
            ratios = cpu / first_cpu, megabytes / first_megabytes
            result += f"; {ratios[0]:.2f} and {ratios[1]:.2f} × that with {count:,}"
            self._row(title, result, "2 ×", max(ratios) <= 2)

    @asynccontextmanager
    async def _event(self):
        event, started = Event(), monotonic()
        binds = {name: len(smsc.binds) for name, smsc in self._smscs.items()}
        yield event
        event.took_s = monotonic() - started
        await asyncio.sleep(3)  # for what follows from it to show
        smscs = list(self._smscs.values())
        event.gap_s = max(longest_gap(smscs[:PRICED_PROVIDERS], started, monotonic()), longest_unbound(smscs, started))
        event.rebound = frozenset(name for name, smsc in self._smscs.items() if len(smsc.binds) > binds[name])

    async def _bound_on(self, node):
        rows = (await asyncio.to_thread(self.platform.status))["connections"]
        return {found["provider"] for found in rows if (found["node"], found["state"]) == (node, "bound")}

    async def _apply(self, document):
        """Returns how long the command took, which ends once every node runs the change."""
        path = self.platform.home / "size.yaml"
        path.write_text(await asyncio.to_thread(yaml.dump, document, Dumper=yaml.SafeDumper))
        started = monotonic()
        said = (await asyncio.to_thread(self.platform.run, "apply", path)).stdout
        assert "Applied as version" in said, said[-300:]
        assert "has not reached" not in said, said[-300:]
        return monotonic() - started

    def _providers(self, *, first_prices):
        login = {"host": "127.0.0.1", "system_id": "bench", "password": PASSWORD}
        providers = [{"name": name, "port": smsc.port, **login} for name, smsc in self._smscs.items()]
        for number in range(PRICED_PROVIDERS) if first_prices else ():
            providers[number]["prices"] = {"44": "0.09", f"447{number}": "0.03"}
        priced = list(self._smscs)[:PRICED_PROVIDERS]
        routes = [{"name": "cheapest", "prefix": "44", "strategy": "least-cost", "providers": priced}]
        for number in range(PRICED_PROVIDERS, PROVIDERS):
            routes.append({"name": f"p{number}", "prefix": f"336{number:02}", "providers": [f"p{number}"]})
        return {"providers": providers, "routes": routes}

    def _customer_entries(self, numbers):
        webhook = {"webhook": self._receipts.url}
        return {
            "customers": [{"name": f"c{n}", "password": PASSWORD, **(webhook if n % 2 else {})} for n in numbers],
            "routes": [
                {"name": f"c{n}", "customer": f"c{n}", "prefix": "49", "providers": [f"p{n % PROVIDERS}"]}
                for n in numbers
            ],
        }

    def _largest_record(self, topic, last):
        return max(len(record.value()) for record in self._kafka.read(topic, last=last))

    def _undisturbed_row(self, title, event):
        result = f"{event.took_s:.1f} s; longest gap {event.gap_s:.2f} s; {len(event.rebound)} rebinds"
        self._row(title, result, "a gap of 1 s; no rebind", event.gap_s <= 1 and not event.rebound)

    def _moved_row(self, title, event, its_own, target_s):
        others = len(event.rebound - its_own)
        result = (
            f"longest gap {event.gap_s:.2f} s; {len(event.rebound & its_own)} of its binds moved, and {others} others"
        )
        self._row(title, result, f"{target_s} s; only its own", event.gap_s <= target_s and not others)

    def _row(self, title, result, *verdict):
        row(f"{self._count:,} customers: {title}", result, *(verdict if self._count <= TARGET_CUSTOMERS else ()))
