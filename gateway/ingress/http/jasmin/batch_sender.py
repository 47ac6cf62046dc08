"""Takes one request to /secure/sendbatch, in which each message passes or fails alone."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from gateway.ingress.admission import Reason, Refusal, check, take
from gateway.ingress.http.dialect import Answer, Problem, Request
from gateway.ingress.http.jasmin.arguments import SEND, Arguments, check_arguments
from gateway.ingress.http.jasmin.batches import Batch, Unreadable, batch_callback, delay_s, messages_of
from gateway.ingress.http.jasmin.service import Service
from gateway.ingress.http.jasmin.submissions import UNCONFIRMED, read_submission, refusal_problem
from gateway.ingress.sharing import Steps
from gateway.kafka import writer
from gateway.model.config import Customer
from gateway.model.escape_codes import as_uuid
from gateway.model.ids import new_id
from gateway.model.records import Message, Outgoing
from gateway.routing.return_path import Way, delivery_record
from gateway.runtime.activity import note_refusal
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.logs import log
from gateway.smpp.times import absolute_time

MAX_LISTED = 100  # refused messages that the answer names
_RECORDS_A_WRITE = 1000  # handing a write to the producer holds the event loop
_STORED, _NOT_STORED = Answer(status=200, body=b""), Answer(status=500, body=b"")


class _Outcome(NamedTuple):
    """What became of one message of the batch. `error` is empty if it was stored."""

    id: str
    to: bytes
    error: str


class BatchSender:
    """Admits and stores a batch's messages, and then queues the callback or errback of each."""

    def __init__(self, service: Service, request: Request, batch: Batch, batch_id: str) -> None:
        self._service, self._intake, self._request = service, service.intake, request
        self._batch, self._batch_id, self._now_ms = batch, batch_id, wall_ms()
        self._delay_s = delay_s(batch.batch_config.schedule_at, self._now_ms)
        self._count = 0
        self._passed: list[tuple[bytes, Message]] = []  # each with its recipient as it was given
        self._outcomes: list[_Outcome] = []

    async def send(self, confirm_login: Callable[[], Customer]) -> dict[str, object]:
        """Returns the answer's data. Raises Problem, having stored nothing.

        A crash between the messages and their callbacks loses the callbacks, and the client then has no answer.
        """
        customer = confirm_login()
        self._check_addresses(customer)
        self._take(customer, [])  # asked first, so that refusing a flood costs little
        await self._in_slices(self._check_each(customer))
        self._take(confirm_login(), [message for _, message in self._passed])
        await self._store()
        callbacks: list[Outgoing] = []
        await self._in_slices(self._make_callbacks(callbacks))
        await self._queue(callbacks)
        data: dict[str, object] = {"batchId": self._batch_id, "messageCount": self._count}
        if self._delay_s:
            data["scheduled"] = f"{self._delay_s}s"
        if refused := [outcome for outcome in self._outcomes if outcome.error]:
            listed = [{"to": o.to[:64].decode(errors="replace"), "statusText": o.error} for o in refused[:MAX_LISTED]]
            data |= {"refusedCount": len(refused), "refused": listed}
        return data

    async def _in_slices(self, steps: Steps) -> None:
        if rest := self._service.slices.run(self._request.customer.name, steps, self._request.charge):
            await rest

    def _check_addresses(self, customer: Customer) -> None:
        config = self._batch.batch_config
        for name, url in (("callback_url", config.callback_url), ("errback_url", config.errback_url)):
            if url and self._intake.live.config.format == 1:  # an older node would make the call in our own style
                raise refusal_problem(Refusal(reason=Reason.UNAVAILABLE, detail="", retry_after_s=60), customer)
            try:
                if url:
                    self._intake.known().check_callback(url)
            except ValueError as error:
                raise Unreadable(f"Cannot use {name}", str(error)) from None

    def _take(self, customer: Customer, messages: list[Message]) -> None:
        if refusal := take(customer, messages, self._intake.known(), monotonic()):
            problem = refusal_problem(refusal, customer)
            note_refusal(customer.name, problem.code, problem.detail)
            raise problem

    def _check_each(self, customer: Customer) -> Steps:
        known = self._intake.known()
        schedule = {"sdt": absolute_time(self._now_ms + 1000 * self._delay_s).encode()} if self._delay_s else {}
        for arguments in messages_of(self._batch):
            yield
            id_, to = new_id(self._now_ms), arguments.get("to", b"")
            self._count += _is_counted(arguments)
            try:
                check_arguments(arguments, SEND, ("to",))
                submission = read_submission(schedule | arguments, customer, id_, self._now_ms)
                submission.message.batch = self._batch_id
                if refusal := check(customer, submission, known):
                    raise refusal_problem(refusal, customer)
                self._passed.append((to, submission.message))
            except Problem as problem:
                note_refusal(customer.name, problem.code, problem.detail)
                self._outcomes.append(_Outcome(id=id_, to=to, error=problem.detail))

    async def _store(self) -> None:
        writes: list[tuple[list[tuple[bytes, Message]], asyncio.Future[Answer]]] = []
        for at in range(0, len(self._passed), _RECORDS_A_WRITE):
            some, done = self._passed[at : at + _RECORDS_A_WRITE], asyncio.get_running_loop().create_future()
            self._service.gatherer.store([m for _, m in some], False, done.set_result, _STORED, _NOT_STORED)
            writes.append((some, done))
            await asyncio.sleep(0)
        for some, done in writes:
            error = "" if await asyncio.shield(done) is _STORED else UNCONFIRMED.detail
            self._outcomes += [_Outcome(id=message.id, to=to, error=error) for to, message in some]

    def _make_callbacks(self, records: list[Outgoing]) -> Steps:
        config, name, intake = self._batch.batch_config, self._request.customer.name, self._intake
        for outcome in self._outcomes:
            if url := config.errback_url if outcome.error else config.callback_url:
                yield
                words = (
                    f'HTTPAPI error: Error "{outcome.error}' if outcome.error else f'Success "{as_uuid(outcome.id)}"'
                )
                callback = batch_callback(
                    url,
                    self._batch_id,
                    outcome.to,
                    id_=outcome.id,
                    taken=not outcome.error,
                    words=words,
                    generation=self._request.generation,
                    now_ms=self._now_ms,
                )
                records.append(delivery_record(intake.topics, intake.live.config, name, Way.WEBHOOK, callback))

    async def _queue(self, callbacks: list[Outgoing]) -> None:
        name = self._request.customer.name
        for at in range(0, len(callbacks), _RECORDS_A_WRITE):
            done: asyncio.Future[writer.Batch] = asyncio.get_running_loop().create_future()
            self._intake.store(callbacks[at : at + _RECORDS_A_WRITE], done.set_result, name)
            if (await asyncio.shield(done)).failed:
                log.warning("a batch's callbacks were not all stored", customer=name, batch=self._batch_id)
                return


def _is_counted(arguments: Arguments) -> bool:
    """Jasmin's messageCount takes in the messages that it will refuse, but not those that lack these."""
    return "to" in arguments and ("content" in arguments or "hex-content" in arguments)
