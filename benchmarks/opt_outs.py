"""What a million opt-outs cost a node: while they are imported, at its start, and in memory."""

import asyncio
from statistics import median

import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.table import row
from gateway.runtime.clock import monotonic
from gateway.simulator.habits import Reaction
from gateway.smpp.constants import Status
from tests.integration.platform import until
from tests.integration.scene import Scene, accepted

NODES, QUEUED = ("node-1", "node-2"), 100


async def measure_opt_outs(platform, listed):
    scene, file = Scene(platform), platform.home / "opt-outs.csv"
    file.write_text("".join(f"+{447_000_000_000 + number * 104_729 % 10**9}\n" for number in range(listed)))
    try:
        smsc = await scene.start(customer={"opt_out": True})
        without = await _restart(platform)
        stalls, started = await _stalls(scene), monotonic()
        importing = asyncio.ensure_future(scene.cli("opt-outs", "import", file, "--customer", scene.name))
        waits = []
        while not importing.done() or (await _samples(scene))["heliograph_opt_outs", ""] < listed:
            asked = monotonic()
            await scene.send(to="+33612345678")
            waits.append(1000 * (monotonic() - asked))
            await asyncio.sleep(0.05)
            if importing.done():
                importing.result()
        took_s, stalls = monotonic() - started, await _stalls(scene) - stalls
        answers = f"a submit is answered in {median(waits):.0f} ms, at worst {max(waits):.0f}"
        row(f"Importing {listed:,} opt-outs", f"{took_s:.0f} s; {answers}; {stalls:.0f} stalls of over 0.1 s")
        with_lists = await _restart(platform)
        row("A node's start, with them and without", f"{with_lists}, against {without}")
        sent = await _sent_by_starting_nodes(scene, smsc)
        row(f"Of {QUEUED} queued messages to numbers that were listed while no node ran", f"{sent} sent", "0", not sent)
    finally:
        await scene.close()


async def _restart(platform):
    await asyncio.to_thread(platform.processes.stop, NODES[:1])
    started = monotonic()
    await asyncio.to_thread(platform.up)
    took_s, node = monotonic() - started, psutil.Process(platform.processes.pid(NODES[0]))
    return f"{took_s:.1f} s, {sum(node.cpu_times()[:2]):.1f} s of CPU and {node.memory_info().rss / 1e6:.0f} MB"


async def _sent_by_starting_nodes(scene, smsc):
    """The numbers are at the very end of the topic, so a node that began early would not know them."""
    numbers = [f"3361000{number:04}" for number in range(QUEUED)]
    smsc.script = lambda _: Reaction(status=Status.THROTTLED)
    ids = [await scene.send(to=number) for number in numbers]
    await asyncio.to_thread(scene.platform.processes.stop, NODES)
    await scene.cli("opt-outs", "add", *numbers, "--customer", scene.name)
    smsc.script = None
    await asyncio.to_thread(scene.platform.up)

    async def have_ended():
        return all([(await scene.http("GET", f"/v1/messages/{id_}")).body.get("done_at") for id_ in ids])

    await until(have_ended)
    return sum(message.destination in numbers for message in accepted(smsc))


async def _samples(scene):
    families = text_string_to_metric_families((await scene.http("GET", "/metrics")).body)
    return {(one.name, one.labels.get("le", "")): one.value for family in families for one in family.samples}


async def _stalls(scene):
    samples, name = await _samples(scene), "heliograph_loop_stall_seconds_bucket"
    return samples[name, "+Inf"] - samples[name, "0.1"]
