"""The types of a customer's keys for credit and daily caps."""

from decimal import Decimal
from typing import Annotated, Final

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from gateway.model.keys import Country
from gateway.model.money import to_units

# In `daily_cap_by_country`, the cap that each country gets which is not listed.
OTHER: Final = "other"
_COUNTRY: TypeAdapter[str] = TypeAdapter(Country)


def _exact(value: Decimal) -> Decimal:
    to_units(value)
    return value


def _country_or_other(value: str) -> str:
    try:
        return OTHER if value.lower() == OTHER else _COUNTRY.validate_python(value)
    except ValueError:
        raise ValueError(f"{value[:40]!r} is neither a two-letter country code, such as GB, nor {OTHER}") from None


Amount = Annotated[Decimal, AfterValidator(_exact)]
Allowance = Annotated[Amount, Field(ge=0)]


class DailyCap(BaseModel):
    """The most that a customer may send in one day, by UTC."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    messages: Annotated[int, Field(ge=0, le=10**12)] | None = None
    money: Allowance | None = None

    @model_validator(mode="after")
    def _caps_something(self) -> "DailyCap":
        if self.messages is None and self.money is None:
            raise ValueError("give messages, money or both")
        return self


CappedCountry = Annotated[str, AfterValidator(_country_or_other)]
