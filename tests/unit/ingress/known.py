"""What admission knows in a unit test: one route, for +44, and a default validity of an hour."""

from functools import partial

from gateway.delivery.callback_guard import check_callback
from gateway.ingress.admission import Known
from gateway.routing.table import Table
from tests.unit.builders import HOUR_MS, config, provider, route


def known(**facts):
    return Known(
        table=Table(config(provider(), route(prefix="44"))),
        default_validity_ms=HOUR_MS,
        check_callback=partial(check_callback, allowed=()),
        **facts,
    )
