"""Checks passwords off the event loop, and slows down whoever keeps failing."""

import asyncio
import hashlib
import secrets
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from gateway.model.config import Customer
from gateway.registry.secrets import hash_password, password_matches
from gateway.routing.live import LiveConfig
from gateway.runtime import metrics
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log

_FREE_FAILURES = 3
_MAX_DELAY_S = 2
_MAX_WAIT_S = 5
_FORGET_S = 600
_MAX_RECORDS = 10_000
_MAX_HASHING = 200


class TooManyLogins(Exception):
    """A login is refused unchecked, because too many are waiting already."""


@dataclass
class _Record:
    """The recent failures under one name from one address."""

    failed_at: float = 0
    failures: int = 0
    guesses: set[bytes] = field(default_factory=set)
    next_turn: float = 0


class Penalties:
    """How long a login must wait after failures, by address and name. No I/O, no clock.

    A client that repeats one stale password is slowed alone. Different passwords mean guessing, and then
    every try waits its turn, the right password too: a quick answer would give it away.
    """

    def __init__(self) -> None:
        self._records: OrderedDict[tuple[str, str], _Record] = OrderedDict()

    def wait_before(self, who: tuple[str, str], now: float) -> float:
        """Raises TooManyLogins if the line is too long."""
        record = self._records.get(who)
        if record is None or now - record.failed_at > _FORGET_S or len(record.guesses) <= _FREE_FAILURES:
            return 0
        turn = max(now, record.next_turn)
        if turn - now > _MAX_WAIT_S:
            raise TooManyLogins
        record.next_turn = turn + _delay_s(len(record.guesses))
        return turn - now

    def wait_after_failure(self, who: tuple[str, str], guess: bytes, now: float) -> float:
        record = self._records.pop(who, None)
        if record is None or now - record.failed_at > _FORGET_S:
            record = _Record()
        self._records[who] = record
        if len(self._records) > _MAX_RECORDS:
            self._records.popitem(last=False)
        record.failed_at, record.failures = now, record.failures + 1
        if len(record.guesses) < 16:
            record.guesses.add(guess)
        return _delay_s(record.failures)


def _delay_s(failures: int) -> float:
    return min(_MAX_DELAY_S, 0.125 * 2.0 ** min(10, failures - _FREE_FAILURES)) if failures > _FREE_FAILURES else 0


class Logins:
    """Authenticates customers for every protocol. A right password is hashed once, and then remembered."""

    def __init__(self, live: LiveConfig) -> None:
        self._live = live
        self._penalties = Penalties()
        self._key = secrets.token_bytes(32)
        self._pool = ThreadPoolExecutor(2, "logins")
        self._known: dict[str, bytes] = {}  # name -> the digest of its hash and right password
        self._hashing: dict[bytes, asyncio.Future[bool]] = {}
        self._decoy = hash_password(secrets.token_hex())  # an unknown name takes as long as a known one

    def is_current(self, customer: Customer) -> bool:
        """Whether a login that gave this customer still holds."""
        return self._live.config.customers.get(customer.name) is customer

    async def authenticate(self, name: str, password: bytes, address: str) -> Customer | None:
        """None for a wrong name or password, or a disabled customer. Raises TooManyLogins."""
        customer = self._live.config.customers.get(name)
        who = address, name[:64]
        if wait_s := self._penalties.wait_before(who, monotonic()):
            await asyncio.sleep(wait_s)
        hashed = customer.password if customer else self._decoy
        digest = hashlib.blake2b(hashed.encode() + b"\0" + password, key=self._key, digest_size=16).digest()
        right = self._known.get(name) == digest or await self._verify(digest, hashed, password)
        if right and customer and customer.enabled:
            self._known[name] = digest
            return customer
        metrics.FAILED_LOGINS.inc()
        # An unknown name is not logged, because people type passwords there.
        why = "unknown name" if customer is None else "disabled" if right else "wrong password"
        log.warning("login refused", customer=customer and name, address=address, reason=why)
        await asyncio.sleep(self._penalties.wait_after_failure(who, digest, monotonic()))
        return None

    async def _verify(self, digest: bytes, hashed: str, password: bytes) -> bool:
        if digest not in self._hashing:
            if len(self._hashing) >= _MAX_HASHING:
                raise TooManyLogins
            future = asyncio.get_running_loop().run_in_executor(self._pool, password_matches, hashed, password)
            future.add_done_callback(lambda _: self._hashing.pop(digest))
            self._hashing[digest] = future
        return await asyncio.shield(self._hashing[digest])
