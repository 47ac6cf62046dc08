"""Kannel's sendsms as a provider. No I/O, no clock.

Kannel gives no id, so each call has a reference of ours in its dlr-url. We cut long messages ourselves, because Kannel
silently drops what exceeds its user's max-messages, which is 1 unless it is set.
"""

import re
from collections.abc import Iterator

from gateway.model.config import Provider
from gateway.model.http_api import KANNEL_REPLY_QUERY, Meaning
from gateway.model.records import Routing
from gateway.model.routing_keys import MAX_LABEL
from gateway.providers.http import incoming
from gateway.providers.http.api import Api, Call, Reading, minutes
from gateway.providers.http.incoming import Callback, as_text
from gateway.providers.http.outgoing import Abilities
from gateway.providers.http.wire import Request, Response, with_query
from gateway.providers.transport import Arrival
from gateway.text import alphabets

_ABILITIES = Abilities(
    carries=frozenset(("unicode", "long", "binary", "flash", "udh", "sim", "protocol_id", "schedule")),
    picks_alphabet=False,
)
_CODINGS = {alphabets.GSM: 0, alphabets.BINARY: 1, alphabets.UCS2: 2}
_DLR_MASK = 1 | 2 | 4 | 16
# Kannel fills in these escape codes when it calls us.
_RECEIPT_QUERY = "&type=%d&answer=%A"
# 34 is not in its manual: it adds 32 to the 2 of a message that expired.
_REPORTS = {"1": "DELIVRD", "2": "UNDELIV", "34": "EXPIRED", "4": "ENROUTE", "8": "ACCEPTD", "16": "REJECTD"}
_REFUSALS = {"0x0A": "invalid_sender", "0x0B": "invalid_destination"}


class Kannel(Api):
    """The API of a Kannel, whose `url` ends in /cgi-bin/sendsms."""

    wants_plus = True
    down_statuses = (404, *Api.down_statuses)

    @staticmethod
    def abilities(provider: Provider) -> Abilities:
        return _ABILITIES

    def request(self, call: Call) -> Request:
        message, sms, (sender, to) = call.message, call.sms, self.numbers(call.message)
        is_gsm, receipts = sms.coding == alphabets.GSM, self.receipt_address()
        optional = {
            "from": sender,
            "charset": "UTF-8" if is_gsm else None,  # with none, Kannel takes UCS-2 and binary data as they are
            "udh": sms.header,
            "mclass": None if message.message_class == alphabets.NO_CLASS else str(message.message_class),
            "pid": message.protocol_id,
            "priority": min(3, message.priority),
            "validity": minutes(call.validity_s) if self.wants_validity(message) else None,
            "deferred": max(0, minutes((message.scheduled_at - call.now_ms) // 1000)),
            "dlr-mask": _DLR_MASK if receipts else None,
            "dlr-url": receipts and f"{receipts}?reference={call.reference}{_RECEIPT_QUERY}",
        }
        fields: dict[str, str | bytes | int] = {"to": to, "text": sms.text if is_gsm else sms.data}
        fields |= {"coding": _CODINGS[sms.coding]} | {name: value for name, value in optional.items() if value}
        return self._get(fields, call)

    def probe(self) -> Request:
        """Kannel checks the login, and then refuses the request for lack of a recipient."""
        return self._get({}, None)

    def read_own_answer(self, response: Response, meaning: Meaning) -> Reading:
        words = as_text(response.body[:200]).strip()
        if meaning == "accepted":
            # Any web server at a wrong address may say 200. Kannel says 202.
            return Reading("accepted" if response.status == 202 or re.match(r"[03]: |Sent", words) else "unanswered")
        if response.status == 403 and words.startswith("Authorization failed"):
            meaning = "bad_login"
        elif response.status == 403 and words.startswith("Not routable"):
            meaning = "refused"
        return Reading(meaning, words=words)

    def read_own_callback(self, callback: Callback, now_ms: int) -> Iterator[Arrival]:
        fields = dict(callback.pairs())
        yield self._receipt(fields, now_ms) if callback.subject == "receipts" else self._reply(fields, now_ms)

    def reply_address(self) -> str:
        return super().reply_address() + KANNEL_REPLY_QUERY

    def _get(self, fields: dict[str, str | bytes | int], call: Call | None) -> Request:
        headers, parameters = self.extras(call)
        login = {"username": self.provider.username, "password": self.provider.password}
        query = {**login, **fields, **(parameters if call else {})}
        return Request("GET", with_query(self.provider.url, query.items()), headers)

    def _receipt(self, fields: dict[str, bytes], now_ms: int) -> Arrival:
        reference, report, answer = (as_text(fields.get(name, b"")) for name in ("reference", "type", "answer"))
        # What follows "text:" is the sender's own, and may imitate any field.
        said = re.split(r"(?i)\btext:", answer, maxsplit=1)[0]
        word, code = (re.search(rf"(?i)\b{name}:(\S+)", said) for name in ("stat", "err"))
        refusal = re.match(r"NACK/(0x[0-9a-fA-F]{8})", said)
        usual = _REPORTS.get(report, "ENROUTE" if report == "32" else report)
        # Kannel reports 2 for every word that it does not know, and for REJECTD and UNKNOWN too.
        exact = word[1] if word and (report == "2" or word[1].upper() in self.provider.receipt_states) else ""
        return incoming.receipt(
            self.provider,
            now_ms,
            id_=reference,
            words=(exact, usual),
            code=f"0x{int(refusal[1], 16):02X}" if refusal else code[1] if code else "",
            errors=_REFUSALS,
        )

    def _reply(self, fields: dict[str, bytes], now_ms: int) -> Arrival:
        sender, to = (as_text(fields.get(name, b"")) for name in ("from", "to"))
        data, header, coding = fields.get("data"), fields.get("udh", b""), fields.get("coding")
        if data is None:
            raise incoming.BadCallback("a reply without data; set get-url as `heliograph callbacks` shows it")
        if coding in (b"1", b"2"):
            alphabet = alphabets.BINARY if coding == b"1" else alphabets.UCS2
            reply = incoming.reply(
                self.provider, now_ms, sender=sender, to=to, data=data, data_coding=alphabet, header=header
            )
        else:
            reply = incoming.text_reply(self.provider, now_ms, sender=sender, to=to, text=as_text(data), header=header)
        # Services can tell its modems apart by this, and answer through the same one.
        if (smsc_id := as_text(fields.get("smsc", b""))) and smsc_id.isprintable() and len(smsc_id) <= MAX_LABEL:
            reply.message.routing = Routing(provider=smsc_id, optional=True)
        return reply
