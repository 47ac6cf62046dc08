"""Keeps a retry with an Idempotency-Key from being refused for want of the credit that its first try has spent.

Only this refusal reads the database. A request that is accepted never does.
"""

from collections.abc import Sequence
from contextlib import suppress

from gateway.ingress.admission import Reason, Refusal
from gateway.ingress.http.dialect import Answer, Pending, Problem, Reply
from gateway.ingress.http.queries import parse_instant
from gateway.ingress.lookups import Lookups
from gateway.model.errors import OperatorError
from gateway.model.records import Message
from gateway.routing.repeats import WINDOW_MS
from gateway.runtime.activity import note_refusal


class PossibleRetry(Exception):
    """A keyed request was refused for credit or a cap. `accepted` is its answer if its key was in fact used before."""

    def __init__(self, problem: Problem, messages: Sequence[Message], accepted: Answer) -> None:
        self.problem, self.messages, self.accepted = problem, messages, accepted


def is_about_spending(refusal: Refusal) -> bool:
    return refusal.reason in (Reason.NO_CREDIT, Reason.DAILY_CAP)


async def settle(lookups: Lookups, retry: PossibleRetry, reply: Reply) -> None:
    """Raises its Problem, also if the message store cannot tell."""
    first, last = retry.messages[0], retry.messages[-1]
    with suppress(OperatorError):
        for message in (first,) if first is last else (first, last):
            found = await lookups.look_up(message.customer, message.id)
            if found is None or message.accepted_at - parse_instant(found.accepted_at) > WINDOW_MS:
                break
        else:
            reply(retry.accepted)
            return
    note_refusal(first.customer, retry.problem.code, retry.problem.detail)
    raise retry.problem


async def settle_after(work: Pending, lookups: Lookups, reply: Reply) -> None:
    try:
        await work
    except PossibleRetry as retry:
        await settle(lookups, retry, reply)
