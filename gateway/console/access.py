"""Who is asking, what a viewer is not shown, and which requests count as coming from another site. No I/O."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from msgspec import structs

from gateway.audit.findings import Audit
from gateway.model.activity import Occurrence
from gateway.registry.history import Version
from gateway.tracking.search import MessageView

HIDDEN = "An operator's login shows this."
_MONEY_STEPS = ("charged", "refunded")
# Of other steps and errors, the detail may quote a provider's receipt, an application's answer or a balance.
_PLAIN_STEPS = ("submitted", "rerouted", "scheduled", "on hold", "released", "resent", "steered")


class User(NamedTuple):
    """Someone who has logged in. A viewer has neither right."""

    name: str
    sees_all: bool  # message text and money too
    may_act: bool


# Where the routes are mounted with no login of their own, nobody could be named as an author.
ANYONE = User(name="", sees_all=True, may_act=False)


class Forbidden(Exception):
    """A request that this user, or this page, may not make. The text says why."""


def check_site(headers: Mapping[str, str]) -> None:
    """Raises Forbidden if a browser says that another site made the request. A program sends neither header."""
    if (site := headers.get("sec-fetch-site")) is not None:
        is_ours = site in ("same-origin", "none")
    else:
        is_ours = "origin" not in headers or urlsplit(headers["origin"]).netloc == headers.get("host")
    if not is_ours:
        raise Forbidden("This request came from another site, so nothing was done.")


def message_for_viewer(message: MessageView) -> MessageView:
    steps = [step for step in message.timeline if step.event not in _MONEY_STEPS]
    timeline = [step if step.event in _PLAIN_STEPS else structs.replace(step, detail="") for step in steps]
    return structs.replace(message, text=None, price=None, currency=None, detail=None, timeline=timeline)


def audit_for_viewer(audit: Audit) -> Audit:
    summary = f"It is about a customer's credit. {HIDDEN}"
    findings = [structs.replace(one, summary=summary) if one.check == "credit" else one for one in audit.findings]
    return structs.replace(audit, findings=findings)


def occurrence_for_viewer(occurrence: Occurrence) -> Occurrence:
    """A refusal's detail may give a balance or quote a text, and a provider's error may repeat the request."""
    return structs.replace(occurrence, detail="") if occurrence.topic in ("refusal", "error") else occurrence


def version_for_viewer(version: Version) -> Version:
    """Which entries changed, and not to what: that may be a price, or the text of an answer."""
    return structs.replace(version, changes=[change | {"details": []} for change in version.changes])


def report_for_viewer(report: dict[str, Any]) -> dict[str, Any]:
    def without_cost(row: dict[str, Any]) -> dict[str, Any]:
        return row | {"cost": None, "costs": {}}

    return report | {
        "days": list(map(without_cost, report["days"])),
        "totals": without_cost(report["totals"]),
        "by": {key: list(map(without_cost, rows)) for key, rows in report["by"].items()},
    }
