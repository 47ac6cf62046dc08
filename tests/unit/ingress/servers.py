"""The real SMPP and HTTP servers on loopback sockets, in front of a Kafka writer that the test controls."""

import asyncio
import base64
import functools
import json
from types import SimpleNamespace
from typing import NamedTuple

from gateway.database.engine import Database
from gateway.ingress.cancelling import Cancellations
from gateway.ingress.http.accounts import AccountApi
from gateway.ingress.http.gatherer import Gatherer
from gateway.ingress.http.native import NativeApi
from gateway.ingress.http.operators import OperatorRoutes
from gateway.ingress.http.opt_outs import OptOutApi
from gateway.ingress.http.server import HttpServer
from gateway.ingress.intake import Intake
from gateway.ingress.logins import Logins
from gateway.ingress.lookups import Lookups
from gateway.ingress.smpp_server import SmppServer
from gateway.kafka.topics import Topics
from gateway.kafka.writer import Batch
from gateway.model.last_check import LastCheck
from gateway.model.records import decode_message
from gateway.registry.secrets import hash_password
from gateway.routing.live import LiveConfig
from gateway.routing.table import Table
from gateway.runtime.settings import Settings
from gateway.scheduling.stops import Stops
from gateway.simulator.esme import Esme
from tests.unit.builders import HANDSET, config, customer, provider, route
from tests.unit.replies.lists import MemoryLists

GOOD = {"from": "Clinic", "to": HANDSET, "text": "hello"}
_hashed = functools.cache(hash_password)


class ControlledWriter:
    """Confirms each write in the next turn of the loop, or keeps it in `held` while `holding` is set.

    A record whose value holds the word "unconfirmed" is reported as failed.
    """

    def __init__(self):
        self.holding, self.held, self.writes = False, [], []

    def write(self, records, done):
        self.writes.append(records)
        self.held.append(Batch(records, done))
        if not self.holding:
            self.release()

    def release(self):
        self.holding, held, self.held = False, self.held, []
        for batch in held:
            batch.failed = {value for _, _, value, _ in batch.records if b"unconfirmed" in value}
            asyncio.get_running_loop().call_soon(batch.done, batch)

    @property
    def count(self):
        return sum(map(len, self.writes))

    @property
    def texts(self):
        return [decode_message(value).body.decode() for records in self.writes for _, _, value, _ in records]


class Response(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def request(method, url, body=b"", login="clinic:secret", **headers):
    """The bytes of one HTTP request. A body that is not bytes is sent as JSON."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers["content_length"] = len(body)
    if login:
        headers["authorization"] = "Basic " + base64.b64encode(login.encode()).decode()
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"{method} {url} HTTP/1.1\r\n{lines}\r\n".encode() + body


def post(**fields):
    return request("POST", "/v1/messages", GOOD | fields)


def post_batch(*messages):
    return request("POST", "/v1/messages/batch", {"messages": [GOOD | fields for fields in messages]})


class Connection:
    """A client's socket, on which a test writes whatever bytes it likes."""

    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    async def response(self, *, to_head=False):
        status_line, *lines = (await self.reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines)
        body = await self.reader.readexactly(0 if to_head else int(headers["content-length"]))
        return Response(status=int(status_line.split()[1]), headers=headers, body=body)

    async def ask(self, data):
        self.writer.write(data)
        return await self.response()


class Servers:
    """One node's ingress, alone in its cluster. The customer `clinic` has the password `secret`, and +44 a route."""

    def __init__(self, folder):
        self.writer, self.live, topics = ControlledWriter(), LiveConfig(), Topics()
        self.agent = SimpleNamespace(connected=True, announce=lambda: None, others=list, exchange=_at_once)
        self.broken, self.unready = [], []
        self.database = Database(f"sqlite:///{folder}/heliograph.db")
        kafka = SimpleNamespace(topics=topics, end_offsets=lambda partitions, _: dict.fromkeys(partitions, 0))
        self.intake = Intake(self.live, Settings(home=folder), topics, self.agent, self.writer)
        logins, self.lookups = Logins(self.live), Lookups(self.database, kafka, self.live)
        self.stops = Stops(LastCheck(), self.live)
        self.cancellations = Cancellations(self.lookups, self.agent, self.live, self.stops, topics, self.writer)
        # No receivers: these tests bind as transmitters.
        self.smpp = SmppServer(self.intake, logins, self.lookups, self.cancellations, self.agent, None)
        native = NativeApi(self.intake, Gatherer(self.intake), logins, self.lookups, self.cancellations)
        opt_outs = OptOutApi(self.intake, logins, MemoryLists(self.live, self.agent))
        self.http = HttpServer(
            [native, AccountApi(self.intake, logins), opt_outs, OperatorRoutes(lambda: (self.broken, self.unready))]
        )
        self._listeners, self._clients = {}, []
        self.configure()

    def configure(self, password="secret", **settings):
        clinic = customer(password=_hashed(password), **{"max_segments": 5} | settings)
        self.live.adopt(
            Table(config(clinic, provider(), route(prefix="44"), format=2, partitions=2, hashed_partitions=2))
        )
        self.smpp.config_changed()

    def lose_database(self):
        """Like a database that cannot be reached: every statement fails."""
        with self.database.transaction(write=True) as connection:
            connection.exec_driver_sql("ALTER TABLE messages RENAME TO lost")

    async def __aenter__(self):
        await self.listen("smpp", self.smpp)
        await self.listen("http", self.http)
        return self

    async def listen(self, name, server):
        self._listeners[name] = await asyncio.get_running_loop().create_server(server.accept, "127.0.0.1", 0)

    async def __aexit__(self, *_):
        for closable in (*self._clients, *self._listeners.values(), self.lookups):
            closable.close()
        self.writer.release()
        await asyncio.gather(self.smpp.close(), self.http.close())
        self.database.engine.dispose()

    async def connect(self, name="http"):
        reader, writer = await asyncio.open_connection(*self._listeners[name].sockets[0].getsockname())
        self._clients.append(writer)
        return Connection(reader, writer)

    async def ask(self, data):
        """One HTTP request on a connection of its own."""
        return await (await self.connect()).ask(data)

    async def bind(self, name="clinic", password="secret"):
        port = self._listeners["smpp"].sockets[0].getsockname()[1]
        bind = await Esme().bind(f"127.0.0.1:{port}", name, password, "transmitter")
        self._clients.append(bind.transport)
        return bind

    async def catch_up(self):
        """Returns once the servers have read what was written to them before, as far as they will read it."""
        await self.ask(request("GET", "/healthz"))


async def _at_once():
    """A heartbeat that comes straight back."""
