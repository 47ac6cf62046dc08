"""The commands that top up a customer's account and show it."""

import getpass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.cli.common import AsJson, print_json, print_table, running_settings

if TYPE_CHECKING:
    from gateway.billing.records import Account
    from gateway.model.config import Config

_LAST_TOP_UPS = 10


def register(app: typer.Typer) -> None:
    credit = typer.Typer(no_args_is_help=True, help="Top up a customer's balance, or show it.")
    credit.command(context_settings={"ignore_unknown_options": True})(add)  # so that -5 is an amount
    credit.command()(show)
    app.add_typer(credit, name="credit", rich_help_panel="Configure")


def add(
    customer: Annotated[str, typer.Argument(help="Whose balance.")],
    amount: Annotated[str, typer.Argument(help="Such as 12.30, in the customer's currency. Negative takes away.")],
    reference: Annotated[
        str | None, typer.Option(help="Such as the payment's number. Each counts once, so a repeat is safe.")
    ] = None,
    author: Annotated[str | None, typer.Option(help="Who did it. The default is your login name.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add to a customer's balance."""
    from gateway.billing.rules import money_text
    from gateway.kafka.blocking import Kafka
    from gateway.model.money import format_amount
    from gateway.operations.credit import add_credit, new_top_up
    from gateway.operations.messages import customer_named
    from gateway.registry.store import published_config

    kafka = Kafka(running_settings())
    config = published_config(kafka)
    name = customer_named(config, customer).name
    done = add_credit(kafka, config, new_top_up(config, name, amount, reference, author or getpass.getuser()))
    top_up, added = done.top_up, money_text(done.top_up.amount, done.top_up.currency)
    if as_json:
        balance = None if done.balance is None else format_amount(done.balance)
        fields = {"customer": name, "amount": format_amount(top_up.amount), "reference": top_up.reference}
        print_json(fields | {"author": top_up.author, "repeat": done.is_repeat, "balance": balance})
    elif done.balance is None:
        typer.echo(f"Stored {added} for {name}, under the reference {top_up.reference}.")
        typer.echo("No node has applied it yet, and one will. Do not add it again under another reference.")
    else:
        what = "Nothing was added: {1} already has {0}" if done.is_repeat else "Added {0} to {1}"
        typer.echo(f"{what.format(added, name)}, under the reference {top_up.reference}.")
        typer.echo(f"The balance is {money_text(done.balance, top_up.currency)}.")


def show(
    customer: Annotated[str | None, typer.Argument(help="Leave it out for all that have an account.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a balance, today's use and the top-ups."""
    from gateway.kafka.blocking import Kafka
    from gateway.model.money import format_amount
    from gateway.operations.credit import Accounts
    from gateway.operations.messages import customer_named
    from gateway.registry.store import published_config
    from gateway.runtime.clock import iso_time

    kafka = Kafka(running_settings())
    config = published_config(kafka)
    names = sorted(config.customers) if customer is None else [customer_named(config, customer).name]
    accounts = Accounts.read(kafka, config)
    found = {name: accounts.of(name) for name in names}
    shown = [
        _fields(config, name, account)
        for name, account in found.items()
        if customer or account.purses or config.customers[name].has_credit
    ]
    top_ups = [
        {"at": iso_time(t.at), "amount": format_amount(t.amount), "reference": t.reference, "author": t.author}
        for t in (accounts.top_ups(customer) if customer else ())
    ]
    if as_json:
        print_json(shown[0] | {"top_ups": top_ups} if customer else shown)
        return
    columns = ("customer", "terms", "balance", "available", "currency", "topped_up", "charged", "refunded")
    print_table(
        [*(column.replace("_", " ").capitalize() for column in columns), "Messages today", "Spent today"],
        ([*(one[column] for column in columns), one["today"].messages, one["today"].money] for one in shown),
    )
    if top_ups:
        typer.echo(f"\nTop-ups, {min(len(top_ups), _LAST_TOP_UPS)} of {len(top_ups)}:")
        print_table(["At", "Amount", "Reference", "Author"], (list(t.values()) for t in top_ups[-_LAST_TOP_UPS:]))


def _fields(config: "Config", name: str, account: "Account") -> dict[str, Any]:
    from msgspec.structs import asdict

    from gateway.billing.balances import view_of
    from gateway.billing.records import DAY_MS
    from gateway.billing.terms import limits_of
    from gateway.ingress.http.account_bodies import Balance
    from gateway.model.money import format_amount
    from gateway.runtime.clock import wall_ms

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
