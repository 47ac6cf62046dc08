"""Requested providers, `when`, the lists and rewriting, from admission to the addresses that a provider is sent."""

from datetime import datetime

import pytest
from pydantic import ValidationError

from gateway.ingress.admission import Reason, Submission, apply_routing_rules
from gateway.model.errors import OperatorError
from gateway.model.rewriting import as_sent, check_rewritten
from gateway.model.routing_keys import requested_routing
from gateway.operations.explaining import Question, explain
from gateway.routing.table import Table
from tests.unit.builders import HANDSET, NOW_MS, config, customer, message, provider, route

ACME, OTHER = provider(), provider("other")
PLAIN = ACME, OTHER, route()


def way(*entries, who=None, **fields):
    """The providers in order, or why admission refuses the message."""
    who, item = who or customer(), message(**fields)
    table = Table(config(who, *entries))
    fault = apply_routing_rules(who, Submission(message=item), table)
    return fault[0] if fault else [chosen.name for chosen in table.assign(item)]


def fits(when, **fields):
    return way(*PLAIN, route("special", ["other"], when=when), **fields) == ["other"]


@pytest.mark.parametrize(
    ("keys", "asked", "optional", "expected"),
    [
        ({"may_request": "other"}, "other", False, ["other"]),
        ({"may_request": "*"}, "other", False, ["other"]),
        ({}, "other", False, Reason.PROVIDER_NOT_ALLOWED),
        ({"may_request": "*"}, "nobody", False, Reason.PROVIDER_NOT_ALLOWED),
        ({}, "other", True, ["acme"]),
        ({"may_request": "*"}, "nobody", True, ["acme"]),
        ({"default_provider": "other"}, "", False, ["other"]),
        ({"default_provider": "other", "may_request": "acme"}, "acme", False, ["acme"]),
        ({"forced_provider": "other"}, "acme", False, ["other"]),
    ],
)
def test_a_request_chooses_a_provider_only_where_its_customer_may(keys, asked, optional, expected):
    assert way(*PLAIN, who=customer(**keys), routing=requested_routing(asked, optional=optional)) == expected


def test_a_requested_name_may_be_shared_by_providers_or_have_routes_of_its_own():
    pair = provider("a", smsc_id="MTN Rwanda"), provider("b", smsc_id="MTN Rwanda")
    asks = {"who": customer(may_request="*"), "routing": requested_routing("MTN Rwanda")}
    assert sorted(way(*PLAIN, *pair, **asks)) == ["a", "b"]
    assert way(ACME, *pair, route(providers=["acme", "b", "a"]), **asks) == ["b", "a"]
    own = route("own", ["other"], prefix="44", when={"requested": "MTN Rwanda"})
    assert way(*PLAIN, *pair, own, **asks) == ["other"]
    assert way(*PLAIN, *pair, own, destination="33612345678", **asks) == Reason.NO_ROUTE
    assert way(*PLAIN, own) == ["acme"]


def test_a_request_does_not_get_past_the_providers_own_lists():
    barred = provider("other", denied_prefixes=["44"])
    assert way(ACME, barred, route(), who=customer(forced_provider="other")) == Reason.NO_ROUTE


@pytest.mark.parametrize(
    ("lists", "is_taken"),
    [
        ({"allowed_prefixes": ["+44"]}, True),
        ({"allowed_prefixes": ["33"]}, False),
        ({"denied_prefixes": ["0044"]}, False),
        ({"allowed_prefixes": ["44"], "denied_prefixes": ["4477"]}, False),
        ({"allowed_prefixes": ["4477"], "denied_prefixes": ["44"]}, True),
        ({"allowed_prefixes": ["*", "331"], "denied_prefixes": ["33"]}, True),
        ({"denied_prefixes": "*"}, False),
        ({"allowed_numbers": r"^\+447"}, True),
        ({"allowed_numbers": "^447", "denied_numbers": "123$"}, False),
        ({"allowed_numbers": "^33"}, False),
    ],
)
@pytest.mark.parametrize("number", [HANDSET, f"+{HANDSET}", f"00{HANDSET}"])
def test_lists_of_numbers_hold_for_customers_routes_and_providers(lists, is_taken, number):
    first, rest = route("uk", prefix="44", **lists), route(providers=["other"])
    assert way(ACME, OTHER, first, rest, destination=number) == (["acme"] if is_taken else ["other"])
    both = route(providers=["acme", "other"])
    assert way(provider(**lists), OTHER, both, destination=number) == ["acme"] * is_taken + ["other"]
    assert way(*PLAIN, who=customer(**lists), destination=number) == (["acme"] if is_taken else Reason.NUMBER_BARRED)


@pytest.mark.parametrize(
    ("sender", "is_taken"),
    [("BANK", True), ("Banker", False), ("Shop 1", True), ("Shop 13", False), ("447700", True), ("", False)],
)
def test_a_listed_sender_is_whole_unless_it_ends_in_a_star(sender, is_taken):
    listed = provider(allowed_senders=["Bank", "shop*", "+44*"], denied_senders=["Shop 13"])
    assert way(listed, route(), source=sender) == (["acme"] if is_taken else Reason.NO_ROUTE)


