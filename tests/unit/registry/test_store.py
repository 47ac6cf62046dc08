import json
import zlib
from decimal import Decimal

import pytest
import sqlalchemy as sa

from gateway.cluster.signals import SparkBeat
from gateway.database import schema
from gateway.model.errors import OperatorError
from gateway.model.records import encode
from gateway.operations.configure import document_of
from gateway.registry import store
from gateway.registry.changes import Change
from gateway.registry.price_topic import find_lists, read_lists, remove_unused_lists
from gateway.registry.prices import lists_in_force
from gateway.registry.warnings import warnings_for
from gateway.runtime.settings import Settings
from tests.unit.builders import customer, provider, route
from tests.unit.price_lists import replace_prices

PRICES = {"44": Decimal("0.035"), "447": Decimal("0.05")}
OTHER_PRICES = {"33": Decimal("0.1")}


def apply(registry, *entries, **options):
    return registry.apply(document_of(*entries), **options)


def published_prices(kafka):
    lists = read_lists(kafka, store.published_config(kafka).price_lists)
    return {name: index.as_dict() for name, index in lists.items()}


def chunk_versions(kafka):
    return {int(key.split(b"/")[1]) for key in kafka.read_compacted(kafka.topics.prices)}


def history(registry):
    return [(found.provider, found.prices) for found in lists_in_force(registry.database, 0, 2**60)]


def test_a_new_cluster_starts_at_format_2_with_its_prices_apart(registry, kafka):
    apply(registry, provider(prices=PRICES))
    config = store.published_config(kafka)
    assert (config.format, config.providers["acme"].prices, registry.switched_format) == (2, {}, False)
    assert config == store.load(registry.database)
    assert published_prices(kafka) == {"acme": PRICES}
    assert history(registry) == [("acme", PRICES)]


def test_beside_an_old_node_nothing_is_written_that_its_release_does_not_know(registry, kafka):
    kafka.beat("old", 1)
    apply(registry, provider(prices=PRICES), customer())
    (record,) = kafka.logs[kafka.topics.config]
    fields = json.loads(zlib.decompress(record.value()))
    assert fields["providers"]["acme"]["prices"] == {"44": "0.035", "447": "0.05"}
    assert (record.stored_key, {"format", "price_lists"} & fields.keys()) == (b"config/1", set())
    with registry.database.transaction() as connection:
        layout = connection.scalar(sa.select(schema.registry_state.c.layout))
    assert set(layout) == {
        "format",
        "partitions",
        "hashed_partitions",
        "key_fingerprint",
        "queue_partitions",
        "retired",
    }
    assert (layout["format"], kafka.logs[kafka.topics.prices]) == (1, [])


def test_an_apply_without_changes_switches_once_the_last_old_node_is_upgraded_and_never_back(registry, kafka):
    kafka.beat("one", 1)
    apply(registry, provider(prices=PRICES))
    kafka.beat("one", 2)
    assert (apply(registry, provider(), dry_run=True), registry.switched_format) == (([], 1), False)
    assert (apply(registry, provider()), registry.switched_format) == (([], 2), True)
    assert published_prices(kafka) == {"acme": PRICES}
    assert history(registry) == [("acme", PRICES)]
    replace_prices(registry, "acme", OTHER_PRICES)
    assert history(registry) == [("acme", PRICES), ("acme", OTHER_PRICES)]

    kafka.beat("two", 1)
    kafka.reads.clear()
    apply(registry, route())
    assert store.published_config(kafka).format == 2
    assert kafka.topics.heartbeats not in kafka.reads


def test_after_the_switch_all_that_is_left_for_an_old_node_is_an_empty_configuration(registry, kafka):
    kafka.beat("one", 1)
    apply(registry, customer())
    kafka.beat("one", 1, "left")
    apply(registry)
    left = json.loads(zlib.decompress(kafka.read_compacted(kafka.topics.config)[b"config/1"]))
    assert left == {"version": 2, "superseded": True}
    assert list(store.published_config(kafka).customers) == ["clinic"]


