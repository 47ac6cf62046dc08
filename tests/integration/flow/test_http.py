import asyncio

from gateway.runtime.settings import split_address
from gateway.simulator.habits import Reaction
from tests.integration.platform import until
from tests.integration.scene import HANDSET, accepted, texts
from tests.unit.ingress.contract import check_answer
from tests.unit.ingress.servers import GOOD, Connection, request


async def test_a_lookup_straight_after_202_finds_the_message_on_any_node(scene):
    async def found_at_node_2():
        status = (await scene.http("GET", f"/v1/messages/{answer.body['id']}", node=2)).status
        assert status in (200, 503), "tracking may be behind, but it must not deny the message"
        return status == 200

    smsc = await scene.start()
    for _ in range(10):
        answer = await scene.post("Привет " * 11, to="+44 (0)7700 900-123")
        assert (answer.status, answer.body["segments"], answer.body["status"]) == (202, 2, "accepted")
        await until(found_at_node_2)
    found = await scene.status(answer.body["id"])
    events = ["accepted", "submitted", "submitted", "receipt", "receipt", "delivered"]
    assert sorted(step["event"] for step in found["timeline"]) == sorted(events)
    assert {(m.destination, m.data_coding) for m in accepted(smsc)} == {(HANDSET, 8)}


async def test_an_idempotency_key_holds_across_nodes_and_the_first_body_wins(scene):
    smsc = await scene.start()
    key = {"Idempotency-Key": "order-1"}
    ids = {await scene.send(text, node=node, headers=key) for text, node in (("first", 1), ("first", 2), ("other", 2))}
    assert len(ids) == 1
    assert (await scene.status(ids.pop()))["text"] == "first"
    await scene.status(await scene.send("last", headers={"Idempotency-Key": "order-2"}))
    assert texts(smsc) == ["first", "last"]


async def test_a_customer_pages_through_its_own_messages_only(scene):
    await scene.start()
    await scene.apply(scene.customer(name=f"{scene.name}-other", numbers=[]))
    ids = await scene.send_many([f"message {number}" for number in range(7)])
    for id_ in ids:
        await scene.status(id_)
    seen, query = [], {"limit": 3, "number": f"+{HANDSET}", "status": "delivered"}
    while query.get("cursor", "start"):
        page = (await scene.http("GET", "/v1/messages", params=query)).body
        seen, query["cursor"] = seen + [message["id"] for message in page["messages"]], page["next"]
    assert seen == ids[::-1]

    other = f"{scene.name}-other:{scene.password}"
    assert (await scene.http("GET", "/v1/messages", login=other)).body["messages"] == []
    assert (await scene.http("GET", f"/v1/messages/{ids[0]}", login=other)).status == 404


async def test_each_refusal_is_a_problem_that_names_its_cause_and_stores_nothing(scene):
    smsc = await scene.smsc()
    await scene.apply(scene.customer(max_segments=5), scene.provider(smsc), scene.route(smsc, prefix="44"))
    good = {"from": "Clinic", "to": HANDSET, "text": "good"}

    def post(path="", **options):
        return scene.http("POST", f"/v1/messages{path}", **options)

    refusals = [
        (await post(json=good, login=f"{scene.name}:wrong"), 401, "password"),
        (await post(data=b"{not json"), 400, "JSON"),
        (await post(json={"to": HANDSET, "text": "a"}), 422, "from"),
        (await scene.post(to="07700 900123"), 422, "country code"),
        (await scene.post(to="+33 6 12 34 56 78"), 422, "No route"),
        (await scene.post("a" * 1000), 422, "limit is 5"),
        (await scene.post(callback="http://127.0.0.1:1/"), 422, "loopback"),
        (await post("/batch", json={"messages": [good, good | {"to": "x"}]}), 422, "messages[1]"),
        (await post("/batch", json={"messages": [good] * 1001}), 422, "1000"),
        (await scene.post("a" * 1_000_001), 413, "1000000"),
        (await scene.http("GET", "/v1/messages?status=lost"), 422, "delivered"),
        (await scene.http("GET", "/v1/messages/" + "0" * 32), 404, "no message"),
        (await scene.http("DELETE", "/v1/messages"), 405, "openapi"),
    ]
    for answer, status, cause in refusals:
        assert (answer.status, answer.headers["content-type"]) == (status, "application/problem+json")
        assert cause in answer.body["detail"]
    await scene.status(await scene.send("the only one"))
    assert texts(smsc) == ["the only one"]


async def test_beyond_its_rate_a_customer_is_told_when_to_try_again(scene):
    await scene.start(customer={"rate": 1})
    await scene.send("a" * 1500)
    answer = await scene.post()
    assert (answer.status, answer.body["code"]) == (429, "rate_exceeded")
    assert 1 <= int(answer.headers["retry-after"]) <= 10


async def test_the_operators_routes_need_no_login_and_hold_no_text(scene):
    smsc = await scene.start()
    await scene.status(await scene.send("a private matter"))
    for path in ("/healthz", "/readyz"):
        assert (await scene.http("GET", path, login=":")).status == 200
    assert "/v1/messages/{id}" in (await scene.http("GET", "/openapi.json", login=":")).body["paths"]
    pages = "".join([(await scene.http("GET", "/metrics", node=node, login=":")).body for node in (1, 2)])
    assert f'heliograph_submits_total{{provider="{smsc.name}"}} 1.0' in pages
    assert f'heliograph_accepted_total{{customer="{scene.name}",protocol="http"}} 1.0' in pages
    assert not any(secret in pages + scene.platform.logs() for secret in ("private matter", scene.password))


async def test_messages_with_a_history_fit_the_openapi_document(scene):
    smsc = await scene.start()
    smsc.script = lambda submit: Reaction(receipts=("UNDELIV",)) if submit.message.data == b"fails" else None
    ids = await scene.send_many(["arrives", "fails"])
    assert [(await scene.status(id_))["status"] for id_ in ids] == ["delivered", "undelivered"]
    document = (await scene.http("GET", "/openapi.json")).body
    urls = [("/v1/messages/{id}", f"/v1/messages/{id_}") for id_ in ids] + [("/v1/messages", "/v1/messages?limit=1")]
    for path, url in urls:
        answer = await scene.http("GET", url)
        assert answer.status == 200
        check_answer(document, "GET", path, answer.status, answer.headers, answer.body)


async def test_pipelined_requests_are_answered_in_order_and_garbage_ends_the_connection(scene):
    smsc, login = await scene.start(), f"{scene.name}:{scene.password}"
    sent = [
        request("POST", "/v1/messages", GOOD | {"text": "first"}, login),
        request("GET", "/nowhere"),
        request("POST", "/v1/messages", GOOD | {"to": "x"}, login),
        request("POST", "/v1/messages/batch", {"messages": [GOOD | {"text": "second"}]}, login),
        request("GET", "/healthz"),
        b"\0garbage",
    ]
    address = split_address(scene.platform.url("").removeprefix("http://"))
    connection = Connection(*await asyncio.open_connection(*address))
    connection.writer.write(b"".join(sent))
    assert [(await connection.response()).status for _ in sent] == [202, 404, 422, 202, 200, 400]
    assert await connection.reader.read() == b""
    connection.writer.close()
    await until(lambda: sorted(texts(smsc)) == ["first", "second"])
