"""`heliograph bench`: a load through the running platform, by a customer and a provider of its own."""

import asyncio
import secrets

from gateway.model.config import Customer, Provider, Route
from gateway.model.errors import OperatorError
from gateway.operations.configure import apply, document_of, remove
from gateway.operations.status import await_bound, cluster_status
from gateway.runtime.settings import Settings
from gateway.simulator.habits import Habits
from gateway.simulator.measure import Measure, Shape, Trial
from gateway.simulator.smsc import Smsc

NAME = "heliograph-bench"


async def bench(settings: Settings, shape: Shape) -> Measure:
    nodes = (await asyncio.to_thread(cluster_status, settings))["nodes"]
    if not nodes or not all(node["pid"] for node in nodes):
        raise OperatorError("The load and its simulated provider stay on loopback, so all nodes must run on this host.")
    smsc, password = await Smsc(Habits(receipts=shape.receipts), remember=False).start(), secrets.token_hex(4)
    entries = document_of(
        Customer(name=NAME, password=password, window=100),
        Provider(
            name=NAME, host="127.0.0.1", port=smsc.port, system_id="bench", password=password, window=100,
            receipts="all" if shape.receipts else "none",
        ),
        Route(name=NAME, customer=NAME, providers=(NAME,)),
    )  # fmt: skip
    try:
        await asyncio.to_thread(apply, settings, entries)
        await asyncio.to_thread(await_bound, settings, NAME)
        trial = Trial(shape)
        trial.watch(smsc)
        return await trial.run(await trial.connect([node[shape.protocol] for node in nodes], NAME, password))
    finally:
        await asyncio.to_thread(remove, settings, customers=[NAME], providers=[NAME], routes=[NAME])
        smsc.stop()
