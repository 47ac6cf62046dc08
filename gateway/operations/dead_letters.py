"""Lists the records that were set aside, and puts them back or discards them."""

from collections.abc import Sequence

from gateway.kafka.blocking import Kafka
from gateway.model.bulk_orders import Replaying
from gateway.model.errors import OperatorError
from gateway.model.ids import new_id
from gateway.model.records import UNREADABLE, DeadLetter, decode_dead_letter, decode_delivery, encode
from gateway.model.selections import Selection
from gateway.operations.orders import store_orders
from gateway.operations.provider_letters import TOPIC_PREFIX, is_readable, records_for
from gateway.registry.store import published_header
from gateway.runtime.clock import wall_ms


def dead_letters(kafka: Kafka) -> list[DeadLetter]:
    letters: dict[bytes | None, DeadLetter] = {}
    for record in kafka.read(kafka.topics.dead_letters):
        letters.pop(record.key(), None)
        try:
            letters[record.key()] = decode_dead_letter(record.value() or b"")
        except UNREADABLE:
            continue  # a tombstone
    return list(letters.values())


def choose(kafka: Kafka, names: Sequence[str]) -> list[DeadLetter]:
    letters = {letter.name: letter for letter in dead_letters(kafka)}
    if missing := [name for name in names if name not in letters]:
        raise OperatorError(f"There is no dead letter {missing[0]}. `heliograph dead-letters list` shows their names.")
    return [letters[name] for name in dict.fromkeys(names)]


def is_replayable(letter: DeadLetter) -> bool:
    """A note of loss holds no record, and what a provider sent can be replayed only once we can read it."""
    if letter.topic.startswith(TOPIC_PREFIX):
        return is_readable(letter)
    return bool(letter.value)


def replay(kafka: Kafka, letters: Sequence[DeadLetter], author: str) -> None:
    """`holds --history` then has the author, unless the cluster is still being upgraded."""
    if stuck := [letter.name for letter in letters if not is_replayable(letter)]:
        why = "holds no Kafka record, nor a PDU that we can read"
        raise OperatorError(f"{stuck[0]} {why}, so it can only be discarded. Nothing was replayed.")
    pdus = [letter for letter in letters if letter.topic.startswith(TOPIC_PREFIX)]
    records = records_for(kafka, pdus) if pdus else []
    for letter in letters:
        if not letter.topic.startswith(TOPIC_PREFIX):
            records.append((letter.topic, letter.partition, _unstamped(letter.value), letter.key))
    # In this order, a crash between the two leaves the letter listed instead of lost.
    kafka.write(records)
    discard(kafka, letters)
    if letters and published_header(kafka).format > 1:
        now_ms = wall_ms()
        store_orders(kafka, Replaying(new_id(now_ms), Selection(), at=now_ms, author=author, count=len(letters)))


def discard(kafka: Kafka, letters: Sequence[DeadLetter]) -> None:
    kafka.write([(kafka.topics.dead_letters, 0, None, letter.name.encode()) for letter in letters])


def _unstamped(value: bytes) -> bytes:
    """With its stamp, its reader would drop it as a repeat."""
    try:
        item = decode_delivery(value)
    except UNREADABLE:
        return value
    item.stamp = None
    return encode(item)
