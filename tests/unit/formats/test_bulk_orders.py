"""Every later release must read the orders that this one stored."""

import pytest
from msgspec import msgpack

from gateway.model import bulk_orders
from gateway.model.bulk_orders import BulkCancellation, Hold, HoldRelease, Replaying, Resending
from gateway.model.held import Held
from gateway.model.records import encode
from gateway.model.selections import Selection
from gateway.model.stops import decode_stop
from tests.unit.formats.test_records import extends

SELECTION = Selection(
    until_ms=9, since_ms=1, customer="shop", generation=2, sender="Shop", prefix="44", country="GB",
    traffic_class="bulk", number="447", provider="acme", batch="b1",
)  # fmt: skip
WHO = {"id": "o1", "selection": SELECTION, "at": 3, "author": "ana", "reason": "why"}
ORDERS = [
    BulkCancellation(**WHO),
    Hold(**WHO, releases=(HoldRelease(SELECTION, 4, "bo"), HoldRelease(None, 5, "cy"))),
    Resending(**WHO, count=6),
    Replaying(**WHO | {"selection": Selection()}, count=6),
    bulk_orders.Testing(**WHO | {"selection": Selection(customer="shop")}, count=1),
]
GOLDEN = {
    "bulk-cancellation/1": bytes.fromhex(
        "96b362756c6b2d63616e63656c6c6174696f6e2f31a26f319b0901a473686f7002a453686f70a23434a24742a462756c6ba33434"
        "37a461636d65a2623103a3616e61a3776879"
    ),
    "hold/1": bytes.fromhex(
        "97a6686f6c642f31a26f319b0901a473686f7002a453686f70a23434a24742a462756c6ba3343437a461636d65a2623103a3616e"
        "61a377687992939b0901a473686f7002a453686f70a23434a24742a462756c6ba3343437a461636d65a2623104a2626f93c005a2"
        "6379"
    ),
    "resending/1": bytes.fromhex(
        "97ab726573656e64696e672f31a26f319b0901a473686f7002a453686f70a23434a24742a462756c6ba3343437a461636d65a262"
        "3103a3616e61a377687906"
    ),
    "replaying/1": bytes.fromhex(
        "97ab7265706c6179696e672f31a26f319bcf400000000000000000a000a0a0a0c0a0a0a003a3616e61a377687906"
    ),
    "testing/1": bytes.fromhex(
        "97a974657374696e672f31a26f319bcf400000000000000000a473686f7000a0a0a0c0a0a0a003a3616e61a377687901"
    ),
}


@pytest.mark.parametrize("order", ORDERS, ids=list(GOLDEN))
def test_an_order_keeps_its_meaning_and_only_gains_fields(order):
    golden = GOLDEN[order.__struct_config__.tag]
    assert decode_stop(golden) == order
    assert extends(msgpack.decode(encode(order)), msgpack.decode(golden))


def test_a_held_message_keeps_its_mark():
    assert msgpack.decode(encode(Held(hold="h1", provider="acme", may_have_left=True)))[:3] == ["h1", "acme", True]
