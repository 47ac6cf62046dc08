"""`heliograph send` as a way in. The command itself meets a real platform in the integration tests."""

from types import SimpleNamespace

import pytest

from gateway.ingress.http.bodies import Submit
from gateway.kafka.topics import Topics
from gateway.model.errors import OperatorError
from gateway.model.records import NO_RECEIPT, decode_message
from gateway.operations import messages
from gateway.runtime.settings import Settings
from tests.unit.builders import HANDSET, HOUR_MS, config, customer, provider, route


@pytest.fixture
def written():
    return []


@pytest.fixture
def send(monkeypatch, written):
    clinic = customer(max_segments=5, rate=1, traffic_class="bulk", webhook="https://clinic.example/r")
    published = config(clinic, customer("closed", enabled=False), provider(), route(prefix="44"), partitions=2)
    monkeypatch.setattr(messages, "published_config", lambda _: published)

    def send(name="clinic", **fields):
        submit = Submit(**{"source": "Clinic", "to": HANDSET, "text": "hello"} | fields)
        kafka = SimpleNamespace(
            topics=Topics(), read_batches=lambda _: (), partition_count=lambda _: 0, write=written.extend
        )
        return messages.send(Settings(default_validity_hours=2), kafka, name, submit)

    return send


def test_it_takes_the_defaults_passes_the_rate_and_asks_for_no_receipt(send, written):
    sent = [send(text="a" * 700) for _ in range(3)]
    assert [(topic, decode_message(value)) for topic, _, value, _ in written] == [(Topics().messages, m) for m in sent]
    assert {(m.segments, m.traffic_class, m.expires_at - m.accepted_at, m.receipt) for m in sent} == {
        (5, "bulk", 2 * HOUR_MS, NO_RECEIPT)
    }


@pytest.mark.parametrize(
    ("fields", "beginning"),
    [
        ({"name": None}, "Say whose message it is with --customer"),
        ({"name": "clinik"}, "There is no customer clinik; did you mean clinic?"),
        ({"name": "closed"}, "closed is disabled. Set `enabled: true` for it, or choose another --customer."),
        ({"to": "07700 900123"}, "`to` is not usable: it looks national"),
        ({"source": "The Riverside Clinic"}, "`from` must be a number, or a name of up to 11 plain characters."),
        ({"source": None}, "clinic has no default_sender. Give it one, or say who this is from with --from."),
        ({"to": "\u0301" * 40_000 + "\u0316" * 40_000}, "`to` is not usable: it is longer than"),
        ({"to": "45100"}, "`to` is not usable: no route takes the short code 45100"),
        ({"tlvs": {"0x0424": "a"}}, "`tlvs` is not usable: 0x0424 carries the message"),
        ({"text": ""}, "`text` is empty."),
        ({"text": "a" * 1000}, "`text` needs 7 segments; the limit is 5."),
        ({"text": "a" * 40_000}, "`text` is too long: the message needs more than 255 segments."),
        ({"to": "+33612345678"}, "No route matches +33612345678. Add one with `heliograph apply FILE`."),
    ],
)
def test_a_refusal_says_what_to_mend_and_stores_nothing(send, written, fields, beginning):
    with pytest.raises(OperatorError) as refusal:
        send(**fields)
    assert (str(refusal.value)[: len(beginning)], written) == (beginning, [])
