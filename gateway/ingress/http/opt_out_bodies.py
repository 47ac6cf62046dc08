"""The native API's bodies about opt-outs."""

from typing import Annotated, Final, Literal

from msgspec import Meta, Struct

from gateway.model.numbers import MAX_TYPED
from gateway.model.opt_outs import Listed, Origin, shown
from gateway.registry.opt_out_files import since_text

MAX_NUMBERS: Final = 10_000  # in one request, and in one page


class OptedOut(Struct, gc=False):
    """A number that gets no messages. `list` is `operator` for the list that holds for every customer."""

    number: str
    since: str
    origin: Origin
    list: Literal["own", "operator"]

    @staticmethod
    def of(one: Listed, on: Literal["own", "operator"] = "own") -> "OptedOut":
        return OptedOut(number=shown(one.number), since=since_text(one.at_ms), origin=one.origin, list=on)


class OptOutPage(Struct):
    """Part of the customer's list, in the order of the digits. `next` is the cursor of the next page, if any."""

    opt_outs: list[OptedOut]
    total: int
    next: str | None


class NewOptOuts(Struct, forbid_unknown_fields=True):
    """Numbers to put on the customer's list, in any usual notation."""

    numbers: Annotated[list[Annotated[str, Meta(max_length=MAX_TYPED)]], Meta(min_length=1, max_length=MAX_NUMBERS)]


class OptOutsAdded(Struct):
    """How many of the numbers were new, and how many the list has."""

    added: int
    total: int
