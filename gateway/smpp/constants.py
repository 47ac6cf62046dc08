"""Command ids (5.1.2), statuses (5.1.3), TLV tags (5.3.2) and flag bits."""

from enum import IntEnum
from typing import Final

RESPONSE: Final = 0x80000000
VERSION: Final = 0x34
VERSION_5: Final = 0x50

# Plain integers: these are compared for every PDU, and enum members are slow to look up.
GENERIC_NACK: Final = 0x80000000
BIND_RECEIVER: Final = 0x01
BIND_TRANSMITTER: Final = 0x02
QUERY_SM: Final = 0x03
SUBMIT_SM: Final = 0x04
DELIVER_SM: Final = 0x05
UNBIND: Final = 0x06
REPLACE_SM: Final = 0x07
CANCEL_SM: Final = 0x08
BIND_TRANSCEIVER: Final = 0x09
OUTBIND: Final = 0x0B
ENQUIRE_LINK: Final = 0x15
SUBMIT_MULTI: Final = 0x21
ALERT_NOTIFICATION: Final = 0x102
DATA_SM: Final = 0x103

BIND_KINDS: Final = {
    "transceiver": BIND_TRANSCEIVER,
    "transmitter": BIND_TRANSMITTER,
    "receiver": BIND_RECEIVER,
}
BINDS: Final = frozenset(BIND_KINDS.values())

# esm_class (5.2.12)
ESM_TYPE: Final = 0x3C
ESM_RECEIPT: Final = 0x04
ESM_INTERMEDIATE: Final = 0x20
ESM_UDH: Final = 0x40
ESM_REPLY_PATH: Final = 0x80

WANTS_INTERMEDIATE: Final = 0x10  # registered_delivery (5.2.17)

TLV_RECEIPTED_MESSAGE_ID: Final = 0x001E
TLV_SAR_REFERENCE: Final = 0x020C
TLV_SAR_TOTAL: Final = 0x020E
TLV_SAR_NUMBER: Final = 0x020F
TLV_INTERFACE_VERSION: Final = 0x0210
TLV_NETWORK_ERROR: Final = 0x0423
TLV_MESSAGE_PAYLOAD: Final = 0x0424
TLV_MESSAGE_STATE: Final = 0x0427
TLV_MISSING_PARTS: Final = 0x3F00  # our own: an octet for the number of each part that a reply lacks


class Status(IntEnum):
    """The command_status values that we send or act on. A peer's status stays a plain number, listed here or not."""

    OK = 0x00
    INVALID_MESSAGE_LENGTH = 0x01
    INVALID_COMMAND_LENGTH = 0x02
    INVALID_COMMAND = 0x03
    WRONG_BIND_STATE = 0x04
    ALREADY_BOUND = 0x05
    SYSTEM_ERROR = 0x08
    INVALID_SOURCE = 0x0A
    INVALID_DESTINATION = 0x0B
    INVALID_MESSAGE_ID = 0x0C
    BIND_FAILED = 0x0D
    INVALID_PASSWORD = 0x0E
    INVALID_SYSTEM_ID = 0x0F
    CANCEL_FAILED = 0x11
    REPLACE_FAILED = 0x13
    QUEUE_FULL = 0x14
    INVALID_DESTINATION_COUNT = 0x33
    INVALID_DESTINATION_FLAG = 0x40
    INVALID_ESM_CLASS = 0x43
    NO_DISTRIBUTION_LISTS = 0x44
    SUBMIT_FAILED = 0x45
    THROTTLED = 0x58
    INVALID_SCHEDULE = 0x61
    INVALID_VALIDITY = 0x62
    TEMPORARY_ERROR = 0x64
    PERMANENT_ERROR = 0x65
    QUERY_FAILED = 0x67
    INVALID_TLV_STREAM = 0xC0
    INVALID_TLV_VALUE = 0xC4


def describe(status: int) -> str:
    try:
        return f"0x{status:02X} ({Status(status).name.lower().replace('_', ' ')})"
    except ValueError:
        return f"0x{status:02X}"


class PeerError(Exception):
    """The peer sent something that we refuse; `status` is our answer."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status
