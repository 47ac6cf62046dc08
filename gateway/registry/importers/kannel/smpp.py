"""An `smsc = smpp` group as one provider, or as two if it has a port for receiving. No I/O."""

import math
import re
from collections.abc import Sequence
from typing import Final

from gateway.model.addresses import ISDN, NATIONAL
from gateway.registry.importers.draft import NO_HOST, Values
from gateway.registry.importers.kannel.lists import bare
from gateway.registry.importers.kannel.site import Site
from gateway.registry.importers.kannel.syntax import Group
from gateway.registry.importers.kannel.tlvs import Tlv

# Our key -> Kannel's, for `Group.origins`.
KEYS: Final = {
    "host": "host",
    "port": "port",
    "system_id": "smsc-username",
    "password": "smsc-password",
    "system_type": "system-type",
    "service_type": "service-type",
    "address_range": "address-range",
    "address_ton": "bind-addr-ton",
    "address_npi": "bind-addr-npi",
    "source_ton": "source-addr-ton",
    "source_npi": "source-addr-npi",
    "source_unknown_ton": "source-addr-ton",
    "destination_unknown_ton": "dest-addr-ton",
    "destination_npi": "dest-addr-npi",
    "enquire_link_seconds": "enquire-link-interval",
    "response_seconds": "wait-ack",
    "priority_flag": "priority",
    "messaging_mode": "esm-class",
    "tls_cert_file": "ssl-client-certkey-file",
}
STAND_INS: Final = {"host": NO_HOST, "port": 2775, "system_id": "unknown", "password": "unknown"}

_STORE_AND_FORWARD = 3  # Kannel's esm_class unless it is told otherwise
_KEEP_WAITING = 2  # of wait-ack-expire
_MAX_WINDOW = 1000
_RECEIPT_IDS = {1: "hex-to-decimal", 2: "decimal-to-hex"}
_VERSIONS = {33: "3.3", 34: None, 50: "5.0"}
_ALPHABETS = {"ISO88591": "latin1", "LATIN1": "latin1", "ASCII": "ascii", "USASCII": "ascii", "GSM": None, "": None}


def smpp_entries(group: Group, site: Site) -> list[Values]:
    """Without names. The one that sends comes first."""
    port, receive_port = group.integer("port"), group.integer("receive-port")
    username = group.text("smsc-username" if "smsc-username" in group else "system-id")
    if "smsc-username" in group:
        group.note("system-id", "it is the older name of smsc-username, which counts instead; nothing to do")
    values: Values = {
        "host": group.word("host"),
        "port": port,
        "system_id": username,
        "password": _password(group),
        "system_type": group.text("system-type") or None,
        "address_range": group.text("address-range") or None,
        "address_ton": group.integer("bind-addr-ton") or None,
        "address_npi": group.integer("bind-addr-npi") or None,
        "interface_version": _version(group),
        "enquire_link_seconds": group.integer("enquire-link-interval"),
        "response_seconds": group.integer("wait-ack"),
        "unanswered": "unknown" if group.integer("wait-ack-expire") == _KEEP_WAITING else None,
        "alphabet": _alphabet(group),
        "receipt_ids": _RECEIPT_IDS.get(group.integer("msg-id-type") or 0),
        "receipts": "first",
        "keep_receipt_text": True,
    }
    values |= _tls(group, site.core) | _tlvs(group, site.tlvs, has_tlvs=values["interface_version"] != "3.3")
    sending = values | _submits(group)
    # Kannel drops a plus and keeps 00. sendsms has dropped the plus already, which an SMPP customer may not have.
    if not site.smpp_boxes:
        sending |= {"source_format": "as-sent", "destination_format": "as-sent"}
    if group.flag("transceiver-mode"):
        if receive_port:
            group.note("receive-port", "a transceiver receives on its own bind, so this port is not needed")
        return [sending]
    receiving = values | {"port": receive_port, "bind_type": "receiver"}
    if receive_port and not port:
        return [receiving]
    return [sending | {"bind_type": "transmitter"}, *([receiving] if receive_port else [])]


def _password(group: Group) -> str | None:
    password = group.text("smsc-password")
    if password and not (password.isascii() and password.isprintable()):
        group.note("smsc-password", "SMPP needs printable ASCII here; look for an accent or a curly quote")
        return None
    return password


def _submits(group: Group) -> Values:
    mode = group.integer("esm-class")
    values: Values = {
        "service_type": group.text("service-type") or None,
        "priority_flag": group.integer("priority") or None,
        "messaging_mode": (_STORE_AND_FORWARD if mode is None else mode) or None,
        "flash_coding": "0xF0" if group.flag("alt-dcs") else None,
    }
    # Kannel gives these to a number without a +. Unless told not to, it tells other senders' types by itself.
    ton, npi = _types(group, "source-addr")
    if group.flag("source-addr-autodetect", default=True):
        values |= {"source_unknown_ton": ton or None} | (
            {} if npi == ISDN else {"source_npi": npi, "alphanumeric_npi": 0}
        )
    else:
        values |= {"source_ton": ton, "source_npi": npi}
    ton, npi = _types(group, "dest-addr")
    return values | {"destination_unknown_ton": ton or None, "destination_npi": None if npi == ISDN else npi}


