"""What every kind of HTTP provider does alike, and what each must add. No I/O, no clock."""

import base64
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import ClassVar, NamedTuple
from urllib.parse import quote, quote_plus

from gateway.model.addresses import INTERNATIONAL, Address, destination_for, source_for
from gateway.model.config import Provider
from gateway.model.http_api import AnswerRule, Meaning
from gateway.model.provider import NO_PASSWORD
from gateway.model.records import Message
from gateway.model.templates import Template, Value
from gateway.providers.http import selecting
from gateway.providers.http.incoming import BadCallback, Callback, callback_address, printable
from gateway.providers.http.outgoing import FLASH, Abilities, Sms
from gateway.providers.http.wire import Request, Response
from gateway.providers.transport import Arrival, Unreadable
from gateway.smpp.constants import PeerError
from gateway.text import alphabets

_MEANINGS: Mapping[int, Meaning] = {
    401: "bad_login",
    407: "bad_login",
    408: "retry",
    429: "throttled",
    504: "unanswered",  # a proxy gave up, and what is behind it may have sent the message
    # These are about the account or the address, and would otherwise end every message in the queue.
    **dict.fromkeys((402, 403, 404, 405, 410, 501, 503, 505), "unavailable"),
}
_USUAL_CAUSES = {
    401: "check username and password",
    402: "the account may be out of credit",
    403: "check the login, and that it admits the nodes' addresses",
    404: "check the path in url",
    405: "check url and method",
}
_LIKE_A_TOKEN = re.compile(r"(?<![\w.~+-])(?=[\w.~+-]*\d)[\w.~+-]{8,}")
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class Call(NamedTuple):
    """One attempt at one `Sms`."""

    message: Message
    sms: Sms
    reference: str  # ours, and new for each attempt
    now_ms: int

    @property
    def validity_s(self) -> int:
        return max(1, (self.message.expires_at - self.now_ms) // 1000)


class Reading(NamedTuple):
    """What an answer says."""

    meaning: Meaning
    id: str = ""  # of an accepted message. Without one, our reference stands in
    segments: int = 0  # that the provider says it charges, if it does
    code: str = ""  # of a failure, in the provider's terms
    words: str = ""  # the provider's own explanation
    error: str = ""  # of a refusal: one of our error names


class Api(ABC):
    """One provider's requests, and the reading of its answers and its calls. `provider` has its secrets in clear."""

    wants_plus: ClassVar[bool] = False  # it would take an international number without one for a national one
    checks_login: ClassVar[bool] = True  # its probe is refused if, and only if, the login is wrong
    down_statuses: ClassVar[tuple[int, ...]] = (502, 503, 504)  # in answer to its probe

    def __init__(self, provider: Provider, token: str) -> None:
        self.provider, self.token = provider, token
        self.basic_auth = base64.b64encode(f"{provider.username}:{provider.password}".encode()).decode()
        self.account: dict[str, Value] = {
            "username": provider.username,
            "password": provider.password,
            "basic_auth": self.basic_auth,
        }
        # The file may have a token written out in any part of the request.
        written = (provider.url.removeprefix(provider.address), provider.probe_url, provider.body)
        found = _LIKE_A_TOKEN.findall(" ".join((*written, *provider.headers.values(), *provider.parameters.values())))
        self.secrets = tuple(
            secret for secret in (provider.password, token, self.basic_auth, *found) if secret != NO_PASSWORD
        )
        self._headers = {name.lower(): Template(value, "header") for name, value in provider.headers.items()}
        self._parameters = {name: Template(value, "text") for name, value in provider.parameters.items()}
        plain = [key for key in ("source_format", "destination_format") if getattr(provider, key) == "international"]
        self._numbers = provider.model_copy(update=dict.fromkeys(plain if self.wants_plus else (), "plus"))

    @staticmethod
    @abstractmethod
    def abilities(provider: Provider) -> Abilities:
        """Needs no secret, so it also takes a stored entry."""

    @abstractmethod
    def request(self, call: Call) -> Request:
        """Raises Unfit."""

    @abstractmethod
    def probe(self) -> Request:
        """A request that sends no message, and whose answer shows whether the provider works."""

    @abstractmethod
    def read_own_answer(self, response: Response, meaning: Meaning) -> Reading:
        """`meaning` is what the HTTP status usually means."""

    @abstractmethod
    def read_own_callback(self, callback: Callback, now_ms: int) -> Iterator[Arrival]:
        """Raises BadCallback or PeerError."""

    def is_signed(self, callback: Callback, signature: bytes) -> bool:
        """For a kind whose calls must prove more than that they know the token."""
        return True

    def acknowledgement(self, callback: Callback) -> tuple[bytes, str]:
        """The body, and its content type, that tell the provider that we have stored its call."""
        return b"", "text/plain"

    def reply_address(self) -> str:
        """Where the operator tells the provider to bring replies. Empty if they could not be read."""
        return callback_address(self.provider, self.token, "replies")

    def read_answer(self, response: Response) -> Reading:
        """The provider's `answers` come first, then what its kind knows, then the status's usual meaning."""
        reading = self.read_own_answer(response, usual_meaning(response.status))
        if rule := _first_that_applies(self.provider.answers, response):
            reading = reading._replace(meaning=rule.means, error=rule.error or reading.error)
        mapped = self.provider.errors.get(reading.code) or self.provider.errors.get(str(response.status))
        return reading._replace(error=(rule and rule.error) or mapped or reading.error or "provider_refused")

    def read_callback(self, callback: Callback, now_ms: int) -> Iterator[Arrival]:
        """Never raises: a call that cannot be read is to be kept as a dead letter."""
        try:
            yield from self.read_own_callback(callback, now_ms)
        except (BadCallback, PeerError) as error:
            yield Unreadable(callback.encode(), str(error))

    def describe(self, response: Response, reading: Reading) -> str:
        """An answer in a few words, which customers may see. What could be an echo of our request is left out."""
        said = " ".join(filter(None, (reading.code, reading.words)))
        spellings = [spell(secret) for secret in self.secrets if len(secret) > 3 for spell in (str, quote, quote_plus)]
        if re.search(r"[<=]", said) or any(spelling in said for spelling in spellings):
            said = ""
        head = f"HTTP {response.status} {_PHRASES.get(response.status, '')}".strip()
        return f"{head}: {printable(said, 160)}" if said else head

    def explain(self, response: Response, reading: Reading) -> str:
        """`describe` with the usual cause, for the operator."""
        cause = _USUAL_CAUSES.get(401 if reading.meaning == "bad_login" else response.status)
        if 300 <= response.status < 400:
            cause = "redirects are not followed, so put the final address in url"
        return "; ".join(filter(None, (self.describe(response, reading), cause)))

    def numbers(self, message: Message) -> tuple[str, str]:
        """The sender and the recipient, as this provider wants them."""
        keys = self._numbers
        return (
            self._spelt(source_for(keys, message), keys.source_format),
            self._spelt(destination_for(keys, message), keys.destination_format),
        )

    def _spelt(self, address: Address, form: str) -> str:
        """A request has no TON, so for such an API a plus must say that a number was sent as international."""
        text, ton, _ = address
        return (
            "+" + text if self.wants_plus and form == "as-sent" and ton == INTERNATIONAL and text.isdecimal() else text
        )

    def receipt_address(self) -> str:
        """Empty if no receipts are wanted."""
        return "" if self.provider.receipts == "none" else callback_address(self.provider, self.token, "receipts")

    def values(self, call: Call) -> dict[str, Value]:
        """What each placeholder stands for."""
        sms, (sender, to), receipts = call.sms, self.numbers(call.message), self.receipt_address()
        return self.account | {
            "to": to,
            "to_plus": "+" + call.message.destination.removeprefix("+").removeprefix("00"),
            "from": sender,
            "text": sms.text,
            "hex": sms.data.hex(),
            "base64": base64.b64encode(sms.data).decode(),
            "udh": sms.header.hex(),
            "coding": sms.coding,
            "unicode": sms.coding == alphabets.UCS2,
            "flash": call.message.message_class == FLASH,
            "segments": sms.segments,
            "validity_seconds": call.validity_s,
            "validity_minutes": minutes(call.validity_s),
            "reference": call.reference,
            "requested": call.message.routing.provider if call.message.routing else "",
            "receipt_url": receipts and f"{receipts}?reference={call.reference}",
        }

    def extras(self, call: Call | None) -> tuple[dict[str, str], dict[str, str]]:
        """The provider's `headers` and `parameters`, filled in. A probe gets those that need no message."""
        if not self._headers and not self._parameters:
            return {}, {}
        values = self.values(call) if call else self.account
        headers, parameters = (
            {name: template.fill(values) for name, template in templates.items() if template.names <= values.keys()}
            for templates in (self._headers, self._parameters)
        )
        return headers, parameters

    def wants_validity(self, message: Message) -> bool:
        return message.explicit_validity and self.provider.validity != "omit"


def minutes(seconds: int) -> int:
    return -(-seconds // 60)


def usual_meaning(status: int) -> Meaning:
    by_class: Meaning = "accepted" if status < 300 else "unavailable" if status < 400 else "refused"
    return _MEANINGS.get(status, by_class if status < 500 else "retry")


def _first_that_applies(rules: Sequence[AnswerRule], response: Response) -> AnswerRule | None:
    if not rules:
        return None
    status, text, document = (
        str(response.status),
        selecting.text_of(response.body),
        selecting.document_of(response.body),
    )
    for rule in rules:
        if (
            (not rule.status or status in rule.status or f"{status[0]}xx" in rule.status)
            and (not rule.pattern or re.search(rule.pattern, text))
            and (not rule.when or selecting.is_true(rule.when, document))
        ):
            return rule
    return None
