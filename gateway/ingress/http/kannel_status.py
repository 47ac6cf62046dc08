"""The /status page of Kannel's bearerbox, in the three forms that monitoring scripts read."""

import asyncio
import hmac
from collections.abc import Callable
from html import escape
from typing import NamedTuple

from gateway.ingress.addresses import subscriber_of
from gateway.ingress.http.dialect import Answer, Problem, Reply, Request
from gateway.ingress.http.sendsms_fields import fields_of_query
from gateway.ingress.logins import Penalties, TooManyLogins
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic

# Scripts look for these words, and for Kannel's version before they choose how to read the rest.
_VERSION = "Kannel bearerbox version `1.4.5'.\nServed by Heliograph.\n"
_PLAIN, _HTML = b"content-type: text/plain\r\n", b"content-type: text/html\r\n"
_PATHS = {
    folder + b"status" + suffix: suffix
    for folder in (b"/", b"/cgi-bin/")
    for suffix in (b"", b".txt", b".html", b".xml")
}


class Count(NamedTuple):
    """A running total, with its rates a second over the last minute, the last five, and the node's uptime."""

    total: int = 0
    rates: tuple[float, float, float] = (0, 0, 0)

    @property
    def load(self) -> str:
        return ",".join(f"{rate:.2f}" for rate in self.rates)

    @staticmethod
    def sum(counts: list["Count"]) -> "Count":
        minute, five, overall = (sum(count.rates[n] for count in counts) for n in range(3))
        return Count(total=sum(count.total for count in counts), rates=(minute, five, overall))


class SmscFigures(NamedTuple):
    """One provider, over all its connections."""

    id: str
    admin_id: str
    name: str
    status: str  # such as "online 12s", "re-connecting" or "dead"
    queued: int
    failed: int
    sent: Count
    replies: Count
    receipts: Count


class Figures(NamedTuple):
    """The cluster as one node sees it."""

    state: str  # "running", "suspended", "full" or "going down"
    uptime_s: int
    nodes: list[tuple[str, str, int]]  # name, host, and for how many seconds it has been seen
    smscs: list[SmscFigures]
    to_customers: int  # receipts and replies that wait
    stored: int  # all records that wait

    def totals(self) -> tuple[Count, Count, Count, int]:
        """Replies, sent, receipts, and the queue to providers."""
        each = self.smscs
        replies, sent = Count.sum([one.replies for one in each]), Count.sum([one.sent for one in each])
        return replies, sent, Count.sum([one.receipts for one in each]), sum(one.queued for one in each)


class KannelStatus:
    """The dialect that serves /status. Without a `password` it denies everybody."""

    prefixes = (b"/status", b"/cgi-bin/status")
    headers = ()

    def __init__(self, password: str | None, figures: Callable[[], Figures]) -> None:
        self._password, self._figures, self._penalties = (password or "").encode(), figures, Penalties()

    @staticmethod
    def spell(problem: Problem) -> Answer:
        return Answer(status=problem.status, body=problem.detail.encode(), headers=_PLAIN)

    def screen(self, request: Request) -> int:
        if request.path not in _PATHS or request.method not in (b"GET", b"HEAD"):
            raise Problem(404, "no_such_route", "Unknown request.")
        request.public = True
        return 0

    async def handle(self, request: Request, reply: Reply) -> None:
        """A wrong password gets 200 and "Denied", as from Kannel. Guessing is slowed as for a customer's password."""
        who, form = (subscriber_of(request.address), ""), _PATHS[request.path]
        given = fields_of_query(request.query).get(b"password", b"")
        try:
            await asyncio.sleep(self._penalties.wait_before(who, monotonic()))
            is_right = bool(self._password) and hmac.compare_digest(given, self._password)
        except TooManyLogins:
            is_right = False
        started = monotonic()
        if is_right:
            figures = self._figures()
            page = _xml(figures) if form == b".xml" else _text(figures, html=form == b".html")
            request.charge(monotonic() - started)
        else:
            metrics.FAILED_LOGINS.inc()
            await asyncio.sleep(self._penalties.wait_after_failure(who, given[:64], started))
            page = "Denied"
        if form == b".xml":
            page = f'<?xml version="1.0"?>\n<gateway>\n{page}</gateway>\n'
        elif form == b".html":
            head = '<!DOCTYPE HTML PUBLIC "-//W3C//DTD HTML 3.2//EN">\n<html>\n<title>Kannel</title>\n<body>\n'
            page = f"{head}<p>{page}</p>\n</body></html>\n"
        reply(Answer(status=200, body=page.encode(), headers=_HTML if form == b".html" else _PLAIN))


def _duration(seconds: int) -> str:
    return f"{seconds // 86_400}d {seconds // 3600 % 24}h {seconds // 60 % 60}m {seconds % 60}s"


