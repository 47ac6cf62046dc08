"""A write that times out in a broker's stall leaves no record stored twice."""

import asyncio
import os
import secrets
import signal
from collections import Counter

import pytest
from confluent_kafka.admin import NewTopic

from gateway.kafka.writer import AtMostOnceWriter
from tests.integration.platform import until

_TIMEOUT_S = 1


@pytest.mark.long
async def test_what_was_confirmed_is_stored_once_and_what_failed_at_most_once(platform):
    async def write_until(condition):
        while not condition():
            writer.write([(topic, 0, b"%d" % len(written), None)], answered.append)
            written.append(None)
            await asyncio.sleep(0.02)  # the pace of the writes

    kafka, topic, written, answered = platform.kafka(), f"stall-{secrets.token_hex(4)}", [], []
    kafka.admin.create_topics([NewTopic(topic, 1)])[topic].result()
    writer, broker = AtMostOnceWriter(kafka.settings, _TIMEOUT_S), platform.processes.pid("kafka")
    writer.refresh()
    await write_until(lambda: answered and not answered[-1].error)
    os.kill(broker, signal.SIGSTOP)
    try:
        await asyncio.wait_for(write_until(lambda: answered[-1].error), 10)
    finally:
        os.kill(broker, signal.SIGCONT)
    await write_until(lambda: not answered[-1].error)
    await until(lambda: len(answered) == len(written))
    writer.close()

    stored = Counter(await asyncio.to_thread(lambda: [record.value() for record in kafka.read(topic)]))
    kafka.admin.delete_topics([topic])[topic].result()
    assert set(stored.values()) == {1}
    assert {batch.records[0][2] for batch in answered if not batch.error} <= stored.keys()
