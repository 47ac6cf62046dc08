"""Jasmin's calls to an application: receipts, replies, and the outcome of each message of a batch. No I/O, no clock."""

import re
import time

from gateway.delivery.calls import Call, Context, form_call
from gateway.model.conversion import data_coding_of
from gateway.model.escape_codes import as_uuid
from gateway.model.outcomes import ERROR_NUMBERS, RECEIPT_STATES
from gateway.model.records import NOT_TAKEN, PENDING, TAKEN, CustomerReceipt, Delivery, Message, StageReport
from gateway.smpp.receipts import read_fields

ACKNOWLEDGEMENT = b"ACK/Jasmin"

# The statuses with which a submit can be refused, by their names in SMPP 3.4 (5.1.3) less "ESME_R".
_STATUS_NAMES = {
    0x01: "INVMSGLEN", 0x02: "INVCMDLEN", 0x03: "INVCMDID", 0x04: "INVBNDSTS", 0x06: "INVPRTFLG", 0x07: "INVREGDLVFLG",
    0x08: "SYSERR", 0x0A: "INVSRCADR", 0x0B: "INVDSTADR", 0x0C: "INVMSGID", 0x14: "MSGQFUL", 0x15: "INVSERTYP",
    0x42: "INVSUBREP", 0x43: "INVESMCLASS", 0x45: "SUBMITFAIL", 0x48: "INVSRCTON", 0x49: "INVSRCNPI", 0x50: "INVDSTTON",
    0x51: "INVDSTNPI", 0x54: "INVREPFLAG", 0x58: "THROTTLED", 0x61: "INVSCHED", 0x62: "INVEXPIRY", 0x63: "INVDFTMSGID",
    0x64: "X_T_APPN", 0x65: "X_P_APPN", 0x66: "X_R_APPN", 0xC0: "INVOPTPARSTREAM", 0xC1: "OPTPARNOTALLWD",
    0xC2: "INVPARLEN", 0xC3: "MISSINGOPTPARAM", 0xC4: "INVOPTPARAMVAL", 0xFE: "DELIVERYFAILURE", 0xFF: "UNKNOWNERR",
}  # fmt: skip
_STATUS_OF_ERROR = {"invalid_destination": 0x0B, "invalid_sender": 0x0A}
_SUBMIT_FAILED = 0x45


def jasmin_call(item: Delivery, context: Context) -> Call:
    if isinstance(item, Message):
        method, fields = str(context.customer.reply_method), _reply_fields(item)
    else:
        assert item.report is not None
        level, method = item.report.echo
        on_submit = item.report.stage == TAKEN or (item.report.stage == NOT_TAKEN and level != "2")
        fields = {"id": as_uuid(item.id), "connector": item.report.provider or "unknown"}
        fields |= _level_1(item, item.report) if on_submit else _level_2(item, item.report)
    return form_call(method, context.url, fields)._replace(acknowledged_by=ACKNOWLEDGEMENT)


def batch_call(item: Delivery, context: Context) -> Call:
    """The address has all that there is to tell, and the answer need not acknowledge it."""
    return Call("GET", context.url, {}, b"")


def _reply_fields(reply: Message) -> dict[str, str | bytes]:
    """Jasmin sends `coding` as the octet itself, though its manual says a number."""
    return {
        "id": as_uuid(reply.id),
        "from": reply.source,
        "to": reply.destination,
        "origin-connector": reply.provider,
        "content": reply.body,
        "binary": reply.body.hex(),
        "priority": str(reply.priority),
        "coding": bytes([data_coding_of(reply)]),
    }


def _level_1(receipt: CustomerReceipt, report: StageReport) -> dict[str, str]:
    if report.stage == TAKEN:
        return {"level": "1", "message_status": "ESME_ROK"}
    refused = re.match(r"0x([0-9A-F]+)\b", receipt.detail)
    status = int(refused[1], 16) if refused else _STATUS_OF_ERROR.get(receipt.error, _SUBMIT_FAILED)
    return {"level": "1", "message_status": "ESME_R" + _STATUS_NAMES.get(status, "UNKNOWNERR")}


def _level_2(receipt: CustomerReceipt, report: StageReport) -> dict[str, str]:
    """What the provider's receipt did not say is written as a conventional receipt would have it."""
    said = read_fields(report.text) or read_fields(receipt.detail)
    word = "ACCEPTD" if report.stage == PENDING else RECEIPT_STATES[receipt.status]
    if said.get("stat") == "DELETED" and word not in ("ACCEPTD", "DELIVRD"):
        word = "DELETED"
    text = re.search(r"(?is)\btext:(.*)", report.text)
    return {
        "level": "2",
        "message_status": word,
        "id_smsc": report.provider_id,
        "sub": "001",
        "dlvrd": "001" if word == "DELIVRD" else "000",
        "subdate": said.get("subm") or _date(receipt.accepted_at),
        "donedate": said.get("done") or _date(receipt.done_at),
        "err": said.get("err") or f"{ERROR_NUMBERS.get(receipt.error, 0):03}",
        "text": text[1] if text else "",
    }


def _date(at_ms: int) -> str:
    return time.strftime("%y%m%d%H%M", time.gmtime(at_ms // 1000))
