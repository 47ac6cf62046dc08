"""A customer's entry in the configuration."""

import re
from typing import Annotated, Literal

from pydantic import Field, model_validator

from gateway.model.keys import Country, Digits, Peer, Positive, Url
from gateway.model.records import TrafficClass


class Customer(Peer):
    """An account that sends messages, and gets their receipts and its replies."""

    max_binds: Positive | None = None
    max_segments: Annotated[int, Field(ge=1, le=255)] = 255
    traffic_class: TrafficClass = "normal"
    country: Country | None = None
    numbers: tuple[Digits, ...] = ()
    webhook: Url | None = None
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
