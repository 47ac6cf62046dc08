from urllib.parse import parse_qs, urlsplit

import pytest

from gateway.model.escape_codes import MAX_EXPANDED, Values, as_uuid, check_url_pattern, expand_text, expand_url
from tests.unit.builders import NOW_MS


def values(text=b"", **given):
    return Values(handset="00447700900123", own_address="My Shop", text=text, at_ms=NOW_MS, **given)


def test_words_are_taken_in_turn_and_what_is_no_code_stays():
    filled = expand_url("/%k/%s?b=%S&r=%r&a=%a&q=%q&t=%t&%20%%%z%", values(b"buy  2+2 a*b and more"))
    expected = "/buy/2%2B2?b=a~b&r=and+more&a=buy+2%2B2+a*b+and+more&q=%2B447700900123&t=2026-01-01+12:00:00&%20%%z%"
    assert filled == expected
    assert expand_text("%P: %s%s", values("x é".encode())) == "My Shop: é"


@pytest.mark.parametrize("code", ["%a", "%A", "%b", "%r", "%s", "%S", "%F", "%o", "%D", "%#smpp#x#"])
def test_a_value_can_add_no_parameter_and_end_no_line(code):
    odd = "&admin=1#\r\n/?"
    given = values(f"k {odd}".encode(), provider_id=odd, account=odd, meta_data="?smpp?x=%26admin%3D1")
    url = expand_url(f"https://app.example/?v={code}&last=1", given)
    assert parse_qs(urlsplit(url).query).keys() == {"v", "last"}
    assert url.isprintable()


def test_a_value_cannot_climb_the_path_or_choose_the_host():
    assert expand_url("https://app.example/sms/%k/%s", values(b".. .")) == "https://app.example/sms/_/_"
    with pytest.raises(ValueError, match="not in the host"):
        check_url_pattern("https://%k.example/")


def test_a_repeated_code_does_not_grow_without_bound():
    assert len(expand_url("%b" * 1000, values(b"\xff" * 10_000))) < MAX_EXPANDED + 30_000


def test_every_id_has_a_uuid_of_its_own():
    assert as_uuid("0123456789abcdef" * 2) == "01234567-89ab-cdef-0123-456789abcdef"
    assert as_uuid("k1") == as_uuid("k1") != as_uuid("k2")
