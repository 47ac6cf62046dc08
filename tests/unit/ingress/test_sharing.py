"""A client that asks for much delays only itself: on the event loop, at a login, and in the store."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from gateway.database import schema
from gateway.ingress import logins, lookups, sharing
from gateway.routing.live import LiveConfig
from gateway.routing.table import Table
from tests.integration.platform import until
from tests.unit.builders import HANDSET, NOW_MS, config, customer
from tests.unit.ingress.servers import GOOD, post, post_batch, request


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(sharing, "monotonic", lambda: clock.now)
    return clock


async def test_a_turn_ends_when_its_time_is_spent_and_then_owners_alternate(clock):
    def work(owner):
        clock.now += sharing.TURN_S * 0.6
        done.append(owner)

    turns, done = sharing.Turns(), []
    for owner in "aaaaaab":
        turns.run(owner, lambda owner=owner: work(owner))
    by_turn = ["".join(done)]
    for _ in range(3):
        done.clear()
        await asyncio.sleep(0)
        by_turn.append("".join(done))
    assert by_turn == ["aa", "ab", "aa", "a"]


async def test_long_jobs_run_a_slice_to_a_turn_and_a_second_owner_does_not_wait_for_the_firsts(clock):
    def job(name):
        for _ in range(4):
            clock.now += sharing.SLICE_S * 2
            yield
        finished.append(name)

    slices, finished, charged = sharing.Slices(), [], []
    assert slices.run("a", iter([None] * 10), charged.append) is None
    rests = [slices.run(name[0], job(name), charged.append) for name in ("a1", "a2", "a3", "b1")]
    jobs = asyncio.gather(*rests)
    while not jobs.done():
        before = clock.now
        await asyncio.sleep(0)
        assert clock.now - before < 3 * sharing.SLICE_S
    assert (finished, len(charged)) == (["a1", "b1", "a2", "a3"], 16)


def test_after_its_burst_an_owner_rests_until_it_is_within_its_share():
    allowance = sharing.Allowance(percent=25, burst_s=1)
    assert [allowance.spend("a", 0.5, 0) for _ in range(4)] == [0, 0, 2, 4]
    assert (allowance.spend("b", 0.5, 0), allowance.spend("a", 100, 0)) == (0, sharing.MAX_REST_S)
    assert allowance.spend("a", 0.5, sharing.MAX_REST_S + 2) == 0


async def test_refusals_and_public_routes_are_answered_later_but_no_message_or_lone_probe_is(servers, monkeypatch):
    def call_later(delay_s, *work):
        rests.append(delay_s == 77)
        return real(0 if delay_s == 77 else delay_s, *work)

    async def is_late(client, sent):
        rests.clear()
        await client.ask(sent)
        return any(rests)

    rests, (own, stranger), probe = [], [await servers.connect() for _ in range(2)], request("GET", "/readyz")
    real = asyncio.get_running_loop().call_later
    monkeypatch.setattr(asyncio.get_running_loop(), "call_later", call_later)
    monkeypatch.setattr(servers.http._shared.unproductive, "spend", lambda *_: 77)
    monkeypatch.setattr("gateway.ingress.http.connection._PROBE_GAP_S", 600)
    assert [await is_late(own, sent) for sent in (post(), post(to="x"), probe, post())] == [False, True, True, False]
    assert [await is_late(stranger, probe) for _ in range(2)] == [False, True]


async def test_a_batch_that_takes_many_slices_is_still_taken_or_refused_whole(servers, monkeypatch):
    monkeypatch.setattr(sharing, "SLICE_S", 0)
    refused = await servers.ask(post_batch(*[{}] * 9, {"to": "+33612345678"}))
    assert (refused.json["detail"][:21], servers.writer.count) == ("messages[9]: No route", 0)
    taken = await servers.ask(post_batch(*({"text": str(number)} for number in range(10))))
    assert (len(taken.json["messages"]), servers.writer.texts) == (10, list("0123456789"))


@pytest.fixture
def gate(monkeypatch):
    """Logins whose hashes are the passwords themselves, and are computed only once `open` is set."""

    def matches(hashed, password):
        gate.hashed.append(hashed)
        return gate.open.wait(10) and hashed.encode() == password

    monkeypatch.setattr(logins, "password_matches", matches)
    monkeypatch.setattr(logins, "hash_password", str)
    monkeypatch.setattr(logins, "_MAX_DELAY_S", 0)
    live = LiveConfig()
    live.adopt(Table(config(*(customer(f"c{number}", password=f"p{number}") for number in range(12)))))
    gate = SimpleNamespace(logins=logins.Logins(live), open=threading.Event(), hashed=[])
    return gate


async def test_nothing_is_hashed_for_an_unknown_name_or_once_the_password_is_known(gate):
    gate.open.set()
    assert (await gate.logins.authenticate("c0", b"p0", "192.0.2.1")).customer.name == "c0"
    tries = [(name, guess) for name in ("c0", "nobody", "") for guess in (b"", b"p1", b"p0\0")]
    assert not any(await asyncio.gather(*(gate.logins.authenticate(*one, "192.0.2.2") for one in tries)))
    assert gate.hashed == ["p0"]


async def test_one_address_can_neither_fill_the_line_for_hashing_nor_stay_ahead_in_it(gate, monkeypatch):
    monkeypatch.setattr(logins, "MAX_CHECKS_OF_ADDRESS", 10)
    # All of a /64 is one client.
    flood = [gate.logins.authenticate(f"c{number}", b"guess", f"2001:db8::{number + 1}") for number in range(11)]
    tries = asyncio.gather(*flood, gate.logins.authenticate("c11", b"p11", "192.0.2.1"), return_exceptions=True)
    await until(lambda: len(gate.hashed) == 2)
    gate.open.set()
    *guesses, refused, honest = await tries
    assert (set(guesses), type(refused), honest.customer.name) == ({None}, logins.TooManyLogins, "c11")
    assert gate.hashed.index("p11") <= 3


async def test_a_guess_counts_though_its_sender_hangs_up(gate):
    tries = [asyncio.create_task(gate.logins.authenticate("c0", bytes([n]), "192.0.2.1")) for n in range(5)]
    await until(lambda: gate.hashed)
    for one in tries:
        one.cancel()
    gate.open.set()
    await until(lambda: not gate.logins._checks)
    assert len(gate.logins._penalties._records["192.0.2.1", "c0"].guesses) == 5


async def test_one_customers_look_ups_leave_threads_for_anothers(servers, monkeypatch):
    def look_up(*_, owner):
        return owner.name if owner.name == "bank" or release.wait(10) else None

    release = threading.Event()
    monkeypatch.setattr(lookups, "look_up", look_up)
    monkeypatch.setattr(lookups, "MAX_WAITING", 50)
    flood = asyncio.gather(*(servers.lookups.look_up("clinic", "0") for _ in range(50)))
    assert await servers.lookups.look_up("bank", "0") == "bank"
    assert (await servers.ask(request("GET", "/v1/messages/0"))).json["code"] == "too_many_lookups"
    release.set()
    assert set(await flood) == {"clinic"}


def remake(servers):
    servers.live.adopt(Table(servers.live.config.model_copy(update={"generations": {"clinic": 1}})))


async def test_a_remade_customer_has_none_of_the_removed_ones_messages_or_keys(servers):
    async def seen():
        found = await client.ask(request("GET", f"/v1/messages/{row['id']}"))
        keyed = await client.ask(request("POST", "/v1/messages", GOOD, idempotency_key="order-1"))
        return found.status, len((await client.ask(request("GET", "/v1/messages"))).json["messages"]), keyed.json["id"]

    row = {"id": "1" * 32, "customer": "clinic", "source": "Clinic", "destination": HANDSET, "accepted_at": NOW_MS}
    with servers.database.transaction(write=True) as connection:
        connection.execute(schema.messages.insert().values(**row, segments=1, inbound=False))
    client = await servers.connect()
    before = await seen()
    remake(servers)
    after = await seen()
    assert (before[:2], after[:2], before[2] != after[2]) == ((200, 1), (404, 0), True)


async def test_a_login_does_not_pass_to_a_customer_that_is_remade_while_the_body_comes(servers):
    client = await servers.connect()
    await client.ask(post())
    client.writer.write(post()[:-1])
    await servers.catch_up()
    remake(servers)
    assert ((await client.ask(post()[-1:])).status, servers.writer.count) == (401, 1)
