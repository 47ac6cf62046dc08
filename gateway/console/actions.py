"""What an operator can do from the console. Each action first says what it would touch, and is safe to repeat.

The work is that of `gateway.operations`, which the commands share.
"""

from collections import Counter
from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from gateway.billing.records import TopUp
from gateway.billing.rules import money_text
from gateway.database.engine import Database
from gateway.ingress.http.bodies import Submit
from gateway.kafka.blocking import Kafka
from gateway.model.authors import Author
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.model.records import DeadLetter, TrafficClass
from gateway.model.selections import Selection
from gateway.operations import dead_letters, holding, resending
from gateway.operations.cancelling import cancel_selection
from gateway.operations.census import count_selection, describe_count
from gateway.operations.config_history import roll_back
from gateway.operations.configure import Applied, set_enabled
from gateway.operations.credit import Accounts, add_credit, new_top_up
from gateway.operations.messages import admit_for, customer_named, send_test
from gateway.operations.orders import check_order, describe_obedience, stored_orders
from gateway.operations.selecting import Filters, describe, read_selection
from gateway.registry.rolling_back import Rollback
from gateway.reports.figures import DAY_MS
from gateway.runtime.clock import iso_time
from gateway.runtime.settings import Settings

Word = Annotated[str, Meta(max_length=300, pattern=r"^[^\x00]*$")]

_COUNT_S = 8  # messages go on leaving while they are counted
_CHANGES_SHOWN = 50


class Form(Struct, forbid_unknown_fields=True, kw_only=True):
    """The fields of all actions. Each action reads those that it needs, and an empty one was not filled in."""

    customer: Word = ""
    provider: Word = ""
    sender: Word = ""
    prefix: Word = ""
    country: Word = ""
    traffic_class: TrafficClass | Literal[""] = ""
    batch: Word = ""
    reason: Word = ""
    hold: Word = ""
    via: Word = ""
    amount: Word = ""
    reference: Word = ""
    to: Word = ""
    text: Annotated[str, Meta(max_length=2000)] = ""
    version: Annotated[str, Meta(pattern=r"^[0-9]{0,9}$")] = ""


class Ticket(Struct, frozen=True, forbid_unknown_fields=True):
    """What a preview gives the page, to be sent back with the confirmation. A second click sends the same one."""

    id: Annotated[str, Meta(pattern=r"^[0-9a-f]{32}$")]
    at: int  # of the preview. A cancellation, a resend or a replay touches nothing that came later
    version: int  # of the configuration


class Context(NamedTuple):
    """What an action works with."""

    settings: Settings
    kafka: Kafka
    database: Callable[[], Database]  # opened on demand, as a hold must work without it
    config: Config
    author: Author
    form: Form
    ticket: Ticket


class Preview(NamedTuple):
    """What an action would touch. If `is_empty`, there is nothing to confirm."""

    lines: list[str]
    warnings: list[str] = []  # noqa: RUF012
    is_empty: bool = False


class Done(NamedTuple):
    """What an action did."""

    lines: list[str]
    message: str = ""  # the id of one that it sent


class Action(NamedTuple):
    """The two steps of an action. Both raise OperatorError."""

    preview: Callable[[Context], Preview]
    carry_out: Callable[[Context], Done]


def _selection(c: Context, *, until_ms: int | None = None, since_ms: int | None = None) -> Selection:
    names = ("customer", "provider", "sender", "prefix", "country", "traffic_class", "batch")
    typed = {name: getattr(c.form, name).strip() or None for name in names}
    if not any(typed.values()):
        raise OperatorError("Fill in at least one filter, to say which messages.")
    check_order(c.kafka, c.author.who, c.form.reason)
    return read_selection(c.config, Filters(**typed, since_ms=since_ms, until_ms=until_ms))


def _waiting(c: Context, selection: Selection) -> str:
    found = count_selection(c.kafka, c.config, selection, _COUNT_S)
    return f"{describe_count(found)} The filters: {describe(selection)}."


def _preview_hold(c: Context) -> Preview:
    return Preview([_waiting(c, _selection(c)), "Later messages that match are held too, until you release them."])


