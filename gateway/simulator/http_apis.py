"""The provider's side of each HTTP API, for the simulator. No I/O.

It shares no code with `gateway.providers.http`, so that a mistake there is not repeated here.
"""

import base64
import hmac
import json
import re
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple
from urllib.parse import parse_qsl, quote, urlencode

from gateway.smpp import constants as c
from gateway.smpp.codec import ShortMessage
from gateway.smpp.constants import Status
from gateway.text import alphabets, splitting

_FORM = {"Content-Type": "application/x-www-form-urlencoded"}
_CODINGS = (alphabets.GSM, alphabets.BINARY, alphabets.UCS2)  # by Kannel's numbers
_WORDS = {"DELIVRD": "delivered", "UNDELIV": "undelivered", "ACCEPTD": "sent", "ENROUTE": "sent"}


class Asked(NamedTuple):
    """One request that the simulator got."""

    method: str
    path: str
    query: bytes
    authorization: str
    body: bytes

    @property
    def fields(self) -> dict[str, bytes]:
        pairs = parse_qsl((self.query + b"&" + self.body).decode("latin-1"), keep_blank_values=True, encoding="latin-1")
        return {name: value.encode("latin-1") for name, value in pairs}

    @property
    def texts(self) -> dict[str, str]:
        return {name: value.decode(errors="replace") for name, value in self.fields.items()}


class Taken(NamedTuple):
    """The message in a request, and where its receipt is to go, if anywhere."""

    message: ShortMessage
    receipt_url: str


class Said(NamedTuple):
    """The simulator's answer to a request."""

    status: int
    body: str


class Outcall(NamedTuple):
    """A receipt or a reply, as the simulator calls it in."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes = b""


class SimulatedApi(ABC):
    """How one kind of provider reads requests, answers them and calls back."""

    path: ClassVar[str]  # of the provider's `url`
    bad_login: ClassVar[Said]
    no_message: ClassVar[Said]  # the answer to a probe
    refusals: ClassVar[dict[int, Said]]  # for a throttle, a system error and any other SMPP status

    def login(self, asked: Asked) -> tuple[str, str]:
        """The name and password. Raises ValueError."""
        name, _, password = base64.b64decode(asked.authorization.removeprefix("Basic ")).decode().partition(":")
        return name, password

    @abstractmethod
    def read(self, asked: Asked) -> Taken:
        """Raises KeyError or ValueError for a request with no message."""

    @abstractmethod
    def acceptance(self, taken: Taken, id_: str) -> Said: ...

    @abstractmethod
    def receipt(self, taken: Taken, id_: str, state: str, password: str) -> Outcall:
        """`state` is one of SMPP's words."""

    @abstractmethod
    def reply(self, url: str, m: ShortMessage, password: str) -> Outcall: ...

    def refusal(self, status: int) -> Said:
        return self.refusals.get(status) or self.refusals[Status.SUBMIT_FAILED]


class _LoginInFields(SimulatedApi):
    """An API whose login is in the query or the form."""

    def login(self, asked: Asked) -> tuple[str, str]:
        texts = asked.texts
        return texts.get("username", ""), texts.get("password", "")


