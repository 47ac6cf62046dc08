"""The addresses at which HTTP providers bring receipts and replies, on every node."""

import asyncio
import hmac
import itertools
from collections.abc import Callable
from functools import partial
from typing import cast, get_args

from gateway.ingress.http.dialect import Answer, Problem, Reply, Request
from gateway.ingress.http.problems import problem_answer
from gateway.kafka.topics import Topics
from gateway.kafka.writer import Batch, Writer
from gateway.model.config import Provider
from gateway.model.errors import OperatorError
from gateway.model.records import Outgoing
from gateway.providers.arrivals import ArrivalGate
from gateway.providers.http.api import Api
from gateway.providers.http.incoming import PREFIX, Callback, Subject
from gateway.providers.http.kinds import api_of
from gateway.providers.inbound import Inbound
from gateway.providers.transport import Arrival
from gateway.queues.effects import Effects
from gateway.queues.journal import take_records
from gateway.registry.secrets import Vault
from gateway.routing.live import LiveConfig
from gateway.runtime import metrics, taps
from gateway.runtime.clock import monotonic, wall_ms
from gateway.runtime.logs import log

MAX_CALLBACK_BYTES = 65_536
MAX_BATCH_BYTES = 262_144  # of a call that brings a list
MAX_UNSTORED = 5000  # receipts and replies of one provider, on one node

_SIGNATURE = b"x-twilio-signature"
_IN_ONE_TURN = 20  # arrivals that are read before the event loop gets a turn
# A call that is refused and then stored is repeated at any node, which cannot know it again. So it is kept waiting
# through a change of Kafka's leader, but for less than the ten seconds that providers wait at least.
_GRACE_S = 6
_WRITE_AGAIN_S = 0.5
_LOG_AGAIN_S = 60


