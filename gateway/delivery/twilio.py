"""Twilio's calls to an application: a message's status, and a reply. No I/O, no clock."""

import base64
import hmac

from yarl import URL

from gateway.delivery.calls import Call, Context, form_call
from gateway.model.conversion import text_of
from gateway.model.errors import OperatorError
from gateway.model.records import FAILED, TAKEN, CustomerReceipt, Delivery, Message
from gateway.model.twilio import API_VERSION, e164, outcome_of, sid_of


def twilio_call(item: Delivery, context: Context) -> Call:
    sid, account = sid_of(item.id), context.customer.username or context.customer.name
    fields = {"AccountSid": account, "ApiVersion": API_VERSION, "MessageSid": sid, "SmsSid": sid}
    fields |= {"From": e164(item.source), "To": e164(item.destination)}
    if isinstance(item, Message):
        call = signed(context.customer.reply_method, context.url, fields | _reply_fields(item), context.secret)
        return call._replace(reads_answer=True)
    return signed("POST", context.url, fields | _status_fields(item), _token(item, context))


def signed(method: str, url: str, fields: dict[str, str], token: str) -> Call:
    """The signature covers the address, and a form's fields in the order of their names."""
    call = form_call(method, url, fields)
    # As the HTTP client will write it, which is what the application sees.
    address = str(URL(call.url).with_fragment(None))
    covered = address + "".join(name + fields[name] for name in sorted(fields) if method == "POST")
    signature = base64.b64encode(hmac.digest(token.encode(), covered.encode(), "sha1")).decode()
    return call._replace(url=address, headers=call.headers | {"x-twilio-signature": signature})


def _reply_fields(reply: Message) -> dict[str, str]:
    """A binary reply has an empty body, as Twilio has no field for one."""
    return {
        "SmsMessageSid": sid_of(reply.id),
        "SmsStatus": "received",
        "Body": text_of(reply) or "",
        "NumSegments": str(len(reply.parts)),
        "NumMedia": "0",
    }


def _status_fields(receipt: CustomerReceipt) -> dict[str, str]:
    assert receipt.report is not None
    stage, (_, service) = receipt.report.stage, receipt.report.echo
    status, code, _ = outcome_of(
        "unknown" if stage == TAKEN else receipt.status, receipt.error, was_sent=stage == FAILED
    )
    fields = {
        "MessageStatus": status,
        "SmsStatus": status,
        "ErrorCode": str(code or ""),
        "MessagingServiceSid": service,
    }
    return {name: value for name, value in fields.items() if value}


def _token(receipt: CustomerReceipt, context: Context) -> str:
    """The password with which the message was sent. If the cluster's key has changed since, it is lost."""
    assert receipt.report is not None
    try:
        return context.decrypt(token) if (token := receipt.report.echo[0]) else context.secret
    except OperatorError:
        return context.secret
