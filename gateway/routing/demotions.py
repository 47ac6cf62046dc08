"""Puts the providers that are below a route's quality floor behind those that are delivering. No I/O, no clock."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

from gateway.model.config import Provider
from gateway.model.countries import quick_country
from gateway.model.quality import TRICKLE, Demotion


class Steered(NamedTuple):
    """An order of providers, with the reason if its first is not the plain order's."""

    providers: list[Provider]
    reason: str = ""


class Demotions:
    """The demotions of one picture, compiled for look-up. It never changes."""

    def __init__(self, demotions: tuple[Demotion, ...] = ()) -> None:
        self.all = demotions
        self._by_scope = {(d.provider, d.floor, d.country, d.customer): d for d in demotions}
        self._providers = {d.provider for d in demotions}
        self._reasons = {d: d.reason for d in demotions}

    def find(self, provider: str, floor: float, country: str, customer: str) -> Demotion | None:
        if provider not in self._providers:
            return None
        scopes = (country, ""), (country, customer), ("", ""), ("", customer)
        return next(filter(None, (self._by_scope.get((provider, floor, *scope)) for scope in scopes)), None)

    def steer(self, plain: list[Provider], floor: float, message_id: str, customer: str, digits: str) -> Steered:
        """Reorders `plain`, whose disabled providers are last. An empty `message_id` is never part of the trickle."""
        if self._providers.isdisjoint([provider.name for provider in plain]):
            return Steered(plain)
        country, enabled = quick_country(digits), [provider for provider in plain if provider.enabled]
        found = {p.name: d for p in enabled if (d := self.find(p.name, floor, country, customer))}
        if not found:
            return Steered(plain)
        # Among the demoted, only a large difference overrides the plain order.
        order = sorted(enabled, key=lambda p: -int(4 * found[p.name].rate) if p.name in found else -5)
        reason = "" if order[0] is plain[0] else f"because {self._reasons[found[plain[0].name]]}"
        draw = zlib.crc32(message_id.encode())
        if message_id and draw % TRICKLE == 0 and (displaced := _displaced(enabled, order[0], found)):
            tried = displaced[draw // TRICKLE % len(displaced)]
            order.sort(key=lambda provider: provider is not tried)
            reason = f"as a trial of whether it has recovered: {self._reasons[found[tried.name]]}"
        return Steered(order + plain[len(enabled) :], reason)


def _displaced(plain: Sequence[Provider], first: Provider, demoted: dict[str, Demotion]) -> list[Provider]:
    """The demoted providers that would take the traffic from `first` if they recovered."""
    rivals = plain if first.name in demoted else plain[: plain.index(first)]
    return [provider for provider in rivals if provider is not first]
