"""An operator's topic settings, as creation, provisioning and the check for drift see them."""

import pytest

from gateway.audit.drift import Drift, compare
from gateway.audit.provisioning import why_left
from gateway.kafka.topics import Topics, new_topic
from gateway.model.errors import OperatorError
from gateway.runtime.settings import load_settings
from tests.unit.builders import config, customer, provider

CONFIG = config(customer(), provider(), partitions=2, queue_partitions={"acme": 1})
OVERRIDES = '{"max.message.bytes": 8388608, "min.insync.replicas": null, "preallocate": false, "flush.ms": "5"}'


def test_every_topic_is_made_with_the_overrides(monkeypatch):
    monkeypatch.setenv("HELIOGRAPH_TOPIC_SETTINGS", OVERRIDES)
    names = ("max.message.bytes", "min.insync.replicas", "preallocate", "flush.ms")
    specs = Topics("", load_settings().topic_settings).needed(CONFIG)
    assert {tuple(map(new_topic(spec, 3).config.get, names)) for spec in specs} == {("8388608", None, "false", "5")}


def test_drift_is_measured_from_the_overrides():
    spec = Topics("", {"max.message.bytes": 8388608, "segment.ms": None, "min.cleanable.dirty.ratio": 1}).prices_spec()
    found = {"max.message.bytes": "8388608", "segment.ms": "1", "min.cleanable.dirty.ratio": "1.0"}
    assert compare(spec, [3], found, 3) == []
    assert compare(spec, [3], found | {"max.message.bytes": "16000000"}, 3) == [
        Drift(spec.name, "max.message.bytes", "8388608", "16000000")
    ]


def test_provisioning_applies_no_override_that_would_delete_records():
    assert why_left(Drift("topic", "retention.bytes", "1000", "-1")) == "shortening it would delete records"
    assert why_left(Drift("topic", "retention.bytes", "-1", "1000")) is None


@pytest.mark.parametrize(
    "overrides",
    [
        {"cleanup.policy": "delete"},
        {"message.timestamp.type": None},
        {"retention.ms": 1},
        {"max.message.bytes": 1000},
        {"max.message.bytes": "8 MiB"},
    ],
)
def test_what_the_guarantees_rest_on_cannot_be_overridden(overrides):
    with pytest.raises(OperatorError, match=f"HELIOGRAPH_TOPIC_SETTINGS.* {next(iter(overrides))}"):
        Topics("", overrides)
