"""Kannel's `smsc` groups as providers. No I/O."""

from collections.abc import Sequence
from typing import NamedTuple

from gateway.registry.importers.draft import Draft, Values, is_name
from gateway.registry.importers.kannel import http, remaining, smpp
from gateway.registry.importers.kannel.lists import NUMBER_LISTS, number_lists
from gateway.registry.importers.kannel.routes import Connection, read_connection
from gateway.registry.importers.kannel.site import Site
from gateway.registry.importers.kannel.syntax import Group

_COMMON_KEYS = {
    "smsc_id": "smsc-id",
    "binds": "instances",
    "window": "max-pending-submits",
    "rate": "throughput",
    "local_address": "our-host",
    "rewrite_number": "unified-prefix",
}


class Providers(NamedTuple):
    """What the routes need to know of the connections."""

    connections: list[Connection]  # those that can send
    passed_on: list[str]  # the ids by which the remaining Kannel chooses among its own


def add_providers(draft: Draft, site: Site) -> Providers:
    connections, left = [], []
    accounts: dict[str, list[Values]] = {}
    # First, so that no name that is made up for another connection is one of the ids.
    own_ids = {group.peek("smsc-id") for group in site.all("smsc") if group.peek("smsc").startswith(("smpp", "http"))}
    reserved = {id_: draft.name("providers", id_) for id_ in sorted(own_ids) if is_name(id_)}
    for group in site.all("smsc"):
        kind = (group.word("smsc") or "").lower()
        if kind == "smpp":
            entries = smpp.smpp_entries(group, site)
        elif kind == "http" and http.can_carry(group, site.node_url):
            entries = [http.http_entry(group, site.node_url) or {}]
        else:
            left.append(group)
            continue
        smsc_id, common, lists = group.text("smsc-id"), smpp.common_keys(group), number_lists(group)
        stem = smsc_id or group.peek("host") or kind
        origins = group.origins(**smpp.KEYS, **_COMMON_KEYS, **NUMBER_LISTS)
        family = accounts.setdefault(smsc_id, []) if smsc_id else []
        for place, entry in enumerate(entries):
            sends = entry.get("bind_type") != "receiver"
            name = reserved.pop(smsc_id or "", "") or draft.name("providers", f"{stem}-rx" if place else stem, "smsc")
            values = {"name": name, "smsc_id": smsc_id if smsc_id and smsc_id != name else None} | entry
            values |= common | lists if sends else {key: common[key] for key in ("binds", "local_address", "enabled")}
            stand_ins = smpp.STAND_INS if kind == "smpp" else {}
            if kept := draft.add("providers", values, origins, guards=NUMBER_LISTS, stand_ins=stand_ins):
                family.append(kept)
                if sends:
                    connections.append(read_connection(group, name, kept.get("binds", 1)))
        # Kannel matches a receipt to a submit by smsc-id, whichever bind brings it.
        for member in family if len(family) > 1 else ():
            member["account"] = family[0]["name"]
    if not left:
        return Providers(connections=connections, passed_on=[])
    own = _add_remaining(draft, site, left)
    needs_id = len(own) > 1 or not all(connection.takes("") for connection in own)
    return Providers(connections=connections + own, passed_on=[i for c in own for i in c.ids] if needs_id else [])


def _add_remaining(draft: Draft, site: Site, groups: Sequence[Group]) -> list[Connection]:
    name, ports = draft.name("providers", "kannel"), remaining.free_ports(site.values)
    connections = [read_connection(group, name, weight=1) for group in groups]
    ids = {connection.smsc_id for connection in connections}
    values: Values = {"name": name, "smsc_id": (ids.pop() or None) if len(ids) == 1 else None}
    values |= remaining.remaining_provider(ports, site.new_password(name), site.node_url)
    if len(connections) > 1 or not connections[0].takes(""):
        values["parameters"] = {"smsc": "{requested}"}
    # The remaining Kannel applies each connection's own lists again, and what it refuses fails over.
    lists = [number_lists(group) for group in groups]
    if all(each == lists[0] for each in lists):
        values |= lists[0]
    elif all(each.keys() == {"allowed_prefixes"} for each in lists):
        values["allowed_prefixes"] = list(dict.fromkeys(p for each in lists for p in each["allowed_prefixes"]))
    if not draft.add("providers", values, groups[0].origins(smsc_id="smsc-id", **NUMBER_LISTS)):
        return []
    for group in groups:
        group.note("smsc", f"this connection stays in a small Kannel, which is the provider {name}; see below")
    kept = [*groups, *site.all("modems")]
    draft.side_files[remaining.FILE_NAME] = remaining.remaining_file(values, ports, site.core, kept, site.missing)
    draft.notes.remark(
        f"A small Kannel remains for {len(groups)} of the connections. Its file is at the end of the printed one, and "
        f"--remaining FILE saves it. After `apply`, put the address from `heliograph callbacks {name}` in its get-url."
    )
    draft.notes.remark(
        f"It listens on 127.0.0.1:{ports.sendsms}. If a node runs on another machine, change its sendsms-interface and "
        f"the url of {name}."
    )
    return connections
