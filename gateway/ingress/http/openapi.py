"""The OpenAPI document. Its schemas come from the types that the API decodes and encodes."""

from importlib.metadata import version
from typing import Any

import msgspec

from gateway.ingress.http.bodies import Accepted, AcceptedBatch, Submit, SubmitBatch
from gateway.ingress.http.problems import ProblemBody
from gateway.model.outcomes import STATUSES
from gateway.tracking.search import MAX_PAGE, MessageView, Page

_TYPES = (Submit, SubmitBatch, Accepted, AcceptedBatch, MessageView, Page, ProblemBody)
_PROBLEMS = {
    400: "The body is not JSON",
    401: "The name or password is wrong",
    404: "The customer has no such message",
    413: "The body is too large",
    422: "Something in the request is wrong; nothing was stored",
    429: "Too fast; wait for Retry-After seconds",
    503: "Not possible just now; wait for Retry-After seconds, or try another node",
}


def document() -> dict[str, Any]:
    references, schemas = msgspec.json.schema_components(_TYPES, ref_template="#/components/schemas/{name}")
    schema_of: dict[type, Any] = dict(zip(_TYPES, references, strict=True))

    def content(kind: type, media: str = "application/json") -> dict[str, Any]:
        return {"content": {media: {"schema": schema_of[kind]}}}

    def operation(
        summary: str, success: int, kind: type, problems: tuple[int, ...], *parameters: Any
    ) -> dict[str, Any]:
        responses = {str(success): {"description": summary, **content(kind)}}
        for status in sorted((*problems, 401, 429, 503)):
            responses[str(status)] = {
                "description": _PROBLEMS[status],
                **content(ProblemBody, "application/problem+json"),
            }
        return {"summary": summary, "parameters": list(parameters), "responses": responses}

    def parameter(name: str, place: str = "query", **schema: Any) -> dict[str, Any]:
        return {
            "name": name,
            "in": place,
            "required": place == "path",
            "schema": {"type": "string", **schema},
        }

    def post(summary: str, body: type, answer: type) -> dict[str, Any]:
        key = parameter("Idempotency-Key", "header", minLength=1, maxLength=255)
        return operation(summary, 202, answer, (400, 413, 422), key) | {
            "requestBody": {"required": True, **content(body)}
        }

    filters = (
        parameter("number"),
        parameter("status", enum=list(STATUSES)),
        parameter("since", format="date-time"),
        parameter("until", format="date-time"),
        parameter("cursor"),
        parameter("limit", type="integer", minimum=1, maximum=MAX_PAGE),
    )
    probes = {"/healthz": "Liveness", "/readyz": "Readiness", "/metrics": "Prometheus metrics"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Heliograph", "version": version("heliograph")},
        "security": [{"customer": []}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"customer": {"type": "http", "scheme": "basic"}},
        },
        "paths": {
            "/v1/messages": {
                "post": post("Send a message", Submit, Accepted),
                "get": operation("Search messages, newest first", 200, Page, (422,), *filters),
            },
            "/v1/messages/batch": {"post": post("Send several messages", SubmitBatch, AcceptedBatch)},
            "/v1/messages/{id}": {
                "get": operation("A message and its timeline", 200, MessageView, (404,), parameter("id", "path"))
            },
            **{
                path: {
                    "get": {
                        "summary": summary,
                        "security": [],
                        "responses": {"200": {"description": summary}},
                    }
                }
                for path, summary in probes.items()
            },
        },
    }
