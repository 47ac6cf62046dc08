"""The filters by which an operator names many messages at once. No I/O, no clock."""

from typing import Final

from gateway.model.numbers import country_of, digits_of
from gateway.model.records import Message, Record, TrafficClass

FOREVER: Final = 2**62
_EXACT = ("customer", "sender", "country", "traffic_class", "number", "provider", "batch")


class Selection(Record):
    """The messages accepted in a span of time that pass some filters. An empty filter passes all."""

    until_ms: int = FOREVER
    since_ms: int = 0
    customer: str = ""
    generation: int = 0
    sender: str = ""
    prefix: str = ""  # of the destination
    country: str = ""
    traffic_class: TrafficClass | None = None
    number: str = ""  # the sender or the recipient
    provider: str = ""
    batch: str = ""

    def has(self, message: Message, provider: str = "") -> bool:
        """`provider` is the one that the message waits for, if it has one."""
        return (
            self.since_ms <= message.accepted_at < self.until_ms
            and (not self.customer or (self.customer, self.generation) == (message.customer, message.generation))
            and self.traffic_class in (None, message.traffic_class)
            and self.provider in ("", provider)
            and (not self.batch or self.batch == message.batch)
            and self.has_addresses(digits_of(message.source), digits_of(message.destination))
        )

    def has_addresses(self, source: str, destination: str) -> bool:
        """Both are without a plus."""
        return (
            self.sender in ("", source)
            and self.number in ("", source, destination)
            and destination.startswith(self.prefix)
            and (not self.country or self.country == country_of(destination))
        )

    def includes(self, other: "Selection") -> bool:
        """Whether the filters alone show that it has every message of the other. Generations are not compared."""
        return (
            all(not (ours := getattr(self, name)) or ours == getattr(other, name) for name in _EXACT)
            and other.prefix.startswith(self.prefix)
            and self.since_ms <= other.since_ms
            and self.until_ms >= other.until_ms
        )

    def excludes(self, other: "Selection") -> bool:
        """Whether the filters alone show that no message is in both."""
        pairs = ((getattr(self, name), getattr(other, name)) for name in _EXACT)
        return (
            any(ours and theirs and ours != theirs for ours, theirs in pairs)
            or not (other.prefix.startswith(self.prefix) or self.prefix.startswith(other.prefix))
            or max(self.since_ms, other.since_ms) >= min(self.until_ms, other.until_ms)
        )
