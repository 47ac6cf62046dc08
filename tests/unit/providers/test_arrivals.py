"""A provider sends again whatever it was refused, so what is refused must not also be stored."""

from gateway.providers import arrivals
from gateway.providers.arrivals import ArrivalGate
from tests.unit.queues.nodes import until


class Stall:
    """A gate in front of a Kafka that confirms nothing until `recover`."""

    def __init__(self):
        self.written, self.answers, self._confirmations = [], {}, []
        self.gate = ArrivalGate(self._store, lambda: None)

    def _store(self, replies, stored):
        self.written += replies
        self._confirmations.append(stored)

    def offer(self, *replies):
        for reply in replies:
            self.gate.add([reply], lambda stored, reply=reply: self.answers.setdefault(reply, []).append(stored))

    def recover(self):
        while self._confirmations:
            self._confirmations.pop(0)()


def overdue(monkeypatch):
    """The write of "first" is overdue, and "second" and "third" came after that."""
    now = [0]
    monkeypatch.setattr(arrivals, "STORE_S", 0.01)
    monkeypatch.setattr(arrivals, "monotonic", lambda: now[0])
    made = Stall()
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


async def test_a_short_stall_refuses_nothing_and_keeps_the_order(monkeypatch):
    stall = overdue(monkeypatch)
    stall.recover()
    assert (stall.written, list(stall.answers.values())) == (["first", "second", "third"], [[True]] * 3)


async def test_what_was_held_back_when_the_connection_ended_is_not_stored(monkeypatch):
    stall = overdue(monkeypatch)
    stall.gate.close()
    stall.recover()
    assert (stall.written, stall.gate.unstored) == (["first"], 0)