def test_every_condition_must_hold():
    when = {"tags": ["otp", "eu"], "text": r"(?i)code \d+", "sender": "^Clin", "number": "123$"}
    good = {"data": b"Your CODE 42", "routing": requested_routing(tags=["eu", "x", "otp"])}
    assert fits(when, **good)
    faults = {"data": b"hello", "routing": requested_routing(tags=["otp"]), "source": "Shop", "destination": "4477009"}
    assert [key for key, value in faults.items() if fits(when, **good | {key: value})] == []


def test_a_text_is_matched_in_any_alphabet_and_binary_never():
    assert fits({"text": "^код"}, data="код 1".encode("utf-16-be"), coding=8)
    assert fits({"text": "£5"}, data=b"\x015")
    assert not fits({"text": "."}, data=b"abc", coding=4)


@pytest.mark.parametrize(
    ("when", "inside", "outside"),
    [
        ({"hours": "08:00-20:00"}, "2027-01-04T08:00Z", "2027-01-04T20:00Z"),
        ({"hours": "22:00-6:00"}, "2027-01-04T05:59Z", "2027-01-04T21:59Z"),
        ({"hours": "08:00-09:00", "timezone": "Europe/London"}, "2027-07-01T07:30Z", "2027-01-04T07:30Z"),
        ({"days": ["Sat", "sunday"], "timezone": "Asia/Tokyo"}, "2027-01-01T15:00Z", "2027-01-03T15:00Z"),
        ({"first_day": "2027-01-02", "last_day": "2027-01-03"}, "2027-01-03T23:59Z", "2027-01-01T23:59Z"),
    ],
)
def test_the_time_is_the_messages_own_so_that_a_replay_chooses_alike(when, inside, outside):
    inside, outside = (int(datetime.fromisoformat(time).timestamp() * 1000) for time in (inside, outside))
    assert (fits(when, accepted_at=inside), fits(when, accepted_at=outside)) == (True, False)
    assert fits(when, accepted_at=outside, scheduled_at=inside)


def test_priority_beats_customer_and_prefix():
    own, low = route("own", customer="clinic", prefix="4477"), route("low", ["other"], priority=1)
    assert way(ACME, OTHER, own, low) == ["other"]
    assert way(ACME, OTHER, own, low, route("high", priority=2)) == ["acme"]


def test_a_part_is_admitted_if_its_whole_text_might_have_a_route():
    table = Table(config(ACME, route(when={"text": "code"})))
    assert table.choose(message(), whole=False) is not None
    assert table.choose(message()) is None


def test_a_route_rewrites_and_then_its_provider_and_failover_starts_from_the_original():
    national = provider(rewrite_number=[{"match": "^33", "to": "9"}, {"match": r"^44(\d+)", "to": r"0\1"}])
    table, item = Table(config(national, OTHER, route(providers=["acme", "other"], rewrite_sender="61234"))), message()
    table.assign(item)
    sent = as_sent(item)
    assert (sent.source, sent.source_ton, sent.destination, sent.destination_ton) == ("61234", 0, "07700900123", 0)
    assert (item.source, item.destination) == ("Clinic", HANDSET)
    table.readdress(item, OTHER)
    assert (as_sent(item).source, as_sent(item).destination) == ("61234", HANDSET)


def test_a_rule_that_leaves_no_number_is_named():
    item = message()
    Table(config(ACME, route(rewrite_number={"match": ".*", "to": ""}))).assign(item)
    with pytest.raises(ValueError, match="rewritten to ''"):
        check_rewritten(item)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"when": {}}, "holds no condition"),
        ({"when": {"hours": "8-20"}}, "as in 08:00-20:00"),
        ({"when": {"days": "mon-fri"}}, "no day of the week"),
        ({"when": {"first_day": "01/02/2027"}}, "as in 2027-01-31"),
        ({"when": {"hours": "8:00-9:00", "timezone": "London"}}, "no time zone"),
        ({"when": {"text": "(?=a)"}}, "RE2"),
        ({"allowed_prefixes": "44", "denied_prefixes": "+44"}, "both allowed and denied"),
        ({"rewrite_number": {"match": "^44", "to": r"\1"}}, "uses group 1"),
        ({"rewrite_number": "Shop"}, "only become digits"),
    ],
)
def test_a_rule_that_cannot_work_is_refused_with_its_cause(keys, cause):
    with pytest.raises(ValidationError, match=cause):
        route(**keys)


def test_the_explanation_names_what_was_passed_over_and_why():
    night = route("night", when={"hours": "22:00-06:00"})
    usual = route(providers=["acme", "other"], rewrite_sender="Shop")
    entries = customer(denied_prefixes="33"), provider(denied_senders="Bank"), OTHER, night, usual

    def ask(number):
        return explain(config(*entries), Question(number, NOW_MS, "clinic", "Bank"), lambda lists: {})

    found = ask(f"+{HANDSET}")
    assert "passes over route night" in found.lines[0]
    assert "outside its hours" in found.lines[0]
    assert found.lines[2] == "It leaves out provider acme: its lists of senders leave the sender out."
    assert [(offer.name, offer.rewrite) for offer in found.offers] == [
        ("other", "by route all: sender Bank became Shop")
    ]
    with pytest.raises(OperatorError, match="33612345678"):
        ask("+33612345678")
