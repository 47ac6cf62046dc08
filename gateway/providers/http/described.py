"""A provider of the kind http, whose API is described by its entry in the configuration. No I/O, no clock."""

import json
from collections.abc import Iterator
from typing import Any

from gateway.model.config import Provider
from gateway.model.http_api import Meaning, ReceiptFields, ReplyFields
from gateway.model.templates import Template
from gateway.providers.http import incoming, selecting
from gateway.providers.http.api import Api, Call, Reading
from gateway.providers.http.incoming import BadCallback, Callback, as_text, read_form
from gateway.providers.http.outgoing import Abilities, Need
from gateway.providers.http.selecting import select
from gateway.providers.http.wire import FORM, Request, Response, form, with_query
from gateway.providers.transport import Arrival, Unreadable

MAX_ITEMS = 1000  # receipts or replies in one call

_CONTENT_TYPES = {
    "json": "application/json",
    "form": FORM,
    "xml": "application/xml; charset=utf-8",
    "text": "text/plain; charset=utf-8",
}


class Described(Api):
    """The API that a provider's `method`, `url`, `headers`, `parameters` and `body` describe."""

    checks_login = False

    def __init__(self, provider: Provider, token: str) -> None:
        super().__init__(provider, token)
        path, mark, query = provider.url.partition("?")
        self._path, self._query = Template(path, "path"), Template(mark + query, "form")
        self._body = Template(provider.body, provider.body_type)

    @staticmethod
    def abilities(provider: Provider) -> Abilities:
        return Abilities(carries=frozenset[Need](provider.carries), picks_alphabet="udh" not in provider.carries)

    def request(self, call: Call) -> Request:
        provider, values, (headers, parameters) = self.provider, self.values(call), self.extras(call)
        url = self._path.fill(values) + self._query.fill(values)
        if provider.method == "GET":
            return Request("GET", with_query(url, parameters.items()), headers)
        if not provider.body:
            return Request(provider.method, url, {"content-type": FORM} | headers, form(parameters.items()).encode())
        headers = {"content-type": _CONTENT_TYPES[provider.body_type]} | headers
        return Request(provider.method, with_query(url, parameters.items()), headers, self._body.fill(values).encode())

    def probe(self) -> Request:
        """A HEAD of the address with no query, so it has no message in it."""
        url = self._path.fill(self.account) if self._path.names <= self.account.keys() else self.provider.address
        return Request("HEAD", url, self.extras(None)[0])

    def read_own_answer(self, response: Response, meaning: Meaning) -> Reading:
        fields, text = self.provider.answer, selecting.text_of(response.body)
        document = selecting.document_of(response.body)
        id_, code, segments = (select(s, document, text) or "" for s in (fields.id, fields.code, fields.segments))
        if meaning == "accepted" and fields.id and not id_.strip():
            meaning = "unanswered"
        return Reading(meaning, id=id_, segments=selecting.count_of(segments), code=code[:32])

    def read_own_callback(self, callback: Callback, now_ms: int) -> Iterator[Arrival]:
        """A JSON object or a form is read together with the query's fields."""
        fields = self._fields(callback)
        if fields is None:
            raise BadCallback(f"the provider's entry does not say how its {callback.subject} read")
        query = {name: as_text(value) for name, value in read_form(callback.query)}
        document = selecting.document_of(callback.body)
        document = query | document if isinstance(document, dict) else document
        if fields.each is None or callback.is_item:
            text = selecting.text_of(callback.body or callback.query)
            yield self._read(fields, document, text, now_ms)
            return
        items = selecting.search(fields.each, document)
        if not isinstance(items, list) or len(items) > MAX_ITEMS:
            raise BadCallback(f"`each` finds no list of at most {MAX_ITEMS:,} items")
        for item in items:
            try:
                yield self._read(fields, item, item if isinstance(item, str) else "", now_ms)
            except BadCallback as error:
                yield Unreadable(callback._replace(query=b"", body=_as_json(item), is_item=True).encode(), str(error))

    def acknowledgement(self, callback: Callback) -> tuple[bytes, str]:
        fields = self._fields(callback)
        body = fields.acknowledge if fields else ""
        return body.encode(), _CONTENT_TYPES[{"{": "json", "[": "json", "<": "xml"}.get(body[:1], "text")]

    def reply_address(self) -> str:
        return super().reply_address() if self.provider.reply else ""

    def _fields(self, callback: Callback) -> ReceiptFields | ReplyFields | None:
        return self.provider.receipt if callback.subject == "receipts" else self.provider.reply

    def _read(self, fields: ReceiptFields | ReplyFields, item: Any, text: str, now_ms: int) -> Arrival:
        to = select(fields.to, item, text) or ""
        if isinstance(fields, ReceiptFields):
            id_, state, code = (select(s, item, text) or "" for s in (fields.id, fields.state, fields.code))
            return incoming.receipt(self.provider, now_ms, id_=id_, words=(state,), code=code, recipient=to)
        if (words := select(fields.text, item, text)) is None:
            raise BadCallback("a reply in which `text` finds nothing")
        sender = select(fields.sender, item, text) or ""
        return incoming.text_reply(self.provider, now_ms, sender=sender, to=to, text=words)


def _as_json(item: Any) -> bytes:
    try:
        return (item if isinstance(item, str) else json.dumps(item)).encode()
    except RecursionError:
        return b"(nested too deeply)"
