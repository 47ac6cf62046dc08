import contextlib

import phonenumbers
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.model.numbers import BadNumber, country_of, digits_of, normalise, searchable


@pytest.mark.parametrize("country", [None, "GB"])
@pytest.mark.parametrize(
    "typed",
    [
        "442079460958",
        "+44 20 7946 0958",
        "0044 20-7946-0958",
        "+44 (0)20 7946 0958",
        "(+44) 20.7946.0958",
        "44 20 7946 0958",
        " +44\u00a020\u20137946/0958\n",
        "\u202a+44 20 7946 0958\u202c",
        "＋４４２０７９４６０９５８",
    ],
)
def test_an_international_number_is_read_as_people_type_it(typed, country):
    assert normalise(typed, country) == "442079460958"


@pytest.mark.parametrize(
    ("typed", "country", "digits"),
    [
        ("020 7946 0958", "GB", "442079460958"),
        ("(415) 555-0132", "US", "14155550132"),
        ("011442079460958", "US", "442079460958"),
    ],
)
def test_a_national_number_needs_the_customers_country(typed, country, digits):
    assert normalise(typed, country) == digits
    with pytest.raises(BadNumber, match="looks national"):
        normalise(typed)


def test_every_countrys_example_survives_in_international_notation():
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        number = phonenumbers.example_number(region)
        typed = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.INTERNATIONAL)
        digits = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)[1:]
        assert normalise(typed) == digits, region


@pytest.mark.parametrize(
    ("typed", "country", "reason"),
    [
        ("", None, "only digits"),
        ("+44 20 7946 0958 ext 2", None, "only digits"),
        ("4.42079E+11", None, "only digits"),
        ("44+2079460958", None, "only digits"),
        ("415-555-0132", None, "looks national"),
        ("+020 7946 0958", None, "begins with 0"),
        ("+4420", None, "7 to 15"),
        ("4" * 16, None, "7 to 15"),
        ("123", "GB", "neither"),
        ("555-0132", "US", "neither"),
        ("6581234567", "IN", r"could be \+6581234567 or \+916581234567"),
    ],
)
def test_what_is_ambiguous_or_no_number_is_refused_with_the_reason(typed, country, reason):
    with pytest.raises(BadNumber, match=reason):
        normalise(typed, country)


@given(st.text("+0123456789 ()-", max_size=20) | st.text(), st.sampled_from([None, "GB", "US", "IT"]))
def test_whatever_is_accepted_is_7_to_15_digits_with_no_leading_zero(typed, country):
    with contextlib.suppress(BadNumber):
        digits = normalise(typed, country)
        assert digits == str(int(digits))
        assert 7 <= len(digits) <= 15


def test_addresses_match_without_their_international_prefix():
    assert [digits_of(a) for a in ("+4477", "004477", "4477", "077", "Clinic")] == [*["4477"] * 3, "077", "Clinic"]


def test_short_codes_and_names_can_be_searched_for():
    assert [searchable(typed) for typed in ("+44 20 7946 0958", " 60123 ", "Clinic")] == [
        "442079460958",
        "60123",
        "Clinic",
    ]


@pytest.mark.parametrize(
    ("digits", "country"),
    [
        ("447700900123", "GB"),
        ("447624123456", "IM"),
        ("14165550132", "CA"),
        ("14155550132", "US"),
        ("77012345678", "KZ"),
        ("999123456", None),
        ("", None),
    ],
)
def test_countries_that_share_a_calling_code_are_told_apart(digits, country):
    assert country_of(digits) == country
