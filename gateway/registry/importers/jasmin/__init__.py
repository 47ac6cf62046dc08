"""Imports Jasmin's configuration, from a script of jCli commands or a captured session.

Jasmin's own store is pickles, and its filters and interceptors can be Python. None of those is ever opened.
"""

from pathlib import Path

from gateway.model.errors import OperatorError
from gateway.registry.importers.draft import Draft
from gateway.registry.importers.files import read_text
from gateway.registry.importers.jasmin.connectors import read_connectors
from gateway.registry.importers.jasmin.mo_routes import add_reply_routes
from gateway.registry.importers.jasmin.mt_routes import add_routes, read_routes
from gateway.registry.importers.jasmin.prices import add_prices
from gateway.registry.importers.jasmin.session import read_session
from gateway.registry.importers.jasmin.users import read_users


def import_jasmin(path: Path) -> Draft:
    return convert(read_text(path), str(path))


def convert(text: str, file: str) -> Draft:
    """Raises OperatorError if the text configures nothing."""
    draft = Draft()
    setup = read_session(text, file, draft.notes)
    if not any(setup.values()):
        raise OperatorError(
            f"{file} configures nothing. Give jCli commands such as `user -a`, each ended by `ok`, or the output of "
            "`user -l` and the other listings. jasmin.cfg and Jasmin's store hold nothing that can be imported."
        )
    providers, accounts = read_connectors(setup, draft), read_users(setup, draft)
    routes = read_routes(setup, draft, accounts, providers)
    add_routes(routes, draft)
    add_prices(routes, accounts, draft)
    add_reply_routes(setup, draft, accounts, providers)
    for kind in ("mtinterceptor", "mointerceptor"):
        for interceptor in setup[kind].values():
            advice = "its script is not read or run; do what it does with a route's when and rewrite keys, or a service"
            draft.notes.add(interceptor.origin, advice, matters=True)
    if accounts:
        draft.notes.remark(
            "Requests name their own dlr-url. If your applications are on a private network, add that to "
            "HELIOGRAPH_CALLBACK_NETWORKS, or such requests are refused."
        )
        draft.notes.remark("Jasmin cut a message off after 5 parts. It is now sent whole, up to max_segments.")
    return draft
