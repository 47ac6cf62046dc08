import json
import zlib
from decimal import Decimal

import pytest

from gateway.model.config import Retired
from gateway.model.prices import CHUNK_PRICES, PriceChunk, decode_chunk, encode_chunk
from gateway.registry.config_record import Superseded, config_record, config_records, decode_config
from gateway.registry.price_rules import detach_prices
from tests.unit.builders import NOW_MS, config, customer, provider, route
from tests.unit.formats.golden import GOLDEN
from tests.unit.formats.golden_config import GOLDEN as GOLDEN_2

CONFIG = config(
    customer(password="hash", rate=5, numbers=["60123"], country="GB", webhook="https://c.example", tlvs=[0x1400]),
    customer("bank", password="hash"),
    provider(password="token", binds=2, receipt_ids="hex-to-decimal", errors={"001": "barred"}, prices={"44": "0.035"}),
    route(prefix="44", weights={"acme": 1}),
    version=7,
    partitions=8,
    hashed_partitions=6,
    key_fingerprint="ab",
    queue_partitions={"acme": 3},
    retired={"old": Retired(binds=1, at=NOW_MS)},
)


def with_edit(edit):
    fields = json.loads(zlib.decompress(GOLDEN["config/1"]))
    edit(fields)
    return zlib.compress(json.dumps(fields).encode())


def test_what_an_earlier_release_published_is_read_with_the_same_meaning():
    assert decode_config(GOLDEN["config/1"]) == CONFIG


def test_what_we_publish_is_read_back_under_its_versioned_key():
    _, _, value, key = config_record("gateway-config", CONFIG)
    assert (key, decode_config(value)) == (b"config/1", CONFIG)


def test_defaults_are_part_of_the_format_because_the_record_leaves_them_out():
    stored = decode_config(GOLDEN["config/1"])
    bank, acme = stored.customers["bank"], stored.providers["acme"]
    assert (bank.enabled, bank.rate, bank.alphabet, bank.packed, bank.concatenation) == (
        True,
        None,
        "gsm",
        False,
        "udh",
    )
    assert (bank.max_binds, bank.max_segments, bank.traffic_class, bank.deliver_by) == (None, 255, "normal", "auto")
    assert (acme.window, acme.bind_type, acme.tls, acme.validity) == (10, "transceiver", False, "absolute")
    assert (acme.unanswered, acme.max_resends, acme.receipts) == ("resend", 2, "all")


def test_a_key_from_a_later_release_is_ignored():
    assert decode_config(with_edit(lambda fields: fields["providers"]["acme"].update(new=1))) == CONFIG


@pytest.mark.parametrize("value", [b"", b"{}", with_edit(lambda fields: fields.update(format=99))], ids=range(3))
def test_junk_or_another_format_is_unreadable(value):
    with pytest.raises(ValueError, match=r"decompressing|format"):
        decode_config(value)


def test_format_2_names_its_price_lists_by_a_digest_that_never_changes():
    detached, lists = detach_prices(CONFIG.model_copy(update={"format": 2}), 7)
    assert (decode_config(GOLDEN_2["config/2"]), lists) == (detached, {"acme": {"44": Decimal("0.035")}})
    (_, _, empty, old_key), (_, _, value, key) = config_records("gateway-config", detached)
    assert (old_key, key, decode_config(value)) == (b"config/1", b"config/2", detached)
    for superseded in (empty, GOLDEN_2["config/1, superseded"]):
        with pytest.raises(Superseded):
            decode_config(superseded)


def test_a_chunk_of_prices_is_read_with_the_same_meaning():
    chunk = PriceChunk(prefixes=["33", "44"], prices=["0.10", "0.035"])
    assert decode_chunk(GOLDEN_2["prices/1"]) == decode_chunk(encode_chunk(chunk)) == chunk
    assert CHUNK_PRICES == 20_000
    with pytest.raises(ValueError, match="prices/9"):
        decode_chunk(zlib.compress(zlib.decompress(GOLDEN_2["prices/1"]).replace(b"prices/1", b"prices/9")))
