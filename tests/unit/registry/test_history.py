import random
from decimal import Decimal

import pytest
import sqlalchemy as sa

from gateway.database import schema
from gateway.model.authors import Author
from gateway.model.config import NETWORKS, SECTIONS
from gateway.model.errors import OperatorError
from gateway.operations import configure
from gateway.operations.config_history import compare_versions, read_place, recover_config, roll_back
from gateway.registry import history, store
from gateway.registry.price_rules import with_prices
from gateway.registry.price_topic import read_lists
from gateway.registry.prices import lists_in_force
from gateway.registry.rolling_back import Rollback
from gateway.registry.secrets import password_matches
from gateway.reports.price_imports import Import, import_prices
from gateway.runtime.authors import acting_as
from tests.unit.builders import NOW_MS, customer, provider, route
from tests.unit.providers.http.entries import entry as http_provider

ANN, BOB = Author("ann", "heliograph apply"), Author("bob", "DAG onboard_customer, run 7")


@pytest.fixture(autouse=True)
def _no_nodes(monkeypatch):
    monkeypatch.setattr(configure, "await_nodes", lambda *_: [])


def apply(registry, *entries, **options):
    return registry.apply(configure.document_of(*entries), **options)[1]


def back(registry, version, *only, **options):
    return roll_back(registry.settings, BOB, Rollback(version, [read_place(entry) for entry in only], **options))


def now(registry):
    return store.load(registry.database)


def test_each_change_has_its_author_and_can_be_found_by_its_entry(registry):
    document = configure.document_of(provider(), provider("other"), route())
    configure.apply(registry.settings, document, author=ANN, note="first")
    configure.apply(registry.settings, document, author=ANN)  # changes nothing
    with acting_as(BOB):
        configure.apply(registry.settings, configure.document_of(route(providers=["other"])))
        import_prices(store.Registry(registry.settings), Import("providers", "acme", {"44": Decimal(1)}), NOW_MS)
    third, second, first = history.versions(registry.database, changes_each=2)
    assert (first.version, first.author, first.way, first.note, first.changed) == (1, *ANN, "first", 3)
    assert len(first.changes) == 2
    assert (second.author, second.way, second.changes[0]["details"]) == (*BOB, ["providers: ['acme'] -> ['other']"])
    assert [(c["name"], c["details"]) for c in third.changes] == [("acme", ["prices changed"])]
    assert [(v.version, v.changed) for v in history.versions(registry.database, name="all")] == [(2, 1), (1, 1)]
    assert [v.version for v in history.versions(registry.database, section="providers", before=3)] == [1]
    assert list(map(str, compare_versions(registry.database, 2, 1))) == [
        "update route all (providers: ['other'] -> ['acme'])"
    ]
    assert list(map(str, compare_versions(registry.database))) == ["update provider acme (prices changed)"]


def test_any_version_of_a_random_history_is_rebuilt_and_can_be_returned_to(registry):
    chance, seen = random.Random(16), {}
    for _ in range(12):
        providers = [
            provider(name, rate=chance.choice([None, 5]), prices=chance.choice([{}, {"44": 1}, {"44": 2, "1": 3}]))
            for name in chance.sample("abc", chance.randint(1, 3))
        ]
        routes = [
            route(f"r{n}", [chance.choice(providers).name], prefix=str(n)) for n in range(1, chance.randint(1, 4))
        ]
        version = apply(registry, *providers, *routes, prune=True)
        seen[version] = now(registry)
    for version in chance.sample(sorted(seen), 6):
        rebuilt = history.config_at(registry.database, now(registry), version).config
        for section in (*SECTIONS, "price_lists"):
            assert getattr(rebuilt, section) == getattr(seen[version], section)
        back(registry, version)
        assert {detail for c in compare_versions(registry.database, version) for detail in c.details or [c]} <= {
            "password changed"  # a provider that was made again has the same password under another seal
        }


def test_prices_go_back_on_the_nodes_and_in_the_price_history(registry, kafka):
    long_list = {str(100 + number): Decimal(1) for number in range(30)}
    good = apply(registry, provider(prices={"44": 1}), customer(prices={"44": 2}))
    apply(registry, provider(prices={"44": 9}), customer(prices=long_list))
    registry.change(lambda config: with_prices(config, NETWORKS, {"447": Decimal(234010)}))
    assert [change.name for change in back(registry, good).changes] == ["clinic", "acme", "networks"]
    published = store.published_config(kafka)
    assert {n: i.as_dict() for n, i in read_lists(kafka, published.price_lists).items()} == {"acme": {"44": 1}}
    assert published.customers["clinic"].prices == {"44": 2}
    in_force = lists_in_force(registry.database, 0, 2**60)
    assert [found.prices["44"] for found in in_force if found.provider == "acme"] == [1, 9, 1]
    back(registry, good + 1, "customers/clinic")
    assert now(registry).price_lists["customers:clinic"].count == 30
    assert history.versions(registry.database)[0].note == "Rolled customers/clinic back to version 2."


