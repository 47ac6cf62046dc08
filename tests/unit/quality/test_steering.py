"""What routes make of demotions, and that a router's replay makes the same of them."""

import asyncio
import math
from collections import Counter
from decimal import Decimal
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from gateway.model import quality
from gateway.model.quality import PICTURE_HOLDS_MS, Demotion, Picture
from gateway.model.records import encode
from gateway.operations.explaining import Question, explain
from gateway.routing import steering
from gateway.routing.demotions import Demotions
from gateway.routing.live import LiveConfig
from gateway.routing.router import run_router
from gateway.routing.steering import Steerings
from gateway.routing.table import Table
from gateway.runtime.clock import wall_ms
from tests.unit.builders import HANDSET, NOW_MS, config, customer, drain, messages, provider, queue_of, route
from tests.unit.queues.memory import MemoryKafka
from tests.unit.queues.nodes import Node, assignment, end, until
from tests.unit.scheduling import cluster as scheduling

NAMES = ("acme", "other", "third")


def demotion(name="acme", country="GB", customer="", floor=0.7, rate=0.0):
    return Demotion(name, country, customer, floor, since=NOW_MS, rate=rate, overdue=1 - rate, sample=200)


def configured(*providers, **keys):
    everyone = providers or map(provider, NAMES)
    return config(customer(), *everyone, route(providers=NAMES, **{"strategy": "quality"} | keys))


def shares(known, *demotions):
    table = Table(known).with_demotions(Demotions(demotions))
    return Counter(table.assign(message)[0].name for message in messages(400))


def test_a_demoted_provider_keeps_a_trickle_and_each_moved_message_says_why():
    table, events = Table(configured()).with_demotions(Demotions((demotion(),))), []
    firsts = Counter(table.assign(message, events)[0].name for message in messages(400))
    assert 10 <= firsts["acme"] <= 30
    assert firsts["other"] == 400 - firsts["acme"]
    reason = "acme delivered 0% of 200 recent messages to GB, and 100% had no receipt in time; the floor is 70%"
    assert Counter(event.detail for event in events) == {
        f"to other, because {reason}": firsts["other"],
        f"to acme, as a trial of whether it has recovered: {reason}": firsts["acme"],
    }


@pytest.mark.parametrize("other", [{"country": "FR"}, {"customer": "shop"}, {"floor": 0.9}, {"name": "third"}])
def test_a_demotion_moves_nothing_outside_its_scope(other):
    assert shares(configured(), demotion(**other)) == {"acme": 400}
    assert shares(configured(strategy="failover"), demotion()) == {"acme": 400}


def test_when_all_are_demoted_the_least_bad_takes_the_traffic_and_a_disabled_one_never_does():
    found = shares(configured(), demotion(), demotion("other", rate=0.1), demotion("third", rate=0.6))
    assert found["third"] > 360
    assert found.keys() == set(NAMES)
    disabled = provider(), provider("other", enabled=False), provider("third", enabled=False)
    assert shares(configured(*disabled), demotion()) == {"acme": 400}


def test_least_cost_takes_the_cheapest_that_is_above_its_floor():
    priced = [provider(name, prices={"44": Decimal(price)}) for name, price in zip(NAMES, (3, 1, 2), strict=True)]
    assert shares(configured(*priced, strategy="least-cost"), demotion("other")) == {"other": 400}
    assert shares(configured(*priced, strategy="least-cost", quality_floor="70%"), demotion("other"))["third"] > 360


def test_a_floor_is_a_share_however_it_is_typed():
    assert {route(strategy="quality", quality_floor=typed).floor for typed in (0.8, "0.80", "80%", "80 %", "0,8")} == {
        0.8
    }
    for keys in ({"quality_floor": 80}, {"quality_floor": "100%"}, {"quality_floor": 0.8, "strategy": "failover"}):
        with pytest.raises(ValidationError, match=r"80%|no effect"):
            route(**{"strategy": "quality"} | keys)


def test_route_gives_the_reason_and_the_order():
    way = explain(configured(), Question(HANDSET, NOW_MS, "clinic"), lambda _: {}, (demotion(customer="clinic"),))
    assert [offer.name for offer in way.offers] == ["other", "third", "acme"]
    assert "acme is demoted for clinic alone" in way.lines[-1]


