"""Reads sendsms's parameters into submissions, with Kannel's checks in Kannel's order. No I/O, no clock."""

import contextlib
import re
from functools import lru_cache
from urllib.parse import urlsplit

from msgspec import Struct

from gateway.delivery.kannel_reports import STYLE, Echo, stages_of
from gateway.ingress.admission import Submission
from gateway.ingress.http.bodies import MAX_CALLBACK
from gateway.ingress.http.sendsms_fields import Fields, Rejected, codec_of, misformed
from gateway.model.addresses import ALPHANUMERIC, INTERNATIONAL, ISDN, UNKNOWN, Address
from gateway.model.config import Customer
from gateway.model.conversion import MAX_ADDRESS, MAX_TLV_OCTETS
from gateway.model.escape_codes import UNSET, meta_data_group
from gateway.model.ids import new_id
from gateway.model.numbers import MAX_TYPED, BadNumber, recipient
from gateway.model.records import ANY_OUTCOME, PENDING, Message, Part, Reporting
from gateway.model.routing_keys import requested_routing
from gateway.model.sendsms import MAX_DLR_MASK, unified
from gateway.smpp.codec import Tlvs
from gateway.smpp.constants import PeerError
from gateway.text import alphabets, gsm, splitting, udh

MAX_RECIPIENTS = 1000
MAX_REQUEST_OCTETS = 1_000_000  # a text's length times its recipients
MAX_ACCOUNT = 64
MAX_META_DATA = 4096
DENIED = "Number(s) has/have been denied by white- and/or black-lists."

_TEXT, _BINARY, _UCS2 = 0, 1, 2  # the values of `coding`
_MINUTE_MS = 60_000
_MOST_MINUTES = 2**31 - 1
# parameter -> its name in an answer, and its highest value
_NUMBERS = {
    b"dlr-mask": ("DLR-Mask", MAX_DLR_MASK),
    b"mclass": ("MClass", 3),
    b"pid": ("PID", 255),
    b"rpi": ("RPI", 2),
    b"alt-dcs": ("Alt-DCS", 1),
    b"mwi": ("MWI", 7),
    b"coding": ("Coding", 2),
    b"compress": ("Compress", 1),
    b"validity": ("Validity", _MOST_MINUTES),
    b"deferred": ("Deferred", _MOST_MINUTES),
    b"priority": ("Priority", 3),
}
_OLD_SPELLINGS = {b"dlrmask": b"dlr-mask", b"dlrurl": b"dlr-url"}
# Most requests have none of the second set, and many none of either. They skip the work.
_OTHER_OPTIONS = frozenset((b"coding", b"udh", b"account", b"dlr-mask", b"dlr-url", *_OLD_SPELLINGS))
_ABOUT_THE_MESSAGE = frozenset((*_NUMBERS, b"binfo", b"meta-data", b"smsc")) - _OTHER_OPTIONS
_LEADING_NUMBER = re.compile(rb"\s*[-+]?\d{1,18}")
_PUNCTUATION = re.compile(r"[-().]")
_ADDRESS_ITEMS = {
    "source_addr_ton": "source_ton",
    "source_addr_npi": "source_npi",
    "dest_addr_ton": "destination_ton",
    "dest_addr_npi": "destination_npi",
}


class Options(Struct, gc=False):
    """What a request says beside its addresses and its text."""

    numbers: dict[bytes, int] = {}  # those of `_NUMBERS` that it sets
    elements: bytes = b""  # of the user data header
    account: str = ""
    service_type: str = ""
    dlr_url: str = ""
    meta_data: str = ""
    smsc: str = ""
    tlvs: Tlvs = ()
    smpp: dict[str, int] = {}  # the fields of submit_sm that meta-data sets


_NO_OPTIONS = Options()


