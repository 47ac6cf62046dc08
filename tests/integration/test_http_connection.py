"""A connection to an HTTP provider under the real runner, on loopback, with Kafka in memory."""

import asyncio
import contextlib
import json
import math
import socket
from functools import partial

import pytest

from gateway.cluster.outages import parse_outage
from gateway.cluster.signals import Unit, UnitState
from gateway.model.config import Provider
from gateway.model.errors import OperatorError
from gateway.model.records import Ended, Submitted, decode_events, encode
from gateway.model.traces import TraceRequest
from gateway.operations.http_providers import try_http_provider
from gateway.providers import connection
from gateway.providers.http import client
from gateway.providers.http.incoming import Callback
from gateway.providers.http.kinds import api_of
from gateway.providers.inbound import Inbound
from gateway.providers.protocols import new_transport
from gateway.providers.transport import Reply
from gateway.routing.live import LiveConfig
from gateway.routing.table import Table
from gateway.runtime import taps
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.settings import Settings
from gateway.simulator.habits import Habits
from gateway.simulator.http_apis import APIS
from gateway.simulator.http_smsc import HttpSmsc
from tests.integration.certificates import make_certificate, server_context
from tests.unit.builders import HOUR_MS, config, customer, message, provider, route
from tests.unit.providers.http.entries import VAULT, entry, stored
from tests.unit.queues.memory import MemoryKafka
from tests.unit.queues.nodes import Node, assignment, end, until

HANG_UP, SILENCE = b"", None


def answer(status=200, headers="", body='{"messages": [{"id": "a1"}]}'):
    return f"HTTP/1.1 {status} X\r\ncontent-length: {len(body)}\r\n{headers}\r\n{body}".encode()


class Vendor:
    """A provider that answers each message from `script`, and then with `usual`. Its node runs one connection to it."""

    def __init__(self, *script, **keys):
        self.script, self.usual, self.probe = list(script), answer(), answer(405, body="")
        self.texts, self.times, self.sockets = [], [], set()
        self.kafka, self.live, self.assignment = MemoryKafka(), LiveConfig(), assignment("provider")
        self.assignment.grant.unit = Unit("provider", "acme")
        self._keys = keys

    async def __aenter__(self):
        self.server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = self.server.sockets[0].getsockname()[1]
        self.entry = entry("http", **{"url": f"http://127.0.0.1:{self.port}/send"} | self._keys)
        entries = stored(self.entry), provider("spare"), customer(), route(providers=["acme", "spare"])
        self.live.adopt(
            Table(config(*entries, format=2, queue_partitions={"acme": 1, "spare": 1}, hashed_partitions=1))
        )
        node = Node(self.kafka)
        providers = connection.Providers(
            storage=node.storage,
            readers=dict.fromkeys(("priority", "normal", "bulk"), node.reader),
            live=self.live,
            inbound=Inbound(Settings(), self.kafka.topics, self.live),
            new_transport=partial(new_transport, VAULT),
            open_slots=lambda name: [0] if name == "spare" else [],
        )
        self._running = asyncio.create_task(providers.run(self.assignment))
        return self

    async def __aexit__(self, *_):
        self.server.close()
        for writer in list(self.sockets):
            writer.close()
        end(self.assignment)
        await self._running

    def send(self, *texts, **fields):
        times = {"accepted_at": wall_ms(), "expires_at": wall_ms() + HOUR_MS}
        queue = self.kafka.topics.provider("acme", "normal")
        sent = [
            message(f"m{n}", t.encode(), destination=f"4477009001{n:02}", **times | fields) for n, t in enumerate(texts)
        ]
        self.kafka.write([(queue, 0, encode(m), None) for m in sent], lambda _: None)

    def events(self, kind):
        records = self.kafka.logs[self.kafka.topics.events, 0]
        return [event for value, _ in records for event in decode_events(value).events if isinstance(event, kind)]

    @property
    def moved(self):
        return len(self.kafka.logs[self.kafka.topics.provider("spare", "normal"), 0])

    async def up(self):
        await until(lambda: self.assignment.grant.status.state.is_up)

    async def down(self, cause=""):
        def found():
            status = self.assignment.grant.status
            return status.state is UnitState.DOWN and cause in status.reason and parse_outage(status.reason)

        return await until(found)

    async def _serve(self, reader, writer):
        self.sockets.add(writer)
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                said = self.probe
                if head.startswith(b"POST"):
                    length = int(head.lower().partition(b"content-length:")[2].split()[0])
                    self.texts.append(json.loads(await reader.readexactly(length))["text"])
                    self.times.append(monotonic())
                    said = self.script.pop(0) if self.script else self.usual
                if said == HANG_UP:
                    break
                writer.write(said or b"")
        self.sockets.discard(writer)
        writer.close()


