"""A provider's entry in the configuration."""

import json
from typing import Annotated, Any, Final, Literal
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from gateway.model import http_api
from gateway.model.habits import Habits
from gateway.model.keys import CString, Host, Name, Positive, Seconds
from gateway.model.price_keys import Costs, Currency
from gateway.model.quality import DEFAULT_OVERDUE_S
from gateway.model.routing_keys import AddressRules, Label
from gateway.model.templates import BodyType, placeholders

# Any of these may hold a token, so a snapshot has them in `sealed_request`, and only the origin in `url`.
REQUEST_KEYS: Final = ("url", "probe_url", "headers", "parameters", "body")
NO_PASSWORD: Final = "-"  # stands in where a provider of the kind http is given none

_TWILIO_URL = "https://api.twilio.com"
_SMPP_KEYS = ("system_id", "bind_type", "tls", "packed", "tlvs", "fixed_tlvs", "backup_hosts", "shift_tables")
_GENERIC_KEYS = ("method", "body", "body_type", "carries", "answer", "receipt", "reply")
_HTTP_KEYS = (*REQUEST_KEYS, "username", "callback_url", "callback_version", "max_segments", "answers")
# A feature -> the placeholders of which the request needs one, or the provider could not know.
_SHOWN_BY = {"binary": ("hex", "base64"), "flash": ("flash",), "udh": ("udh",)}


