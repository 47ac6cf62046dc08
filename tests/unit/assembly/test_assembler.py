import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.model.conversion import text_of
from gateway.model.records import ANY_OUTCOME, Part
from gateway.routing.parts import fragment_record
from gateway.runtime.settings import Settings
from gateway.text import alphabets
from gateway.text.udh import Concatenation
from spark_apps.assembly.assembler import Assembler
from spark_apps.assembly.joining import MAX_IDS_A_PART
from tests.unit.assembly.logs import TICK, TIMEOUT_MS, assemble, bodies, expired_ids, log, part
from tests.unit.builders import NOW_MS, config, customer, drain, message, queue_of


def test_a_message_completes_when_its_last_part_comes_early():
    done = assemble(part("a", b"one ", 1, 3), part("c", b"three", 3, 3), part("b", b"two ", 2, 3))
    (whole,) = done.joined
    assert (whole.body, whole.id, whole.ids, whole.segments) == (b"one two three", "a", ("a", "b", "c"), 3)


def test_a_reused_reference_makes_two_messages():
    done = assemble(part("a", b"A1", 1), part("b", b"A2", 2), part("c", b"B1", 1), part("d", b"B2", 2))
    assert (bodies(done), done.expired) == ([b"A1A2", b"B1B2"], [])


@pytest.mark.parametrize(
    "other", [{"destination": "447700900999"}, {"source": "Other"}, {"customer": "bank"}, {"reference": "002a"}]
)
def test_interleaved_messages_with_one_reference_stay_apart(other):
    done = assemble(
        part("a", b"A1", 1), part("c", b"B1", 1, **other), part("d", b"B2", 2, **other), part("b", b"A2", 2)
    )
    assert bodies(done) == [b"B1B2", b"A1A2"]


def test_a_repeated_part_makes_one_message_with_both_its_ids():
    done = assemble(part("a", b"1", 1), part("again", b"1", 1), part("b", b"2", 2))
    assert [(whole.body, whole.ids) for whole in done.joined] == [(b"12", ("a", "again", "b"))]


def test_a_record_that_was_written_twice_adds_no_id():
    assert assemble(part("a", b"1", 1), part("a", b"1", 1), part("b", b"2", 2)).joined[0].ids == ("a", "b")


def test_a_part_that_is_repeated_without_end_does_not_grow_without_end():
    done = assemble(*(part(f"a{n}", b"1", 1) for n in range(MAX_IDS_A_PART + 1)), part("b", b"2", 2))
    assert [len(ids) for ids in expired_ids(done)] == [MAX_IDS_A_PART]
    assert done.joined[0].ids == (f"a{MAX_IDS_A_PART}", "b")


def test_a_clash_on_a_part_number_expires_the_older_message():
    done = assemble(part("a", b"A1", 1), part("c", b"B1", 1), part("d", b"B2", 2))
    assert (bodies(done), expired_ids(done)) == ([b"B1B2"], [("a",)])


def test_a_tick_expires_an_incomplete_message_with_a_report():
    assert not assemble(part("b", b"2", 2, 3), (TIMEOUT_MS - 1, TICK)).expired
    (ended,) = assemble(part("b", b"2", 2, 3), part("c", b"3", 3, 3), (TIMEOUT_MS, TICK)).expired
    assert (ended.status, ended.error, ended.summary.ids) == ("expired", "incomplete", ("b", "c"))
    assert ended.detail.startswith("2 of 3 parts")


def test_a_part_after_the_timeout_does_not_join_the_stale_one():
    done = assemble(part("a", b"A1", 1), (TIMEOUT_MS, part("d", b"B2", 2)), (TIMEOUT_MS, part("c", b"B1", 1)))
    assert (bodies(done), expired_ids(done)) == ([b"B1B2"], [("a",)])


def test_a_full_buffer_expires_with_a_report_and_spares_other_customers():
    flood = [part(f"f{n}", b"x", 1, reference=str(n), max_open=2) for n in range(4)]
    done = assemble(part("a", b"1", 1, customer="bank"), *flood, part("b", b"2", 2, customer="bank"))
    assert (bodies(done), expired_ids(done)) == ([b"12"], [("f0",), ("f1",)])


def test_any_part_may_ask_for_a_receipt_or_a_shorter_validity():
    last = part("b", b"2", 2, receipt=ANY_OUTCOME, expires_at=NOW_MS + 5, explicit_validity=True)
    whole = assemble(part("a", b"1", 1), last).joined[0]
    assert (whole.receipt, whole.expires_at, whole.explicit_validity) == (ANY_OUTCOME, NOW_MS + 5, True)


