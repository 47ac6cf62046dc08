"""How a receipt or a reply is spelt as an HTTP call, for each dialect. No I/O, no clock."""

import base64
import hmac
import re
from collections.abc import Callable
from typing import Any

import msgspec

from gateway.billing.notices import ACCOUNT_STYLE
from gateway.delivery import kannel_reports
from gateway.delivery.calls import Call, Context
from gateway.delivery.jasmin import batch_call, jasmin_call
from gateway.delivery.twilio import twilio_call
from gateway.model import jasmin, twilio
from gateway.model.config import Customer
from gateway.model.conversion import coding_name, data_coding_of, text_of
from gateway.model.ids import smpp_id
from gateway.model.records import NATIVE_STYLE, CustomerReceipt, Delivery, Message
from gateway.runtime.clock import iso_time

_BASE64 = re.compile(r"([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2,3}=*)?")


def native_call(item: Delivery, context: Context) -> Call:
    """Our own JSON, signed as Standard Webhooks are."""
    body = body_of(item)
    return Call("POST", context.url, signed_headers(context.secret, event_id(item), context.now_s, body), body)


def account_call(item: Delivery, context: Context) -> Call:
    """A notice about the customer's account, which brings its own body."""
    assert isinstance(item, CustomerReceipt)
    body = item.detail.encode()
    return Call("POST", context.url, signed_headers(context.secret, item.id, context.now_s, body), body)


def event_id(item: Delivery) -> str:
    """What customers drop repeats by, so an intermediate receipt must not have the id of the final one."""
    return f"{item.id}-{item.done_at}" if isinstance(item, CustomerReceipt) and not item.is_final else item.id


def body_of(item: Delivery) -> bytes:
    fields: dict[str, Any] = {"id": item.id, "from": item.source, "to": item.destination}
    if isinstance(item, CustomerReceipt):
        fields |= {"type": "receipt", "status": item.status if item.is_final else "sent", "at": iso_time(item.done_at)}
        fields |= {"error": item.error or None, "detail": item.detail or None}
        if (known_as := smpp_id(item.id)) != item.id:
            fields["smpp_id"] = known_as
    else:
        text = text_of(item)
        fields |= {"type": "reply", "text": text, "at": iso_time(item.accepted_at)}
        if text is None:
            fields |= {"data": item.body, "coding": coding_name(item), "data_coding": data_coding_of(item)}
        if item.missing_parts:
            fields |= {"partial": True, "missing_parts": item.missing_parts}
    return msgspec.json.encode(fields)


def signed_headers(secret: str, id_: str, now_s: int, body: bytes) -> dict[str, str]:
    """As the Standard Webhooks specification has them, so that customers can use its libraries."""
    signed = f"{id_}.{now_s}.".encode() + body
    signatures = ["v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in _keys(secret)]
    return {
        "content-type": "application/json",
        "webhook-id": id_,
        "webhook-timestamp": str(now_s),
        "webhook-signature": " ".join(signatures),
    }


def _keys(secret: str) -> list[bytes]:
    """The standard's libraries read a secret without the prefix as Base64 too, while others use it as it is."""
    if secret.startswith("whsec_"):
        return [base64.b64decode(secret[6:] + "==")]
    if _BASE64.fullmatch(secret):
        return [secret.encode(), base64.b64decode(secret + "==")]
    return [secret.encode()]


STYLES: dict[str, Callable[[Delivery, Context], Call]] = {
    ACCOUNT_STYLE: account_call,
    jasmin.STYLE: jasmin_call,
    jasmin.BATCH_STYLE: batch_call,
    twilio.STYLE: twilio_call,
    kannel_reports.STYLE: kannel_reports.kannel_call,
    NATIVE_STYLE: native_call,
}


def style_of(item: Delivery, customer: Customer) -> tuple[str, str]:
    """The style's name and its options. A `callback_style` is the name alone, or has the options after a colon."""
    name, _, options = item.callback_style.partition(":")
    if customer.reply_style != "native" and isinstance(item, Message) and not (name or item.callback):
        return customer.reply_style, ""
    return name, options
