"""An operator finds a message by its address as people type it, or is told why not."""

import pytest

from gateway.database import schema
from gateway.database.engine import Database
from gateway.database.rows import put
from gateway.operations import searching
from gateway.operations.searching import find_messages
from gateway.tracking.search import Query
from tests.unit.builders import NOW_MS, config, customer

CONFIG = config(customer("clinic", country="GB"), customer("Shop", country="US"))
STORED = {
    "by http": ("clinic", "Surgery", "447700900123"),
    "by smpp": ("clinic", "Surgery", "07700900123"),
    "american": ("Shop", "61234", "14155552671"),
    "foreign": ("Shop", "61234", "4915112345678"),
}


@pytest.fixture
def database(tmp_path):
    return Database(f"sqlite:///{tmp_path / 'heliograph.db'}")


@pytest.fixture
def find(database):
    rows = [(f"{n:032x}", False, *row, NOW_MS + n, 1, text) for n, (text, row) in enumerate(STORED.items(), 10)]
    with database.transaction(write=True) as sql:
        put(sql, schema.messages, rows, "fail")
    return lambda typed, **filters: find_messages(database, CONFIG, typed, Query(**filters))


@pytest.mark.parametrize(
    ("typed", "texts"),
    [
        ("07700 900123", ["by smpp", "by http"]),
        ("tel:+44-7700-900123", ["by http"]),
        ("(415) 555-2671", ["american"]),
        ("0151 12345678", ["foreign"]),
        ("…900123", ["by smpp", "by http"]),
        ("2671", ["american"]),
        ("61234", ["foreign", "american"]),
        ("surgery ", ["by smpp", "by http"]),
        ("shop ", ["foreign", "american"]),
        ("00000000-0000-0000-0000-00000000000A", ["by http"]),
        (f"SM{11:032x}", ["by smpp"]),
    ],
)
def test_an_address_is_found_as_people_type_it(find, typed, texts):
    assert [message.text for message in find(typed).messages] == texts


def test_a_customers_name_may_have_another_case_and_spaces(find):
    assert [message.text for message in find("", customer=" SHOP ").messages] == ["foreign", "american"]


@pytest.mark.parametrize(
    ("typed", "filters", "why"),
    [
        ("+44 7700 900999", {}, "refused is not stored"),
        ("671", {}, "type 4 or more"),
        ("%", {}, "any letter case"),
        ("f" * 32, {}, "No message has this id"),
        ("", {"customer": "clinik"}, "did you mean clinic"),
        ("61234", {"customer": "clinic"}, "none passes the other filters"),
    ],
)
def test_a_search_that_finds_nothing_says_why(find, typed, filters, why):
    found = find(typed, **filters)
    assert (found.messages, why in found.note) == ([], True), found.note


def test_a_loose_search_reads_only_the_newest_and_says_so(find, monkeypatch):
    monkeypatch.setattr(searching, "MAX_SCANNED", 1)
    found = find("900123")
    assert (found.messages, "among the newest 1 messages" in found.note) == ([], True)
    assert len(find("07700 900123").messages) == 2
