"""Takes a customer's report that the one-time password in a message was used."""

from functools import partial

from gateway.ingress.lookups import Lookups
from gateway.kafka.topics import Topics
from gateway.kafka.writer import WriteFailed, Writer
from gateway.model.errors import OperatorError
from gateway.model.quality import USED
from gateway.model.records import Events, Noted, encode
from gateway.runtime.clock import wall_ms
from gateway.tracking import standing


class NotSent(Exception):
    """No provider has accepted the message, so nobody can have used it."""


async def report_use(lookups: Lookups, writer: Writer, topics: Topics, customer: str, id_: str) -> bool:
    """Puts the use into the message's timeline, once. False if the customer has no such message.

    Raises NotSent, or OperatorError when a later try may succeed.
    """
    if not (found := await lookups.own(customer, partial(standing.by_id, id_=id_, as_smpp=False))):
        return False
    if not found[0].may_have_left:  # the tracker may only be behind
        found = await lookups.own(customer, lambda db, kafka, count, _: standing.latest(db, kafka, count, found))
    if not (found and found[0].may_have_left):
        raise NotSent
    message = found[0]
    if all(event != USED for _, event, _ in message.steps):
        summary = message.summary(customer)
        event = Noted(summary=summary, at=wall_ms(), event=USED, detail="its customer reported that it was used")
        try:
            await writer.store([(topics.events, 0, encode(Events([event])), None)])
        except WriteFailed:
            raise OperatorError("Kafka did not confirm the report. Make it again.") from None
    return True
