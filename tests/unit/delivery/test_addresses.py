"""Each address waits alone. The limits are scaled down, so that a hundred deliveries stand for a million."""

import asyncio
import socket
import threading

import pytest

from gateway.delivery import call_limits, http_client, resolver, senders, webhooks
from gateway.delivery.calls import Call
from gateway.delivery.http_client import read_retry_after
from gateway.routing.return_path import CALLBACK_QUEUES, QueueKey, Way, endpoint_of, parse_queue_key
from tests.unit.builders import NOW_MS, customer
from tests.unit.delivery.nodes import receipt
from tests.unit.queues.nodes import until

COUNT = 100


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    for module, values in {
        senders: {"MAX_FAILING": 3, "MAX_RETRYING": 6},
        call_limits: {"SLOW_S": 0.01, "HUNG_S": 0.02, "AT_ONCE": 8, "FAILED_RETRIES_A_SECOND": 1e6},
        webhooks: {"SLOW_S": 0.01, "MAX_SHARE": 80, "_NEWEST": 1, "_MAX_BESIDE": 4},
        http_client: {"TIMEOUT_S": 3600},  # so that nothing passes only because a call timed out
    }.items():
        for name, value in values.items():
            monkeypatch.setattr(module, name, value)


def letters(number):
    return "".join(chr(97 + int(digit)) for digit in str(number))


async def queue(cluster, name, *items):
    await cluster.queue(name, items, Way.WEBHOOK)


@pytest.mark.parametrize(
    ("dead", "live"),
    [
        ("/hang", "/other"),
        ("/hook?hang={n}", "/hook?id=1"),
        ("/hang/{word}", "/other/1"),
        ("/hook?fail={n}", "/hook?id=1"),
    ],
)
async def test_dead_callbacks_hold_up_no_webhook_no_other_callback_and_no_other_customer(cluster, hooks, dead, live):
    urls = [hooks.url + dead.format(n=n, word=letters(n)) for n in range(COUNT)]
    await queue(cluster, "clinic", *(receipt(f"dead{n}", callback=url) for n, url in enumerate(urls)))
    await until(lambda: any(key.endswith("/retry") for key in cluster.queue_keys()))
    await queue(cluster, "clinic", receipt("webhook"), receipt("callback", callback=hooks.url + live))
    await queue(cluster, "bank", receipt("bank", callback=hooks.url + live))
    await until(lambda: len(hooks.taken) == 3)
    assert (sorted(hooks.taken), cluster.dead_letters()) == (["bank", "callback", "webhook"], [])
    assert hooks.calls["hang"] <= webhooks.MAX_SHARE
    assert len(cluster.queue_keys()) <= 2 * CALLBACK_QUEUES + 2


async def test_what_moved_to_the_retry_queue_arrives_once_when_the_webhook_is_back(cluster, hooks, monkeypatch):
    monkeypatch.setattr(webhooks, "_MAX_BACKOFF_S", 0.002)
    cluster.configure(customer(window=2, webhook=f"{hooks.url}/fail"))
    ids = [f"m{n}" for n in range(30)]
    await queue(cluster, "clinic", *map(receipt, ids))
    await until(lambda: "clinic/webhook/retry" in cluster.queue_keys() and hooks.calls["fail"] > len(ids))
    await cluster.one.hand_over()
    assert hooks.most_open <= 2
    hooks.instead["fail"] = "ok"
    cluster.two.own_shard(epoch=2)
    await until(lambda: len(hooks.taken) >= len(ids))
    await cluster.two.hand_over()
    assert sorted(hooks.taken) == sorted(ids)


async def test_a_full_retry_queue_gives_each_delivery_its_turn(cluster, hooks, monkeypatch):
    monkeypatch.setattr(webhooks, "_MAX_BACKOFF_S", 0.001)
    monkeypatch.setattr(senders, "TRIES_A_TURN", 2)
    stuck = [receipt(f"m{n}", callback=f"{hooks.url}/a?fail") for n in range(12)]
    await queue(cluster, "clinic", *stuck, receipt("late", callback=f"{hooks.url}/a?busy"))
    hooks.instead["busy"] = "fail"
    await until(lambda: hooks.calls["busy"])
    hooks.instead["busy"] = "ok"
    assert await until(lambda: hooks.taken) == ["late"]


async def test_410_ends_the_calls_to_a_callback(cluster, hooks):
    for count in (1, 2):
        await queue(cluster, "clinic", receipt(f"m{count}", callback=f"{hooks.url}/gone"))
        await until(lambda count=count: len(cluster.dead_letters()) == count)
    assert (hooks.calls, ["410" in letter.reason for letter in cluster.dead_letters()]) == ({"gone": 1}, [True, True])