def _hold(c: Context) -> Done:
    placed = holding.place_hold(c.kafka, _selection(c), c.form.reason, c.author.who)
    return Done([f"Hold {placed.id} is in force.", describe_obedience(c.kafka)])


def _preview_release(c: Context) -> Preview:
    if not (found := holding.holds_to_release(c.kafka, c.form.hold, None)):
        return Preview(["This hold has ended."], is_empty=True)
    held = holding.count_held(c.kafka, found).count(c.form.hold)
    return Preview([f"{held:,} held messages will be sent, and the hold on {describe(found[0].selection)} ends."])


def _release(c: Context) -> Done:
    holding.holds_to_release(c.kafka, c.form.hold, None)  # raises if there is no such hold
    holding.release(c.kafka, [c.form.hold], None, c.author.who)
    return Done([f"Hold {c.form.hold} has ended."])


def _preview_cancel(c: Context) -> Preview:
    waiting = _waiting(c, _selection(c, until_ms=c.ticket.at))
    return Preview([waiting, "Messages that are accepted later are sent."], ["This cannot be undone."])


def _cancel(c: Context) -> Done:
    selection = _selection(c, until_ms=c.ticket.at)
    if all(order.id != c.ticket.id for order in stored_orders(c.kafka)):
        cancel_selection(c.kafka, selection, c.author.who, c.form.reason, c.ticket.id)
    return Done(["Cancelled. Each that had not left gets its receipt and its refund.", describe_obedience(c.kafka)])


def _plan_resend(c: Context) -> resending.ResendPlan:
    selection = _selection(c, until_ms=c.ticket.at, since_ms=c.ticket.at - DAY_MS)
    return resending.plan_resend(c.kafka, c.database(), selection, c.form.via.strip() or None)


def _preview_resend(c: Context) -> Preview:
    plan = _plan_resend(c)
    return Preview(plan.summary(), is_empty=not plan.resends)


def _resend(c: Context) -> Done:
    resending.resend(c.kafka, plan := _plan_resend(c), c.author.who, c.form.reason)
    return Done([f"Resent {len(plan.resends):,}. Each one's timeline has the id of its copy."])


def _changes(applied: Applied) -> list[str]:
    lines = [str(change) for change in applied.changes[:_CHANGES_SHOWN]]
    more = len(applied.changes) - len(lines)
    return [*lines, *([f"and {more:,} more"] if more else []), *applied.notes]


def _applied(applied: Applied) -> Done:
    behind = [f"{', '.join(applied.behind)} has not taken it up yet."] if applied.behind else []
    return Done([f"Done, as version {applied.version}." if applied.changes else "It is so already.", *behind])


def _enabling(*, enabled: bool) -> Action:
    def change(c: Context, *, dry_run: bool) -> tuple[Applied, list[str]]:
        section, name = ("providers", c.form.provider) if c.form.provider else ("customers", c.form.customer)
        return set_enabled(c.settings, c.author, section, name, enabled=enabled, note=c.form.reason, dry_run=dry_run)

    def preview(c: Context) -> Preview:
        applied, warnings = change(c, dry_run=True)
        if not applied.changes:
            return Preview(["It is so already."], is_empty=True)
        if enabled:
            return Preview(_changes(applied), warnings)
        effect = (
            "It is unbound. Its messages take their route's next provider, or wait."
            if c.form.provider
            else "Its binds end, and its logins are refused. What it has queued is still sent, unless you hold that."
        )
        return Preview([*_changes(applied), effect], warnings)

    return Action(preview, lambda c: _applied(change(c, dry_run=False)[0]))


def _roll_back(c: Context, warnings: list[str], *, dry_run: bool) -> Applied:
    if not c.form.version:
        raise OperatorError("Say which version to go back to.")
    wanted = Rollback(int(c.form.version))
    return roll_back(c.settings, c.author, wanted, note=c.form.reason, dry_run=dry_run, confirm=warnings.extend)


