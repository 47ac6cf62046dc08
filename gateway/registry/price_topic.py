"""Writes, reads and removes the chunks of price lists on `gateway-prices`.

A chunk's key is name/version/digest/number, and its value never changes. A list is published under the version of
the configuration that first names it, so once a later configuration has dropped it, none can name it again.
"""

from collections.abc import Mapping

from gateway.database.engine import Database
from gateway.kafka import topics
from gateway.kafka.blocking import Kafka
from gateway.model.config import Config, PriceListRef
from gateway.model.prices import CHUNK_PRICES, PackedChunk, PriceIndex, decode_chunk, encode_chunk, split_into_chunks
from gateway.model.records import Outgoing
from gateway.model.tariffs import lists_for_selling
from gateway.registry.prices import stored_prices
from gateway.runtime.logs import log
from gateway.runtime.settings import Settings


def _list_key(name: str, ref: PriceListRef) -> bytes:
    return f"{name}/{ref.version}/{ref.digest}".encode()


def publish_lists(kafka: Kafka, database: Database, lists: Mapping[str, PriceListRef]) -> None:
    """Copies these lists from the database. Doing it twice is harmless."""
    if lists:
        topics.ensure(kafka.admin, [kafka.topics.prices_spec()])
    records: list[Outgoing] = []
    for name, ref in lists.items():
        chunks, key = split_into_chunks(stored_prices(database, name, ref)), _list_key(name, ref)
        records += [(kafka.topics.prices, 0, encode_chunk(c), b"%s/%d" % (key, n)) for n, c in enumerate(chunks)]
    kafka.write(records)


def read_lists(kafka: Kafka, lists: Mapping[str, PriceListRef]) -> dict[str, PriceIndex]:
    """Those of these lists that are there in full. Blocks; raises OperatorError or KafkaException.

    A new list is near the topic's end, so that is read first, and more of the topic only while something is missing.
    """
    names = {_list_key(name, ref): name for name, ref in lists.items()}
    chunks: dict[str, dict[bytes, PackedChunk]] = {name: {} for name in lists}
    complete: list[str] = []
    topic, last = kafka.topics.prices, 2 * sum(ref.count // CHUNK_PRICES + 4 for ref in lists.values())
    while len(complete) < len(lists):
        latest = {record.key() or b"": record.value() for record in kafka.read(topic, last=last)}
        for key, value in latest.items():
            name = names.get(key.rpartition(b"/")[0])
            if name and value is not None and key not in chunks[name]:
                try:
                    chunks[name][key] = PackedChunk(decode_chunk(value))
                except (ValueError, OverflowError):
                    log.error("ignored an unreadable chunk of prices", key=key.decode(errors="replace"))
        complete = [name for name, ref in lists.items() if sum(c.count for c in chunks[name].values()) == ref.count]
        if len(complete) < len(lists) and not (kafka.partition_count(topic) and last < _end_offset(kafka)):
            break
        last *= 8
    return {name: PriceIndex(chunks[name].values()) for name in complete}


def _end_offset(kafka: Kafka) -> int:
    partition = kafka.topics.prices, 0
    return kafka.end_offsets([partition], 20)[partition]


def find_lists(kafka: Kafka, database: Database, lists: Mapping[str, PriceListRef]) -> dict[str, PriceIndex]:
    """All of these lists. The database is asked only for those that Kafka lacks."""
    found = read_lists(kafka, lists)
    return {name: found.get(name) or PriceIndex.of(stored_prices(database, name, ref)) for name, ref in lists.items()}


def table_prices(kafka: Kafka, settings: Settings, config: Config, customer: str) -> dict[str, PriceIndex]:
    """The lists that a `Table` needs to price this customer's messages."""
    lists = lists_for_selling(config, [customer])
    return find_lists(kafka, Database(settings.database), lists) if lists else {}


def remove_unused_lists(kafka: Kafka, published: Config) -> None:
    """Leaves lists of later versions alone: their configuration may be about to be published."""
    in_use = {_list_key(name, ref) for name, ref in published.price_lists.items()}

    def is_unused(key: bytes) -> bool:
        parts = key.split(b"/")
        is_past = len(parts) == 4 and parts[1].isdigit() and int(parts[1]) <= published.version
        return is_past and key.rpartition(b"/")[0] not in in_use

    topic = kafka.topics.prices
    kafka.write([(topic, 0, None, key) for key in kafka.read_compacted(topic) if is_unused(key)])
