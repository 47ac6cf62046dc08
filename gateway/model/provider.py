"""A provider's entry in the configuration."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field, model_validator

from gateway.model.habits import Habits
from gateway.model.keys import CString, Digits, Host, Name, Positive, Seconds


class Provider(Habits):
    """An account at a carrier or aggregator, through which messages leave."""

    host: Host
    port: Annotated[int, Field(ge=1, le=65535)]
    system_id: CString
    bind_type: Literal["transceiver", "transmitter", "receiver"] = "transceiver"
    binds: Annotated[int, Field(ge=1, le=256)] = 1
    account: Name | None = None
    tls: bool = False
    tls_ca_file: str | None = None
    tls_cert_file: str | None = None
    enquire_link_seconds: Seconds = 15
    response_seconds: Seconds = 30
    failover_seconds: Seconds = 15
    max_tries: Positive = 5
    unanswered: Literal["resend", "unknown"] = "resend"
    max_resends: Annotated[int, Field(ge=0)] = 2
    # In a snapshot of format 2 this is empty, and `Config.price_lists` names the list.
    prices: dict[Digits, Annotated[Decimal, Field(ge=0)]] = {}

    @model_validator(mode="after")
    def _rate_covers_binds(self) -> "Provider":
        if self.rate is not None and self.rate < self.binds:
            raise ValueError("each bind needs a share of the rate, so raise rate or lower binds")
        return self
