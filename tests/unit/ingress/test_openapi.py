"""Every answer that the OpenAPI document describes is provoked from the real server, and must fit."""

import math
from unittest.mock import AsyncMock, Mock

import pytest
from jsonschema import Draft202012Validator, ValidationError

from gateway.database import schema
from gateway.ingress import logins
from gateway.ingress.cancelling import Result
from gateway.ingress.http import dialect, framing
from tests.unit.builders import HANDSET, NOW_MS
from tests.unit.ingress.contract import check_answer, validate
from tests.unit.ingress.servers import GOOD, request

STORED_ID, LISTED = "1" * 32, "447700900999"
BODIES = {"/v1/messages": GOOD, "/v1/messages/batch": {"messages": [GOOD, GOOD]}}
BODIES["/v1/opt-outs"] = {"numbers": [LISTED]}
BODIES[USED := "/v1/messages/{id}/used"] = b""


@pytest.fixture
async def document(servers):
    return (await servers.ask(request("GET", "/openapi.json", login=None))).json


async def test_the_documented_answers_are_exactly_the_real_ones(servers, document, monkeypatch):
    operations = [(method.upper(), path) for path, methods in document["paths"].items() for method in methods]
    seen = set()

    def record(method, path, answer):
        check_answer(document, method, path, *answer)
        seen.add((method, path, str(answer.status)))

    async def try_all(id_=STORED_ID, query="", body=None, number=LISTED, **options):
        for method, path in operations:
            sent = body or (BODIES[path] if method == "POST" else b"")
            url = path.format(id=id_, number=number) + query
            record(method, path, await servers.ask(request(method, url, sent, **options)))

    row = {"id": STORED_ID, "customer": "clinic", "source": "Clinic", "destination": HANDSET, "accepted_at": NOW_MS}
    with servers.database.transaction(write=True) as connection:
        connection.execute(schema.messages.insert().values(**row, segments=1, inbound=False))
    await try_all()
    servers.intake.balances.follow({}.get)
    servers.configure(opt_out=True, prepaid=True, prices={"44": "0.07"})
    await try_all(query=f"?to={HANDSET}")
    servers.configure()
    await try_all()
    for result in Result:
        with monkeypatch.context() as patch:
            patch.setattr(servers.cancellations, "cancel", AsyncMock(return_value=result))
            record("DELETE", "/v1/messages/{id}", await servers.ask(request("DELETE", f"/v1/messages/{STORED_ID}")))
    with monkeypatch.context() as patch:  # the stored message has not left
        patch.setattr("gateway.ingress.http.native.report_use", AsyncMock(return_value=True))
        record("POST", USED, await servers.ask(request("POST", USED.format(id=STORED_ID), b"")))
    await try_all(id_="0" * 32, query="?limit=0", body={"unknown": 1}, number="none")
    servers.configure(opt_out=True)
    await try_all(body=b"{not json")
    await try_all(body=bytes(dialect.MAX_BODY_BYTES + 1))
    await try_all(login=None)
    await try_all(transfer_encoding="gzip")
    for method, path in operations:
        record(method, path, await servers.ask(request(method, path, long="a" * framing.MAX_HEAD_BYTES)))
    slow = await servers.connect()
    slow.writer.write(b"G")
    await servers.catch_up()
    await servers.http.close_overdue(math.inf)
    timed_out = await slow.response()  # before its route is known, so it answers all of them
    for method, path in operations:
        record(method, path, timed_out)
    with monkeypatch.context() as patch:
        patch.setattr(logins, "_MAX_WAIT_S", -1)
        for guess in range(4):
            await servers.ask(request("GET", "/v1/messages", login=f"nobody:{guess}"))
        await try_all(login="nobody:wrong")
    with monkeypatch.context() as patch:
        patch.setattr("gateway.ingress.http.connection.log", Mock())  # drawing each traceback would take seconds
        for routes in servers.http.dialects:
            patch.setattr(routes, "handle", lambda *_: 1 / 0)
        await try_all()
    servers.lose_database()
    servers.agent.connected, servers.broken, servers.unready = False, ["broken"], ["unready"]
    await try_all()
    idle = await servers.connect()
    await servers.catch_up()
    for served in list(servers.http.connections):
        served.evict()
    turned_away = await idle.response()  # before any request, so it answers all of them
    for method, path in operations:
        record(method, path, turned_away)

    paths = document["paths"]
    assert seen == {(m, path, status) for m, path in operations for status in paths[path][m.lower()]["responses"]}


async def test_the_schemas_are_valid_and_take_the_requests_that_the_server_takes(servers, document):
    for described in document["components"]["schemas"].values():
        Draft202012Validator.check_schema(described)
    submit = document["paths"]["/v1/messages"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    full = GOOD | {"validity": 60, "class": "bulk", "callback": "https://clinic.example/r", "flash": True}
    full |= {"tlvs": {"0x1400": "1101"}, "transliterate": True}
    validate(document, submit, full)
    assert (await servers.ask(request("POST", "/v1/messages", full))).status == 202
    for bad in ({"validity": 0}, {"class": "urgent"}, {"to": 44}, {"colour": "red"}, {"tlvs": {"a": ""}}):
        with pytest.raises(ValidationError):
            validate(document, submit, GOOD | bad)
        assert (await servers.ask(request("POST", "/v1/messages", GOOD | bad))).status == 422


def test_the_check_fails_for_an_undocumented_status_or_field(document):
    headers, good = {"content-type": "application/json"}, {"id": STORED_ID, "segments": 1, "status": "accepted"}
    check_answer(document, "POST", "/v1/messages", 202, headers, good)
    with pytest.raises(AssertionError, match="not documented"):
        check_answer(document, "POST", "/v1/messages", 200, headers, good)
    with pytest.raises(ValidationError):
        check_answer(document, "POST", "/v1/messages", 202, headers, good | {"cost": 1})
