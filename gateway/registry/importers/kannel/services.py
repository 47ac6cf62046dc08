"""Kannel's `sms-service` groups as the services of one customer, which gets every reply. No I/O."""

import re
from urllib.parse import unquote

from gateway.model.services import MAX_KEYWORD, Service
from gateway.registry.importers.draft import Draft, Values
from gateway.registry.importers.kannel import lists
from gateway.registry.importers.kannel.routes import Requests
from gateway.registry.importers.kannel.site import Site
from gateway.registry.importers.kannel.syntax import Group

_MAX_SEGMENTS = 255
# In the order in which Kannel looks for one.
_ACTIONS = {
    "get-url": "get_url",
    "url": "get_url",
    "post-url": "post_url",
    "post-xml": "",
    "file": "",
    "text": "text",
    "exec": "",
}
_PREFIXES = {
    "from_prefixes": "allowed-prefix",
    "denied_from_prefixes": "denied-prefix",
    "to_prefixes": "allowed-receiver-prefix",
    "denied_to_prefixes": "denied-receiver-prefix",
}
_KEYS = _PREFIXES | {
    "keyword": "keyword",
    "aliases": "aliases",
    "pattern": "keyword-regex",
    "providers": "accepted-smsc",
}
_LOGIN_IN_URL = re.compile(r"(https?://)([^/@:]*)(?::([^/]*))?@")
_WAITS = "its replies wait for the customer's webhook or binds; give the service a get_url or post_url"


def add_services(draft: Draft, site: Site, requests: Requests) -> None:
    services = [service for group in site.all("sms-service") if (service := _service(draft, site, group))]
    if not services:
        return
    name = draft.name("customers", "kannel-services")
    values: Values = {
        "name": name,
        "password": site.new_password(name),
        "deny_from": list(lists.EVERY_ADDRESS),  # it only holds the services, so nobody logs in as it
        "may_request": requests.routed or None,  # an answer leaves by the way that its reply came
        "services": services,
    }
    if draft.add("customers", values, {"": site.all("sms-service")[0].origin}, guards=("services",)):
        for provider in draft.entries["providers"].values():
            if provider.get("kind") != "http":
                provider.setdefault("replies_to", name)


def _service(draft: Draft, site: Site, group: Group) -> Values | None:
    if (accepted := _accepted(draft, group)) == []:
        for key in group.lines:
            advice = "the service is left out, as no connection has an id that it accepts; add it with its provider"
            group.note(key, advice, matters=key == "accepted-smsc")
        return None
    action, action_key = _action(group)
    url = action.get("get_url") or action.get("post_url") or ""
    tells_name = "%n" in url + action.get("text", "") or "post_url" in action
    values = (
        {"name": group.text("name") or (_kannels_name(group) if tells_name else None)}
        | _match(group)
        | {"providers": accepted}
        | _prefixes(group)
        | action
    )
    is_default, most = not (values.get("keyword") or values.get("pattern")), group.integer("max-messages")
    values |= {
        "catch_all": None if group.flag("catch-all") or is_default or "post_url" in action else False,
        "max_messages": 1 if most is None else max(0, min(most, _MAX_SEGMENTS)),
        "concatenation": None if group.flag("concatenation") else False,
        "omit_empty": None if group.flag("omit-empty") else False,
        "empty_text": site.smsbox.text("reply-emptymessage"),
        "sender": group.text("faked-sender") or site.smsbox.text("global-sender") or None,
        "recode": None if site.smsbox.flag("mo-recode") else False,
        "send_sender": None if group.flag("send-sender") or "post_url" not in action else False,
        "charset": (group.word("alt-charset") or "iso-8859-1") if url else None,
        "strip_keyword": group.flag("strip-keyword") or None,
        "assume_plain_text": group.flag("assume-plain-text") or None,
        "accept_kannel_headers": group.flag("accept-x-kannel-headers") or None,
    }
    origins = site.smsbox.origins(sender="global-sender", empty_text="reply-emptymessage")
    origins |= group.origins(
        sender="faked-sender", name="name", charset="alt-charset", **_KEYS, **dict.fromkeys(action, action_key)
    )
    kept = draft.checked(Service, values, origins, guards=_KEYS)
    if kept is not None and action and not kept.keys() & _ACTIONS.values():
        group.note(action_key, _WAITS, matters=True)
    return kept


