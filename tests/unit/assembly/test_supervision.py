import json
from types import SimpleNamespace

from confluent_kafka import KafkaException

from spark_apps.driver.supervision import Supervised

PARTITION = "fragments", 0


def test_a_query_keeps_up_while_it_has_read_what_had_come_two_checks_before():
    def check(read_to, end):
        def end_offsets(*_):
            if end is None:
                raise KafkaException
            return {PARTITION: end}

        progress = {"batchId": read_to, "sources": [{"endOffset": {"fragments": {"0": read_to}}}]}
        query.lastProgress, kafka.end_offsets = SimpleNamespace(json=json.dumps(progress)), end_offsets
        supervised.check()
        return supervised.keeps_up

    query, kafka = SimpleNamespace(isActive=True), SimpleNamespace()
    supervised = Supervised("assembly", lambda: query, kafka)
    assert not check(read_to=0, end=10)  # nothing is known yet
    assert check(read_to=10, end=500)
    assert check(read_to=10, end=600)
    assert not check(read_to=499, end=600)
    assert check(read_to=600, end=600)
    assert not check(read_to=600, end=None)
