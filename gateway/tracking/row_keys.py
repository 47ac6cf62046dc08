"""How the message store tells apart the messages that share an id, and the customers that shared a name. No I/O."""

from typing import NamedTuple


class Owner(NamedTuple):
    """A customer, as distinct from removed customers of the same name. See `Config.generation`."""

    name: str
    generation: int

    @property
    def key(self) -> str:
        """As `messages.customer` has it, so that the index by customer serves each generation alone."""
        return f"{self.name}#{self.generation}" if self.generation else self.name

    @staticmethod
    def of_key(key: str) -> "Owner":
        name, _, generation = key.partition("#")
        return Owner(name, int(generation or 0))


def later_use_key(id_: str, accepted_at: int) -> str:
    """The key of a message whose id is taken by an earlier message with the same idempotency key."""
    return f"{id_}~{accepted_at:012x}"


def id_of(row_key: str) -> str:
    """The id by which the customer knows the message in this row."""
    return row_key.partition("~")[0]
