"""Compares what the customer was told with what the providers saw. It knows nothing of the gateway's insides."""

import bisect
import itertools
import re
from collections import Counter
from dataclasses import dataclass, field

from gateway.simulator.esme import whole_texts
from gateway.smpp.constants import ESM_UDH, TLV_MISSING_PARTS, Status
from gateway.text.udh import read_header
from tests.chaos.payer import PAID_PART

_NAME = re.compile(rb"m(\d+)/(\d+) ")
_TEMPORARY = {Status.QUEUE_FULL, 503}


@dataclass
class Verdict:
    """What the customer and the providers saw over one span of a run."""

    acknowledged: int = 0
    lost: int = 0
    invented: int = 0
    corrupted: int = 0
    indeterminate: int = 0  # not acknowledged, and sent all the same
    refused: int = 0
    refused_for_good: int = 0
    replies_repeated: int = 0
    duplicates: Counter = field(default_factory=Counter)  # PDUs, by provider
    last_burst: dict = field(default_factory=dict)  # by provider: see `last_burst`
    gaps_s: dict = field(default_factory=dict)
    peak_binds: dict = field(default_factory=dict)
    new_binds: dict = field(default_factory=dict)
    longest_wait_s: float = 0  # of a single-part message, from its acknowledgement


def peak_binds(binds, since, *, silent_is_unused=False):
    """A bind is in use while it is open; or, where a node is frozen, up to its last submit."""
    spans = [(bind.opened_at, bind.used_at if silent_is_unused else bind.closed_at) for bind in binds]
    spans = [span for span in spans if span[1] >= since]
    return max((sum(start <= at <= end for start, end in spans) for at, _ in spans), default=0)


def last_burst(smsc, since):
    """The most submits in any 100 ms of the last second of use of a bind that has been replaced since then."""
    most = 0
    for number, (bind, successor) in enumerate(itertools.pairwise(smsc.binds)):
        if successor.opened_at > since:
            times = [s.at for s in smsc.submits if s.bind == number and s.at > bind.used_at - 1]
            most = max([most, *(bisect.bisect_right(times, at + 0.1) - index for index, at in enumerate(times))])
    return most


def count_replies(sent, delivered):
    """How often each text came. `sent` has the replies' texts by their source, and `delivered` the customer's PDUs.

    If a fault makes a provider repeat one part of a reply that is already joined, that part follows as a partial reply.
    It counts as a repeat, provided that it is marked, is a piece of that reply, and the reply also came whole.
    """
    partial = [m for m in delivered if any(tag == TLV_MISSING_PARTS for tag, _ in m.tlvs)]
    got = Counter(whole_texts([m for m in delivered if m not in partial]))
    for m in partial:
        for piece in whole_texts([m]):
            whole = sent.get(m.source, "")
            got[whole if piece in whole and whole in got else piece] += 1
    return got


