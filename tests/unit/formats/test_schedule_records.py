"""Customers' orders and a scheduler's checkpoint as a release wrote them. Add cases, and never edit one."""

import pytest

from gateway.model.stops import Cancellation, Replacement, Sending, decode_stop
from gateway.queues.backlog import Checkpoint, Release, decode_checkpoint

STORED = [
    (
        Cancellation(name="m1", customer="clinic", at=5, queued_at=4, is_confirmed=True),
        decode_stop,
        "96ae63616e63656c6c6174696f6e2f31a26d31a6636c696e69630504c3",
    ),
    (
        Replacement("m1", "clinic", 5, b"new", 1, scheduled_at=6, expires_at=7, explicit_validity=True, queued_at=4),
        decode_stop,
        "9aad7265706c6163656d656e742f31a26d31a6636c696e696305c4036e6577010607c304",
    ),
    (
        Sending(unit="provider/acme/0/1", tenure="ab", obeys_to=3),
        decode_stop,
        "94a973656e64696e672f31b170726f76696465722f61636d652f302f31a2616203",
    ),
    (
        Checkpoint(frontier=2, release=Release(first=3, at=4, keys=[b"k"])),
        decode_checkpoint,
        "97ac636865636b706f696e742f31028080c00093030491c4016b",
    ),
]


@pytest.mark.parametrize(("value", "decode", "stored"), STORED)
def test_what_an_earlier_release_wrote_is_read_with_the_same_meaning(value, decode, stored):
    assert decode(bytes.fromhex(stored)) == value


def test_the_keys_of_orders_do_not_change():
    assert [value.key for value, _, _ in STORED[:3]] == [b"cancel/m1", b"replace/m1", b"sending/provider/acme/0/1/ab"]
