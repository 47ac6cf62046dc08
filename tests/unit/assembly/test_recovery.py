"""Assembly after Spark has lost its checkpoint, a broker the tail of its log, or a clock its place."""

from spark_apps.assembly.assembler import Assembler, Finished
from tests.unit.assembly.logs import TICK, TIMEOUT_MS, assemble, bodies, expired_ids, log, part
from tests.unit.builders import HOUR_MS, NOW_MS, drain, queue_of

SENT = (part("a", b"1", 1), part("b", b"2", 2))


def replay(records, finished):
    """In batches of one, so that what a replay knows must survive in the state."""
    made, saved = Assembler("parts", 0), None
    for record in records:
        batch = Assembler("parts", 0, saved, None if saved else finished)
        batch.feed([record])
        saved = batch.save()
        for output in ("joined", "expired", "noted", "dead_letters"):
            getattr(made, output).extend(getattr(batch, output))
    return made


def test_a_replay_repeats_nothing_that_was_finished_and_completes_what_waited():
    finished = (*SENT, part("lone", b"1", 1), b"junk", (TIMEOUT_MS, part("c", b"3", 1)))
    done = replay(log(*finished, (TIMEOUT_MS, part("d", b"4", 2))), Finished(5, NOW_MS + TIMEOUT_MS))
    assert (bodies(done), done.expired, done.dead_letters) == ([b"34"], [], [])


def test_a_sent_message_whose_first_part_has_left_the_log_is_not_called_expired():
    records = log(*SENT, (TIMEOUT_MS, TICK))[1:]
    done = replay(records, Finished(3, NOW_MS + TIMEOUT_MS))
    assert (done.expired, done.dead_letters) == ([], [])
    for finished in (Finished(2, NOW_MS), None):
        done = replay(records, finished)
        assert (done.expired, [letter.reason[:15] for letter in done.dead_letters]) == ([], ["b: 1 of 2 parts"])


def test_an_incomplete_message_that_cannot_have_been_cut_still_expires_after_a_replay():
    late = log(TICK, TICK, (TIMEOUT_MS, part("lone", b"1", 1)), (2 * TIMEOUT_MS, TICK))[1:]
    assert expired_ids(replay(late, None)) == [("lone",)]
    unread = log(TICK, part("lone", b"1", 1), (TIMEOUT_MS, TICK))[1:]
    assert expired_ids(replay(unread, Finished(1, NOW_MS))) == [("lone",)]


def test_what_was_finished_does_not_cover_newer_records_at_the_same_offsets():
    assert bodies(replay(log(*SENT), Finished(100, NOW_MS - 1))) == [b"12"]


def test_a_message_that_completes_at_a_reused_offset_is_not_dropped_as_a_repeat():
    done = assemble(part("c", b"3", 1, reference="2b"), *SENT)
    done.feed([(1, NOW_MS + 5000, part("d", b"4", 2, reference="2b"))])
    assert [job.item.body for job in drain(queue_of(done.joined))] == [b"12", b"34"]


def test_records_that_spark_reads_a_second_time_are_not_joined_again():
    done = assemble(*SENT)
    done.feed(log(*SENT))
    assert bodies(done) == [b"12"]


def test_timeouts_keep_their_length_when_the_brokers_clock_steps_back():
    before = (part("before", b"1", 1), (TIMEOUT_MS // 2, TICK))
    done = assemble(*before, (-HOUR_MS, part("after", b"1", 1, reference="2b")), (-HOUR_MS + TIMEOUT_MS // 2 - 1, TICK))
    assert not done.expired
    done.feed([(4, NOW_MS - HOUR_MS + TIMEOUT_MS // 2, TICK)])
    assert expired_ids(done) == [("before",)]
    done.feed([(5, NOW_MS - HOUR_MS + TIMEOUT_MS, TICK)])
    assert expired_ids(done) == [("before",), ("after",)]
