from asyncio import to_thread

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType

from gateway.audit.drift import topic_drift
from gateway.audit.provisioning import provision_topics
from gateway.kafka.topics import RETENTION_MS
from gateway.model.errors import OperatorError
from gateway.registry.store import published_config
from gateway.simulator.esme import text_messages
from tests.integration.platform import until
from tests.integration.scene import HANDSET, texts


def set_retention(kafka, topic, milliseconds):
    entry = ConfigEntry("retention.ms", str(milliseconds), incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
    kafka.admin.incremental_alter_configs([resource])[resource].result()


async def test_topics_grow_and_are_corrected_around_half_assembled_messages(platform, airflow, scene):
    smsc, kafka = await scene.start(), platform.kafka()
    queue, grown = kafka.topics.provider(smsc.name, "bulk"), published_config(kafka).partitions + 1
    set_retention(kafka, kafka.topics.events, 3_600_000)
    set_retention(kafka, queue, 2 * RETENTION_MS)
    await until(lambda: len(topic_drift(kafka, published_config(kafka))) == 2)
    rehearsal = await to_thread(provision_topics, platform.settings, grown, print, dry_run=True)
    assert kafka.partition_count(kafka.topics.parts) < grown
    with pytest.raises(OperatorError, match="can only grow"):
        await to_thread(provision_topics, platform.settings, 1, print)

    sent = [f"{number} " + "long " * 40 for number in range(12)]
    halves = [text_messages(scene.number, HANDSET, text, number) for number, text in enumerate(sent)]
    bind = await scene.bind()
    for first, _ in halves:
        await bind.submit(first)
    result = (await to_thread(airflow.succeed, "provision_topics", partitions=grown)).results["provision"]
    for _, second in halves:
        await bind.submit(second)

    await until(lambda: sorted(texts(smsc)) == sorted(sent))
    assert result["corrected"] == rehearsal["to_correct"]
    assert kafka.partition_count(kafka.topics.parts) == published_config(kafka).partitions == grown
    assert [drift.topic for drift in topic_drift(kafka, published_config(kafka))] == [queue]
    assert "shortening it would delete records" in result["left"][0]

    # A node learns of a new partition from its first write to it, which the customer is asked to repeat.
    async def both_nodes_send():
        for node in (1, 2):
            text = f"later {len(sent)}"
            while (answer := await scene.post(text, node=node)).status == 503:
                pass
            assert answer.status == 202
            sent.append(text)
        return len(sent) > 300 and kafka.end_offsets([new], 20)[new]

    new = (kafka.topics.messages, grown - 1)
    await until(both_nodes_send)
    await until(lambda: sorted(texts(smsc)) == sorted(sent))
