"""A handset cannot be told that its reply was incomplete, so what came goes on."""

from spark_apps.assembly.assembler import Assembler
from tests.unit.assembly.logs import TICK, TIMEOUT_MS, assemble, log, part
from tests.unit.builders import NOW_MS, drain, queue_of


def reply(id_, data, number, total=2, reference="2a", **fields):
    return part(id_, data, number, total, reference, provider="acme", **fields)


def delivered(assembler):
    return [(message.id, message.body, message.missing_parts) for message in assembler.joined]


def test_a_reply_that_lacks_a_part_goes_on_as_partial_and_its_timeline_says_so():
    done = assemble(reply("c", b"three", 3, 4), reply("a", b"one ", 1, 4), (TIMEOUT_MS, TICK))
    assert (delivered(done), done.expired) == ([("a", b"one three", (2, 4))], [])
    assert [(note.summary.id, note.event, note.detail) for note in done.noted] == [
        ("a", "partial", "2 of 4 parts came; timed out; missing: 2, 4")
    ]


def test_a_late_part_follows_as_a_partial_reply_of_its_own():
    done = assemble(reply("a", b"1", 1), (TIMEOUT_MS + 1000, reply("b", b"2", 2)), (2 * TIMEOUT_MS + 1000, TICK))
    assert delivered(done) == [("a", b"1", (2,)), ("b", b"2", (1,))]


def test_a_reply_that_must_make_room_or_loses_its_reference_goes_on_too():
    done = assemble(reply("a", b"A", 1), reply("b", b"B", 1), reply("c", b"C", 1, reference="2b", max_open=1))
    assert delivered(done) == [("a", b"A", (2,)), ("b", b"B", (2,))]


def test_the_router_takes_each_once_though_one_record_ends_many_and_spark_replays_them():
    waiting = [reply(f"w{n}", b"w", 1, reference=str(n), accepted_at=NOW_MS - n) for n in range(3)]
    records = log(*waiting, (1, reply("a", b"1", 1)), (TIMEOUT_MS, reply("b", b"2", 2)))
    first, again = Assembler("parts", 0), Assembler("parts", 0)
    first.feed(records)
    again.feed(records)
    assert [job.item.id for job in drain(queue_of(first.joined + again.joined))] == ["w0", "w1", "w2", "a"]