class Order(Struct, gc=False):
    """One request that has passed Kannel's checks: the same message for each of its recipients."""

    customer: Customer
    recipients: list[tuple[Address, bool]]  # and whether each was written with a plus
    denied: list[str]  # the recipients that are no numbers, as they were written
    source: Address
    data: bytes
    coding: int
    is_widened: bool  # it asked for the GSM alphabet, which lacks some of its characters
    options: Options
    is_plain: bool  # its options ask for reports at most

    def submissions(self, to: tuple[Address, bool], now_ms: int) -> list[Submission]:
        """More than one only for a long text of a customer without `concatenation`. The first asks for the reports."""
        customer, pieces = self.customer, [self.data]
        if not customer.sendsms.concatenation and not self.options.elements:
            pieces = _separate(self.data, self.coding, customer.max_segments)
        submissions = [self._submission(to[0], piece, now_ms) for piece in pieces]
        if mask := self.options.numbers.get(b"dlr-mask", customer.sendsms.dlr_mask):
            self._ask_for_reports(submissions[0], mask, with_plus=to[1])
        return submissions

    def _submission(self, to: Address, data: bytes, now_ms: int) -> Submission:
        id_, source, options = new_id(now_ms), self.source, self.options
        message = Message(
            id=id_,
            customer=self.customer.name,
            source=source[0],
            destination=to[0],
            parts=(Part(ids=(id_,), data=data, elements=options.elements),),
            accepted_at=now_ms,
            expires_at=now_ms,
            coding=self.coding,
            source_ton=source[1],
            source_npi=source[2],
            destination_ton=to[1],
            destination_npi=to[2],
            over_http=True,
        )
        submission = Submission(message=message)
        if not self.is_plain:
            _apply(options, submission)
        # Kannel would have sent it within the limit, with question marks. Look-alike characters come closest to that.
        if self.is_widened and len(data) > max(140, 134 * self.customer.max_segments):
            submission.transliterate = True
        return submission

    def _ask_for_reports(self, submission: Submission, mask: int, *, with_plus: bool) -> None:
        message, options = submission.message, self.options
        message.intermediate = bool(mask & PENDING)
        if not (url := options.dlr_url or self.customer.sendsms.dlr_url):
            message.receipt = ANY_OUTCOME  # for the customer's webhook, if it has one
        elif stages := stages_of(mask):
            submission.callback, userinfo = _without_login(url)
            echo = Echo(
                mask=str(mask),
                plus="+" if with_plus else "",
                account=options.account if "%o" in url else "",
                meta_data=options.meta_data if "%D" in url or "%#" in url else "",
                userinfo=userinfo,
            )
            message.callback_style, message.reporting = STYLE, Reporting(stages=stages, echo=echo)


def read_order(fields: Fields, customer: Customer) -> Order:
    """`fields` must have `to`. Raises Problem."""
    header = fields.get(b"udh")
    elements = _read_header(header) if header else b""
    recipients, denied = _read_recipients(fields[b"to"], customer)
    source = _read_sender(b"" if customer.forced_sender else fields.get(b"from", b""))
    if not (source[0] or customer.forced_sender or customer.default_sender):
        raise Rejected(400, "invalid_sender", "Sender missing and no global set, rejected")
    is_plain = _ABOUT_THE_MESSAGE.isdisjoint(fields)
    has_options = not (is_plain and _OTHER_OPTIONS.isdisjoint(fields))
    options = _read_options(fields, elements, customer) if has_options else _NO_OPTIONS
    asked = options.numbers.get(b"coding", _BINARY if header else _TEXT)
    data, coding = _read_text(fields.get(b"text", b""), fields.get(b"charset"), asked, customer)
    if len(data) * len(recipients) > MAX_REQUEST_OCTETS:
        cause = f"the text's length times its {len(recipients)} recipients exceeds {MAX_REQUEST_OCTETS} octets"
        raise misformed("Charset or body", cause, "too_long")
    if header and udh.read_header(header + b"\0")[0] and not splitting.fits(data, coding, len(elements)):
        raise misformed("Charset or body", "a part with its own concatenation header must fit one SMS", "too_long")
    return Order(
        customer=customer,
        recipients=recipients,
        denied=denied,
        source=source,
        data=data,
        coding=coding,
        is_widened=asked == _TEXT and coding == alphabets.UCS2,
        options=options,
        is_plain=is_plain,
    )


def _read_header(header: bytes) -> bytes:
    """All its elements. One for concatenation stays among them: Kannel sends such a part on as a message of its own."""
    if len(header) != header[0] + 1:
        raise misformed("UDH field", "its first octet is not its length")
    if len(header) > 140:
        raise Rejected(400, "invalid_request", "UDH field is too long, rejected")
    try:
        udh.read_header(header + b"\0")
    except PeerError as error:
        raise misformed("UDH field", str(error)) from None
    return header[1:]


def _read_recipients(to: bytes, customer: Customer) -> tuple[list[tuple[Address, bool]], list[str]]:
    words = to.split()
    if len(words) > MAX_RECIPIENTS:
        raise Rejected(400, "invalid_destination", DENIED, f"there are more than {MAX_RECIPIENTS} recipients")
    recipients, denied = [], []
    for word in dict.fromkeys(words) if len(words) > 1 else words:
        typed = word[: MAX_TYPED + 1].decode("latin-1")
        if found := _read_recipient(typed, customer):
            recipients.append(found)
        else:
            denied.append(typed)
    if not recipients:
        raise Rejected(400, "invalid_destination", DENIED, "no recipient is a number")
    return recipients, denied


