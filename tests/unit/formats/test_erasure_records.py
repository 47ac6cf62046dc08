import pytest

from gateway.model.erasures import ArchiveErased, Erasure, decode_erasure
from gateway.model.records import encode

SAMPLES = {
    "96a9657261737572652f31a26531ac343437373030393030313233ac34347878787878787878787805a4726f6f74": Erasure(
        id="e1", number="447700900123", stand_in="44xxxxxxxxxx", at=5, author="root"
    ),
    "93b0617263686976652d6572617365642f31a2653102": ArchiveErased(id="e1", files=2),
}


@pytest.mark.parametrize("stored", SAMPLES)
def test_what_was_stored_is_read_with_the_same_meaning_and_only_added_to(stored):
    assert decode_erasure(bytes.fromhex(stored)) == SAMPLES[stored]
    assert encode(SAMPLES[stored])[1:].startswith(bytes.fromhex(stored)[1:])