def _text(figures: Figures, *, html: bool) -> str:
    replies, sent, receipts, queued = figures.totals()
    none, indent = Count().load, "&nbsp;" * 4 if html else "    "
    spelt: Callable[[str], str] = escape if html else str
    boxes = [
        f"{indent}smsbox:{spelt(node)}, IP {spelt(host)} (0 queued), (on-line {_duration(seen_s)})  "
        for node, host, seen_s in figures.nodes
    ]
    smscs = [
        f"{indent}{f'<b>{escape(s.id)}</b>' if html else s.id}[{s.admin_id}]{indent}{spelt(s.name)} ({s.status}, "
        f"rcvd: sms {s.replies.total} ({s.replies.load}) / dlr {s.receipts.total} ({s.receipts.load}), "
        f"sent: sms {s.sent.total} ({s.sent.load}) / dlr 0 ({none}), failed {s.failed}, queued {s.queued} msgs)"
        for s in figures.smscs
    ]
    paragraphs = [
        [_VERSION],
        [f"Status: {figures.state}, uptime {_duration(figures.uptime_s)}"],
        ["WDP: received 0 (0 queued), sent 0 (0 queued)"],
        [
            f"SMS: received {replies.total} ({figures.to_customers} queued), sent {sent.total} ({queued} queued), "
            f"store size {figures.stored}",
            f"SMS: inbound ({replies.load}) msg/sec, outbound ({sent.load}) msg/sec",
        ],
        [
            f"DLR: received {receipts.total}, sent 0",
            f"DLR: inbound ({receipts.load}) msg/sec, outbound ({none}) msg/sec",
            "DLR: 0 queued, using sql storage",
        ],
        ["Box connections:", *boxes, ""],
        ["SMSC connections:", *smscs, ""],
    ]
    if html:
        return "</p>\n\n<p>".join("<br>\n".join(lines) for lines in paragraphs)
    return "\n\n".join("\n".join(lines) for lines in paragraphs) + "\n\n"


def _xml(figures: Figures) -> str:
    """With an element to a line wherever Kannel has that, since scripts also read it with grep."""
    replies, sent, receipts, queued = figures.totals()
    none = Count().load
    boxes = "".join(
        f"\t<box>\n\t\t<type>smsbox</type>\n\t\t<id>{escape(node)}</id>\n\t\t<IP>{escape(host)}</IP>\n"
        f"\t\t<queue>0</queue>\n\t\t<status>on-line {_duration(seen_s)}</status>\n\t\t<ssl>no</ssl>\n\t</box>\n"
        for node, host, seen_s in figures.nodes
    )
    smscs = "".join(
        f"\t<smsc>\n\t\t<name>{escape(s.name)}</name>\n\t\t<admin-id>{s.admin_id}</admin-id>\n"
        f"\t\t<id>{escape(s.id)}</id>\n\t\t<status>{s.status}</status>\n\t\t<failed>{s.failed}</failed>\n"
        f"\t\t<queued>{s.queued}</queued>\n{_flows('sms', s.replies, s.sent)}{_flows('dlr', s.receipts, Count())}"
        "\t</smsc>\n"
        for s in figures.smscs
    )
    return f"""\
<version>{_VERSION}</version>
<status>{figures.state}, uptime {_duration(figures.uptime_s)}</status>
\t<wdp>
\t\t<received><total>0</total><queued>0</queued></received>
\t\t<sent><total>0</total><queued>0</queued></sent>
\t</wdp>
\t<sms>
\t\t<received><total>{replies.total}</total><queued>{figures.to_customers}</queued></received>
\t\t<sent><total>{sent.total}</total><queued>{queued}</queued></sent>
\t\t<storesize>{figures.stored}</storesize>
\t\t<inbound>{replies.load}</inbound>
\t\t<outbound>{sent.load}</outbound>
\t</sms>
\t<dlr>
\t\t<received><total>{receipts.total}</total></received>
\t\t<sent><total>0</total></sent>
\t\t<inbound>{receipts.load}</inbound>
\t\t<outbound>{none}</outbound>
\t\t<queued>0</queued>
\t\t<storage>sql</storage>
\t</dlr>
<boxes>
{boxes}</boxes>
<smscs><count>{len(figures.smscs)}</count>
{smscs}</smscs>
"""


def _flows(kind: str, received: Count, sent: Count) -> str:
    return (
        f"\t\t<{kind}>\n\t\t\t<received>{received.total}</received>\n\t\t\t<sent>{sent.total}</sent>\n"
        f"\t\t\t<inbound>{received.load}</inbound>\n\t\t\t<outbound>{sent.load}</outbound>\n\t\t</{kind}>\n"
    )