def test_a_small_change_touches_no_price_and_no_other_entry(registry, kafka):
    apply(registry, provider(prices=PRICES), route())
    statements, chunks = [], len(kafka.logs[kafka.topics.prices])
    sa.event.listen(registry.database.engine, "before_cursor_execute", lambda *call: statements.append(str(call[2:4])))
    kafka.reads.clear()
    changes, _ = apply(registry, provider(rate=5), route())
    assert changes == [Change("update", "providers", "acme", ("rate: none -> 5",))]
    written = [text for text in statements if ("INSERT" in text or "DELETE" in text) and "config_versions" not in text]
    # The entry is deleted and inserted, and the history gets its row.
    assert [("'providers'" in text, "'routes'" in text) for text in written] == [(True, False)] * 3
    assert not [text for text in statements if "price_lists." in text]
    assert (kafka.topics.prices in kafka.reads, len(kafka.logs[kafka.topics.prices])) == (False, chunks)
    assert published_prices(kafka) == {"acme": PRICES}


def test_the_prices_key_replaces_or_clears_a_list_and_an_equal_list_is_no_change(registry, kafka):
    apply(registry, provider(prices=PRICES))
    assert apply(registry, provider(prices={"447": "0.050", "44": "0.035"})) == ([], 1)
    repriced = [Change("update", "providers", "acme", ("prices changed",))]
    assert apply(registry, provider(prices=OTHER_PRICES)) == (repriced, 2)
    assert (published_prices(kafka), chunk_versions(kafka)) == ({"acme": OTHER_PRICES}, {2})
    assert apply(registry, provider(prices={})) == (repriced, 3)
    assert (published_prices(kafka), chunk_versions(kafka)) == ({}, set())
    assert [prices for _, prices in history(registry)] == [PRICES, OTHER_PRICES, {}]


def test_a_provider_that_is_removed_and_made_again_has_no_prices(registry, kafka):
    apply(registry, provider(prices=PRICES))
    apply(registry, prune=True)
    assert (chunk_versions(kafka), history(registry)) == (set(), [("acme", PRICES)])
    apply(registry, provider())
    assert (published_prices(kafka), history(registry)[-1]) == ({}, ("acme", {}))


@pytest.mark.parametrize("topic", ["gateway-prices", "gateway-config"])
def test_an_import_that_dies_while_publishing_leaves_the_old_prices_until_it_is_completed(registry, kafka, topic):
    apply(registry, provider(prices=PRICES))
    kafka.refused_topic = topic
    with pytest.raises(OperatorError, match="did not confirm"):
        replace_prices(registry, "acme", OTHER_PRICES)
    assert published_prices(kafka) == {"acme": PRICES}
    kafka.refused_topic = None
    assert apply(registry) == ([], 2)
    assert (published_prices(kafka), chunk_versions(kafka)) == ({"acme": OTHER_PRICES}, {2})


def test_removing_unused_lists_spares_those_of_a_later_change(registry, kafka):
    apply(registry, provider(prices=PRICES))
    earlier = store.published_config(kafka)
    apply(registry, provider("bolt", prices=OTHER_PRICES))
    remove_unused_lists(kafka, earlier)
    assert published_prices(kafka) == {"acme": PRICES, "bolt": OTHER_PRICES}


@pytest.mark.parametrize("value", [None, b"junk"])
def test_a_list_that_lacks_a_chunk_is_not_read_in_part_but_found_in_the_database(registry, kafka, value):
    apply(registry, provider(prices=PRICES))
    kafka.write([(kafka.topics.prices, 0, value, kafka.logs[kafka.topics.prices][-1].stored_key)])
    assert published_prices(kafka) == {}
    assert find_lists(kafka, registry.database, store.published_config(kafka).price_lists)["acme"].as_dict() == PRICES


