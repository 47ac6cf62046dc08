"""Which service, and which customer, takes a reply."""

import pytest

from gateway.model.errors import OperatorError
from gateway.model.records import Routing
from gateway.registry.changes import differences, merge
from gateway.registry.document import parse_document
from gateway.registry.secrets import Vault
from gateway.registry.warnings import warnings_for
from gateway.routing.replies import fate_of
from gateway.runtime.settings import Settings
from tests.unit.builders import NOW_MS, config, customer, provider
from tests.unit.replies.cast import clinic, reply, routed, table

SERVICES = (
    {"text": "default"},
    {"keyword": "Info", "aliases": ["help", "?", "Öffnung"], "text": "info"},
    {"keyword": "join  now", "text": "join"},
    {"keyword": "bal", "whole_word": False, "text": "balance"},
    {"pattern": r"(?i)^vote \d+$", "text": "vote"},
    {"keyword": "pin", "catch_all": False, "text": "pin %s"},
    {"keyword": "pin", "catch_all": False, "text": "pin %s %s %r"},
    {"keyword": "vote", "text": "too late in the list"},
)


def taken_by(one, *services, others=()):
    service = fate_of(one, table(clinic(*services), *others)).service
    return service and service.text


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        *((typed, "info") for typed in ("info", " INFO please", "Help!", "?", "ÖFFNUNG", "ｉｎｆｏ", "\ninfo\nJo")),
        *((typed, "default") for typed in ("information", "the info", "", "join", "pin")),
        ("Join \n now", "join"),
        ("balance", "balance"),
        ("Vote 12", "vote"),
        ("vote for me", "too late in the list"),
        ("pin 1", "pin %s"),
        ("pin 1 2", "pin %s %s %r"),
        ("pin 1 2 3 4", "pin %s %s %r"),
    ],
)
def test_the_first_service_that_fits_takes_a_reply_and_the_default_comes_last(text, wanted):
    assert taken_by(reply(text), *SERVICES) == wanted


def test_a_service_can_be_limited_to_providers_and_numbers():
    services = (
        {"providers": ["link"], "text": "link"},
        {"from_prefixes": ["+44"], "denied_from_prefixes": ["4477"], "to_prefixes": ["612"], "text": "landline"},
    )
    others = [provider("rx", smsc_id="link", account="shared")]
    assert taken_by(reply("x", provider="shared"), *services, others=others) == "link"
    assert taken_by(reply("x", routing=Routing(provider="link")), *services) == "link"
    assert taken_by(reply("x", source="+442079460000"), *services) == "landline"
    assert taken_by(reply("x"), *services) is None


def test_a_reply_to_nobodys_number_meets_the_services_of_its_providers_customer():
    stray = reply("info", destination="999")
    assert fate_of(stray, table(clinic(*SERVICES))) is None
    assert taken_by(stray, *SERVICES, others=[provider(replies_to="clinic")]) == "info"


def test_a_keyword_on_a_shared_number_is_another_customers_and_meets_its_services():
    shop = customer("shop", services=[{"keyword": "shop hours", "text": "9 to 5"}])
    shared = table(clinic({"keyword": "shop", "customer": "shop"}), shop, generations={"shop": 2})
    fates = [routed(reply(text), shared).deliveries for text in ("shop hours", "shop", "hello")]
    assert [(one.customer, one.generation, one.callback_style) for (one,) in fates] == [
        ("shop", 2, "service"),
        ("shop", 2, ""),
        ("clinic", 0, ""),
    ]


def test_no_record_holds_a_services_address():
    (item,) = routed(reply("x"), table(clinic({"name": "a/b", "get_url": "http://app/?token=t0p"}))).deliveries
    assert item.callback == "service://a%2Fb"


def test_a_reply_that_is_answered_and_delivered_is_two_records_which_do_not_look_like_a_replay():
    answer, delivery = routed(reply("x"), table(clinic({"text": "hi", "also_deliver": True}))).deliveries
    assert (answer.callback_style, delivery.callback_style) == ("answer", "")
    assert answer.stamp.source.partition("@")[0] != delivery.stamp.source.partition("@")[0]


def applied(services, old=None):
    text = f"customers:\n  - name: clinic\n    password: secret\n    services:\n      - {services}\n"
    document, vault = parse_document(text.encode(), "file", {}), Vault(Settings(secret_key="k" * 32))
    return merge(old or config(format=2), document, vault, NOW_MS), vault


@pytest.mark.parametrize(
    ("service", "complaint"),
    [
        ("{keyword: a, pattern: b}", "not both"),
        ("{pattern: '(a+)\\1'}", "RE2"),
        ("{get_url: 'http://%k.example/'}", "not in the host"),
        ("{text: a, post_url: 'http://app/'}", "remove post_url or text"),
        ("{get-url: 'http://app/'}", "did you mean get_url"),
        ("{customer: nobody}", "there is no customer nobody"),
        ("{customer: clinic}", "passed on once"),
        ("{charset: klingon}", "not a known character set"),
        ("{charset: punycode}", "not a known character set"),
    ],
)
def test_a_wrong_service_is_refused_with_its_line(service, complaint):
    with pytest.raises(OperatorError, match=f"line 5.*{complaint}"):
        applied(service)


def test_a_services_password_is_encrypted_and_its_address_is_not_shown_in_a_difference():
    first, vault = applied("{get_url: 'http://app/?token=one', username: u, password: hush}")
    assert vault.decrypt(first.customers["clinic"].services[0].password) == "hush"
    second, _ = applied("{get_url: 'http://app/?token=two', username: u, password: hush}", first)
    assert second.customers["clinic"].services[0].password == first.customers["clinic"].services[0].password
    assert [change.details for change in differences(first, second)] == [("services changed",)]


def test_a_provider_that_the_file_lacks_is_warned_of():
    text = b"""
customers: [{name: c, password: p, services: [{keyword: k, providers: [acme, acne]}]}]
providers: [{name: acme, host: h, port: 1, system_id: s, password: p}]
"""
    (warning,) = warnings_for(parse_document(text, "file", {}), [])
    assert "from acne," in warning
