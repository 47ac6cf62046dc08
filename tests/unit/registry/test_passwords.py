import zlib

import pytest

from gateway.operations.configure import document_of
from gateway.registry import passwords, store
from gateway.registry.secrets import HASH_LENGTH, Vault, hash_password, password_matches
from gateway.registry.tables import load_password_checks
from gateway.runtime.settings import Settings
from tests.unit.builders import customer


@pytest.fixture
def argon2_calls(monkeypatch):
    calls = []
    monkeypatch.setattr(passwords, "hash_password", lambda clear: calls.append("hash") or hash_password(clear))
    monkeypatch.setattr(passwords, "password_matches", lambda *pair: calls.append("verify") or password_matches(*pair))
    return calls


def test_only_new_and_changed_passwords_cost_argon2(registry, argon2_calls):
    registry.apply(document_of(customer("a"), customer("b")))
    argon2_calls.clear()
    changes, _ = registry.apply(document_of(customer("a"), customer("b", password="other"), customer("c")))
    assert [(change.name, change.details) for change in changes] == [("b", ("password changed",)), ("c", ())]
    assert sorted(argon2_calls) == ["hash", "hash", "verify"]
    stored = store.load(registry.database).customers["b"].password
    assert (password_matches(stored, b"other"), len(stored)) == (True, HASH_LENGTH)


def test_a_hash_without_a_check_value_is_verified_once(registry, argon2_calls):
    registry.apply(document_of())
    hashed = customer(password=hash_password("secret"))
    registry.change(lambda config: config.model_copy(update={"customers": {"clinic": hashed}}))
    assert [registry.apply(document_of(customer()))[0] for _ in range(2)] == [[], []]
    assert argon2_calls == ["verify"]


def test_a_check_value_does_not_vouch_for_a_hash_that_was_replaced_meanwhile(registry):
    registry.apply(document_of(customer()))
    other = customer(password=hash_password("other"))
    registry.change(lambda config: config.model_copy(update={"customers": {"clinic": other}}))
    assert registry.apply(document_of(customer()))[0][0].details == ("password changed",)


def test_check_values_need_the_key_stay_out_of_kafka_and_go_with_their_customer(registry, kafka):
    registry.apply(document_of(customer()))
    check = load_password_checks(registry.database)["clinic"]
    hashed = store.load(registry.database).customers["clinic"].password
    assert registry.vault.password_check(hashed, "secret") == check
    assert Vault(Settings(secret_key="x" * 32)).password_check(hashed, "secret") != check
    assert check.encode() not in b"".join(zlib.decompress(r.value()) for r in kafka.logs[kafka.topics.config])
    registry.apply(document_of(), prune=True)
    assert load_password_checks(registry.database) == {}


def test_a_change_that_is_tried_again_hashes_nothing_twice(registry, argon2_calls):
    sealer = passwords.PasswordSealer(registry.vault)
    assert sealer.seal({"a": ["secret"]}, {}) == sealer.seal({"a": ["secret"]}, {})
    assert argon2_calls == ["hash"]
