"""The faults in which a node dies while it works through a campaign that the operator has cancelled or held."""

import asyncio
import contextlib
import secrets
from collections import Counter

import aiohttp

from gateway.kafka.blocking import Kafka
from gateway.model.config import Customer, Provider, Route
from gateway.model.money import parse_amount
from gateway.model.selections import Selection
from gateway.operations import holding
from gateway.operations.cancelling import cancel_selection
from gateway.operations.census import count_selection
from gateway.operations.configure import remove
from gateway.operations.credit import Accounts
from gateway.registry.store import published_config
from gateway.runtime.clock import monotonic, wall_ms
from gateway.simulator.esme import Esme
from gateway.simulator.smsc import Smsc
from gateway.smpp.codec import decode_short_message
from gateway.smpp.receipts import parse_receipt
from tests.chaos.faults import AS_FOR_A_KILL, fault, patiently
from tests.chaos.traffic import WINDOW
from tests.integration.platform import until

_SIZE, _RATE, _PRICE = 20_000, 20, "0.01"
_MOST_REPEATED = WINDOW + _RATE // 10
_BITES_WITHIN_S = 2
_PATIENCE_S = 120


class Campaign:
    """A customer with a long queue at a slow provider of its own. It notes each receipt's state."""

    def __init__(self, story):
        self.story, self.rig, self.smsc = story, story.rig, Smsc()
        self.name, self._password = f"campaign-{secrets.token_hex(2)}", secrets.token_hex(4)
        self.ids, self.states = [], {}

    @contextlib.asynccontextmanager
    async def queued(self):
        name, bind = self.name, Esme()
        await self.smsc.start()
        try:
            customer = Customer(
                name=name, password=self._password, deliver_by="smpp", prices={"44": _PRICE}, window=100
            )
            route = Route(name=name, customer=name, providers=[name])
            await self.story.traffic.configure(customer, self.provider(rate=_RATE), route)
            self.story.owners = await self.rig.owners()
            [self.node] = self.story.owners.pop(name)
            self.kafka = await asyncio.to_thread(Kafka, self.rig.settings)
            self.config = await asyncio.to_thread(published_config, self.kafka)
            smpp, http = self.rig.layout.node_ports(2 if self.node == "node-1" else 1)[:2]
            bind.on_delivery = self._delivered
            await bind.bind(f"127.0.0.1:{smpp}", name, self._password)
            await self._post(http)
            await until(self._is_routed)
            yield self
            await asyncio.to_thread(remove, self.rig.settings, customers=[name], providers=[name], routes=[name])
        finally:
            bind.close("the fault is over")
            self.smsc.stop()

    def provider(self, **settings):
        return Provider(name=self.name, host="127.0.0.1", port=self.smsc.port, system_id="x", password="x", **settings)

    async def count(self):
        return await asyncio.to_thread(count_selection, self.kafka, self.config, Selection(customer=self.name))

    async def kill_its_node(self, after_s):
        """Call just after the order was stored."""

        async def note_what_is_left():
            left = (await self.count()).count("provider")
            self.story.notes.append(f"{left:,} of {_SIZE:,} were still queued at the kill")
            self.story.failures += ["the kill came too late to test anything"] * (not left)

        ordered_at = monotonic()
        await asyncio.sleep(after_s)
        await self.story.lose(self.node, note_what_is_left())
        if self.smsc.submits[-1].at > ordered_at + _BITES_WITHIN_S:
            self.story.failures.append(f"a message left over {_BITES_WITHIN_S} s after the order")

    async def judge(self, unsent_states):
        """`unsent_states` are the receipts that a message which never left may have."""
        await patiently(lambda: len(self.states) >= _SIZE, _PATIENCE_S)
        copies = Counter(int(submit.message.data) for submit in self.smsc.submits)
        told = [self.states.get(id_, set()) for id_ in self.ids]
        outcomes = Counter(state for states in told for state in states)
        self.story.delivered_to_others += outcomes["DELIVRD"]
        repeated = copies.total() - len(copies)
        self.story.notes.append(", ".join(f"{n:,} {state}" for state, n in outcomes.items()) + f", {repeated} repeated")
        counts = {
            "have no outcome": sum(not states for states in told),
            "have two outcomes": sum(len(states) > 1 for states in told),
            "left, and were called cancelled": sum("DELETED" in told[number] for number in copies),
            "never left, and have a wrong outcome": sum(
                bool(states - unsent_states) for number, states in enumerate(told) if number not in copies
            ),
            "were repeated beyond the bound": max(0, repeated - _MOST_REPEATED),
        }
        self.story.failures += [f"{n} of the campaign's messages {what}" for what, n in counts.items() if n]
        due, deadline = -parse_amount(_PRICE) * (_SIZE - outcomes["DELETED"]), monotonic() + 30
        while (balance := await asyncio.to_thread(self._balance)) != due and monotonic() < deadline:
            await asyncio.sleep(0.5)
        self.story.failures += [f"the campaign's balance is {balance}, not {due}"] * (balance != due)

    def _balance(self):
        return Accounts.read(self.kafka, self.config).of(self.name).purse(self.config.currency_of(self.name)).balance

    async def _is_routed(self):
        return not (await self.count()).count("router")

    async def _post(self, port):
        login = {"Authorization": aiohttp.encode_basic_auth(self.name, self._password)}
        async with aiohttp.ClientSession(headers=login) as session:
            for start in range(0, _SIZE, 1000):
                batch = [{"from": "Shop", "to": f"447788{n:06}", "text": str(n)} for n in range(start, start + 1000)]
                async with session.post(f"http://127.0.0.1:{port}/v1/messages/batch", json={"messages": batch}) as got:
                    self.ids += [message["id"] for message in (await got.json())["messages"]]
                await asyncio.sleep(0.25)  # well below the rate at which it would overload the cluster

    def _delivered(self, pdu):
        receipt = parse_receipt(decode_short_message(pdu.body))
        self.states.setdefault(receipt.message_id, set()).add(receipt.state)
        return 0


@fault("`kill -9` a node during the cancel of 20,000", 8, AS_FOR_A_KILL)
async def kill_during_cancel(story):
    async with Campaign(story).queued() as campaign:
        selection = Selection(customer=campaign.name, until_ms=wall_ms())
        await asyncio.to_thread(cancel_selection, campaign.kafka, selection, "chaos")
        await campaign.kill_its_node(after_s=0.4)
        # A node that dies before it has said that it obeys leaves some that nobody can vouch for.
        await campaign.judge({"DELETED", "UNKNOWN"})


@fault("`kill -9` a node during the hold of 20,000, which are then released", 8, AS_FOR_A_KILL)
async def kill_during_hold(story):
    async with Campaign(story).queued() as campaign:
        hold = await asyncio.to_thread(holding.hold_slice, campaign.kafka, campaign.name, reason="", author="chaos")
        await campaign.kill_its_node(after_s=0.4)
        await story.traffic.configure(campaign.provider(rate=1500))
        await asyncio.to_thread(holding.release, campaign.kafka, [hold.id], None, "chaos")
        await campaign.judge(set())
