"""The notice that tells a customer's webhook of a low balance. No I/O."""

import msgspec

from gateway.billing.records import Entry
from gateway.model.money import format_amount
from gateway.model.records import CustomerReceipt, Message, Stamp
from gateway.runtime.clock import iso_time

# The callback style of a notice that is about no message. Its `detail` is the whole body of the call.
ACCOUNT_STYLE = "account"


def low_balance_notice(message: Message, entry: Entry, threshold: int, stamp: Stamp) -> CustomerReceipt:
    """For the charge that took the balance below the threshold. It travels as a receipt does, with the same retries."""
    id_ = f"low-balance-{message.generation}-{entry.number}"
    body = {
        "id": id_,
        "type": "low_balance",
        "customer": message.customer,
        "balance": format_amount(entry.balance),
        "threshold": format_amount(threshold),
        "currency": entry.currency or None,
        "at": iso_time(entry.at),
    }
    return CustomerReceipt(
        id=id_,
        source="",
        destination="",
        status="unknown",
        error="",
        detail=msgspec.json.encode(body).decode(),
        accepted_at=entry.at,
        done_at=entry.at,
        stamp=stamp,
        callback_style=ACCOUNT_STYLE,
        generation=message.generation,
        is_final=False,
    )
