"""`heliograph import kannel`. docs/import-kannel.md says what becomes of each key."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from gateway.model.errors import OperatorError
from gateway.model.http_api import CallbackUrl
from gateway.registry.importers.draft import Draft
from gateway.registry.importers.kannel.customers import add_customers, requested_ids
from gateway.registry.importers.kannel.leftovers import note_settings, note_unread
from gateway.registry.importers.kannel.providers import add_providers
from gateway.registry.importers.kannel.routes import add_routes
from gateway.registry.importers.kannel.services import add_services
from gateway.registry.importers.kannel.site import Site
from gateway.registry.importers.kannel.syntax import Reader

LOCAL_NODE = "http://127.0.0.1:2776"
# Twice as many groups as a cluster has room for entries. Routes cost time with the square of the connections.
MAX_SMSCS, MAX_USERS, MAX_SERVICES = 500, 50_000, 2000
_MOST_GROUPS = {"smsc": MAX_SMSCS, "sendsms-user": MAX_USERS, "sms-service": MAX_SERVICES}


def import_kannel(paths: Sequence[Path], node_url: str = LOCAL_NODE) -> Draft:
    """`node_url` is where HTTP providers reach the nodes. Raises OperatorError."""
    try:
        TypeAdapter(CallbackUrl).validate_python(node_url)
    except ValidationError:
        raise OperatorError("Give --node-url as an address without a query, such as https://sms.example.com.") from None
    draft = Draft()
    reader = Reader(draft.notes)
    for path in paths:
        reader.read(path)
    if not reader.groups and not reader.missing:
        raise OperatorError(f"{paths[0]} has no line such as `group = core`, so it is no configuration of Kannel's.")
    site = Site(reader, draft.notes, node_url.rstrip("/"))
    for kind, most in _MOST_GROUPS.items():
        if (count := len(site.all(kind))) > most:
            raise OperatorError(f"There are {count:,} {kind} groups, and an import takes at most {most:,}.")

    providers = add_providers(draft, site)
    requests = add_routes(draft, providers.connections, requested_ids(site), providers.passed_on)
    add_customers(draft, site, requests)
    add_services(draft, site, requests)
    note_settings(draft.notes, site)
    note_unread(site)
    _remark(draft, site)
    return draft


def _remark(draft: Draft, site: Site) -> None:
    remark = draft.notes.remark
    if not draft.entries["routes"]:
        remark("No connection can send, so there is no route, and every message will be refused.")
    if site.node_url == LOCAL_NODE and any("callback_url" in entry for entry in draft.entries["providers"].values()):
        remark(f"Providers will call the nodes at {LOCAL_NODE}. If that is wrong, import again with --node-url.")
    if site.all("sendsms-user"):
        remark("If a request's dlr-url is private, add its network to HELIOGRAPH_CALLBACK_NETWORKS.")
    if any("max_segments" in entry for entry in draft.entries["customers"].values()):
        remark("A text beyond max_segments (max-messages, by default 1) is now refused. Kannel cut it short.")
    if any(draft.entries.values()):
        remark("The printed file holds passwords. Keep it private, or replace each by a ${VARIABLE}.")
