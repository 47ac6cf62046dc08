"""What an operator asks about an HTTP provider: the addresses to give to it, and a trial of its account."""

import asyncio
from collections.abc import Callable

import msgspec

from gateway.model.config import Config, Provider
from gateway.model.errors import OperatorError
from gateway.model.ids import new_id
from gateway.model.records import DeadLetter, Message
from gateway.model.templates import Unfit
from gateway.providers.http.api import Api, Call
from gateway.providers.http.client import Client
from gateway.providers.http.incoming import decode_callback
from gateway.providers.http.kinds import KINDS, api_of
from gateway.providers.http.outgoing import Sms
from gateway.providers.http.probing import probe
from gateway.providers.transport import Arrival, ConnectFailed, Unreadable
from gateway.registry.document import suggest
from gateway.registry.secrets import Vault
from gateway.runtime.clock import wall_ms
from gateway.text import alphabets


class CallbackAddresses(msgspec.Struct, frozen=True, kw_only=True):
    """Where one provider is to call. The fields are the keys in `callbacks --json`."""

    provider: str
    kind: str
    receipts: str | None
    replies: str | None


def callback_addresses(config: Config, name: str, vault: Vault) -> CallbackAddresses:
    if (provider := config.providers.get(name)) is None:
        choices = [other.name for other in config.providers.values() if other.speaks_http]
        raise OperatorError(f"There is no provider {name}; {suggest(name, choices)}")
    if not provider.speaks_http:
        raise OperatorError(f"{name} speaks SMPP, so its receipts and replies come on its binds.")
    if not provider.callback_url:
        raise OperatorError(f"{name} has no callback_url. Add the address at which it reaches the nodes' HTTP port.")
    api = api_of(provider, vault)
    receipts, replies = api.receipt_address() or None, api.reply_address() or None
    return CallbackAddresses(provider=name, kind=provider.kind, receipts=receipts, replies=replies)


def read_letter_again(letter: DeadLetter, provider: Provider, vault: Vault) -> list[Arrival]:
    """What a call that was set aside says, by the provider's stored entry as it is now."""
    callback = decode_callback(letter.value)
    if callback is None or not provider.speaks_http:
        return [Unreadable(letter.value, "the provider has changed its protocol since")]
    return list(api_of(provider, vault).read_callback(callback, letter.at))


def try_http_provider(provider: Provider, vault: Vault, message: Message | None, say: Callable[[str], None]) -> None:
    """Probes the provider from this machine, and sends a short text with the addresses of `message`.

    `provider` has its secrets in clear. The receipt goes to the nodes, so it is not awaited. Raises OperatorError.
    """
    try:
        asyncio.run(_try(KINDS[provider.kind](provider, vault.callback_token(provider)), message, say))
    except (ConnectFailed, Unfit) as error:
        raise OperatorError(f"The trial of {provider.name} failed: {error}.") from None


async def _try(api: Api, message: Message | None, say: Callable[[str], None]) -> None:
    provider, client = api.provider, Client(api.provider)
    await probe(api, client, lambda: True, strict=False)
    say(f"{provider.address} answered a probe.")
    if message is None:
        return
    now_ms = wall_ms()
    sms = Sms(coding=alphabets.GSM, data=b"Heliograph test message")
    request = api.request(Call(message=message, sms=sms, reference=new_id(now_ms), now_ms=now_ms))
    socket = await client.take()
    socket.write(request)
    await socket.has_ended(provider.response_seconds)
    socket.close()
    if socket.response is None:
        raise OperatorError(f"The test message got no answer ({socket.failure or 'timeout'}). Ask the provider.")
    reading = api.read_answer(socket.response)
    if reading.meaning != "accepted":
        raise OperatorError(
            f"The test message was not accepted: {api.explain(socket.response, reading)}. "
            "Check that the account may use this test_sender and test_number."
        )
    say(f"The test message was accepted{f' as {reading.id}' if reading.id else ''}. See whether the handset got it.")
