import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.model.ids import keyed_id
from gateway.routing.repeats import WINDOW_MS, WINDOW_RECORDS, RecentKeys
from tests.unit.builders import NOW_MS, message


@pytest.mark.parametrize(
    ("records", "span_ms", "repeat"),
    [(WINDOW_RECORDS, WINDOW_MS, True), (1, -5000, True), (WINDOW_RECORDS + 1, 0, False), (1, WINDOW_MS + 1, False)],
)
def test_a_key_is_a_repeat_only_within_both_windows(records, span_ms, repeat):
    keys = RecentKeys()
    assert not keys.is_repeat(0, message("k"))
    assert keys.is_repeat(records, message("k", accepted_at=NOW_MS + span_ms)) is repeat


def test_keys_beyond_the_window_are_forgotten():
    keys = RecentKeys()
    assert keys.oldest_offset is None
    for offset in (0, 5, WINDOW_RECORDS + 1):
        keys.is_repeat(offset, message(f"k{offset}"))
    assert keys.oldest_offset == 5


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, WINDOW_MS)), min_size=2, max_size=15), st.data())
def test_an_owner_that_rereads_from_the_oldest_offset_decides_like_its_predecessor(uses, data):
    log = [message(key, accepted_at=sum(gap for _, gap in uses[: n + 1])) for n, (key, _) in enumerate(uses)]
    handover = data.draw(st.integers(1, len(log) - 1))
    first, successor = RecentKeys(), RecentKeys()
    for offset in range(handover):
        first.is_repeat(offset, log[offset])
    for offset in range(first.oldest_offset, handover):
        successor.is_repeat(offset, log[offset])
    for offset in range(handover, len(log)):
        assert successor.is_repeat(offset, log[offset]) == first.is_repeat(offset, log[offset])


def test_a_keys_id_depends_on_customer_key_and_place_in_the_batch():
    uses = [("clinic", b"k", None), ("bank", b"k", None), ("clinic", b"l", None), ("clinic", b"k", 0)]
    assert len({keyed_id(*use) for use in uses * 2}) == 4