class Provider(AddressRules, Habits):
    """An account at a carrier or aggregator, through which messages leave.

    For every `kind` but smpp, `host` and `port` are taken from `url`, and `system_id` is empty.
    """

    kind: http_api.Kind = "smpp"
    host: Host
    port: Annotated[int, Field(ge=1, le=65535)]
    system_id: CString
    bind_type: Literal["transceiver", "transmitter", "receiver"] = "transceiver"
    binds: Annotated[int, Field(ge=1, le=256)] = 1
    account: Name | None = None
    spread_tracking: bool = False  # its account's answers and receipts go to all trackers, by their ids
    smsc_id: Label | None = None  # a second name by which requests ask for it. Several providers may share one
    tls: bool = False
    tls_ca_file: str | None = None
    tls_cert_file: str | None = None
    enquire_link_seconds: Seconds = 15
    response_seconds: Seconds = 30
    failover_seconds: Seconds = 15
    receipt_overdue_seconds: Annotated[int, Field(ge=5, le=600)] = DEFAULT_OVERDUE_S
    max_tries: Positive = 5
    unanswered: Literal["resend", "unknown"] = "resend"
    max_resends: Annotated[int, Field(ge=0)] = 2
    # In a snapshot of format 2 this is empty, and `Config.price_lists` names the list.
    prices: Costs = {}
    currency: Currency | None = None  # of its prices

    # Of every kind that speaks HTTP.
    url: http_api.Address = Field(default="", repr=False)
    probe_url: http_api.Address = Field(default="", repr=False)
    username: Annotated[str, Field(max_length=200)] = ""
    headers: dict[http_api.HeaderName, http_api.HeaderValue] = Field(default={}, max_length=50, repr=False)
    parameters: dict[str, http_api.Text] = Field(default={}, max_length=100, repr=False)
    callback_url: http_api.CallbackUrl = ""  # where the provider reaches the nodes' HTTP port
    callback_version: Positive = 1  # raising it replaces the token in the addresses that the provider calls
    max_segments: Annotated[int, Field(ge=1, le=255)] | None = None
    answers: Annotated[tuple[http_api.AnswerRule, ...], Field(max_length=100)] = ()
    sealed_request: str = Field(default="", repr=False)

    # Of the kind http alone.
    method: Literal["GET", "POST", "PUT"] = "POST"
    body: http_api.Text = Field(default="", repr=False)
    body_type: BodyType = "json"
    carries: tuple[http_api.Feature, ...] = ("unicode", "long")
    answer: http_api.AnswerFields = http_api.AnswerFields()
    receipt: http_api.ReceiptFields | None = None
    reply: http_api.ReplyFields | None = None

    @property
    def speaks_http(self) -> bool:
        return self.kind != "smpp"

    @property
    def account_name(self) -> str:
        """Shared by the entries whose receipts may come through each other's connections."""
        return self.account or self.name

    @property
    def address(self) -> str:
        """Where it is, for people. It holds no secret."""
        if not self.speaks_http:
            return f"{self.host}:{self.port}"
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc}"

    @model_validator(mode="before")
    @classmethod
    def _complete_http_entry(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        kind = values.get("kind", "smpp")
        if kind == "smpp":
            if values.get("url"):
                raise ValueError("url is for HTTP providers; add kind: kannel, jasmin, twilio or http")
            return values
        values = {"system_id": ""} | values
        if kind == "twilio":
            values.setdefault("url", _TWILIO_URL)
        elif kind == "http":
            values.setdefault("password", NO_PASSWORD)
            if isinstance(values.get("body"), dict | list) and values.get("body_type", "json") == "json":
                values["body"] = json.dumps(values["body"])
        try:
            parts = urlsplit(http_api.check_address(str(values.get("url"))))
        except ValueError:
            return values | {"host": "unknown", "port": 80}  # the check of `url` says what is wrong
        return values | {"host": parts.hostname, "port": parts.port or (443 if parts.scheme == "https" else 80)}

    @model_validator(mode="after")
    def _rate_covers_binds(self) -> "Provider":
        if self.rate is not None and self.rate < self.binds:
            raise ValueError("each bind needs a share of the rate, so raise rate or lower binds")
        return self

    @model_validator(mode="after")
    def _keys_fit_kind(self) -> "Provider":
        foreign: tuple[str, ...] = _SMPP_KEYS if self.speaks_http else (*_HTTP_KEYS, "sealed_request")
        for key in (*foreign, *(() if self.kind == "http" else _GENERIC_KEYS)):
            if (value := getattr(self, key)) and value != Provider.model_fields[key].default:
                mend = "write username instead" if key == "system_id" else "remove it"
                raise ValueError(f"a provider of the kind {self.kind} has no {key}; {mend}")
        if self.speaks_http and not self.sealed_request:
            self._check_http()
        return self

    def _check_http(self) -> None:
        if not self.url:
            raise ValueError("add url, the address that takes its messages")
        if self.kind != "http" and not self.username:
            raise ValueError("add username" + ", which is the account's SID" * (self.kind == "twilio"))
        if self.concatenation == "sar":
            raise ValueError("concatenation: sar needs SMPP; choose udh, udh16 or payload")
        if self.kind == "http":
            self._check_description()
        elif self.receipt_ids != "same":
            raise ValueError(f"{self.kind} names a message in one way only; remove receipt_ids")
        if not self.callback_url and (self.receipts != "none" or self.reply):
            raise ValueError(
                "add callback_url, the address at which the provider reaches the nodes' HTTP port; "
                "or receipts: none, if it is to call nothing"
            )

    def _check_description(self) -> None:
        templates = (self.url, self.body, *self.headers.values(), *self.parameters.values())
        used = {name for template in templates for name in placeholders(template)}
        for needed in (("to", "to_plus"), ("text", "hex", "base64")):
            if used.isdisjoint(needed):
                raise ValueError(f"the request lacks {{{needed[0]}}}; put it in parameters, body or url")
        for feature in self.carries:
            if feature in _SHOWN_BY and used.isdisjoint(_SHOWN_BY[feature]):
                raise ValueError(f"it carries {feature}, so the request needs {{{_SHOWN_BY[feature][0]}}}")
        if self.password == NO_PASSWORD and not used.isdisjoint(("password", "basic_auth")):
            raise ValueError("the request uses the password, so add password")
        if self.body and self.method == "GET":
            raise ValueError("a GET has no body; write parameters instead")
        if self.body:
            http_api.check_body(self.body, self.body_type)
        if self.receipts != "none" and self.receipt is None:
            raise ValueError("add receipt, which says how its receipts read; or receipts: none")
        if self.receipt and self.answer.id is None and used.isdisjoint(("reference", "receipt_url")):
            raise ValueError("no receipt could be matched; add answer with its id, or put {reference} in the request")
