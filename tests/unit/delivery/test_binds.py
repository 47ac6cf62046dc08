"""Receipts from a shard on one node to binds on either."""

import pytest

from gateway.delivery import binds, relay, senders
from gateway.queues import subqueues, window
from gateway.queues.window import Window
from gateway.smpp.constants import Status
from tests.unit.builders import customer, message
from tests.unit.delivery.nodes import Bind, receipt
from tests.unit.queues.nodes import until

IDS = [f"m{number}" for number in range(50)]


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(relay, "_LAST_ANSWERS_S", 0.01)
    monkeypatch.setattr(Window, "retry", lambda self, attempt, _at, retry=Window.retry: retry(self, attempt, 0))


@pytest.mark.parametrize("bound_at", ["one", "two"])
async def test_an_absent_customer_delays_nobody_and_gets_its_receipts_wherever_it_binds(cluster, bound_at, monkeypatch):
    monkeypatch.setattr(subqueues, "_MAX_BUFFERED", 20)
    bank = Bind(cluster.two, "bank")
    await cluster.queue("clinic", map(receipt, IDS))
    await cluster.queue("bank", [receipt("b1")])
    await until(lambda: bank.ids)
    clinic = Bind(getattr(cluster, bound_at), "clinic")
    await until(lambda: len(clinic.ids) >= len(IDS))
    await cluster.one.hand_over()
    assert (clinic.ids, bank.ids) == (IDS, ["b1"])


async def test_a_bind_gets_no_more_than_its_window_and_a_handover_repeats_nothing(cluster):
    clinic = Bind(cluster.two, "clinic", status=None)
    await cluster.queue("clinic", map(receipt, IDS))
    await until(lambda: clinic.ids)
    cluster.one.assignment.ending = True
    cluster.one.assignment.wake.set()
    await until(lambda: any(b"relay-answer" in value for value, _ in cluster.kafka.logs[cluster.kafka.topics.relay, 0]))
    assert (clinic.ids, cluster.one.task.done()) == (IDS[:2], False)

    clinic.status = 0
    clinic.answer()
    await cluster.one.task
    cluster.two.own_shard(epoch=2)
    await until(lambda: len(clinic.ids) >= len(IDS))
    assert clinic.ids == IDS


@pytest.mark.parametrize("end", ["the bind ends", "its node dies", "its node's lease breaks", "a record is lost"])
async def test_only_what_was_unanswered_is_sent_again_on_the_next_bind(cluster, end, monkeypatch):
    first = Bind(cluster.two, "clinic")
    await cluster.queue("clinic", map(receipt, IDS[:3]))
    await until(lambda: len(first.ids) == 3 and cluster.one.assignment.depth() == {"customer-deliveries": 0})
    monkeypatch.setattr(binds, "SILENCE_S", 0.2 if end == "a record is lost" else 3600)
    first.status = None
    await cluster.queue("clinic", map(receipt, IDS[3:]))
    await until(lambda: len(first.unanswered) == 2)
    if end == "the bind ends":
        first.unbind()
    elif end == "its node dies":
        cluster.nodes.remove(cluster.two)
    elif end == "its node's lease breaks":
        cluster.two.agent.member.joined = None
    second = Bind(cluster.one, "clinic")
    await until(lambda: set(second.ids) >= set(IDS[3:]))
    assert (first.ids, sorted(second.ids)) == (IDS[:5], sorted(IDS[3:]))


async def test_a_node_that_cannot_reach_kafka_or_is_draining_sends_nothing(cluster):
    cluster.two.agent.connected = False
    cut_off = Bind(cluster.two, "clinic")
    await cluster.queue("clinic", [receipt("m1")])
    await until(lambda: any(b"relay-answer" in value for value, _ in cluster.kafka.logs[cluster.kafka.topics.relay, 0]))
    await cluster.two.relay.hand_over()
    cluster.two.agent.connected = True
    other = Bind(cluster.one, "clinic")
    await until(lambda: other.ids)
    assert (cut_off.ids, cluster.two.relay.receivers.customers) == ([], [])


