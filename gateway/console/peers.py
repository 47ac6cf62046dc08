"""Customers, providers and price lists, as the page shows them. No I/O."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeVar

from gateway.audit.facts import CANARY, Cluster
from gateway.model.config import Config, Customer, Provider
from gateway.model.errors import OperatorError
from gateway.model.price_keys import split_key
from gateway.model.prices import Prices
from gateway.operations.status import connections_of
from gateway.registry.document import suggest
from gateway.tracking.outlook import ProviderOutlook, provider_outlooks

T = TypeVar("T")

PAGE = 50
# Only keys that are named here reach a browser, so a new secret stays out by itself.
_CUSTOMER_LIMITS = {
    "rate", "max_binds", "max_segments", "max_queued", "window", "traffic_class", "allow_priority", "allow_from",
    "deny_from", "senders", "countries", "quiet_hours", "on_pumping", "numbers", "country",
}  # fmt: skip
_CUSTOMER_MONEY = {"prepaid", "credit_limit", "low_balance", "daily_cap", "daily_cap_by_country", "plan", "currency"}
_PROVIDER_KEYS = {"kind", "bind_type", "binds", "rate", "window", "tls", "account", "failover_seconds", "unanswered"}


def page_of(rows: Sequence[T], start: int) -> dict[str, Any]:
    return {"rows": rows[start : start + PAGE], "start": start, "size": PAGE, "total": len(rows)}


def customer_in(config: Config, name: str) -> Customer:
    if name == CANARY or name not in config.customers:
        raise OperatorError(f"There is no customer {name}; {suggest(name, config.customers.keys() - {CANARY})}")
    return config.customers[name]


def provider_in(config: Config, name: str) -> Provider:
    if name == CANARY or name not in config.providers:
        raise OperatorError(f"There is no provider {name}; {suggest(name, config.providers.keys() - {CANARY})}")
    return config.providers[name]


def customer_list(cluster: Cluster, typed: str, start: int) -> dict[str, Any]:
    """Those whose name has `typed` in it, in any letter case."""
    part, customers = typed.strip().casefold(), cluster.config.customers
    names = sorted((name for name in customers if part in name.casefold() and name != CANARY), key=str.casefold)
    binds = sum((Counter(beat.about.binds) for beat in cluster.nodes), Counter[str]())
    page = page_of(names, start)
    page["rows"] = [
        {
            "name": name,
            "state": _state(cluster, customers[name]),
            "binds": binds[name],
            "rate": customers[name].rate,
            "has_webhook": bool(customers[name].webhook),
        }
        for name in page["rows"]
    ]
    return page


def customer_page(cluster: Cluster, name: str, *, with_money: bool) -> dict[str, Any]:
    customer = customer_in(cluster.config, name)
    shown = _CUSTOMER_LIMITS | (_CUSTOMER_MONEY if with_money else set())
    return {
        "name": name,
        "state": _state(cluster, customer),
        "limits": customer.model_dump(mode="json", include=shown, exclude_defaults=True),
    }


def _state(cluster: Cluster, customer: Customer) -> str:
    is_slowed = any(customer.name in beat.about.load.slowed for beat in cluster.nodes)
    return "suspended" if not customer.enabled else "slowed" if is_slowed else "active"


def provider_page(cluster: Cluster, name: str) -> dict[str, Any]:
    config = cluster.config
    provider = provider_in(config, name)
    outlook = provider_outlooks(cluster.nodes, [name]).get(name, ProviderOutlook())
    return {
        "name": name,
        "settings": {"address": provider.address} | provider.model_dump(mode="json", include=_PROVIDER_KEYS),
        "connections": connections_of(name, config, cluster.nodes),
        "outlook": outlook.summary() if outlook.is_up and outlook.depth else "",
        "routes": sorted(route.name for route in config.routes.values() if name in route.providers)[:PAGE],
    }


def price_list(prices: Prices, typed: str, start: int) -> dict[str, Any]:
    """The rows whose destination begins with `typed`, or is a prefix of it, as of a whole number."""
    part = "".join(typed.split()).removeprefix("+").upper()
    keys = [key for key in prices if key.startswith(part) or part.startswith(key.partition("@")[0])]
    page = page_of(keys, start)
    page["rows"] = [
        {"destination": destination, "since": since, "price": f"{prices[key]:f}" if prices[key].is_finite() else None}
        for key in page["rows"]
        for destination, since in [split_key(key)]
    ]
    return page
