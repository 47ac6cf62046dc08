"""Kannel's lists of allowed and denied numbers and addresses, as our keys. No I/O."""

import re
from collections.abc import Sequence
from ipaddress import IPv4Network
from typing import Final

from gateway.model.routing_keys import ANY
from gateway.registry.importers.draft import Values
from gateway.registry.importers.kannel.syntax import Group
from gateway.registry.importers.notes import Notes, Origin

# Our key -> Kannel's, for `Group.origins`.
NUMBER_LISTS: Final = {
    "allowed_prefixes": "allowed-prefix",
    "denied_prefixes": "denied-prefix",
    "allowed_numbers": "allowed-prefix-regex",
    "denied_numbers": "denied-prefix-regex",
}
EVERY_ADDRESS: Final = ("0.0.0.0/0", "::/0")

_EVERY_IPV4 = IPv4Network(EVERY_ADDRESS[0])


def bare(prefix: str) -> str:
    """Kannel compares numbers as they were typed, and we without a leading + or 00. Empty means every number."""
    return prefix.removeprefix("+") if prefix[:1] == "+" else prefix.removeprefix("00")


def prefixes(group: Group, key: str) -> list[str] | None:
    items = group.items(key)
    if items is not None and not all(map(bare, items)):
        group.note(key, "+ or 00 alone now stands for every number, also one without them; check it", matters=True)
    return None if items is None else list(dict.fromkeys(map(bare, items)))


def number_lists(group: Group) -> Values:
    """With both lists, Kannel refuses only what is denied and not allowed."""
    allowed, denied = prefixes(group, "allowed-prefix"), prefixes(group, "denied-prefix")
    if allowed is not None and denied is not None:
        exempt = tuple(allowed)
        denied = [prefix for prefix in denied if not prefix.startswith(exempt)]
        barred = tuple(denied)
        exceptions = [prefix for prefix in allowed if prefix.startswith(barred)]
        allowed = exceptions if not exceptions or "" in denied else ["", *exceptions]
    elif allowed == []:
        group.note("allowed-prefix", "it is empty, so as in Kannel no number is allowed; check it", matters=True)
        denied = [""]
    values: Values = {
        "allowed_prefixes": [prefix or ANY for prefix in allowed or ()] or None,
        "denied_prefixes": [prefix or ANY for prefix in denied or ()] or None,
        "allowed_numbers": group.text("allowed-prefix-regex") or None,
        "denied_numbers": group.text("denied-prefix-regex") or None,
    }
    if values["allowed_numbers"] and values["denied_numbers"]:
        del values["allowed_numbers"]
        advice = "it makes no exceptions to denied-prefix-regex any more; write them into denied_numbers"
        group.note("allowed-prefix-regex", advice, matters=True)
    return {key: value for key, value in values.items() if value}


def add_patterns(values: Values, white: Sequence[tuple[Group, str]], black: Sequence[tuple[Group, str]]) -> None:
    """Adds the white-list-regex and black-list-regex keys that also apply to a customer's recipients."""
    for group, key in white:
        if (pattern := group.text(key)) and values.setdefault("allowed_numbers", pattern) != pattern:
            advice = "a customer has one allowed_numbers, which another key has set; write the two as one pattern"
            group.note(key, advice, matters=True)
    denied = list(filter(None, [values.get("denied_numbers"), *(group.text(key) for group, key in black)]))
    if denied:
        values["denied_numbers"] = denied[0] if len(denied) == 1 else "|".join(f"({pattern})" for pattern in denied)


def _network(pattern: str) -> IPv4Network | None:
    """None unless the pattern is an address whose last parts may each be a *."""
    found = re.fullmatch(r"((?:[0-9]{1,3}\.){0,4})((?:\*\.){0,4})", pattern + ".")
    if not found or pattern.count(".") != 3:
        return None
    try:
        return IPv4Network((f"{found[1]}{found[2].replace('*', '0')}"[:-1], 8 * found[1].count(".")))
    except ValueError:
        return None


def _spelt(network: IPv4Network) -> str:
    return str(network).removesuffix("/32")


def allowed_networks(patterns: Sequence[str], origin: Origin, notes: Notes) -> list[IPv4Network]:
    """Of addresses that may log in. What is no network is left out, which admits nobody whom Kannel kept out."""
    networks = {pattern: _network(pattern) for pattern in patterns}
    if unusable := [pattern for pattern, network in networks.items() if network is None]:
        advice = f"{unusable[0][:60]} is not an address such as 10.1.2.3 or 10.1.*.*; add what it means to allow_from"
        notes.add(origin, advice, matters=True)
    return [network for network in networks.values() if network]


def address_lists(allowed: Sequence[IPv4Network], denied_patterns: Sequence[str]) -> Values:
    """Kannel admits an address that is allowed, or is not denied. Of ours, the narrowest network decides.

    A denied pattern that is no network stays as it is, so that the entry's check disables the customer.
    """
    if not denied_patterns or _EVERY_IPV4 in allowed:
        return {}
    found = {pattern: _network(pattern) for pattern in denied_patterns}
    if _EVERY_IPV4 in found.values():
        return {"allow_from": list(map(_spelt, allowed))} if allowed else {"deny_from": list(EVERY_ADDRESS)}
    denied = [
        pattern if network is None else _spelt(network)
        for pattern, network in found.items()
        if network is None or not any(map(network.subnet_of, allowed))
    ]
    if not denied:
        return {}
    return {"deny_from": denied} | ({"allow_from": [*map(_spelt, allowed), *EVERY_ADDRESS]} if allowed else {})
