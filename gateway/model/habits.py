"""The keys of a provider's entry that say how its carrier departs from other carriers."""

from typing import Literal

from gateway.model.keys import Country, CString, ErrorCode, Peer, StatusCode
from gateway.model.outcomes import ErrorName


class Habits(Peer):
    """How a carrier wants its binds and submits, and how it spells its receipts and replies."""

    system_type: CString = ""
    validity: Literal["absolute", "relative", "omit"] = "absolute"
    retry_statuses: tuple[StatusCode, ...] = ()
    receipts: Literal["all", "first", "last", "none"] = "all"
    receipt_ids: Literal["same", "hex-to-decimal", "decimal-to-hex"] = "same"
    errors: dict[ErrorCode, ErrorName] = {}
    country: Country | None = None  # of the national numbers that it sends or wants
