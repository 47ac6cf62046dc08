"""What deliveries know of the part that answers replies. That one admits messages, so it lies in a layer above."""

from collections.abc import Container
from typing import Protocol

from gateway.delivery.calls import Call, Context, Result
from gateway.model.records import Message
from gateway.queues.effects import Effects


class Send(Protocol):
    """Makes one call for the delivery at hand. An address that is `trusted` is the operator's, and is not guarded."""

    async def __call__(self, call: Call, *, trusted: bool = ...) -> Result: ...


class Responder(Protocol):
    """Delivers the replies of some callback styles itself, because an answer to the handset may follow."""

    @property
    def styles(self) -> Container[str]: ...

    async def respond(self, reply: Message, style: str, context: Context, send: Send, effects: Effects) -> Result:
        """A result with a `failure` has the reply tried again, as after any call."""
