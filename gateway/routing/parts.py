"""Where one part of a multipart message is stored until Spark assembles it."""

import zlib

from gateway.model.config import Config
from gateway.model.records import Fragment, Message, Outgoing, encode
from gateway.runtime.settings import Settings
from gateway.text.udh import Concatenation

# 255 parts with the most text, header and TLVs that each may have. Every partition has room for one such message.
_LARGEST_MESSAGE_BYTES = 1_250_000


def fragment_record(topic: str, message: Message, place: Concatenation, settings: Settings, config: Config) -> Outgoing:
    """The Kafka record for one part. All parts of a message go to one partition, whichever node took them."""
    partitions = config.hashed_partitions
    sender = None if message.provider else config.customers.get(message.customer)
    fragment = Fragment(
        message=message,
        place=place,
        timeout_ms=int(settings.assembly_timeout_seconds * 1000),
        max_open=-(-settings.assembly_max_open // partitions),
        max_bytes=max(_LARGEST_MESSAGE_BYTES, settings.assembly_max_megabytes * 2**20 // partitions),
        transliterate=sender is not None and sender.transliterate,
    )
    return topic, zlib.crc32(fragment.key.encode()) % partitions, encode(fragment), None
