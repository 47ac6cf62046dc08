"""Kannel's `sendsms-user` groups and opensmppbox's logins as customers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gateway.model.errors import OperatorError
from gateway.model.sendsms import SendsmsOptions
from gateway.registry.importers.draft import Draft, Values
from gateway.registry.importers.files import read_text
from gateway.registry.importers.kannel import lists
from gateway.registry.importers.kannel.routes import Requests
from gateway.registry.importers.kannel.site import Site
from gateway.registry.importers.kannel.syntax import Group, numbered_lines
from gateway.registry.importers.notes import Notes, Origin

_MAX_SEGMENTS = 255
_LONG_WITHOUT_PLUS = re.compile(r"(00)?[1-9][0-9]{8,}")
_GUARDS = ("username", "allow_from", "deny_from", "forced_sender", *lists.NUMBER_LISTS)
_USER_KEYS = {
    "username": "username",
    "password": "password",
    "allow_from": "user-allow-ip",
    "deny_from": "user-deny-ip",
    "forced_sender": "faked-sender",
    "default_sender": "default-sender",
}


class Login(NamedTuple):
    """One line of opensmppbox's smpp-logins."""

    box: Group
    origin: Origin
    system_id: str
    password: str
    system_type: str
    addresses: list[str]


def requested_ids(site: Site) -> list[str]:
    """The values of `smsc` that users and opensmppbox give to messages."""
    of_users = [user.peek(key) for user in site.all("sendsms-user") for key in ("forced-smsc", "default-smsc")]
    return of_users + [box.peek("route-to-smsc") for box in site.smpp_boxes]


def add_customers(draft: Draft, site: Site, requests: Requests) -> None:
    users: dict[str, Group] = {}
    for group in site.all("sendsms-user"):
        username = group.text("username") or ""
        if not username or users.setdefault(username, group) is not group:
            why = f"line {users[username].origin.line} has this username too" if username else "it has no username"
            for key in group.lines:
                advice = f"this user is left out, as Kannel never uses it: {why}; give it a name of its own"
                group.note(key, advice, matters=key == "username")
    logins = list(_read_logins(draft, site))
    names = draft.customer_names([*users, *(login.system_id for login in logins)])
    for username, group in users.items():
        _add_user(draft, site, group, names[username], requests)
    for login in logins:
        _add_login(draft, site, login, names[login.system_id], requests)


def _add_user(draft: Draft, site: Site, group: Group, names: Values, requests: Requests) -> None:
    if "username" in names:
        group.note("username", f"the customer is named {names['name']}; its applications log in as before")
    forced_sender, most = group.text("faked-sender") or None, group.integer("max-messages")
    default_sender = group.text("default-sender") or site.smsbox.text("global-sender") or None
    values = names | {
        "password": group.text("password"),
        "max_segments": None if most and most >= _MAX_SEGMENTS else max(1, most or 1),
        "forced_sender": forced_sender,
        "default_sender": None if forced_sender else default_sender,
    }
    if most is not None and most < 1:
        group.note("max-messages", "Kannel sent none of this user's messages, so it has enabled: false", matters=True)
        values["enabled"] = False
    for owner, key in ((group, "faked-sender"), (group, "default-sender"), (site.smsbox, "global-sender")):
        if owner.peek(key) == (forced_sender or default_sender) and _LONG_WITHOUT_PLUS.fullmatch(owner.peek(key)):
            owner.note(key, "it is now sent as an international number; if it is a national one, see rewrite_sender")
    values |= _addresses(draft, group) | lists.number_lists(group)
    white = [(group, "white-list-regex"), (site.smsbox, "white-list-regex"), (site.core, "white-list-receiver-regex")]
    lists.add_patterns(values, white, [(owner, key.replace("white", "black")) for owner, key in white])
    values |= _providers(group, requests, forced="forced-smsc", default="default-smsc")
    values["sendsms"] = _sendsms(draft, site, group) or None
    origins = site.smsbox.origins(default_sender="global-sender") | group.origins(**_USER_KEYS, **lists.NUMBER_LISTS)
    draft.add("customers", values, origins, guards=_GUARDS, stand_ins={"password": site.new_password(names["name"])})


def _addresses(draft: Draft, group: Group) -> Values:
    patterns, denied = group.items("user-allow-ip") or [], group.items("user-deny-ip") or []
    origin = group.origins(key="user-allow-ip").get("key", group.origin)
    if not denied and patterns and "*.*.*.*" not in patterns:
        advice = (
            "without user-deny-ip Kannel admits every address, and so does the new file; add allow_from to limit it"
        )
        group.note("user-allow-ip", advice, matters=True)
    allowed = lists.allowed_networks(patterns, origin, draft.notes if denied else Notes())
    for network in allowed:  # a request's dlr-url usually leads back to the application that made it
        if network.prefixlen:
            draft.notes.calls_network(str(network))
    values = lists.address_lists(allowed, denied)
    if values.get("deny_from") == list(lists.EVERY_ADDRESS):
        group.note("user-deny-ip", "as in Kannel, no address may log in; write allow_from instead", matters=True)
    return values


