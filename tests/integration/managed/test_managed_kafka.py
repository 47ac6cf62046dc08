"""The platform on a Kafka with OAuth, ACLs and limits on topics, and what Spark does when something is lost."""

import asyncio
import json
import os
import re
import shutil
import signal
from functools import partial
from pathlib import Path
from unittest import mock

import pyarrow.dataset
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from gateway.audit.drift import topic_drift, topic_settings
from gateway.audit.provisioning import provision_topics
from gateway.kafka.topics import TopicSpec, ensure
from gateway.model.errors import OperatorError
from gateway.model.records import Ended, decode_events
from gateway.operations.dead_letters import dead_letters
from gateway.registry.store import Registry, load
from gateway.runtime.settings import load_settings
from gateway.simulator.esme import text_messages
from gateway.smpp.constants import Status
from spark_apps.assembly.progress import read_progress
from tests.integration.managed.guarded_kafka import CLIENT, SECRET, GuardedKafka
from tests.integration.platform import Platform, free_base_port, until
from tests.integration.scene import HANDSET, Scene, receipts, texts

pytestmark = pytest.mark.long

PREFIX = "sms."
OVERRIDES = {"max.message.bytes": 8_388_608, "segment.bytes": 52_428_800, "segment.ms": None}


def documented_acls():
    manual = (Path(__file__).parents[3] / "docs" / "kafka.md").read_text()
    return [
        AclBinding(
            ResourceType[kind.upper()], name.replace("PREFIX", PREFIX), ResourcePatternType.PREFIXED, f"User:{CLIENT}",
            "*", AclOperation[operation.replace("Configs", "_Configs").upper()], AclPermissionType.ALLOW,
        )
        for kind, name, operations in re.findall(r"^\| (Topic|Group) \| `(.+)` \| (.+) \|$", manual, re.MULTILINE)
        for operation in operations.split(", ")
    ]  # fmt: skip


@pytest.fixture(scope="module")
def managed(tmp_path_factory):
    if Platform.current:
        Platform.current.down()
    folder = tmp_path_factory.mktemp("managed")
    broker = GuardedKafka(folder, free_base_port() + 40)
    platform = Platform(
        folder / "home", nodes=1, topic_prefix=PREFIX, partitions=1, assembly_timeout_seconds=6,
        archive_interval_seconds=2, **broker.client_settings,
    )  # fmt: skip
    platform.environment["HELIOGRAPH_TOPIC_SETTINGS"], platform.broker = json.dumps(OVERRIDES), broker
    try:
        broker.start()
        admin = broker.admin()
        for future in admin.create_acls(documented_acls()).values():
            future.result()
        platform.up()
        with mock.patch.dict(os.environ, platform.environment):
            platform.settings = load_settings()
            yield platform
    finally:
        platform.down()
        broker.close()


@pytest.fixture
async def scene(managed):
    scene = Scene(managed)
    yield scene
    await scene.close()


async def submit(bind, part):
    """Its id, or None for the temporary error that a node gives while it replaces its producer."""
    status, id_ = await bind.submit(part)
    assert status in (0, Status.QUEUE_FULL)
    return None if status else id_


async def send(scene, bind, label, reference, *, only_first=False):
    parts = text_messages(scene.number, HANDSET, label * 200, reference, registered_delivery=1)
    return [await until(partial(submit, bind, part)) for part in (parts[:1] if only_first else parts)]


def statuses(*binds):
    return {(receipt.message_id, receipt.state) for receipt in receipts(*binds)}


def end_of_parts(kafka):
    return kafka.end_offsets([(kafka.topics.parts, 0)], 20)[kafka.topics.parts, 0]


def assembled_to(kafka):
    finished = read_progress(kafka.settings, kafka.topics).get((kafka.topics.parts, 0))
    return finished.offset if finished else 0


