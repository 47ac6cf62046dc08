"""The onboarding and retiring forms, on a real registry with no nodes."""

import pytest

from gateway.database import rows, schema
from gateway.model.config import Customer
from gateway.model.errors import OperatorError
from gateway.operations import configure, onboarding, retiring
from gateway.operations.forms import entry_keys, filled_in, updated
from gateway.registry import store
from gateway.registry.secrets import password_matches
from gateway.runtime.clock import wall_ms
from tests.unit.builders import HANDSET, customer, provider, route

ACCOUNT = {"host": "smsc.example", "port": 2775, "system_id": "heliograph", "password": "secret"}


class Operator:
    def __init__(self, registry):
        self.registry, self.said = registry, []

    @property
    def config(self):
        return store.load(self.registry.database)

    def apply(self, *entries):
        configure.apply(self.registry.settings, configure.document_of(*entries), confirm=self.said.extend)

    def customer_form(self, secrets, name="clinic", **typed):
        onboarding.onboard_customer(self.registry.settings, {"name": name, **typed}, secrets, self.said.append)

    def provider_form(self, account, name="acme", prefix=None, **typed):
        request = onboarding.ProviderRequest(name, account, typed, prefix)
        steps = onboarding.ProviderOnboarding(self.registry.settings, request, self.said.append)
        steps.run(steps.check())

    def was_told(self, words):
        return any(words in sentence for sentence in self.said)


@pytest.fixture
def operator(registry, monkeypatch):
    for module in (configure, onboarding, retiring):
        monkeypatch.setattr(module, "await_nodes", lambda *_: [])
    monkeypatch.setattr(onboarding, "running_nodes", lambda _: ["node-1"])
    return Operator(registry)


def test_what_is_suspended_stays_so_and_no_other_key_changes(operator):
    service = {"get_url": "https://app.example/", "username": "us", "password": "the service's"}
    keys = {"second_password": "next", "webhook_secret": "signs", "services": [service], "prices": {"GB": 1}}
    operator.apply(customer(enabled=False, **keys), provider(enabled=False, prices={"44": 1}))
    before = operator.config
    operator.customer_form({}, rate=5)
    operator.customer_form({"password": "new"})
    operator.provider_form({}, rate=5)
    after = operator.config
    hashed = after.customers["clinic"].password
    assert password_matches(hashed, b"new")
    assert after.customers["clinic"] == before.customers["clinic"].model_copy(update={"rate": 5, "password": hashed})
    assert after.providers["acme"] == before.providers["acme"].model_copy(update={"rate": 5})
    assert after.price_lists == before.price_lists
    assert operator.was_told("clinic is suspended. To enable it")
    assert operator.was_told("acme is disabled")


def test_a_connection_does_not_bring_back_what_apply_has_replaced(operator):
    stale = {"password": "first", "webhook_secret": "signed first"}
    operator.customer_form(stale)
    operator.provider_form(ACCOUNT, enabled=False)
    operator.apply(customer(password="second", webhook_secret="signed"), provider(password="second", enabled=False))
    before = operator.config
    operator.customer_form(stale, webhook="https://clinic.example/")
    operator.provider_form(ACCOUNT, rate=5)
    clinic, acme = before.customers["clinic"], before.providers["acme"]
    assert operator.config.customers["clinic"] == clinic.model_copy(update={"webhook": "https://clinic.example/"})
    assert operator.config.providers["acme"] == acme.model_copy(update={"rate": 5})
    assert operator.was_told("a password that has been replaced since")

    operator.provider_form(ACCOUNT | {"password": "third"})
    assert operator.registry.vault.decrypt(operator.config.providers["acme"].password) == "third"


def test_a_twilio_customers_calls_are_signed_with_its_password_throughout(operator):
    operator.customer_form({"password": "first"}, reply_style="twilio")
    for secrets, expected in (({}, "first"), ({"password": "second"}, "second"), ({"password": "first"}, "second")):
        operator.customer_form(secrets, rate=5)
        assert operator.registry.vault.webhook_secret(operator.config.customers["clinic"]) == expected


