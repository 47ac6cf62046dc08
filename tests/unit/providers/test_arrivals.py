"""A provider sends again whatever it was refused, so what is refused must not also be stored."""

from gateway.providers import arrivals
from gateway.providers.arrivals import ArrivalGate
from gateway.providers.transport import Reply
from tests.unit.builders import message
from tests.unit.queues.nodes import until


class Stall:
    """A gate in front of a Kafka that confirms nothing until `recover`."""

    def __init__(self, grace_s=0):
        self.written, self.answers, self._confirmations = [], {}, []
        self.gate = ArrivalGate(self._store, lambda: None, grace_s)

    def _store(self, replies, stored):
        self.written += replies
        self._confirmations.append(stored)

    def offer(self, *replies):
        for reply in replies:
            self.gate.add([reply], lambda stored, reply=reply: self.answers.setdefault(reply, []).append(stored))

    def recover(self):
        while self._confirmations:
            self._confirmations.pop(0)()


def overdue(monkeypatch, grace_s=0):
    """The write of "first" is overdue, and "second" and "third" came after that."""
    now = [0]
    monkeypatch.setattr(arrivals, "STORE_S", 0.01)
    monkeypatch.setattr(arrivals, "monotonic", lambda: now[0])
    made = Stall(grace_s)
    made.offer("first")
    now[0] += 2 * arrivals.MAX_LAG_S
    made.offer("second", "third")
    return made


async def test_a_long_stall_stores_twice_only_what_was_being_written_when_it_began(monkeypatch):
    stall = overdue(monkeypatch)
    await until(lambda: len(stall.answers) == 3)
    stall.recover()
    stall.offer("first", "second", "third")
    stall.recover()
    assert stall.written == ["first", "first", "second", "third"]
    assert (list(stall.answers.values()), stall.gate.unstored) == ([[False, True]] * 3, 0)


async def test_with_a_grace_only_what_left_no_trace_is_refused_and_nothing_is_stored_twice(monkeypatch):
    stall = overdue(monkeypatch, grace_s=60)
    await until(lambda: len(stall.answers) == 2)
    stall.recover()
    assert stall.answers == {"first": [True], "second": [False], "third": [False]}
    assert stall.written == ["first"]


async def test_a_grace_ends(monkeypatch):
    stall = overdue(monkeypatch, grace_s=0.01)
    await until(lambda: len(stall.answers) == 3)
    assert stall.answers["first"] == [False]


async def test_a_short_stall_refuses_nothing_and_keeps_the_order(monkeypatch):
    stall = overdue(monkeypatch)
    stall.recover()
    assert (stall.written, list(stall.answers.values())) == (["first", "second", "third"], [[True]] * 3)


async def test_what_was_held_back_when_the_connection_ended_is_not_stored(monkeypatch):
    stall = overdue(monkeypatch)
    stall.gate.close()
    stall.recover()
    assert (stall.written, stall.gate.unstored) == (["first"], 0)


async def test_a_reply_that_was_refused_and_then_stored_stands_for_one_repeat(monkeypatch):
    def offer(id_, source="447700900123"):
        stall.gate.add([Reply(message(id_, source=source), None)], answers.append)

    monkeypatch.setattr(arrivals, "STORE_S", 0.01)
    stall, answers = Stall(), []
    offer("refused")
    await until(lambda: answers)
    stall.written[0].message.source = "as the store rewrites it"
    stall.recover()
    offer("another handset's", source="447700900999")
    offer("its repeat")
    offer("the same words again")
    stall.recover()
    assert [reply.message.id for reply in stall.written] == ["refused", "another handset's", "the same words again"]
    assert (answers, stall.gate.unstored) == ([False, True, True, True], 0)
