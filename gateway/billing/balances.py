"""A node's copy of the accounts, from the ledgers' checkpoints, for early refusals and for customers' questions.

It only advises: the ledger decides. No I/O, and the clock is passed in.
"""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy

from msgspec import Struct

from gateway.billing import rules
from gateway.billing.records import DAY_MS, Account, Usage, account_key, account_partition, decode_account
from gateway.model.charges import Limits
from gateway.model.config import Config
from gateway.model.ids import KEYED
from gateway.model.records import Message
from gateway.queues.backlog import checkpoint_name
from gateway.queues.subqueues import SEPARATOR

# What this node accepted is in a checkpoint by then, even across a takeover, unless Kafka never stored it.
_PENDING_S = 5


class BalanceView(Struct, frozen=True):
    """An account at one moment. Amounts are in the units of `gateway.model.money`, and None is no limit."""

    balance: int
    available: int | None  # what may still be spent
    currency: str
    today: Usage
    messages_left_today: int | None
    money_left_today: int | None


def view_of(account: Account, limits: Limits, currency: str, now_ms: int) -> BalanceView:
    balance = account.purse(currency).balance
    today, cap = account.today if account.at // DAY_MS >= now_ms // DAY_MS else Usage(), limits.cap
    return BalanceView(
        balance=balance,
        available=None if limits.floor is None else max(0, balance - limits.floor),
        currency=currency,
        today=Usage(messages=today.messages, money=today.money),
        messages_left_today=None if cap is None or cap.messages is None else max(0, cap.messages - today.messages),
        money_left_today=None if cap is None or cap.money is None else max(0, cap.money - today.money),
    )


def stored_name(topic: str, partition: int, key: str) -> str:
    """The name of an account's or a reference's checkpoint."""
    return f"{checkpoint_name(topic, partition)}{SEPARATOR}{key}"


def account_name(topic: str, config: Config, customer: str) -> str:
    """Of the checkpoint of the customer that has this name now."""
    return stored_name(topic, account_partition(customer, config), account_key(customer, config.generation(customer)))


class _Copy(Struct):
    """An account as it was stored, plus what this node has accepted since that was read."""

    generation: int
    name: str
    stored: bytes | None
    account: Account
    until: float = math.inf


class Balances:
    """The accounts as this node knows them.

    It errs only towards accepting: what the node has accepted counts until the next checkpoint, which may not have it
    all. A message that it lets through in error is rejected by the ledger.
    """

    def __init__(self, topic: str) -> None:
        self.is_loaded = False  # until then a missing checkpoint says nothing
        self._topic = topic
        self._newest: Callable[[str], bytes | None] = lambda name: None
        self._copies: dict[str, _Copy] = {}

    def follow(self, newest: Callable[[str], bytes | None]) -> None:
        """`newest` gives a checkpoint's bytes by its name. It must already have all that were stored until now."""
        self._newest, self.is_loaded = newest, True

    def account(self, config: Config, customer: str, now_s: float) -> Account:
        return self._copy(config, customer, now_s).account

    def obstacle(self, config: Config, messages: Sequence[Message], now_s: float) -> rules.Obstacle | None:
        """What stops one customer's messages, taken together."""
        if not self.is_loaded:
            return None
        account = self._copy(config, messages[0].customer, now_s).account
        rules.advance(account, messages[0].accepted_at, is_fresh=True)
        is_batch = len(messages) > 1
        if is_batch:
            account = deepcopy(account)
        for passed, message in enumerate(messages):
            if (charge := message.charge) is not None and charge.limits is not None:
                if found := rules.obstacle(account, charge.limits, charge.amount, charge.currency):
                    return found._replace(detail=f"{found.detail} after {passed:,} of the batch") if passed else found
                if is_batch:
                    rules.spend(account, rules.open_purse(account, charge.currency)[1], charge.limits, charge.amount)
        return None

    def count(self, messages: Sequence[Message], now_s: float) -> None:
        """Notes the messages for which `obstacle` has just found nothing.

        A keyed message may be a repeat, and a part may never be joined, so those are left to the ledger.
        """
        if (copy := self._copies.get(messages[0].customer)) is None:
            return
        account = copy.account
        for message in messages:
            charge = message.charge
            if charge and charge.limits and charge.segments == message.segments and message.id[0] != KEYED:
                rules.spend(account, rules.open_purse(account, charge.currency)[1], charge.limits, charge.amount)
        if copy.until == math.inf:
            copy.until = now_s + _PENDING_S

    def _copy(self, config: Config, customer: str, now_s: float) -> _Copy:
        copy, generation = self._copies.get(customer), config.generation(customer)
        if copy is None or copy.generation != generation:
            name = account_name(self._topic, config, customer)
        elif self._newest(name := copy.name) is copy.stored and now_s < copy.until:
            return copy
        stored = self._newest(name)
        account = decode_account(stored) if stored else Account()
        copy = self._copies[customer] = _Copy(generation=generation, name=name, stored=stored, account=account)
        return copy
