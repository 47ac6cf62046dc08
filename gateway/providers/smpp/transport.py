"""The socket of one bind to a provider: writes submits behind the fence, and stores what is delivered."""

import asyncio
import secrets
from typing import Any

from gateway.model.records import DeadLetter, Message, encode
from gateway.providers.smpp.deliveries import read_receipt, read_reply
from gateway.providers.submitter import Submitter
from gateway.queues.context import Assignment, Context
from gateway.queues.journal import Journal, dead_letter_record
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.link import Link
from gateway.smpp import constants as c
from gateway.smpp.codec import Pdu, decode_short_message, decode_string
from gateway.smpp.constants import PeerError, Status
from gateway.smpp.receipts import is_receipt
from gateway.smpp.session import Timers

_STORE_S = 2  # how long a provider waits for its deliver_sm_resp before we ask it to try again
_MAX_UNSTORED = 5000


class ProviderLink(Link):
    def __init__(
        self, context: Context, assignment: Assignment, journal: Journal[Message], submitter: Submitter
    ) -> None:
        provider = submitter.provider
        super().__init__(server=False, timers=Timers(10, provider.enquire_link_seconds, provider.response_seconds))
        self.sending = self.unbinding = False
        self.unstored = 0
        self._context, self._assignment, self._journal, self._submitter = context, assignment, journal, submitter
        self._retry: asyncio.TimerHandle | None = None
        self._submits = metrics.SUBMITS.labels(provider.name)
        self._received = metrics.RECEIVED.labels(provider.name)

    def pump(self) -> None:
        now = monotonic()
        if not self.sending or not self.usable or self._assignment.ending or self._journal.lagging(now):
            return
        attempts, again_at = self._submitter.launch(now, wall_ms())
        if attempts:
            self.flush()
            for attempt in attempts:
                self.session.request(c.SUBMIT_SM, attempt.payload, now, attempt)
            # The fence: nothing but the write itself stands between this check and the socket.
            if self._assignment.grant.valid(monotonic()):
                self.flush()
                self._submits.inc(len(attempts))
            else:
                self.session.take_output()
                self.sending = False
        self._journal.touch()
        if self._retry:
            self._retry.cancel()
        self._retry = None if again_at is None else self._loop.call_later(max(0.001, again_at - now), self.pump)

    def on_input(self, requests: list[Pdu], responses: list[tuple[Pdu, Any]]) -> None:
        now, now_ms, answered = monotonic(), wall_ms(), self._submitter.answered
        for pdu, attempt in responses:
            answered(attempt, pdu.status, decode_string(pdu.body)[:128], now, now_ms)
            if pdu.status:
                metrics.SUBMIT_ERRORS.labels(self._submitter.provider.name, f"0x{pdu.status:02X}").inc()
                if pdu.status == Status.WRONG_BIND_STATE:
                    self.sending = False  # the provider has forgotten our bind
        if requests and (self.unbinding or self.unstored > _MAX_UNSTORED):
            self._answer(requests, Status.TEMPORARY_ERROR)
        elif requests:
            self._store(requests, now_ms)
        self._journal.touch()
        self.pump()
        if not self.sending:
            self._assignment.wake.set()

    def on_overdue(self, contexts: list[Any]) -> None:
        for attempt in contexts:
            self._submitter.overdue(attempt, monotonic())
        metrics.SUBMIT_ERRORS.labels(self._submitter.provider.name, "timeout").inc(len(contexts))
        self.pump()

    def on_lost(self) -> None:
        self._assignment.wake.set()

    def _answer(self, requests: list[Pdu], status: int) -> None:
        for pdu in requests:
            self.session.respond(pdu, status, b"\0")

    def _store(self, requests: list[Pdu], now_ms: int) -> None:
        """Answers once Kafka has the deliveries, or with a temporary error when Kafka is too slow."""

        def conclude(status: int) -> None:
            self._answer(unanswered, status)
            self.session.answered(len(unanswered))
            unanswered.clear()
            self.flush()

        def stored() -> None:
            timer.cancel()
            conclude(Status.OK)
            self.unstored -= len(requests)
            self._received.inc(len(requests))
            if not self.sending:
                self._assignment.wake.set()

        for pdu in requests:
            self._record(pdu, now_ms)
        unanswered, timer = list(requests), self._loop.call_later(_STORE_S, conclude, Status.TEMPORARY_ERROR)
        self.session.unanswered += len(requests)
        self.unstored += len(requests)
        self._journal.when_stored(stored)

    def _record(self, pdu: Pdu, now_ms: int) -> None:
        context, backlog, provider = self._context, self._journal.backlog, self._submitter.provider
        try:
            m = decode_short_message(pdu.body, data_sm=pdu.command == c.DATA_SM)
            if is_receipt(m):
                backlog.events.append(read_receipt(m, provider, now_ms))
                return
            message, place = read_reply(m, provider, context.live.table, now_ms)
        except PeerError as error:
            # Refusing would only make the provider repeat it, or drop it where nobody sees.
            letter = DeadLetter(f"provider:{provider.name}", 0, secrets.randbits(48), pdu.body, str(error), now_ms)
            backlog.writes.append(dead_letter_record(context.topics.dead_letters, letter))
            return
        if place is None:
            backlog.writes.append((context.topics.replies, self._journal.events_partition, encode(message), None))
        else:
            backlog.writes.append(context.fragment_record(context.topics.reply_parts, message, place))
