"""How large a configuration may grow. No I/O."""

from collections.abc import Callable
from typing import NamedTuple

from gateway.model.config import CANARY, Config
from gateway.registry.config_record import config_json
from gateway.registry.document import refuse
from gateway.registry.price_rules import inline_lists, without_large_lists


class Limit(NamedTuple):
    """One measure of a configuration, and the most that each format allows of it."""

    what: str
    in_format_1: int
    in_format_2: int
    measure: Callable[[Config], int]

    def most(self, config: Config) -> int:
        return self.in_format_1 if config.format == 1 else self.in_format_2


def _price_counts(config: Config) -> list[int]:
    published = {name: ref.count for name, ref in config.price_lists.items()}
    return list((published | {name: len(prices) for name, prices in inline_lists(config)}).values())


def _binds(config: Config) -> int:
    return sum(provider.binds for name, provider in config.providers.items() if name != CANARY)


def _record_bytes(config: Config) -> int:
    """Before compression, so that what is allowed fits in a Kafka record however badly it compresses."""
    return len(config_json(without_large_lists(config) if config.format > 1 else config))


LIMITS = (
    Limit("customers", 200, 25_000, lambda config: len(config.customers) - (CANARY in config.customers)),
    Limit("providers", 100, 250, lambda config: len(config.providers) - (CANARY in config.providers)),
    Limit("provider binds in all", 500, 1000, _binds),
    Limit("routes", 5000, 50_000, lambda config: len(config.routes) - (CANARY in config.routes)),
    Limit("prices in one list", 100_000, 500_000, lambda config: max(_price_counts(config), default=0)),
    Limit("prices in all", 200_000, 2_000_000, lambda config: sum(_price_counts(config))),
    Limit("bytes in the configuration record", 15_000_000, 15_000_000, _record_bytes),
)


def check_limits(old: Config, new: Config) -> None:
    """Refuses growth beyond a limit. A cluster that is beyond one already may change in every other way."""
    problems = []
    for limit in LIMITS:
        if (size := limit.measure(new)) > (most := limit.most(new)) and size > limit.measure(old):
            problem = f"That would make {size:,} {limit.what}, and the limit is {most:,}"
            if most < limit.in_format_2:
                problem += f" until every node runs this release; then it is {limit.in_format_2:,}"
            problems.append(problem + ".")
    refuse(problems)
