"""Matches providers' receipts to submits, by the ids that the providers gave. No I/O, no clock.

The result depends only on the order of the answers and receipts that share an account and a loose id. The tracker and
the report therefore get the same one from the same log.
"""

from collections.abc import Callable, Iterator
from typing import Final, Literal

from msgspec import Struct, field, msgpack, structs

from gateway.model.ids import loose
from gateway.model.records import Record, Reported, Submitted
from gateway.tracking.evidence import CONTESTED_EARLY_MS, Closing, Finding, Fit, Use, could_be_early, fit, weigh

# A submit is remembered this long after its message's last chance of a receipt, so that a later one finds no other.
REMEMBERED_MS: Final = 24 * 3_600_000
MAX_USES: Final = 256
_MAX_HELD: Final = 20  # receipts that wait under one id. Those that are not final may take half

# What a receipt means for one message:
#   own: it is this message's.
#   ambiguous: it is final, and is about this message or another.
#   respelt, misaddressed, repeated: it only adds a step to the timeline.
Bearing = Literal["own", "ambiguous", "respelt", "misaddressed", "repeated"]


class Match(Struct, gc=False):
    """A receipt, and what it means for one segment of a message."""

    bearing: Bearing
    receipt: Reported
    message_id: str
    accepted_at: int
    segment: int


class Held(Record):
    """A receipt for a known id that is not surely about any of its submits. It may be about one not yet answered."""

    receipt: Reported
    reviewed: bool = False


class ProviderId(Record, tag="provider-id/1"):
    """The recent uses of one loose id in one account."""

    uses: list[Use]
    held: list[Held] = field(default_factory=list)
    crowded_until: int = 0  # until then, a receipt may be about a use that was dropped for lack of room


class Orphan(Record, tag="orphan/1"):
    """The receipts for a provider's id that matches no submit yet. They are applied if the submit's event comes."""

    partition: int
    receipts: list[Reported]


decode_provider_id = msgpack.Decoder(ProviderId).decode
decode_orphan = msgpack.Decoder(Orphan).decode


def id_key(event: Submitted | Reported) -> str:
    """Equal for the answers and receipts that may belong together."""
    return f"{event.account}/{loose(event.key)}"


def _match(bearing: Bearing, receipt: Reported, use: Use) -> Match:
    return Match(bearing, receipt, use.message_id, use.accepted_at, use.segment)


