"""What Spark hands to the judging: the sums of a micro-batch."""

from typing import NamedTuple


class SlotSum(NamedTuple):
    """The sum of the observations of one provider, country, customer and slot. See `Observation`."""

    provider: str  # empty if it is about accepted messages, which have only the last four counts
    country: str
    customer: str
    slot: int
    sent: int = 0
    delivered: int = 0
    failed: int = 0
    delay_ms: int = 0
    used: int = 0
    read_to: int = 0
    accepted: int = 0
    in_runs: int = 0  # the recipients with which a run of adjacent numbers begins
    lowest: int = 0  # of those
    highest: int = 0
