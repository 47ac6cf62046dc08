"""A provider that will not take some recipients, or none, on a simulated clock."""

import math
from collections import Counter

import pytest

from gateway.model.records import Ended, Noted
from gateway.providers.smpp.submits import read_answer
from gateway.providers.submitter import Submitter
from gateway.queues.backlog import MAX_OPEN, Backlog
from gateway.smpp.constants import Status
from tests.unit.builders import NOW_MS, message, provider
from tests.unit.queues.fair_log import FairLog

FAILURES = [Status.THROTTLED, Status.QUEUE_FULL, Status.SYSTEM_ERROR]


def to(kind, count, recipients=math.inf, **fields):
    """Messages whose ids, and whose recipients, begin with `kind`."""
    return [message(f"{kind}{n}", destination=f"{kind}{n % recipients}", **fields) for n in range(count)]


class Link:
    """A submitter with its normal and held queues. `status` is the provider: (message, now) -> command_status."""

    def __init__(self, status, round_trip_s=0.02, **settings):  # so a window of 10 carries 500 a second
        self.status, self.now, self._round_trip_s = status, 0.0, round_trip_s
        self.queue, self.held = FairLog("normal"), FairLog("held")
        self.backlog = Backlog([self.queue.owner, self.held.owner])
        settings = provider(**{"max_tries": 1000} | settings)
        self.submitter = Submitter(
            self.backlog, settings, 0, 0, lambda _: lambda *_: [b""], lambda *_: False, self.hold
        )
        self.tried, self.accepted_at = [], {}

    def hold(self, job):
        if job.queue.topic == "normal":
            self.held.append([job.item])
            job.queue.finish(job)
        return job.finished

    def run(self, seconds, items=(), until_accepted=math.inf):
        """Returns how long it ran."""
        self.queue.append(items)
        start, again_at = self.now, self.now
        while self.now < start + seconds and len(self.accepted_at) < until_accepted:
            busy = [self._read(queue) for queue in (self.queue, self.held)]
            now_ms = NOW_MS + int(1000 * self.now)
            attempts, again_at = self.submitter.launch(self.now, now_ms)
            if attempts:
                self.now += self._round_trip_s
            else:
                self.now = max(self.now + 0.001, min(again_at or math.inf, self.now + (0.03 if any(busy) else 0.25)))
            for attempt in attempts:
                item = attempt.job.item
                self.tried.append(item.id)
                if not (status := self.status(item, self.now)):
                    assert self.accepted_at.setdefault(item.id, self.now) == self.now
                self.submitter.answered(attempt, read_answer(self.submitter.provider, status, "id"), self.now, now_ms)
        return self.now - start

    def _read(self, queue):
        if queue.owner.records:
            queue.checkpoint()
        queue.read_ahead(self.now - queue.now)
        return queue.refill() or bool(queue.owner.records)


def refuses_bad(status):
    return lambda item, now: status if item.destination.startswith("bad") else 0


def limited(rate, burst):
    """A provider with a token bucket, or with no burst one that counts in each whole second."""
    state = {"tokens": 0, "at": -1}

    def status(item, now):
        refill = (now - state["at"]) * rate if burst else rate * (int(now) != int(state["at"]))
        state.update(tokens=min(burst or rate, state["tokens"] + refill), at=now)
        if state["tokens"] < 1:
            return Status.THROTTLED
        state["tokens"] -= 1
        return 0

    return status


@pytest.mark.parametrize("status", FAILURES)
@pytest.mark.parametrize(
    ("count", "recipients", "within_s"), [(1, 1, 0.5), (10, 1, 0.5), (2500, 1, 0.7), (30, 30, 1.5), (300, 300, 4)]
)
def test_others_pass_recipients_that_fail_for_ever_and_then_go_at_full_speed(status, count, recipients, within_s):
    link = Link(refuses_bad(status))
    assert link.run(10, to("bad", count, recipients) + to("good", 100), until_accepted=100) < within_s
    assert link.run(10, to("later", 500), until_accepted=600) < 1.15