def _types(group: Group, stem: str) -> tuple[int, int]:
    ton, npi = group.integer(f"{stem}-ton"), group.integer(f"{stem}-npi")
    if ton is not None and npi is not None and min(ton, npi) >= 0:
        return ton, npi
    for key in (f"{stem}-ton", f"{stem}-npi"):
        group.note(key, f"as in Kannel, it has no effect unless both {stem}-ton and {stem}-npi are set")
    return NATIONAL, ISDN


def _version(group: Group) -> str | None:
    version = group.integer("interface-version")
    if version is not None and version not in _VERSIONS:
        group.note("interface-version", "it is not 33, 34 or 50, so 3.4 is used; set interface_version for another")
    return _VERSIONS.get(version or 0)


def _alphabet(group: Group) -> str | None:
    name = re.sub(r"[^A-Z0-9]", "", (group.text("alt-charset") or "").upper())
    if name in _ALPHABETS:
        return _ALPHABETS[name]
    nearest = "latin1" if name in ("CP1252", "WINDOWS1252", "ISO885915") else "ascii" if name == "UTF8" else None
    advice = (
        f"we have no such default alphabet, so it is {nearest or 'gsm'}, and other texts go as UCS-2; try a message"
    )
    group.note("alt-charset", advice)
    return nearest


def _tls(group: Group, core: Group) -> Values:
    if not group.flag("use-ssl"):
        return {}
    authorities, key = core.text("ssl-trusted-ca-file"), "ssl-client-certkey-file"
    if not authorities:
        group.note(
            "use-ssl", "we check the provider's certificate, and Kannel did not; set tls_ca_file for a private one"
        )
    return {"tls": True, "tls_ca_file": authorities or None, "tls_cert_file": group.text(key) or core.text(key) or None}


def _tlvs(group: Group, tlvs: Sequence[Tlv], *, has_tlvs: bool) -> Values:
    own = [tlv for tlv in tlvs if has_tlvs and (not tlv.smsc_ids or group.peek("smsc-id") in tlv.smsc_ids)]
    return {
        "tlvs": list(dict.fromkeys(tlv.tag for tlv in own)) or None,
        "fixed_tlvs": {tlv.tag: tlv.constant for tlv in own if tlv.constant is not None} or None,
    }


def common_keys(group: Group) -> Values:
    """The keys that an SMPP and an HTTP connection share."""
    binds, window = max(1, group.integer("instances") or 1), group.integer("max-pending-submits")
    if window is not None and window > _MAX_WINDOW:
        group.note("max-pending-submits", f"a window is at most {_MAX_WINDOW}; raise binds if that is too few")
    return {
        "binds": binds if binds > 1 else None,
        "window": window and min(window, _MAX_WINDOW),
        "rate": _rate(group, binds),
        "local_address": group.word("our-host") or None,
        "enabled": False if group.flag("dead-start") else None,
    } | _rewrites(group)


def _rate(group: Group, binds: int) -> int | None:
    found = re.match(r"[0-9]{1,9}(\.[0-9]{0,9})?", group.peek("throughput").strip())
    if not found or not (each := float(found[0])):
        group.integer("throughput")  # notes one that is no number
        return None
    group.lines["throughput"].is_read = True
    if (rate := max(binds, math.floor(each * binds))) != each * binds:
        group.note("throughput", f"a rate is a whole number of segments a second, so it is {rate}")
    return rate


def _rewrites(group: Group) -> Values:
    """A connection's own unified-prefix: lists of a wanted prefix, and then those that it replaces."""
    rules: dict[str, str] = {}
    lists = [[prefix.strip() for prefix in rule.split(",")] for rule in group.items("unified-prefix") or ()]
    for wanted, *others in lists:
        for prefix in filter(None, map(bare, others if wanted == "-" else (wanted, *others))):
            rules.setdefault(f"^{re.escape(prefix)}", "" if wanted == "-" else bare(wanted))
    if not lists:
        return {}
    group.note(
        "unified-prefix", "it rewrites recipients as before, but not the senders of replies; set country for those"
    )
    # Our rules see a number without its + or 00, so which of the two is wanted becomes the provider's format.
    form = "00" if any(rule[0].startswith("00") for rule in lists) else "international"
    return {"rewrite_number": [{"match": m, "to": to} for m, to in rules.items()] or None, "destination_format": form}
