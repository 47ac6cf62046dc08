"""Customers, providers and routes: the keys of the file for `apply`, and the snapshot that nodes run on.

In a snapshot, a customer's password is a hash, and other secrets are encrypted.
"""

import re
from decimal import Decimal
from typing import Annotated, Any, Final, Literal
from urllib.parse import urlsplit

import phonenumbers
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from gateway.model.outcomes import ErrorName
from gateway.model.records import TrafficClass
from gateway.text.alphabets import AlphabetName

# The name of the audit's own customer, provider and route. That provider is down except during an audit.
CANARY = "heliograph-canary"
# The newest `Config.format` that this release runs on.
CONFIG_FORMAT: Final = 2


def _name(value: str) -> str:
    # Names become parts of topic names, in which Kafka treats "." and "_" alike.
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", value):
        raise ValueError("use letters, digits, '-' and '_' only, at most 64, starting with a letter or digit")
    return value


def _digits(value: str) -> str:
    digits = re.sub(r"[\s().-]", "", value).removeprefix("+")
    if not re.fullmatch(r"[0-9]{1,20}", digits) or digits == "00":
        raise ValueError(f"{value!r} is not a number or prefix; write digits, such as 44")
    return digits.removeprefix("00")


def _country(value: str) -> str:
    if value.upper() not in phonenumbers.SUPPORTED_REGIONS:
        hint = "the United Kingdom is GB" if value.upper() == "UK" else "such as GB or DE"
        raise ValueError(f"{value!r} is not a two-letter ISO 3166 country code; {hint}")
    return value.upper()


def check_url(value: str) -> str:
    parts = urlsplit(value)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or len(value) > 2000:
        raise ValueError("write a full address that starts with https:// or http://")
    if parts.username is not None:
        raise ValueError("leave credentials out of the address; check the webhook's signature instead")
    return value


def _host(value: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,253}|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*", value):
        raise ValueError("write a host name or IP address alone; the port has its own key")
    return value


def _c_string(value: str) -> str:
    if not re.fullmatch(r"[ -~]{0,64}", value):
        raise ValueError("SMPP needs printable ASCII here, at most 64 characters")
    return value


def _hex_or_decimal(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"0[xX][0-9a-fA-F]+", value):
        return int(value, 16)
    if isinstance(value, str) and not re.fullmatch(r"0|[1-9][0-9]*", value):
        raise ValueError(f"write hexadecimal as 0x{value}, or decimal without leading zeros")
    return value


def _error_code(value: str) -> str:
    """A receipt's err: value, or a submit's status in the one spelling that connectors look up."""
    return f"0x{int(value, 16):02X}" if re.fullmatch(r"0[xX][0-9a-fA-F]+", value) else value


Name = Annotated[str, AfterValidator(_name)]
Digits = Annotated[str, AfterValidator(_digits)]
Country = Annotated[str, AfterValidator(_country)]
CString = Annotated[str, AfterValidator(_c_string)]
Secret = Annotated[str, Field(min_length=1, repr=False)]
Positive = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(gt=0, le=3600)]
Tag = Annotated[int, BeforeValidator(_hex_or_decimal), Field(ge=1, le=0xFFFF)]
StatusCode = Annotated[int, BeforeValidator(_hex_or_decimal), Field(ge=1, le=0xFFFFFFFF)]
ConcatenationName = Literal["udh", "udh16", "sar", "payload"]


