"""An hour's outage of one provider and its recovery, over virtual time, under `failover` and under `quality`.

The routing table, the tracker's correlator and observer, and the judge are the product's. Kafka and the providers are
simulated, and the judge gets each slot's observations unsummed, ten seconds after the slot's end.
"""

import heapq
import itertools
import random
from dataclasses import dataclass, field

from benchmarks.table import row
from gateway.model.config import Config, Provider, Route
from gateway.model.quality import SLOT_MS, decode_observations
from gateway.model.records import Message, MessageSummary, Reported, Submitted
from gateway.routing.demotions import Demotions
from gateway.routing.table import Table
from gateway.tracking.correlation import Correlator
from gateway.tracking.matching import Match
from gateway.tracking.observing import Observer
from spark_apps.quality.judging import ProviderJudge
from spark_apps.quality.sums import SlotSum

RATE = 20
_MINUTE_MS = 60_000
_START_MS = 1_800_000_000_000
OUTAGE = range(_START_MS + 10 * _MINUTE_MS, _START_MS + 70 * _MINUTE_MS)
_END_MS = _START_MS + 90 * _MINUTE_MS
_DELIVERS = {"first": 0.95, "second": 0.92}  # when it is well
_CUSTOMERS = {"bank": 6, "shop": 3, "clinic": 1}  # by weight


@dataclass
class Result:
    """What one strategy made of the same traffic."""

    sent: int = 0
    delivered: int = 0
    shares: list[tuple[int, float]] = field(default_factory=list)  # each slot's end, and the first provider's share

    @property
    def moves(self):
        """When the first provider lost most of the traffic, and when it won it back, in turn."""
        return [at for (_, before), (at, now) in itertools.pairwise(self.shares) if (before > 0.5) != (now > 0.5)]

    @property
    def away_s(self):
        """From the outage's start until the first provider has a tenth of a slot's traffic or less."""
        return next(((at - OUTAGE.start) / 1000 for at, share in self.shares if share <= 0.1), None)


def _fate(provider, at, kind, chance):
    """A receipt's status and delay, or None. A twentieth of receipts take minutes, as to a handset that is off."""
    is_out = provider == "first" and at in OUTAGE
    status = "delivered" if chance.random() < _DELIVERS[provider] and not is_out else "undelivered"
    delay_ms = chance.uniform(60_000, 600_000) if chance.random() < 0.05 else 1000 * chance.lognormvariate(1.2, 0.7)
    return None if is_out and kind == "silent" else (status, int(delay_ms))


def simulate(strategy, kind, seed=1):
    login = {"host": "smsc.example", "port": 2775, "system_id": "x", "password": "x"}
    config = Config(
        providers={name: Provider(name=name, **login) for name in _DELIVERS},
        routes={"all": Route(name="all", providers=list(_DELIVERS), strategy=strategy)},
    )
    chance, result, table, judge = random.Random(seed), Result(), Table(config), ProviderJudge()
    judge.configure(config)
    histories, receipts, on_its_way, numbers = {}, [], [], itertools.count()
    for slot in range(_START_MS, _END_MS, SLOT_MS):
        facts, now = [], slot + SLOT_MS
        for at in range(slot, now, 1000 // RATE):
            customer, id_ = chance.choices(list(_CUSTOMERS), _CUSTOMERS.values())[0], f"m{next(numbers):031x}"
            message = Message(id_, customer, "Shop", f"44740{chance.randrange(10**7):07}", (), at, at + 10**8)
            name = table.assign(message)[0].name
            facts.append(Submitted(MessageSummary.of(message), at, name, name, id_, id_, 0, 1, -1))
            if fate := _fate(name, at, kind, chance):
                heapq.heappush(receipts, (at + fate[1], id_, name, fate[0]))
                result.delivered += fate[0] == "delivered"
        result.sent += len(facts)
        result.shares.append((now, sum(fact.provider == "first" for fact in facts) / len(facts)))
        ids = {fact.summary.id for fact in facts}
        while receipts and receipts[0][0] < now:
            at, id_, name, status = heapq.heappop(receipts)
            facts.append(Match("own", Reported(at, name, id_, status, "", ""), id_, 0, 0))
            ids.add(id_)
        judge.add(on_its_way)
        table = table.with_demotions(Demotions(judge.judge(now)))
        on_its_way = _tracked(histories, facts, ids)
        on_its_way += [SlotSum(name, "", "", slot, read_to=now) for name in _DELIVERS]
    return result


def _tracked(histories, facts, ids):
    before = {id_: (histories[id_].status, len(histories[id_].steps)) for id_ in ids if id_ in histories}
    correlator, observer = Correlator(histories, 0), Observer()
    for fact in facts:
        correlator.apply(fact, 0)
    observer.changed(histories, correlator.changed_histories, before)
    return [
        SlotSum(o.provider, o.country, o.customer, o.slot, o.sent, o.delivered, o.failed, o.delay_ms)
        for o in decode_observations(observer.record()).rows
    ]


def measure_outage():
    for kind, title in (
        ("silent", "accepts all and reports nothing"),
        ("failing", "reports every message undelivered"),
    ):
        plain, steered = simulate("failover", kind), simulate("quality", kind)
        counts = (f"{one.delivered:,} ({one.delivered / one.sent:.1%})" for one in (plain, steered))
        row(f"A provider {title} for an hour: delivered of {plain.sent:,}", "failover {}, quality {}".format(*counts))
        back_s = (steered.moves[-1] - OUTAGE.stop) / 1000
        found = f"after {steered.away_s:.0f} s; back {back_s:.0f} s after its recovery; {len(steered.moves)} moves"
        row(
            "It is down to a tenth of the traffic",
            found,
            "180 s; 2 moves",
            steered.away_s <= 180 and len(steered.moves) == 2,
        )
