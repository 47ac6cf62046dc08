"""The entries of the configuration that are about money alone: plans and exchange rates."""

from decimal import Decimal
from typing import Annotated

from pydantic import Field, model_validator

from gateway.model.keys import Entry
from gateway.model.price_keys import Currency, SellingPrices


class Plan(Entry):
    """A list of selling prices that customers can share."""

    currency: Currency | None = None
    # In a snapshot only a short list is here. `Config.price_lists` names any other.
    prices: SellingPrices = {}


class ExchangeRate(Entry):
    """What the currency `name` is worth: one of it is `rate` of the currency `to`."""

    name: Currency
    to: Currency
    rate: Annotated[Decimal, Field(gt=0, max_digits=24, decimal_places=12)]

    @model_validator(mode="after")
    def _links_two(self) -> "ExchangeRate":
        if self.name == self.to:
            raise ValueError("name and to are the same currency; remove this entry")
        return self