async def test_one_call_is_recorded_as_each_of_its_segments_and_no_socket_stays_open(monkeypatch):
    monkeypatch.setattr(client, "IDLE_S", 0.01)
    async with Vendor() as vendor:
        vendor.send("a" * 307)
        events = await until(lambda: vendor.events(Submitted))
        await until(lambda: not vendor.sockets)
    assert vendor.texts == ["a" * 307]
    assert [(e.provider_id, e.segment, e.segments, e.decisive) for e in events] == [("a1", n, 3, 0) for n in range(3)]


async def test_segments_count_against_the_rate():
    async with Vendor(rate=100) as vendor:
        vendor.send("a" * 1530, "b" * 1530, "c" * 1530)
        await until(lambda: len(vendor.times) == 3)
    assert vendor.times[-1] - vendor.times[0] > 0.05


async def test_calls_that_waited_for_their_sockets_together_still_keep_to_the_rate(monkeypatch):
    async def connect_when_many_wait(self):
        waiting.append(self)
        await until(lambda: len(waiting) >= 30)
        return await connect(self)

    connect, waiting = client.Client._connect, []
    async with Vendor(rate=25, window=50) as vendor:
        await vendor.up()
        monkeypatch.setattr(client.Client, "_connect", connect_when_many_wait)
        vendor.send(*map(str, range(30)))
        await until(lambda: len(vendor.events(Submitted)) == 30)
    assert len(vendor.texts) == 30
    assert vendor.times[25] - vendor.times[0] > 0.5


async def test_tls_is_checked_and_a_failed_check_is_named(tmp_path):
    certificate, key = make_certificate(tmp_path)
    smsc = await HttpSmsc("jasmin").start(tls=server_context(certificate, key))
    async with Vendor(url=smsc.url) as vendor:
        await vendor.down("TLS failed: the certificate is self-signed")
    async with Vendor(url=smsc.url.replace("https", "http")) as vendor:
        await vendor.down("was reached, but")
    trusting = Provider(name="acme", tls_ca_file=str(certificate), **smsc.entry("http://127.0.0.1:1"), receipts="none")
    await asyncio.to_thread(try_http_provider, trusting, VAULT, message(), print)
    await smsc.close()
    assert [submit.message.data for submit in smsc.submits] == [b"Heliograph test message"]


@pytest.mark.parametrize("kind", APIS)
async def test_each_kind_of_the_simulator_is_understood(kind):
    async def call(outcall):
        path, _, query = outcall.url.partition("?")
        callback = Callback(path.rpartition("/")[2], query.encode(), outcall.body)
        assert made.is_signed(callback, outcall.headers.get("X-Twilio-Signature", "").encode())
        got.extend(made.read_callback(callback, wall_ms()))
        return True

    got, smsc = [], await HttpSmsc(kind, Habits(password="right", echo=True)).start()
    made = api_of(stored(Provider(name="acme", **smsc.entry("http://127.0.0.1:1"))), VAULT)
    smsc.call, smsc.reply_url = call, made.reply_address()
    await asyncio.to_thread(try_http_provider, made.provider, VAULT, message(), print)
    await until(lambda: len(got) == 2)
    wrong = made.provider.model_copy(update={"password": "wrong"})
    with pytest.raises(OperatorError, match="check username and password"):
        await asyncio.to_thread(try_http_provider, wrong, VAULT, message(), print)
    await smsc.close()
    assert {a.message.body if isinstance(a, Reply) else a.status for a in got} == {
        "delivered",
        b"Heliograph test message",
    }


async def test_nothing_is_sent_before_retry_after_has_passed():
    async with Vendor(answer(429, "retry-after: 0.25\r\n"), window=1) as vendor:
        vendor.send("first", "second")
        await until(lambda: len(vendor.events(Submitted)) == 2)
    assert sorted(vendor.texts) == ["first", "first", "second"]
    assert vendor.times[1] - vendor.times[0] >= 0.25


async def test_a_long_retry_after_counts_as_down_so_that_messages_fail_over():
    async with Vendor(answer(503, "retry-after: 600\r\n"), failover_seconds=0.01) as vendor:
        vendor.send("hello")
        outage = await vendor.down("asked us to wait 600 s")
        await until(lambda: vendor.moved)
    assert outage.next_try > outage.since


@pytest.mark.parametrize("silence", [HANG_UP, SILENCE, answer(504), answer(body="<html>"), b"SSH-2.0\r\n"])
@pytest.mark.parametrize("policy", ["resend", "unknown"])
async def test_a_request_that_left_and_got_no_answer_follows_unanswered(silence, policy):
    async with Vendor(silence, unanswered=policy) as vendor:
        await vendor.up()
        if silence is SILENCE:  # only now, so that connecting has its usual time
            vendor.live.config.providers["acme"].__dict__["response_seconds"] = 0.05
        vendor.send("hello")
        await until(lambda: len(vendor.texts) == 2 if policy == "resend" else vendor.events(Ended))
    if policy == "unknown":
        assert ([(e.status, e.error) for e in vendor.events(Ended)], vendor.texts) == (
            [("unknown", "no_answer")],
            ["hello"],
        )