def test_parts_in_different_alphabets_keep_every_character():
    cyrillic = part("b", "Я".encode("utf-16-be"), 2, coding=alphabets.UCS2)
    assert text_of(assemble(part("a", b"\x015", 1), cyrillic).joined[0]) == "£5Я"


def test_a_part_in_national_tables_keeps_its_characters_beside_ucs2():
    turkish = part("a", b"", 1, parts=(Part(("a",), b"\x1b\x73", b"\x24\x01\x01"),))
    (whole,) = assemble(turkish, part("b", "Я".encode("utf-16-be"), 2, coding=alphabets.UCS2)).joined
    assert (text_of(whole), whole.parts[0].elements) == ("şЯ", b"")


def test_a_remade_customers_parts_never_join_its_removed_namesakes():
    done = assemble(part("old", b"1", 1), part("b", b"B", 2, generation=1), part("a", b"A", 1, generation=1))
    assert [(whole.body, whole.generation) for whole in done.joined] == [(b"AB", 1)]


@pytest.mark.parametrize(("wanted", "text", "segments"), [(True, "It's so", 1), (False, "It’s so", 2)])
def test_a_message_in_parts_is_transliterated_whole_if_its_customer_asks(wanted, text, segments):
    sender = config(customer(transliterate=wanted), hashed_partitions=1)
    pieces = [message(id_, piece.encode("utf-16-be"), coding=8) for id_, piece in (("a", "It’s"), ("b", " so"))]
    records = [
        fragment_record("parts", piece, Concatenation("2a", 2, number), Settings(), sender)[2]
        for number, piece in enumerate(pieces, 1)
    ]
    (whole,) = assemble(*records).joined
    assert (text_of(whole), whole.segments, whole.ids) == (text, segments, ("a", "b"))


@pytest.mark.parametrize("bad", [b"\xc1", b"", None, part("x", b"\xff", 1), part("x", b"1", 3)])
def test_an_unreadable_record_is_set_aside_and_blocks_nothing(bad):
    done = assemble(part("a", b"1", 1), bad, part("b", b"2", 2))
    assert (bodies(done), [letter.name for letter in done.dead_letters]) == ([b"12"], ["parts/0/1"])


def test_records_that_retention_took_are_reported():
    assembler = Assembler("parts", 0)
    assembler.feed([(7, NOW_MS, TICK), (11, NOW_MS, TICK)])
    assert [letter.reason for letter in assembler.dead_letters] == ["Kafka deleted 3 records before assembly read them"]


def test_the_first_format_of_the_state_still_opens():
    saved = bytes.fromhex(
        "94aa617373656d626c792f3101cf0000019b796dd60081bf636c696e696300436c696e696300343437373030393030313233"
        "003261003294a6636c696e6963cf0000019b796ec060028101dc001da96d6573736167652f31a161a6636c696e6963a6436c"
        "696e6963ac343437373030393030313233919391a161c40131c400cf0000019b796dd600cf0000019b79a4c4800001000000"
        "0000a66e6f726d616cc2a0ff0000c2a000c290a090c0"
    )
    assembler = Assembler("parts", 0, saved)
    assembler.feed([(1, NOW_MS, part("b", b"2", 2))])
    assert bodies(assembler) == [b"12"]


arrivals = st.lists(
    st.tuples(st.sampled_from("xy"), st.integers(1, 3), st.sampled_from([b"p", b"q"]), st.sampled_from([0, 25_000])),
    max_size=40,
)


def random_log(steps):
    entries, at = [], 0
    for index, (reference, number, data, pause_ms) in enumerate(steps):
        at += pause_ms
        entries.append((at, part(f"id{index}", data, number, 3, reference)))
    return log(*entries, (at + TIMEOUT_MS, TICK))


@given(arrivals)
def test_every_id_ends_exactly_once(steps):
    assembler = Assembler("parts", 0)
    assembler.feed(random_log(steps))
    ids = [id_ for ids in (*(m.ids for m in assembler.joined), *expired_ids(assembler)) for id_ in ids]
    assert sorted(ids) == sorted(f"id{index}" for index in range(len(steps)))


@given(arrivals, st.integers(0, 40))
def test_a_replay_with_other_batches_sends_nothing_twice(steps, cut):
    records = random_log(steps)
    crashed, first = Assembler("parts", 0), Assembler("parts", 0)
    crashed.feed(records)
    first.feed(records[:cut])
    second = Assembler("parts", 0, first.save())
    second.feed(records[cut:])
    assert (first.joined + second.joined, first.expired + second.expired) == (crashed.joined, crashed.expired)
    assert [job.item for job in drain(queue_of(crashed.joined + second.joined))] == crashed.joined
