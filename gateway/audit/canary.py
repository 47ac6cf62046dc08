"""The canary: test messages that enter a node by SMPP, and pass through Kafka, Spark and the router to a provider.

The audit plays both the customer and the provider. Their entries and the route stay in the configuration, so only the
first audit changes it. Between audits the provider is down, and the node that owns it tries to bind every few seconds.
"""

import asyncio
import errno
import secrets
from collections.abc import Callable

from gateway.audit.addresses import canary_address, is_here, is_loopback, reach
from gateway.audit.facts import CANARY, CanaryResult, Cluster
from gateway.model.config import Config, Customer, Provider, Route
from gateway.model.errors import OperatorError
from gateway.operations.configure import apply, document_of
from gateway.registry.secrets import Vault, password_matches
from gateway.runtime.clock import monotonic
from gateway.runtime.link import BindFailed
from gateway.runtime.settings import Settings, split_address
from gateway.simulator.esme import Esme, text_messages, whole_texts
from gateway.simulator.habits import Habits
from gateway.simulator.smsc import Smsc
from gateway.smpp.constants import describe
from gateway.smpp.receipts import is_receipt, parse_receipt
from gateway.smpp.times import relative_time

# No country has this calling code, so a canary reaches no handset even if its route is removed on the way.
_NOWHERE = "9990000000"
_VALIDITY = relative_time(120_000)
_PORT_S = 90  # the wait for the provider's port: as long as another audit can hold it
_BIND_S = 20
_ARRIVAL_S = 40
_RECEIPTS_S = 15
_FILLER = " This one is long enough for three parts." * 8


def send_canary(settings: Settings, cluster: Cluster, *, multipart: bool, receipts: bool) -> CanaryResult:
    """Sends the canary and blocks until it has arrived or timed out.

    Without `multipart` or `receipts` it skips that test, for when assembly or the database is known to be down.
    """
    result = CanaryResult(canary_address(settings))
    try:
        gateways = gateway_addresses(settings, cluster)
        asyncio.run(_CanaryRun(settings, cluster.config, result).run(gateways, multipart, receipts))
    except OperatorError as error:
        result.skipped = str(error)
    return result


def gateway_addresses(settings: Settings, cluster: Cluster) -> dict[str, str]:
    """The SMPP addresses to submit at, by node. Raises OperatorError if the canary cannot work from here."""
    remote = [beat.node for beat in cluster.nodes if not is_here(beat.about.host)]
    # A loopback address that was set on purpose is right for containers that share the host's network.
    if remote and settings.canary_address is None:
        raise OperatorError(f"{remote[0]} is on another host, and HELIOGRAPH_CANARY_ADDRESS is not set")
    if settings.canary_gateway:
        return {settings.canary_gateway: settings.canary_gateway}
    shared = is_loopback(split_address(canary_address(settings))[0])
    ready = [beat for beat in cluster.nodes if beat.phase == "ready"]
    found = {b.node: reach(b.about.smpp, b.about.host) or (b.about.smpp if shared else None) for b in ready}
    if not any(found.values()):
        raise OperatorError("no node that is ready listens where the audit can reach it")
    return {node: address for node, address in found.items() if address}


def entries(address: str, password: str) -> tuple[Customer, Provider, Route]:
    """The canary's customer, provider and route, with the password in clear."""
    host, port = split_address(address)
    try:
        provider = Provider(name=CANARY, host=host, port=port, system_id=CANARY, password=password)
    except ValueError:
        raise OperatorError(f"HELIOGRAPH_CANARY_ADDRESS ({address}) is not a host and a port") from None
    return Customer(name=CANARY, password=password), provider, Route(name=CANARY, customer=CANARY, providers=(CANARY,))


def password_in_force(config: Config, vault: Vault, address: str) -> str | None:
    """The canary's stored password, or None if any of its three entries is missing or was changed."""
    customer, provider = config.customers.get(CANARY), config.providers.get(CANARY)
    if customer is None or provider is None:
        return None
    password = vault.decrypt(provider.password)
    clear = tuple(entry.model_copy(update={"password": password}) for entry in (customer, provider))
    as_needed = [entry.model_dump() for entry in entries(address, password)]
    intact = as_needed == [entry and entry.model_dump() for entry in (*clear, config.routes.get(CANARY))]
    return password if intact and password_matches(customer.password, password.encode()) else None


async def _until(condition: Callable[[], object], timeout_s: float) -> bool:
    deadline = monotonic() + timeout_s
    while not condition() and monotonic() < deadline:
        await asyncio.sleep(0.01)
    return bool(condition())


