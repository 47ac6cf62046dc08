"""An `smsc = http` group as an HTTP provider, if we can speak its API. No I/O."""

import re
from dataclasses import replace

from pydantic import ValidationError

from gateway.model.config import Provider
from gateway.registry.importers.draft import Values
from gateway.registry.importers.kannel.syntax import Group
from gateway.registry.importers.notes import Notes

# Kannel's escape codes in a send-url -> our placeholders.
_CODES = {
    "%p": "{to}",
    "%P": "{from}",
    "%q": "{to}",
    "%Q": "{from}",
    "%a": "{text}",
    "%b": "{text}",
    "%I": "{reference}",
}
_CODES |= {"%A": "{text}", "%%": "%"}
_ANSWERS = {"status-success-regex": "accepted", "status-permfail-regex": "refused", "status-tempfail-regex": "retry"}
_AS_SENT = {"source_format": "as-sent", "destination_format": "as-sent"}
_CALLED = "it called Kannel on this port"


def can_carry(group: Group, node_url: str) -> bool:
    """If not, the connection stays in the remaining Kannel. This reads no key, and leaves no note."""
    trial = replace(group, notes=Notes(), lines={key: replace(line) for key, line in group.lines.items()})
    values = http_entry(trial, node_url)
    try:
        return values is not None and bool(Provider.model_validate({"name": "trial"} | values))
    except ValidationError:
        return False


def http_entry(group: Group, node_url: str) -> Values | None:
    """Without a name. None for an API that only Kannel speaks."""
    kind, url = group.word("system-type"), group.word("send-url")
    if kind == "kannel" and url and group.peek("smsc-password").isprintable():
        advice = f"{_CALLED} with replies; give it the address that `heliograph callbacks` prints instead"
        group.note("port", advice, matters=True)
        login = {"username": group.text("smsc-username"), "password": group.text("smsc-password")}
        return {"kind": "kannel", "url": url, **login, "callback_url": node_url} | _AS_SENT
    return _generic(group, url) if kind == "generic" and url else None


def _generic(group: Group, url: str) -> Values | None:
    codes = set(re.findall(r"%[A-Za-z#%]", url))
    patterns = {means: pattern for key, means in _ANSWERS.items() if (pattern := group.text(key))}
    # Python's expressions, which answers are read with, lack POSIX's classes.
    if not codes <= _CODES.keys() or "accepted" not in patterns or any("[:" in p for p in patterns.values()):
        return None
    advice = f"{_CALLED} with any replies and receipts; to take those, describe them under reply and receipt"
    group.note("port", advice, matters=True)
    group.note("send-url", "numbers are put in without a +; set destination_format: plus if the provider wants one")
    answers = [{"pattern": pattern, "means": means} for means, pattern in patterns.items()]
    return {
        "kind": "http",
        "url": re.sub(r"%[A-Za-z%]", lambda code: _CODES[code[0]], url),
        "method": "GET",
        "carries": ["long"],
        "destination_format": "as-sent",
        "receipts": "none",
        "answers": [*answers, {"status": "2xx", "means": "refused"}],
    }
