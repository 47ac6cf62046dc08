"""The OpenAPI document. Its schemas come from the types that the API decodes and encodes."""

from importlib.metadata import version
from typing import Any

import msgspec

from gateway.ingress.http.account_bodies import Balance, Price
from gateway.ingress.http.bodies import Accepted, AcceptedBatch, Cancelled, Submit, SubmitBatch, Used
from gateway.ingress.http.opt_out_bodies import MAX_NUMBERS, NewOptOuts, OptedOut, OptOutPage, OptOutsAdded
from gateway.ingress.http.problems import ProblemBody
from gateway.model.outcomes import STATUSES
from gateway.tracking.search import MAX_PAGE, MessageView, Page

_OPT_OUT_TYPES = (NewOptOuts, OptedOut, OptOutPage, OptOutsAdded)
_TYPES = (Submit, SubmitBatch, Accepted, AcceptedBatch, Cancelled, MessageView, Page, Balance, Price, ProblemBody, Used)
_PROBLEMS = {
    400: "The request is not HTTP/1.1, or its body is not JSON",
    401: "The name or password is wrong",
    402: "There is too little credit; nothing was stored",
    404: "The customer has no such message or number",
    408: "The request came too slowly",
    409: "For a cancellation, the message has left or has ended. For a report of use, it has not left",
    413: "The body is too large",
    422: "Something in the request is wrong; nothing was stored",
    429: "Too fast; wait for Retry-After seconds",
    431: "The headers are too large",
    500: "A fault in the node, whose log has the cause",
    503: "Not possible just now; wait for Retry-After seconds, or try another node",
}
_FROM_THE_SERVER = (400, 408, 413, 431, 500, 503)  # on any route
_FROM_A_LOGIN = (401, 429)
_RETRY_AFTER = {"Retry-After": {"required": True, "schema": {"type": "integer", "minimum": 1}}}
_HEALTHY = {"type": "object", "properties": {"status": {"const": "ok"}}, "required": ["status"]}
_EXAMPLE = {"from": "Clinic", "to": "+44 7700 900123", "text": "See you on Monday"}
_BATCH_EXAMPLE = {"messages": [_EXAMPLE]}
_REFERENCE = "#/components/schemas/{name}"

Json = dict[str, Any]


def document() -> Json:
    filters = [
        _parameter("number"),
        _parameter("status", enum=list(STATUSES)),
        _parameter("since", format="date-time"),
        _parameter("until", format="date-time"),
        _parameter("cursor"),
        _parameter("limit", type="integer", minimum=1, maximum=MAX_PAGE),
    ]
    filters = [one | {"allowEmptyValue": True} for one in filters]  # an empty one is as if it were left out
    search = _operation("Search messages, newest first", 200, Page, 422, filters)
    look_up = _operation("A message and its timeline", 200, MessageView, 404, [_parameter("id", "path")])
    question = [_parameter("to") | {"required": True}, _parameter("text")]
    cancel = _operation("Cancel a message that has not left", 200, Cancelled, 404, [_parameter("id", "path")])
    undecided = {"description": "It is stopped, but may have left just before", **_content(Cancelled)}
    cancel["responses"] |= _problems(409) | {"202": undecided}
    used = _operation("Report that a one-time password was used", 200, Used, 404, [_parameter("id", "path")])
    used["responses"] |= _problems(409)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Heliograph", "version": version("heliograph")},
        "security": [{"customer": []}],
        "components": {
            "schemas": msgspec.json.schema_components(_TYPES + _OPT_OUT_TYPES, ref_template=_REFERENCE)[1],
            "securitySchemes": {"customer": {"type": "http", "scheme": "basic"}},
        },
        "paths": {
            "/v1/messages": {"post": _post("Send a message", Submit, Accepted, _EXAMPLE), "get": search},
            "/v1/messages/batch": {"post": _post("Send several messages", SubmitBatch, AcceptedBatch, _BATCH_EXAMPLE)},
            "/v1/messages/{id}": {"get": look_up, "delete": cancel},
            "/v1/messages/{id}/used": {"post": used},
            "/v1/balance": {"get": _operation("The balance, and today's use", 200, Balance, 422, [])},
            "/v1/price": {"get": _operation("What a message would cost", 200, Price, 422, question)},
            **_opt_out_paths(),
            "/healthz": {"get": _public("Liveness", "application/json", _HEALTHY)},
            "/readyz": {"get": _public("Readiness", "application/json", _HEALTHY)},
            "/metrics": {
                "get": _public("Prometheus metrics, unless they have their own port", "text/plain", {"type": "string"})
            },
            "/openapi.json": {"get": _public("This document", "application/json", {"type": "object"})},
        },
    }


def _opt_out_paths() -> Json:
    paging = [_parameter("cursor"), _parameter("limit", type="integer", minimum=1, maximum=MAX_NUMBERS)]
    paging = [one | {"allowEmptyValue": True} for one in paging]
    as_csv = {"text/csv": {"schema": {"type": "string"}}}
    add = _operation("Put numbers on the opt-out list", 200, OptOutsAdded, 422, [])
    as_json = _content(NewOptOuts, example={"numbers": ["+44 7700 900999"]})["content"]
    add["requestBody"] = {"required": True, "content": as_json | as_csv}
    export = _operation("The opt-out list as CSV", 200, OptOutPage, 422, [])
    export["responses"]["200"]["content"] = as_csv
    of_a_number = {
        method: _operation(summary, 200, OptedOut, 404, [_parameter("number", "path")])
        for method, summary in (("get", "Whether a number has opted out"), ("delete", "Take a number off the list"))
    }
    for operation in of_a_number.values():
        operation["responses"] |= _problems(422)
    return {
        "/v1/opt-outs": {"get": _operation("Read the opt-out list", 200, OptOutPage, 422, paging), "post": add},
        "/v1/opt-outs.csv": {"get": export},
        "/v1/opt-outs/{number}": of_a_number,
    }


def _post(summary: str, body: type, answer: type, example: Json) -> Json:
    key = _parameter("Idempotency-Key", "header", minLength=1, maxLength=255)
    request = {"required": True, **_content(body, example=example)}
    operation = _operation(summary, 202, answer, 422, [key])
    return operation | {"requestBody": request, "responses": operation["responses"] | _problems(402)}


def _operation(summary: str, success: int, answer: type, refusal: int, parameters: list[Json]) -> Json:
    """An operation for customers."""
    responses = {str(success): {"description": summary, **_content(answer)}} | _problems(refusal, *_FROM_A_LOGIN)
    return {"summary": summary, "parameters": parameters, "responses": responses}


def _public(summary: str, media_type: str, schema: Json) -> Json:
    """An operation that needs no login."""
    responses = {"200": {"description": summary, "content": {media_type: {"schema": schema}}}} | _problems()
    return {"summary": summary, "security": [], "responses": responses}


def _problems(*statuses: int) -> Json:
    return {
        str(status): {
            "description": _PROBLEMS[status],
            **_content(ProblemBody, "application/problem+json"),
            **({"headers": _RETRY_AFTER} if status in (429, 503) else {}),
        }
        for status in sorted((*statuses, *_FROM_THE_SERVER))
    }


def _content(kind: type, media_type: str = "application/json", **more: Any) -> Json:
    return {"content": {media_type: {"schema": {"$ref": _REFERENCE.format(name=kind.__name__)}, **more}}}


def _parameter(name: str, place: str = "query", **schema: Any) -> Json:
    return {"name": name, "in": place, "required": place == "path", "schema": {"type": "string", **schema}}
