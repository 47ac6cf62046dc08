"""`down` with a release, and `up` with today's code, on a home that holds one of everything."""

import json
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow.parquet
import pytest

from gateway.model.config import CONFIG_FORMAT
from gateway.simulator.esme import text_messages
from tests.integration.platform import until
from tests.integration.upgrade.json_keys import printed_keys
from tests.integration.upgrade.peers import VIA_ALPHA, VIA_BETA, VIA_GAMMA


def today():
    return datetime.now(UTC).date()


def archived_rows(cluster):
    """Read as docs/reports.md tells other tools to: the files that the newest manifest names."""
    folder = cluster.home / "archive" / "v1"
    try:
        files = json.loads(max(folder.glob("_manifests/*.json")).read_text())["files"]
        paths = [folder / f"day={day}" / name for day, names in files.items() for name in names]
        return [row for path in paths for row in pyarrow.parquet.ParquetFile(path).read().to_pylist()]
    except (ValueError, FileNotFoundError):  # no manifest yet, or a merge came in between
        return []


async def archive_with_all(cluster, peers):
    """The archive's rows, once they hold each message so far."""

    def complete():
        rows = archived_rows(cluster)
        submitted = {row["destination"] for row in rows if row["kind"] == "submitted"}
        return rows if submitted >= {message.handset for message in peers.messages} else None

    return await until(complete)


def as_printed_by(old, new):
    """Today's JSON without the keys that were added since."""
    if isinstance(old, dict):
        return {key: as_printed_by(value, new[key]) for key, value in old.items()}
    if isinstance(old, list):
        return [as_printed_by(*pair) for pair in zip(old, new, strict=True)]
    return new


def places(rows):
    return Counter((row["topic"], row["partition"], row["offset"], row["place"]) for row in rows)


def costs_in(report, peers):
    assert report["complete"], report["warnings"]
    costs = Counter()
    for row in report["usage"]:
        if row["customer"] in {customer.name for customer in peers.customers}:
            costs[row["customer"], row["provider"]] += Decimal(row["cost"])
    return dict(costs)


async def exchange(peers, customer):
    """Messages of one part and of two, by both protocols and to both cheapest providers, and replies.

    Returns the keys of the customer's new deliveries, once the gateway has them all.
    """
    ids = []
    for node, prefix, long in ((1, VIA_ALPHA, False), (2, VIA_BETA, True)):
        ids += await peers.submit(peers.message(customer, prefix, long=long), node)
        ids.append(await peers.post(peers.message(customer, prefix, long=long), node))
    handsets = [peers.reply(customer), peers.reply(customer, long=True)]

    async def replies_are_listed():
        _, page = await peers.request(customer, "GET", "/v1/messages")
        return {message["from"] for message in page.get("messages", ())} >= set(handsets)

    for id_ in ids:
        await peers.await_status(customer, id_, "delivered")
    await until(replies_are_listed)
    return ids + handsets


class Unfinished:
    """Work that the release begins, and that today's code must finish."""

    def __init__(self, peers, customer, key):
        self._peers, self._customer, self._key = peers, customer, key

    async def begin(self):
        peers, customer = self._peers, self._customer
        self._half = peers.message(customer, VIA_BETA, long=True)
        await peers.submit(self._half, parts=slice(0, 1))
        _, (first, self._rest_of_reply) = peers.compose_reply(customer, long=True)
        peers.smscs["alpha"].deliver(first)

        self._awaited = peers.message(customer, VIA_ALPHA)
        peers.withhold_receipt(self._awaited)
        (id_,) = await peers.submit(self._awaited)
        await peers.await_status(customer, id_, "sent")

        self._keyed = peers.message(customer, VIA_ALPHA)
        self._keyed_id = await peers.post(self._keyed, key=self._key)
        await peers.await_status(customer, self._keyed_id, "delivered")

    async def finish(self):
        peers = self._peers
        await peers.submit(self._half, node=2, parts=slice(1, 2))
        peers.smscs["alpha"].deliver(self._rest_of_reply)
        peers.release_receipt(self._awaited)
        assert await peers.post(self._keyed, node=2, key=self._key) == self._keyed_id


