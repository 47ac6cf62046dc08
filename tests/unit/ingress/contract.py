"""Holds real HTTP answers to the OpenAPI document."""

import json

from jsonschema import Draft202012Validator


def check_answer(document, method, path, status, headers, body):
    """Fails unless the document allows this answer for the operation. `body` is bytes, or JSON already decoded."""
    responses = document["paths"][path][method.lower()]["responses"]
    assert str(status) in responses, f"{method} {path} answered {status}, which is not documented"
    described = responses[str(status)]
    media_type = headers["content-type"].partition(";")[0]
    assert media_type in described["content"]
    if isinstance(body, bytes):
        body = json.loads(body) if media_type.endswith("json") else body.decode()
    validate(document, described["content"][media_type]["schema"], body)
    for name, header in described.get("headers", {}).items():
        validate(document, header["schema"], int(headers[name.lower()]))


def validate(document, schema, value):
    """A field that the document does not name fails too, though a client would have to tolerate it."""
    closed = {name: s | {"additionalProperties": False} for name, s in document["components"]["schemas"].items()}
    Draft202012Validator(schema | {"components": {"schemas": closed}}).validate(value)
