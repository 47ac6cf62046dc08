"""The faults in which the gateway runs out of CPU or of disk space."""

import asyncio
import json
import secrets
import sys

from gateway.model.config import Customer, Provider, Route
from gateway.operations.configure import remove
from gateway.runtime.clock import monotonic
from tests.chaos import flood
from tests.chaos.faults import fault, patiently
from tests.chaos.small_disk import SMALL_DISK, fill, free_space
from tests.chaos.traffic import PROVIDERS, RATE
from tests.integration.platform import until

_FLOOD_S = 30
# The usual traffic leaves two cores too little to spare for the least that a flood is slowed to.
_LIGHT_RATE = 30
_RECEIPT_S = 2
_FINISHED_S = 5


@fault(f"Another customer sends flat out for {_FLOOD_S} s", 1, 0, wait_s=2)
async def overload(story):
    """The other customer has a provider of its own, which answers at once."""
    rig, traffic, name, password = story.rig, story.traffic, flood.NAME, secrets.token_hex(4)
    addresses = [f"127.0.0.1:{rig.layout.node_ports(node)[0]}" for node in (1, 2, 2, 3)]
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", flood.__name__, str(_FLOOD_S), *addresses, stdin=pipe, stdout=pipe, start_new_session=True
    )
    try:
        traffic.rate = _LIGHT_RATE
        port = int(await process.stdout.readline())
        await traffic.configure(
            Customer(name=name, password=password, window=100),
            Provider(name=name, host="127.0.0.1", port=port, system_id="x", password="x", window=100),
            Route(name=name, customer=name, providers=[name]),
        )
        await rig.owners()
        binds, first = dict(traffic._binds), len(traffic.sent)
        process.stdin.write(f"{password}\n".encode())
        over = asyncio.create_task(process.stdout.readline())
        slowed, longest_s = await asyncio.gather(_who_is_slowed(rig, over), _longest_receipt_s(traffic, over))
        counted = json.loads(over.result())
        await asyncio.to_thread(remove, rig.settings, customers=[name], providers=[name], routes=[name])
    finally:
        traffic.rate = RATE
        process.kill()
        await process.wait()

    story.delivered_to_others += counted["acknowledged"]
    accepted, _, receipts = (total // _FLOOD_S for total in counted["seconds"][-1])
    story.notes.append(
        f"it got {accepted:,} a second accepted and {receipts:,} receipts; the first customer's took {longest_s:.1f} s"
    )
    faults = {
        f"the slowed customers were {sorted(slowed)}": slowed != {name},
        f"a receipt took {longest_s:.1f} s, not {_RECEIPT_S} s": longest_s > _RECEIPT_S,
        "the first customer was refused": any(sent.refusals for sent in traffic.sent[first:]),
        "a customer lost a bind": counted["binds_lost"] or not all(bind.usable for bind in binds.values()),
        "the flood was refused, though it awaited its answers": counted["refused"],
        "the flood's receipts did not all come": counted["receipts"] < counted["acknowledged"],
        f"the flood's receipts ended {counted['finished_after_s']:.0f} s late": counted["finished_after_s"]
        > _FINISHED_S,
    }
    story.failures += [what for what, happened in faults.items() if happened]


async def _who_is_slowed(rig, over):
    slowed = set()
    while not over.done():
        if found := (await rig.status())["overload"]:
            slowed |= {entry["customer"] for entry in found["slowed"]}
        await asyncio.wait([over], timeout=2)
    return slowed


async def _longest_receipt_s(traffic, over):
    """From a submit to its receipt, for one single-part message after another."""
    longest_s = 0
    while not over.done():
        sent = next(sent for sent in reversed(traffic.sent) if len(sent.pieces) == 1)
        await until(lambda sent=sent: sent.answered_at and (not sent.acknowledged or sent.ids[0] in traffic.receipts))
        longest_s = max(longest_s, monotonic() - sent.at)
        await asyncio.sleep(0.02)
    return longest_s


@fault("The disk fills to its reserve, and is freed 10 s later", None, 0, cluster=SMALL_DISK, wait_s=2)
async def full_disk(story):
    rig, traffic, first = story.rig, story.traffic, len(story.traffic.sent)
    story.affected, binds = set(PROVIDERS), dict(traffic._binds)
    await asyncio.to_thread(fill, rig.settings, 50)
    await asyncio.sleep(3)
    refused_from = len(traffic.sent)
    await asyncio.sleep(7)
    full = {disk["holds"] for disk in (await rig.status())["disks"] if disk["is_full"]}
    whole = [sent for sent in traffic.sent[first:] if sent.acknowledged]
    faults = {
        f"`status` gave {sorted(full)} as full": full != {"broker 1", "the database"},
        "messages were accepted on a full disk": any(any(sent.ids) for sent in traffic.sent[refused_from:]),
        "receipts stopped while it was full": any(sent.ids[0] not in traffic.receipts for sent in whole),
    }
    free_space(rig.settings.home)
    freed_at, freed_from = monotonic(), len(traffic.sent)
    await patiently(lambda: any(sent.acknowledged for sent in traffic.sent[freed_from:]), 15)
    story.notes.append(f"accepted again {monotonic() - freed_at:.1f} s after space was freed")
    faults["it did not recover within 15 s"] = monotonic() - freed_at > 15
    faults["the customer lost a bind"] = not all(bind.usable for bind in binds.values())
    story.failures += [what for what, happened in faults.items() if happened]
