"""What a message carries about its price. Amounts are in the units of `gateway.model.money`."""

from msgspec import Struct


class Cap(Struct, array_like=True, frozen=True, gc=False):
    """The most that may be accepted in one day. None is no limit."""

    messages: int | None = None
    money: int | None = None


class Limits(Struct, array_like=True, frozen=True, gc=False):
    """A customer's limits as they stood when a message was accepted. They travel with it, so a replay decides alike."""

    floor: int | None = None  # the lowest balance that a charge may leave: 0 if prepaid, None if there is no limit
    low: int | None = None  # a charge that takes the balance below this calls the customer's webhook
    cap: Cap | None = None
    country: str = ""  # of the destination, if `country_cap` applies
    country_cap: Cap | None = None


class Charge(Struct, array_like=True, gc=False):
    """A message's price. Admission quotes it, and the account's ledger makes it final by giving it a `number`."""

    price: int | None  # of one segment; None for a customer that has caps but no prices
    currency: str
    segments: int
    number: int = 0  # of its entry in the account; 0 while nothing was taken
    limits: Limits | None = None  # the ledger takes them off

    @property
    def amount(self) -> int:
        return (self.price or 0) * self.segments
