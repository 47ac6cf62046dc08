"""What a protocol must offer to carry messages to a provider, and the terms in which it answers. No I/O.

A transport renders, sends and reports. The window, the rate, retries, failover, checkpoints and the lease are not its
business: `Connection` and the runner see to those, alike for every protocol.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple, Protocol

from msgspec import Struct

from gateway.model.config import Provider
from gateway.model.records import Message, Reported
from gateway.queues.backlog import Job
from gateway.queues.window import Attempt
from gateway.text.udh import Concatenation


class Result(Enum):
    """What a provider made of one attempt."""

    ACCEPTED = auto()
    THROTTLED = auto()  # says nothing about the message, which is sent again until its validity ends
    RETRY = auto()  # a temporary error; it counts against `max_tries`
    REFUSED = auto()
    UNANSWERED = auto()  # no answer in time. The real one may still follow
    LOST = auto()  # it was sent, and no answer will come: the provider's `unanswered` applies at once
    UNSENT = auto()  # it is known not to have been taken, and goes back to its queue as it was


class Answer(Struct, frozen=True, gc=False):
    """A provider's answer to one attempt, in terms that belong to no protocol."""

    result: Result
    provider_id: str = ""  # of an accepted segment
    receipt_key: str = ""  # that id as its receipt will spell it
    code: str = ""  # of a failure, in the provider's terms; a label of `submit_errors_total`
    detail: str = ""  # the same, for people
    error: str = ""  # of a refusal: one of our error names
    slow_down: bool = False  # the whole connection should pause, as after a throttle
    any_provider: bool = False  # any other would refuse it too, so it does not fail over
    pause_s: float = 0  # the provider asked that the whole connection send nothing for this long
    segments: int = 1  # that an accepted payload is charged as. Only a message's sole payload can be several


class Reply(NamedTuple):
    """A message from a handset, with its place if it is one part of several."""

    message: Message
    place: Concatenation | None


class Unreadable(NamedTuple):
    """Something that a provider sent and that we cannot understand. It becomes a dead letter."""

    value: bytes
    reason: str


Arrival = Reported | Reply | Unreadable

# (job, a number for its concatenation reference, now_ms) -> a payload for each segment, or one for all if the provider
# cuts messages itself. Raises ValueError.
Render = Callable[[Job[Message], int, int], Sequence[Any]]


class CannotCarry(ValueError):
    """A renderer's provider has no way to send this message as it is. Another provider may have."""


class ConnectFailed(Exception):
    """A transport could not be opened. The text says why, for the operator."""

    def __init__(self, reason: str, *, bad_login: bool = False, rest_s: float = 0) -> None:
        """`rest_s` is how long the provider asked us to stay away."""
        super().__init__(reason)
        self.bad_login, self.rest_s = bad_login, rest_s


class Listener(Protocol):
    """What a transport reports to."""

    def answered(self, answers: list[tuple[Attempt[Message], Answer]]) -> None: ...

    def arrived(self, arrivals: list[Arrival], stored: Callable[[], None]) -> None:
        """Receipts and replies. The provider must not be told that we have them until `stored` is called."""

    def changed(self) -> None:
        """`failure`, `can_send` or the result of `quiesce` may have changed."""

    def may_send(self) -> bool:
        """The fence, for a transport that could not write at once. It must ask just before it does."""

    def down_for_s(self) -> float | None:
        """How long the connection had been down when this transport was opened, until now. None if it had not."""


class Transport(ABC):
    """One connection to one provider, from its opening to its end. It is not opened a second time.

    `provider` is replaced when any key but the `connection_keys` changes.
    """

    # A change to any of these keys of the provider closes the connection, and opens a new one.
    connection_keys: ClassVar[tuple[str, ...]]
    # With a `failure`, these say what they do in ConnectFailed.
    bad_login = False
    rest_s: float = 0

    def __init__(self, provider: Provider, password: str, listener: Listener) -> None:
        self.provider, self.password, self.listener = provider, password, listener

    @staticmethod
    @abstractmethod
    def renderer(provider: Provider) -> Render:
        """Makes payloads for `send`. They outlive the connection: a retry may use the next one."""

    @property
    @abstractmethod
    def failure(self) -> str:
        """Why nothing more can be sent on this connection, or nothing while it is usable."""

    @property
    def failing_s(self) -> float:
        """For how long it had been of no use when its `failure` was known."""
        return 0

    @property
    @abstractmethod
    def is_open(self) -> bool:
        """Whether answers can still come, which may outlast a `failure`."""

    @property
    @abstractmethod
    def can_send(self) -> bool:
        """False for a connection that only receives."""

    @abstractmethod
    async def connect(self) -> None:
        """Does all that does not yet count as one of the provider's binds. Raises ConnectFailed."""

    @abstractmethod
    async def log_in(self) -> None:
        """Writes the login before it first waits, as the lease has just been checked. Raises ConnectFailed."""

    @abstractmethod
    def send(self, attempts: list[Attempt[Message]], now: float) -> None:
        """Writes at once, or later if the listener's `may_send` allows.

        Each attempt is answered through the listener, unless the connection ends first.
        """

    def segments(self, attempts: list[Attempt[Message]]) -> int:
        """How many segments these attempts are, which is what counts against the provider's rate."""
        return len(attempts)

    @abstractmethod
    def quiesce(self) -> bool:
        """Stops taking receipts and replies. Returns whether all that it took have been acknowledged."""

    @abstractmethod
    async def close(self, timeout_s: float) -> None:
        """Ends the connection in the protocol's own way."""

    @abstractmethod
    def abort(self) -> None:
        """Ends it now. Safe to call at any time, and twice."""
