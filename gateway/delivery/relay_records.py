"""The records on `customer-delivery-relay`. Each is keyed by the instance of the node that it is for."""

from typing import Final, NamedTuple

from msgspec import msgpack

from gateway.model.records import Record

# In place of a command_status.
RETURNED: Final = -1  # it was not sent, or its bind ended before the answer
OVERDUE: Final = -2  # the customer has not answered in time, and still may


class Address(NamedTuple):
    """A node, for as long as its lease is unbroken."""

    instance: str
    term: int  # its heartbeat's `joined`


class RelayRequest(Record, tag="relay-request/1"):
    """Asks the node with a customer's binds to send these deliver_sm, and to report each answer."""

    origin: Address
    target: Address
    channel: int  # names the sender within its node
    customer: str
    pdus: list[tuple[int, bytes]]  # a number that is unique in the channel, and the body
    generation: int = 0  # of the customer


class RelayRecall(Record, tag="relay-recall/1"):
    """Asks for the channel's unsent PDUs back, before a handover."""

    origin: Address
    channel: int
    customer: str


class RelayAnswer(Record, tag="relay-answer/1"):
    """What became of some of a channel's PDUs."""

    channel: int
    statuses: list[tuple[int, int]]  # a PDU's number; its command_status, RETURNED or OVERDUE


RelayRecord = RelayRequest | RelayRecall | RelayAnswer
decode_relay = msgpack.Decoder(RelayRecord).decode