def test_a_change_stores_only_what_it_changed(registry):
    senders, prices = [f"Name{n}" for n in range(500)], {str(1000 + n): Decimal(n) for n in range(2000)}
    apply(registry, customer(senders=senders), provider(prices=prices))
    apply(registry, customer(senders=senders, rate=5), provider(prices=prices | {"1": 1}))
    with registry.database.transaction() as connection:
        assert len(str(connection.execute(sa.select(schema.config_changes)).all())) < 700


def test_a_replaced_secret_comes_back_only_when_asked_for(registry):
    def entries(word, **keys):
        service = {"get_url": "https://app.example/", "username": "us", "password": word}
        return (
            customer(password=word, webhook_secret=word, services=[service], **keys),
            provider(password=word, **keys),
            http_provider("kannel", name="web", headers={"X-Key": word}, callback_version=len(word), **keys),
        )

    def secrets():
        config, vault = now(registry), registry.vault
        clinic = config.customers["clinic"]
        sealed = clinic.webhook_secret, clinic.services[0].password, config.providers["acme"].password
        hashed = next(word for word in ("stolen", "rotated") if password_matches(clinic.password, word.encode()))
        return {hashed, *map(vault.decrypt, sealed), vault.reveal(config.providers["web"]).headers["X-Key"]}

    good = apply(registry, *entries("stolen"))
    apply(registry, *entries("rotated", rate=1))
    applied = back(registry, good)
    assert {change.details for change in applied.changes} == {("rate: 1 -> none",)}
    assert applied.notes[0].endswith("earlier ones too: customer clinic, provider acme, provider web.")
    assert secrets() == {"rotated"}

    apply(registry, provider("last"), prune=True)
    assert "come back as new customers" in back(registry, good).notes[1]
    assert (secrets(), now(registry).generation("clinic")) == ({"rotated"}, 1)

    back(registry, apply(registry, *entries("stolen")) - 1)
    assert secrets() == {"stolen"}
    back(registry, now(registry).version - 1, with_secrets=True)
    assert secrets() == {"rotated"}


def test_a_new_password_is_not_sent_to_the_former_host(registry):
    good = apply(registry, provider())
    apply(registry, provider(host="elsewhere.example", password="theirs"))
    with pytest.raises(OperatorError, match=r"provider acme has changed along with its password.*--with-secrets"):
        back(registry, good)


def test_a_newcomer_gets_nothing_of_a_removed_namesake(registry):
    theirs = customer(numbers=["61234"], prices={str(100 + n): 1 for n in range(30)}), route("own", customer="clinic")
    good = apply(registry, *theirs, provider(replies_to="clinic"), route())
    apply(registry, provider(), prune=True)
    apply(registry, customer(password="newcomer"), route("newcomers", customer="clinic", prefix="1"))
    before, applied = now(registry), back(registry, good)
    assert list(map(str, applied.changes)) == ["create route all"]
    assert applied.notes[0].endswith("someone else's: customer clinic, provider acme, route newcomers, route own.")
    assert (now(registry).generations, now(registry).price_lists) == (before.generations, {})


def test_a_later_customer_is_not_removed_unasked(registry):
    good = apply(registry, provider(), route())
    apply(registry, customer(), route(prefix="1"))
    with pytest.raises(OperatorError, match="has no customer clinic"):
        back(registry, good)
    with pytest.raises(OperatorError, match="no route al, now or in version 1; did you mean all"):
        back(registry, good, "route/al")
    assert [change.name for change in back(registry, good, "Routes").changes] == ["all"]
    assert list(map(str, back(registry, good, remove_customers=True).changes)) == ["remove customer clinic"]


def test_a_version_beyond_a_gap_is_refused_and_not_guessed(registry):
    for rate in range(1, 6):
        apply(registry, provider(rate=rate))
    with pytest.raises(OperatorError, match="no version 9; the newest is 5"):
        back(registry, 9)
    assert history.forget_versions(registry.database, 0, spared=0) == 0
    assert history.forget_versions(registry.database, 2**60, spared=3) == 2
    with pytest.raises(OperatorError, match="the history begins at version 2"):
        back(registry, 1)
    back(registry, 2)
    assert now(registry).providers["acme"].rate == 2

    # As a release that keeps no history stores a change.
    store.save(registry.database, now(registry).model_copy(update={"version": 7, "providers": {}}), 6)
    with pytest.raises(OperatorError, match="the history begins at version 7"):
        back(registry, 6)


def test_a_restored_database_takes_what_the_cluster_runs(registry, tmp_path):
    restored = store.Registry(registry.settings.model_copy(update={"home": tmp_path / "restored"}))
    apply(registry, provider())
    store.save(restored.database, now(registry), 0)
    apply(registry, provider(rate=1))
    apply(registry, provider(rate=2, prices={"44": 1}))
    with pytest.raises(OperatorError, match="heliograph config recover"):
        apply(restored, route())
    assert recover_config(restored.settings, ANN) == (1, 4)
    assert recover_config(restored.settings, ANN) == (4, 4)
    assert list(map(str, compare_versions(restored.database, 1))) == [
        "update provider acme (rate: none -> 2; prices changed)"
    ]
    with pytest.raises(OperatorError, match="Version 2 is not known: it was made after the backup"):
        back(restored, 2)
