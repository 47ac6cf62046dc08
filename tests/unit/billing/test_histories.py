"""Promise 9 through seeded histories: owners crash at any write, and former owners write on afterwards."""

import random
from collections import Counter

import pytest

from gateway.billing.records import Refund
from gateway.billing.refunds import event_stamp
from gateway.model.records import Stamp
from tests.unit.billing.books import CONFIG, PRICE, TOPICS, Books, Owner, priced, top_up
from tests.unit.builders import HANDSET, NOW_MS

CUSTOMERS = ("clinic", "shop")


def refund(customer, number):
    return Refund(
        customer=customer, generation=0, amount=PRICE, currency="EUR", message_id=f"r{number}", accepted_at=NOW_MS,
        destination=HANDSET, segments=1, charge=1, reason="no_route", at=NOW_MS, stamp=event_stamp(0, number, 0),
    )  # fmt: skip


class World:
    """The writers: customers, Spark, the tracker and an operator, all of which repeat themselves."""

    def __init__(self, books, dice):
        self.books, self.dice, self.count = books, dice, 0
        self.messages, self.references, self.refunds, self.joined = {}, set(), [], []

    def act(self):
        self.count += 1
        books, dice, number, customer = self.books, self.dice, self.count, self.dice.choice(CUSTOMERS)
        match dice.choice(["direct", "direct", "keyed", "joined", "top-up", "refund", "replay"]):
            case "direct":
                books.add(self._message(f"m{number}", customer, segments=dice.choice([1, 1, 2])))
            case "keyed":
                books.add(self._message(f"k{customer}{dice.randrange(6)}", customer), topic=TOPICS.keyed_messages)
            case "joined":
                self.joined.append(self._message(f"j{number}", customer, segments=3, stamp=Stamp("assembly", number)))
                books.add(self.joined[-1], topic=TOPICS.messages)
            case "top-up":
                self.references.add((customer, reference := f"p{dice.randrange(5)}"))
                books.add(top_up("0.20", reference, customer=customer, at=NOW_MS + number))
            case "refund":
                self.refunds.append(refund(customer, number))
                books.add(self.refunds[-1])
            case "replay":
                books.add(*self.joined[-2:], topic=TOPICS.messages).add(*self.refunds[-2:])

    def _message(self, id_, customer, **fields):
        return self.messages.setdefault(id_, priced(id_, customer=customer, **fields))


def check_books(books, world, *, sends_once):
    sent, ended = Counter(item.id for item in books.sent()), books.ended()
    assert sent.keys() | ended.keys() == world.messages.keys()
    assert not sent.keys() & ended.keys()
    assert not sends_once or set(sent.values()) <= {1}
    for customer in CUSTOMERS:
        entries, balance = books.entries(customer), 0
        assert [entry.number for entry in entries] == list(range(1, len(entries) + 1))
        for entry in entries:
            balance += entry.amount
            assert entry.balance == balance >= 0
        assert books.account(customer).purse("EUR").balance == balance
        by_kind = {kind: [e for e in entries if e.kind == kind] for kind in ("charge", "refund", "top-up")}
        paid_for = [(id_, -PRICE * m.segments) for id_, m in world.messages.items() if m.customer == customer]
        assert sorted((e.message_id, e.amount) for e in by_kind["charge"]) == sorted(
            (id_, amount) for id_, amount in paid_for if id_ in sent
        )
        assert [e.message_id for e in by_kind["refund"]] == [
            r.message_id for r in world.refunds if r.customer == customer
        ]
        assert sorted(e.reference for e in by_kind["top-up"]) == sorted(r for c, r in world.references if c == customer)


@pytest.mark.parametrize("seed", range(30))
def test_money_is_exact_through_crashes_late_writes_and_changes_of_configuration(seed):
    dice, books, reconfigures = random.Random(seed), Books(), seed % 3 == 0
    world, owner, former = World(books, dice), Owner(books), []
    for step in range(150):
        match dice.choice(["act"] * 5 + ["route", "route", "checkpoint", "write", "write", "write", "crash", "late"]):
            case "act":
                world.act()
            case "route":
                owner.route(dice.randint(1, 6))
            case "checkpoint":
                owner.checkpoint()
            case "write":
                owner.flush(dice.randint(1, 12))
            case "crash":
                former.append(owner)
                owner = Owner(books, CONFIG.model_copy(update={"version": step}) if reconfigures else CONFIG)
            case "late" if former:  # a node that was frozen wakes, and its producer sends what it held
                dice.choice(former).flush(dice.randint(1, 12))
    books.settle()
    for late in (*former, owner):
        late.flush()
    check_books(books.settle(), world, sends_once=not reconfigures)


def test_a_crash_after_each_single_write_changes_nothing():
    def begin():
        world = World(books := Books(), random.Random(1))
        for _ in range(30):
            world.act()
        owner = Owner(books)
        owner.route()
        owner.checkpoint()
        return books, world, owner

    whole, _, owner = begin()
    writes = len(owner.unwritten)
    owner.flush()
    whole.settle()
    assert writes > 20
    assert whole.sent()
    assert whole.ended()
    for count in range(writes):
        books, world, owner = begin()
        owner.flush(count)
        check_books(books.settle(), world, sends_once=True)
        assert books.entries() == whole.entries()
