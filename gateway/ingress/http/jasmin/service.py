"""What Jasmin's plain API and its REST service both do, for a customer that has logged in."""

from collections.abc import Callable
from decimal import Decimal

from gateway.ingress.admission import Refusal, admit, check
from gateway.ingress.http.dialect import Answer, Problem, Reply
from gateway.ingress.http.gatherer import Gatherer
from gateway.ingress.http.jasmin.arguments import Arguments
from gateway.ingress.http.jasmin.submissions import read_submission, refusal_problem
from gateway.ingress.intake import Intake
from gateway.ingress.sharing import Slices
from gateway.model.config import Customer
from gateway.model.escape_codes import as_uuid
from gateway.model.ids import new_id
from gateway.model.money import format_amount
from gateway.runtime.activity import note_refusal
from gateway.runtime.clock import monotonic, wall_ms

_NO_LIMIT = "ND"


class Service:
    """Sends, and tells balances and rates. Arguments must have passed `check_arguments`. Methods raise Problem."""

    def __init__(self, intake: Intake, gatherer: Gatherer) -> None:
        self.intake, self.gatherer, self.slices = intake, gatherer, Slices()

    def send(
        self, customer: Customer, arguments: Arguments, reply: Reply, spell: Callable[[str], Answer], lost: Answer
    ) -> None:
        """Replies with `spell` of the message's id once Kafka has stored it, or else with `lost`."""
        now_ms = wall_ms()
        try:
            submission = read_submission(arguments, customer, new_id(now_ms), now_ms)
            admitted = admit(customer, (submission,), self.intake.known(), monotonic())
            if isinstance(admitted, Refusal):
                raise refusal_problem(admitted, customer)
        except Problem as problem:
            note_refusal(customer.name, problem.code, problem.detail)
            raise
        self.gatherer.store(admitted, False, reply, spell(as_uuid(admitted[0].id)), lost)

    def balance(self, customer: Customer) -> dict[str, object]:
        """What may still be spent, and the messages that today's cap still allows."""
        if (view := self.intake.balance_of(customer.name)) is None:
            raise Problem(503, "unavailable", "This node has not read the balances yet.", retry_after_s=1)
        return {
            "balance": _NO_LIMIT if view.available is None else Decimal(format_amount(view.available)),
            "sms_count": _NO_LIMIT if view.messages_left_today is None else view.messages_left_today,
        }

    def rate(self, customer: Customer, arguments: Arguments) -> dict[str, object]:
        """The price of one segment of the message that these arguments would send, and how many it has."""
        now_ms, known = wall_ms(), self.intake.known()
        submission = read_submission(arguments, customer, "", now_ms)
        if refusal := check(customer, submission, known):
            raise refusal_problem(refusal, customer)
        message = submission.message
        price = message.charge.price if message.charge else 0
        return {"unit_rate": Decimal(format_amount(price or 0)), "submit_sm_count": message.segments}
