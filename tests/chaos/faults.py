"""The faults, each with its targets. Sleeps here are the length of a fault, not waits for a result."""

import asyncio
import math
import signal
from collections.abc import Callable
from dataclasses import dataclass, field

from gateway.kafka.blocking import Kafka
from gateway.local.stack import answers
from gateway.model.config import Route
from gateway.operations.drain import drain
from gateway.runtime.clock import monotonic
from gateway.simulator.habits import Habits, Reaction
from tests.chaos.rig import CUT_OFF, NODES, ONE_BROKER, THREE_BROKERS, THREE_STOCK_BROKERS, WITH_POSTGRES, ClusterShape
from tests.chaos.traffic import HTTP_PROVIDER, PROVIDERS, RATE, WINDOW
from tests.integration.platform import until

# The window, plus 100 ms of one provider's PDUs: eleven messages are thirteen PDUs.
AS_FOR_A_KILL = WINDOW + math.ceil(0.1 * RATE * 13 / 11 / len(PROVIDERS))
FAULTS = {}


@dataclass
class Fault:
    """One thing to break under load, and the most that it may cost."""

    name: str
    title: str
    act: Callable
    gap_s: float | None  # on an affected provider; None is measured only
    duplicates: int | None  # for each affected connection
    cluster: ClusterShape = ONE_BROKER
    wait_s: float | None = 10  # the most that it may cost a single-part message
    # It leaves a new broker, which takes twice the CPU for some minutes. The next fault would be charged with that.
    runs_last: bool = False


@dataclass
class Story:
    """What a fault is given to act on, and where it notes what the checker must allow for."""

    rig: object
    traffic: object
    judge: object
    owners: dict
    affected: set = field(default_factory=set)
    calm_until: float = math.inf  # up to then, no other provider may get a new bind
    silent_is_unused: bool = False
    delivered_to_others: int = 0  # messages of customers that the fault brought in, which the report also counts
    notes: list = field(default_factory=list)
    failures: list = field(default_factory=list)

    def held_by(self, node):
        return {provider for provider, nodes in self.owners.items() if node in nodes}

    async def node(self, *, rebalancer):
        return next(n["id"] for n in (await self.rig.status())["nodes"] if n["rebalancer"] == rebalancer)

    async def lose(self, node, meanwhile=None):
        """Kills the node, and brings it back once the others have taken over its work."""
        self.affected |= self.held_by(node)
        await self.rig.kill(node)
        if meanwhile:
            await meanwhile
        await self.rig.owners()
        await asyncio.sleep(2)
        self.calm_until = monotonic()
        await self.rig.start(node)


async def patiently(condition, timeout_s):
    """What has not happened by then is for the verdict to report."""
    deadline = monotonic() + timeout_s
    while not condition() and monotonic() < deadline:
        await asyncio.sleep(0.25)


def fault(title, gap_s, duplicates, **more):
    def register(act):
        name = act.__name__.replace("_", "-")
        FAULTS[name] = Fault(name=name, title=title, act=act, gap_s=gap_s, duplicates=duplicates, **more)
        return act

    return register


@fault("A node is drained, and joins again", 1, 0)
async def drain_and_join(story):
    node = await story.node(rebalancer=False)
    story.affected = story.held_by(node)
    await asyncio.to_thread(lambda: drain(Kafka(story.rig.settings), node))
    await until(lambda: not story.rig.processes.pid(node))
    await story.rig.owners()
    story.calm_until = monotonic()
    await story.rig.start(node)


@fault("All nodes restart in turn", 1, 0)
async def rolling_restart(story):
    story.affected = set(PROVIDERS)
    for node in NODES:
        await story.rig.stop(node)
        await story.rig.start(node)


@fault("`kill -9` a node", 5, AS_FOR_A_KILL)
async def kill(story):
    await story.lose(await story.node(rebalancer=False))


@fault("`kill -9` the rebalancer's node", 8, AS_FOR_A_KILL)
async def kill_rebalancer(story):
    await story.lose(await story.node(rebalancer=True))


@fault("`kill -9` a node while one submit has waited 20 s", 5, AS_FOR_A_KILL)
async def kill_with_slow_submit(story):
    def never_answer_once(_):
        smsc.script = None
        return Reaction(answer_s=math.inf, receipts=())

    node = await story.node(rebalancer=False)
    smsc = story.traffic.smscs[min(story.held_by(node))]
    smsc.script = never_answer_once
    await asyncio.sleep(20)
    await story.lose(node)


@fault("`kill -9` a node while routes and bind counts change", 5, None)
async def kill_during_change(story):
    async def change_back_and_forth():
        for turn in range(6):
            route = Route(
                name=changed, prefix=f"4477{changed[1]}", providers=[changed, other], weights={changed: 1, other: 1}
            )
            plain = Route(name=changed, prefix=route.prefix, providers=[changed])
            await traffic.configure(plain if turn % 2 else route, traffic.provider(other, binds=1 if turn % 2 else 2))

    traffic, node = story.traffic, await story.node(rebalancer=False)
    changed = min(story.held_by(node))
    other = min(set(PROVIDERS) - story.held_by(node))
    story.judge.detours[changed], traffic.allowed_binds[other] = other, 2
    story.affected = set(PROVIDERS)  # a new version of the routes voids the marks by which a replay is dropped
    changing, binds = asyncio.create_task(change_back_and_forth()), len(traffic.smscs[other].binds)
    await until(lambda: len(traffic.smscs[other].binds) > binds)
    await story.lose(node, changing)


