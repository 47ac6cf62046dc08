"""Where one part of a multipart message is stored until Spark assembles it."""

import zlib

from gateway.model.config import Config
from gateway.model.records import Fragment, Message, Outgoing, encode
from gateway.runtime.settings import Settings
from gateway.text.udh import Concatenation


def fragment_record(topic: str, message: Message, place: Concatenation, settings: Settings, config: Config) -> Outgoing:
    """The Kafka record for one part. All parts of a message go to one partition, whichever node took them."""
    partitions = config.hashed_partitions
    fragment = Fragment(
        message=message,
        place=place,
        timeout_ms=int(settings.assembly_timeout_seconds * 1000),
        max_open=-(-settings.assembly_max_open // partitions),
    )
    return topic, zlib.crc32(fragment.key.encode()) % partitions, encode(fragment), None
