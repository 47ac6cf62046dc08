"""The record that puts a message into the schedule."""

import zlib

from gateway.kafka.topics import Topics
from gateway.model.config import Config
from gateway.model.ids import new_id
from gateway.model.records import Message, Outgoing, encode


def schedule_record(topics: Topics, config: Config, message: Message) -> Outgoing:
    """The message must have a stamp, by which the scheduler knows a replay. For configuration format 2 only.

    The key is new each time. If a replay had the first record's key, compaction could leave only the replay, which the
    scheduler would then drop.
    """
    partition = zlib.crc32(message.id.encode()) % config.hashed_partitions
    return topics.scheduled, partition, encode(message), new_id(message.accepted_at).encode()