async def test_a_failure_to_connect_has_sent_nothing_and_is_named_until_the_provider_is_back():
    async with Vendor(unanswered="unknown") as vendor:
        await vendor.up()
        vendor.server.close()
        vendor.send("hello")
        assert (await vendor.down("connection refused")).since
        vendor.server = await asyncio.start_server(vendor._serve, "127.0.0.1", vendor.port)
        await until(lambda: vendor.events(Submitted))
    assert (vendor.texts, vendor.events(Ended)) == (["hello"], [])


async def test_a_run_of_failures_counts_as_down_until_a_probe_passes():
    async with Vendor(max_tries=2) as vendor:
        await vendor.up()
        vendor.usual = vendor.probe = answer(500, body="")
        vendor.send(*"abcdef")
        first = await vendor.down("in a row failed: HTTP 500")
        sent = len(vendor.texts)
        assert ((await vendor.down("it answers HTTP 500")).since, len(vendor.texts)) == (first.since, sent)
        vendor.usual, vendor.probe = answer(), answer(405, body="")
        await until(lambda: len(vendor.events(Submitted)) == 6)
    assert vendor.events(Ended) == []


async def test_a_refused_login_ends_no_message():
    async with Vendor(answer(401), max_tries=1) as vendor:
        vendor.send("hello")
        await vendor.down("the login was refused with HTTP 401")
        await until(lambda: vendor.events(Submitted))
    assert (vendor.moved, vendor.events(Ended)) == (0, [])


@pytest.mark.parametrize(("script", "fields"), [([answer(422)], {}), ([], {"message_class": 0})])
async def test_what_is_refused_or_cannot_be_carried_fails_over(script, fields):
    async with Vendor(*script) as vendor:
        vendor.send("hello", **fields)
        await until(lambda: vendor.moved)
    assert len(vendor.texts) == len(script)


async def test_no_request_leaves_if_the_lease_ran_out_while_connecting(monkeypatch):
    async def connect_and_lose_the_lease(self):
        connected = await connect(self)
        vendor.assignment.grant.member.lease_until = -math.inf
        sockets.append(connected)
        return connected

    connect, sockets = client.Client._connect, []
    async with Vendor() as vendor:
        await vendor.up()
        monkeypatch.setattr(client.Client, "_connect", connect_and_lose_the_lease)
        vendor.send("hello")
        await until(lambda: sockets)
    assert [socket.requests for socket in sockets] == [0]


async def test_a_trace_gets_each_call_without_its_secrets(monkeypatch):
    tap = taps.Tap(TraceRequest(id="t", peer=taps.Peer("provider", "acme"), keep_text=True, max_bytes=10**6))
    monkeypatch.setitem(taps.ACTIVE, tap.request.peer, [tap])
    async with Vendor(
        headers={"X-K": "hush"}, parameters={"p": "{password}", "q": "hush-4711", "c": "{receipt_url}"}
    ) as vendor:
        vendor.send("hello")
        await until(lambda: vendor.events(Submitted))
    seen = b"".join(frame.data for frame in tap.take()[0]).decode()
    assert [word in seen for word in ("HEAD /send", "POST /send", "hello", "a1")] == [True] * 4
    assert [word in seen for word in ("hush", "s3cret", VAULT.callback_token(vendor.entry))] == [False] * 3


async def test_a_trace_shows_a_probe_that_cannot_connect(monkeypatch):
    tap = taps.Tap(TraceRequest(id="t", peer=taps.Peer("provider", "acme"), keep_text=False, max_bytes=10**6))
    monkeypatch.setitem(taps.ACTIVE, tap.request.peer, [tap])
    async with Vendor() as vendor:
        vendor.server.close()
        await vendor.down()
    assert "connection refused" in tap.take()[0][1].note


async def test_onboardings_trial_probes_sends_and_names_what_is_wrong():
    async with Vendor(answer(), answer(422, body='{"error": {"code": "bad_sender"}}')) as vendor:
        said = []
        trial = partial(asyncio.to_thread, try_http_provider, vendor.entry, VAULT, message(), said.append)
        await trial()
        with pytest.raises(OperatorError, match=r"not accepted: HTTP 422 .*bad_sender"):
            await trial()
    assert "accepted as a1" in said[1]
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed = entry("twilio", url=f"http://127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(OperatorError, match="connection refused"):
            await asyncio.to_thread(try_http_provider, closed, VAULT, None, said.append)
