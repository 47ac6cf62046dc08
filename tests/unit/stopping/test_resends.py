import pytest

from gateway.model.charges import Charge
from gateway.model.records import ANY_OUTCOME, NO_RECEIPT, Part
from gateway.operations.resending import Failure, objection_to, resend_of
from gateway.routing.table import Table
from tests.unit.builders import HANDSET, HOUR_MS, NOW_MS, config, customer, message, provider, route

LATER_MS = NOW_MS + 2 * HOUR_MS
PROVIDERS = provider(), provider("off", enabled=False), provider("backup"), provider("spare")
TABLE = Table(config(customer(), *PROVIDERS, route(providers=("acme", "off", "backup"))))
FAILED = Failure(provider="acme", destination=HANDSET, is_paid=True, objection="")


def test_the_copy_goes_only_to_the_next_working_provider_with_a_new_validity_and_no_receipt():
    failed = message(
        parts=(Part(("m1",), b"a"), Part(("m2",), b"b")), receipt=ANY_OUTCOME, callback="https://a.example"
    )
    copy = resend_of(failed, FAILED, None, TABLE, LATER_MS).copy
    assert [one.name for one in TABLE.assign(copy)] == ["backup"]
    assert (copy.body, copy.ids, copy.receipt, copy.callback) == (b"ab", (copy.id,), NO_RECEIPT, "")
    assert (copy.accepted_at, copy.expires_at) == (LATER_MS, LATER_MS + HOUR_MS)
    elsewhere = resend_of(failed, FAILED, "spare", TABLE, LATER_MS + 1).copy
    assert ([one.name for one in TABLE.assign(elsewhere)], elsewhere.id) == (["spare"], copy.id)
    assert objection_to(copy.id, "other", set())


@pytest.mark.parametrize("is_paid", [True, False])
def test_a_message_is_paid_for_once(is_paid):
    quote = Charge(price=7, currency="EUR", segments=1)
    copy = resend_of(message(charge=quote), FAILED._replace(is_paid=is_paid), None, TABLE, LATER_MS).copy
    assert copy.charge == (None if is_paid else quote)


@pytest.mark.parametrize(
    ("failed", "failure", "via", "words"),
    [
        (message(explicit_validity=True), FAILED, None, "validity"),
        (message(generation=1), FAILED, None, "removed"),
        (message(), FAILED._replace(destination="447700xxxxxx"), None, "erased"),
        (message(), FAILED, "acme", "failed at acme"),
        (message(), FAILED._replace(objection=objection_to("m1", "opted_out", set())), None, "opted_out"),
        (message(), FAILED._replace(objection=objection_to("m1", "other", {"resent"})), None, "resent before"),
    ],
)
def test_what_must_not_be_resent_says_why(failed, failure, via, words):
    assert words in resend_of(failed, failure, via, TABLE, LATER_MS)