class _CanaryRun:
    """One sending of the canary. It runs the provider, binds as the customer, and fills in the result."""

    def __init__(self, settings: Settings, config: Config, result: CanaryResult) -> None:
        self._settings, self._config, self._result = settings, config, result
        # Tells this run's messages from an earlier one's, and keeps their parts apart in assembly.
        self._sender = f"999{secrets.randbelow(10**10):010}"
        self._smsc = Smsc(Habits(CANARY, secrets.token_hex()))
        self._links: dict[str, Esme] = {}
        self._sent_at: dict[str, float] = {}  # by text
        self._took: dict[str, float] = {}
        self._ids: set[str] = set()

    async def run(self, gateways: dict[str, str], multipart: bool, receipts: bool) -> None:
        result = self._result
        try:
            password = await self._open_provider()
            await asyncio.gather(
                *(self._bind_as_customer(name, address, password) for name, address in gateways.items())
            )
            result.bound = await _until(lambda: self._smsc.links, _BIND_S)
            if result.bound and self._links:
                await self._send_and_await(multipart, receipts)
        finally:
            await asyncio.gather(*(link.unbind(1) for link in self._links.values()))
            self._smsc.stop()
            await asyncio.sleep(0)  # lets the loop close the provider's sockets

    async def _open_provider(self) -> str:
        vault, address = Vault(self._settings), self._result.address
        password = password_in_force(self._config, vault, address)
        self._smsc.habits = Habits(CANARY, password or secrets.token_hex(16))
        # Listen before configuring: the port keeps two audits apart, and nodes must never bind to a stranger's.
        await self._listen(self._settings.canary_listen or address)
        if password is None:
            password = self._smsc.habits.password or ""
            await asyncio.to_thread(apply, self._settings, document_of(*entries(address, password)))
        return password

    async def _listen(self, address: str) -> None:
        host, port = split_address(address)
        deadline = monotonic() + _PORT_S
        while True:
            try:
                await self._smsc.start(port, host)
                return
            except OSError as error:
                if error.errno != errno.EADDRINUSE or monotonic() > deadline:
                    raise OperatorError(f"its provider cannot listen on {address} ({error.strerror})") from None
            await asyncio.sleep(0.25)

    async def _bind_as_customer(self, name: str, address: str, password: str) -> None:
        try:
            self._links[name] = await Esme().bind(address, CANARY, password)
        except BindFailed as error:
            self._result.turned_away[name] = str(error)

    async def _send_and_await(self, multipart: bool, receipts: bool) -> None:
        result = self._result
        self._smsc.on_submit = lambda _: self._note_arrivals()
        short = {name: f"Canary {number}" for number, name in enumerate(self._links)}
        taken = [name for name, text in short.items() if await self._submit(text, [name])]
        long = "Canary." + _FILLER
        result.multipart_sent = multipart and bool(taken) and await self._submit(long, taken)
        all_came = await _until(lambda: self._took.keys() >= self._sent_at.keys(), _ARRIVAL_S)
        result.receipts_awaited = receipts and all_came and bool(taken)
        if result.receipts_awaited and await _until(lambda: self._receipts() >= self._ids, _RECEIPTS_S):
            result.receipts_s = monotonic() - min(self._sent_at.values())
        result.arrivals = {name: self._took.get(short[name]) for name in taken}
        result.multipart_s = self._took.get(long)

    async def _submit(self, text: str, through: list[str]) -> bool:
        """Submits a text and returns whether all of its parts were accepted.

        The parts go in reverse order and to different nodes, so that only assembly can put them together.
        """
        parts = text_messages(self._sender, _NOWHERE, text, 1, registered_delivery=1, validity=_VALIDITY)
        self._sent_at[text], ids = monotonic(), set()
        for turn, part in enumerate(reversed(parts)):
            name = through[turn % len(through)]
            try:
                status, id_ = await self._links[name].submit(part)
                refusal = f"the submit was refused with {describe(status)}" if status else ""
            except ConnectionError as error:
                refusal = f"the submit was not answered: {error}"
            if refusal:
                self._result.turned_away[name] = refusal
                del self._sent_at[text]
                return False
            ids.add(id_)
        self._ids |= ids
        return True

    def _note_arrivals(self) -> None:
        ours = [m for submit in self._smsc.submits if (m := submit.message).source == self._sender]
        texts = [text for text in whole_texts(ours) if text in self._sent_at]
        self._result.repeated = len(texts) - len(set(texts))
        for text in texts:
            self._took.setdefault(text, monotonic() - self._sent_at[text])

    def _receipts(self) -> set[str]:
        found = (parse_receipt(m) for link in self._links.values() for m in link.delivered if is_receipt(m))
        return {receipt.message_id for receipt in found if receipt and receipt.state == "DELIVRD"}