class Entry(BaseModel):
    """A customer, provider or route. It is immutable, and refuses keys that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    name: Name


class Peer(Entry):
    """The settings that customers and providers share."""

    password: Secret
    enabled: bool = True
    rate: Positive | None = None
    window: Annotated[int, Field(ge=1, le=1000)] = 10
    alphabet: AlphabetName = "gsm"
    packed: bool = False
    concatenation: ConcatenationName = "udh"
    tlvs: tuple[Tag, ...] = ()


class Customer(Peer):
    """An account that sends messages, and gets their receipts and its replies."""

    max_binds: Positive | None = None
    max_segments: Annotated[int, Field(ge=1, le=255)] = 255
    traffic_class: TrafficClass = "normal"
    country: Country | None = None
    numbers: tuple[Digits, ...] = ()
    webhook: Annotated[str, AfterValidator(check_url)] | None = None
    webhook_secret: str | None = Field(default=None, min_length=1, repr=False)
    deliver_by: Literal["auto", "smpp", "webhook"] = "auto"

    @model_validator(mode="after")
    def _has_its_webhook(self) -> "Customer":
        secret = self.webhook_secret or ""
        if secret.startswith("whsec_") and not re.fullmatch(r"([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2,3}=*)?", secret[6:]):
            raise ValueError("a webhook_secret that begins with whsec_ must go on in Base64")
        if self.deliver_by == "webhook" and not self.webhook:
            raise ValueError("deliver_by is webhook, so add a webhook address")
        return self


class Provider(Peer):
    """An account at a carrier or aggregator, through which messages leave."""

    host: Annotated[str, AfterValidator(_host)]
    port: Annotated[int, Field(ge=1, le=65535)]
    system_id: CString
    system_type: CString = ""
    bind_type: Literal["transceiver", "transmitter", "receiver"] = "transceiver"
    binds: Annotated[int, Field(ge=1, le=256)] = 1
    account: Name | None = None
    tls: bool = False
    tls_ca_file: str | None = None
    tls_cert_file: str | None = None
    validity: Literal["absolute", "relative", "omit"] = "absolute"
    enquire_link_seconds: Seconds = 15
    response_seconds: Seconds = 30
    failover_seconds: Seconds = 15
    max_tries: Positive = 5
    retry_statuses: tuple[StatusCode, ...] = ()
    unanswered: Literal["resend", "unknown"] = "resend"
    max_resends: Annotated[int, Field(ge=0)] = 2
    receipts: Literal["all", "first", "last", "none"] = "all"
    receipt_ids: Literal["same", "hex-to-decimal", "decimal-to-hex"] = "same"
    errors: dict[Annotated[str, AfterValidator(_error_code)], ErrorName] = {}
    # In a snapshot of format 2 this is empty, and `Config.price_lists` names the list.
    prices: dict[Digits, Annotated[Decimal, Field(ge=0)]] = {}

    @model_validator(mode="after")
    def _rate_covers_binds(self) -> "Provider":
        if self.rate is not None and self.rate < self.binds:
            raise ValueError("each bind needs a share of the rate, so raise rate or lower binds")
        return self


class Route(Entry):
    """Which messages go to which providers, and how one of those is chosen."""

    providers: Annotated[tuple[Name, ...], Field(min_length=1)]
    prefix: Annotated[str, AfterValidator(lambda value: value and _digits(value))] = ""
    country: Country | None = None
    customer: Name | None = None
    sender: Annotated[str, Field(min_length=1)] | None = None
    strategy: Literal["failover", "weights", "least-cost"] = "failover"
    weights: dict[Name, Annotated[int, Field(ge=0)]] = Field(default_factory=dict)  # {} would be deep-copied

    @model_validator(mode="before")
    @classmethod
    def _weights_imply_their_strategy(cls, data: Any) -> Any:
        return {"strategy": "weights", **data} if isinstance(data, dict) and data.get("weights") else data

    @model_validator(mode="after")
    def _is_consistent(self) -> "Route":
        if len(set(self.providers)) < len(self.providers):
            raise ValueError("a provider is listed twice; remove one")
        if self.prefix and self.country:
            raise ValueError("give a prefix or a country, not both")
        if self.weights and self.strategy != "weights":
            raise ValueError(f"weights have no effect with strategy {self.strategy}; remove one of the two")
        weighted = set(self.weights) == set(self.providers) and any(self.weights.values())
        if self.strategy == "weights" and not weighted:
            example = ", ".join(f"{name}: 1" for name in self.providers)
            raise ValueError(f"give each listed provider a weight, not all zero: weights: {{{example}}}")
        return self


SECTIONS: dict[str, type[Entry]] = {"customers": Customer, "providers": Provider, "routes": Route}


class Retired(BaseModel):
    """What remains of a removed provider: its queues keep an owner, who hands their messages on."""

    binds: int
    at: int


class PriceListRef(BaseModel):
    """Names one immutable price list, which is in the database's price history and on `gateway-prices`."""

    model_config = ConfigDict(frozen=True)

    version: int  # of the configuration that first named it
    digest: str
    count: int


class Config(BaseModel):
    """One version of the whole configuration."""

    model_config = ConfigDict(hide_input_in_errors=True)

    # In format 1 each customer has a delivery topic of its own, and prices are in the providers' entries.
    # In format 2 all customers share `customer-deliveries`, and prices are published apart.
    format: Literal[1, 2] = 1
    version: int = 0
    partitions: int = 0  # of the shared topics; every writer and reader must agree on it
    # Records that must meet are hashed over the count that the cluster began with, so growth parts none.
    hashed_partitions: int = 0
    key_fingerprint: str = ""  # of the key that encrypted the secrets
    customers: dict[str, Customer] = {}
    providers: dict[str, Provider] = {}
    routes: dict[str, Route] = {}
    queue_partitions: dict[str, int] = {}  # by provider: its highest bind count ever
    retired: dict[str, Retired] = {}
    price_lists: dict[str, PriceListRef] = {}  # by provider; in format 2 only

    def pricing(self, provider: str) -> PriceListRef | dict[str, Decimal]:
        """What to compare to see whether a provider's prices have changed, in either format."""
        return self.price_lists.get(provider) or self.providers[provider].prices
