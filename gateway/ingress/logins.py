"""Checks passwords off the event loop, and slows down whoever keeps failing."""

import asyncio
import hashlib
import hmac
import secrets
from collections import Counter, OrderedDict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from gateway.ingress.addresses import parse_address, subscriber_of
from gateway.ingress.sharing import Semaphores
from gateway.model.config import Customer
from gateway.model.networks import is_allowed
from gateway.registry.secrets import hash_password, password_matches
from gateway.routing.live import LiveConfig
from gateway.runtime import metrics
from gateway.runtime.activity import note_customer
from gateway.runtime.clock import monotonic
from gateway.runtime.logs import log

_FREE_FAILURES = 3
_MAX_DELAY_S = 2
_MAX_WAIT_S = 5
_FORGET_S = 600
_MAX_RECORDS = 10_000
_LOGGED_A_SECOND = 20
# Different passwords that wait to be hashed:
MAX_CHECKS = 2000
MAX_CHECKS_OF_ADDRESS = 200
MAX_CHECKS_OF_NAME = 8  # from one address
_THREADS = 2

_CheckKey = tuple[str, bytes, tuple[str, ...]]  # an address, a password's digest, and the hashes to try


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
        self.note_guess(who, guess, now)
        record = self._records[who]
        record.failures += 1
        return _delay_s(record.failures)

    def note_guess(self, who: tuple[str, str], guess: bytes, now: float) -> None:
        """Counts a wrong password, also one whose sender has hung up. The same one counts once."""
        record = self._records.pop(who, None)
        if record is None or now - record.failed_at > _FORGET_S:
            record = _Record()
        self._records[who] = record
        if len(self._records) > _MAX_RECORDS:
            self._records.popitem(last=False)
        record.failed_at = now
        if len(record.guesses) < 16:
            record.guesses.add(guess)


def _delay_s(failures: int) -> float:
    return min(_MAX_DELAY_S, 0.125 * 2.0 ** min(10, failures - _FREE_FAILURES)) if failures > _FREE_FAILURES else 0


@dataclass(slots=True)
class Login:
    """A login that passed. `Logins.current` says whether it still holds."""

    customer: Customer  # the last entry under which it was seen to hold
    generation: int
    hashed: str  # the one of the customer's passwords that it gave
    address: str


def _may_come_from(customer: Customer, address: str) -> bool:
    if customer.allow_from is None and not customer.deny_from:
        return True
    return is_allowed(parse_address(address), customer.allow_from, customer.deny_from)


