import pytest

from gateway.kafka import topics
from gateway.registry import store
from gateway.runtime.settings import Settings
from tests.unit.registry.memory_kafka import MemoryKafka


@pytest.fixture
def kafka(monkeypatch):
    kafka = MemoryKafka()
    monkeypatch.setattr(store, "Kafka", lambda settings: kafka)
    monkeypatch.setattr(topics, "ensure", lambda *arguments, **options: None)
    return kafka


@pytest.fixture
def registry(kafka, tmp_path):
    return store.Registry(Settings(home=tmp_path, secret_key="k" * 32))
