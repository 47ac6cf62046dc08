"""A service's call to its application, as Kannel's smsbox makes it. No I/O, no clock."""

import base64
import time
from urllib.parse import quote, urljoin, urlsplit

from gateway.delivery.calls import Call, Context, Result
from gateway.model.addresses import INTERNATIONAL
from gateway.model.config import Config, Provider
from gateway.model.conversion import data_coding_of, text_of
from gateway.model.escape_codes import Values, expand_url, url_encoded
from gateway.model.records import Message
from gateway.model.services import Service
from gateway.text import alphabets

TEXT, BINARY, UCS2 = 0, 1, 2  # Kannel's numbers for codings

_CONTENT_TYPES = {
    TEXT: 'text/plain; charset="UTF-8"',
    BINARY: "application/octet-stream",
    UCS2: 'text/plain; charset="UTF-16BE"',
}
_PRINTABLE = "".join(map(chr, range(0x20, 0x7F)))
_REDIRECTS = (301, 302, 303, 307, 308)
_SHORTEST_NUMBER = 7


def _provider_of(reply: Message, config: Config) -> Provider | None:
    """A reply names its provider's account. Of the providers that share one, any will do."""
    shared = (provider for provider in config.providers.values() if provider.account == reply.provider)
    return config.providers.get(reply.provider) or next(shared, None)


def smsc_id_of(reply: Message, config: Config) -> str:
    """Kannel's name for the link that brought the reply. A Kannel that is a provider names one of its own."""
    if reply.routing is not None and reply.routing.provider:
        return reply.routing.provider
    return (provider.smsc_id or provider.name) if (provider := _provider_of(reply, config)) else reply.provider


def values_of(reply: Message, service: Service, config: Config, *, recode: bool) -> Values:
    """What the escape codes stand for. With `recode`, UCS-2 becomes UTF-8 like every other text."""
    text, provider, elements = text_of(reply), _provider_of(reply, config), reply.parts[0].elements
    if text is None:
        coding, body = BINARY, reply.body
    elif alphabets.alphabet_of(reply.coding) == alphabets.UCS2 and not recode:
        coding, body = UCS2, reply.body
    else:
        coding, body = TEXT, text.encode()
    return Values(
        handset=_spelt(reply.source, reply.source_ton),
        own_address=service.sender or _spelt(reply.destination, reply.destination_ton),
        text=body,
        at_ms=reply.accepted_at,
        id=reply.id,
        service=service.label,
        provider=smsc_id_of(reply, config),
        coding=coding,
        data_coding=data_coding_of(reply) if coding != TEXT or reply.coding != alphabets.UCS2 else 0,
        udh=bytes([len(elements)]) + elements if elements else b"",
        message_class=reply.message_class,
        billing=reply.service_type,
        account=provider.system_id if provider else "",
        meta_data="?smpp?" if provider and not provider.speaks_http else "",
    )


def _spelt(address: str, ton: int) -> str:
    """Kannel gives a plus to a number that its TON calls international."""
    if ton == INTERNATIONAL and address.isdecimal() and len(address) >= _SHORTEST_NUMBER:
        return "+" + address.removeprefix("00")
    return address


def service_call(reply: Message, service: Service, values: Values, context: Context) -> Call:
    assert service.url is not None
    headers = {"webhook-id": reply.id}  # the same in each try, so that an application can drop repeats
    if service.send_sender:
        headers["X-Kannel-From"] = values.handset
    body = b""
    if service.post_url:
        headers |= _post_headers(reply, values)
        body = _without_keyword(values) if service.strip_keyword else values.text
    # A handset or a provider chose some of these values.
    headers = {name: quote(value, safe=_PRINTABLE) for name, value in headers.items()}
    if service.username or service.password:
        login = f"{service.username}:{service.password and context.decrypt(service.password)}"
        headers["Authorization"] = "Basic " + base64.b64encode(login.encode()).decode()
    return Call(
        method="POST" if service.post_url else "GET",
        url=expand_url(service.url, values),
        headers=headers,
        body=body,
        reads_answer=service.max_messages > 0,
    )


def _post_headers(reply: Message, values: Values) -> dict[str, str]:
    fields = {
        "To": values.own_address,
        "Time": time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(values.at_ms // 1000)),
        "UDH": url_encoded(values.udh),
        "SMSC": values.provider,
        "MClass": "" if values.message_class == alphabets.NO_CLASS else str(values.message_class),
        "PID": str(reply.protocol_id),
        "Alt-DCS": str(int(reply.class_group == alphabets.CLASS_GROUP)),
        "Coding": str(values.coding),
        "Compress": "0",
        "Service": values.service,
        "BInfo": values.billing,
        "Meta-Data": values.meta_data,
    }
    named = {f"X-Kannel-{name}": value for name, value in fields.items() if value}
    return {"Content-Type": _CONTENT_TYPES[values.coding], **named}


def _without_keyword(values: Values) -> bytes:
    if values.coding == UCS2:
        return "".join(values.text.decode("utf-16-be", "replace").split(None, 1)[1:]).encode("utf-16-be")
    return b"".join(values.text.split(None, 1)[1:])


def redirected(call: Call, result: Result) -> Call | None:
    """The call to make next. Only the service's own host is followed: its address is trusted, and others are not."""
    if result.status not in _REDIRECTS or not result.location:
        return None
    try:
        url = urljoin(call.url, result.location)
        old, new = urlsplit(call.url), urlsplit(url)
        stays = (new.scheme, new.netloc) == (old.scheme, old.netloc)
        to_tls = new.scheme == "https" and new.netloc == old.hostname
    except ValueError:
        return None
    if not (stays or to_tls):
        return None
    return call._replace(url=url, method="GET", body=b"") if result.status == 303 else call._replace(url=url)