def _read_recipient(typed: str, customer: Customer) -> tuple[Address, bool] | None:
    """Without the customer's `country`, digits pass as they are, as they do through Kannel."""
    keys = customer.sendsms
    if typed.strip(keys.number_chars) or len(typed) > MAX_TYPED:
        return None
    if keys.unified_prefix:
        typed = unified(typed, keys.unified_prefix)
    has_plus = typed[:1] == "+"
    digits = typed if typed.isdecimal() else _PUNCTUATION.sub("", typed[has_plus:])
    if not digits.isdecimal() or len(digits) > MAX_ADDRESS:
        return None
    if customer.country is None or has_plus:
        return (digits, INTERNATIONAL if has_plus else UNKNOWN, ISDN), has_plus
    try:
        digits, is_short_code = recipient(digits, customer.country)
    except BadNumber:
        return None
    return (digits, UNKNOWN if is_short_code else INTERNATIONAL, ISDN), False


@lru_cache(maxsize=4096)
def _read_sender(typed: bytes) -> Address:
    """Its octets go to the provider as they are. Raises Problem."""
    if len(typed.removeprefix(b"+")) > MAX_ADDRESS or 0 in typed:
        raise misformed("From field", f"a sender has at most {MAX_ADDRESS} octets, and no NUL", "invalid_sender")
    if typed[:1] == b"+" and typed[1:].isdigit():
        return typed[1:].decode(), INTERNATIONAL, ISDN
    if typed.isdigit() or not typed:
        return typed.decode(), UNKNOWN, ISDN
    return typed[:MAX_ADDRESS].decode("latin-1"), ALPHANUMERIC, 0


def _read_options(fields: Fields, elements: bytes, customer: Customer) -> Options:
    for old, name in _OLD_SPELLINGS.items():
        if old in fields:
            fields.setdefault(name, fields[old])
    options, get = Options(elements=elements), fields.get
    if account := get(b"account"):
        if len(account) > MAX_ACCOUNT or re.search(rb"[][\r\n]", account):
            raise Rejected(400, "invalid_request", "Account field misformed or too long, rejected")
        options.account = account.decode(errors="replace")
    if url := get(b"dlr-url"):
        if len(url) < 8 or not url[:8].lower().startswith((b"http://", b"https://")) or len(url) > MAX_CALLBACK:
            cause = f"it must begin with http:// or https://, and have at most {MAX_CALLBACK} characters"
            raise misformed("DLR-URL field", cause, "invalid_callback")
        options.dlr_url = url.decode(errors="replace")
    for name in filter(fields.__contains__, _NUMBERS):
        # As C's sscanf reads it: what does not begin with a number is ignored.
        if (found := _LEADING_NUMBER.match(fields[name])) and (value := int(found[0])) != UNSET:
            title, highest = _NUMBERS[name]
            if not 0 <= value <= highest:
                raise misformed(f"{title} field", f"it must be from 0 to {highest}")
            options.numbers[name] = value
    if billing := get(b"binfo"):
        options.service_type = billing.partition(b"\0")[0][:5].decode("latin-1")
    if smsc := get(b"smsc"):
        options.smsc = smsc.decode(errors="replace")
    if meta_data := get(b"meta-data"):
        _read_meta_data(meta_data, customer, options)
    return options


def _read_meta_data(meta_data: bytes, customer: Customer, options: Options) -> None:
    """An item that neither SMPP nor the customer's entry names is ignored, as Kannel ignores it."""
    if len(meta_data) > MAX_META_DATA:
        raise misformed("Meta-Data field", f"it is longer than {MAX_META_DATA} characters")
    options.meta_data = meta_data.decode("latin-1")
    for name, value in meta_data_group(options.meta_data, "smpp").items():
        try:
            if tlv := customer.sendsms.tlvs.get(name):
                options.tlvs += ((tlv.tag, tlv.octets(value)),)
            elif name == "data_coding" or name in _ADDRESS_ITEMS:
                options.smpp[name] = bytes((int(value),))[0]
        except (ValueError, OverflowError):
            raise misformed("Meta-Data field", f"the value of {name} does not fit its type and length") from None
    if sum(4 + len(value) for _, value in options.tlvs) > MAX_TLV_OCTETS:
        raise misformed("Meta-Data field", f"the TLVs exceed {MAX_TLV_OCTETS} octets")


