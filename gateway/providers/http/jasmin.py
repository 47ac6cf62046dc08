"""Jasmin's HTTP API as a provider. No I/O, no clock."""

import re
from collections.abc import Iterator

from gateway.model.config import Provider
from gateway.model.http_api import Meaning
from gateway.providers.http import incoming
from gateway.providers.http.api import Api, Call, Reading, minutes
from gateway.providers.http.incoming import BadCallback, Callback, as_text
from gateway.providers.http.outgoing import Abilities
from gateway.providers.http.wire import FORM, Request, Response, form
from gateway.providers.transport import Arrival
from gateway.smpp.times import absolute_time
from gateway.text import alphabets

_ABILITIES = Abilities(
    carries=frozenset(("unicode", "long", "binary", "schedule")),
    picks_alphabet=False,
    max_segments=5,  # it cuts off the rest without an error, unless its long_content_max_parts is raised
    cuts_blindly=True,
)
_BY_WORDS: dict[str, Meaning] = {
    "Authentication failure": "bad_login",
    "throughput exceeded": "throttled",
    "Cannot charge": "unavailable",
    "no bound connectors": "unavailable",
    "Authorization failed": "refused",  # the user may not use this sender, or this parameter
    "Value filter failed": "refused",
}
# Jasmin reports these of its SMSC, and then submits again by itself. So they are no outcome.
_NOT_FINAL = ("ESME_ROK", "ESME_RSYSERR", "ESME_RTHROTTLED", "ESME_RMSGQFUL", "ESME_RINVSCHED")
_REFUSALS = {"ESME_RINVDSTADR": "invalid_destination", "ESME_RINVSRCADR": "invalid_sender"}


class Jasmin(Api):
    """The API of a Jasmin, whose `url` ends in /send."""

    @staticmethod
    def abilities(provider: Provider) -> Abilities:
        return _ABILITIES

    def request(self, call: Call) -> Request:
        message, sms, (sender, to) = call.message, call.sms, self.numbers(call.message)
        # Jasmin turns `content` into GSM. In any other coding it passes the octets on.
        fields = {"content": sms.text} if sms.coding == alphabets.GSM else {"hex-content": sms.data.hex()}
        optional = {
            "from": sender,
            "priority": min(3, message.priority),
            "validity-period": minutes(call.validity_s) if self.wants_validity(message) else 0,
            "sdt": absolute_time(message.scheduled_at) if message.scheduled_at > call.now_ms else "",
        }
        fields |= {"to": to, "coding": str(sms.coding)} | {k: str(value) for k, value in optional.items() if value}
        if receipts := self.receipt_address():
            # Level 2 alone would say nothing of a message that its SMSC refuses.
            fields |= {"dlr": "yes", "dlr-url": receipts, "dlr-level": "3", "dlr-method": "POST"}
        headers, parameters = self.extras(call)
        return self._post(self.provider.url, fields | parameters, headers)

    def probe(self) -> Request:
        beside_send = self.provider.url.partition("?")[0].rstrip("/").removesuffix("/send")
        return self._post(f"{beside_send}/balance", {}, self.extras(None)[0])

    def read_own_answer(self, response: Response, meaning: Meaning) -> Reading:
        found = re.match(r'\s*(Success|Error) "(.*)"', as_text(response.body[:1000]))
        if found and found[1] == "Success" and meaning == "accepted":
            return Reading("accepted", id=found[2])
        if found is None or found[1] == "Success":
            return Reading("unanswered" if meaning == "accepted" else meaning)
        known = next((means for words, means in _BY_WORDS.items() if words in found[2]), None)
        return Reading(known or ("refused" if meaning == "accepted" else meaning), words=found[2])

    def read_own_callback(self, callback: Callback, now_ms: int) -> Iterator[Arrival]:
        fields = dict(callback.pairs())
        yield self._receipt(fields, now_ms) if callback.subject == "receipts" else self._reply(fields, now_ms)

    def acknowledgement(self, callback: Callback) -> tuple[bytes, str]:
        return b"ACK/Jasmin", "text/plain"

    def _post(self, url: str, fields: dict[str, str], headers: dict[str, str]) -> Request:
        login = {"username": self.provider.username, "password": self.provider.password}
        return Request("POST", url, {"content-type": FORM} | headers, form((login | fields).items()).encode())

    def _receipt(self, fields: dict[str, bytes], now_ms: int) -> Arrival:
        id_, word, code = (as_text(fields.get(name, b"")) for name in ("id", "message_status", "err"))
        word = word.removeprefix("CommandStatus.")
        if word.startswith("ESME_"):
            words = (word, "ACCEPTD" if word in _NOT_FINAL else "REJECTD")
            return incoming.receipt(self.provider, now_ms, id_=id_, words=words, code=word, errors=_REFUSALS)
        return incoming.receipt(self.provider, now_ms, id_=id_, words=(word,), code="" if code == "ND" else code)

    def _reply(self, fields: dict[str, bytes], now_ms: int) -> Arrival:
        sender, to = (as_text(fields.get(name, b"")) for name in ("from", "to"))
        try:
            data = bytes.fromhex(as_text(fields["binary"])) if fields.get("binary") else fields["content"]
        except (KeyError, ValueError):
            raise BadCallback("a reply with neither content nor its hexadecimal") from None
        # Its manual says that this is a number, and its code sends the octet itself.
        coding = fields.get("coding") or b"0"
        number = int(coding) if re.fullmatch(rb"[0-9]{1,3}", coding) else ord(as_text(coding)[0])
        if number == 0 and not data.isascii():
            return incoming.text_reply(self.provider, now_ms, sender=sender, to=to, text=as_text(data))
        return incoming.reply(self.provider, now_ms, sender=sender, to=to, data=data, data_coding=number & 0xFF)
