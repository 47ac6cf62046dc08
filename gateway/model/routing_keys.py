"""The routing keys that routes, providers and customers share. docs/routing.md has each."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Final, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, model_validator

from gateway.model.keys import Digits
from gateway.model.patterns import Pattern, compiled
from gateway.model.records import Routing

ANY: Final = "*"
MAX_LISTED: Final = 10_000
MAX_REWRITES: Final = 50
MAX_LABEL: Final = 64
MAX_TAGS: Final = 16  # of one message
_LABEL: Final = re.compile(rf"[^\x00-\x1f\x7f\ud800-\udfff]{{1,{MAX_LABEL}}}")
GROUP_REFERENCE: Final = re.compile(r"\\([0-9])")

_check_digits = TypeAdapter(Digits).validate_python


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _label(value: str) -> str:
    if not _LABEL.fullmatch(value):
        raise ValueError(f"write 1 to {MAX_LABEL} printable characters")
    return value


def requested_routing(provider: str = "", tags: Sequence[str] = (), *, optional: bool = False) -> Routing:
    """For `Message.routing`, from what a request gave. Raises ValueError."""
    if len(tags) > MAX_TAGS:
        raise ValueError(f"a message has at most {MAX_TAGS} tags")
    return Routing(provider=provider and _label(provider), tags=tuple(map(_label, tags)), optional=optional)


def _listed_prefix(value: str) -> str:
    try:
        return value if value == ANY else _check_digits(value)
    except ValueError:
        raise ValueError(f"{value!r} is not a prefix; write digits, such as 44, or * for every number") from None


# A tag, or the name by which a request asks for a provider. Other gateways allow more there than a `Name` does.
Label = Annotated[str, AfterValidator(_label)]
Labels = Annotated[tuple[Label, ...], BeforeValidator(as_list), Field(max_length=MAX_LISTED)]
_Prefix = Annotated[str, AfterValidator(_listed_prefix)]
_Prefixes = Annotated[tuple[_Prefix, ...], BeforeValidator(as_list), Field(max_length=MAX_LISTED)]


class Group(BaseModel):
    """The keys under one key of an entry. It is immutable, and refuses keys that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class Rewrite(Group):
    r"""Replaces the first part of an address that fits `match` by `to`, in which \1 is the first group."""

    match: Pattern = "(?s)^.*"
    to: Annotated[str, Field(max_length=40)]

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if not re.fullmatch(r"[ -\[\]-~]*", GROUP_REFERENCE.sub("", self.to)):
            raise ValueError(r"`to` takes plain ASCII, and \1 to \9 for the groups of `match`")
        if (highest := max(map(int, GROUP_REFERENCE.findall(self.to)), default=0)) > compiled(self.match).groups:
            raise ValueError(f"`to` uses group {highest}, which `match` does not have")
        return self


def _rewrites(value: Any) -> Any:
    """Text alone replaces the whole address, and one rule needs no list."""
    return [{"to": value}] if isinstance(value, str) else [value] if isinstance(value, dict) else value


def _gives_digits(rewrite: Rewrite) -> Rewrite:
    if not re.fullmatch(r"\+?[0-9]*", GROUP_REFERENCE.sub("", rewrite.to)):
        raise ValueError("a number can only become digits, with or without a leading +")
    return rewrite


_NumberRewrite = Annotated[Rewrite, AfterValidator(_gives_digits)]


class NumberLists(BaseModel):
    """The recipients that a customer, route or provider takes."""

    allowed_prefixes: _Prefixes = ()
    denied_prefixes: _Prefixes = ()
    allowed_numbers: Pattern | None = None
    denied_numbers: Pattern | None = None

    @model_validator(mode="after")
    def _lists_agree(self) -> Self:
        if self.denied_prefixes and (both := sorted(set(self.allowed_prefixes) & set(self.denied_prefixes))):
            raise ValueError(f"the prefix {both[0]} is both allowed and denied; remove one")
        return self


class AddressRules(NumberLists):
    """The recipients and senders that a route or provider takes, and how it rewrites them."""

    allowed_senders: Labels = ()
    denied_senders: Labels = ()
    rewrite_sender: Annotated[tuple[Rewrite, ...], BeforeValidator(_rewrites), Field(max_length=MAX_REWRITES)] = ()
    rewrite_number: Annotated[
        tuple[_NumberRewrite, ...], BeforeValidator(_rewrites), Field(max_length=MAX_REWRITES)
    ] = ()


class CustomerRouting(NumberLists):
    """A customer's say in where its messages go."""

    may_request: Labels = ()  # the names that its requests may ask for, or ANY
    default_provider: Label | None = None  # asked for by a message that names none
    forced_provider: Label | None = None  # asked for by every message, whichever it names

    @model_validator(mode="after")
    def _providers_agree(self) -> Self:
        if self.forced_provider and (self.default_provider or self.may_request):
            raise ValueError("forced_provider serves every message, so leave default_provider and may_request out")
        return self
