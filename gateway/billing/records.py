"""The records of the account log, the entries that its ledger makes, and the state that it stores.

Amounts are in the units of `gateway.model.money`. An account is one customer's name and generation.
"""

import zlib
from typing import Final, Literal

from msgspec import field, msgpack

from gateway.model.config import Config
from gateway.model.records import Message, Record, Stamp

DAY_MS: Final = 86_400_000

EntryKind = Literal["charge", "refund", "top-up"]


class TopUp(Record, tag="top-up/1"):
    """An operator's order to add to a balance, or with a negative amount to take from it."""

    customer: str
    generation: int
    amount: int
    currency: str
    reference: str  # an account takes each only once
    author: str
    at: int
    stamp: Stamp | None = None

    @property
    def queued_at(self) -> int:
        return self.at


class Refund(Record, tag="refund/1"):
    """The tracker's word that some segments of a charged message never left."""

    customer: str
    generation: int
    amount: int
    currency: str
    message_id: str
    accepted_at: int
    destination: str
    segments: int
    charge: int  # the number of the entry that it gives back
    reason: str  # the message's error
    at: int
    stamp: Stamp | None = None  # the place of the event that ended the message, so a replay of it refunds nothing

    @property
    def queued_at(self) -> int:
        return self.at


# What `customer-accounts` holds.
AccountRecord = Message | TopUp | Refund


class Entry(Record):
    """One change of a balance. A replay writes it again, with the same number and the same content."""

    number: int  # counts an account's entries from 1, without gaps
    kind: EntryKind
    at: int  # does not fall as the numbers rise, unless a clock was wrong by over a day
    amount: int  # what it adds to the balance: negative for a charge
    balance: int  # after it, in its currency
    currency: str
    # Of a charge or a refund:
    message_id: str = ""
    accepted_at: int = 0
    destination: str = ""
    segments: int = 0
    reference: str = ""  # a top-up's reference, or a refund's reason
    author: str = ""


class Entries(Record, tag="entries/1"):
    """A record on `account-entries`: consecutive entries of one account."""

    customer: str
    generation: int
    entries: list[Entry]


class Purse(Record):
    """An account's money in one currency: the sums of its entries of each kind."""

    topped_up: int = 0
    charged: int = 0
    refunded: int = 0

    @property
    def balance(self) -> int:
        return self.topped_up - self.charged + self.refunded


class Usage(Record):
    """What counts against a daily cap."""

    messages: int = 0
    money: int = 0


class Account(Record, tag="account/1"):
    """An account's state. It is the ledger's checkpoint, and the balance that every node sees."""

    next_offset: int = 0  # the account's records below this offset of the log are in it
    entries: int = 0
    at: int = 0  # of its last message, top-up or refund
    # By currency. There are several only if the customer's currency was changed, as money is never converted.
    purses: dict[str, Purse] = field(default_factory=dict)
    today: Usage = field(default_factory=Usage)  # on the UTC day of `at`
    today_by_country: dict[str, Usage] = field(default_factory=dict)  # of the countries that have a cap

    def purse(self, currency: str) -> Purse:
        """The money that pays for a price in this currency. What names no currency goes with any one."""
        purses = self.purses
        return purses.get(currency) or (purses.get("") if currency else next(iter(purses.values()), None)) or Purse()


class Reference(Record, tag="reference/1"):
    """The top-up that first used a reference, which is kept so that no later one counts."""

    offset: int
    top_up: TopUp


def account_partition(customer: str, config: Config) -> int:
    """Of `customer-accounts` and `account-entries`."""
    return zlib.crc32(customer.encode()) % config.hashed_partitions


def account_key(customer: str, generation: int) -> str:
    """Names an account among its partition's checkpoints."""
    return f"{customer}/{generation}"


def reference_key(top_up: TopUp) -> str:
    """Names a reference among its partition's checkpoints."""
    return f"{account_key(top_up.customer, top_up.generation)}/{top_up.reference}"


decode_account_record = msgpack.Decoder(AccountRecord).decode
decode_entries = msgpack.Decoder(Entries).decode
decode_account = msgpack.Decoder(Account).decode
decode_reference = msgpack.Decoder(Reference).decode
