"""Early refusals for credit, prices and caps, and the routes for a balance and a price."""

import pytest
from pydantic import ValidationError

from gateway.billing.balances import account_name
from gateway.billing.records import Account, Purse
from gateway.database import schema
from gateway.model.ids import keyed_id
from gateway.model.money import parse_amount
from gateway.model.records import decode_message, encode
from gateway.smpp.codec import ShortMessage
from gateway.smpp.constants import Status
from tests.unit.builders import HANDSET, NOW_MS, customer
from tests.unit.ingress.servers import GOOD, post, post_batch, request

PRICED = {"prices": {"447": "0.07"}, "currency": "EUR"}


@pytest.fixture
def publish(servers, monkeypatch):
    """Stores a checkpoint with a balance. The customer is prepaid, and it is noon."""

    def store(balance):
        account = Account(at=NOW_MS, purses={"EUR": Purse(topped_up=parse_amount(balance))})
        stored[account_name("customer-accounts", servers.live.config, "clinic")] = encode(account)

    for module in ("http.native", "intake", "smpp_server"):
        monkeypatch.setattr(f"gateway.ingress.{module}.wall_ms", lambda: NOW_MS)
    stored = {}
    servers.configure(prepaid=True, **PRICED)
    servers.intake.balances.follow(stored.get)
    return store


async def statuses(servers, *requests):
    return [(await servers.ask(one)).status for one in requests]


async def test_a_node_counts_what_it_accepted_until_the_next_checkpoint(servers, publish):
    publish("0.15")
    assert await statuses(servers, post(), post()) == [202, 202]
    refusal = (await servers.ask(post())).json
    assert (refusal["status"], refusal["code"]) == (402, "no_credit")
    assert "costs 0.07 EUR, and 0.01 EUR of credit is left" in refusal["detail"]
    assert (await (await servers.bind()).submit(ShortMessage("Clinic", HANDSET, b"hi")))[0] == Status.SUBMIT_FAILED
    publish("0.07")
    assert await statuses(servers, post(), post()) == [202, 402]
    topic, _, value, _ = servers.writer.writes[0][0]
    assert (topic, decode_message(value).charge.price) == ("customer-accounts", 7_000_000)


async def test_a_batch_is_paid_for_whole_or_refused_whole(servers, publish):
    publish("0.21")
    assert await statuses(servers, post_batch({}, {}, {}, {}), post_batch({}, {"text": "a" * 200})) == [402, 202]
    assert servers.writer.count == 2


@pytest.mark.parametrize("batch", [False, True])
async def test_a_retry_is_not_refused_for_the_credit_that_its_first_try_spent(servers, publish, batch):
    path, body = ("/v1/messages/batch", {"messages": [GOOD]}) if batch else ("/v1/messages", GOOD)
    retry, other = (request("POST", path, body, idempotency_key=key) for key in ("order-1", "order-2"))
    publish("0.07")
    assert await statuses(servers, retry, retry) == [202, 202]
    publish("0")
    row = {"customer": "clinic", "source": "Clinic", "destination": HANDSET, "accepted_at": NOW_MS, "segments": 1}
    id_ = keyed_id("clinic", b"order-1", 0 if batch else None)
    with servers.database.transaction(write=True) as connection:
        connection.execute(schema.messages.insert().values(**row, id=id_, inbound=False))
    assert await statuses(servers, retry, other) == [202, 402]
    assert servers.writer.count == 2


@pytest.mark.parametrize("keys", [PRICED, {"prepaid": True}, {"daily_cap": {"money": "5"}}])
async def test_a_destination_without_a_price_is_refused_where_money_matters(servers, keys):
    servers.configure(**keys)
    assert (await servers.ask(post(to="442079460000"))).json["code"] == "no_price"


async def test_a_cap_by_country_counts_every_spelling_of_a_number(servers, publish):
    servers.configure(country="GB", daily_cap_by_country={"gb": {"messages": 1}, "Other": {"messages": 0}})
    bind = await servers.bind()
    assert (await bind.submit(ShortMessage("Clinic", "447400123456", b"hi")))[0] == Status.OK
    for to, country in (("07400 123456", "GB"), ("+44 7797 712345", "JE")):
        answer = await servers.ask(post(to=to))
        assert (answer.status, answer.json["code"], answer.headers["retry-after"]) == (429, "daily_cap", "43200")
        assert f"to {country} is reached" in answer.json["detail"]


async def test_a_customer_asks_for_its_balance_and_a_price(servers, publish):
    servers.configure(credit_limit="10", daily_cap={"messages": 5}, **PRICED)
    publish("2.30")
    await servers.ask(post())
    assert (await servers.ask(request("GET", "/v1/balance"))).json == {
        "balance": "2.23", "available": "12.23", "currency": "EUR",
        "today": {"messages": 1, "money": "0.07", "messages_left": 4, "money_left": None},
    }  # fmt: skip
    price = await servers.ask(request("GET", f"/v1/price?to=+{HANDSET}&text={'%D0%AF' * 71}"))
    assert price.json == {"to": HANDSET, "price": "0.07", "segments": 2, "total": "0.14", "currency": "EUR"}
    for query, code in (
        ("to=442079460000", "no_price"),
        ("to=x", "invalid_destination"),
        ("text=%FF", "invalid_request"),
    ):
        assert (await servers.ask(request("GET", f"/v1/price?{query}"))).json["code"] == code


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"prepaid": True, "credit_limit": 5}, "leave out prepaid or credit_limit"),
        ({"credit_limit": "-1"}, "greater than or equal to 0"),
        ({"credit_limit": "0.000000001"}, "more than 8 decimals"),
        ({"low_balance": 5}, "add a webhook"),
        ({"daily_cap": {}}, "messages, money or both"),
        ({"daily_cap_by_country": {"Narnia": {"messages": 1}}}, "neither a two-letter country code"),
    ],
)
def test_keys_that_make_no_sense_are_refused_with_the_cause(keys, cause):
    with pytest.raises(ValidationError, match=cause):
        customer(**keys)
