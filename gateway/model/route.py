"""A route's entry in the configuration."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from gateway.model.keys import Country, Entry, Name, Prefix


class Route(Entry):
    """Which messages go to which providers, and how one of those is chosen."""

    providers: Annotated[tuple[Name, ...], Field(min_length=1)]
    prefix: Prefix = ""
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