def _providers(group: Group, requests: Requests, *, forced: str, default: str) -> Values:
    """An id that has no routes of its own changes nothing, so it needs no key."""
    forced_id, default_id = group.text(forced), group.text(default)
    if (forced_id or default_id) in requests.refused:
        advice = "no connection takes this id, so Kannel sent nothing for it; the customer has enabled: false"
        group.note(forced if forced_id else default, advice, matters=True)
        return {"enabled": False}
    if forced_id:
        return {"forced_provider": forced_id if forced_id in requests.routed else None}
    return {
        "may_request": requests.routed or None,
        "default_provider": default_id if default_id in requests.routed else None,
    }


def _sendsms(draft: Draft, site: Site, group: Group) -> Values | None:
    characters = site.smsbox.text("sendsms-chars")
    if characters and not characters.isascii():  # curly quotes, which no number holds
        characters = characters.encode("ascii", "ignore").decode()
    values: Values = {
        "concatenation": None if group.flag("concatenation") else False,
        "dlr_url": group.word("dlr-url") or None,
        "dlr_mask": group.integer("dlr-mask"),
        "number_chars": None if set(characters or "") in (set(), set(SendsmsOptions().number_chars)) else characters,
        "unified_prefix": site.core.text("unified-prefix") or None,
        "immediate_reply": site.smsbox.flag("immediate-sendsms-reply") or None,
        "tlvs": {tlv.name: {"tag": tlv.tag, "type": tlv.type, "length": tlv.length} for tlv in site.tlvs} or None,
    }
    if values["unified_prefix"]:
        advice = (
            "it rewrites the recipients of sendsms as before, but not the senders of replies; set country for those"
        )
        site.core.note("unified-prefix", advice)
    draft.notes.calls(values["dlr_url"] or "")
    origins = site.core.origins(unified_prefix="unified-prefix") | site.smsbox.origins(number_chars="sendsms-chars")
    return draft.checked(SendsmsOptions, values, origins | group.origins(dlr_url="dlr-url", dlr_mask="dlr-mask"))


def _read_logins(draft: Draft, site: Site) -> Iterator[Login]:
    for box in (group for group in site.smpp_boxes if "smpp-logins" in group):
        name = box.word("smpp-logins") or ""
        try:
            if (path := site.find(name, box.lines["smpp-logins"].origin)) is None:
                raise OperatorError(f"{name} was not found; put it beside this file, and import again.")
            text = read_text(path)
        except OperatorError as error:
            box.note("smpp-logins", f"no SMPP customer is imported: {error}", matters=True)
            continue
        for number, line in numbered_lines(text):
            origin, words = Origin(str(path), number, "login"), line.split()
            if len(words) == 4 and line[0] != "#":
                yield Login(
                    box,
                    origin,
                    system_id=words[0],
                    password=words[1],
                    system_type=words[2],
                    addresses=words[3].split(";"),
                )
            elif words and not words[0].startswith("#"):
                advice = (
                    "it is left out, as it is not a name, a password, a system type and addresses; add the customer"
                )
                draft.notes.add(origin, advice, matters=True)


def _add_login(draft: Draft, site: Site, login: Login, names: Values, requests: Requests) -> None:
    box, customers = login.box, draft.entries["customers"]
    if names["name"] in customers:
        advice = f"it is left out, as {names['name']} is a customer already; add second_password and allow_from to that"
        draft.notes.add(login.origin, advice, matters=True)
        return
    allowed = lists.allowed_networks(list(filter(None, login.addresses)), login.origin, draft.notes)
    values = names | {"password": login.password} | lists.address_lists(allowed, ["*.*.*.*"])
    lists.add_patterns(values, [(site.core, "white-list-receiver-regex")], [(site.core, "black-list-receiver-regex")])
    values |= _providers(box, requests, forced="route-to-smsc", default="")
    values.pop("may_request", None)  # SMPP has no field for it
    by_system_id = box.flag("use-systemid-as-smsboxid")
    if not by_system_id:
        box.note(
            "smpp-logins",
            "a bind's system_type is no longer checked, only its name, password and address",
            matters=True,
        )
    # Replies reach the login whose box id an smsbox-route names.
    box_id = login.system_id if by_system_id else login.system_type
    routes = [route for route in site.all("smsbox-route") if route.peek("smsbox-id") == box_id]
    owned = {number for customer in customers.values() for number in customer.get("numbers", ())}
    numbers = dict.fromkeys(lists.bare(number) for route in routes for number in route.items("shortcode") or ())
    values["numbers"] = [number for number in numbers if number not in owned] or None
    if not draft.add("customers", values, {"": login.origin, "numbers": login.origin}, guards=_GUARDS):
        return
    for route in routes:
        route.text("smsbox-id")
        if "shortcode" in route:
            route.note(
                "smsc-id", f"{names['name']} now gets the replies to its numbers from every provider", matters=True
            )
            continue
        smsc_ids = route.items("smsc-id") or ()
        for provider in draft.entries["providers"].values():
            if provider.get("smsc_id", provider["name"]) in smsc_ids:
                provider.setdefault("replies_to", names["name"])