class Cluster(MemoryKafka):
    is_slow = False  # a router that starts then gets no messages until `catch_up`

    def open(self, feed):
        if self.is_slow and feed.topic == self.topics.messages:
            self._late = feed
            return feed
        return super().open(feed)

    def catch_up(self):
        super().open(self._late)

    def end_offsets(self, partitions, _):
        self.is_slow = False
        return {partition: len(self.logs[partition]) for partition in partitions}

    def accept(self, batch):
        self.write([(self.topics.messages, 0, encode(message), None) for message in batch], lambda _: None)

    def routed(self):
        """By provider, the ids that its queue does not drop as replays."""
        logs = {name: [value for value, _ in self.logs[self.topics.provider(name, "normal"), 0]] for name in NAMES}
        return {name: [job.item.id for job in drain(queue_of(values))] for name, values in logs.items()}

    def router(self, demotions, epoch, budget=math.inf):
        node, live, granted = Node(self, budget), LiveConfig(Table(configured())), assignment(epoch=epoch)
        live.steer(Demotions(demotions))
        task = asyncio.create_task(run_router(node.storage, self, Steerings(self, node.storage, live), granted))
        return SimpleNamespace(writer=node.writer, live=live, assignment=granted, task=task)


# The first router writes its demotions, 3 messages, a checkpoint, the new demotions, 3 messages and their events.
@pytest.mark.parametrize("writes", range(11))
async def test_a_crash_after_any_write_of_a_shift_gives_each_message_to_one_provider_once(writes):
    cluster, batch = Cluster(), messages(9)

    async def has_routed(router, count):
        def is_done():
            router.assignment.wake.set()
            return router.writer.dead or len({id_ for ids in cluster.routed().values() for id_ in ids}) == count

        await until(is_done)

    first = cluster.router((), 1, budget=writes)
    cluster.accept(batch[:3])
    await has_routed(first, 3)
    first.live.steer(Demotions((demotion(),)))
    first.assignment.wake.set()
    await until(lambda: first.assignment.wake.set() or first.writer.dead or is_adopted(first, "acme"))
    cluster.accept(batch[3:6])
    await has_routed(first, 6)
    first.task.cancel()

    cluster.is_slow = True
    second = cluster.router((demotion(), demotion("other")), 2)  # the picture has changed again
    await until(lambda: second.assignment.wake.set() or not cluster.is_slow or is_adopted(second, "other"))
    cluster.catch_up()
    await until(lambda: second.assignment.wake.set() or is_adopted(second, "other"))
    cluster.accept(batch[6:])
    await has_routed(second, 9)
    end(second.assignment)
    await second.task
    routed = cluster.routed()
    assert sorted(id_ for ids in routed.values() for id_ in ids) == [message.id for message in batch]
    assert routed["third"] == ["m6", "m7", "m8"]


def is_adopted(router, name):
    values = [value for _, _, value, key in router.writer.stored if value and key and key.startswith(b"steering/")]
    return any(d.provider == name for value in values for d in quality.decode_adopted(value).demotions)


async def test_a_node_steers_by_the_last_picture_until_it_is_too_old(monkeypatch):
    cluster, live, loaded, now_ms = Cluster(), LiveConfig(Table(configured())), asyncio.Event(), wall_ms()
    pictures = Picture(now_ms, (demotion("other"),)), Picture(now_ms, (demotion(),))
    await cluster.store([(cluster.topics.picture, 0, encode(picture), None) for picture in pictures])
    monkeypatch.setattr(steering, "_EXPIRY_S", 0.001)
    task = asyncio.create_task(Steerings(cluster, Node(cluster).storage, live).follow(cluster, loaded.set))
    await loaded.wait()
    live.adopt(Table(configured(prefix="44")))
    assert live.table.demotions.all == (demotion(),)
    monkeypatch.setattr(steering, "wall_ms", lambda: now_ms + PICTURE_HOLDS_MS)
    await until(lambda: not live.table.demotions.all)
    task.cancel()


def test_scheduled_messages_leave_once_and_go_by_the_demotions_of_their_time(monkeypatch):
    async def story():
        cluster = scheduling.Cluster()
        known = configured()
        cluster.live.adopt(
            Table(cluster.live.config.model_copy(update={"providers": known.providers, "routes": known.routes}))
        )
        node = cluster.start("scheduler")
        batch = messages(4)
        for number, message in enumerate(batch):
            message.scheduled_at = NOW_MS + (2000 if number < 2 else 6000)
        cluster.route(*batch)
        await asyncio.sleep(3)
        cluster.live.steer(Demotions((demotion(),)))
        await asyncio.sleep(4)
        await node.hand_over()
        assert Cluster.routed(cluster.kafka) == {"acme": ["m0", "m1"], "other": ["m2", "m3"], "third": []}

    scheduling.simulate(story(), monkeypatch)