class KannelApi(_LoginInFields):
    """Kannel's sendsms, with its dlr-url and an sms-service's get-url."""

    path = "/cgi-bin/sendsms"
    bad_login = Said(403, "Authorization failed for sendsms")
    no_message = Said(400, "Missing receiver number, rejected")
    refusals: ClassVar[dict[int, Said]] = {
        Status.THROTTLED: Said(503, "Temporal failure, try again later."),
        Status.SYSTEM_ERROR: Said(500, "Sending failed."),
        Status.SUBMIT_FAILED: Said(403, "Not routable. Do not try again."),
    }

    def read(self, asked: Asked) -> Taken:
        fields, texts = asked.fields, asked.texts
        coding, header = _CODINGS[int(texts.get("coding", 0)) % 3], fields.get("udh", b"")
        data, coding = alphabets.encode(texts["text"]) if coding == alphabets.GSM else (fields["text"], coding)
        m = _message(texts.get("from", ""), texts["to"], header + data, coding)
        m.esm_class = c.ESM_UDH if header else 0
        m.data_coding = alphabets.write_data_coding(coding, int(texts.get("mclass", alphabets.NO_CLASS)), alphabets.GSM)
        return Taken(m, texts.get("dlr-url", ""))

    def acceptance(self, taken: Taken, id_: str) -> Said:
        return Said(202, "0: Accepted for delivery")

    def receipt(self, taken: Taken, id_: str, state: str, password: str) -> Outcall:
        report = {"DELIVRD": b"1", "EXPIRED": b"34", "ACCEPTD": b"4", "ENROUTE": b"4"}.get(state, b"2")
        return self._get(taken.receipt_url, d=report, A=f"id:{id_} stat:{state} err:000 text:".encode())

    def reply(self, url: str, m: ShortMessage, password: str) -> Outcall:
        header, data, coding = _user_data(m)
        if coding == alphabets.GSM:
            data = (alphabets.decode(data, coding) or "").encode()
        number = b"%d" % _CODINGS.index(coding if coding in _CODINGS else alphabets.BINARY)
        return self._get(url, p=m.source.encode(), P=m.destination.encode(), c=number, u=header, b=data)

    @staticmethod
    def _get(url: str, **codes: bytes) -> Outcall:
        return Outcall("GET", re.sub(r"%([A-Za-z])", lambda code: quote(codes.get(code[1], b""), safe=""), url), {})


class JasminApi(_LoginInFields):
    """Jasmin's /send, with its receipts of level 2 and its MO calls."""

    path = "/send"
    bad_login = Said(403, 'Error "Authentication failure for username"')
    no_message = Said(400, 'Error "Mandatory argument [to] is not found."')
    refusals: ClassVar[dict[int, Said]] = {
        Status.THROTTLED: Said(403, 'Error "User throughput exceeded"'),
        Status.SYSTEM_ERROR: Said(500, 'Error "Cannot send submit_sm"'),
        Status.SUBMIT_FAILED: Said(412, 'Error "No route found"'),
    }

    def read(self, asked: Asked) -> Taken:
        texts = asked.texts
        if "hex-content" in texts:
            data, coding = bytes.fromhex(texts["hex-content"]), int(texts.get("coding", 0)) & 0x0F
        else:
            data, coding = alphabets.encode(texts["content"])
        return Taken(_message(texts.get("from", ""), texts["to"], data, coding), texts.get("dlr-url", ""))

    def acceptance(self, taken: Taken, id_: str) -> Said:
        return Said(200, f'Success "{id_}"')

    def receipt(self, taken: Taken, id_: str, state: str, password: str) -> Outcall:
        fields = {"id": id_, "level": "2", "message_status": state, "err": "000", "connector": "simulator"}
        return Outcall("POST", taken.receipt_url, _FORM, urlencode(fields).encode())

    def reply(self, url: str, m: ShortMessage, password: str) -> Outcall:
        _, data, coding = _user_data(m)
        fields = {"from": m.source, "to": m.destination, "content": data, "binary": data.hex(), "coding": chr(coding)}
        return Outcall("POST", url, _FORM, urlencode(fields).encode())


