"""Copies of a provider's receipts, for the gateway that had its account before. No I/O, no clock.

A provider sends each receipt to whoever is bound, so those for the former gateway's messages come to us. That gateway,
bound to us as a customer, gets them all, and ignores the ids that it does not know.
"""

from gateway.model.config import Provider
from gateway.model.records import DELIVERED, FAILED, PENDING, CustomerReceipt, Reported, StageReport


def copy_of(receipt: Reported, provider: Provider, generation: int) -> CustomerReceipt:
    """It has the provider's id, in the base that the provider's receipts use."""
    is_hexadecimal = provider.receipt_ids == "decimal-to-hex" and receipt.key.isascii() and receipt.key.isdecimal()
    id_ = f"{int(receipt.key):x}" if is_hexadecimal else receipt.key
    stage = PENDING if receipt.status is None else DELIVERED if receipt.status == "delivered" else FAILED
    return CustomerReceipt(
        id=id_,
        source="",
        destination=receipt.recipient,
        status=receipt.status or "unknown",
        error=receipt.error,
        detail=receipt.original,
        accepted_at=receipt.submitted_at or receipt.at,
        done_at=receipt.at,
        generation=generation,
        is_final=receipt.status is not None,
        report=StageReport(stage=stage, provider=provider.name, provider_id=id_, text=receipt.text),
    )
