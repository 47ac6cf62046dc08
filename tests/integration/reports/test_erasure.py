from decimal import Decimal

from msgspec.structs import replace

from gateway.kafka.erasure_topic import ErasureTopic
from gateway.model.records import Events
from gateway.operations import erasure
from gateway.reports.figures import DAY_MS, day_of
from gateway.runtime.clock import wall_ms
from spark_apps.archive import query as archive
from tests.integration.reports.pipeline import NOW, accepted
from tests.unit.price_lists import replace_prices
from tests.unit.reports.events import receipt, submitted

ERASED, OTHER = "447400123456", "447400123457"


def test_an_erased_number_leaves_the_archive_and_the_report_stays_the_same(pipeline):
    def traffic(name, at):
        """The provider gives both messages one id, so only the recipient tells their receipts apart."""
        messages = [accepted(f"{name}-{number[-1]}", at, destination=number) for number in (ERASED, OTHER)]
        submits = [submitted(message, name) for message in messages]
        told = zip(submits, ("delivered", "undelivered"), strict=True)
        receipts = [replace(receipt(s, status), recipient=f"0{s.summary.destination[2:]}") for s, status in told]
        pipeline.write(pipeline.topics.messages, messages)
        pipeline.write(pipeline.topics.events, [Events([*submits, *receipts])])

    replace_prices(pipeline.registry, "acme", {"44": Decimal("0.1"), "4474001": Decimal("0.2")})
    traffic("archived", NOW - DAY_MS)
    pipeline.run_archive()
    # The price applies only from now, and midnight may have passed since NOW was read.
    traffic("unwritten", priced_at := wall_ms())
    before = pipeline.report(last=day_of(priced_at))
    assert sum(row.cost for row in before.usage) == Decimal("0.4")

    order = erasure.prepare(pipeline.database, ERASED, None, "the test")
    with pipeline.archive.reading():
        assert erasure.erase(pipeline.kafka, pipeline.database, order).messages == 2
        query = archive.start(pipeline.spark, pipeline.settings, str(pipeline.settings.home / "checkpoint"))
        assert not erasure.await_archive(pipeline.kafka, order, 0)
    try:
        query.processAllAvailable()
        assert erasure.await_archive(pipeline.kafka, order, 120)
    finally:
        query.stop()
    rows = pipeline.archived()
    assert (len(rows), ERASED[2:] in str(rows), str(rows).count(OTHER[2:])) == (12, False, 6)
    assert ErasureTopic(pipeline.kafka).refresh().archived[order.id].files == 1
    assert replace(pipeline.report(last=day_of(priced_at)), as_of=0) == replace(before, as_of=0)
