from decimal import Decimal

import pytest

from gateway.model.config import NETWORKS, Config
from gateway.model.errors import OperatorError
from gateway.model.price_keys import NO_COVERAGE
from gateway.operations.config_history import export_config
from gateway.operations.configure import document_of
from gateway.registry import changes, exporting, store
from gateway.registry.document import parse_document
from gateway.registry.kept_secrets import revealed, with_kept_secrets
from gateway.registry.price_rules import with_prices
from tests.unit.builders import customer, provider, route
from tests.unit.providers.http.entries import VAULT
from tests.unit.providers.http.entries import entry as http_provider
from tests.unit.registry.every_key import SECRET, entries_by_key


def read(text, **environment):
    return parse_document(text.encode(), "the export", environment)


def test_every_key_of_every_model_comes_back_as_it_was():
    by_key = entries_by_key()
    assert [path for path, entry in by_key.items() if entry is None] == [], "every_key.py has no value for these"
    assert len(by_key) > 200
    for (section, *_), entry in by_key.items():
        stored = changes._seal(entry, None, VAULT)
        config = Config().model_copy(update={section: {entry.name: stored}})
        text = exporting.export(config, VAULT, None)
        assert SECRET not in text
        again = with_kept_secrets(read(text), config, VAULT).entries[section][entry.name]
        assert dict(again) == dict(revealed(stored, VAULT)), text


def with_secrets():
    services = [
        {"keyword": "A", "get_url": "https://a.example/hush-0?from=%p", "username": "us", "password": "hush-1"},
        {"keyword": "B", "post_url": "https://b.example/", "username": "us", "password": "hush-2"},
    ]
    keys = {"second_password": "hush-3", "webhook_secret": "hush-4", "webhook": "https://c.example/?token=hush-5"}
    request = {"url": "https://d.example/hush-6", "headers": {"X-Key": "hush-7"}, "parameters": {"key": "hush-8"}}
    return (
        customer(password="hush-9", services=services, prices={"GB": "0.07"}, **keys),
        provider(password="hush-10", prices={"44": "0.030", "49 from 2027-01-31T08:00+01:00": "1E-7"}, currency="EUR"),
        http_provider("http", name="web", password="hush-11", **request),
        route(),
    )


def test_an_export_holds_no_secret_in_any_form_and_applies_with_no_change(registry):
    _, version = registry.apply(document_of(*with_secrets()))
    text = export_config(registry.settings)
    assert not [word for word in ("hush", "argon2", "gAAAA") if word in text]
    assert '"49 from 2027-01-31T07:00:00.000Z": "0.0000001"' in text
    assert registry.apply(read(text), prune=True) == ([], version)

    # An edit changes what was edited, and a password that was replaced since the export stays replaced.
    registry.apply(document_of(provider(password="rotated")))
    edited = text.replace("  second_password: ${as stored}", "  second_password: ${NEW}\n  rate: 5")
    edited = edited.replace("  services:\n", "  services:\n  - {keyword: FIRST, text: Hello}\n")
    before = store.load(registry.database).customers["clinic"]
    (change,), _ = registry.apply(read(edited, NEW="another"))
    assert change.details == ("rate: none -> 5", "second_password changed", "services changed")
    after = store.load(registry.database).customers["clinic"]
    assert [s.password and registry.vault.decrypt(s.password) for s in after.services] == ["", "hush-1", "hush-2"]
    assert after.password == before.password


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("{name: new, password: '${as stored}'}", "line 1: customer new: password: no such secret is stored"),
        ("{name: clinic, password: x, second_password: '${as stored}'}", "second_password: no such secret is stored"),
        ("{name: clinic, password: '${as stored}', rate: fast}", "line 1: customer clinic: rate: it should be a valid"),
        ("{name: clinic, password: '${as stored}', reply_style: twilio}", "signed with the password"),
        ("{name: clinic, password: '${as stored}'}, {name: clinic, password: x}", "this name is used twice"),
    ],
)
def test_a_mark_that_keeps_nothing_is_refused(entry, said):
    with pytest.raises(OperatorError, match=said):
        with_kept_secrets(read(f"customers: [{entry}]"), Config(customers={"clinic": customer()}), VAULT)


def test_lists_that_a_file_cannot_hold_are_named_and_stay(registry, monkeypatch):
    monkeypatch.setattr(exporting, "MAX_PRICES", 2)
    registry.apply(document_of(provider(prices={"1": 1, "2": 2, "3": 3}), provider("blank")))
    registry.change(lambda config: with_prices(config, "blank", {"44": NO_COVERAGE}))
    _, version = registry.change(lambda config: with_prices(config, NETWORKS, {"447": Decimal(234010)}))
    text = export_config(registry.settings)
    assert [line.rpartition(": ")[2] for line in text.splitlines()[1:4]] == [
        "the table of networks.",
        "the 3 prices of provider acme.",
        "the 1 prices of provider blank.",
    ]
    assert registry.apply(read(text), prune=True) == ([], version)
