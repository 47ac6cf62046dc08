"""The records of live quality: what trackers observe, and what the Spark app makes of it. No I/O.

docs/quality.md says how providers and customers are judged. Times are milliseconds since the epoch.
"""

from typing import Final, Literal

from msgspec import Struct, field, json, msgpack

from gateway.model.records import Record

# Messages are counted in slots of this length: by when they were submitted, or for `numbers`, accepted.
SLOT_MS: Final = 10_000
# How long a node steers by a picture that the Spark app has not renewed.
PICTURE_HOLDS_MS: Final = 10 * 60_000
# An alarm ends once its traffic has stopped for this long.
ALARM_QUIET_MS: Final = 10 * 60_000
# One message in this many still goes to a demoted provider, so that its recovery is seen.
TRICKLE: Final = 20
DEFAULT_FLOOR: Final = 0.7
# How long a receipt may take, where the provider's entry is no longer there to say.
DEFAULT_OVERDUE_S: Final = 60
# The values of `Noted.event` that belong to live quality.
STEERED: Final = "steered"
USED: Final = "used"


class Observation(Struct, omit_defaults=True, gc=False):
    """Additions to the counts of one slot. One with no provider lists a customer's recipients instead."""

    provider: str
    country: str
    customer: str
    slot: int  # the time at which it begins
    sent: int = 0
    delivered: int = 0
    failed: int = 0
    delay_ms: int = 0  # the sum, over those delivered
    used: int = 0
    read_to: int = 0  # the tracker has read this provider's answers and receipts up to this time
    numbers: list[int] = field(default_factory=list)


class Observations(Struct, tag="observations/1"):
    """A record on `quality-observations`. It is JSON, which Spark reads without calling Python."""

    rows: list[Observation]


class Demotion(Struct, array_like=True, frozen=True):
    """The verdict that a provider is below a floor. An empty country or customer stands for all."""

    provider: str
    country: str
    customer: str
    floor: float
    since: int
    rate: float  # the share delivered. It is brought up to date only when it has changed by much
    overdue: float  # the share with no receipt
    sample: int

    @property
    def scope(self) -> str:
        whose = f"{self.customer}'s messages" if self.customer else "messages"
        return f"{whose} to {self.country or 'any country'}"

    @property
    def reason(self) -> str:
        silence = f", and {self.overdue:.0%} had no receipt in time" if self.overdue >= 0.005 else ""
        return (
            f"{self.provider} delivered {self.rate:.0%} of {self.sample:,} recent {self.scope}{silence}; "
            f"the floor is {self.floor:.0%}"
        )


AlarmKind = Literal["new-country", "adjacent-numbers"]


class Alarm(Struct, array_like=True, frozen=True):
    """The suspicion that a customer's traffic to one country is pumped, or sent with a stolen key."""

    customer: str
    country: str
    kind: AlarmKind
    prefix: str  # that the adjacent numbers share
    since: int
    last_at: int  # of the latest traffic that fitted
    messages: int
    hold: str = ""  # the id of the hold that was placed on it

    @property
    def reason(self) -> str:
        if self.kind == "new-country":
            return f"{self.customer} suddenly sent {self.messages:,} messages to {self.country}, a new country for it"
        return f"{self.customer} sent {self.messages:,} messages to adjacent numbers under +{self.prefix}"


class Picture(Record, tag="picture/1"):
    """The record on `quality-picture`: all verdicts that are in force. Every node follows it."""

    at: int = 0
    demotions: tuple[Demotion, ...] = ()
    alarms: tuple[Alarm, ...] = ()

    def is_current(self, now_ms: int) -> bool:
        return now_ms < self.at + PICTURE_HOLDS_MS


class Adopted(Record, tag="adopted/1"):
    """The checkpoint of the demotions by which a router or a scheduler steers."""

    demotions: tuple[Demotion, ...] = ()


class Figure(Record):
    """How one provider did in one country lately. A message counts once its receipt is due."""

    provider: str
    country: str
    messages: int
    delivery_rate: float | None  # None if the provider sends no receipts
    overdue_share: float | None
    delay_s: float | None  # the mean, from the provider's answer to its receipt of delivery
    used_share: float | None = None  # of the delivered messages of the customers that report use


class Doubt(Record):
    """A sign of false receipts: a customer's one-time passwords are used far less through this provider."""

    provider: str
    country: str
    customer: str
    delivered: int
    used_share: float
    elsewhere: float  # the same share through other providers

    @property
    def reason(self) -> str:
        return (
            f"of {self.delivered:,} messages that {self.provider} reported delivered in {self.country}, "
            f"{self.customer} saw {self.used_share:.0%} used, against {self.elsewhere:.0%} through other providers"
        )


class Figures(Record, tag="quality-figures/1"):
    """A record on `quality-state`, for operators."""

    at: int = 0
    rows: list[Figure] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)


class CountryUse(Record):
    """A customer's use of one country."""

    first_at: int
    last_at: int
    messages: int  # counted only until the country is usual
    is_usual: bool


class Habits(Record, tag="habits/1"):
    """A record on `quality-state`: where one customer sends."""

    generation: int = 0
    messages: int = 0  # counted only until its first countries are learnt
    countries: dict[str, CountryUse] = field(default_factory=dict)


PICTURE_KEY: Final = b"picture"
FIGURES_KEY: Final = b"figures"
HABITS_KEY: Final = b"habits/"  # and the customer's name

encode_observations = json.Encoder().encode
decode_observations = json.Decoder(Observations).decode
decode_picture = msgpack.Decoder(Picture).decode
decode_adopted = msgpack.Decoder(Adopted).decode
decode_figures = msgpack.Decoder(Figures).decode
decode_habits = msgpack.Decoder(Habits).decode
