"""The lists, what changes them, and what they stop."""

import asyncio
import random
import threading
from types import SimpleNamespace

import pytest

from gateway.audit.checks.replies import check_opt_outs
from gateway.model.errors import OperatorError
from gateway.model.last_check import LastCheck
from gateway.model.opt_outs import EMPTY, OPERATORS_LIST, ListBuilder, OptOut, OptOuts, opt_out_record
from gateway.operations import opt_outs as operations
from gateway.routing import opt_out_topic
from gateway.routing.live import LiveConfig
from gateway.routing.opt_out_topic import OptOutFollower, load
from gateway.routing.opt_outs import opt_out_refusal
from tests.unit.builders import HANDSET, NOW_MS, customer, message
from tests.unit.registry.memory_kafka import MemoryKafka
from tests.unit.replies.cast import TOPICS, Gateway, clinic, reply, routed, table

ENTRY, OTHER = OptOut(at=NOW_MS, origin="operator"), "447700900999"


class Kafka(MemoryKafka):
    """Its reads from the beginning wait until `may_read` is set."""

    def __init__(self, *changes):
        super().__init__()
        self.may_read = threading.Event()
        self.may_read.set()
        self.change(*changes)

    def change(self, *changes):
        self.write([opt_out_record(TOPICS.opt_outs, *change) for change in changes])

    def read_batches(self, topic):
        self.may_read.wait()
        log = enumerate(self.logs[topic])
        yield [SimpleNamespace(key=one.key, value=one.value, offset=lambda at=at: at) for at, one in log]

    def open(self, feed):
        self.feeds.append(feed)
        return feed

    def write(self, records):
        super().write(records)
        for feed in self.feeds:  # a reader gives a tombstone as no bytes
            feed.records += [
                (at, value or b"", key) for at, value, key in [feed.records.popleft() for _ in list(feed.records)]
            ]

    async def store(self, records):
        self.write(records)
        return len(self.logs[TOPICS.opt_outs]) - 1


def listing(**lists):
    opt_outs = OptOuts()
    for name, number in lists.items():
        opt_outs.adopt({OPERATORS_LIST if name == "for_all" else name: EMPTY.changed([(number, ENTRY)])})
    return opt_outs


def refusal(opt_outs, entry, one):
    return opt_out_refusal(opt_outs, table(entry), entry, one)


def test_a_list_that_is_changed_and_one_that_is_built_agree_with_a_dictionary():
    chance = random.Random(15)
    numbers = [
        str(chance.randrange(447_000, 447_009)) + "0123"[: chance.randrange(5)] + str(n % 40) for n in range(900)
    ]
    history = [
        (chance.choice(numbers), None if chance.random() < 0.3 else OptOut(at=1000 * at, origin="reply"))
        for at in range(3000)
    ]
    builder = ListBuilder()
    for change in history[:2000]:
        builder.note(*change)
    built = builder.build()
    before = list(built.after())
    wanted = sorted((number, entry.at, "reply") for number, entry in dict(history).items() if entry)
    for made in (EMPTY.changed(history), built.changed(history[2000:])):
        assert (list(made.after()), made.count) == (wanted, len(wanted))
        assert {number for number in numbers if number in made} == {number for number, *_ in wanted}
        assert list(made.after(wanted[99][0])) == wanted[100:]
    assert list(built.after()) == before


@pytest.mark.parametrize(
    ("address", "ton"),
    [(HANDSET, 1), (f"+{HANDSET}", 0), (f"00{HANDSET}", 0), ("07700900123", 0), ("7700900123", 2),
     ("4407700900123", 1), ("44 7700 900123", 0)],
)  # fmt: skip
def test_no_spelling_of_a_number_gets_past_its_opt_out(address, ton):
    entry, one = clinic(opt_out=True, country="GB"), message(destination=address, destination_ton=ton)
    assert refusal(listing(clinic=HANDSET), entry, one) == f"+{HANDSET} has opted out"
    assert refusal(listing(clinic=OTHER, bank=HANDSET), entry, one) == ""


def test_a_class_can_be_exempt_from_the_customers_list_and_not_from_the_operators():
    entry = clinic(opt_out=True, opt_out_exempt=["priority"])
    password, offer = message(traffic_class="priority"), message(traffic_class="bulk")
    assert [bool(refusal(listing(clinic=HANDSET), entry, one)) for one in (password, offer)] == [False, True]
    assert "operator's" in refusal(listing(for_all=HANDSET), entry, password)
    assert "operator's" in refusal(listing(for_all=HANDSET), clinic(), offer)
    assert refusal(listing(clinic=HANDSET), clinic(), offer) == ""


def test_a_stop_is_listed_and_still_delivered_and_means_nothing_where_opt_out_is_off():
    made = routed(reply("Stop", source="07700900123", source_ton=0), table(clinic(opt_out=True, country="GB")))
    assert ([key for key, _ in made.opt_outs], len(made.deliveries)) == ([f"clinic:{HANDSET}".encode()], 1)
    assert [event.event for event in made.events] == ["opted out"]
    assert routed(reply("Stop"), table(clinic())).opt_outs == []


