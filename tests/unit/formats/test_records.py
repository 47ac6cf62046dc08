"""Every later release must read what this one wrote, and during an upgrade this one reads its successor's."""

import pytest
from msgspec import Struct, msgpack

from gateway.billing import records as billing
from gateway.cluster import signals
from gateway.delivery import relay_records
from gateway.kafka.topics import Topics
from gateway.model import activity, records, traces
from gateway.model.ids import keyed_id
from gateway.model.outcomes import ERROR_NUMBERS
from gateway.model.records import UNREADABLE, decode_message, encode
from gateway.queues import backlog, subqueues
from gateway.queues.checkpoints import key
from gateway.routing.return_path import Way, delivery_record, events_partition
from gateway.tracking import correlation, matching, store_requests
from tests.unit.builders import config
from tests.unit.formats.golden import GOLDEN
from tests.unit.formats.samples import FRAGMENT, PLAIN_MESSAGE, SAMPLES


def extends(new, old):
    """Whether `new` is `old`, but for fields added at the end of arrays or to maps."""
    if isinstance(old, list):
        return isinstance(new, list) and len(new) >= len(old) and all(map(extends, new, old))
    if isinstance(old, dict):
        return isinstance(new, dict) and all(name in new and extends(new[name], old[name]) for name in old)
    return new == old


@pytest.mark.parametrize("tag", SAMPLES)
def test_what_an_earlier_release_wrote_is_read_with_the_same_meaning(tag):
    decode, value = SAMPLES[tag]
    assert decode(GOLDEN[tag]) == value


@pytest.mark.parametrize("tag", SAMPLES)
def test_what_we_write_only_adds_to_what_an_earlier_release_reads(tag):
    assert extends(msgpack.decode(encode(SAMPLES[tag][1])), msgpack.decode(GOLDEN[tag]))


@pytest.mark.parametrize("tag", SAMPLES)
def test_a_field_from_a_later_release_is_ignored(tag):
    decode, value = SAMPLES[tag]
    fields = msgpack.decode(encode(value))
    assert decode(encode([*fields, "new"] if isinstance(fields, list) else fields | {"new": 1})) == value


@pytest.mark.parametrize("tag", SAMPLES)
def test_another_version_is_unreadable_and_never_misread(tag):
    with pytest.raises(UNREADABLE):
        SAMPLES[tag][0](GOLDEN[tag].replace(tag.encode(), tag[:-1].encode() + b"9", 1))


def test_a_message_may_stop_after_its_required_fields():
    required = ["m1", "clinic", "Clinic", "447700900123", [[["m1"], b"hi"]], 1_767_268_800_000, 1_767_268_800_001]
    assert decode_message(encode(["message/1", *required])) == PLAIN_MESSAGE


def test_every_versioned_record_has_golden_bytes():
    names = [
        value
        for module in (
            records,
            billing,
            traces,
            activity,
            signals,
            backlog,
            subqueues,
            relay_records,
            correlation,
            matching,
            store_requests,
        )
        for value in vars(module).values()
    ]
    tags = {kind.__struct_config__.tag for kind in names if isinstance(kind, type(Struct)) and kind is not Struct}
    assert {tag for tag in tags if tag and "/" in tag} == set(SAMPLES)


def test_keys_that_releases_must_agree_on_do_not_change():
    assert keyed_id("clinic", b"order-1", None) == "ka6046ad7fb39eb5cb03e6cd18810bac"
    assert FRAGMENT.key.split("\0") == ["clinic", "Clinic", "447700900123", "2a", "3"]
    assert key("queue/0", 12) == b"queue/0@12"
    assert events_partition("acme", 256) == 62
    shared = delivery_record(Topics(), config(format=2, hashed_partitions=256), "acme", Way.WEBHOOK, PLAIN_MESSAGE)
    assert (*shared[:2], shared[3]) == ("customer-deliveries", 62, b"acme/webhook")


def test_the_error_numbers_that_customers_see_are_only_added_to():
    assert list(ERROR_NUMBERS)[1:18] == [
        "unknown_subscriber", "absent_subscriber", "handset_error", "barred", "filtered", "network_error",
        "invalid_destination", "invalid_sender", "invalid_message", "provider_refused", "retries_exhausted",
        "no_route", "validity_expired", "incomplete", "no_answer", "no_receipt", "other",
    ]  # fmt: skip
