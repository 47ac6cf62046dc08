import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.smpp.times import absolute_time, parse_time, relative_time
from tests.unit.builders import HOUR_MS, NOW_MS


def test_a_time_has_16_characters_with_one_digit_of_tenths():
    assert absolute_time(NOW_MS + 970 + 300_000) == "260101120500900+"


@given(st.integers(NOW_MS, NOW_MS + 50 * 8760 * HOUR_MS))
def test_an_absolute_time_survives_to_the_tenth(at_ms):
    assert len(absolute_time(at_ms)) == 16
    assert parse_time(absolute_time(at_ms), 0) == at_ms - at_ms % 100


@given(st.integers(1, 2000 * HOUR_MS))
def test_a_relative_time_is_rounded_up_to_the_second(span_ms):
    assert 0 <= parse_time(relative_time(span_ms), NOW_MS) - NOW_MS - span_ms < 1000


@pytest.mark.parametrize("span_ms", [-5000, 0, 1])
def test_a_relative_time_is_never_zero_which_would_mean_the_default(span_ms):
    assert relative_time(span_ms) == "000000000001000R"


@pytest.mark.parametrize("value", ["260101120000000+", "260101174500023+", "260101070000020-", "260101120000"])
def test_offsets_count_in_quarter_hours(value):
    assert parse_time(value, 0) == NOW_MS


@pytest.mark.parametrize("value", ["", "tomorrow", "261301120000000+", "260230120000000+", "260101120000000Z", "2601"])
def test_what_is_no_time_is_refused(value):
    with pytest.raises(ValueError, match=r"SMPP time|month|day"):
        parse_time(value, NOW_MS)
