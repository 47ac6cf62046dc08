"""The one stable list of errors that customers see, whichever provider carried the message."""

from typing import Final, Literal, get_args

from gateway.smpp.constants import Status

# The position is the `err:` number of an SMPP receipt, counted from 1. Append only.
ErrorName = Literal[
    "unknown_subscriber",
    "absent_subscriber",
    "handset_error",
    "barred",
    "filtered",
    "network_error",
    "invalid_destination",
    "invalid_sender",
    "invalid_message",
    "provider_refused",
    "retries_exhausted",
    "no_route",
    "validity_expired",
    "incomplete",
    "no_answer",
    "no_receipt",
    "other",
    "no_credit",
    "daily_cap",
    "cancelled",
    "opted_out",
]
ERROR_NUMBERS: Final[dict[str, int]] = {name: n for n, name in enumerate(("", *get_args(ErrorName)))}

# The receipt state that a customer gets for each status.
RECEIPT_STATES: Final = {
    "accepted": "ENROUTE",
    "sent": "ENROUTE",
    "delivered": "DELIVRD",
    "undelivered": "UNDELIV",
    "rejected": "REJECTD",
    "expired": "EXPIRED",
    "unknown": "UNKNOWN",
    "scheduled": "ENROUTE",
    "cancelling": "DELETED",
    "cancelled": "DELETED",
}
STATUSES: Final = tuple(RECEIPT_STATES)

REFUSAL_ERRORS: Final[dict[int, ErrorName]] = {
    Status.INVALID_DESTINATION: "invalid_destination",
    Status.INVALID_SOURCE: "invalid_sender",
    Status.INVALID_MESSAGE_LENGTH: "invalid_message",
    Status.INVALID_ESM_CLASS: "invalid_message",
}
