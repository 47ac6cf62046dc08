"""A customer's entry in the configuration."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from gateway.model.credit_keys import Allowance, Amount, CappedCountry, DailyCap
from gateway.model.keys import Country, Digits, Name, Peer, Positive, Url
from gateway.model.networks import MAX_NETWORKS, Network
from gateway.model.price_keys import Currency, SellingPrices
from gateway.model.quiet_hours import QuietHours
from gateway.model.records import TrafficClass
from gateway.model.routing_keys import CustomerRouting
from gateway.model.senders import Sender, Senders, is_among
from gateway.model.sendsms import SendsmsOptions
from gateway.model.services import Services
from gateway.model.stop_words import Languages, OwnWords


class Customer(CustomerRouting, Peer):
    """An account that sends messages, and gets their receipts and its replies."""

    username: str | None = Field(default=None, pattern=r"^\P{C}{1,128}$")  # logs in as well as `name` does
    second_password: str | None = Field(default=None, min_length=1, repr=False)  # as valid as the first
    # None allows all. An empty list is refused, as it could mean all or none.
    allow_from: Annotated[tuple[Network, ...], Field(min_length=1, max_length=MAX_NETWORKS)] | None = None
    deny_from: Annotated[tuple[Network, ...], Field(max_length=MAX_NETWORKS)] = ()
    senders: Senders | None = None
    countries: Annotated[tuple[Country, ...], Field(min_length=1, max_length=300)] | None = None
    on_pumping: Literal["alert", "hold", "ignore"] = "alert"
    usual_countries: Annotated[tuple[Country, ...], Field(max_length=300)] = ()  # in which nothing counts as pumping
    max_binds: Positive | None = None
    max_segments: Annotated[int, Field(ge=1, le=255)] = 255
    traffic_class: TrafficClass = "normal"
    allow_priority: bool = True  # if not, a message that asks for that class gets `traffic_class`
    default_sender: Sender | None = None  # of a message that names none
    forced_sender: Sender | None = None  # of every message, whichever it names
    max_queued: Positive = 10_000_000  # messages that may wait for providers, or for their time
    quiet_hours: QuietHours | None = None  # in which its bulk is held, by the time at the destination
    prepaid: bool = False
    credit_limit: Allowance | None = None  # how far below zero a postpaid balance may go
    low_balance: Amount | None = None  # a charge that takes the balance below this calls the webhook
    daily_cap: DailyCap | None = None
    daily_cap_by_country: dict[CappedCountry, DailyCap] = {}
    # What it pays for a segment. In a snapshot only a short list is here, and `Config.price_lists` names any other.
    prices: SellingPrices = {}
    plan: Name | None = None  # for the destinations that `prices` leaves out
    currency: Currency | None = None  # by default, its plan's
    country: Country | None = None
    numbers: tuple[Digits, ...] = ()
    services: Services = ()
    max_answers: Positive = 50  # automatic ones to one handset, with no pause of an hour between them
    opt_out: bool = False
    opt_out_languages: Languages = ("en",)
    opt_out_words: OwnWords = ()
    opt_in_words: OwnWords = ()
    opt_out_confirmation: Annotated[str, Field(max_length=500)] = ""
    opt_in_confirmation: Annotated[str, Field(max_length=500)] = ""
    opt_out_exempt: tuple[TrafficClass, ...] = ()  # such as priority, for one-time passwords
    max_opt_outs: Positive = 1_000_000  # up to which it may fill its list over HTTP
    webhook: Url | None = None
    webhook_secret: str | None = Field(default=None, min_length=1, repr=False)
    reply_style: Literal["native", "jasmin", "twilio"] = "native"  # how the webhook is called with a reply
    reply_method: Literal["POST", "GET"] = "POST"
    deliver_by: Literal["auto", "smpp", "webhook"] = "auto"
    transliterate: bool = False
    short_ids: bool = False
    sendsms: SendsmsOptions = SendsmsOptions()

    @model_validator(mode="before")
    @classmethod
    def _twilio_signs_with_the_password(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("reply_style") == "twilio" and not data.get("webhook_secret"):
            return data | {"webhook_secret": data.get("password")}
        return data

    @property
    def passwords(self) -> tuple[str, ...]:
        return (self.password, self.second_password) if self.second_password else (self.password,)

    @model_validator(mode="after")
    def _allows_its_own_sender(self) -> "Customer":
        own = self.forced_sender or self.default_sender
        if self.senders and own and not is_among(own, self.senders):
            raise ValueError(f"its messages would be from {own}, so add that to senders")
        return self

    @model_validator(mode="after")
    def _has_its_webhook(self) -> "Customer":
        secret = self.webhook_secret or ""
        if secret.startswith("whsec_") and not re.fullmatch(r"([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2,3}=*)?", secret[6:]):
            raise ValueError("a webhook_secret that begins with whsec_ must go on in Base64")
        if self.reply_method == "GET" and self.reply_style == "native":
            raise ValueError("reply_method GET needs reply_style jasmin or twilio, as our own calls have a body")
        if self.deliver_by == "webhook" and not self.webhook:
            raise ValueError("deliver_by is webhook, so add a webhook address")
        return self

    @property
    def has_credit(self) -> bool:
        """Whether its balance limits what it may send."""
        return self.prepaid or self.credit_limit is not None

    @model_validator(mode="after")
    def _has_one_kind_of_credit(self) -> "Customer":
        if self.prepaid and self.credit_limit is not None:
            raise ValueError("a prepaid customer spends only what it has paid, so leave out prepaid or credit_limit")
        if self.low_balance is not None and not self.webhook:
            raise ValueError("low_balance calls the customer's webhook, so add a webhook address")
        return self

    @model_validator(mode="after")
    def _is_consistent(self) -> "Customer":
        if self.traffic_class == "priority" and not self.allow_priority:
            raise ValueError("traffic_class is priority, which allow_priority: false withholds; change one of them")
        if not self.opt_out and (self.opt_out_confirmation or self.opt_out_words or self.opt_out_exempt):
            raise ValueError("the keys about opt-out have no effect by themselves; add opt_out: true")
        if self.default_sender and self.forced_sender:
            raise ValueError("forced_sender also serves messages that name no sender, so leave default_sender out")
        return self
