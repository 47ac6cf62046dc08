import zlib

import pytest

from gateway.kafka.topics import RETENTION_MS
from gateway.model.config import CANARY, SECTIONS, Config
from gateway.model.errors import OperatorError
from gateway.registry.changes import Change, differences, merge
from gateway.registry.document import Document
from gateway.registry.secrets import Vault, password_matches
from gateway.registry.store import config_record
from gateway.runtime.settings import Settings
from tests.unit.builders import NOW_MS, config, customer, provider, route

VAULT, OTHER_VAULT = (Vault(Settings(secret_key=letter * 32)) for letter in "ab")
EMPTY = Config()


def apply(old, *entries, vault=VAULT, now_ms=NOW_MS, prune=False):
    given = config(*entries)
    document = Document(entries={section: getattr(given, section) for section in SECTIONS})
    return merge(old, document, vault, now_ms, prune=prune)


def test_secrets_are_hashed_or_encrypted_and_never_reach_kafka_in_clear():
    new = apply(EMPTY, customer(password="clear one", webhook_secret="clear two"), provider(password="clear three"))
    assert password_matches(new.customers["clinic"].password, b"clear one")
    assert VAULT.webhook_secret(new.customers["clinic"]) == "clear two"
    assert VAULT.decrypt(new.providers["acme"].password) == "clear three"
    assert b"clear " not in zlib.decompress(config_record("topic", new)[2])


def test_applying_the_same_file_again_changes_nothing():
    entries = customer(webhook_secret="s"), provider(), route()
    first = apply(EMPTY, *entries)
    assert [change.action for change in differences(EMPTY, first)] == ["create"] * 3
    assert apply(first, *entries, now_ms=NOW_MS + 1) == first


def test_a_difference_shows_values_but_no_secret_and_no_webhook():
    old = apply(EMPTY, customer())
    new = apply(old, customer(password="other", rate=5, webhook="https://clinic.example/token"))
    details = "password changed", "rate: none -> 5", "webhook changed"
    assert differences(old, new) == [Change("update", "customers", "clinic", details)]


def test_a_new_key_encrypts_the_secrets_again():
    new = apply(apply(EMPTY, provider()), provider(), vault=OTHER_VAULT, prune=True)
    assert OTHER_VAULT.decrypt(new.providers["acme"].password) == "secret"
    assert new.key_fingerprint == OTHER_VAULT.fingerprint != VAULT.fingerprint


def test_only_prune_removes():
    old = apply(EMPTY, provider(), route())
    assert differences(old, apply(old, provider())) == []
    assert differences(old, apply(old, provider(), prune=True)) == [Change("remove", "routes", "all")]


def test_prune_spares_the_audits_canary_unless_the_key_changes():
    old = apply(EMPTY, provider(CANARY))
    assert differences(old, apply(old, prune=True)) == []
    assert apply(old, vault=OTHER_VAULT, prune=True).providers == {}


def test_a_removed_provider_is_retired_until_its_queue_has_aged_out_or_it_returns():
    removed = apply(apply(EMPTY, provider(binds=3)), prune=True)
    assert removed.retired["acme"].binds == 3
    assert apply(removed, now_ms=NOW_MS + RETENTION_MS - 1).retired == removed.retired
    assert apply(removed, now_ms=NOW_MS + RETENTION_MS).retired == apply(removed, provider()).retired == {}


def test_a_queue_keeps_the_partitions_of_its_highest_bind_count_ever():
    removed = apply(apply(apply(EMPTY, provider(binds=4)), provider(binds=2)), prune=True)
    assert apply(removed, provider()).queue_partitions == {"acme": 4}


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([route(providers=("acmee",))], "there is no provider acmee; did you mean acme?"),
        ([route(customer="bank")], "there is no customer bank"),
        ([provider(replies_to="bank")], "replies_to: there is no customer bank"),
        ([provider(bind_type="receiver"), route()], "acme binds as a receiver"),
        ([route("a", prefix="44"), route("b", prefix="+44")], "route b: it matches the same messages as route a"),
        ([route("a", sender="Clinic"), route("b", sender="CLINIC")], "the same messages as route a"),
        ([customer(numbers=["123"]), customer("bank", numbers=["+123"])], "123 already belongs to clinic"),
        ([provider(password="secret\n")], "password: SMPP needs printable ASCII"),
    ],
)
def test_entries_that_do_not_fit_together_are_refused(entries, expected):
    with pytest.raises(OperatorError, match="Nothing was changed") as caught:
        apply(apply(EMPTY, provider()), *entries)
    assert expected in str(caught.value)


def test_the_entries_of_an_account_agree_on_spread_tracking():
    with pytest.raises(OperatorError, match="acme has the same account"):
        apply(EMPTY, provider(spread_tracking=True), provider("receiver", account="acme"))


@pytest.mark.parametrize("wanted", [True, False])
def test_spread_tracking_changes_only_while_its_whole_account_is_disabled(wanted):
    def entries(spread, *enabled):
        names = zip(("acme", "receiver"), enabled, strict=True)
        return [provider(name, account="acme", spread_tracking=spread, enabled=on) for name, on in names]

    with pytest.raises(OperatorError, match="cannot change while receiver is enabled"):
        apply(apply(EMPTY, *entries(not wanted, False, True)), *entries(wanted, False, False))
    changed = apply(apply(EMPTY, *entries(not wanted, False, False)), *entries(wanted, True, True))
    assert [entry.spread_tracking for entry in changed.providers.values()] == [wanted, wanted]
