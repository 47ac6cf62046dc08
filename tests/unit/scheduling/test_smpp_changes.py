import pytest

from gateway.ingress.smpp_changes import read_replacement
from gateway.smpp.changing import CancelSm, ReplaceSm, decode_cancel_sm, decode_replace_sm
from gateway.smpp.constants import PeerError, Status
from gateway.smpp.times import absolute_time
from gateway.tracking.standing import Standing
from tests.unit.builders import HANDSET, HOUR_MS, NOW_MS

DAY_MS = 24 * HOUR_MS
DUE = NOW_MS + DAY_MS


def read(schedule="", validity="", data=b"new", segments=1):
    waiting = Standing("m1", "Clinic", HANDSET, segments, NOW_MS - DAY_MS, DUE, "scheduled", False, [])
    return read_replacement(ReplaceSm("m1", "", schedule, validity, 1, data), "clinic", NOW_MS, HOUR_MS, waiting)


def test_the_bodies_are_read_as_the_specification_lays_them_out():
    assert decode_cancel_sm(b"\0id\0\1\1Clinic\0\1\x01447\0") == CancelSm("", "id", "Clinic", "447")
    head = b"id\0\5\0Clinic\0" + b"000001000000000R\0\0" + b"\1\0"
    whole = ReplaceSm("id", "Clinic", "000001000000000R", "", 1, b"a\0b")
    assert decode_replace_sm(head + b"\3a\0b") == decode_replace_sm(head + b"\0\4\x24\0\3a\0b") == whole
    for cut in range(len(head) + 4):
        with pytest.raises(PeerError):
            decode_replace_sm((head + b"\3a\0b")[:cut])


@pytest.mark.parametrize(
    ("asked", "scheduled_at", "expires_at"),
    [
        ({}, 0, 0),
        ({"validity": "000000000000000R"}, 0, 0),
        ({"schedule": "000002000000000R"}, DUE + DAY_MS, DUE + DAY_MS + HOUR_MS),
        ({"schedule": absolute_time(NOW_MS - DAY_MS)}, NOW_MS, NOW_MS + HOUR_MS),
        ({"validity": "000020000000000R"}, 0, DUE + 3 * DAY_MS),
    ],
)
def test_an_empty_time_keeps_the_messages_own(asked, scheduled_at, expires_at):
    order = read(**asked)
    assert (order.scheduled_at, order.expires_at) == (scheduled_at, expires_at)


@pytest.mark.parametrize(
    ("asked", "status"),
    [
        ({"segments": 2}, Status.REPLACE_FAILED),
        ({"data": b"a" * 161}, Status.INVALID_MESSAGE_LENGTH),
        ({"schedule": "tomorrow"}, Status.INVALID_SCHEDULE),
        ({"schedule": absolute_time(NOW_MS + 35 * DAY_MS)}, Status.INVALID_SCHEDULE),
        ({"validity": absolute_time(DUE)}, Status.INVALID_VALIDITY),
    ],
)
def test_a_replacement_that_cannot_be_made_is_refused(asked, status):
    with pytest.raises(PeerError) as refusal:
        read(**asked)
    assert refusal.value.status == status
