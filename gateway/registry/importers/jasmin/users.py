"""Turns Jasmin's users into customers."""

import secrets
from typing import NamedTuple

from gateway.model.money import format_amount, parse_amount
from gateway.registry.importers.draft import Draft, Values
from gateway.registry.importers.jasmin import patterns
from gateway.registry.importers.jasmin.keys import Keys
from gateway.registry.importers.jasmin.setup import Item, Setup

_MAY = "mt_messaging_cred authorization "
_FILTER = "mt_messaging_cred valuefilter "
_QUOTA = "mt_messaging_cred quota "
_ANY_CUSTOMER = "every customer may do this"
_ADVICE = {
    **{
        _MAY + name: ("True", _ANY_CUSTOMER)
        for name in ("http_balance", "http_rate", "dlr_level", "http_dlr_method", "validity_period", "hex_content")
    },
    _MAY + "schedule_delivery_time": ("True", _ANY_CUSTOMER),
    _MAY + "http_bulk": ("False", _ANY_CUSTOMER),
    _FILTER + "priority": ("^[0-3]$", "allow_priority allows every priority or none"),
    _FILTER + "validity_period": (r"^\d+$", "any validity is taken, and held to 72 hours"),
    _QUOTA + "early_percent": ("ND", "a message is charged whole when it is accepted, and refunded if it never leaves"),
}


class Account(NamedTuple):
    """A user, and the customer's entry that it has become."""

    uid: str
    gid: str
    username: str
    entry: Values


def unknown_password() -> str:
    """Stands where none is known. Nobody can guess it, should the entry be enabled as it is."""
    return "change-me-" + secrets.token_hex(8)


def read_users(setup: Setup, draft: Draft) -> list[Account]:
    """Adds the customers. Of two users with one username, Jasmin keeps the later."""
    by_login: dict[str, tuple[str, Item]] = {}
    for uid, user in setup["user"].items():
        if former := by_login.get(login := user.get("username") or uid):
            draft.notes.add(former[1].origin, "a later user has the same username, and takes its place", matters=True)
        by_login[login] = uid, user
    accounts = []
    for login, names in draft.customer_names(by_login).items():
        uid, user = by_login[login]
        group = setup["group"].get(user.get("gid"))
        if entry := _add(names, user, draft, enabled=user.enabled and (group is None or group.enabled)):
            accounts.append(Account(uid=uid, gid=user.get("gid"), username=login, entry=entry))
    return accounts


def _add(names: Values, user: Item, draft: Draft, *, enabled: bool) -> Values | None:
    keys = Keys(user, draft.notes)
    keys.values |= names
    for key in ("uid", "gid", "username"):
        keys.take(key)
    keys.put("password", keys.take("password"), "password")
    if "password" not in user.values:
        keys.note("password", "Jasmin shows no passwords; ask the application's owner for this one", matters=True)
    if not user.is_described:
        keys.note("uid", "a table does not show its limits; capture `user -s` of it too", matters=True)
    # Each is called, so that each makes its notes.
    if not all([enabled, _read_ways_in(keys), _read_senders(keys), _read_filters(keys)]):
        keys.values["enabled"] = False
    if not _may(keys, _MAY + "http_long_content"):
        keys.put("max_segments", 1, _MAY + "http_long_content")
    if not _may(keys, _MAY + "priority"):
        keys.put("allow_priority", False, _MAY + "priority")
    _read_quotas(keys, draft)
    for key in keys.unfilled:
        if "_cred " in key:  # without it, the customer might do more than the user could
            keys.values["enabled"] = _lost(keys, key, "write this limit")
    keys.list_the_rest(_ADVICE)
    guards = ("username", "senders", "forced_sender", "allowed_prefixes", "allowed_numbers", "max_binds")
    return draft.add("customers", keys.values, keys.origins, guards=guards, stand_ins={"password": unknown_password()})


