"""One value of each versioned record. Neighbouring fields differ, so that a swap cannot go unseen."""

from gateway.billing import records as b
from gateway.cluster.signals import (
    About,
    Deployment,
    Drain,
    Heartbeat,
    SparkApp,
    SparkBeat,
    decode_signal,
    decode_spark_beat,
)
from gateway.delivery.relay_records import Address, RelayAnswer, RelayRecall, RelayRequest, decode_relay
from gateway.model import records as r
from gateway.model.activity import ActivityRequest, NodeActivity, Occurrence, OpenBind, decode_node_activity
from gateway.model.traces import Frame, Frames, Peer, TraceRequest, decode_frames
from gateway.queues.backlog import Checkpoint, Progress, decode_checkpoint
from gateway.queues.subqueues import Span, SubqueueCheckpoint, decode_subqueue
from gateway.text.rendering import Style
from gateway.text.udh import Concatenation
from gateway.tracking.correlation import MessageHistory, OutboxReceipt, decode_history
from gateway.tracking.evidence import Closing, Use
from gateway.tracking.matching import Held, Orphan, ProviderId, decode_orphan, decode_provider_id
from gateway.tracking.store_requests import OutboxEntry, decode_outbox_entry

AT = 1_767_268_800_000

ADDRESSED = {"id": "m1", "customer": "clinic", "source": "Clinic", "destination": "447700900123"}
TIMED = {"accepted_at": AT, "expires_at": AT + 1}
PLAIN_MESSAGE = r.Message(**ADDRESSED, **TIMED, parts=(r.Part(ids=("m1",), data=b"hi"),))
MESSAGE = r.Message(
    **ADDRESSED, **TIMED, parts=(r.Part(ids=("m1", "m2"), data=b"\0h", elements=b"\x24\x01\x01"),), coding=8,
    segments=7, source_ton=5, source_npi=9, destination_ton=1, destination_npi=6, receipt=2, traffic_class="bulk",
    over_http=True, callback="https://c.example", message_class=0, protocol_id=64, priority=3, reply_path=False,
    service_type="CMT", scheduled_at=AT + 2, explicit_validity=True, tlvs=((0x1400, b"v"),), provider="acme",
    refused_by=("other",), stamp=r.Stamp(source="router0.1@2", number=99),
)  # fmt: skip
SUMMARY = r.MessageSummary(
    **ADDRESSED, **TIMED, ids=("m1", "m2"), receipt=2, over_http=True, callback="https://c.example"
)
REPORTED = r.Reported(at=AT, account="shared", key="26", status="undelivered", error="barred", original="err:013")
EVENTS = [
    r.Submitted(
        summary=SUMMARY, at=AT, provider="acme", account="shared", provider_id="1a", key="26", segment=1, segments=3,
        decisive=-1,
    ),
    REPORTED,
    r.Ended(summary=SUMMARY, at=AT, status="rejected", error="no_route", detail="why", provider="acme"),
    r.Noted(summary=SUMMARY, at=AT, event="rerouted", detail="why"),
]  # fmt: skip
CUSTOMER_RECEIPT = r.CustomerReceipt(
    id="m1", source="Clinic", destination="447700900123", status="expired", error="incomplete", detail="why",
    accepted_at=AT, done_at=AT + 1, callback="https://c.example", stamp=r.Stamp(source="tracker0", number=5),
)  # fmt: skip
DEAD_LETTER = r.DeadLetter(topic="queue", partition=1, offset=2, value=b"\xc1", reason="why", at=AT)
FRAGMENT = r.Fragment(
    message=PLAIN_MESSAGE, place=Concatenation(reference="2a", total=3, number=2), timeout_ms=60_000, max_open=100
)
PROGRESS = Progress(accepted=[0, 2], resends=1, style=Style(alphabet=3, concatenation="sar", packed=True), reference=42)
CHECKPOINT = Checkpoint(frontier=9, open={4: None, 7: PROGRESS}, marks={"router0.1@2": (99, AT)}, rewind=3, at=AT)
HISTORY = MessageHistory(
    summary=SUMMARY, status="undelivered", error="barred", detail="why", provider="acme", partition=4, segments=2,
    decisive=1, sent=[0, 1], delivered=[0], steps=[(AT, "receipt", "why")], done_at=AT + 1,
)  # fmt: skip
USE = Use(
    key="0A", message_id="m1", segment=2, source="Clinic", destination="447700900123", **TIMED, answered_at=AT + 2,
    closing=Closing(at=AT + 3, key="a", recipient="07700900123", submitted_at=AT + 4, digest=5), given_up=True,
)  # fmt: skip
PROVIDER_ID = ProviderId(uses=[USE], held=[Held(receipt=REPORTED, reviewed=True)], crowded_until=AT + 6)
OUTBOX_ENTRY = OutboxEntry(
    receipts=[OutboxReceipt(customer="clinic", over_http=True, receipt=CUSTOMER_RECEIPT)], dead_letters=[DEAD_LETTER]
)
ABOUT = About(
    host="one.example", pid=41, smpp="127.0.0.1:2775", http="127.0.0.1:2776", config_version=2, problems=["why"],
    binds={"clinic": 1}, receivers=["clinic"], spent={"clinic": 500}, depths={"queue": 7},
)  # fmt: skip
HEARTBEAT = Heartbeat(
    node="one", instance="one:ab", sequence=3, joined=12, phase="ready", holds={"provider/acme/0/1": "bound"},
    about=ABOUT, rebalancer=True,
)  # fmt: skip
SPARK_APP = SparkApp(app="assembly", state="running", batch=4, lag=5, rate=6.5, stalled_s=7.5, error="why")
SUBQUEUE = SubqueueCheckpoint(
    seen_to=90, frontier=9, open={4: None, 7: PROGRESS}, spans=[Span(start=8, end=90, first_at=AT + 1, closed=True)],
    unread=3, oldest_at=AT, finished=5,
)  # fmt: skip
ORIGIN, TARGET = Address(instance="one:ab", term=12), Address(instance="two:cd", term=13)

