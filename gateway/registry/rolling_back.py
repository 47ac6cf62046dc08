"""Works out the configuration that a rollback leads to. No I/O.

It is the earlier one, with two exceptions. Secrets stay as they are now, since one may have been replaced because it
was stolen. And a customer whose name was given to someone else stays that newcomer's, with all that points to it.
"""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from pydantic import ValidationError

from gateway.model.config import CANARY, NETWORKS, SECTIONS, Config, Customer, PriceListRef, Provider, owner_of
from gateway.model.prices import Prices
from gateway.registry.changes import settle
from gateway.registry.document import SECRET_KEYS, Document, refuse
from gateway.registry.price_rules import with_prices
from gateway.registry.secrets import Vault
from gateway.registry.undoing import Past, Place
from gateway.registry.warnings import listed

NETWORKS_PLACE: Place = ("tables", "networks")  # as `differences` names it
_SEALED_KEYS = (*SECRET_KEYS, "sealed_request", "callback_version")  # the last decides a callback's token
_LOGIN_KEYS = ("kind", "host", "port", "system_id", "username")  # whom a provider's password is for


class Rollback(NamedTuple):
    """An operator's request to go back to a version."""

    version: int
    only: Collection[Place] = ()  # these entries alone; an empty name stands for a whole section
    with_secrets: bool = False
    remove_customers: bool = False  # it may remove those that were made since

    def covers(self, section: str, name: str) -> bool:
        return name != CANARY and (not self.only or (section, name) in self.only or (section, "") in self.only)


def rolled_back(
    now: Config,
    past: Past,
    wanted: Rollback,
    vault: Vault,
    read_prices: Callable[[str, PriceListRef], Prices],
    now_ms: int,
) -> tuple[Config, list[str]]:
    """The new configuration, and a sentence for each way in which it is not the earlier one."""
    newcomers = {name for section, name in past.removed if section == "customers" and name in now.customers}
    sections = {section: dict(getattr(now, section)) for section in SECTIONS}
    left_alone: set[Place] = set()
    secrets = _Secrets(vault, wanted.with_secrets)
    for section, entries in sections.items():
        earlier = getattr(past.config, section)
        for name in sorted(entries.keys() | earlier.keys()):
            place, then, today = (section, name), earlier.get(name), entries.get(name)
            if not wanted.covers(*place):
                continue
            if (section == "customers" and name in newcomers) or (then != today and newcomers & _named(then, today)):
                left_alone.add(place)
            elif then is None:
                del entries[name]
            elif then is not today:
                entries[name] = secrets.restored(place, then, today or past.removed[place])
    refuse(secrets.problems + _removal_problems(now, sections["customers"], wanted))

    new = now.model_copy(update=sections)
    for name in sorted(now.price_lists.keys() | past.config.price_lists.keys()):
        place = NETWORKS_PLACE if name == NETWORKS else owner_of(name)
        if wanted.covers(*place) and place not in left_alone:
            new = _with_list(new, name, past.config.price_lists.get(name), read_prices)
    new = settle(now, new, Document(source=f"With version {wanted.version}"), now_ms)

    returned = sorted(new.customers.keys() - now.customers.keys())
    notes = {
        "These stay as they are, because a customer was removed and its name now is someone else's": left_alone,
        "These keep their latest secrets; --with-secrets restores the earlier ones too": secrets.kept,
        "These come back as new customers, without the balance, opt-outs, messages and derived webhook secret of "
        "the removed ones": [("customers", name) for name in returned],
    }
    return new, [f"{what}: {_listed(places)}." for what, places in notes.items() if places]


def _listed(places: Collection[Place]) -> str:
    return listed([f"{section[:-1]} {name}" for section, name in sorted(places)])


def _named(*entries: Any) -> set[str | None]:
    """The customers whose messages, replies or receipts these entries direct."""
    holders = [*entries, *(service for entry in entries for service in getattr(entry, "services", ()))]
    return {getattr(holder, key, None) for holder in holders for key in ("customer", "replies_to", "copy_receipts_to")}


def _removal_problems(now: Config, kept: Collection[str], wanted: Rollback) -> list[str]:
    if wanted.remove_customers or not (gone := sorted(name for name in now.customers if name not in kept)):
        return []
    return [
        f"Version {wanted.version} has no customer {listed(gone)}. A removed customer's balance and opt-outs cannot "
        "be brought back. Add --remove-customers, or name what to roll back with --only."
    ]


def _with_list(
    config: Config, name: str, ref: PriceListRef | None, read_prices: Callable[[str, PriceListRef], Prices]
) -> Config:
    """An earlier list is stored again, so that the price history says from when it applied once more."""
    present = config.price_lists.get(name)
    if ref is not None:
        return config if present and present.digest == ref.digest else with_prices(config, name, read_prices(name, ref))
    section, owner = owner_of(name)
    if name != NETWORKS and getattr(getattr(config, section).get(owner), "prices", None):
        return config  # `detach_prices` compares the entry's own list with the published one
    return config.model_copy(update={"price_lists": {n: r for n, r in config.price_lists.items() if n != name}})


class _Secrets:
    """Gives restored entries their latest secrets, and notes for which that made a difference."""

    def __init__(self, vault: Vault, go_back_too: bool) -> None:
        self._vault, self._go_back_too = vault, go_back_too
        self.kept: list[Place] = []
        self.problems: list[str] = []

    def restored(self, place: Place, then: Any, latest: Any) -> Any:
        entry = then if self._go_back_too else then.model_copy(update=_latest_secrets(then, latest))
        if entry != then:
            self.kept.append(place)
        if isinstance(entry, Provider):
            revealed = self._vault.reveal(entry)  # which fails if another key has sealed it
            if entry != then and not self._fits(revealed, then, latest):
                self.problems.append(
                    f"The address or login of provider {entry.name} has changed along with its password or request, "
                    "so the latest ones may not fit. Add --with-secrets, or leave it out with --only."
                )
        return entry

    def _fits(self, revealed: Provider, then: Provider, latest: Provider) -> bool:
        try:
            Provider.model_validate(revealed.model_dump(exclude_defaults=True, exclude={"prices"}))
        except ValidationError:
            return False
        return all(getattr(then, key) == getattr(latest, key) for key in _LOGIN_KEYS)


def _latest_secrets(then: Any, latest: Any) -> dict[str, Any]:
    found = {key: getattr(latest, key) for key in _SEALED_KEYS if hasattr(latest, key)}
    if isinstance(then, Customer):
        passwords = {(service.url, service.username): service.password for service in latest.services}
        found["services"] = tuple(
            service.model_copy(update={"password": passwords.get((service.url, service.username), service.password)})
            for service in then.services
        )
    return found
