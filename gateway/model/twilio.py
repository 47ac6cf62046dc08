"""Our ids, addresses, statuses and errors in Twilio's terms, for its API and its callbacks alike."""

from typing import Final

from gateway.model.records import DELIVERED, FAILED, NOT_TAKEN, TAKEN, Message, Reporting

API_VERSION: Final = "2010-04-01"
STYLE: Final = "twilio"  # a message's `callback_style`

_MAX_SHORT_CODE = 8
_UNKNOWN_ERROR = (30008, "Unknown error")
_ERRORS = {
    "unknown_subscriber": (30005, "Unknown destination handset"),
    "absent_subscriber": (30003, "Unreachable destination handset"),
    "handset_error": (30003, "Unreachable destination handset"),
    "barred": (30004, "Message blocked"),
    "filtered": (30007, "Message filtered"),
    "invalid_destination": (30006, "Landline or unreachable carrier"),
    "no_route": (30006, "Landline or unreachable carrier"),
    "invalid_sender": (21212, "Invalid From number"),
    "validity_expired": (30036, "Validity period expired"),
    "no_credit": (30002, "Account suspended"),
    "daily_cap": (63038, "Account exceeded the daily messages limit"),
    "opted_out": (21610, "Attempt to send to unsubscribed recipient"),
}


def ask_for_statuses(message: Message, encrypted_token: str = "", service: str = "") -> None:
    """Without a token, the callbacks are signed with the customer's `webhook_secret`."""
    message.callback_style = STYLE
    message.reporting = Reporting(stages=TAKEN | NOT_TAKEN | DELIVERED | FAILED, echo=(encrypted_token, service))


def sid_of(id_: str) -> str:
    return "SM" + id_


def e164(address: str) -> str:
    """An international number gets its plus. A name, a short code and a national number stay as they are."""
    is_international = address.isdecimal() and len(address) > _MAX_SHORT_CODE and address[0] != "0"
    return "+" + address if is_international else address


def outcome_of(status: str, error: str, *, was_sent: bool) -> tuple[str, int | None, str | None]:
    """Twilio's status, error code and error message for a final status. A message with no receipt stays "sent"."""
    if status in ("delivered", "unknown"):
        return "delivered" if status == "delivered" else "sent", None, None
    if error == "cancelled":
        return "canceled", None, None
    return "undelivered" if was_sent and status != "rejected" else "failed", *_ERRORS.get(error, _UNKNOWN_ERROR)
