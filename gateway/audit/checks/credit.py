"""Judges the accounts: whether their entries add up, and who can send no more."""

from collections.abc import Iterator, Mapping, Sequence

from gateway.audit.findings import Finding
from gateway.billing.balances import view_of
from gateway.billing.records import Account, Entries, Entry
from gateway.billing.rules import money_text
from gateway.billing.terms import limits_of
from gateway.model.config import Config

_MOST_NAMED = 20  # customers in findings of one kind
_BROKEN = "Kafka has lost or been given records of accounts. See docs/billing.md#when-the-books-do-not-add-up."


def check_entries(config: Config, recent: Sequence[Entries], accounts: Mapping[str, Account]) -> Iterator[Finding]:
    """`accounts` must have been read some seconds after `recent`, as a checkpoint follows its entries."""
    by_customer: dict[str, list[Entry]] = {}
    for batch in recent:
        if batch.customer in accounts and batch.generation == config.generation(batch.customer):
            by_customer.setdefault(batch.customer, []).extend(batch.entries)
    for name, entries in sorted(by_customer.items()):
        account, last = accounts[name], max(entry.number for entry in entries)
        if fault := _fault(entries, account):
            yield Finding("critical", "credit", f"The account of {name} does not add up: {fault}.", _BROKEN, name)
        elif account.entries < last:
            summary = f"The stored balance of {name} is as of entry {account.entries:,}, and entry {last:,} exists."
            action = "If its router has an owner, and the next audit says the same, its checkpoint was lost."
            yield Finding("warning", "credit", summary, action, name)


def _fault(entries: list[Entry], account: Account) -> str:
    numbered: dict[int, Entry] = {}
    for entry in entries:
        if numbered.setdefault(entry.number, entry) != entry:
            return f"two different entries have the number {entry.number:,}"
    for number, entry in numbered.items():
        before = numbered.get(number - 1)
        if before and before.currency in ("", entry.currency) and before.balance + entry.amount != entry.balance:
            return f"the balance after entry {number:,} is not the one before plus its amount"
    if (last := numbered.get(account.entries)) and (stored := account.purse(last.currency).balance) != last.balance:
        found, due = (money_text(amount, last.currency) for amount in (stored, last.balance))
        return f"its balance is {found}, and its last entry leaves {due}"
    return ""


def check_limits(config: Config, accounts: Mapping[str, Account], now_ms: int) -> list[Finding]:
    """Customers that have used their account, and are stopped by it or soon will be."""
    low, capped = [], []
    for name, account in sorted(accounts.items()):
        customer = config.customers[name]
        if not (customer.enabled and account.purses):
            continue
        limits = limits_of(customer)
        view = view_of(account, limits, config.currency_of(name), now_ms)
        if view.available == 0 or (limits.low is not None and view.balance < limits.low):
            state = "no credit left" if view.available == 0 else "a low balance"
            summary = f"Customer {name} has {state}: its balance is {money_text(view.balance, view.currency)}."
            low.append(Finding("info", "credit", summary, "When it has paid, run `heliograph credit add`.", name))
        if view.today.messages and 0 in (view.messages_left_today, view.money_left_today):
            summary = f"Customer {name} has reached its daily cap, with {view.today.messages:,} messages."
            action = "If the traffic is its own, raise `daily_cap`. If not, change its password."
            capped.append(Finding("warning", "credit", summary, action, name))
    return low[:_MOST_NAMED] + capped[:_MOST_NAMED]