def _has_room(waiting: int, receipt: Reported) -> bool:
    return waiting < (_MAX_HELD if receipt.status else _MAX_HELD // 2)


class Matcher:
    """Takes answers and receipts in the log's order, and says which message each receipt bears on.

    It is given the stored rows that a batch may touch, under their `id_key`. Afterwards the `changed_` sets say which
    to write back, and `to_review` has the ids for which `review` is to be called a moment later.
    """

    def __init__(self, ids: dict[str, ProviderId], orphans: dict[str, Orphan], grace_ms: int) -> None:
        self.ids, self.orphans = ids, orphans
        self.changed_ids: set[str] = set()
        self.changed_orphans: set[str] = set()
        self.to_review: dict[str, int] = {}  # -> the partition of message-events
        self.ambiguous: list[Reported] = []
        self._kept_ms = grace_ms + REMEMBERED_MS

    def answered(self, key: str, event: Submitted, partition: int) -> list[Match]:
        """Returns what follows for the receipts that came before this answer."""
        m = event.summary
        source, destination = event.sent_as or (m.source, m.destination)
        use = Use(event.key, m.id, event.segment, source, destination, m.accepted_at, m.expires_at, event.at)
        self.changed_ids.add(key)
        known = self._current(key, event.at) if key in self.ids else None
        if known is None:
            known = self.ids[key] = ProviderId([use])
            if key not in self.orphans:
                return []
        elif any(u.message == use.message and (u.segment, u.key) == (use.segment, use.key) for u in known.uses):
            return []
        else:
            self._add_rival(known, use)
        early = self._take_early(key, known, use)
        own = [receipt for receipt in early if receipt.status and weigh(receipt, known.uses) == (Finding.MATCH, [use])]
        if len({receipt.status for receipt in own}) > 1:  # they may be of two messages, of which this is either
            return self._give_up(own[0], [use])
        return [match for receipt in early for match in self._place(key, known, receipt, partition)]

    def reported(self, key: str, receipt: Reported, partition: int) -> list[Match]:
        known = self._current(key, receipt.at)
        if known is not None:
            return self._place(key, known, receipt, partition)
        orphan = self.orphans.setdefault(key, Orphan(partition, []))
        if receipt not in orphan.receipts and _has_room(len(orphan.receipts), receipt):
            orphan.receipts.append(receipt)
            self.changed_orphans.add(key)
        return []

    def review(self, key: str, is_awaited: Callable[[Reported], bool]) -> Iterator[Match | Reported]:
        """Settles the held receipts that no later answer has claimed.

        A Match only adds to a timeline. A Reported is the receipt without what kept it from matching, and is to be
        written to the log: the moment of a review is not in the log, so this is how a replay and the report learn of
        it. `is_awaited` says whether we have a message in flight to the recipient that a receipt names.
        """
        known = self.ids.get(key) or ProviderId([])
        for held in [held for held in known.held if not held.reviewed]:
            held.reviewed, receipt = True, held.receipt
            self.changed_ids.add(key)
            finding, uses = weigh(receipt, known.uses)
            if finding is Finding.UNCONFIRMED:
                yield structs.replace(receipt, key=uses[0].key)
            elif finding is Finding.ALREADY_REPORTED:
                yield _match("repeated", receipt, uses[-1])
            elif finding is Finding.SEVERAL_SPELLINGS and receipt.status:
                self.ambiguous.append(receipt)
                yield from (_match("respelt", receipt, use) for use in uses)
            elif finding is Finding.OTHER_RECIPIENT and uses:
                if not is_awaited(receipt):  # so the provider rewrites numbers, or puts something else there
                    yield structs.replace(receipt, recipient="")
                elif len(uses) == 1:
                    yield _match("misaddressed", receipt, uses[0])

    def _current(self, key: str, now_ms: int) -> ProviderId | None:
        """The id without the uses that are too old to get a receipt, or None if that leaves none."""
        known = self.ids.get(key)
        if known is None:
            return None
        oldest = now_ms - self._kept_ms
        if len(known.uses) > 1 or known.uses[0].expires_at < oldest:
            recent = [use for use in known.uses if use.expires_at >= oldest]
            if not recent:
                return None
            if len(recent) < len(known.uses):
                known.uses = recent
                self.changed_ids.add(key)
        return known

    def _add_rival(self, known: ProviderId, new: Use) -> None:
        for use in known.uses:
            # A receipt that was taken for an earlier use may have been the new one's, which came before its answer.
            closing = use.closing
            if (
                closing is not None
                and use.message != new.message
                and could_be_early(closing.at, new, contested=True)
                and fit(closing.recipient, new) >= fit(closing.recipient, use)
                and (closing.key == new.key or closing.key != use.key)
            ):
                use.closing = None
        known.uses.append(new)
        if len(known.uses) > MAX_USES:
            dropped = known.uses.pop(next((n for n, use in enumerate(known.uses) if use.closing), 0))
            if dropped.closing is None:
                known.crowded_until = max(known.crowded_until, dropped.expires_at + self._kept_ms)

    def _take_early(self, key: str, known: ProviderId, use: Use) -> list[Reported]:
        """Removes and returns the waiting receipts that could be about a new use."""

        def is_early(receipt: Reported) -> bool:
            contested = len(known.uses) > 1 or fit(receipt.recipient, use) is Fit.DIFFERS
            return could_be_early(receipt.at, use, contested=contested)

        early = []
        if orphan := self.orphans.get(key):
            early = [receipt for receipt in orphan.receipts if is_early(receipt)]
            orphan.receipts = [receipt for receipt in orphan.receipts if not is_early(receipt)]
            if early:
                self.changed_orphans.add(key)
            if not orphan.receipts:
                del self.orphans[key]
        early += [held.receipt for held in known.held if is_early(held.receipt)]
        known.held = [Held(held.receipt, reviewed=True) for held in known.held if not is_early(held.receipt)]
        return early

    def _place(self, key: str, known: ProviderId, receipt: Reported, partition: int) -> list[Match]:
        closing, only = Closing.of(receipt), known.uses[0]
        is_plain = only.key == receipt.key and receipt.recipient in ("", only.destination) and not known.crowded_until
        if is_plain and len(known.uses) == 1 and only.closing is None and receipt.status:  # the usual case, cheaply
            only.closing = closing
            self.changed_ids.add(key)
            return [Match("own", receipt, only.message_id, only.accepted_at, only.segment)]
        finding, uses = weigh(receipt, known.uses)
        for use in known.uses:
            # The same event again, unless another segment of that message shares the id and waits for its like.
            if use.closing == closing and not (finding is Finding.MATCH and uses[0].message == use.message):
                return [_match("own", receipt, use)]
        self.changed_ids.add(key)
        if finding is Finding.AMBIGUOUS or (receipt.at < known.crowded_until and finding is Finding.MATCH):
            return self._give_up(receipt, uses) if receipt.status else []
        if finding is Finding.MATCH:
            if receipt.status:
                uses[0].closing = closing
            return [_match("own", receipt, uses[0])]
        known.held = [held for held in known.held if held.receipt.at >= receipt.at - CONTESTED_EARLY_MS]
        if all(held.receipt != receipt for held in known.held) and _has_room(len(known.held), receipt):
            known.held.append(Held(receipt))
            self.to_review[key] = partition
        return []

    def _give_up(self, receipt: Reported, uses: list[Use]) -> list[Match]:
        """The uses stay open: their receipts may still come, and must not be taken for a later message's."""
        self.ambiguous.append(receipt)
        matches = [_match("ambiguous", receipt, use) for use in uses if not use.given_up]
        for use in uses:
            use.given_up = True
        return matches
