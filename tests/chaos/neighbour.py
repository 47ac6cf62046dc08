"""The fault in which another client, with and without a login, sends what the nodes' limits exist for."""

import asyncio
import json
import secrets
import sys
import urllib.request
from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

from gateway.model.config import Customer
from gateway.runtime.clock import monotonic
from tests.chaos.faults import fault
from tests.integration.installation import CHECKOUT

_SECONDS = 20


def _counts(ports):
    """Over all nodes: the leases that ran out, and the stalls up to each length."""
    counts = Counter()
    for _, http in ports:
        with urllib.request.urlopen(f"http://127.0.0.1:{http}/metrics", timeout=20) as answer:
            families = text_string_to_metric_families(answer.read().decode())
        for sample in (sample for family in families for sample in family.samples):
            if sample.name in ("heliograph_fenced_total", "heliograph_loop_stall_seconds_bucket"):
                counts[sample.labels.get("le", "fenced")] += int(sample.value)
    return counts


@fault("A hostile neighbour sends endless, huge and costly requests", 1, 0, wait_s=2)
async def hostile_neighbour(story):
    rig, traffic, password = story.rig, story.traffic, secrets.token_hex(4)
    ports = [rig.layout.node_ports(node)[:2] for node in range(1, rig.layout.nodes + 1)]
    await traffic.configure(Customer(name="neighbour", password=password, country="GB"))
    before, first, binds = await asyncio.to_thread(_counts, ports), len(traffic.sent), list(traffic._binds.values())

    arguments = str(_SECONDS), f"neighbour:{password}", *(f"{smpp}:{http}" for smpp, http in ports)
    # In our session it would share the simulated providers' part of the CPU, and their delay would count as a gap.
    client = await asyncio.create_subprocess_exec(
        sys.executable,
        "-m",
        "tests.chaos.bad_client",
        *arguments,
        cwd=CHECKOUT,
        stdout=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    answers = json.loads((await client.communicate())[0])

    counts = await asyncio.to_thread(_counts, ports) - before
    slowest_s = max((sent.answered_at or monotonic()) - sent.at for sent in traffic.sent[first:])
    faults = {
        "of the customer's messages were refused": sum(bool(sent.refusals) for sent in traffic.sent[first:]),
        "of the customer's binds were lost": sum(not bind.usable for bind in binds),
        "leases ran out": counts["fenced"],
    }
    story.failures += [f"{count} {what}" for what, count in faults.items() if count]
    story.failures += [f"{name} got {statuses}" for name, statuses in answers["wrong"].items()]
    story.failures += [f"{name} got no answer" for name in answers["unanswered"]]
    stalls = ", ".join(f"{counts['+Inf'] - counts[limit]} over {limit} s" for limit in ("0.05", "0.25"))
    story.notes.append(f"slowest answer {slowest_s:.2f} s; stalls: {stalls}")
