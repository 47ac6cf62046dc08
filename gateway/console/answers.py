"""What the console's routes share: their parameters' limits, their responses, and how a failure is answered."""

from collections.abc import Callable, Coroutine
from datetime import date
from typing import Annotated, Any

import msgspec
from confluent_kafka import KafkaException
from fastapi import Query, Request, Response
from fastapi.routing import APIRoute

from gateway.console.access import Forbidden
from gateway.console.watcher import KafkaDown
from gateway.database.engine import DatabaseDown
from gateway.model.errors import OperatorError

MAX_DAYS = 366
MAX_TYPED = 100  # characters of a query's parameter

HEADERS = {
    # The page shares Airflow's origin and shows text from outside, so injected markup must never run.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

Typed = Annotated[str, Query(max_length=MAX_TYPED, pattern=r"^[^\x00]*$")]
Count = Annotated[int, Query(ge=0, le=2**31 - 1)]


class ConsoleRoute(APIRoute):
    """A route whose failures are answered with a sentence, and with the `source` that the page blames."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                return await handle(request)
            except Forbidden as error:
                return _failure(403, "role", str(error))
            except DatabaseDown as error:
                return _failure(503, "database", str(error))
            except KafkaDown as error:
                return _failure(503, "kafka", str(error))
            except KafkaException as error:
                return _failure(503, "kafka", f"{error.args[0].str()}.")
            except OperatorError as error:
                return _failure(422, "request", str(error))

        return answer


def as_json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json", headers=HEADERS)


def as_file(content: bytes, name: str) -> Response:
    """`name` must need no quoting, as the names in a configuration do not."""
    kind = "text/html" if name.endswith(".html") else "text/csv"
    return Response(
        content, media_type=kind, headers=HEADERS | {"Content-Disposition": f'attachment; filename="{name}"'}
    )


def check_span(first: date, last: date) -> None:
    if not 0 <= (last - first).days < MAX_DAYS:
        raise OperatorError(f"Choose a first day that is not after the last, and at most {MAX_DAYS} days.")


def _failure(status: int, source: str, detail: str) -> Response:
    return as_json({"source": source, "detail": detail}, status)
