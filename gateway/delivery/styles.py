"""How a receipt or a reply is spelt as an HTTP call, for each dialect. No I/O, no clock."""

import base64
import hmac
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from gateway.model.conversion import text_of
from gateway.model.records import NATIVE_STYLE, CustomerReceipt, Delivery
from gateway.runtime.clock import iso_time


class Call(NamedTuple):
    """One HTTP request to a customer."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes


def native_call(item: Delivery, url: str, secret: str, now_s: int) -> Call:
    """Our own JSON, signed as Standard Webhooks are."""
    body = body_of(item)
    return Call("POST", url, signed_headers(secret, item.id, now_s, body), body)


def body_of(item: Delivery) -> bytes:
    fields: dict[str, Any] = {"id": item.id, "from": item.source, "to": item.destination}
    if isinstance(item, CustomerReceipt):
        fields |= {"type": "receipt", "status": item.status, "at": iso_time(item.done_at)}
        fields |= {"error": item.error or None, "detail": item.detail or None}
    else:
        text = text_of(item)
        fields |= {"type": "reply", "text": text, "at": iso_time(item.accepted_at)}
        fields |= {"data": item.body} if text is None else {}
    return msgspec.json.encode(fields)


def signed_headers(secret: str, id_: str, now_s: int, body: bytes) -> dict[str, str]:
    """As the Standard Webhooks specification has them, so that customers can use its libraries."""
    key = base64.b64decode(secret[6:] + "==") if secret.startswith("whsec_") else secret.encode()
    digest = hmac.digest(key, f"{id_}.{now_s}.".encode() + body, "sha256")
    return {
        "content-type": "application/json",
        "webhook-id": id_,
        "webhook-timestamp": str(now_s),
        "webhook-signature": "v1," + base64.b64encode(digest).decode(),
    }


# By a message's `callback_style`: (the delivery, its address, the customer's signing secret, now) -> the call.
STYLES: dict[str, Callable[[Delivery, str, str, int], Call]] = {NATIVE_STYLE: native_call}