class Judge:
    """Matches each submit that reached a provider to the message that the customer sent."""

    def __init__(self, traffic):
        self._traffic = traffic
        self._read = dict.fromkeys(traffic.smscs, 0)
        self._arrivals = {}  # (message, part) -> [(provider, time, concatenation reference)]
        self._paid = {}  # the same for the prepaid customer
        self._unwanted = {}  # its messages that were refused -> by which provider
        self._faults = []  # (time, "invented" or "corrupted")
        self.detours = {}  # provider -> another that its messages may be routed to

    def read(self):
        for name, smsc in self._traffic.smscs.items():
            for submit in smsc.submits[self._read[name] :]:
                self._note(name, submit)
            self._read[name] = len(smsc.submits)

    def missing(self, first):
        self.read()
        return sum(sent.acknowledged and not self.is_whole(n, sent) for n, sent in self._since(first))

    def verdict(self, first, since, until, *, silent_is_unused=False):
        """On the messages from number `first`, and on the providers between two times."""
        found = Verdict(lost=self.missing(first))
        faults = Counter(kind for at, kind in self._faults if at >= since)
        found.invented, found.corrupted = faults["invented"], faults["corrupted"]
        got = count_replies(self._traffic.replies_sent, self._traffic.reply_parts)
        for number, sent in self._since(first):
            found.replies_repeated += max(0, got[self._traffic.replies_sent.get(sent.destination)] - 1)
            copies = [self._arrivals.get((number, part), []) for part in range(len(sent.pieces))]
            found.acknowledged += sent.acknowledged
            found.indeterminate += any(copies) and not sent.acknowledged
            found.refused += bool(sent.refusals)
            found.refused_for_good += not _TEMPORARY.issuperset(sent.refusals)
            found.duplicates.update(provider for arrivals in copies for provider, _, _ in arrivals[1:])
            if sent.acknowledged and len(copies) == 1 and copies[0]:
                found.longest_wait_s = max(found.longest_wait_s, min(a[1] for a in copies[0]) - sent.answered_at)
        for name, smsc in self._traffic.smscs.items():
            times = [since, *(submit.at for submit in smsc.submits if since < submit.at < until), until]
            found.gaps_s[name] = max(later - earlier for earlier, later in itertools.pairwise(times))
            found.last_burst[name] = last_burst(smsc, since)
            found.peak_binds[name] = peak_binds(smsc.binds, since, silent_is_unused=silent_is_unused)
            found.new_binds[name] = [bind.opened_at for bind in smsc.binds if bind.opened_at > since]
        return found

    def round_trip(self):
        """Over the whole run: every id that the customer was given, and every reply."""
        traffic, counts = self._traffic, Counter()
        for sent in traffic.sent:
            for id_ in filter(None, sent.ids):
                states = traffic.receipts.get(id_, [])
                counts["ids"] += 1
                counts["receipts lost"] += not states
                counts["with two final statuses"] += len(set(states)) > 1
                counts["with a wrong status"] += sent.acknowledged and bool(set(states) - {"DELIVRD"})
                counts["receipts repeated"] += max(0, len(states) - 1)
        got = count_replies(traffic.replies_sent, traffic.reply_parts)
        counts["replies"] = len(traffic.replies_sent)
        counts["replies lost"] = sum(text not in got for text in traffic.replies_sent.values())
        counts["replies invented"] = len(got.keys() - set(traffic.replies_sent.values()))
        counts["replies repeated"] = sum(got.values()) - len(got)
        return counts

    def carried(self):
        """provider -> the messages and segments that it got, each counted where its first copy came."""
        self.read()
        every = self._arrivals | {((number, "paid"), part): found for (number, part), found in self._paid.items()}
        firsts = {part: min(arrivals, key=lambda a: a[1])[0] for part, arrivals in every.items()}
        messages = Counter(provider for (_, part), provider in firsts.items() if part == 0)
        messages.update(self._unwanted.values())  # a report counts those too, with no segments
        return {provider: (messages[provider], count) for provider, count in Counter(firsts.values()).items()}

    def paid_segments(self):
        """By the number of the prepaid customer's message: how many of its segments a provider accepted."""
        return Counter(number for number, _ in self._paid)

    def _since(self, first):
        return enumerate(self._traffic.sent[first:], first)

    def is_whole(self, number, sent):
        """A handset joins only the parts that share a provider and a reference."""
        ways = [{(a[0], a[2]) for a in self._arrivals.get((number, part), [])} for part in range(len(sent.pieces))]
        return bool(set.intersection(*ways))

    def _note(self, provider, submit):
        m = submit.message
        place, _, start = read_header(m.data) if m.esm_class & ESM_UDH else (None, b"", 0)
        if paid := PAID_PART.match(m.data, start):
            if not submit.status:
                self._paid.setdefault(tuple(map(int, paid.groups())), []).append((provider, submit.at))
            elif submit.status == Status.INVALID_DESTINATION:
                self._unwanted.setdefault(int(paid[1]), provider)
            return
        named = _NAME.match(m.data, start)
        number, part = map(int, named.groups()) if named else (-1, 0)
        if not 0 <= number < len(self._traffic.sent) or part >= len((sent := self._traffic.sent[number]).pieces):
            self._faults.append((submit.at, "invented"))
            return
        numbering = (place.number, place.total) if place else (1, 1)
        expected = (sent.pieces[part], sent.destination, (part + 1, len(sent.pieces)))
        routed = provider in (sent.provider, self.detours.get(sent.provider))
        if (m.data[start:], m.destination, numbering) != expected or not routed:
            self._faults.append((submit.at, "corrupted"))
        else:
            self._arrivals.setdefault((number, part), []).append((provider, submit.at, place and place.reference))
