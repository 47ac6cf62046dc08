"""A route's entry in the configuration."""

import re
from datetime import date
from typing import Annotated, Any, Final, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gateway.model.keys import Country, Entry, Name, Prefix
from gateway.model.patterns import Pattern
from gateway.model.quality import DEFAULT_FLOOR
from gateway.model.routing_keys import AddressRules, Group, Labels, as_list

DAYS: Final = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_S = 86_400
_TIME = r"([0-9]{1,2}):([0-5][0-9])(?::([0-5][0-9]))?"


def seconds_of(hours: str) -> tuple[int, int]:
    """The beginning and the end of `When.hours`, in seconds since midnight. Raises ValueError."""
    found = re.fullmatch(rf"{_TIME} *[-–] *{_TIME}", hours)
    h1, m1, s1, h2, m2, s2 = (int(part or 0) for part in found.groups()) if found else [0] * 6
    start, end = h1 * 3600 + m1 * 60 + s1, h2 * 3600 + m2 * 60 + s2
    if start == end or start >= _DAY_S or end > _DAY_S:
        raise ValueError("write two different times on the 24-hour clock, as in 08:00-20:00")
    return start, end


def _hours(value: str) -> str:
    seconds_of(value)
    return value


def _day(value: str) -> str:
    for day in DAYS:
        if len(value) >= 3 and day.startswith(value.lower()):
            return day
    raise ValueError(f"{value!r} is no day of the week; list each, as in [sat, sun]")


def _timezone(value: str) -> str:
    try:
        ZoneInfo(value)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{value!r} is no time zone; write one such as Europe/London") from None
    return value


def _date(value: Any) -> Any:
    if isinstance(value, str) and not re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", value):
        raise ValueError("write the year, month and day, as in 2027-01-31")
    return value


def _share(value: Any) -> float:
    text = str(value).strip().replace(",", ".")
    found = re.fullmatch(r"([0-9]*\.?[0-9]+) *(%?)", text)
    share = round(float(found[1]) / (100 if found[2] else 1), 2) if found else 0
    if not 0.05 <= share <= 0.98:
        raise ValueError("write the share that must be delivered, from 5% to 98%, as in 80% or 0.8")
    return share


class When(Group):
    """What else a message must fit for a route to take it. Every key that is given must hold."""

    requested: Labels = ()  # it asks for one of these
    tags: Labels = ()  # it has all of these
    text: Pattern | None = None
    number: Pattern | None = None
    sender: Pattern | None = None
    hours: Annotated[str, AfterValidator(_hours)] | None = None  # the end is not included; it may pass midnight
    days: Annotated[tuple[Annotated[str, AfterValidator(_day)], ...], BeforeValidator(as_list)] = ()
    first_day: Annotated[date, BeforeValidator(_date)] | None = None
    last_day: Annotated[date, BeforeValidator(_date)] | None = None
    timezone: Annotated[str, AfterValidator(_timezone)] = "UTC"

    @property
    def is_timed(self) -> bool:
        return bool(self.hours or self.days or self.first_day or self.last_day)

    @model_validator(mode="after")
    def _is_consistent(self) -> "When":
        if not (self.requested or self.tags or self.text or self.number or self.sender or self.is_timed):
            raise ValueError("it holds no condition; add one, such as tags or hours, or remove it")
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise ValueError("first_day is after last_day")
        return self


class Route(AddressRules, Entry):
    """Which messages go to which providers, and how one of those is chosen."""

    providers: Annotated[tuple[Name, ...], Field(min_length=1)]
    prefix: Prefix = ""
    country: Country | None = None
    customer: Name | None = None
    sender: Annotated[str, Field(min_length=1)] | None = None
    # A route with either of these is tried before those with neither, the highest priority first.
    when: When | None = None
    priority: Annotated[int, Field(ge=0, le=1_000_000)] = 0
    strategy: Literal["failover", "weights", "least-cost", "quality"] = "failover"
    quality_floor: Annotated[float, BeforeValidator(_share)] | None = None
    weights: dict[Name, Annotated[int, Field(ge=0)]] = Field(default_factory=dict)  # {} would be deep-copied

    @property
    def goes_first(self) -> bool:
        return self.when is not None or self.priority > 0

    @property
    def floor(self) -> float | None:
        """The delivery rate below which a provider loses its place, if the route goes by quality."""
        return self.quality_floor or (DEFAULT_FLOOR if self.strategy == "quality" else None)

    @model_validator(mode="before")
    @classmethod
    def _weights_imply_their_strategy(cls, data: Any) -> Any:
        return {"strategy": "weights", **data} if isinstance(data, dict) and data.get("weights") else data

    @model_validator(mode="after")
    def _is_consistent(self) -> "Route":
        if len(set(self.providers)) < len(self.providers):
            raise ValueError("a provider is listed twice; remove one")
        if self.prefix and self.country:
            raise ValueError("give a prefix or a country, not both")
        if self.weights and self.strategy != "weights":
            raise ValueError(f"weights have no effect with strategy {self.strategy}; remove one of the two")
        if self.quality_floor and self.strategy not in ("quality", "least-cost"):
            raise ValueError(f"quality_floor has no effect with strategy {self.strategy}; use quality or least-cost")
        weighted = set(self.weights) == set(self.providers) and any(self.weights.values())
        if self.strategy == "weights" and not weighted:
            example = ", ".join(f"{name}: 1" for name in self.providers)
            raise ValueError(f"give each listed provider a weight, not all zero: weights: {{{example}}}")
        return self
