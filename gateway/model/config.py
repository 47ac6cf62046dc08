"""The whole configuration: the snapshot of customers, providers and routes that nodes run on.

In a snapshot, a customer's password is a hash, and other secrets are encrypted.
"""

from decimal import Decimal
from typing import Final, Literal

from pydantic import BaseModel, ConfigDict, Field

from gateway.model.customer import Customer as Customer
from gateway.model.keys import Entry as Entry
from gateway.model.money import Rates
from gateway.model.plan import ExchangeRate, Plan
from gateway.model.provider import Provider as Provider
from gateway.model.route import Route as Route

# The name of the audit's own customer, provider and route. That provider is down except during an audit.
CANARY = "heliograph-canary"
# The newest `Config.format` that this release runs on.
CONFIG_FORMAT: Final = 2

SECTIONS: dict[str, type[Entry]] = {"customers": Customer, "providers": Provider, "routes": Route}
SECTIONS |= {"plans": Plan, "exchange_rates": ExchangeRate}

PRICED_SECTIONS: Final = ("providers", "plans", "customers")
# The table from prefixes to networks is stored and published as a price list is, under this name.
NETWORKS: Final = "networks:"


def list_name(section: str, name: str) -> str:
    """The name of an entry's price list. A provider's is the provider's own."""
    return name if section == "providers" else f"{section}:{name}"


def owner_of(list_name: str) -> tuple[str, str]:
    """The section and the name of the entry that a price list belongs to."""
    section, _, name = list_name.rpartition(":")
    return section or "providers", name


class Retired(BaseModel):
    """What remains of a removed provider: its queues keep an owner, who hands their messages on."""

    binds: int
    at: int


class PriceListRef(BaseModel):
    """Names one immutable price list, which is in the database's price history and on `gateway-prices`."""

    model_config = ConfigDict(frozen=True)

    version: int  # of the configuration that first named it
    digest: str
    count: int


class Config(BaseModel):
    """One version of the whole configuration."""

    model_config = ConfigDict(hide_input_in_errors=True)

    # In format 1 each customer has a delivery topic of its own, and prices are in the providers' entries.
    # In format 2 all customers share `customer-deliveries`, and prices are published apart.
    format: Literal[1, 2] = 1
    version: int = 0
    partitions: int = 0  # of the shared topics; every writer and reader must agree on it
    # Records that must meet are hashed over the count that the cluster began with, so growth parts none.
    hashed_partitions: int = 0
    key_fingerprint: str = ""  # of the key that encrypted the secrets
    customers: dict[str, Customer] = {}
    providers: dict[str, Provider] = {}
    routes: dict[str, Route] = {}
    plans: dict[str, Plan] = {}
    exchange_rates: dict[str, ExchangeRate] = {}
    networks: dict[str, Decimal] = Field(default={}, exclude=True)  # only within a change, until it is detached
    queue_partitions: dict[str, int] = {}  # by provider: its highest bind count ever
    retired: dict[str, Retired] = {}
    price_lists: dict[str, PriceListRef] = {}  # by `list_name`; in format 2 only
    # By name: how many customers of that name have been removed. In format 2 only.
    generations: dict[str, int] = {}

    def generation(self, customer: str) -> int:
        """Tells the customer of this name from the removed ones. Their records carry a lower number."""
        return self.generations.get(customer, 0)

    def currency_of(self, customer: str) -> str:
        """Of a customer's prices and balance. Empty if neither it nor its plan names one."""
        entry = self.customers[customer]
        plan = self.plans.get(entry.plan or "")
        return entry.currency or (plan and plan.currency) or ""

    def rates(self) -> Rates:
        return Rates({f"{name}/{entry.to}": entry.rate for name, entry in self.exchange_rates.items()})

    def provider_groups(self) -> dict[str, tuple[str, ...]]:
        """The providers that a request can ask for, by each name and `smsc_id`."""
        groups: dict[str, tuple[str, ...]] = {}
        for name, provider in sorted(self.providers.items()):
            if provider.bind_type != "receiver" and name != CANARY:
                for label in dict.fromkeys((name, provider.smsc_id or name)):
                    groups[label] = (*groups.get(label, ()), name)
        return groups

    def pricing(self, provider: str) -> PriceListRef | dict[str, Decimal]:
        """What to compare to see whether a provider's prices have changed, in either format."""
        return self.price_lists.get(provider) or self.providers[provider].prices
