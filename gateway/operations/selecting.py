"""Turns filters as an operator types them into a selection of messages, and back into words."""

import re
from dataclasses import astuple, dataclass

from pydantic import TypeAdapter, ValidationError

from gateway.model.config import CANARY, Config
from gateway.model.errors import OperatorError
from gateway.model.keys import Country, Digits
from gateway.model.numbers import searchable
from gateway.model.records import TrafficClass
from gateway.model.selections import FOREVER, Selection
from gateway.registry.document import suggest
from gateway.runtime.clock import iso_time

_BATCH = re.compile(r"[0-9a-z-]{8,64}")


@dataclass(frozen=True, kw_only=True)
class Filters:
    """What an operator asked for. A filter that was not given is None."""

    customer: str | None = None
    provider: str | None = None
    sender: str | None = None
    prefix: str | None = None
    country: str | None = None
    traffic_class: TrafficClass | None = None
    batch: str | None = None
    since_ms: int | None = None
    until_ms: int | None = None

    @property
    def is_empty(self) -> bool:
        return all(typed is None for typed in astuple(self))


def read_selection(config: Config, filters: Filters) -> Selection:
    """Raises OperatorError, also if there is no filter: nobody means all traffic by leaving them out."""
    # An empty one is likely an unset variable in a script, and leaving it out would select too much.
    if filters.is_empty or any(isinstance(typed, str) and not typed.strip() for typed in astuple(filters)):
        raise OperatorError(
            "Say which messages, with --customer, --provider, --from, --prefix, --country, --class, --batch or a time. "
            "None may be empty."
        )
    selection = Selection(
        since_ms=filters.since_ms or 0,
        until_ms=FOREVER if filters.until_ms is None else filters.until_ms,
        customer=_known("customer", filters.customer, list(config.customers)),
        generation=config.generation(filters.customer) if filters.customer else 0,
        provider=_known("provider", filters.provider, [*config.providers, *config.retired]),
        sender=searchable(filters.sender) if filters.sender else "",
        traffic_class=filters.traffic_class,
        batch=(filters.batch or "").strip().lower(),
    )
    try:
        selection.prefix = TypeAdapter(Digits).validate_python(filters.prefix) if filters.prefix else ""
        selection.country = TypeAdapter(Country).validate_python(filters.country) if filters.country else ""
    except ValidationError as error:
        raise OperatorError(error.errors()[0]["msg"].removeprefix("Value error, ") + ".") from None
    if (filters.sender and not selection.sender) or (filters.prefix and not selection.prefix):
        raise OperatorError("--from and --prefix need more than a plus.")
    if selection.batch and not _BATCH.fullmatch(selection.batch):
        raise OperatorError("--batch takes the id that the answer to a batch gave.")
    if selection.since_ms >= selection.until_ms:
        raise OperatorError("--since must be before --until.")
    return selection


def describe(selection: Selection) -> str:
    """Such as "customer shop, to GB". It leaves out a handset's number."""
    words = {
        "customer {}": selection.customer,
        "batch {}": selection.batch,
        "provider {}": selection.provider,
        "from {}": selection.sender,
        "to +{}": selection.prefix,
        "to {}": selection.country,
        "class {}": selection.traffic_class,
        "one number": selection.number,
        "accepted since {}": selection.since_ms and iso_time(selection.since_ms),
        "accepted before {}": selection.until_ms < FOREVER and iso_time(selection.until_ms),
    }
    return ", ".join(template.format(value) for template, value in words.items() if value) or "all messages"


def _known(kind: str, name: str | None, names: list[str]) -> str:
    real = [one for one in names if one != CANARY]
    if name is not None and name not in real:
        raise OperatorError(f"There is no {kind} {name}; {suggest(name, real)}")
    return name or ""