class Logins:
    """Authenticates customers for every protocol.

    A right password is hashed once, and then remembered. Nothing is hashed for an unknown name, for an address that
    the customer excludes, or once all its passwords are remembered, so a stranger can hardly make work. Such a refusal
    still takes as long as a hash.
    """

    def __init__(self, live: LiveConfig) -> None:
        self._live = live
        # Apart, so that a flood of made-up names cannot push out the record of someone who is guessing.
        self._penalties, self._penalties_of_unknown = Penalties(), Penalties()
        self._key = secrets.token_bytes(32)
        self._pool = ThreadPoolExecutor(_THREADS, "logins")
        self._known: dict[str, dict[str, bytes]] = {}  # by name and hash: the digest of the right password
        self._checks: dict[_CheckKey, asyncio.Task[str | None]] = {}
        self._checks_of_name, self._checks_of_address = Semaphores(1), Semaphores(_THREADS)
        self._waiting = Counter[object]()  # checks, by address and by address and name
        self._logged = 0, 0  # a second, and the refusals in it
        started = monotonic()
        hash_password(secrets.token_hex())
        self._hash_s = min(monotonic() - started, 0.1)

    def current(self, login: Login) -> Customer | None:
        """The customer's latest entry, or None if the same login would be refused now."""
        config, former = self._live.config, login.customer
        latest = config.customers.get(former.name)
        if latest is not former:
            if not (latest and latest.enabled and login.hashed in latest.passwords):
                return None
            same_networks = (latest.allow_from, latest.deny_from) == (former.allow_from, former.deny_from)
            if not (same_networks or _may_come_from(latest, login.address)):
                return None
            login.customer = latest
        return latest if config.generation(former.name) == login.generation else None

    async def authenticate(self, name: str, password: bytes, address: str) -> Login | None:
        """None for a wrong name, password or address, or a disabled customer. The client is not told which.

        Raises TooManyLogins. A failure is recorded even if the caller is cancelled.
        """
        name = self._live.table.usernames.get(name, name)
        who = subscriber_of(address), name[:64]
        penalties = self._penalties if name in self._live.config.customers else self._penalties_of_unknown
        if wait_s := penalties.wait_before(who, monotonic()):
            await asyncio.sleep(wait_s)
        customer, generation = self._live.config.customers.get(name), self._live.config.generation(name)
        digest = hashlib.blake2b(password, key=self._key, digest_size=16).digest()
        hashed, pretence_s = None, self._hash_s
        if customer is None:
            why = "unknown name"
        elif not _may_come_from(customer, address):
            why = "address not allowed"
            metrics.LIMIT_REFUSALS.labels(name, "allow_from").inc()
        else:
            hashed = self._recall(customer, digest)
            if hashed is None and self._unlearnt(customer):
                hashed, pretence_s = await asyncio.shield(self._check(who, customer, password, digest)), 0
            if hashed and customer.enabled:
                login = Login(customer=customer, generation=generation, hashed=hashed, address=address)
                if self.current(login):
                    if hashed != customer.password:
                        metrics.SECOND_PASSWORD_LOGINS.labels(name).inc()
                    return login
            why = "wrong password" if hashed is None or customer.enabled else "disabled"
        self._note_refusal(customer, address, why)
        await asyncio.sleep(pretence_s + penalties.wait_after_failure(who, digest, monotonic()))
        return None

    def _recall(self, customer: Customer, digest: bytes) -> str | None:
        """The customer's hash that this password is remembered to fit."""
        known = self._known.get(customer.name, {})
        return next((one for one in customer.passwords if hmac.compare_digest(digest, known.get(one, b""))), None)

    def _unlearnt(self, customer: Customer) -> list[str]:
        """The customer's hashes whose passwords nobody has given yet."""
        return [hashed for hashed in customer.passwords if hashed not in self._known.get(customer.name, ())]

    def _check(
        self, who: tuple[str, str], customer: Customer, password: bytes, digest: bytes
    ) -> asyncio.Task[str | None]:
        """Connections from one address that bring the same password share one check."""
        address = who[0]
        key = address, digest, customer.passwords
        if key not in self._checks:
            if (
                len(self._checks) >= MAX_CHECKS
                or self._waiting[address] >= MAX_CHECKS_OF_ADDRESS
                or self._waiting[who] >= MAX_CHECKS_OF_NAME
            ):
                raise TooManyLogins
            self._waiting.update((address, who))
            self._checks[key] = asyncio.create_task(self._hash(who, customer, password, digest))
        return self._checks[key]

    async def _hash(self, who: tuple[str, str], customer: Customer, password: bytes, digest: bytes) -> str | None:
        """The hash that fits.

        Each address has few checks in the pool's queue, so addresses take turns, as do the names of each.
        """
        address, loop = who[0], asyncio.get_running_loop()
        try:
            async with self._checks_of_name.hold(who), self._checks_of_address.hold(address):
                if learnt := self._recall(customer, digest):  # while this check waited
                    return learnt
                for hashed in self._unlearnt(customer):
                    if await loop.run_in_executor(self._pool, password_matches, hashed, password):
                        known = self._known.get(customer.name, {}) | {hashed: digest}
                        self._known[customer.name] = {one: known[one] for one in customer.passwords if one in known}
                        return hashed
                self._penalties.note_guess(who, digest, monotonic())
                return None
        finally:
            del self._checks[address, digest, customer.passwords]
            for key in (address, who):
                self._waiting[key] -= 1
                if not self._waiting[key]:
                    del self._waiting[key]

    def _note_refusal(self, customer: Customer | None, address: str, why: str) -> None:
        metrics.FAILED_LOGINS.inc()
        if customer is not None:
            note_customer(customer.name, "login", why, f"from {address}")
        second = int(monotonic())
        self._logged = second, 1 + (self._logged[1] if self._logged[0] == second else 0)
        if self._logged[1] <= _LOGGED_A_SECOND:
            # An unknown name is not logged, because people type passwords there.
            log.warning("login refused", customer=customer and customer.name, address=address, reason=why)
