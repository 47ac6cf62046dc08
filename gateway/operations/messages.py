"""Sends a message in a customer's name."""

from functools import partial

from gateway.delivery.callback_guard import check_callback
from gateway.ingress.admission import Known, Reason, Refusal, admit
from gateway.ingress.http.bodies import NO_SHORT_CODE, Submit, is_to_short_code, read_submit
from gateway.ingress.http.dialect import Problem
from gateway.ingress.placement import Placement
from gateway.kafka.blocking import Kafka
from gateway.model.bulk_orders import Testing
from gateway.model.config import CANARY, Config, Customer
from gateway.model.errors import OperatorError
from gateway.model.ids import keyed_id, new_id
from gateway.model.records import NO_RECEIPT, Message
from gateway.model.selections import Selection
from gateway.operations.credit import Accounts
from gateway.operations.orders import check_order, store_orders
from gateway.registry.document import suggest
from gateway.registry.price_topic import table_prices
from gateway.registry.store import published_config
from gateway.routing import opt_out_topic
from gateway.routing.table import Table
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.settings import Settings

# reason -> a template for the error
REFUSALS = {
    Reason.DISABLED: "{} is disabled. Set `enabled: true` for it, or choose another --customer.",
    Reason.TOO_LONG: "`text` is too long: {}.",
    Reason.TOO_MANY_SEGMENTS: "`text` needs {}.",
    Reason.OPTED_OUT: "{}. See `heliograph opt-outs show`.",
    Reason.BAD_CALLBACK: "`callback` is not usable: {}.",
    Reason.SENDER_NOT_ALLOWED: "The customer's `senders` do not allow {}.",
    Reason.COUNTRY_NOT_ALLOWED: "The customer's `countries` do not allow {}.",
    Reason.NO_ROUTE: "No route matches +{}. Add one with `heliograph apply FILE`.",
    Reason.NUMBER_BARRED: "The customer's allowed and denied prefixes and numbers leave {} out.",
    Reason.PROVIDER_NOT_ALLOWED: "There is no provider {} that the customer's may_request allows.",
    Reason.NO_PRICE: "The customer has no price for +{}. Add one to its `prices` or its plan.",
    Reason.NO_CREDIT: "Nothing was stored: {}. Top it up with `heliograph credit add`.",
    Reason.DAILY_CAP: "Nothing was stored: {}.",
    Reason.BAD_SCHEDULE: "--send-at is not usable: {}.",
    Reason.UNAVAILABLE: "Nothing was stored: {}.",
    Reason.RATE_EXCEEDED: "The limit is {}.",
    Reason.NO_SENDER: "{} has no default_sender. Give it one, or say who this is from with --from.",
    Reason.OVERLOADED: "Nothing was stored: {}.",
    Reason.QUOTA_EXCEEDED: "Nothing was stored: {}.",
    Reason.DISK_FULL: "Nothing was stored: {}.",
}


def customer_named(config: Config, name: str | None) -> Customer:
    real = [customer for customer in config.customers if customer != CANARY]
    if not real:
        raise OperatorError("There are no customers yet. Add one with `heliograph apply FILE`.")
    if name is None and len(real) > 1:
        raise OperatorError(f"Say whose message it is with --customer; {suggest('', real)}.")
    if name is not None and name not in real:
        raise OperatorError(f"There is no customer {name}; {suggest(name, real)}")
    return config.customers[name or real[0]]


def send(settings: Settings, kafka: Kafka, customer_name: str | None, submit: Submit) -> Message:
    """Stores one message straight into Kafka, so it needs no password and passes the customer's rate."""
    config = published_config(kafka)
    message = admit_for(settings, kafka, config, customer_name, submit, new_id(wall_ms()))
    kafka.write([Placement(kafka.topics, settings).record(message, config)])
    return message


def send_test(settings: Settings, kafka: Kafka, name: str, submit: Submit, author: str, key: str) -> Message:
    """Like `send`, but once for each `key`, and `holds --history` has its author."""
    check_order(kafka, author)
    config = published_config(kafka)
    selection = Selection(customer=name, generation=config.generation(name))
    id_ = keyed_id(name, f"test/{key}".encode(), None, selection.generation)
    message = admit_for(settings, kafka, config, name, submit, id_)
    kafka.write([Placement(kafka.topics, settings).record(message, config, keyed=True)])
    store_orders(kafka, Testing(id_, selection, at=message.accepted_at, author=author, count=1))
    return message


def admit_for(settings: Settings, kafka: Kafka, config: Config, name: str | None, submit: Submit, id_: str) -> Message:
    """The message as it would be stored. Raises OperatorError, which says why it is refused."""
    customer = customer_named(config, name)
    try:
        submission = read_submit(submit, customer, id_, wall_ms())
    except Problem as problem:
        raise OperatorError(f"{problem.detail}.") from None
    submission.message.receipt = NO_RECEIPT  # the customer never saw this id
    table = Table(config, table_prices(kafka, settings, config, customer.name))
    known = Known(
        table=table,
        balances=Accounts.read(kafka, config).balances() if customer.name in table.terms else None,
        default_validity_ms=int(settings.default_validity_hours * 3_600_000),
        check_callback=partial(check_callback, allowed=settings.callback_networks),
        opt_outs=opt_out_topic.load(kafka, numbers={submission.message.destination}).opt_outs,
    )
    admitted = admit(customer, (submission,), known, monotonic())
    if isinstance(admitted, Refusal):
        if admitted.reason is Reason.NO_ROUTE and is_to_short_code(submission.message):
            raise OperatorError(NO_SHORT_CODE.format(admitted.detail) + ".")
        raise OperatorError(REFUSALS[admitted.reason].format(admitted.detail))
    return admitted[0]
