"""Twilio's Messages API as a provider. No I/O, no clock."""

import base64
import hmac
from collections.abc import Iterator
from urllib.parse import quote, urlsplit

from gateway.model.config import Provider
from gateway.model.http_api import Meaning
from gateway.providers.http import incoming, selecting
from gateway.providers.http.api import Api, Call, Reading
from gateway.providers.http.incoming import BadCallback, Callback, as_text, callback_address, read_form
from gateway.providers.http.outgoing import Abilities
from gateway.providers.http.wire import FORM, Request, Response, form
from gateway.providers.transport import Arrival

_ABILITIES = Abilities(carries=frozenset(("unicode", "long")), picks_alphabet=True, max_characters=1600)
_MAX_VALIDITY_S = 36_000
_QUEUE_FULL = "21611"
# "failed" is a message that Twilio could not send, and "undelivered" one that the network could not deliver.
_STATES = {**incoming.USUAL_STATES, "FAILED": "rejected", "CANCELED": "rejected"}
_ERRORS = {
    "21211": "invalid_destination",
    "21614": "invalid_destination",
    "30006": "invalid_destination",
    "21212": "invalid_sender",
    "21603": "invalid_sender",
    "21606": "invalid_sender",
    "21602": "invalid_message",
    "21617": "invalid_message",
    "21610": "barred",
    "30004": "barred",
    "30003": "absent_subscriber",
    "30005": "unknown_subscriber",
    "30007": "filtered",
    "30036": "validity_expired",
}


class Twilio(Api):
    """The API of a Twilio account. `username` is its SID, and `password` its auth token."""

    wants_plus = True

    def __init__(self, provider: Provider, token: str) -> None:
        super().__init__(provider, token)
        path = f"/2010-04-01/Accounts/{quote(provider.username, safe='')}/Messages.json"
        self._messages = provider.url if provider.url.endswith("/Messages.json") else provider.url.rstrip("/") + path
        self._login = {"authorization": f"Basic {self.basic_auth}", "accept": "application/json"}

    @staticmethod
    def abilities(provider: Provider) -> Abilities:
        return _ABILITIES

    def request(self, call: Call) -> Request:
        (sender, to), (headers, parameters) = self.numbers(call.message), self.extras(call)
        optional = {
            "From": sender,
            "StatusCallback": self.receipt_address(),
            "ValidityPeriod": min(call.validity_s, _MAX_VALIDITY_S) if self.wants_validity(call.message) else 0,
        }
        fields = {"To": to, "Body": call.sms.text} | {name: str(value) for name, value in optional.items() if value}
        # An empty parameter takes ours out, as From must be for a messaging service to choose the sender.
        body = form((name, value) for name, value in (fields | parameters).items() if value or name == "Body")
        return Request("POST", self._messages, self._login | {"content-type": FORM} | headers, body.encode())

    def probe(self) -> Request:
        return Request("GET", f"{self._messages}?PageSize=1", self._login | self.extras(None)[0])

    def read_own_answer(self, response: Response, meaning: Meaning) -> Reading:
        document = selecting.document_of(response.body)
        fields = document if isinstance(document, dict) else {}
        sid, code = fields.get("sid"), str(fields.get("code") or fields.get("error_code") or "")[:32]
        if meaning == "accepted" and fields.get("status") == "failed":
            meaning = "refused"
        elif meaning == "accepted" and sid and isinstance(sid, str):
            return Reading("accepted", id=sid, segments=selecting.count_of(fields.get("num_segments")))
        elif meaning == "accepted":
            meaning = "unanswered"
        elif code == _QUEUE_FULL:
            meaning = "throttled"
        elif meaning == "unavailable" and response.status < 500 and code.startswith("21"):  # about this message
            meaning = "refused"
        return Reading(meaning, code=code, words=str(fields.get("message") or ""), error=_ERRORS.get(code, ""))

    def read_own_callback(self, callback: Callback, now_ms: int) -> Iterator[Arrival]:
        fields = {name: as_text(value) for name, value in callback.pairs()}
        if callback.subject == "receipts":
            yield incoming.receipt(
                self.provider,
                now_ms,
                id_=fields.get("MessageSid") or fields.get("SmsSid", ""),
                words=(fields.get("MessageStatus") or fields.get("SmsStatus", ""),),
                code=fields.get("ErrorCode", ""),
                recipient=fields.get("To", ""),
                states=_STATES,
                errors=_ERRORS,
            )
        elif "Body" in fields:
            sender, to = fields.get("From", ""), fields.get("To", "")
            yield incoming.text_reply(self.provider, now_ms, sender=sender, to=to, text=fields["Body"])
        else:
            raise BadCallback("a reply without a Body")

    def is_signed(self, callback: Callback, signature: bytes) -> bool:
        """The signature covers the address that Twilio called, which is ours as `callback_url` gives it."""
        try:
            signed = b"".join([name.encode() + value for name, value in sorted(set(read_form(callback.body)))])
        except BadCallback:
            return False
        address = urlsplit(callback_address(self.provider, self.token, callback.subject))
        port = address.port or (443 if address.scheme == "https" else 80)
        host, key = address.netloc.removesuffix(f":{port}"), self.provider.password.encode()
        query = callback.query and b"?" + callback.query
        # Twilio signs some calls with the port and some without, and its own validator takes both.
        urls = [address._replace(netloc=netloc).geturl().encode() + query for netloc in (host, f"{host}:{port}")]
        return any(hmac.compare_digest(base64.b64encode(hmac.digest(key, u + signed, "sha1")), signature) for u in urls)

    def acknowledgement(self, callback: Callback) -> tuple[bytes, str]:
        """TwiML that does nothing. Twilio would send plain text to the handset."""
        return b'<?xml version="1.0" encoding="UTF-8"?><Response/>', "text/xml"