def test_a_change_that_is_overtaken_is_made_again_on_top(registry, kafka):
    apply(registry, provider())
    seen = []

    def edit(config):
        seen.append(config.version)
        if len(seen) == 1:
            replace_prices(registry, "acme", PRICES)
        return config.model_copy(update={"routes": {"all": route()}})

    assert registry.change(edit) == ([Change("create", "routes", "all")], 3)
    assert (seen, published_prices(kafka)) == ([1, 2], {"acme": PRICES})


def test_prune_fills_an_empty_database_with_the_prices_that_kafka_has(registry, kafka, tmp_path):
    apply(registry, provider(prices=PRICES))
    restored = store.Registry(Settings(home=tmp_path / "new", secret_key="k" * 32))
    with pytest.raises(OperatorError, match="this database has only 0"):
        apply(restored, provider())
    with pytest.raises(OperatorError, match="lacks the prices that acme got in configuration 1"):
        store.publish(kafka, restored.database, store.published_config(kafka), store.load(restored.database))
    assert apply(restored, provider(), prune=True) == ([], 2)
    assert (history(restored), published_prices(kafka)) == ([("acme", PRICES)], {"acme": PRICES})


def test_prices_that_are_nowhere_are_named(registry, kafka, tmp_path):
    apply(registry, provider(prices=PRICES))
    kafka.logs[kafka.topics.prices].clear()
    restored = store.Registry(Settings(home=tmp_path / "new", secret_key="k" * 32))
    with pytest.raises(OperatorError, match="nor Kafka has the prices of acme"):
        apply(restored, provider(), prune=True)
    assert apply(restored, provider(prices={}), prune=True)[1] == 2


def test_a_name_that_is_used_again_belongs_to_a_later_generation(registry, kafka):
    generations = []
    for _ in range(3):
        apply(registry, customer(), customer("stays"))
        apply(registry, customer(window=3))
        generations.append(store.published_config(kafka).generation("clinic"))
        apply(registry, customer("stays"), prune=True)
    assert (generations, store.load(registry.database).generations) == ([0, 1, 2], {"clinic": 3})


def test_a_customer_that_an_earlier_release_removed_is_known_by_its_topic(registry, kafka):
    kafka.beat("one", 1)
    apply(registry, customer("stays"))
    kafka.write([(kafka.topics.customer(name), 0, b"", None) for name in ("clinic", "stays")])
    kafka.beat("one", 2)
    apply(registry, customer(), customer("new"))
    assert store.published_config(kafka).generations == {"clinic": 1}


def test_a_new_key_is_refused_until_every_node_and_driver_can_read_it(registry, kafka):
    def driver(config_format):
        beat = SparkBeat(instance="a", host="spark.example", pid=1, apps=[], config_format=config_format)
        kafka.write([(kafka.topics.spark_heartbeats, 0, encode(beat), None)])

    kafka.beat("one", 1)
    driver(1)
    with pytest.raises(
        OperatorError, match=r"Upgrade node one, the Spark driver on spark.example first.\nprovider acme: country"
    ):
        apply(registry, provider(country="GB"))
    kafka.beat("one", 2)
    with pytest.raises(OperatorError, match="Upgrade the Spark driver"):
        apply(registry, provider(country="GB"))
    kafka.now_ms += 10_000
    driver(2)
    apply(registry, provider(country="GB"))
    assert store.published_config(kafka).providers["acme"].country == "GB"


def test_credentials_that_clients_may_cut_are_warned_of_once(registry):
    document = document_of(
        customer("a" * 15, password="p" * 8), customer("b" * 16, password="short"), customer(password="p" * 9)
    )
    passwords, names = warnings_for(document, registry.apply(document)[0])
    assert "passwords to 8 characters, and then cannot bind. Longer here: clinic." in passwords
    assert f"names to 15 characters, and then cannot bind. Longer here: {'b' * 16}." in names
    assert warnings_for(document, registry.apply(document)[0]) == []