def test_on_a_shared_number_a_bare_stop_is_for_all_and_one_with_a_keyword_for_its_customer():
    owner = clinic({"keyword": "shop", "customer": "shop"}, opt_out=True)
    routes = table(owner, customer("shop", opt_out=True))
    lists = [[key.split(b":")[0] for key, _ in routed(reply(text), routes).opt_outs] for text in ("STOP", "stop shop")]
    assert lists == [[b"clinic", b"shop"], [b"shop"]]


async def test_the_confirmation_is_the_only_answer_until_start():
    keys = {"opt_out": True, "opt_out_confirmation": "Stopped", "opt_in_confirmation": "Started"}
    gateway = Gateway(clinic({"text": "Unknown keyword"}, traffic_class="bulk", **keys))
    for text in ("STOP", "hello", "START", "hello"):
        await gateway.receive(text)
    assert gateway.texts == ["Stopped", "Started", "Unknown keyword"]
    assert {one.traffic_class for one in gateway.sent} == {"normal"}  # quiet hours would hold bulk


@pytest.fixture
async def follow():
    tasks = []

    def start(kafka, *entries, **settings):
        live, last_check = LiveConfig(table(*entries, **settings)), LastCheck()
        follower = OptOutFollower(kafka, kafka, kafka, live, last_check)
        tasks.append(asyncio.create_task(follower.run()))
        return follower, live, last_check

    yield start
    for task in tasks:
        task.cancel()


def errors(last_check, one):
    return [ending.error for rule in last_check.rules if (ending := rule(one, NOW_MS))]


async def test_a_node_is_not_ready_until_it_has_read_the_lists_and_then_stops_what_is_queued(follow):
    kafka = Kafka(("clinic", HANDSET, ENTRY), ("clinic", OTHER, ENTRY), ("clinic", OTHER, None))
    kafka.write([(TOPICS.opt_outs, 0, b"junk", b"clinic:1"), (TOPICS.opt_outs, 0, b"junk", None)])
    kafka.may_read.clear()
    follower, _, last_check = follow(kafka, clinic(opt_out=True))
    await asyncio.sleep(0)
    was_ready = last_check.is_ready
    kafka.may_read.set()
    await follower.catch_up()
    assert (was_ready, last_check.is_ready) == (False, True)
    assert [errors(last_check, message(destination=to)) for to in (HANDSET, OTHER)] == [["opted_out"], []]
    await follower.store("clinic", [(HANDSET, None)])
    assert last_check.rules == []


@pytest.mark.parametrize("successors", [[], [clinic()]])
async def test_a_removed_customers_list_stops_what_it_left(follow, successors):
    follower, _, last_check = follow(Kafka(("clinic", HANDSET, ENTRY)), *successors, generations={"clinic": 1})
    await follower.catch_up()
    assert [errors(last_check, message(generation=generation)) for generation in (0, 1)] == [["opted_out"], []]


async def test_an_import_is_applied_a_few_records_to_a_turn_of_the_loop(follow, monkeypatch):
    monkeypatch.setattr(opt_out_topic, "RECORDS_A_TURN", 10)
    follower, live, _ = follow(kafka := Kafka(), clinic())
    await follower.store("clinic", [])
    while not kafka.feeds:
        await asyncio.sleep(0)
    kafka.change(*(("clinic", f"{HANDSET}{n}", ENTRY) for n in range(30)))
    sizes = set()
    while 30 not in sizes:
        await asyncio.sleep(0)
        sizes.add(live.opt_outs.count)
    assert sizes >= {10, 20, 30}


def test_adding_again_keeps_a_stops_record_and_a_full_list_takes_nothing(monkeypatch):
    kafka = Kafka(("clinic", HANDSET, OptOut(at=5000, origin="reply")))
    assert operations.add(kafka, "clinic", {HANDSET: ENTRY, OTHER: ENTRY}) == (1, 2)
    assert load(kafka).opt_outs.named("clinic").get(HANDSET) == (HANDSET, 5000, "reply")
    monkeypatch.setattr(operations, "MAX_LISTED", 2)
    with pytest.raises(OperatorError, match="the limit is 2"):
        operations.add(kafka, "clinic", {"33612345678": ENTRY})
    assert operations.remove(kafka, "clinic", [OTHER, "33612345678"]) == (1, 1)


def test_pruning_deletes_only_the_lists_of_removed_customers():
    kafka = Kafka(*((name, HANDSET, ENTRY) for name in ("clinic", "clinic/1", OPERATORS_LIST)))
    config = table(clinic(), generations={"clinic": 1}).config
    assert [operations.prune(kafka, config, dry_run=is_dry) for is_dry in (True, False)] == [{"clinic": 1}] * 2
    assert set(load(kafka).opt_outs.lists) == {"clinic/1", OPERATORS_LIST}


def test_the_audit_names_a_node_that_is_behind():
    assert [one.subject for one in check_opt_outs(10, {"one": 10, "two": 7, "three": 12})] == ["two"]
