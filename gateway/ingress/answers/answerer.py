"""Serves the replies that can have an answer, and sends that to the handset through admission."""

import asyncio
from collections import OrderedDict
from collections.abc import Container
from contextlib import suppress

from confluent_kafka import OFFSET_BEGINNING
from msgspec import structs

from gateway.delivery.calls import Context, Result
from gateway.delivery.responding import Send
from gateway.delivery.styles import STYLES, native_call
from gateway.ingress.admission import Refusal, Submission, admit
from gateway.ingress.answers.conversations import Conversations, pair_of
from gateway.ingress.answers.messages import fitted, text_answer
from gateway.ingress.answers.readers import READERS
from gateway.ingress.answers.responses import fields_of_response, fields_of_text, submissions_of
from gateway.ingress.answers.service_calls import redirected, service_call, smsc_id_of, values_of
from gateway.ingress.intake import Intake
from gateway.kafka.reader import Feed, Reader
from gateway.model.answer_counts import AnswerCount, decode_answer_count
from gateway.model.config import Customer
from gateway.model.conversion import MAX_ADDRESS
from gateway.model.escape_codes import expand_text
from gateway.model.ids import answer_id
from gateway.model.numbers import digits_of
from gateway.model.records import ANSWER_STYLE, UNREADABLE, Message, MessageSummary, Noted, Routing, encode
from gateway.model.routing_keys import ANY
from gateway.model.services import Service
from gateway.queues.effects import Effects
from gateway.routing.keywords import readable_text
from gateway.routing.replies import SERVICE_STYLE, Fate, fate_of
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.logs import log

MAX_REDIRECTS = 3
_KEPT_RESPONSES = 500
_COUNTS_A_TURN = 1000
_NO_CALL = Result(failure="", status=200)


class _Withheld(Exception):
    """There is an answer, and it is never sent. `result` is for the metric, and the message for the timeline."""

    def __init__(self, result: str, why: str) -> None:
        super().__init__(why)
        self.result = result


class _Later(Exception):
    """The answer cannot be taken just now."""


