"""What a message carries once a hold has taken it out of its provider's queue."""

from typing import Final

from msgspec import Struct

# The steps in its timeline.
ON_HOLD: Final = "on hold"  # its detail is the hold's id
RELEASED: Final = "released"


class Held(Struct, array_like=True, frozen=True, gc=False):
    """Says why a message is in the schedule although it has no time of its own. It stays on after the release."""

    hold: str  # the hold's id
    provider: str  # whose queue it was in
    may_have_left: bool = False  # a provider may have it without having said so
    queued_at: int = 0  # when it was queued for a provider, before any hold
