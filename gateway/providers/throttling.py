"""Slows a connection when its provider says so, and only as much as the cause needs. No I/O, no clock."""

import math
from collections.abc import Callable

from gateway.model.records import Message
from gateway.providers.pacing import ThrottleBackoff, rest_after
from gateway.providers.probes import Probes
from gateway.providers.recipients import Recipients
from gateway.providers.transport import Answer, Result
from gateway.queues.backlog import Job, PartitionQueue
from gateway.queues.window import Attempt, Window

# Silence counts too, or a recipient whose submits are never answered would fill the window.
_TEMPORARY = (Result.RETRY, Result.UNANSWERED)
_SENDS_PER_TRIAL = 10  # while other messages wait, the failed recipients together get one attempt in this many
_NEWS_REST_S = 1  # the longest that throttles of other recipients pause a message that came after them


class Throttling:
    """What a connection sends after throttles and temporary errors: when, how much, and which messages.

    The recipient always waits. The whole connection pauses too, unless `Recipients` has found that this provider
    throttles by recipient. When pauses follow each other with no acceptance, `Probes` chooses what to send.
    """

    def __init__(
        self, queues: list[PartitionQueue[Message]], window: Window[Message], on_alone: Callable[[Job[Message]], None]
    ) -> None:
        self.recipients, self.backoff = Recipients(on_alone), ThrottleBackoff()
        self._window, self._probes = window, Probes(queues, window, self.recipients)
        self._asked_until = -math.inf  # the end of a pause that the provider asked for
        self._pauses = 0  # since the last acceptance
        self._has_retried = False  # whether a failed recipient was tried since the first of those
        self._sent_since_trial = 0

    def paused_until(self, now: float) -> float | None:
        """None if the connection may send now."""
        backoff = self.backoff
        until = backoff.until
        if now < until and backoff.since + _NEWS_REST_S < until and self._probes.has_news:
            until = backoff.since + _NEWS_REST_S
            if now >= until:
                backoff.cut_short(now)
        return max(until, self._asked_until) if now < until or now < self._asked_until else None

    def pause(self, until: float) -> None:
        """The provider asked for it, so it holds for every recipient."""
        self._asked_until = max(self._asked_until, until)

    def launch(self, limit: int, now: float) -> list[Attempt[Message]]:
        """Up to `limit` attempts. Failed recipients get the room that others leave, and a small share of the rest."""
        recipients, window = self.recipients, self._window
        if not (recipients.failed and limit):
            return window.launch(limit, now)
        if self._pauses and recipients.is_selective and not self._has_retried:
            # The pause has let any limit of the connection's recover, so a recipient that passes now was not the cause.
            self._has_retried = True
            recipients.hurry()
            recipients.grant(1, now)
            attempts = window.launch(limit, now)
        elif self._pauses > (0 if recipients.is_selective else 1):
            attempts = self._probes.launch(now)
        else:
            attempts = self._launch_in_turn(limit, now)
        if len(attempts) < limit and not window.interrupted and recipients.grant(limit - len(attempts), now):
            attempts += window.launch(limit - len(attempts), now)
        return attempts

    def accepted(self, job: Job[Message], now: float) -> None:
        self.backoff.succeeded(now)
        if self.recipients.failed or self.recipients.run or self._pauses:
            self.recipients.accepted(job)
            self._pauses, self._has_retried = 0, False
            self._probes.reset()

    def failed(self, job: Job[Message], answer: Answer, now: float, window_size: int) -> float:
        """Makes the recipient wait, and perhaps the connection. Returns a rest for the message alone, or 0."""
        recipients = self.recipients
        throttled = answer.slow_down or answer.result is Result.THROTTLED
        if not throttled and answer.result not in _TEMPORARY:
            if answer.result is Result.REFUSED:
                recipients.forget(job)
            return 0
        job.throttles += throttled
        rounds = job.throttles // len(job.payloads)
        if throttled and rounds > 2 and recipients.of(job) is None:
            return rest_after(rounds)  # its recipient takes other messages, so it is this one that is not wanted
        if recipients.fail(job, now, throttled=throttled, window=window_size):
            self._pauses += now >= self.backoff.until
            self.backoff.throttled(now)
        elif recipients.is_selective and not self._pauses:
            self.backoff.forgive()
        return 0

    def _launch_in_turn(self, limit: int, now: float) -> list[Attempt[Message]]:
        recipients = self.recipients
        # Unless the provider is selective, it was probably just busy, and so a first retry keeps its place.
        trials = 0 if recipients.is_selective else recipients.grant(limit, now, max_failures=1)
        if trials or (self._sent_since_trial >= _SENDS_PER_TRIAL and recipients.grant(1, now)):
            self._sent_since_trial = 0
        attempts = self._window.launch(limit, now)
        self._sent_since_trial += len(attempts)
        return attempts