class TwilioApi(SimulatedApi):
    """Twilio's Messages resource, with signed calls."""

    path = ""
    bad_login = Said(401, '{"code": 20003, "message": "Authenticate"}')
    no_message = Said(200, '{"messages": []}')
    refusals: ClassVar[dict[int, Said]] = {
        Status.THROTTLED: Said(429, '{"code": 20429, "message": "Too Many Requests"}'),
        Status.SYSTEM_ERROR: Said(500, '{"code": 20500, "message": "Internal Server Error"}'),
        Status.SUBMIT_FAILED: Said(400, '{"code": 21610, "message": "The recipient has unsubscribed"}'),
    }

    def read(self, asked: Asked) -> Taken:
        texts = asked.texts
        m = _message(texts.get("From", ""), texts["To"], *alphabets.encode(texts["Body"]))
        return Taken(m, texts.get("StatusCallback", ""))

    def acceptance(self, taken: Taken, id_: str) -> Said:
        segments = len(splitting.split(taken.message.data, taken.message.data_coding))
        return Said(201, json.dumps({"sid": f"SM{id_}", "status": "queued", "num_segments": str(segments)}))

    def receipt(self, taken: Taken, id_: str, state: str, password: str) -> Outcall:
        fields = {"MessageSid": f"SM{id_}", "MessageStatus": _WORDS.get(state, state)}
        return self._signed(taken.receipt_url, fields | {"To": f"+{taken.message.destination}"}, password)

    def reply(self, url: str, m: ShortMessage, password: str) -> Outcall:
        return self._signed(url, {"From": f"+{m.source}", "To": f"+{m.destination}", "Body": _text(m)}, password)

    @staticmethod
    def _signed(url: str, fields: dict[str, str], password: str) -> Outcall:
        signed = url + "".join(name + value for name, value in sorted(fields.items()))
        signature = base64.b64encode(hmac.digest(password.encode(), signed.encode(), "sha1")).decode()
        return Outcall("POST", url, _FORM | {"X-Twilio-Signature": signature}, urlencode(fields).encode())


class JsonApi(SimulatedApi):
    """A made-up API for the kind http. `KEYS` describes it."""

    KEYS: ClassVar[dict[str, object]] = {
        "headers": {"Authorization": "Basic {basic_auth}"},
        "body": '{"to": "{to}", "from": "{from}", "text": "{text}", "callback": "{receipt_url}"}',
        "answer": {"id": "message.id", "code": "error"},
        "receipt": {"id": "id", "state": "status"},
        "reply": {"from": "from", "to": "to", "text": "text"},
    }
    path = "/messages"
    bad_login = Said(401, '{"error": "bad_login"}')
    no_message = Said(400, '{"error": "no_message"}')
    refusals: ClassVar[dict[int, Said]] = {
        Status.THROTTLED: Said(429, '{"error": "too_fast"}'),
        Status.SYSTEM_ERROR: Said(500, '{"error": "internal"}'),
        Status.SUBMIT_FAILED: Said(422, '{"error": "refused"}'),
    }

    def read(self, asked: Asked) -> Taken:
        if not isinstance(fields := json.loads(asked.body), dict):
            raise ValueError("not an object")
        m = _message(str(fields.get("from", "")), str(fields["to"]), *alphabets.encode(str(fields["text"])))
        return Taken(m, str(fields.get("callback", "")))

    def acceptance(self, taken: Taken, id_: str) -> Said:
        return Said(201, json.dumps({"message": {"id": id_}}))

    def receipt(self, taken: Taken, id_: str, state: str, password: str) -> Outcall:
        return self._post(taken.receipt_url, {"id": id_, "status": _WORDS.get(state, state)})

    def reply(self, url: str, m: ShortMessage, password: str) -> Outcall:
        return self._post(url, {"from": m.source, "to": m.destination, "text": _text(m)})

    @staticmethod
    def _post(url: str, fields: dict[str, str]) -> Outcall:
        return Outcall("POST", url, {"Content-Type": "application/json"}, json.dumps(fields).encode())


APIS: dict[str, SimulatedApi] = {"kannel": KannelApi(), "jasmin": JasminApi(), "twilio": TwilioApi(), "http": JsonApi()}


def _message(source: str, destination: str, data: bytes, coding: int) -> ShortMessage:
    source, destination = (re.sub(r"^\+|[^ -~]", "", address)[:20] for address in (source, destination))
    return ShortMessage(source=source, destination=destination, data=data, data_coding=coding)


def _user_data(m: ShortMessage) -> tuple[bytes, bytes, int]:
    """The header, the data, and its coding."""
    at = m.data[0] + 1 if m.esm_class & c.ESM_UDH else 0
    return m.data[:at], m.data[at:], alphabets.read_data_coding(m.data_coding, alphabets.GSM)[0]


def _text(m: ShortMessage) -> str:
    return alphabets.decode(*_user_data(m)[1:]) or ""
