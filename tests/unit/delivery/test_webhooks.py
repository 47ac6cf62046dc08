"""Calls to a real HTTP server on loopback: retries, and giving up."""

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from gateway.delivery import http_client, webhooks
from gateway.delivery.callback_guard import REFUSAL
from gateway.delivery.webhooks import GIVE_UP_MS, MIN_TRIES, retry_delay_s
from gateway.model.records import decode_delivery
from gateway.routing.return_path import Way
from tests.unit.builders import customer
from tests.unit.delivery.nodes import receipt
from tests.unit.queues.nodes import until


@pytest.fixture
async def hook(cluster, monkeypatch):
    """The clinic's webhook. It takes the ids that begin with "good"."""

    async def answer(request):
        server.ids.append((await request.json())["id"])
        return web.Response(status=200 if server.ids[-1].startswith("good") else 500)

    monkeypatch.setattr(webhooks, "_MAX_BACKOFF_S", 0.002)
    async with RawTestServer(answer, host="127.0.0.1") as server:
        server.ids = []
        cluster.configure(customer(webhook=str(server.make_url("/"))), customer("bank"))
        yield server


def test_calls_come_ever_later_up_to_five_minutes_apart():
    assert [retry_delay_s(tries, 0, chance=0) for tries in (1, 2, 3, 9, 10, 5000)] == [1, 2, 4, 256, 300, 300]
    assert [retry_delay_s(tries, 0, chance=1) for tries in (1, 5000)] == [0.75, 225]


async def test_a_webhook_is_given_up_after_a_day_and_five_tries_and_not_before(cluster, hook):
    old, young = receipt("old", age_ms=GIVE_UP_MS + 1), receipt("young", age_ms=GIVE_UP_MS - 600_000)
    await cluster.queue("clinic", [old, young, receipt("good")], Way.WEBHOOK)
    await until(lambda: cluster.dead_letters() and hook.ids.count("young") > 2 * MIN_TRIES)
    [letter] = cluster.dead_letters()
    assert (decode_delivery(letter.value), letter.reason) == (old, "the webhook failed: HTTP 500")
    assert (letter.key, hook.ids.count("old"), hook.ids.count("good")) == (b"clinic/webhook", MIN_TRIES, 1)

    await cluster.one.hand_over()
    del hook.ids[:]
    cluster.two.own_shard(epoch=2)
    await until(lambda: len(hook.ids) > 3)
    assert set(hook.ids) == {"young"}


async def test_a_delivery_that_no_call_could_make_is_set_aside_at_once(cluster, hook, monkeypatch):
    monkeypatch.setattr(http_client, "is_permitted", lambda host, allowed: False)
    forbidden = receipt("good1", callback=str(hook.make_url("/other")))
    await cluster.queue("clinic", [forbidden, receipt("good2", callback_style="later")], Way.WEBHOOK)
    await cluster.queue("bank", [receipt("good3")], Way.WEBHOOK)
    await until(lambda: len(cluster.dead_letters()) == 3)
    assert {decode_delivery(letter.value).id: letter.reason for letter in cluster.dead_letters()} == {
        "good1": f"the webhook failed: {REFUSAL}",
        "good2": "this release has no callback style later",
        "good3": "the webhook failed: the customer has no webhook",
    }
    assert hook.ids == []


async def test_a_disabled_customers_calls_wait_until_it_is_enabled(cluster, hook):
    enabled = cluster.live.config.customers["clinic"]
    cluster.configure(enabled.model_copy(update={"enabled": False}))
    await cluster.queue("clinic", [receipt("good")], Way.WEBHOOK)
    await until(lambda: any(b"#clinic" in key for _, key in cluster.kafka.logs[cluster.kafka.topics.checkpoints, 0]))
    assert hook.ids == []
    cluster.configure(enabled)
    cluster.one.assignment.wake.set()
    assert await until(lambda: hook.ids) == ["good"]
