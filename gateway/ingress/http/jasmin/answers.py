"""What the answers of Jasmin's plain API and REST service have in common."""

import msgspec

from gateway.ingress.http.dialect import Answer, Problem

TEXT = b"content-type: text/plain\r\nx-content-type-options: nosniff\r\n"  # an error repeats the client's words
JSON = b"content-type: application/json\r\n"

_encode = msgspec.json.Encoder(decimal_format="number").encode


def spaced_json(value: object) -> bytes:
    """With a space after each colon and comma, as scripts that cut Jasmin's answers apart expect."""
    return msgspec.json.format(_encode(value), indent=0)


def error_answer(problem: Problem, body: bytes, headers: bytes) -> Answer:
    if problem.retry_after_s is not None:
        headers += b"retry-after: %d\r\n" % problem.retry_after_s
    return Answer(status=problem.status, body=body, headers=headers)
