"""Reads again what providers sent and we set aside, as a newer release or mended keys may understand it."""

import contextlib

from gateway.kafka.blocking import Kafka
from gateway.model.config import Provider
from gateway.model.errors import OperatorError
from gateway.model.records import DeadLetter, Outgoing
from gateway.operations.http_providers import read_letter_again
from gateway.providers.http.incoming import decode_callback
from gateway.providers.inbound import Inbound
from gateway.providers.smpp.deliveries import read_delivery
from gateway.providers.transport import Arrival, Unreadable
from gateway.queues.effects import Effects
from gateway.queues.journal import take_records
from gateway.registry.secrets import Vault
from gateway.registry.store import published_config
from gateway.routing.live import LiveConfig
from gateway.routing.table import Table
from gateway.runtime.settings import load_settings
from gateway.smpp import constants as c
from gateway.smpp.codec import Pdu
from gateway.smpp.constants import PeerError
from gateway.smpp.salvage import salvage

TOPIC_PREFIX = "provider:"  # then its name; such a letter came from no Kafka topic

_ANY_PROVIDER = Provider(name="any", password="none", host="localhost", port=2775, system_id="")


def read_again(letter: DeadLetter, provider: Provider = _ANY_PROVIDER) -> Arrival:
    """Whether a PDU can be read at all depends on no key of its provider."""
    # The letter holds only the body. A data_sm is known by its message_payload, where a deliver_sm has other fields.
    command = c.DELIVER_SM
    with contextlib.suppress(PeerError):
        command = c.DATA_SM if salvage(letter.value, data_sm=True)[0].data else command
    return read_delivery(Pdu(command=command, status=0, sequence=0, body=letter.value), provider, letter.at)


def is_readable(letter: DeadLetter) -> bool:
    """An HTTP provider's call counts as readable, as that depends on keys which the operator may have mended."""
    return decode_callback(letter.value) is not None or not isinstance(read_again(letter), Unreadable)


def records_for(kafka: Kafka, letters: list[DeadLetter]) -> list[Outgoing]:
    """What a node would have written for these letters. Raises OperatorError."""
    settings, config, records = load_settings(), published_config(kafka), []
    inbound = Inbound(settings, kafka.topics, LiveConfig(Table(config)))
    for letter in letters:
        provider = config.providers.get(letter.topic.removeprefix(TOPIC_PREFIX))
        if provider is None:
            raise OperatorError(f"The provider of {letter.name} was removed, so discard it. Nothing was replayed.")
        is_call = decode_callback(letter.value) is not None
        arrivals = read_letter_again(letter, provider, Vault(settings)) if is_call else [read_again(letter, provider)]
        if reasons := [arrival.reason for arrival in arrivals if isinstance(arrival, Unreadable)]:
            raise OperatorError(f"{letter.name} still cannot be read: {reasons[0]}. Nothing was replayed.")
        inbound.add(provider, arrivals, effects := Effects())
        records += take_records(effects, kafka.topics)
    return records