# tag -> (its reader, its value)
FRAME = Frame(
    at_us=5, protocol="smpp", client=("::1", 9), server=("::1", 2775), from_client=True, sent=True, data=b"pdu"
)

OWNED = {"customer": "clinic", "generation": 1}
TOP_UP = b.TopUp(**OWNED, amount=2, currency="EUR", reference="bank 17", author="finance", at=AT)
PAID_FOR = {"message_id": "m1", "accepted_at": AT + 1, "destination": "447700900123", "segments": 3, "currency": "EUR"}
REFUND = b.Refund(**OWNED, **PAID_FOR, amount=2, charge=4, reason="no_route", at=AT, stamp=r.Stamp("events0", 5))
ENTRY = b.Entry(**PAID_FOR, number=4, kind="charge", at=AT, amount=-2, balance=5, reference="why", author="finance")
ACCOUNT = b.Account(
    next_offset=1, entries=2, at=AT, purses={"EUR": b.Purse(topped_up=3, charged=4, refunded=5)},
    today=b.Usage(messages=6, money=7), today_by_country={"GB": b.Usage(messages=8, money=9)},
)  # fmt: skip

SAMPLES = {
    "top-up/1": (b.decode_account_record, TOP_UP),
    "refund/1": (b.decode_account_record, REFUND),
    "entries/1": (b.decode_entries, b.Entries(**OWNED, entries=[ENTRY])),
    "account/1": (b.decode_account, ACCOUNT),
    "reference/1": (b.decode_reference, b.Reference(offset=7, top_up=TOP_UP)),
    "message/1": (r.decode_message, MESSAGE),
    "fragment/1": (r.decode_fragment, FRAGMENT),
    "tick/1": (r.decode_fragment, r.Tick()),
    "events/1": (r.decode_events, r.Events(events=EVENTS)),
    "notice/1": (r.decode_delivery, CUSTOMER_RECEIPT),
    "dead-letter/1": (r.decode_dead_letter, DEAD_LETTER),
    "checkpoint/1": (decode_checkpoint, CHECKPOINT),
    "subqueue/1": (decode_subqueue, SUBQUEUE),
    "relay-request/1": (
        decode_relay,
        RelayRequest(origin=ORIGIN, target=TARGET, channel=1, customer="clinic", pdus=[(2, b"pdu")]),
    ),
    "relay-recall/1": (decode_relay, RelayRecall(origin=ORIGIN, channel=1, customer="clinic")),
    "relay-answer/1": (decode_relay, RelayAnswer(channel=1, statuses=[(2, 0x64), (3, -1)])),
    "trail/1": (decode_history, HISTORY),
    "orphan/1": (decode_orphan, Orphan(partition=4, receipts=[REPORTED])),
    "provider-id/1": (decode_provider_id, PROVIDER_ID),
    "parcel/1": (decode_outbox_entry, OUTBOX_ENTRY),
    "heartbeat/1": (decode_signal, HEARTBEAT),
    "spark/1": (decode_spark_beat, SparkBeat(instance="one:ab", host="one.example", pid=42, apps=[SPARK_APP])),
    "activity-request/1": (decode_signal, ActivityRequest(id="a", peer=Peer("customer", "clinic"))),
    "activity/1": (
        decode_node_activity,
        NodeActivity(
            "a",
            "n",
            [OpenBind(node="n", address="::1", kind="receiver")],
            [Occurrence(topic="login", code="c", count=1, first_at=2, last_at=3, detail="d")],
        ),
    ),
    "trace-request/1": (
        decode_signal,
        TraceRequest(id="a", peer=Peer("provider", "acme"), keep_text=False, max_bytes=9),
    ),
    "trace/1": (decode_frames, Frames(id="a", node="one", frames=[FRAME], skipped=2)),
    "drain/1": (decode_signal, Drain(instance="one:ab")),
    "deployment/1": (decode_signal, Deployment(author="one:ab", term=12, owners={"provider/acme/0/1": "two:cd"})),
}
