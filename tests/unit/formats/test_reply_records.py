"""Opt-outs are kept for good, and answers' counts pass between releases."""

from gateway.ingress.answers.conversations import pair_of
from gateway.model.answer_counts import AnswerCount, decode_answer_count
from gateway.model.opt_outs import OptOut, list_of, opt_out_record, read_record
from gateway.model.records import encode
from tests.unit.builders import HANDSET, NOW_MS


def test_an_opt_out_keeps_its_bytes():
    key, value = b"clinic/2:447700900123", b"\x94\xa9opt-out/1\xcf\x00\x00\x01\x9bym\xd6\x00\xa5reply\xa2r1"
    entry = OptOut(at=NOW_MS, origin="reply", reply_id="r1")
    assert read_record(key, value) == ("clinic/2", (HANDSET, entry))
    assert opt_out_record("opt-outs", list_of("clinic", 2), HANDSET, entry) == ("opt-outs", 0, value, key)


def test_a_count_of_answers_keeps_its_bytes():
    value = b"\x96\xaeanswer-count/1\xa6clinic\xcf\x00t\xc4\x88\x83\x00\x1a\xfd\x03\xcf\x00\x00\x01\x9bym\xd6\x00\xa2r1"
    counted = AnswerCount(customer="clinic", pair=pair_of("clinic", 0, HANDSET), count=3, at=NOW_MS, reply_id="r1")
    assert (decode_answer_count(value), encode(counted)) == (counted, value)