def _read_text(text: bytes, charset: bytes | None, asked: int, customer: Customer) -> tuple[bytes, int]:
    """The body, and its alphabet."""
    if asked == _BINARY:
        return text, alphabets.BINARY
    if asked == _UCS2 and not charset:
        if len(text) % 2:
            raise misformed("Charset or body", "without a charset, coding=2 takes UTF-16BE, which has an even length")
        return text, alphabets.UCS2
    try:
        decoded = text.decode(codec_of(charset)) if charset and text else text.decode()
    except UnicodeError as error:
        raise misformed("Charset or body", f"the text is not valid in its charset: {error}") from None
    if asked == _UCS2:
        return decoded.encode("utf-16-be"), alphabets.UCS2
    if customer.sendsms.question_marks:
        known = gsm.characters()
        decoded = "".join([character if character in known else "?" for character in decoded])
    return alphabets.encode(decoded)


def _separate(data: bytes, coding: int, most: int) -> list[bytes]:
    """A text that needs too many messages stays whole, for admission to refuse."""
    try:
        pieces = splitting.split(data, coding, concatenation_octets=0)
    except splitting.TooLong:
        return [data]
    return pieces if len(pieces) <= most else [data]


def _apply(options: Options, submission: Submission) -> None:
    message, get = submission.message, options.numbers.get
    message.protocol_id, message.priority, message.reply_path = get(b"pid", 0), get(b"priority", 0), get(b"rpi", 0) > 0
    message.service_type, message.tlvs = options.service_type, options.tlvs
    if message.priority:
        submission.traffic_class = "priority"
    if options.smsc:
        # Kannel ignores a name that no link has, and so one that no link could have.
        with contextlib.suppress(ValueError):
            message.routing = requested_routing(options.smsc, optional=True)
    deferred, validity = get(b"deferred", 0), get(b"validity", 0)
    if deferred:
        message.scheduled_at = message.accepted_at + deferred * _MINUTE_MS
    if validity:
        # Both count from now. A validity that would end before the message leaves can only be meant from then.
        minutes = validity if validity > deferred else deferred + validity
        message.expires_at, message.explicit_validity = message.accepted_at + minutes * _MINUTE_MS, True
    _set_coding(message, options)
    for name, field in _ADDRESS_ITEMS.items() if options.smpp else ():
        if name in options.smpp:
            setattr(message, field, options.smpp[name])


def _set_coding(message: Message, options: Options) -> None:
    """The data_coding that Kannel writes to SMPP (TS 23.038, chapter 4)."""
    get, alphabet = options.numbers.get, message.coding
    waiting, message_class = get(b"mwi", UNSET), get(b"mclass", UNSET)
    if "data_coding" in options.smpp:
        data_coding = options.smpp["data_coding"]
    elif waiting != UNSET:
        clears, is_empty = waiting >= 4, not message.body
        group = 0xE0 if alphabet != alphabets.GSM and not is_empty else 0xC0 if clears or is_empty else 0xD0
        data_coding = group | (waiting - 4 if clears else waiting | 8)
    elif get(b"compress"):
        data_coding = 0x20 | alphabet | (0 if message_class == UNSET else alphabets.GENERAL_GROUP | message_class)
    elif message_class != UNSET or (get(b"alt-dcs") and alphabet != alphabets.UCS2):
        message.message_class, message.class_group = abs(message_class), alphabets.CLASS_GROUP  # 1 if it gives none
        return
    else:
        return
    message.coding, message.message_class = alphabets.read_data_coding(data_coding, alphabets.GSM)
    if message.message_class != alphabets.NO_CLASS:
        message.class_group = data_coding & 0xF0
    if not alphabets.is_valid(message.body, alphabets.alphabet_of(message.coding)):
        raise misformed("Charset or body", f"the text is not valid under the data_coding 0x{data_coding:02X}")


def _without_login(url: str) -> tuple[str, str]:
    """A callback's address has no credentials, so they travel beside it. Raises Problem."""
    if "@" not in url and "%" not in url.split("/", 3)[2].partition("?")[0]:
        return url, ""
    try:
        userinfo, at, host = urlsplit(url).netloc.rpartition("@")
    except ValueError as error:
        raise misformed("DLR-URL field", str(error), "invalid_callback") from None
    if "%" in host:
        raise misformed("DLR-URL field", "an escape code may not stand in the host", "invalid_callback")
    return url.replace(userinfo + at, "", 1), userinfo
