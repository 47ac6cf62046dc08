"""How the chaos run tells a repeated part of a reply from an invented reply."""

import pytest

from gateway.simulator.esme import text_messages
from gateway.smpp.constants import TLV_MISSING_PARTS
from tests.chaos.judge import count_replies

HANDSET, LONG = "447700900001", "reply 5 " * 25
MARK = ((TLV_MISSING_PARTS, b"\1"),)


@pytest.mark.parametrize(
    ("came_whole", "piece", "tlvs", "expected"),
    [
        (True, LONG[153:], MARK, {LONG: 2}),
        (True, LONG[153:], (), {LONG: 1, LONG[153:]: 1}),
        (True, "something else", MARK, {LONG: 1, "something else": 1}),
        (False, LONG[153:], MARK, {LONG[153:]: 1}),
    ],
    ids=["a repeat", "not marked", "not a piece of it", "the rest was lost"],
)
def test_only_a_marked_piece_of_a_reply_that_came_whole_is_a_repeat(came_whole, piece, tlvs, expected):
    [partial] = text_messages(HANDSET, "15550100", piece, 2)
    partial.tlvs = tlvs
    whole = text_messages(HANDSET, "15550100", LONG, 1) if came_whole else []
    assert count_replies({HANDSET: LONG}, [*whole, partial]) == expected
