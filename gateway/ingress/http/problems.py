"""Problems as `application/problem+json` (RFC 9457), for the native API and the operators' routes."""

from http import HTTPStatus

import msgspec

from gateway.ingress.http.dialect import Answer, Problem

SEE_ROUTES = "The routes are listed at /openapi.json."


class ProblemBody(msgspec.Struct):
    """Why a request failed. `code` is stable; `detail` is for people."""

    type: str
    title: str
    status: int
    code: str
    detail: str


def problem_answer(problem: Problem) -> Answer:
    body = ProblemBody(
        type="about:blank",
        title=HTTPStatus(problem.status).phrase,
        status=problem.status,
        code=problem.code,
        detail=problem.detail,
    )
    headers = b"content-type: application/problem+json\r\n"
    if problem.retry_after_s is not None:
        headers += b"retry-after: %d\r\n" % problem.retry_after_s
    if problem.status == HTTPStatus.UNAUTHORIZED:
        headers += b'www-authenticate: Basic realm="heliograph", charset="UTF-8"\r\n'
    return Answer(status=problem.status, body=msgspec.json.encode(body), headers=headers)


def wrong_method(allowed: bytes) -> Answer:
    answer = problem_answer(Problem(405, "wrong_method", SEE_ROUTES))
    return answer._replace(headers=answer.headers + b"allow: %b\r\n" % allowed)
