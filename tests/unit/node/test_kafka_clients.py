"""An operator's settings for Kafka's client, beside ours. With no broker named, it connects to nothing."""

from contextlib import closing

import pytest

from gateway.kafka import clients
from gateway.model.errors import OperatorError


@pytest.mark.parametrize("largest", ["1000", "8388608"])
def test_a_consumer_takes_the_operators_largest_record(largest):
    with closing(clients.consumer({"message.max.bytes": largest}, "group")) as consumer:
        assert consumer.assignment() == []


def test_a_largest_record_that_is_no_number_is_named():
    with pytest.raises(OperatorError, match=r"message\.max\.bytes"):
        clients.consumer({"message.max.bytes": "big"}, "group")
