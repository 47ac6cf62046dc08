"""librdkafka answers -1 for a request that a dropped connection lost. Read as an offset, that would hide all lag."""

from types import SimpleNamespace
from unittest import mock

import pytest
from confluent_kafka import KafkaException

from gateway.kafka.blocking import Kafka


def answering(*offsets):
    """A client whose brokers give these offsets to successive requests."""
    answers = iter(offsets)

    def list_offsets(wanted, request_timeout):
        result = SimpleNamespace(offset=next(answers))
        return dict.fromkeys(wanted, SimpleNamespace(result=lambda: result))

    with mock.patch("gateway.kafka.clients.admin", return_value=mock.Mock(list_offsets=list_offsets)):
        return Kafka(SimpleNamespace(kafka={}, topic_prefix="", topic_settings={}))


@pytest.mark.parametrize("at", ["earliest", "latest"])
def test_a_lost_request_is_made_again_until_the_timeout(at):
    assert answering(-1, 7).offsets([("topic", 0)], at, 60) == {("topic", 0): 7}
    with pytest.raises(KafkaException, match="did not answer"):
        answering(-1).offsets([("topic", 0)], at, -1)
