from collections import Counter

import pytest

from gateway.kafka.topics import BY_SMPP, BY_WEBHOOK, Topics
from gateway.model.records import decode_message, encode
from gateway.queues.backlog import Backlog, decode_checkpoint
from gateway.queues.fair import parse_customer_key
from gateway.routing.router import Router
from gateway.routing.table import Table
from tests.unit.builders import NOW_MS, config, customer, drain, message, messages, provider, queue_of, route

TOPICS = Topics()
ONE_ROUTE = config(provider(), route(prefix="44"))


def run(items, settings=ONE_ROUTE, topic=TOPICS.messages, saved=None):
    backlog = Backlog([queue_of(items, saved, topic)])
    router, table = Router(TOPICS, backlog), Table(settings)
    while router.route_batch(table, NOW_MS):
        pass
    return backlog


def values(backlog):
    return [value for _, _, value, _ in backlog.writes]


def test_a_message_goes_to_its_providers_queue_for_its_class():
    routed = run([message(traffic_class="priority"), message(traffic_class="bulk")])
    assert [write[0] for write in routed.writes] == ["supplier-outgoing.acme.priority", "supplier-outgoing.acme.bulk"]
    assert routed.queues[0].position == 2


@pytest.mark.parametrize("binds", [2, 3, 8])
@pytest.mark.parametrize("stride", [1, 2, 3, 8, 10])
def test_slots_are_evenly_loaded_even_when_a_provider_gets_every_nth_message(binds, stride):
    items = [encode(message()), *[encode(message(destination="1"))] * (stride - 1)] * 240
    slots = Counter(write[1] for write in run(items, config(provider(binds=binds), route(prefix="44"))).writes)
    assert slots == pytest.approx(dict.fromkeys(range(binds), 240 / binds), rel=0.15)


def test_a_restarted_router_repeats_itself_exactly_and_the_queue_drops_the_repeats():
    log = messages(10)
    before_crash, after = run(log[:6]), run(log)
    assert after.writes[:6] == before_crash.writes
    assert [job.item.id for job in drain(queue_of(values(before_crash) + values(after)))] == [item.id for item in log]


def test_a_replay_under_new_routes_is_not_mistaken_for_a_repeat():
    log = [message("us", destination="15550100"), message("uk")]
    before_crash, after = run(log), run(log, config(provider(), route(), version=1))
    assert "us" in [job.item.id for job in drain(queue_of(values(before_crash) + values(after)))]


@pytest.mark.parametrize(
    ("parts", "age_ms", "generation", "key"),
    [(2, 5001, 0, "clinic/late"), (2, 5001, 3, "clinic/3/late"), (2, 5000, 0, "clinic"), (1, 60_000, 0, "clinic")],
)
def test_what_assembly_joined_late_has_a_subqueue_of_its_own_that_counts_as_its_customers(
    parts, age_ms, generation, key
):
    item = message(accepted_at=NOW_MS - age_ms, generation=generation)
    item.parts *= parts
    [(_, _, _, written)] = run([item]).writes
    assert written.decode() == key
    assert parse_customer_key(key) == ("clinic", generation)


def test_plain_and_keyed_messages_do_not_share_a_mark():
    plain, keyed = run(messages(3)), run([message("k1")], topic=TOPICS.keyed_messages)
    assert len(drain(queue_of(values(plain) + values(keyed)))) == 4


def test_a_message_whose_route_was_removed_is_rejected():
    [event] = run([message(destination="15550100")]).events
    assert (event.summary.id, event.status, event.error) == ("m1", "rejected", "no_route")


def test_the_first_body_of_an_idempotency_key_wins_also_after_a_handover():
    log = [message("k1", b"first"), message("k1", b"second"), message("k2"), message("k1"), message("k3")]
    first = run(log[:3], topic=TOPICS.keyed_messages)
    saved = decode_checkpoint(encode(first.queues[0].checkpoint(NOW_MS)))
    routed = map(decode_message, values(first) + values(run(log, topic=TOPICS.keyed_messages, saved=saved)))
    assert [(item.id, item.body) for item in routed] == [("k1", b"first"), ("k2", b"hello"), ("k3", b"hello")]


@pytest.mark.parametrize(
    ("settings", "partition"),
    [
        ({}, BY_SMPP),
        ({"webhook": "https://clinic.example"}, BY_WEBHOOK),
        ({"webhook": "https://clinic.example", "deliver_by": "smpp"}, BY_SMPP),
    ],
)
def test_a_reply_goes_to_the_numbers_present_owner(settings, partition):
    owners = config(customer(numbers=["60123"], **settings))
    [write] = run([message(customer="former", destination="60123")], owners, TOPICS.replies).writes
    assert (write[:2], decode_message(write[2]).customer) == (("customer-outgoing.clinic", partition), "clinic")


def test_a_reply_to_nobodys_number_is_set_aside_with_the_reason():
    routed = run([message(destination="60123")], topic=TOPICS.replies)
    [letter] = routed.queues[0].dead_letters
    assert (letter.reason, decode_message(letter.value).id) == ("no customer has the number 60123", "m1")
    assert (routed.writes, routed.queues[0].position) == ([], 1)
    assert [(event.status, event.error) for event in routed.events] == [("rejected", "no_route")]


@pytest.mark.parametrize(("number", "account", "owner"), [("1", "a", "desk"), ("2", "a", "clinic"), ("1", "b", None)])
def test_a_reply_to_nobodys_number_goes_to_the_customer_that_its_provider_names(number, account, owner):
    providers = provider(account="a", replies_to="desk"), provider("b", replies_to="removed")
    table = Table(config(customer(numbers=["2"]), customer("desk"), *providers))
    assert table.reply_owner(message(destination=number, provider=account)) == owner


def test_a_removed_customers_message_does_not_take_the_route_of_its_namesake():
    entries = provider(), provider("private"), route(), route("own", ["private"], customer="clinic")
    routed = run([message(), message(generation=1)], config(*entries, generations={"clinic": 1}))
    assert [write[0] for write in routed.writes] == [
        "supplier-outgoing.acme.normal",
        "supplier-outgoing.private.normal",
    ]