async def test_the_documented_acls_and_the_operators_topic_settings_are_enough(scene):
    smsc, bind = await scene.start(), await scene.bind()
    ids = await send(scene, bind, "a", 1)
    await until(lambda: statuses(bind) == {(id_, "DELIVRD") for id_ in ids})
    assert texts(smsc) == ["a" * 200]

    settings, kafka = scene.platform.settings, scene.platform.kafka()
    stored = topic_settings(kafka, [kafka.topics.config])[kafka.topics.config]
    assert (stored["max.message.bytes"], stored["segment.bytes"]) == ("8388608", "52428800")
    assert stored["segment.ms"] == "604800000"  # Kafka's default
    config = load(Registry(settings).database)
    assert topic_drift(kafka, config) == []

    changed = settings.model_copy(update={"topic_settings": OVERRIDES | {"max.message.bytes": 4_194_304}})
    for wanted, partitions in ((changed, 2), (settings, None)):
        result = await asyncio.to_thread(provision_topics, wanted, partitions, print)
        assert (any("max.message.bytes" in line for line in result["corrected"]), result["left"]) == (True, [])

    audit = (await scene.cli("audit", "--json", check=False)).stdout
    assert json.loads(audit)
    assert not re.search("(?i)authoriz|drift:", audit + scene.platform.logs())
    assert SECRET not in scene.platform.logs()
    with pytest.raises(OperatorError, match="lists the ACLs"):
        ensure(kafka.admin, [TopicSpec("somebody-elses", 1, {})])


async def test_a_lost_checkpoint_gives_no_second_status_and_keeps_what_waits(scene):
    smsc, bind, platform = await scene.start(), await scene.bind(), scene.platform
    kafka, admin = platform.kafka(), platform.broker.admin()
    whole = await send(scene, bind, "b", 2)
    second_part = end_of_parts(kafka) - 1
    (incomplete,) = await send(scene, bind, "c", 3, only_first=True)
    await until(lambda: len(statuses(bind)) == 3)
    await until(lambda: assembled_to(kafka) == end_of_parts(kafka))

    await asyncio.to_thread(platform.processes.stop, ["spark"], 0)
    shutil.rmtree(platform.home / "spark" / "checkpoints")
    # Retention cuts the log between the two parts of the message that was sent.
    for future in admin.delete_records([TopicPartition(kafka.topics.parts, 0, second_part)]).values():
        future.result()
    later = await send(scene, bind, "d", 4)
    await asyncio.to_thread(platform.up)

    await until(lambda: len(statuses(bind)) >= 5, 120)
    assert statuses(bind) == {(id_, "DELIVRD") for id_ in whole + later} | {(incomplete, "EXPIRED")}
    events = [event for record in kafka.read(kafka.topics.events) for event in decode_events(record.value()).events]
    assert [event.summary.id for event in events if isinstance(event, Ended)] == [incomplete]
    assert (texts(smsc), dead_letters(kafka)) == (["b" * 200, "d" * 200], [])


async def test_parts_at_the_offsets_of_a_lost_tail_are_joined_and_archived(scene):
    smsc, bind, platform = await scene.start(), await scene.bind(), scene.platform
    kafka = platform.kafka()
    log = max((platform.broker.data / f"{kafka.topics.parts}-0").glob("*.log"))
    kept = log.stat().st_size

    def archived():
        try:
            rows = pyarrow.dataset.dataset(platform.home / "archive" / "v1", partitioning="hive").to_table().to_pylist()
        except FileNotFoundError:
            return set()  # it is not yet made, or its files are being merged
        return {row["id"] for row in rows if row["kind"] == "part"}

    async def send_all(labels, first_reference):
        return {id_ for n, label in enumerate(labels) for id_ in await send(scene, bind, label, first_reference + n)}

    before = await send_all("efghijkl", 10)
    await until(lambda: len(statuses(bind)) == 16)
    await until(lambda: before <= archived())

    # Spark sleeps until the log has grown past its position again, so that the offsets show nothing amiss.
    spark = platform.processes.pid("spark")
    os.kill(spark, signal.SIGSTOP)
    try:
        await asyncio.to_thread(platform.broker.kill)
        os.truncate(log, kept)
        await asyncio.to_thread(platform.broker.start)
        await scene.bound(smsc)
        after = await send_all("mnopqrstuvw", 30)
    finally:
        os.kill(spark, signal.SIGCONT)

    await until(lambda: {(id_, "DELIVRD") for id_ in after} <= statuses(bind), 120)
    assert sorted(texts(smsc)) == [label * 200 for label in "efghijklmnopqrstuvw"]
    await until(lambda: after <= archived())
