"""What a test message shows about a provider's habits. No I/O.

Only what was seen becomes a key. What would be a guess, such as the meaning of a vendor's word, becomes a note.
"""

from dataclasses import dataclass, field
from typing import Any

import yaml

from gateway.model.addresses import receipt_recipient
from gateway.model.config import Provider
from gateway.model.habits import Habits
from gateway.model.keys import Peer
from gateway.model.numbers import country_of, from_national
from gateway.operations.trial_link import Report, SentPart
from gateway.providers.smpp.deliveries import USUAL_MEANINGS, find_receipt
from gateway.smpp.constants import Status
from gateway.smpp.receipts import STATES, standard_state

Keys = dict[str, Any]

# Statuses by the field that they refuse (5.1.3).
_SOURCE = (Status.INVALID_SOURCE, 0x48, 0x49)
_DESTINATION = (Status.INVALID_DESTINATION, 0x50, 0x51)
_CONCATENATION = (Status.INVALID_MESSAGE_LENGTH, Status.INVALID_ESM_CLASS)
# These are about one account, and not about its carrier.
_OF_THE_ACCOUNT = {
    "address_range",
    "backup_hosts",
    "local_address",
    "replies_to",
    "tls_server_name",
    *Peer.model_fields,
}
_PROFILE_KEYS = ["alphabet", "packed", "concatenation", "tlvs"] + [
    key for key in Habits.model_fields if key not in _OF_THE_ACCOUNT
]


@dataclass
class Learnt:
    """The keys that a trial found, and what it has to leave to the operator."""

    keys: Keys = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def alternatives(status: int, provider: Provider, sender: str, number: str) -> list[Keys]:
    """Other ways to write the field that a status refuses, the likeliest first. Keys that are set stay as they are."""
    found: list[Keys] = []
    if status in _DESTINATION:
        found = [{"destination_format": "plus"}, {"destination_format": "00"}]
        if country := provider.country or country_of(number):
            found.append({"destination_format": "national", "country": country})
        found += [{"destination_ton": 0, "destination_npi": npi} for npi in (1, 0)]
    elif status in _SOURCE and not sender.isdecimal():
        found = [{"alphanumeric_ton": ton, "alphanumeric_npi": npi} for ton, npi in ((5, 1), (0, 0), (0, 1))]
    elif status in _SOURCE:
        found = [{"source_format": "plus"}] if len(sender) > 8 else []
        found += [
            {"source_ton": ton, "source_npi": npi} for ton, npi in ((3, 0), (0, 0), (0, 1), (3, 1), (6, 0), (1, 1))
        ]
    elif status in _CONCATENATION and provider.interface_version != "3.3":
        found = [{"concatenation": "sar"}, {"concatenation": "payload"}]
    return [keys for keys in found if all(key == "country" or _is_default(provider, key) for key in keys)]


def field_refused(status: int) -> tuple[int, ...]:
    """All the statuses that refuse the same field as this one."""
    return next((group for group in (_SOURCE, _DESTINATION, _CONCATENATION) if status in group), (status,))


def learn_from_receipts(provider: Provider, parts: list[SentPart], number: str, *, waited: bool) -> Learnt:
    """At least one of the parts has a report. Unless the link `waited` to the end, a missing one shows nothing."""
    reports = [report for part in parts for report in part.reports]
    formats = [report.id_format for report in reports]
    # An id that fits several formats has the preferred one, so any other is the better evidence.
    learnt = Learnt({"receipt_ids": next((f for f in formats if f != provider.receipt_ids), provider.receipt_ids)})
    any_ended = any(part.has_ended for part in parts)
    reported = [part.has_ended if any_ended else bool(part.reports) for part in parts]
    if len({part.id for part in parts}) < len(parts):
        learnt.keys["receipts"] = "last"  # one id for all parts, so one receipt
    elif waited and provider.receipts == "all" and not all(reported):
        learnt.keys["receipts"] = "first" if reported[0] else "last"
    if any(find_receipt(report.pdu, provider) is None for report in reports):
        learnt.keys["unmarked_receipts"] = True
    if (country := country_of(number)) and provider.country is None:
        named = {receipt_recipient(provider, report.pdu.source, report.pdu.source_ton) for report in reports}
        if any(n and n != number and from_national(n, country, surely_national=True) == number for n in named):
            learnt.keys["country"] = country
    for part in parts:
        for report in part.reports:
            is_last = report is part.reports[-1] and not any_ended
            _learn_state(provider, report, learnt, is_last=is_last, is_followed=part.has_ended)
    return learnt


def _learn_state(provider: Provider, report: Report, learnt: Learnt, *, is_last: bool, is_followed: bool) -> None:
    receipt = report.receipt
    word = receipt.word or receipt.state
    if word in provider.receipt_states or (standard_state(word) in STATES and not is_last):
        return
    if is_last:
        note = f"{word} was its last word. If the provider says that it is final, give its meaning in receipt_states."
        if note not in learnt.notes:
            learnt.notes.append(note)
    elif (meaning := USUAL_MEANINGS.get(receipt.state)) or is_followed:
        # Its message_state says what the word means, or else a final receipt followed it.
        meaning = meaning or "sent"
        learnt.keys.setdefault("receipt_states", dict(provider.receipt_states))[word] = meaning


def as_profile(provider: Provider, notes: list[str]) -> str:
    """The provider's habits as a `profiles` section for `apply`."""
    dumped = provider.model_dump(mode="json", include=set(_PROFILE_KEYS))
    keys = {key: dumped[key] for key in _PROFILE_KEYS if not _is_default(provider, key)}
    keys |= {"receipts": provider.receipts, "receipt_ids": provider.receipt_ids}
    if provider.fixed_tlvs:
        keys["fixed_tlvs"] = {f"0x{tag:04X}": value for tag, value in provider.fixed_tlvs.items()}
    text = yaml.safe_dump({"profiles": [{"name": provider.name} | keys]}, sort_keys=False).replace("${", "$${")
    return text + "".join(f"  # {note}\n" for note in notes)


def _is_default(provider: Provider, key: str) -> bool:
    return bool(getattr(provider, key) == Provider.model_fields[key].default)