def _preview_rollback(c: Context) -> Preview:
    warnings: list[str] = []
    applied = _roll_back(c, warnings, dry_run=True)
    if not applied.changes:
        return Preview(["The configuration is like that version already."], is_empty=True)
    return Preview([*_changes(applied), "Passwords stay as they are now."], warnings)


def _rollback(c: Context) -> Done:
    if c.config.version != c.ticket.version and _roll_back(c, [], dry_run=True).changes:
        raise OperatorError("The configuration has changed since this was shown, so nothing was done. Look again.")
    return _applied(_roll_back(c, [], dry_run=False))


def _asked_top_up(c: Context) -> TopUp:
    name = customer_named(c.config, c.form.customer).name
    return new_top_up(c.config, name, c.form.amount, c.form.reference.strip() or c.ticket.id, c.author.who)


def _preview_top_up(c: Context) -> Preview:
    top_up, accounts = _asked_top_up(c), Accounts.read(c.kafka, c.config)
    if first := accounts.first_use(top_up):
        raise OperatorError(f"{first.author} used this reference at {iso_time(first.at)}, and each counts once.")
    balance = accounts.of(top_up.customer).purse(top_up.currency).balance
    amount, before, after = (money_text(n, top_up.currency) for n in (top_up.amount, balance, balance + top_up.amount))
    return Preview([f"This adds {amount} to {top_up.customer}, whose balance goes from {before} to {after}."])


def _top_up(c: Context) -> Done:
    top_up = _asked_top_up(c)
    amount = money_text(top_up.amount, top_up.currency)
    if (balance := add_credit(c.kafka, c.config, top_up).balance) is None:
        return Done([f"Stored {amount}. No node has applied it yet, and one will. Do not add it again."])
    return Done([f"Added {amount}. The balance is {money_text(balance, top_up.currency)}."])


def _test_submit(form: Form) -> Submit:
    return Submit(source=form.sender.strip() or None, to=form.to, text=form.text)


def _preview_test(c: Context) -> Preview:
    message = admit_for(c.settings, c.kafka, c.config, c.form.customer, _test_submit(c.form), c.ticket.id)
    size = f"{message.segments} segment{'s' * (message.segments > 1)}"
    lines = [f"One message of {size} goes from {message.source} to {message.destination}, as {message.customer}'s."]
    if (charge := message.charge) and charge.price:
        lines.append(f"{message.customer} is charged {money_text(charge.price * message.segments, charge.currency)}.")
    return Preview(lines)


def _test(c: Context) -> Done:
    sent = send_test(c.settings, c.kafka, c.form.customer, _test_submit(c.form), c.author.who, c.ticket.id)
    return Done([f"Accepted as {sent.id}."], message=sent.id)


def _letters_shown(c: Context) -> list[DeadLetter]:
    return [one for one in dead_letters.dead_letters(c.kafka) if one.at <= c.ticket.at]


def _preview_replay(c: Context) -> Preview:
    letters = _letters_shown(c)
    topics = Counter(one.topic for one in letters if dead_letters.is_replayable(one))
    lines = [f"{count:,} go back to {topic}." for topic, count in topics.most_common(_CHANGES_SHOWN)]
    if stuck := len(letters) - topics.total():
        lines.append(f"{stuck:,} hold nothing that can be replayed, and stay.")
    return Preview(lines or ["There are no dead letters."], is_empty=not topics)


def _replay(c: Context) -> Done:
    chosen = list(filter(dead_letters.is_replayable, _letters_shown(c)))
    dead_letters.replay(c.kafka, chosen, c.author.who)
    return Done([f"Replayed {len(chosen):,}."])


ACTIONS = {
    "hold": Action(_preview_hold, _hold),
    "release": Action(_preview_release, _release),
    "cancel": Action(_preview_cancel, _cancel),
    "resend": Action(_preview_resend, _resend),
    "suspend": _enabling(enabled=False),
    "resume": _enabling(enabled=True),
    "rollback": Action(_preview_rollback, _rollback),
    "top-up": Action(_preview_top_up, _top_up),
    "test": Action(_preview_test, _test),
    "replay": Action(_preview_replay, _replay),
}
