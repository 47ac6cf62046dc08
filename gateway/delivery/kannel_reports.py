"""The call to a message's dlr-url, as Kannel's smsbox makes it. No I/O, no clock."""

import base64
import re
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from gateway.delivery.calls import Call, Context
from gateway.model.addresses import INTERNATIONAL
from gateway.model.escape_codes import Values, expand_url
from gateway.model.records import DELIVERED, FAILED, NOT_TAKEN, PENDING, TAKEN, CustomerReceipt, Delivery, StageReport
from gateway.smpp.receipts import build_receipt

STYLE = "kannel"

_EXPIRED = 34  # the value of %d for a receipt that says so. Kannel's manual lacks it
_REFUSAL = re.compile(r"0x([0-9A-F]{2,8})\b")
_SUMMARY = re.compile(r"stat:(\S*) err:(\S*)(?: done date:(\S+))?")
_GSM_NETWORK = b"\x03"  # the first octet of network_error_code (SMPP 5.3.2.31)
# How Kannel names the statuses that refuse a submit_sm. Applications show these, and some match on them.
_STATUS_NAMES = {
    0x01: "Message Length is invalid",
    0x02: "Command Length is invalid",
    0x03: "Invalid Command ID",
    0x06: "Invalid Priority Flag",
    0x07: "Invalid Registered Delivery Flag",
    0x08: "System Error",
    0x0A: "Invalid Source Address",
    0x0B: "Invalid Destination Address",
    0x14: "Message Queue Full",
    0x15: "Invalid Service Type",
    0x43: "Invalid esm_class field data",
    0x45: "Submit failed",
    0x48: "Invalid Source address TON",
    0x49: "Invalid Source address NPI",
    0x50: "Invalid Destination address TON",
    0x51: "Invalid Destination address NPI",
    0x53: "Invalid system_type field",
    0x61: "Invalid Scheduled Delivery Time",
    0x62: "Invalid message validity period",
    0x65: "ESME Receiver Permanent App Error Code",
    0x66: "ESME Receiver Reject Message Error Code",
    0xC0: "Error in optional part of the PDU Body",
    0xC1: "TLV not allowed",
    0xC2: "Invalid Parameter Length",
    0xC3: "Expected TLV missing",
    0xC4: "Invalid TLV value",
    0xFE: "Transaction Delivery Failure",
    0xFF: "Unknown Error",
    0x104: "Invalid Data Coding Scheme",
} | dict.fromkeys(range(0x400, 0x500), "Vendor-specific error, please refer to your SMPP provider")


class Echo(NamedTuple):
    """What a request leaves in `Reporting.echo` for its callbacks. It is stored by position, so add only at the end."""

    mask: str = "0"
    plus: str = ""  # that the recipient was written with
    account: str = ""
    meta_data: str = ""
    userinfo: str = ""  # name:password, from the dlr-url


def stages_of(mask: int) -> int:
    """The stages have the values of dlr-mask. Kannel also reports a refusal to whoever asked for failures."""
    return mask & (DELIVERED | FAILED | PENDING | TAKEN | NOT_TAKEN) | (NOT_TAKEN if mask & FAILED else 0)


def kannel_call(item: Delivery, context: Context) -> Call:
    assert isinstance(item, CustomerReceipt)
    # A node of the release before reports only the outcome, while it tracks during an upgrade.
    report = item.report or StageReport(stage=DELIVERED if item.status == "delivered" else FAILED)
    echo = Echo(*report.echo[: len(Echo._fields)])
    is_international = item.address_types is not None and item.address_types[0] == INTERNATIONAL
    values = Values(
        handset=echo.plus + item.destination,
        own_address="+" + item.source if is_international else item.source,
        text=_text(item, report).encode("latin-1", "replace"),
        at_ms=item.done_at,
        id=item.id,
        service=context.customer.username or context.customer.name,
        provider=report.provider,
        provider_id=report.provider_id,
        account=echo.account,
        meta_data=_meta_data(item, report, echo),
        report=_EXPIRED if report.stage == FAILED and item.status == "expired" else report.stage,
        report_url=context.url,
    )
    headers = {}
    if echo.userinfo:
        headers["authorization"] = "Basic " + base64.b64encode(unquote_to_bytes(echo.userinfo)).decode()
    return Call("GET", expand_url(context.url, values), headers, b"")


def _text(item: CustomerReceipt, report: StageReport) -> str:
    """The provider's own words, or else its receipt in the conventional form (SMPP, appendix B)."""
    if report.stage == TAKEN:
        return "ACK/"
    if report.stage == NOT_TAKEN:
        if refusal := _REFUSAL.match(item.detail):
            status = int(refusal[1], 16)
            return f"NACK/0x{status:08x}/{_STATUS_NAMES.get(status, 'Unknown/Reserved')}"
        return "NACK/" + item.error.replace("_", " ")
    if report.text or not (said := _SUMMARY.match(item.detail)):
        return report.text or item.detail
    state = "DELIVRD" if item.status == "delivered" else "UNKNOWN"
    usual = build_receipt("", "", "", state, 0, item.accepted_at, item.done_at).data.decode()
    counts, _, done = usual.removeprefix("id:").partition(" stat:")[0].rpartition(":")
    return f"id:{report.provider_id}{counts}:{said[3] or done} stat:{said[1]} err:{said[2]} text:"


def _meta_data(item: CustomerReceipt, report: StageReport, echo: Echo) -> str:
    original = f"?orig_msg?dlr_mask={echo.mask}&"
    if report.stage in (TAKEN, NOT_TAKEN):
        return f"{echo.meta_data and echo.meta_data.removesuffix('&') + '&'}{original}?smpp_resp?"
    said = _SUMMARY.match(item.detail)
    if said and said[2].isascii() and said[2].isdecimal() and int(said[2]) <= 0xFFFF:
        return f"{original}?smpp?dlr_err={quote(_GSM_NETWORK + int(said[2]).to_bytes(2), safe='')}&"
    return original