class Answerer:
    """The `Responder` of a node's deliveries.

    A reply counts as delivered only once Kafka has its answer. After a crash in between, the application is called
    again. The answer then has the same id as before, which is keyed, so the router drops it.
    """

    def __init__(self, intake: Intake) -> None:
        self._intake, self._conversations = intake, Conversations()
        self.styles: Container[str] = {SERVICE_STYLE, ANSWER_STYLE, *READERS}
        # By reply: a response whose answer has to wait, so that the next try need not call the application again.
        self._kept: OrderedDict[str, Result] = OrderedDict()

    async def follow_counts(self, reader: Reader) -> None:
        """Learns of every node's answers, from before this node's start on."""
        arrived = asyncio.Event()
        records = reader.open(Feed(self._intake.topics.answer_counts, 0, OFFSET_BEGINNING, arrived.set)).records
        while True:
            await arrived.wait()
            arrived.clear()
            while records:
                for _ in range(min(len(records), _COUNTS_A_TURN)):
                    with suppress(*UNREADABLE):
                        self._conversations.hear(decode_answer_count(records.popleft()[1] or b""))
                await asyncio.sleep(0)

    async def respond(self, reply: Message, style: str, context: Context, send: Send, effects: Effects) -> Result:
        customer, fate = context.customer, self._fate(reply, context.customer)
        # 1. The application's response, unless the answer is a fixed text.
        result = _NO_CALL if style == ANSWER_STYLE else self._kept.pop(reply.id, None)
        result = result or await self._call(reply, style, fate.service, context, send)
        if result.failure:
            return result
        # 2. The answer, stored. 3. The caller then finishes the reply, and its checkpoint follows.
        steps: list[tuple[str, str]] = []
        if style == SERVICE_STYLE and fate.service:
            steps.append(("service", fate.service.label))
        try:
            submissions, is_cut = self._compose(reply, style, fate, result)
            if submissions:
                detail = "as " + ", ".join(await self._send(reply, fate, submissions))
                steps.append(("answered", detail + "; its end was cut off at max_messages" * is_cut))
                metrics.ANSWERS.labels(customer.name, "cut" if is_cut else "sent").inc()
        except _Withheld as withheld:
            steps.append(("not answered", str(withheld)))
            metrics.ANSWERS.labels(customer.name, withheld.result).inc()
        except _Later as later:
            if result is not _NO_CALL:
                self._kept[reply.id] = result
                if len(self._kept) > _KEPT_RESPONSES:
                    self._kept.popitem(last=False)
            return Result(failure=f"its answer has to wait: {later}")
        summary, now_ms = MessageSummary.of(reply), wall_ms()
        effects.events += [Noted(summary, at=now_ms, event=event, detail=detail) for event, detail in steps]
        return result

    def _fate(self, reply: Message, customer: Customer) -> Fate:
        """By the configuration as it is now. The reply stays this customer's, even if its number has moved."""
        table = self._intake.live.table
        if (fate := fate_of(reply, table)) and fate.customer.name == customer.name:
            return fate
        keywords = table.keywords.get(customer.name)
        return Fate(customer=customer, service=keywords.find(reply, readable_text(reply)) if keywords else None)

    async def _call(self, reply: Message, style: str, service: Service | None, context: Context, send: Send) -> Result:
        if style != SERVICE_STYLE:
            return await send(STYLES[style](reply, context))
        if service is not None and service.text is not None:
            return _NO_CALL
        if service is None or service.url is None:
            if not (webhook := context.customer.webhook):
                return Result(failure="no service takes it any more, and the customer has no webhook")
            return await send(native_call(reply, context._replace(url=webhook)), trusted=True)
        values = values_of(reply, service, self._intake.live.config, recode=service.recode)
        call = service_call(reply, service, values, context)
        result = await send(call, trusted=True)
        for _ in range(MAX_REDIRECTS):
            if (again := redirected(call, result)) is None:
                break
            call, result = again, await send(again, trusted=True)
        return result

    def _compose(self, reply: Message, style: str, fate: Fate, result: Result) -> tuple[list[Submission], bool]:
        """The answer's messages, if there is one, and whether it was cut. Raises _Withheld."""
        customer, service, now_ms = fate.customer, fate.service, wall_ms()
        if fate.confirmation:  # it takes the place of any other answer, so that the handset gets one
            return [text_answer(reply, fate.confirmation, now_ms)] if style == ANSWER_STYLE else [], False
        if result.is_cut:
            raise _Withheld("unusable", "its application's response is too long, or broke off")
        try:
            if reader := READERS.get(style):
                return reader(reply, result, customer, now_ms), False
            if service is None or not service.max_messages:
                return [], False
            if service.text is not None:
                values = values_of(reply, service, self._intake.live.config, recode=True)
                fields = fields_of_text(expand_text(service.text, values), service)
            else:
                fields = fields_of_response(result, service) if service.url and result is not _NO_CALL else None
            whole = submissions_of(fields, reply, service, customer, now_ms) if fields else []
            most = min(service.max_messages, customer.max_segments) if service.concatenation else service.max_messages
            each = [fitted(one, most, concatenation=service.concatenation) for one in whole]
        except ValueError as error:
            raise _Withheld("unusable", str(error)) from None
        return [one for some, _ in each for one in some], any(is_cut for _, is_cut in each)

    async def _send(self, reply: Message, fate: Fate, submissions: list[Submission]) -> list[str]:
        """Returns the ids, once Kafka has the messages. Raises _Withheld or _Later."""
        intake, customer, now_ms = self._intake, fate.customer, wall_ms()
        pair = pair_of(customer.name, reply.generation, digits_of(reply.source))
        if (count := self._conversations.answered(pair, reply.accepted_at)) >= customer.max_answers:
            why = f"the handset has had {count} automatic answers with no pause, so it may be a machine"
            log.warning("an automatic answer was withheld", customer=customer.name, reply=reply.id, reason=why)
            raise _Withheld("loop", why)
        for number, submission in enumerate(submissions):
            self._complete(submission.message, reply, fate, number)
            if submission.traffic_class is None and customer.traffic_class == "bulk":
                submission.traffic_class = "normal"  # somebody awaits it, so neither a campaign nor quiet hours hold it
        admitted = admit(customer, submissions, intake.known(), monotonic())
        if isinstance(admitted, Refusal):
            why = f"{admitted.reason.name.lower()}: {admitted.detail}"
            raise _Withheld("refused", why) if admitted.retry_after_s is None else _Later(why)
        # Counted before the write, or the replies that are served meanwhile would all pass.
        count = self._conversations.add(pair, len(admitted), reply.accepted_at, now_ms)
        counted = AnswerCount(customer=customer.name, pair=pair, count=count, at=now_ms, reply_id=reply.id)
        stored: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        records = [intake.placement.record(message, intake.live.config, keyed=True) for message in admitted]
        records.append((intake.topics.answer_counts, 0, encode(counted), None))
        intake.store(records, lambda batch: None if stored.done() else stored.set_result(batch.error), customer.name)
        if error := await stored:
            self._conversations.add(pair, -len(admitted), reply.accepted_at, now_ms)
            raise _Later(error)
        metrics.ACCEPTED.labels(customer.name, "answer").inc(len(admitted))
        return [message.id for message in admitted]

    def _complete(self, message: Message, reply: Message, fate: Fate, number: int) -> None:
        """Gives it its id, and asks for the provider that brought the reply. Raises _Withheld."""
        digits = message.destination.removeprefix("+")
        if not (digits.isascii() and digits.isdecimal() and len(digits) <= MAX_ADDRESS):
            raise _Withheld("refused", "its sender is no number")
        message.source = message.source[:MAX_ADDRESS]
        confirms = fate.wish is not None and digits_of(message.destination) == digits_of(reply.source)
        message.id = answer_id(reply.id, number, to_opt_out=confirms)
        message.parts = (structs.replace(message.parts[0], ids=(message.id,)),)
        message.generation = reply.generation

        table, may_request = self._intake.live.table, fate.customer.may_request
        name = smsc_id_of(reply, table.config) if may_request and message.routing is None else ""
        if name and (ANY in may_request or name in may_request) and table.rules.knows(name):
            message.routing = Routing(provider=name, optional=True)
            if table.choose(message) is None:  # it may only receive
                message.routing = None
