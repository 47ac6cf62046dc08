"""A submitter with a clock that the test moves, and the test as its provider."""

from gateway.model.records import Ended, Submitted, encode
from gateway.providers.smpp.submits import TIMED_OUT, read_answer, submit_renderer
from gateway.providers.submitter import Submitter
from gateway.queues.backlog import Backlog, decode_checkpoint
from gateway.smpp.codec import decode_short_message
from tests.unit.builders import NOW_MS, provider, queue_of

THREE_PARTS = b"a" * 400


def pdu_of(attempt):
    return decode_short_message(attempt.payload)


def names(attempts):
    return [f"{attempt.job.item.id}.{attempt.index}" for attempt in attempts]


class Bench:
    def __init__(self, items, saved=None, *, slot=0, move_on=lambda job, why: False, **settings):
        self.now = 0.0
        self.again_at = None
        self.queue = queue_of(items, saved)
        self.backlog = Backlog([self.queue])
        self.submitter = Submitter(self.backlog, provider(**settings), slot, self.now, submit_renderer, move_on)

    @property
    def now_ms(self):
        return NOW_MS + int(self.now * 1000)

    def launch(self, after_s=0):
        self.now += after_s
        attempts, self.again_at = self.submitter.launch(self.now, self.now_ms)
        return attempts

    def answer(self, *attempts, status=0, provider_id="id"):
        for attempt in attempts:
            answer = read_answer(self.submitter.provider, status, provider_id)
            self.submitter.answered(attempt, answer, self.now, self.now_ms)

    def time_out(self, *attempts):
        self.now += self.submitter.provider.response_seconds
        for attempt in attempts:
            self.submitter.answered(attempt, TIMED_OUT, self.now, self.now_ms)

    def give_up(self, after_s=0, *, link_lost=False):
        self.now += after_s
        self.submitter.give_up(self.now, self.now_ms, link_lost=link_lost)

    def checkpoint(self):
        return decode_checkpoint(encode(self.queue.checkpoint(self.now_ms)))

    @property
    def accepted(self):
        return [event for event in self.backlog.events if isinstance(event, Submitted)]

    @property
    def ended(self):
        return [(event.status, event.error) for event in self.backlog.events if isinstance(event, Ended)]
