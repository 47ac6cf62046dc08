"""Twilio's message resource, and a page of them. No I/O, no clock."""

from datetime import datetime
from email.utils import formatdate
from urllib.parse import quote, urlencode

from msgspec import Struct, field

from gateway.ingress.http.twilio.parameters import FILTERS, Parameters
from gateway.model.conversion import text_of
from gateway.model.money import format_amount
from gateway.model.records import Message
from gateway.model.twilio import API_VERSION, e164, outcome_of, sid_of
from gateway.tracking.search import MessageView

_OPEN_STATUSES = {"accepted": "queued", "scheduled": "scheduled", "cancelling": "canceled", "sent": "sent"}


class Resource(Struct, kw_only=True, gc=False):
    """One message as Twilio's API shows it. Its numbers are strings, but for `error_code`."""

    sid: str
    account_sid: str
    api_version: str = API_VERSION
    status: str
    direction: str
    source: str = field(name="from")
    to: str
    body: str
    num_segments: str
    num_media: str = "0"
    date_created: str
    date_updated: str
    date_sent: str | None = None
    error_code: int | None = None
    error_message: str | None = None
    price: str | None = None  # negative, as it is taken from the balance
    price_unit: str | None = None
    messaging_service_sid: str | None = None
    uri: str
    subresource_uris: dict[str, str] = field(default_factory=dict)


def messages_path(account: str) -> str:
    return f"/{API_VERSION}/Accounts/{quote(account, safe='')}/Messages"


def created(message: Message, account: str, service: str | None) -> Resource:
    """The price is not known yet, as the charge is made after the answer."""
    sid, now = sid_of(message.id), _date(message.accepted_at / 1000)
    return Resource(
        sid=sid,
        account_sid=account,
        status="scheduled" if message.scheduled_at else "accepted" if service else "queued",
        direction="outbound-api",
        source=e164(message.source),
        to=e164(message.destination),
        body=text_of(message) or "",
        num_segments=str(message.segments),
        date_created=now,
        date_updated=now,
        price_unit=(message.charge.currency or None) if message.charge else None,
        messaging_service_sid=service,
        uri=f"{messages_path(account)}/{sid}.json",
    )


def fetched(view: MessageView, account: str) -> Resource:
    sid, is_reply = sid_of(view.id), view.direction == "in"
    sent_at = view.accepted_at if is_reply else next((s.at for s in view.timeline if s.event == "submitted"), None)
    resource = Resource(
        sid=sid,
        account_sid=account,
        status="received" if is_reply else _OPEN_STATUSES.get(view.status, ""),
        direction="inbound" if is_reply else "outbound-api",
        source=e164(view.source),
        to=e164(view.destination),
        body=view.text or "",
        num_segments=str(view.segments),
        date_created=_from_iso(view.accepted_at),
        date_updated=_from_iso(view.timeline[-1].at),
        date_sent=sent_at and _from_iso(sent_at),
        price=view.price and ("-" + view.price if view.price != format_amount(0) else view.price),
        price_unit=view.currency or None,
        uri=f"{messages_path(account)}/{sid}.json",
    )
    if not resource.status:
        outcome = outcome_of(view.status, view.error or "", was_sent=sent_at is not None)
        resource.status, resource.error_code, resource.error_message = outcome
    return resource


def page_fields(
    given: Parameters, account: str, *, number: int, size: int, count: int, cursor: str | None
) -> dict[str, object]:
    """All of a page but its messages. A cursor leads only forwards, so no page names the one before it."""
    filters = {name: given[name] for name in FILTERS if name in given} | {"PageSize": str(size)}

    def uri(page: int, token: str | None) -> str:
        place = {"Page": str(page)} | ({"PageToken": token} if token else {})
        return f"{messages_path(account)}.json?{urlencode(filters | place)}"

    return {
        "page": number,
        "page_size": size,
        "start": number * size,
        "end": number * size + max(0, count - 1),
        "uri": uri(number, given.get("PageToken")),
        "first_page_uri": uri(0, None),
        "previous_page_uri": None,
        "next_page_uri": cursor and uri(number + 1, "PA" + cursor),
    }


def _date(at_s: float) -> str:
    return formatdate(at_s).replace("-0000", "+0000")


def _from_iso(at: str) -> str:
    return _date(datetime.fromisoformat(at).timestamp())