def _kannels_name(group: Group) -> str | None:
    """What Kannel tells the application as the name of a service that has none."""
    if "keyword-regex" in group or group.peek("keyword") == "default":
        return None
    return f"^[ ]*({'|'.join([group.peek('keyword'), *(group.items('aliases') or ())]).lower()})[ ]*"


def _match(group: Group) -> Values:
    """Kannel makes one expression of the keyword and its aliases, which a reply must begin with."""
    if (pattern := group.text("keyword-regex")) is not None:
        group.note("keyword", "as in Kannel, keyword-regex counts instead; nothing to do")
        return {"pattern": pattern or "^"}
    keyword = group.text("keyword")
    if keyword is None:
        group.notes.add(group.origin, "Kannel needs a keyword here; without one it is a default service", matters=True)
    if keyword is None or keyword == "default":
        return {}
    aliases = group.items("aliases") or []
    if all(re.fullmatch(rf"[^\\.^$*+?()\[\]{{}}|]{{1,{MAX_KEYWORD}}}", word.strip()) for word in (keyword, *aliases)):
        return {"keyword": keyword, "aliases": aliases or None, "whole_word": False}
    return {"pattern": f"(?i)^ *({'|'.join([keyword, *aliases])})"}


def _action(group: Group) -> tuple[Values, str]:
    """Our keys for what the service does, and Kannel's key for it."""
    chosen, *others = [key for key in _ACTIONS if key in group] or [""]
    for key in others:
        group.note(key, f"a service does one thing, and as in Kannel that is its {chosen}")
    if not chosen:
        group.notes.add(group.origin, f"it says nothing to do, so {_WAITS}", matters=True)
    elif not (ours := _ACTIONS[chosen]):
        group.note(chosen, f"a service runs no program, reads no file and posts no XML, so {_WAITS}", matters=True)
    elif ours == "text":
        return {ours: group.text(chosen)}, chosen
    elif login := _LOGIN_IN_URL.match(url := group.word(chosen) or ""):
        return {
            ours: login[1] + url[login.end() :],
            "username": unquote(login[2]),
            "password": unquote(login[3] or ""),
        }, chosen
    else:
        return {ours: url}, chosen
    return {}, chosen


def _prefixes(group: Group) -> Values:
    values: Values = {}
    for ours, key in _PREFIXES.items():
        listed = lists.prefixes(group, key)
        values[ours] = None if not listed or ("" in listed and key.startswith("allowed")) else listed
    for allowed, denied in (("from_prefixes", "denied_from_prefixes"), ("to_prefixes", "denied_to_prefixes")):
        if values[allowed] and values[denied]:  # Kannel then refuses only what is denied and not allowed
            exempt, values[allowed] = tuple(values[allowed]), None
            values[denied] = [prefix for prefix in values[denied] if not prefix.startswith(exempt)] or None
            if any(prefix.startswith(tuple(values[denied] or ())) for prefix in exempt):
                advice = "it makes no exceptions to the denied prefixes any more; add a service for them above this one"
                group.note(_PREFIXES[allowed], advice, matters=True)
    return values


def _accepted(draft: Draft, group: Group) -> list[str] | None:
    """The ids under accepted-smsc that a reply can have. A Kannel behind a provider may give any."""
    accepted, providers = group.items("accepted-smsc"), draft.entries["providers"].values()
    if accepted is None or any(provider.get("kind") == "kannel" for provider in providers):
        return accepted
    known = {provider.get("smsc_id", provider["name"]) for provider in providers}
    if unknown := [id_ for id_ in accepted if id_ not in known]:
        group.note("accepted-smsc", f"no connection has the id {unknown[0]}, so that is left out of the list")
    return [id_ for id_ in accepted if id_ in known]