@pytest.mark.parametrize("typed", ["1,000", "1 000", "1\u202f000", "1000", 1000])
def test_a_thousand_is_a_thousand(typed):
    assert updated(Customer, customer(), {"rate": typed}, {}).rate == 1000


@pytest.mark.parametrize("typed", ["0", 0, "1.000", "1,5", "10,00", "0,100", "-1", "fast"])
def test_a_rate_that_is_none_or_ambiguous_is_refused(typed):
    with pytest.raises(OperatorError, match=r"^rate: "):
        updated(Customer, customer(), {"rate": typed}, {})


def test_a_name_in_another_letter_case_is_a_question(operator):
    operator.apply(customer(), provider())
    with pytest.raises(OperatorError, match=r"no customer Clinic, but there is clinic\. Did you mean that one"):
        operator.customer_form({"password": "secret"}, "Clinic", rate=5)
    with pytest.raises(OperatorError, match="no provider ACME, but there is acme"):
        operator.provider_form(ACCOUNT, "ACME")
    assert operator.config.version == 1
    operator.apply(customer("Clinic"))
    assert operator.was_told("there is clinic")
    operator.customer_form({}, "Clinic", rate=5)


def test_retiring_stops_before_it_has_messages_rejected(operator):
    operator.apply(customer(), provider(), route())
    with operator.registry.database.transaction(write=True) as connection:
        queued = [(f"m{number}", False, "clinic", "Clinic", HANDSET, wall_ms(), 1, None) for number in range(39)]
        rows.put(connection, schema.messages, queued, "fail")

    def retire(*, reroute, **options):
        retirement = retiring.Retirement(operator.registry.settings, "acme", operator.said.append, reroute=reroute)
        retirement.stop_routing(**options)

    for version in (1, 2):  # while it has its route, and after a run that let it send its queue
        with pytest.raises(OperatorError, match=r"^39 messages waiting would have no route.*accept_rejections"):
            retire(reroute=True)
        assert operator.config.version == version
        retire(reroute=False)
    assert operator.was_told("Warning: Destinations in use would have no route")
    retire(reroute=True, accept_rejections=True)
    assert operator.config.providers["acme"].bind_type == "receiver"


def test_a_prefix_that_a_countrys_route_wins_is_warned_of(operator):
    operator.apply(provider("old", system_id="old"), route("germany", ["old"], country="DE"))
    operator.provider_form(ACCOUNT, prefix="4917", enabled=False)
    assert not operator.was_told("Warning")
    operator.provider_form(ACCOUNT, prefix="49")
    assert operator.was_told("Warning: Route acme-49 gets no message that route germany takes")
    operator.apply(route("acme-49", prefix="49", providers=["acme", "old"]))
    assert operator.said[-1].startswith("Route acme-49 gets no message")


def test_empty_lines_and_fields_are_not_values():
    typed = {"numbers": ["61234", " 61235 ", ""], "blank": [""], "webhook": " ", "rate": 0, "reroute": False, "a": None}
    assert filled_in(typed) == {"numbers": ["61234", "61235"], "rate": 0, "reroute": False}


def test_a_form_suspends_and_clears_by_fields_of_its_own(operator):
    operator.apply(customer(rate=5, max_binds=2, numbers=["61234"]))
    operator.customer_form({}, **entry_keys({"state": "suspended", "clear": ["rate", "numbers"]}, "rate"))
    clinic = operator.config.customers["clinic"]
    assert (clinic.enabled, clinic.rate, clinic.numbers, clinic.max_binds) == (False, None, (), 2)
    with pytest.raises(OperatorError, match="rate: the form sets it in two ways"):
        entry_keys({"rate": 9, "clear": ["rate"]}, "rate")