def _may(keys: Keys, key: str) -> bool:
    return (keys.take(key) or "true").lower() not in ("false", "0", "f", "n", "no")


def _read_ways_in(keys: Keys) -> bool:
    """Returns whether the user may do anything at all."""
    by_http, by_smpp, binds = _MAY + "http_send", _MAY + "smpps_send", "smpps_cred authorization bind"
    denied = [key for key in (by_http, by_smpp, binds) if not _may(keys, key)]
    keys.carry("max_binds", "smpps_cred quota max_bindings")
    if keys.values.get("max_binds") == 0:
        del keys.values["max_binds"]
        denied.append("smpps_cred quota max_bindings")
    if by_http in denied and len(denied) > 1:
        advice = "it may not send, so it is disabled; to get replies, enable it with daily_cap: {messages: 0}"
        keys.note(by_http, advice, matters=True)
        return False
    for key in denied:
        keys.note(key, "a customer's password works over HTTP and SMPP alike; allow_from can limit it", matters=True)
    return True


def _read_senders(keys: Keys) -> bool:
    """Returns whether the user's limits on senders are kept."""
    default_key, filter_key, may_key = (
        "mt_messaging_cred defaultvalue src_addr",
        _FILTER + "src_addr",
        _MAY + "src_addr",
    )
    default, pattern = keys.take(default_key), keys.take(filter_key) or ""
    if not _may(keys, may_key):
        keys.put("forced_sender", default, default_key)
        return default is not None or _lost(keys, may_key, "set forced_sender")
    keys.put("default_sender", default, default_key)
    if patterns.takes_anything(pattern):
        return True
    if words := patterns.words_of(pattern):
        keys.put("senders", list(dict.fromkeys([*words, *([default] if default else [])])), filter_key)
        if not default:
            keys.note(filter_key, "a request with no `from` is now refused too, unless you add a default_sender")
    return bool(words) or _lost(keys, filter_key, "list the senders that it may use under senders")


def _read_filters(keys: Keys) -> bool:
    """Returns whether the user's limits on recipients and texts are kept."""
    key = _FILTER + "dst_addr"
    if not patterns.takes_anything(pattern := keys.take(key) or ""):
        if prefixes := patterns.prefixes_of(pattern):
            keys.put("allowed_prefixes", prefixes, key)
        else:
            keys.put("allowed_numbers", patterns.anchored(pattern), key)
    key = _FILTER + "content"
    return patterns.takes_anything(keys.take(key) or "") or _lost(keys, key, "give it routes with when: {text: ...}")


def _lost(keys: Keys, key: str, mend: str) -> bool:
    keys.note(
        key, f"it cannot be carried over, so the customer has enabled: false; {mend}, and enable it", matters=True
    )
    return False


def _read_quotas(keys: Keys, draft: Draft) -> None:
    rates = {key: rate for key in (_QUOTA + "http_throughput", _QUOTA + "smpps_throughput") if (rate := keys.rate(key))}
    if rates:
        highest = max(rates, key=rates.__getitem__)
        keys.put("rate", rates[highest], highest)
        if len(rates) == 1 or len(set(rates.values())) > 1:
            keys.note(highest, "it has become rate, which counts segments by HTTP and SMPP together")
    if keys.take(_QUOTA + "sms_count"):
        advice = "no count runs down; use daily_cap, or prepaid with a price of 1 and this many as its credit"
        keys.note(_QUOTA + "sms_count", advice, matters=True)
    if balance := keys.take(_QUOTA + "balance"):
        keys.put("prepaid", True, _QUOTA + "balance")
        try:
            amount = format_amount(parse_amount(f"{float(balance):.8f}"))  # Jasmin's is a float, such as 12.1999999
        except ValueError:
            amount = "AMOUNT"
        command = f"heliograph credit add {keys.values['name']} {amount}"
        advice = f"it is prepaid, and starts with no credit; when it moves, add what it then has: `{command}`"
        keys.note(_QUOTA + "balance", advice, matters=True)
