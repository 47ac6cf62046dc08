"""Tops up accounts and reads them. Both go through Kafka alone, so they work without the database."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import asdict

from gateway.billing.account_log import is_account_key
from gateway.billing.balances import Balances, account_name, stored_name, view_of
from gateway.billing.ledger import fits
from gateway.billing.records import (
    DAY_MS,
    Account,
    Reference,
    TopUp,
    account_key,
    account_partition,
    decode_account,
    decode_reference,
    reference_key,
)
from gateway.billing.rules import money_text
from gateway.billing.terms import limits_of
from gateway.ingress.http.account_bodies import Balance
from gateway.kafka.blocking import Kafka
from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.model.ids import new_id
from gateway.model.money import MAX_UNITS, format_amount, parse_amount
from gateway.model.records import encode
from gateway.queues.backlog import checkpoint_name
from gateway.queues.checkpoints import StoredCheckpoints
from gateway.runtime.clock import iso_time, wall_ms

MAX_LABEL = 100  # characters of a reference or an author
_CONFIRM_S = 10  # longer than a takeover


class Accounts:
    """The accounts as the ledgers last stored them."""

    def __init__(self, topic: str, config: Config, saved: StoredCheckpoints) -> None:
        self._topic, self._config, self._saved = topic, config, saved

    @classmethod
    def read(cls, kafka: Kafka, config: Config) -> "Accounts":
        saved = StoredCheckpoints()
        for key, value in kafka.read_compacted(kafka.topics.checkpoints).items():
            saved.add(key, value)
        return cls(kafka.topics.accounts, config, saved)

    def of(self, customer: str) -> Account:
        value = self._saved.newest(account_name(self._topic, self._config, customer))
        return decode_account(value) if value else Account()

    def top_ups(self, customer: str) -> list[TopUp]:
        """Oldest first."""
        partition = account_partition(customer, self._config)
        prefix = account_key(customer, self._config.generation(customer)) + "/"
        keys = self._saved.keys_in(checkpoint_name(self._topic, partition))
        found = [self._reference(partition, key) for key in keys if key.startswith(prefix) and not is_account_key(key)]
        return [use.top_up for use in sorted(filter(None, found), key=lambda use: use.offset)]

    def first_use(self, top_up: TopUp) -> TopUp | None:
        """The top-up that has this one's reference, once it is in the balance."""
        use = self._reference(account_partition(top_up.customer, self._config), reference_key(top_up))
        return use.top_up if use and use.offset < self.of(top_up.customer).next_offset else None

    def balances(self) -> Balances:
        """For admission outside a node."""
        balances = Balances(self._topic)
        balances.follow(self._saved.newest)
        return balances

    def _reference(self, partition: int, key: str) -> Reference | None:
        value = self._saved.newest(stored_name(self._topic, partition, key))
        return decode_reference(value) if value else None


def account_fields(config: Config, name: str, account: Account) -> dict[str, Any]:
    """An account as `credit show --json` prints it."""
    customer, currency, now_ms = config.customers[name], config.currency_of(name), wall_ms()
    purse, countries = account.purse(currency), account.today_by_country
    return {
        "customer": name,
        "terms": "prepaid" if customer.prepaid else "postpaid",
        **asdict(Balance.of(view_of(account, limits_of(customer), currency, now_ms))),
        **{total: format_amount(amount) for total, amount in asdict(purse).items()},
        "today_by_country": {
            country: {"messages": usage.messages, "money": format_amount(usage.money)}
            for country, usage in (countries.items() if account.at // DAY_MS >= now_ms // DAY_MS else ())
        },
    }


def top_up_fields(top_up: TopUp) -> dict[str, str]:
    at, amount = iso_time(top_up.at), format_amount(top_up.amount)
    return {"at": at, "amount": amount, "reference": top_up.reference, "author": top_up.author}


@dataclass(frozen=True)
class ToppedUp:
    """What became of a top-up."""

    top_up: TopUp  # the one that counts under its reference
    is_repeat: bool
    balance: int | None  # None if it is stored, and no node has applied it yet


def new_top_up(config: Config, customer: str, amount: str, reference: str | None, author: str) -> TopUp:
    """Without a reference it gets one of its own. Raises OperatorError."""
    if config.format < 2:
        raise OperatorError("Credit needs every process to run this release. Upgrade them, and apply the file again.")
    try:
        units = parse_amount(amount)
    except ValueError as error:
        raise OperatorError(f"The amount is not usable: {error}.") from None
    if not units:
        raise OperatorError("The amount is zero, so there is nothing to add.")
    now_ms = wall_ms()
    reference = new_id(now_ms) if reference is None else reference.strip()
    for name, label in (("reference", reference), ("author", author)):
        if not (0 < len(label) <= MAX_LABEL and label.isprintable()):
            raise OperatorError(f"The {name} must have 1 to {MAX_LABEL} printable characters.")
    return TopUp(
        customer=customer,
        generation=config.generation(customer),
        amount=units,
        currency=config.currency_of(customer),
        reference=reference,
        author=author,
        at=now_ms,
    )


def add_credit(kafka: Kafka, config: Config, top_up: TopUp) -> ToppedUp:
    """Stores the top-up, unless its reference was used, and waits for the ledger to apply it.

    Raises OperatorError if the reference was used for another amount.
    """
    saved, topics, customer = StoredCheckpoints(), kafka.topics, top_up.customer
    accounts, is_written = Accounts(topics.accounts, config, saved), False
    for record in kafka.follow(topics.checkpoints, None, _CONFIRM_S):
        if record is not None:
            saved.add(record.key(), record.value())
        if (is_written or record is None) and (first := accounts.first_use(top_up)):
            if first.amount != top_up.amount:
                raise OperatorError(
                    f"Nothing was added: {first.author} used the reference {first.reference} for "
                    f"{money_text(first.amount, first.currency)} at {iso_time(first.at)}. Give this one its own."
                )
            balance = accounts.of(customer).purse(top_up.currency).balance
            return ToppedUp(top_up=first, is_repeat=first != top_up, balance=balance)
        if record is None:
            if not fits(accounts.of(customer), top_up):
                raise OperatorError(f"Nothing was added: an account holds {format_amount(MAX_UNITS)} at most.")
            kafka.write([(topics.accounts, account_partition(customer, config), encode(top_up), None)])
            is_written = True
    if not is_written:
        raise OperatorError(f"Nothing was added: Kafka has no topic {topics.checkpoints}. Start a node first.")
    return ToppedUp(top_up=top_up, is_repeat=False, balance=None)