@pytest.mark.parametrize("status", FAILURES)
def test_new_bad_recipients_among_the_good_cost_little_more_than_their_own_attempts(status):
    mingled = [item for pair in zip(to("bad", 400), to("good", 400), strict=True) for item in pair]
    assert Link(refuses_bad(status)).run(10, mingled, until_accepted=400) < 4


@pytest.mark.parametrize("customer", ["clinic", "neighbour"])
def test_a_message_that_comes_long_after_a_run_of_bad_recipients_leaves_within_two_seconds(customer):
    link = Link(refuses_bad(Status.THROTTLED))
    link.run(21, to("bad", 100))
    assert link.run(10, to("good", 1, customer=customer), until_accepted=1) < 2


def test_waiting_messages_are_bounded_in_memory_say_why_and_all_leave_when_their_recipient_recovers():
    link = Link(refuses_bad(Status.THROTTLED))
    link.run(2, to("bad", 3000, 1) + to("good", 5))
    assert sum(len(queue.jobs) for queue in link.queue.owner.members()) < MAX_OPEN / 2
    notes = Counter((event.summary.id, event.event) for event in link.backlog.events if isinstance(event, Noted))
    assert (len({id_ for id_, _ in notes}), max(notes.values())) == (3000, 1)
    link.status = lambda item, now: 0
    link.run(20, until_accepted=3005)
    assert (len(link.accepted_at), link.submitter.recipients.failed) == (3005, {})


def test_a_recipients_messages_keep_their_order_through_throttles():
    link = Link(limited(5, 1), window=1)
    link.run(30, items := to("good", 20, 1), until_accepted=20)
    assert list(link.accepted_at) == [item.id for item in items]


def test_messages_expire_while_they_wait_for_their_recipient():
    link = Link(refuses_bad(Status.THROTTLED))
    link.run(1, to("bad", 50, 2, expires_at=NOW_MS + 5000))
    link.submitter.expire_waiting(NOW_MS + 5000)
    link.run(0.1)
    assert [event.error for event in link.backlog.events if isinstance(event, Ended)] == ["validity_expired"] * 50
    assert link.submitter.recipients.failed == {}


def test_one_message_that_is_throttled_for_its_text_does_not_keep_pausing_the_connection():
    link = Link(lambda item, now: Status.THROTTLED * item.id.startswith("bad"))
    assert link.run(10, [message("bad", destination="good0"), *to("good", 1000, 1)], until_accepted=1000) < 2.6


@pytest.mark.parametrize("status", FAILURES[:2])
@pytest.mark.parametrize(("count", "recipients"), [(10, 10), (500, 1), (500, 500)])
def test_a_provider_that_throttles_everything_is_tried_ever_less_often_and_is_found_to_be_back(
    status, count, recipients
):
    link = Link(lambda item, now: status)
    link.run(30, to("good", count, recipients))
    assert len(link.tried) <= 10 + 12  # one window, and one after each rest of 0.1 s, 0.2 s and so on up to 5 s
    link.status = lambda item, now: 0
    assert link.run(30, until_accepted=count) < 8


def test_a_selective_provider_that_begins_to_throttle_everything_is_backed_off_from_too():
    link = Link(refuses_bad(Status.THROTTLED))
    link.run(2, to("bad", 1) + to("good", 500))
    link.status, link.tried = lambda item, now: Status.THROTTLED, []
    link.run(30, to("later", 500))
    assert len(link.tried) < 50


@pytest.mark.parametrize("recipients", [1, math.inf])
@pytest.mark.parametrize(("burst", "window", "round_trip_s"), [(0, 10, 0.02), (10, 10, 0.001), (10, 100, 0.005)])
def test_a_provider_with_a_limit_of_its_own_gets_that_rate_and_no_storm(burst, window, round_trip_s, recipients):
    link = Link(limited(100, burst), round_trip_s, window=window)
    link.run(5, to("good", 600, recipients))
    assert len(link.accepted_at) > 400
    assert len(link.tried) - len(link.accepted_at) < window + 250  # a few after each rest of 0.1 s
