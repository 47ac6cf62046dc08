"""Writes, reads and removes the chunks of price lists on `gateway-prices`.

A chunk's key is provider/version/digest/number, and its value never changes. A list is published under the version of
the configuration that first names it, so once a later configuration has dropped it, none can name it again.
"""

from collections.abc import Mapping

from gateway.database.engine import Database
from gateway.kafka import topics
from gateway.kafka.blocking import Kafka
from gateway.model.config import Config, PriceListRef
from gateway.model.prices import PackedChunk, PriceIndex, decode_chunk, encode_chunk, split_into_chunks
from gateway.registry.prices import stored_prices
from gateway.runtime.logs import log


def _list_key(provider: str, ref: PriceListRef) -> bytes:
    return f"{provider}/{ref.version}/{ref.digest}".encode()


def publish_lists(kafka: Kafka, database: Database, lists: Mapping[str, PriceListRef]) -> None:
    """Copies these providers' lists from the database. Doing it twice is harmless."""
    if lists:
        topics.ensure(kafka.admin, [kafka.topics.prices_spec()])
    for provider, ref in lists.items():
        chunks = split_into_chunks(stored_prices(database, provider, ref))
        key = _list_key(provider, ref)
        kafka.write([(kafka.topics.prices, 0, encode_chunk(c), b"%s/%d" % (key, n)) for n, c in enumerate(chunks)])


def read_lists(kafka: Kafka, lists: Mapping[str, PriceListRef]) -> dict[str, PriceIndex]:
    """Those of these providers' lists that are there in full. Blocks; raises OperatorError or KafkaException."""
    providers = {_list_key(provider, ref): provider for provider, ref in lists.items()}
    chunks: dict[str, list[PackedChunk]] = {provider: [] for provider in lists}
    for key, value in kafka.read_compacted(kafka.topics.prices).items() if lists else ():
        if provider := providers.get(key.rpartition(b"/")[0]):
            try:
                chunks[provider].append(PackedChunk(decode_chunk(value)))
            except (ValueError, OverflowError):
                log.error("ignored an unreadable chunk of prices", key=key.decode(errors="replace"))
    return {
        provider: PriceIndex(found)
        for provider, found in chunks.items()
        if sum(len(chunk.prefixes) for chunk in found) == lists[provider].count
    }


def find_lists(kafka: Kafka, database: Database, lists: Mapping[str, PriceListRef]) -> dict[str, PriceIndex]:
    """All of these providers' lists. The database is asked only for those that Kafka lacks."""
    found = read_lists(kafka, lists)
    return {name: found.get(name) or PriceIndex.of(stored_prices(database, name, ref)) for name, ref in lists.items()}


def remove_unused_lists(kafka: Kafka, published: Config) -> None:
    """Leaves lists of later versions alone: their configuration may be about to be published."""
    in_use = {_list_key(provider, ref) for provider, ref in published.price_lists.items()}

    def is_unused(key: bytes) -> bool:
        parts = key.split(b"/")
        is_past = len(parts) == 4 and parts[1].isdigit() and int(parts[1]) <= published.version
        return is_past and key.rpartition(b"/")[0] not in in_use

    topic = kafka.topics.prices
    kafka.write([(topic, 0, None, key) for key in kafka.read_compacted(topic) if is_unused(key)])
