"""The matcher and the correlator together, as the store runs them, with dictionaries for tables."""

from collections import Counter

from gateway.model.records import Reported, Submitted, encode
from gateway.tracking.correlation import Correlator, decode_history
from gateway.tracking.matching import Match, Matcher, decode_orphan, decode_provider_id, id_key
from tests.unit.builders import HOUR_MS


class _Table(dict):
    """A batch's copies of stored rows."""

    def __init__(self, stored, decode, keys):
        super().__init__({key: decode(encode(stored[key])) for key in keys if key in stored})


class Ledger:
    """Each event is a batch of its own, and only the rows that it marks as changed outlive it."""

    def __init__(self, *events, **options):
        self.histories, self.ids, self.orphans = {}, {}, {}
        self.receipts, self.outcomes, self.log = [], Counter(), []
        self._options = options
        self.add(*events)

    def add(self, *events):
        for event in events:
            self.log.append(event)
            if not isinstance(event, (Submitted, Reported)):
                self._apply([event])
                continue
            key = id_key(event)
            matcher = self._matcher(key)
            is_answer = isinstance(event, Submitted)
            facts = [event, *matcher.answered(key, event, 0)] if is_answer else matcher.reported(key, event, 0)
            self._save(matcher)
            self._apply(facts)
        return self

    def review(self, awaited=()):
        """As the sweeps of the next seconds do. `awaited` has the numbers to which we have messages in flight."""
        for key in list(self.ids):
            while any(not held.reviewed for held in self.ids[key].held):
                matcher = self._matcher(key)
                found = list(matcher.review(key, lambda receipt: receipt.recipient in awaited))
                self._save(matcher)
                self._apply([item for item in found if isinstance(item, Match)])
                self.add(*(item for item in found if isinstance(item, Reported)))
        return self

    @property
    def statuses(self):
        return {id_: history.status for id_, history in self.histories.items()}

    def steps(self, id_):
        return [event for _, event, _ in self.histories[id_].steps]

    def _matcher(self, key):
        return Matcher(_Table(self.ids, decode_provider_id, [key]), _Table(self.orphans, decode_orphan, [key]), HOUR_MS)

    def _save(self, matcher):
        self.ids |= {key: matcher.ids[key] for key in matcher.changed_ids}
        for key in matcher.changed_orphans:
            self.orphans.pop(key, None)
            self.orphans |= {key: matcher.orphans[key]} if key in matcher.orphans else {}

    def _apply(self, facts):
        ids = [fact.message_id if isinstance(fact, Match) else fact.summary.id for fact in facts]
        batch = Correlator(_Table(self.histories, decode_history, ids), HOUR_MS, **self._options)
        for fact in facts:
            batch.apply(fact, partition=0)
        self.histories |= {id_: batch.histories[id_] for id_ in batch.changed_histories}
        self.receipts += batch.receipts
        self.outcomes += batch.outcomes
