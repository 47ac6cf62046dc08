"""The fault in which a node dies just as quality moves a customer's traffic from one provider to another."""

import asyncio
import itertools
import random
import secrets
from collections import Counter, defaultdict

from gateway.kafka.blocking import Kafka
from gateway.model.config import Customer, Provider, Route
from gateway.model.quality import decode_picture
from gateway.operations.configure import remove
from gateway.runtime.clock import monotonic
from gateway.simulator.esme import Esme
from gateway.simulator.habits import Habits
from gateway.simulator.smsc import Smsc
from gateway.smpp.codec import ShortMessage
from gateway.smpp.receipts import parse_receipt
from tests.chaos.faults import AS_FOR_A_KILL, fault, patiently
from tests.chaos.rig import NODES
from tests.chaos.traffic import PROVIDERS, SENDER, WINDOW

_NAME = "steered"
_RATE = 200
_MOST_REPEATS = WINDOW + _RATE // 10  # at the provider whose node is killed
_DEMOTED_WITHIN_S = 120


def _await_demotion(settings):
    kafka = Kafka(settings)
    for record in kafka.follow(kafka.topics.picture, 0, _DEMOTED_WITHIN_S):
        if record is not None and any(d.provider == "failing" for d in decode_picture(record.value()).demotions):
            return True
    return False


class _Customer:
    """Sends numbered messages over a bind to a node that stays up."""

    def __init__(self, bind):
        self.bind, self.ids, self.is_sending = bind, {}, True  # text -> id

    async def send(self):
        async def submit(text):
            to = f"44740{random.randrange(10**7):07}"
            status, id_ = await self.bind.submit(ShortMessage(SENDER, to, text, registered_delivery=1))
            if not status:
                self.ids[text] = id_

        began = monotonic()
        async with asyncio.TaskGroup() as tasks:
            for number in itertools.takewhile(lambda _: self.is_sending, itertools.count()):
                tasks.create_task(submit(f"s{number}".encode()))
                await asyncio.sleep(began + number / _RATE - monotonic())

    def outcomes(self):
        states = defaultdict(set)
        for receipt in map(parse_receipt, self.bind.delivered):
            states[receipt.message_id].add(receipt.state)
        return states


@fault("`kill -9` a node while quality moves traffic to another provider", 8, AS_FOR_A_KILL)
async def kill_during_shift(story):
    """The node dies within 150 ms of the picture, when its routers have adopted it or are about to."""
    rig, password = story.rig, secrets.token_hex(4)
    smscs = {"failing": Smsc(Habits(misbehaviours=("undelivered",), every=1)), "working": Smsc()}
    login = {"host": "127.0.0.1", "system_id": "x", "password": "x", "receipt_overdue_seconds": 5}
    providers = [Provider(name=name, port=(await smsc.start()).port, **login) for name, smsc in smscs.items()]
    route = Route(name=_NAME, customer=_NAME, providers=list(smscs), strategy="quality")
    await story.traffic.configure(Customer(name=_NAME, password=password), *providers, route)
    story.affected, story.owners = set(PROVIDERS), await rig.owners()  # the new binds may have moved others
    victim = await story.node(rebalancer=False)
    port = rig.layout.node_ports(next(n for n, node in enumerate(NODES, 1) if node != victim))[0]
    customer = _Customer(await Esme().bind(f"127.0.0.1:{port}", _NAME, password))
    sending = asyncio.create_task(customer.send())

    if not await asyncio.to_thread(_await_demotion, rig.settings):
        story.failures.append("the failing provider was not demoted")
    await asyncio.sleep(random.uniform(0.05, 0.15))
    held = story.held_by(victim)
    await story.lose(victim)
    story.affected = set(PROVIDERS)
    settled_at = monotonic()
    await asyncio.sleep(3)
    customer.is_sending = False
    await sending
    await patiently(lambda: customer.outcomes().keys() >= set(customer.ids.values()), 60)

    got = {name: Counter(submit.message.data for submit in smsc.submits) for name, smsc in smscs.items()}
    outcomes, repeats = customer.outcomes(), {name: texts.total() - len(texts) for name, texts in got.items()}
    late = {name: sum(submit.at > settled_at for submit in smsc.submits) for name, smsc in smscs.items()}
    counts = {
        "steered messages were lost": len(customer.ids.keys() - got["failing"].keys() - got["working"].keys()),
        "went to both providers": len(got["failing"].keys() & got["working"].keys()),
        "did not get one outcome": sum(len(outcomes[id_]) != 1 for id_ in customer.ids.values()),
        **{f"repeats at {name}": n * (n > _MOST_REPEATS * (name in held)) for name, n in repeats.items()},
        "still went to the failing provider": late["failing"] * (late["failing"] > sum(late.values()) / 10),
    }
    story.failures += [f"{count} {what}" for what, count in counts.items() if count]
    story.notes.append(f"{len(customer.ids):,} steered messages, {sum(repeats.values())} repeated")
    story.delivered_to_others += len(got["working"])
    customer.bind.close("the fault is over")
    await asyncio.to_thread(remove, rig.settings, customers={_NAME}, providers=set(smscs), routes={_NAME})
    for smsc in smscs.values():
        smsc.stop()
