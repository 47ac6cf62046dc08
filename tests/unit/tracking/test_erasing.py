from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from gateway.database import schema
from gateway.database.engine import Database
from gateway.kafka.topics import Topics
from gateway.model.erasures import Eraser, Erasure, stand_in_for
from gateway.model.numbers import country_of
from gateway.model.prices import PriceIndex
from gateway.model.records import DeadLetter, Events, encode
from gateway.node.erasing import Repeater
from gateway.operations.erasure import compact, prepare
from gateway.registry.prices import record_prices
from gateway.runtime.settings import Settings
from gateway.tracking.erasing import erase_rows
from gateway.tracking.store import TrackingStore
from gateway.tracking.store_requests import RecordRange, StoreRequest
from spark_apps.archive.erasing import erase
from spark_apps.archive.rows import WITH_DAY
from tests.unit.builders import HANDSET, NOW_MS, config, message, provider
from tests.unit.registry.memory_kafka import MemoryKafka
from tests.unit.reports.events import receipt, submitted

AT, STAND_IN, OTHER = NOW_MS + 1000, "44xxxxxxxxxx", "447700900124"
ORDER = Erasure(id="e", number=HANDSET, stand_in=STAND_IN, at=AT, author="root")


@pytest.mark.parametrize("spelling", [HANDSET, f"+{HANDSET}", f"00{HANDSET}", "07700900123", f"999{HANDSET}"])
def test_a_number_is_known_in_every_spelling_but_only_until_its_erasure(spelling):
    assert Eraser([ORDER]).masked(f"to={spelling}&x", AT) == f"to={STAND_IN}&x"
    assert Eraser([ORDER]).masked(spelling, AT + 1) == spelling
    assert any(hint in spelling for hint in Eraser([ORDER]).hints())


@pytest.mark.parametrize(
    ("erased", "other"),
    [(HANDSET, OTHER), (HANDSET, f"{HANDSET}4"), ("916581234567", "6581234567"), ("4152345678", "14152345678")],
)
def test_somebody_elses_number_is_left_alone(erased, other):
    assert Eraser([replace(ORDER, number=erased)]).masked(other, 0) == other


@pytest.mark.parametrize(
    ("number", "priced", "stand_in"),
    [("4915112345678", 0, "49xxxxxxxxxxx"), ("16045550100", 1, "1604xxxxxxx"), (HANDSET, 12, "447700900xxx")],
)
def test_a_stand_in_keeps_the_country_and_little_more(number, priced, stand_in):
    assert stand_in_for(number, priced) == stand_in
    assert country_of(stand_in) == country_of(number)


class Tracker:
    def __init__(self, home):
        self.settings, self.topics, self.ends = Settings(home=home, store_text=True), Topics(), {}
        self.database = Database(self.settings.database)

    def read(self, topic, *records):
        start = self.ends.get(topic, 0)
        self.ends[topic] = end = start + len(records)
        span = RecordRange(
            topic=topic, partition=0, start=start, end=end, records=list(enumerate(map(encode, records), start))
        )
        request = StoreRequest(tracker=0, now_ms=NOW_MS, opening=[(topic, 0)], ranges=[span], config_format=2)
        TrackingStore(self.settings).execute(request)

    def stored_bytes(self):
        assert compact(self.database)
        path = Path(self.database.url.database)
        return b"".join(file.read_bytes() for file in path.parent.glob(f"{path.name}*"))

    def column(self, column):
        with self.database.transaction() as connection:
            return dict(connection.execute(sa.select(column.table.c.id, column)).all())


@pytest.fixture
def tracker(tmp_path):
    return Tracker(tmp_path)


def test_no_byte_of_the_number_or_its_texts_stays_in_the_database(tracker):
    sent = message("sent", b"secret", callback=f"https://shop.example/?to=%2B{HANDSET}")
    reply = message("reply", b"secret", source="07700900123", destination="60123", provider="acme")
    other = message("other", b"public", destination=OTHER)
    stray = replace(receipt(submitted(sent, "unknown")), recipient=HANDSET, text="secret")
    tracker.read(tracker.topics.messages, sent, reply, other)
    tracker.read(tracker.topics.events, Events([submitted(sent), submitted(other), stray]))
    assert b"secret" in tracker.stored_bytes()

    erase_rows(tracker.database, [ORDER])
    stored = tracker.stored_bytes()
    assert [found in stored for found in (b"7700900123", b"secret", OTHER.encode(), b"public")] == [0, 0, 1, 1]
    tracker.read(tracker.topics.events, Events([receipt(submitted(sent))]))
    assert tracker.column(schema.outcomes.c.status) == {"sent": "delivered", "other": "sent"}


def test_what_comes_late_is_erased_by_a_repeat_and_a_later_message_is_kept(tracker):
    kafka, late, later = MemoryKafka(), message("late"), message("later", accepted_at=AT + 1)
    kafka.offsets = lambda partitions, *_: dict.fromkeys(partitions, 0)
    kafka.write([(kafka.topics.erasures, 0, encode(ORDER), None)])
    repeater = Repeater(kafka, tracker.database)
    tracker.read(tracker.topics.messages, late, later)
    assert [repeater.repeat_due(AT + after) for after in (0, 1000)] == [1, 0]

    tracker.read(tracker.topics.events, Events([submitted(late), submitted(later)]))
    for item in (late, message("other", destination=OTHER)):
        letter = DeadLetter(topic="t", partition=0, offset=0, value=encode(item), reason="", at=AT + 5)
        kafka.write([(kafka.topics.dead_letters, 0, encode(letter), item.id.encode())])
    assert repeater.repeat_due(AT + 60_000) == 1
    trails = tracker.column(schema.outcomes.c.trail)
    assert {id_: HANDSET.encode() in trail for id_, trail in trails.items()} == {"late": False, "later": True}
    assert tracker.column(schema.messages.c.destination) == {"late": STAND_IN, "later": HANDSET}
    assert list(kafka.read_compacted(kafka.topics.dead_letters)) == [b"other"]


def test_the_stand_in_costs_what_the_number_did_in_every_list_there_has_been(tracker):
    lists = {"44": Decimal(1), "44770": Decimal(2), "447701": Decimal(3)}, {"GB": Decimal(4)}
    for version, prices in enumerate(lists):
        with tracker.database.transaction(write=True) as connection:
            record_prices(connection, config(provider(prices=prices), version=version), version)
    stand_in = prepare(tracker.database, "07700 900123", "GB", "root").stand_in
    assert (stand_in, [PriceIndex.of(prices).price(stand_in) for prices in lists]) == ("44770xxxxxxx", [2, 4])


def test_the_archives_rows_lose_the_number_and_its_texts():
    rows = [
        {"kind": "accepted", "accepted_at": AT, "destination": HANDSET, "text": "secret"},
        {"kind": "accepted", "accepted_at": AT, "destination": OTHER, "text": "call 07700900123"},
        {"kind": "accepted", "accepted_at": AT + 1, "destination": HANDSET, "text": "later"},
        {"kind": "receipt", "at": AT, "destination": "07700900123"},
        {"kind": "receipt", "at": AT + 1, "destination": HANDSET},
    ]
    batches = erase(pa.RecordBatch.from_pylist(rows, WITH_DAY), Eraser([ORDER]), "7700900123")
    assert [(row["destination"], row["text"]) for batch in batches for row in batch.to_pylist()] == [
        (STAND_IN, None), (OTHER, f"call {STAND_IN}"), (HANDSET, "later"), (STAND_IN, None), ("", None),
    ]  # fmt: skip