class ProviderCallbacks:
    """The dialect that serves /providers/NAME/TOKEN/receipts and /replies. It answers 200 once Kafka has the call."""

    prefixes = (PREFIX.encode(),)
    headers = (_SIGNATURE, b"content-type")
    spell = staticmethod(problem_answer)

    def __init__(self, live: LiveConfig, vault: Vault, inbound: Inbound, topics: Topics, writer: Writer) -> None:
        self._live, self._vault, self._inbound, self._topics, self._writer = live, vault, inbound, topics, writer
        self._apis: dict[str, tuple[Provider, Api]] = {}  # with the stored entry that each was made from
        self._gates: dict[str, ArrivalGate] = {}
        self._logged_at: dict[tuple[str, str], float] = {}

    def screen(self, request: Request) -> int:
        api, subject = self._authenticate(request)
        if request.method not in (b"GET", b"POST", b"PUT", b"HEAD"):
            raise Problem(405, "method_not_allowed", "Call this address with GET or POST.")
        request.client.account = f"provider {api.provider.name}"
        fields = api.provider.receipt if subject == "receipts" else api.provider.reply
        return MAX_BATCH_BYTES if fields and fields.each else MAX_CALLBACK_BYTES

    async def handle(self, request: Request, reply: Reply) -> None:
        (api, subject), started_at = self._authenticate(request), monotonic()
        callback = Callback(subject=subject, query=request.query, body=request.body)
        try:
            # Providers check an address with an empty call when it is entered.
            if request.method != b"HEAD" and (callback.query or callback.body):
                if not api.is_signed(callback, request.headers.get(_SIGNATURE, b"")):
                    self._note_refusal(api.provider, "signature", request)
                    metrics.BAD_SIGNATURES.labels(api.provider.name).inc()
                    raise Problem(403, "bad_signature", "The signature does not fit callback_url and the auth token.")
                metrics.BAD_SIGNATURES.labels(api.provider.name).set(0)
                await self._store(api, callback)
            body, content_type = api.acknowledgement(callback)
            answer = Answer(status=200, body=body, headers=f"content-type: {content_type}\r\n".encode())
        except Problem as problem:
            answer = self.spell(problem)
        _trace(api, request, answer, started_at)
        reply(answer)

    def _authenticate(self, request: Request) -> tuple[Api, Subject]:
        """A stranger gets one answer for every mistake, and so learns no provider's name."""
        name, token, subject, *rest = (*request.path.decode("latin-1").split("/", 5)[2:], "", "")
        provider = self._live.config.providers.get(name)
        if provider is not None and provider.speaks_http and subject in get_args(Subject) and not any(rest):
            api = self._api(provider)
            if hmac.compare_digest(token.encode("latin-1"), api.token.encode()):
                return api, cast(Subject, subject)
            self._note_refusal(provider, "token", request)
        raise Problem(403, "unknown_address", "No provider has this address. `heliograph callbacks` shows each.")

    def _api(self, provider: Provider) -> Api:
        known = self._apis.get(provider.name)
        if known is None or known[0] is not provider:
            try:
                known = self._apis[provider.name] = provider, api_of(provider, self._vault)
            except OperatorError:
                raise Problem(503, "unavailable", "This node has the wrong secret key.", retry_after_s=5) from None
        return known[1]

    def _note_refusal(self, provider: Provider, reason: str, request: Request) -> None:
        metrics.CALLBACKS_REFUSED.labels(provider.name, reason).inc()
        key, now = (provider.name, reason), monotonic()
        if key not in self._logged_at or now - self._logged_at[key] >= _LOG_AGAIN_S:
            self._logged_at[key] = now
            log.warning("a provider's callback was refused", provider=provider.name, wrong=reason, peer=request.address)

    async def _store(self, api: Api, callback: Callback) -> None:
        """Raises Problem unless Kafka has all that the call brought."""
        name, loop = api.provider.name, asyncio.get_running_loop()
        if name not in self._gates:
            self._gates[name] = ArrivalGate(partial(self._write, name), lambda: None, _GRACE_S)
        gate, results = self._gates[name], list[asyncio.Future[bool]]()
        if gate.unstored <= MAX_UNSTORED:
            arrivals = api.read_callback(callback, wall_ms())
            while group := list(itertools.islice(arrivals, _IN_ONE_TURN)):
                results.append(result := loop.create_future())
                gate.add(group, partial(_settle, result))
                if len(group) == _IN_ONE_TURN:
                    await asyncio.sleep(0)
            if all([await result for result in results]):
                return
        metrics.CALLBACKS_REFUSED.labels(name, "not_stored").inc()
        raise Problem(503, "unavailable", "It could not be stored in time. Send it again.", retry_after_s=1)

    def _write(self, name: str, arrivals: list[Arrival], stored: Callable[[], None]) -> None:
        effects = Effects()
        self._inbound.add(self._apis[name][0], arrivals, effects)

        def write(records: list[Outgoing]) -> None:
            self._writer.write(records, written)

        def written(batch: Batch) -> None:
            if batch.error:
                failed = [record for record in batch.records if record[2] in batch.failed]
                asyncio.get_running_loop().call_later(_WRITE_AGAIN_S, write, failed)
            else:
                metrics.RECEIVED.labels(name).inc(len(arrivals))
                stored()

        write(take_records(effects, self._topics))


def _settle(result: asyncio.Future[bool], is_stored: bool) -> None:
    if not result.done():  # it is cancelled if the provider has hung up
        result.set_result(is_stored)


def _trace(api: Api, request: Request, answer: Answer, started_at: float) -> None:
    if taps.ACTIVE:
        call = taps.HttpCall(
            ours=False,
            method=request.method.decode("latin-1"),
            url=request.url.decode("latin-1"),
            headers=[(name.decode(), value.decode("latin-1")) for name, value in request.headers.items()],
            body=request.body,
            status=answer.status,
            answer_body=answer.body,
            took_s=monotonic() - started_at,
            address=request.address,
        )
        taps.http(taps.Peer("provider", api.provider.name), call, secrets=api.secrets)
