"""The one writer of balances: it applies an account log's records in their order. No I/O, no clock.

Every decision is a function of the log alone, as prices, limits and times are in the records. So a replay, or a former
owner that has not yet noticed its end, makes the same entries under the same numbers, and cannot spend anything again.
"""

from collections.abc import Callable

from gateway.billing import rules
from gateway.billing.account_log import AccountLog, key_of
from gateway.billing.notices import low_balance_notice
from gateway.billing.records import Account, Entries, Entry, Refund, TopUp
from gateway.model.charges import Limits
from gateway.model.money import MAX_UNITS, UNITS
from gateway.model.records import CustomerReceipt, Ended, Message, MessageSummary, Stamp, encode
from gateway.queues.effects import Effects
from gateway.runtime import metrics
from gateway.text import splitting

_NO_LIMITS = Limits()


class Ledger:
    """Charges, refunds and tops up the accounts of one partition. Its entries and rejections go into `effects`."""

    def __init__(self, log: AccountLog, effects: Effects, entries_topic: str) -> None:
        self._log, self._effects, self._entries_topic = log, effects, entries_topic
        self._batch: dict[str, tuple[Account, Entries]] = {}  # the accounts that this batch has touched

    def apply_batch(
        self, limit: int, send_on: Callable[[int, Message], None], notify: Callable[[str, CustomerReceipt], None]
    ) -> int:
        """Returns how many records it finished.

        `send_on` gets each message that was paid for, with its offset, and `notify` each notice of a low balance.
        """
        log, batch, count = self._log, self._batch, 0
        while count < limit and (job := log.take()) is not None:
            count += 1
            record, offset = job.item, job.offset
            if (touched := batch.get(key := key_of(record))) is None:
                entries = Entries(customer=record.customer, generation=record.generation, entries=[])
                touched = batch[key] = log.account(key), entries
            account, made = touched[0], touched[1].entries
            if offset >= account.next_offset:
                account.next_offset = offset + 1
                rules.advance(account, record.queued_at, is_fresh=record.stamp is None)
                if isinstance(record, Message):
                    if self._charge(account, made, offset, record, notify):
                        send_on(offset, record)
                elif isinstance(record, Refund):
                    made.append(_refund(account, record))
                elif fits(account, record) and log.is_first_use(offset, record):
                    made.append(_top_up(account, record))
            log.finish(job)
        self._close_batch()
        return count

    def _charge(
        self,
        account: Account,
        made: list[Entry],
        offset: int,
        message: Message,
        notify: Callable[[str, CustomerReceipt], None],
    ) -> bool:
        """Returns whether the message may be sent."""
        charge = message.charge
        if charge is None or charge.number:
            return True
        limits, charge.limits = charge.limits or _NO_LIMITS, None
        charge.segments = message.segments if len(message.parts) == 1 else _joined_segments(message)
        amount = charge.amount
        if obstacle := rules.obstacle(account, limits, amount, charge.currency):
            message.charge = None
            summary = MessageSummary.of(message)
            self._effects.events.append(
                Ended(summary, at=account.at, status="rejected", error=obstacle.error, detail=obstacle.detail)
            )
            metrics.UNPAID.labels(message.customer, obstacle.error).inc()
            return False
        charge.currency, purse = rules.open_purse(account, charge.currency)
        rules.spend(account, purse, limits, amount)
        if charge.price is None:
            message.charge = None
            return True
        charge.number = account.entries = account.entries + 1
        entry = Entry(
            number=charge.number,
            kind="charge",
            at=account.at,
            amount=-amount,
            balance=purse.balance,
            currency=charge.currency,
            message_id=message.id,
            accepted_at=message.accepted_at,
            destination=message.destination,
            segments=charge.segments,
        )
        made.append(entry)
        if limits.low is not None and entry.balance < limits.low <= entry.balance + amount:
            stamp = Stamp(source=f"ledger{self._log.partition}", number=offset)
            notify(message.customer, low_balance_notice(message, entry, limits.low, stamp))
        return True

    def _close_batch(self) -> None:
        for key, (account, made) in self._batch.items():
            self._log.note_change(key, account)
            if made.entries:
                self._effects.writes.append((self._entries_topic, self._log.partition, encode(made), None))
                _count(made)
        self._batch.clear()


def _joined_segments(message: Message) -> int:
    """Of a message that came in parts: one for each, unless its parts were larger than a segment."""
    elements = max(len(part.elements) for part in message.parts)
    try:
        return max(message.segments, len(splitting.split(message.body, message.coding, elements)))
    except splitting.TooLong:
        return splitting.MAX_SEGMENTS


def fits(account: Account, top_up: TopUp) -> bool:
    """Whether the sums stay within what a record can hold."""
    purse = account.purse(top_up.currency)
    return max(abs(purse.topped_up + top_up.amount), abs(purse.balance + top_up.amount)) <= MAX_UNITS


def _top_up(account: Account, top_up: TopUp) -> Entry:
    currency, purse = rules.open_purse(account, top_up.currency)
    purse.topped_up += top_up.amount
    account.entries += 1
    return Entry(
        number=account.entries,
        kind="top-up",
        at=account.at,
        amount=top_up.amount,
        balance=purse.balance,
        currency=currency,
        reference=top_up.reference,
        author=top_up.author,
    )


def _refund(account: Account, refund: Refund) -> Entry:
    currency, purse = rules.open_purse(account, refund.currency)
    purse.refunded += refund.amount
    account.entries += 1
    return Entry(
        number=account.entries,
        kind="refund",
        at=account.at,
        amount=refund.amount,
        balance=purse.balance,
        currency=currency,
        message_id=refund.message_id,
        accepted_at=refund.accepted_at,
        destination=refund.destination,
        segments=refund.segments,
        reference=refund.reason,
    )


def _count(made: Entries) -> None:
    sums: dict[tuple[str, str], int] = {}
    for entry in made.entries:
        if entry.kind != "top-up":
            sums[entry.kind, entry.currency] = sums.get((entry.kind, entry.currency), 0) + abs(entry.amount)
    for (kind, currency), amount in sums.items():
        counter = metrics.CHARGED if kind == "charge" else metrics.REFUNDED
        counter.labels(made.customer, currency).inc(amount / UNITS)