async def test_a_receipt_that_is_refused_for_good_becomes_a_dead_letter_and_one_refused_for_now_does_not(cluster):
    clinic, bank = Bind(cluster.two, "clinic", Status.PERMANENT_ERROR), Bind(cluster.two, "bank", Status.THROTTLED)
    await cluster.queue("clinic", [receipt("m1")])
    await cluster.queue("bank", [receipt("b1")])
    await until(lambda: cluster.dead_letters() and len(bank.ids) > 2 * binds.MAX_REFUSALS)
    [letter] = cluster.dead_letters()
    assert (letter.key, len(clinic.ids)) == (b"clinic/smpp", binds.MAX_REFUSALS)
    assert "clinic keeps refusing it" in letter.reason


async def test_an_answer_after_the_timeout_still_counts(cluster, monkeypatch):
    monkeypatch.setattr(Window, "retry", lambda *_: None)
    clinic = Bind(cluster.two, "clinic", status=None)
    await cluster.queue("clinic", [receipt("m1")])
    await until(lambda: cluster.one.assignment.depth() == {"customer-deliveries": 1} and clinic.ids)
    clinic.time_out()
    clinic.answer()
    await until(lambda: cluster.one.assignment.depth() == {"customer-deliveries": 0})
    assert clinic.ids == ["m1"]


async def test_receipts_that_a_bind_refuses_for_ever_hold_up_no_other(cluster, monkeypatch):
    monkeypatch.setattr(senders, "MAX_FAILING", 3)
    monkeypatch.setattr(window, "MAX_OPEN", 10)
    monkeypatch.setattr(Window, "retry", lambda *_: None)
    clinic = Bind(cluster.one, "clinic", Status.TEMPORARY_ERROR)
    await cluster.queue("clinic", map(receipt, [*IDS, "last"]))
    await until(lambda: "last" in clinic.ids and len(cluster.queue_keys()) > 1)
    assert (cluster.queue_keys(), cluster.dead_letters()) == ({"clinic/smpp", "clinic/smpp/retry"}, [])


@pytest.mark.parametrize(("deaf_at", "working_at"), [("one", "one"), ("one", "two"), ("two", "one")])
async def test_a_bind_that_never_answers_keeps_only_its_window(cluster, deaf_at, working_at, monkeypatch):
    monkeypatch.setattr(binds, "STALL_S", 0.02)
    deaf = Bind(getattr(cluster, deaf_at), "clinic", status=None)
    await cluster.queue("clinic", map(receipt, IDS[:10]))
    await until(lambda: deaf.ids)
    working = Bind(getattr(cluster, working_at), "clinic")
    await until(lambda: len(working.ids) == 8)
    deaf.time_out()
    await until(lambda: len(working.ids) == 10)
    assert sorted(working.ids) == sorted(IDS[:10])


async def test_a_new_customer_of_an_old_name_gets_nothing_of_the_old_ones(cluster, monkeypatch):
    monkeypatch.setattr(subqueues, "_MAX_BUFFERED", 20)
    old = Bind(cluster.two, "clinic", status=None)
    await cluster.queue("clinic", [*map(receipt, IDS), message(id="reply")])
    await cluster.queue("clinic", [receipt("new", generation=1)])  # from a node that has the change already
    await until(lambda: old.ids)
    cluster.configure(customer(), generations={"clinic": 1})
    cluster.one.assignment.wake.set()
    old.answer()
    (ended,) = await until(cluster.events)
    new = Bind(cluster.two, "clinic")
    await until(lambda: new.ids and cluster.one.assignment.depth() == {"customer-deliveries": 0})
    assert (old.ids, new.ids) == (IDS[:2], ["new"])
    assert (ended.summary.id, ended.status, ended.detail) == ("reply", "undelivered", "its customer was removed")
