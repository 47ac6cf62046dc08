import pytest

from gateway.ingress.http import opt_outs
from gateway.model.opt_outs import EMPTY, OPERATORS_LIST, OptOut
from tests.unit.builders import HANDSET, NOW_MS
from tests.unit.ingress.servers import post, request

FRENCH, ENTRY = "33612345678", OptOut(at=NOW_MS, origin="operator")


@pytest.fixture
def ask(servers):
    servers.configure(opt_out=True, country="GB", max_opt_outs=3)
    return lambda method, path="", *body, **headers: servers.ask(
        request(method, f"/v1/opt-outs{path}", *body, **headers)
    )


async def test_a_number_that_is_added_is_refused_until_it_is_removed(servers, ask):
    assert (await ask("POST", "", {"numbers": ["07700 900123", f"+{HANDSET}"]})).json == {"added": 1, "total": 1}
    assert (await servers.ask(post())).json["code"] == "opted_out"
    found = (await ask("GET", f"/%2B{HANDSET}")).json
    assert (found["number"], found["origin"], found["list"]) == (f"+{HANDSET}", "customer", "own")
    assert [(await ask("DELETE", "/07700900123")).status for _ in range(2)] == [200, 404]
    assert (await servers.ask(post())).status == 202


async def test_a_list_is_imported_and_exported_as_csv_and_read_in_pages(ask):
    file = f"Name;Mobile;Since\r\nAnn;07700 900123;2024-05-01\r\nBo;+{FRENCH};2024-05-02\r\n".encode()
    assert (await ask("POST", "", file, content_type="text/csv")).json["added"] == 2
    assert (await ask("GET", ".csv")).body.decode().splitlines() == [
        "number,since,origin",
        f"+{FRENCH},2024-05-02T00:00:00Z,customer",
        f"+{HANDSET},2024-05-01T00:00:00Z,customer",
    ]
    first = (await ask("GET", "?limit=1")).json
    last = (await ask("GET", f"?limit=1&cursor={first['next']}")).json
    assert [one["number"] for page in (first, last) for one in page["opt_outs"]] == [f"+{FRENCH}", f"+{HANDSET}"]
    assert (last["total"], last["next"]) == (2, None)


async def test_a_customer_sees_no_other_list_and_cannot_change_the_operators(servers, ask):
    lists = {"bank": EMPTY.changed([(FRENCH, ENTRY)]), OPERATORS_LIST: EMPTY.changed([(HANDSET, ENTRY)])}
    servers.live.opt_outs.adopt(lists)
    assert (await ask("GET")).json["opt_outs"] == []
    assert [(await ask(method, f"/{FRENCH}")).status for method in ("GET", "DELETE")] == [404, 404]
    assert (await ask("DELETE", f"/{HANDSET}")).status == 404
    assert (await ask("GET", f"/{HANDSET}")).json["list"] == "operator"


async def test_a_request_with_a_fault_changes_nothing_and_says_why(servers, ask):
    bad = await ask("POST", "", {"numbers": [HANDSET, "call me"]})
    bad_row = await ask("POST", "", f"{HANDSET}\n4.4771E+11".encode(), content_type="text/csv")
    too_many = await ask("POST", "", {"numbers": [f"+3361234567{n}" for n in range(4)]})
    assert ("numbers[1]" in bad.json["detail"], "line 2" in bad_row.json["detail"]) == (True, True)
    assert too_many.json["code"] == "list_full"
    assert (await ask("PUT", f"/{HANDSET}")).headers["allow"] == "GET, DELETE"
    servers.configure()
    assert (await ask("POST", "", {"numbers": [HANDSET]})).json["code"] == "opt_out_off"
    assert servers.live.opt_outs.count == 0


async def test_exports_and_removals_are_bounded(ask, monkeypatch):
    monkeypatch.setattr(opt_outs, "MAX_EXPORTED", 1)
    monkeypatch.setattr(opt_outs, "MAX_REMOVALS_A_DAY", 1)
    await ask("POST", "", {"numbers": [HANDSET, FRENCH]})
    assert (await ask("GET", ".csv")).json["code"] == "list_too_long"
    assert [(await ask("DELETE", f"/{number}")).status for number in (HANDSET, FRENCH)] == [200, 429]
