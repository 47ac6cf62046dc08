import pytest

from gateway.cluster.signals import About, Heartbeat, Pace
from gateway.kafka.topics import Topics
from gateway.model.records import MessageSummary, encode
from gateway.providers.pace_meter import PaceMeter
from gateway.queues.checkpoints import StoredCheckpoints
from gateway.queues.subqueues import SubqueueCheckpoint
from gateway.tracking.correlation import MessageHistory
from gateway.tracking.outlook import QueuePicture, queued_wait
from gateway.tracking.waits import stored_wait
from tests.unit.builders import NOW_MS, config, message

UNIT = "provider/acme/0/1"


def wait_after(*events, **fields):
    history = MessageHistory(MessageSummary.of(message()), steps=[(NOW_MS, event, "h1") for event in events], **fields)
    return stored_wait(history, is_reply=False, parts=0)


def test_the_store_alone_tells_most_waits():
    assert stored_wait(None, is_reply=False, parts=3).cause == "part"
    assert stored_wait(None, is_reply=True, parts=0).cause == "customer"
    assert wait_after("scheduled", status="scheduled", due_at=NOW_MS).until == "2026-01-01T12:00:00.000Z"
    assert wait_after("on hold", "rerouted").hold == "h1"
    assert wait_after("on hold", "released").cause == "provider"
    assert wait_after("waiting").cause == "throttle"
    assert wait_after("on hold", "submitted", status="sent").cause == "receipt"
    assert wait_after("on hold", status="cancelled") is None


def picture(state="bound", pace=None, others=0, key=b"clinic"):
    stored = StoredCheckpoints()
    stored.add(b"supplier-outgoing.acme.bulk/0#%b@1" % key, encode(SubqueueCheckpoint(unread=1000, oldest_at=NOW_MS)))
    about = About(depths={UNIT: 1000 + others}, paces={UNIT: pace or Pace(10)})
    beat = Heartbeat("one", "one:a", 0, 0, "ready", {UNIT: state, "provider/idle/0/1": "bound"}, about)
    return QueuePicture(config(queue_partitions={"acme": 1, "idle": 1}), Topics(), [beat], stored)


@pytest.mark.parametrize(
    ("seen", "cause", "seconds", "words"),
    [
        (picture(), "provider", 50, "queued for acme"),
        (picture(key=b"clinic/late"), "provider", 50, "queued for acme"),
        (picture(others=100), "provider", 60, "queued for acme"),
        (picture(others=90_000), "provider", 100, "queued for acme"),
        (picture(pace=Pace(2, is_throttled=True)), "throttle", 250, "throttling"),
        (picture("down: smsc.example refused"), "provider", None, "not connected"),
        (picture("disabled"), "provider", None, "disabled"),
    ],
)
def test_a_queued_message_is_found_at_the_provider_that_has_its_customers_backlog(seen, cause, seconds, words):
    waiting = queued_wait(seen.backlog_of("clinic", NOW_MS, ["idle"]), 499, 0, None)
    assert (waiting.provider, waiting.cause, waiting.seconds) == ("acme", cause, seconds)
    assert waiting.detail.endswith(words)


def test_a_message_from_before_the_backlog_is_not_placed_in_it():
    backlog = picture().backlog_of("clinic", NOW_MS - 1, ["idle"])
    assert (backlog.provider, backlog.depth) == ("idle", 0)
    assert queued_wait(backlog, 0, 5000, None).cause == "router"


def test_the_pace_leaves_out_the_idle_time_before_a_burst_and_falls_to_zero_in_a_stall():
    meter, rates = PaceMeter(), []
    for second, count in enumerate([0, 0, 0, 20, 40, *[40] * 6]):
        meter.note(second, count)
        rates.append(meter.rate)
    assert (rates[3], rates[4], rates[-1]) == (20, 20, 0)
