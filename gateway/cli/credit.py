"""The commands that top up a customer's account and show it."""

import getpass
from typing import Annotated

import typer

from gateway.cli.common import AsJson, print_json, print_table, running_settings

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
    from gateway.operations.credit import Accounts, account_fields, top_up_fields
    from gateway.operations.messages import customer_named
    from gateway.registry.store import published_config

    kafka = Kafka(running_settings())
    config = published_config(kafka)
    names = sorted(config.customers) if customer is None else [customer_named(config, customer).name]
    accounts = Accounts.read(kafka, config)
    found = {name: accounts.of(name) for name in names}
    shown = [
        account_fields(config, name, account)
        for name, account in found.items()
        if customer or account.purses or config.customers[name].has_credit
    ]
    top_ups = list(map(top_up_fields, accounts.top_ups(customer))) if customer else []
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
