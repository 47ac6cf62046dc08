"""The keys of a price list, and the types of the configuration's keys that hold prices.

A key names a destination: a prefix (44), a country (GB), a network (234/10) or all others (*). If the price holds only
from a certain time, `@` and that time in epoch milliseconds follow.
"""

import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Final

from pydantic import AfterValidator, Field

from gateway.model.keys import check_country, check_digits
from gateway.model.mobile_networks import network_name
from gateway.model.money import to_units

ANYWHERE: Final = "*"
# In place of a price: this destination has none, although a wider one has.
NO_COVERAGE: Final = Decimal("Infinity")
# In place of a dated price: from then on, the list is as if it had never named this destination.
WITHDRAWN: Final = Decimal("-Infinity")


def dated(destination: str, since_ms: int) -> str:
    return f"{destination}@{since_ms}" if since_ms else destination


def split_key(key: str) -> tuple[str, int]:
    """The destination, and the time from which its price holds, or 0."""
    destination, _, since = key.partition("@")
    return destination, int(since or 0)


def read_time(text: str) -> int:
    """Epoch milliseconds of an ISO 8601 day or time, in UTC unless it has an offset. Raises ValueError."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise ValueError(f"{text!r} is not a date; write it as 2027-01-31 or 2027-01-31T08:00+01:00") from None
    return max(0, round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))


def _price_key(typed: str) -> str:
    destination, _, since = typed.partition(" from ")
    destination = destination.strip()
    if network := re.fullmatch(r"([2-9][0-9]{2})/([0-9]{1,3})", destination):
        destination = network_name(int(network[1]), int(network[2]))
    elif re.fullmatch("[A-Za-z]{2}", destination):
        destination = check_country(destination)
    elif re.fullmatch(r"[0-9\s().+-]+", destination):
        destination = check_digits(destination)
    elif destination != ANYWHERE:
        raise ValueError(f"{destination!r} is not a number or prefix, a country or a network; write 44, GB or 234/10")
    return dated(destination, read_time(since) if since else 0)


def _chargeable(price: Decimal) -> Decimal:
    to_units(price)
    return price


def _currency(code: str) -> str:
    if not re.fullmatch("[A-Za-z]{3}", code):
        raise ValueError(f"{code!r} is not a currency; write its three letters, such as EUR")
    return code.upper()


PriceKey = Annotated[str, AfterValidator(_price_key)]
Currency = Annotated[str, AfterValidator(_currency)]
Costs = dict[PriceKey, Annotated[Decimal, Field(ge=0)]]
SellingPrices = dict[PriceKey, Annotated[Decimal, Field(ge=0), AfterValidator(_chargeable)]]