@pytest.mark.timeout(900)
async def test_todays_code_opens_all_that_a_release_stored_and_loses_and_repeats_nothing(cluster, peers):
    old, new, first_day = cluster.old, cluster.new, today()
    clinic, shop = peers.smpp_customer("clinic"), peers.webhook_customer("shop")
    await old.apply(customers=[clinic.entry(), shop.entry()])

    # The release finishes some work: deliveries that must not come again, an archive, a report and a dead letter.
    clinic.listen(cluster.smpp(1))
    await shop.listen()
    peers.smscs["alpha"].deliver(*text_messages("447790000000", "15550000", "to nobody's number"))
    for customer in (clinic, shop):
        await exchange(peers, customer)
    await peers.all_delivered()
    old_archive = await archive_with_all(cluster, peers)
    span = ("--from", first_day, "--to", today())
    old_report = await old.json("report", *span)
    assert costs_in(old_report, peers) == peers.costs()
    old_keys = await printed_keys(old, peers, shop, VIA_ALPHA)
    old_letters = await old.json("dead-letters", "list")
    await peers.all_delivered()

    # Then the customers go away, and it is left with work of every kind.
    for customer in (clinic, shop):
        await customer.stop_listening()
    before_switch, after_switch = Unfinished(peers, clinic, "first"), Unfinished(peers, shop, "second")
    await before_switch.begin()
    await after_switch.begin()
    for number in range(30):
        await peers.submit(peers.message(clinic, VIA_GAMMA, long=number == 0))
        await peers.post(peers.message(shop, VIA_GAMMA, long=number == 0))
    # Spark joins these after it has read the halves above, which are therefore in its state.
    waiting = {
        customer: await exchange(peers, customer) + await exchange(peers, customer) for customer in (clinic, shop)
    }
    cluster.assert_only_the_release_ran()
    await old.run("down")
    assert not peers.smscs["gamma"].submits
    assert all(customer.missing() >= set(keys) for customer, keys in waiting.items())

    # Today's code, in the release's format. Each customer takes every other waiting delivery, which leaves gaps.
    await peers.start_provider("gamma")
    await new.up()
    assert cluster.old_nodes() == set()
    assert await cluster.config_format() == cluster.release.config_format
    assert as_printed_by(old_report, await new.json("report", *span, "--stored")) == old_report
    assert await new.json("dead-letters", "list") == old_letters
    clinic.postponed = set(waiting[clinic][::2])
    shop.postponed = set(waiting[shop][::2])
    await before_switch.finish()
    clinic.listen(cluster.smpp(2))
    await shop.listen()
    await until(lambda: clinic.missing() == clinic.postponed)
    await until(lambda: shop.missing() & set(waiting[shop]) == shop.postponed)
    await exchange(peers, shop)
    await until(lambda: clinic.missing() == clinic.postponed)
    await clinic.stop_listening()

    # The first change moves the cluster to today's format, and the customers take the rest.
    await new.apply(customers=[peers.smpp_customer("newcomer").entry()])
    assert await cluster.config_format() == CONFIG_FORMAT
    clinic.postponed = shop.postponed = set()
    clinic.listen(cluster.smpp(1))
    await after_switch.finish()
    for customer in (clinic, shop):
        await exchange(peers, customer)
    await peers.all_delivered()

    assert as_printed_by(old_report, await new.json("report", *span, "--stored")) == old_report
    assert costs_in(await new.json("report", "--from", first_day), peers) == peers.costs()
    assert await new.json("dead-letters", "list") == old_letters
    assert old_keys - await printed_keys(new, peers, shop, VIA_ALPHA) == set()
    archive = places(await archive_with_all(cluster, peers))
    assert archive.keys() >= places(old_archive).keys()
    assert set(archive.values()) == {1}
    await peers.all_delivered()
    await new.run("down")
    peers.assert_nothing_lost_or_repeated()