@pytest.mark.parametrize(("word", "dead_letters"), [("gone", 1), ("busy", 0)])
async def test_after_410_or_retry_after_a_webhook_waits_until_it_is_changed(
    cluster, hooks, word, dead_letters, monkeypatch
):
    monkeypatch.setattr(webhooks, "_MAX_BACKOFF_S", 0)
    cluster.configure(customer(window=1, webhook=f"{hooks.url}/{word}"))
    await queue(cluster, "clinic", receipt("first"), receipt("second"))
    await until(lambda: hooks.calls and cluster.one.assignment.waiting() == {"clinic": 2 - dead_letters})
    await queue(cluster, "clinic", receipt("callback", callback=f"{hooks.url}/other"))
    await until(lambda: hooks.taken and len(cluster.dead_letters()) == dead_letters)
    assert hooks.calls == {word: 1, "ok": 1}
    cluster.configure(customer(webhook=f"{hooks.url}/new"))
    cluster.one.assignment.wake.set()
    await until(lambda: "second" in hooks.taken)


def test_retry_after_is_seconds_or_a_date_and_at_most_a_day():
    values = ["7", "Thu, 01 Jan 2026 12:01:00 GMT", "Thu, 01 Jan 2026 11:00:00 GMT", "9" * 500, "-1", "nan", "soon"]
    assert [read_retry_after(value, NOW_MS) for value in values] == [7, 60, 0, 86_400, 0, 0, 0]


@pytest.mark.parametrize(("word", "taken"), [("continue", False), ("stream", True)])
async def test_an_answer_without_end_is_cut_off(cluster, hooks, word, taken):
    call = cluster.one.webhooks.client.call(Call("POST", f"{hooks.url}/{word}", {}, b"{}"), "clinic", trusted=True)
    result = await asyncio.wait_for(call, 30)
    await until(lambda: not hooks.open)
    assert (not result.failure) == taken


async def test_connections_stay_open_to_only_a_few_of_a_customers_hosts(cluster, hooks, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, real=socket.getaddrinfo, **k: real("127.0.0.1", *a, **k))
    for number in [*range(12)] * 2:
        call = Call("POST", hooks.url.replace("127.0.0.1", f"host{number}.test"), {}, b'{"id": ""}')
        assert not (await cluster.one.webhooks.client.call(call, "clinic", trusted=False)).failure
    await until(lambda: len(hooks.open) == http_client.MAX_KEPT_HOSTS)


async def test_names_that_never_resolve_hold_two_threads_and_no_other_customer(cluster, hooks, monkeypatch):
    def getaddrinfo(host, *arguments, real=socket.getaddrinfo, **options):
        if host.startswith("dead"):
            asked.append(host)
            released.wait()
        return real("127.0.0.1", *arguments, **options)

    def named(id_):
        return receipt(id_, callback=hooks.url.replace("127.0.0.1", f"{id_}.test"))

    asked, released = [], threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    cluster.configure(customer(webhook=named("webhook").callback), customer("bank"))
    try:
        await queue(cluster, "clinic", *(named(f"dead{n}") for n in range(10)))
        await until(lambda: len(asked) >= resolver.MAX_LOOKUPS)
        await queue(cluster, "clinic", receipt("webhook"))
        await queue(cluster, "bank", named("bank"))
        await until(lambda: len(hooks.taken) == 2)
        assert (sorted(hooks.taken), len(asked)) == (["bank", "webhook"], resolver.MAX_LOOKUPS)
    finally:
        released.set()


def test_addresses_that_differ_only_by_an_id_are_one_endpoint():
    same = ["https://a.example/dlr/17?x=1", "https://A.example/dlr/9f3c#top", "https://a.example/dlr/" + "z" * 30]
    others = ["https://a.example/mo/17", "https://a.example:8443/dlr/17", "https://a.example?x=/dlr/17"]
    assert (len(set(map(endpoint_of, same))), len(set(map(endpoint_of, same + others)))) == (1, 4)


def test_a_queues_key_is_stored_as_this_text():
    key = QueueKey(customer="clinic", way=Way.WEBHOOK, generation=2, callbacks=0, retry=True)
    keys = {"clinic/smpp": QueueKey(customer="clinic", way=Way.SMPP), "clinic/webhook/g2/c0/retry": key}
    assert {text: parse_queue_key(text) for text in keys} == keys == {str(key): key for key in keys.values()}
    for text in ("", "clinic", "clinic/fax", "clinic/smpp/g0", "clinic/smpp/retry/g1"):
        with pytest.raises(ValueError, match=r"names no|not a valid"):
            parse_queue_key(text)


async def test_retries_that_fail_are_paced_and_a_working_callback_is_not(cluster, hooks, monkeypatch):
    monkeypatch.setattr(webhooks, "_MAX_BACKOFF_S", 0)
    monkeypatch.setattr(call_limits, "FAILED_RETRIES_A_SECOND", 0.001)
    await queue(cluster, "clinic", receipt("dead", callback=f"{hooks.url}/a?fail"))
    await until(lambda: len(cluster.queue_keys()) == 2)
    await queue(cluster, "clinic", receipt("live", callback=f"{hooks.url}/b"))
    await until(lambda: hooks.taken)
    assert hooks.calls == {"fail": 2, "ok": 1}
