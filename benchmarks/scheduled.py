"""Whether scheduled messages outlive the topics' retention and a crash of everything, and then leave once, on time.

It runs a broker and two nodes. Spark has no part in scheduling, and is left out.
"""

import argparse
import asyncio
import base64
import gc
import os
import signal
import tempfile
from statistics import median

import aiohttp
import msgspec
import psutil
import uvloop
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from benchmarks.rivals import Heliograph
from benchmarks.table import row
from gateway.kafka.topics import RETENTION_MS
from gateway.local.stack import Stack, node_service
from gateway.registry.store import Registry, published_config
from gateway.runtime.clock import iso_time, monotonic, wall_ms
from gateway.simulator.habits import Habits
from gateway.simulator.measure import SENDER, Shape, Trial
from tests.integration.platform import Platform, cancel_on_sigterm, until

_DUE_A_SECOND = 10_000  # the pace at which the many come due
_ORDINARY, _ORDINARY_A_SECOND = 1000, 100
_NODES = ("node-1", "node-2")


class Campaign(Trial):
    """Messages whose times are spread evenly over a span, in another order than the one in which they are posted."""

    def __init__(self, count, first_ms, per_second):
        super().__init__(Shape(count, "http", 4, batch=500))
        self.due_ms = [first_ms + number * 104_729 % count * 1000 // per_second for number in range(count)]
        self.load = None

    def http_requests(self, name, password):
        login = base64.b64encode(f"{name}:{password}".encode())
        head = b"POST /v1/messages/batch HTTP/1.1\r\nHost: gateway\r\nAuthorization: Basic %b\r\n" % login
        requests, count = [], self.shape.count
        for first in range(0, count, self.shape.batch):
            messages = [
                {"from": SENDER, "to": self.destination(n), "text": self.text(n), "send_at": iso_time(self.due_ms[n])}
                for n in range(first, min(count, first + self.shape.batch))
            ]
            body = msgspec.json.encode({"messages": messages})
            requests.append(b"%bContent-Length: %d\r\n\r\n%b" % (head, len(body), body))
        return requests

    def watch(self, smsc):
        """Beside the campaigns that are watching already."""
        earlier = smsc.on_submit or (lambda submit: None)
        super().watch(smsc)
        own = smsc.on_submit
        smsc.on_submit = lambda submit: (earlier(submit), own(submit))

    async def post(self, ours):
        self.load = await ours.connect(self)
        await self.load.run()
        for sender in self.load.senders:
            sender.close("done")

    async def lateness_s(self):
        """Of each message that arrived, in rising order. Returns once all have, or no more are coming."""
        await asyncio.sleep((max(self.due_ms) - wall_ms()) / 1000)
        await self.finish(self.load)
        to_wall_s = wall_ms() / 1000 - monotonic()
        pairs = zip(self.arrived_at, self.due_ms, strict=True)
        return sorted(at + to_wall_s - due_ms / 1000 for at, due_ms in pairs if at)


def start(platform):
    stack = Stack(platform.settings)
    platform.layout.save(platform.home)
    stack.start_broker(platform.layout)
    if not published_config(platform.kafka()).partitions:
        Registry(platform.settings).change(lambda config: config)
    nodes = [node_service(platform.layout, number) for number in (1, 2)]
    for service in nodes:
        stack.processes.start(service)
    for service in nodes:
        stack.processes.await_ready(service)


def kill_everything(platform):
    for name in (*_NODES, "kafka"):
        os.killpg(platform.processes.pid(name), signal.SIGKILL)
    platform.down()


async def scheduled_count(platform):
    """By the nodes' own metric."""
    total = 0
    async with aiohttp.ClientSession() as session:
        for node in (1, 2):
            async with session.get(platform.url("/metrics", node)) as answer:
                lines = (await answer.text()).splitlines()
            total += sum(float(line.split()[1]) for line in lines if line.startswith("heliograph_scheduled "))
    return total


async def await_scheduled(platform, count):
    deadline = monotonic() + 600
    while (found := await scheduled_count(platform)) != count:
        assert monotonic() < deadline, f"the nodes hold {found:,.0f} scheduled messages, not {count:,}"
        await asyncio.sleep(1)


def node_megabytes(platform):
    """Of the larger node, without its tracking process."""
    return max(psutil.Process(platform.processes.pid(name)).memory_info().rss for name in _NODES) / 1e6


async def let_retention_pass(platform):
    """Gives the traffic's topics and the schedule's a retention of a second, until the former are empty."""
    kafka = platform.kafka()
    specs = kafka.topics.needed(published_config(kafka))
    traffic = [spec for spec in specs if spec.settings.get("retention.ms") == RETENTION_MS]
    partitions = [(spec.name, number) for spec in traffic for number in range(spec.partitions)]

    def keep_for(ms):
        entry = ConfigEntry("retention.ms", str(ms), incremental_operation=AlterConfigOpType.SET)
        names = [kafka.topics.scheduled, *(spec.name for spec in traffic)]
        resources = [ConfigResource("topic", name, incremental_configs=[entry]) for name in names]
        for future in kafka.admin.incremental_alter_configs(resources).values():
            future.result()

    keep_for(1000)
    await until(lambda: kafka.offsets(partitions, "earliest", 10) == kafka.offsets(partitions, "latest", 10), 120)
    keep_for(RETENTION_MS)


async def measure(platform, count, lead_s):
    def note(step):
        print(f"<!-- {step}, {(first_ms - wall_ms()) / 1000:.0f} s before the first is due -->", flush=True)

    cancel_on_sigterm()
    ours = Heliograph(platform)
    await ours.provide(Habits(receipts=False), receipts="none")
    first_ms, sizes, held = wall_ms() + 1000 * lead_s, [], 0
    campaigns = [Campaign(n, first_ms, _DUE_A_SECOND * n // count) for n in (count // 10, count - count // 10)]
    for campaign in campaigns:
        await campaign.post(ours)
        await await_scheduled(platform, held := held + campaign.shape.count)
        sizes.append(node_megabytes(platform))
        note(f"{held:,} are scheduled, in {sizes[-1]:.0f} MB")
    await ours.tracked()
    note("all are tracked")
    await let_retention_pass(platform)
    note("the retention has passed")
    assert wall_ms() < first_ms, "the messages came due too soon: raise --lead"
    kill_everything(platform)
    await asyncio.to_thread(start, platform)
    ready_at = monotonic()
    note("all is started again")
    if wall_ms() < first_ms:
        await await_scheduled(platform, count)
    read_s = monotonic() - ready_at
    sizes.append(node_megabytes(platform))
    result = "{:.0f} MB, then {:.0f} MB; {:.0f} MB after the restart".format(*sizes)
    title = f"A node with {count // 10:,} scheduled messages in the cluster, then {count:,}"
    row(title, result, "the same, within 20%", max(sizes) <= 1.2 * sizes[0])
    row("Reading the schedule again, once the nodes are ready", f"{read_s:.0f} s")

    ordinary = Campaign(_ORDINARY, wall_ms() + 3000, _ORDINARY_A_SECOND)
    await ordinary.post(ours)
    late = await ordinary.lateness_s()
    result = f"{late[0]:.2f} s at least, p50 {median(late):.2f} s, {late[-1]:.2f} s at most"
    is_whole = (len(late), ordinary.duplicated) == (_ORDINARY, 0)
    title = f"From its time to the provider, at {_ORDINARY_A_SECOND} a second while those wait"
    row(title, result, "0 to 2 s", is_whole and late[0] >= 0 and late[-1] <= 2)
    note("the ordinary ones have left")

    late = sorted([seconds for campaign in campaigns for seconds in await campaign.lateness_s()])
    repeated, early = sum(campaign.duplicated for campaign in campaigns), sum(seconds < 0 for seconds in late)
    times = [at for campaign in campaigns for at in campaign.arrived_at if at]
    result = (
        f"{count - len(late)} lost, {repeated} repeated, {early} early; {len(times) / (max(times) - min(times)):,.0f}/s"
    )
    title = f"{count:,} scheduled messages, after the retention and `kill -9` of the broker and the nodes"
    row(title, result, "once, none early", (len(late), repeated, early) == (count, 0, 0))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scheduled", description=__doc__)
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--lead", type=int, default=300, help="seconds from the first post until the first is due")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a starting platform is stopped then too
    gc.set_threshold(200_000)
    os.environ["HELIOGRAPH_BROKER_LOG_RETENTION_CHECK_INTERVAL_MS"] = "1000"
    print("| Measure | Result | Target | |\n|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory(prefix="heliograph-bench-") as home:
        platform = Platform(home)
        try:
            start(platform)
            uvloop.run(measure(platform, given.messages, given.lead))
        finally:
            platform.down()


if __name__ == "__main__":
    main()