@fault("SIGSTOP a node for 30 s", 5, AS_FOR_A_KILL)
async def freeze(story):
    """Of its two providers, one refuses a second bind and drops the silent one after 3 s. The other keeps it open."""
    node = await story.node(rebalancer=False)
    story.affected, story.silent_is_unused = story.held_by(node), True
    # At the HTTP provider, a submit on waking shows as a second bind in use.
    smscs = [story.traffic.smscs[name] for name in sorted(story.affected - {HTTP_PROVIDER})]
    links = [smsc.links[0] for smsc in smscs]
    smscs[0].habits = Habits(binds=1)
    story.rig.signal(node, signal.SIGSTOP)
    await asyncio.sleep(3)
    links[0].close("silent")
    await asyncio.sleep(27)
    story.calm_until = woken_at = monotonic()
    story.rig.signal(node, signal.SIGCONT)
    for smsc, link in zip(smscs[1:], links[1:], strict=True):
        await link.lost.wait()
        if smsc.binds[link.number].used_at > woken_at:
            story.failures.append("it submitted on waking")
    await story.rig.owners()
    smscs[0].habits = Habits()


@fault("A node loses Kafka but not its providers", 5, AS_FOR_A_KILL)
async def cut(story):
    story.affected = story.held_by(CUT_OFF)
    story.rig.relay.cut()
    await asyncio.sleep(9)
    if await asyncio.to_thread(answers, story.rig.layout.node_ports(3)[1], "/readyz"):
        story.failures.append("it looked ready while it was cut off")
    story.calm_until = monotonic()
    story.rig.relay.restore()
    await story.rig.start(CUT_OFF)


@fault("`kill -9` the Spark driver mid-batch, and restart it", 1, 0, wait_s=2)
async def kill_spark(story):
    """Just after its sink has written, so that the batch is replayed."""

    def kill_after_output():
        kafka = Kafka(story.rig.settings)
        done = story.rig.settings.home / "spark" / "checkpoints" / "assembly" / "commits"
        while True:
            for record in filter(None, kafka.follow(kafka.topics.messages, 0, 5)):
                if b"assembly." in record.value() and newest(done) < newest(done.with_name("offsets")):
                    story.rig.signal("spark", signal.SIGKILL)
                    return

    def newest(folder):
        return max(int(path.name) for path in folder.iterdir() if path.name.isdecimal())

    await asyncio.to_thread(kill_after_output)
    await until(lambda: not story.rig.processes.pid("spark"))
    await story.rig.start("spark")
    number, sent = next((n, s) for n, s in reversed(list(enumerate(story.traffic.sent))) if len(s.pieces) > 1)
    await patiently(lambda: story.judge.read() or story.judge.is_whole(number, sent), 120)


@fault("`kill -9` the only broker, and restart it 10 s later", None, AS_FOR_A_KILL, wait_s=None, runs_last=True)
async def kill_broker(story):
    story.affected, first = set(PROVIDERS), len(story.traffic.sent)
    await story.rig.kill("kafka-1")
    await asyncio.sleep(10)
    await story.rig.start("kafka-1")
    back_at = monotonic()
    await until(lambda: all(smsc.submits[-1].at > back_at for smsc in story.traffic.smscs.values()))
    story.notes.append(f"resumed {monotonic() - back_at:.1f} s after its port opened")
    if monotonic() - back_at > 15:
        story.failures.append("it did not resume within 15 s")
    if not any(sent.refusals for sent in story.traffic.sent[first:]):
        story.failures.append("customers got no temporary errors")


async def _kill_one_broker(story):
    """The one that leads `heart-beats`, which is the worst to lose."""
    kafka = await asyncio.to_thread(Kafka, story.rig.settings)
    topic = kafka.topics.heartbeats
    name = f"kafka-{kafka.admin.list_topics(topic, 10).topics[topic].partitions[0].leader}"
    story.affected = set(PROVIDERS)
    await story.rig.kill(name)
    await asyncio.sleep(20)
    await story.rig.start(name)


@fault("The database is down for a minute", 1, 0, cluster=WITH_POSTGRES, wait_s=2)
async def database_down(story):
    await asyncio.to_thread(story.rig.postgres.crash)
    await asyncio.sleep(60)
    await asyncio.to_thread(story.rig.postgres.start)


@fault("One broker of three dies, with our broker settings", 8, AS_FOR_A_KILL, cluster=THREE_BROKERS, wait_s=None)
async def kill_one_broker(story):
    await _kill_one_broker(story)


@fault("The same with Kafka's default timeouts", 15, AS_FOR_A_KILL, cluster=THREE_STOCK_BROKERS, wait_s=None)
async def kill_one_stock_broker(story):
    await _kill_one_broker(story)
