"""The nodes take a running Kannel's provider accounts, as docs/moving-from-kannel.md says to do it."""

import contextlib

import aiohttp

from gateway.runtime.clock import wall_ms
from gateway.simulator.habits import Habits, Reaction
from gateway.smpp.receipts import build_receipt
from tests.integration.differential import cases
from tests.integration.differential.site import Site
from tests.integration.kannel import Boxes
from tests.integration.platform import until

_BOXES = """\
group = core
admin-port = {0}
admin-interface = 127.0.0.1
admin-password = kannel
smsbox-port = {1}
smsbox-interface = 127.0.0.1
dlr-storage = internal

group = smsbox
bearerbox-host = 127.0.0.1
sendsms-port = {2}
sendsms-interface = 127.0.0.1

group = sendsms-user
username = shop
password = shop
"""
_CONNECTION = """
group = smsc
smsc = smpp
smsc-id = {name}
allowed-smsc-id = {name}
host = 127.0.0.1
port = {port}
transceiver-mode = true
smsc-username = {name}
smsc-password = {password}
system-type = ""
reconnect-delay = 1
{more}
"""
# receipt_ids -> Kannel's key for it at the provider, and the key that the manual asks for at a node
ID_TYPES = {
    "same": ("", ""),
    "hex-to-decimal": ("msg-id-type = 0x01", ""),
    "decimal-to-hex": ("msg-id-type = 0x02", "msg-id-type = 0x03"),
}


async def test_kannel_gets_the_receipts_that_it_is_owed_and_sends_on_through_a_node(scene, tmp_path):
    def write_file(node_port=None):
        text = _BOXES.format(port, port + 1, port + 2)
        for smsc in smscs:
            more = ID_TYPES[smsc.habits.receipt_ids][bool(node_port)]
            text += _CONNECTION.format(name=smsc.name, port=node_port or smsc.port, password=scene.password, more=more)
        site.file.write_text(text)

    async def send(first):
        fields = {"username": "shop", "password": "shop", "from": "Shop", "dlr-mask": "9"}
        fields["dlr-url"] = site.application + "/report?to=%p&type=%d"
        each = {n: fields | {"to": cases.handset(n), "smsc": smsc.name} for n, smsc in enumerate(smscs, first)}
        await site.ask(kannel.address, {n: cases.get(query) for n, query in each.items()})

    def reports(first):
        return [[query["type"] for _, _, query in site.seen(n)["calls"]] for n in range(first, first + len(smscs))]

    async def apply(enabled):
        entries = []
        for smsc in smscs:
            name, habit = smsc.name, smsc.habits.receipt_ids
            entries += [
                scene.customer(name=name, numbers=[], forced_provider=name, short_ids=habit == "decimal-to-hex"),
                scene.provider(smsc, receipt_ids=habit, keep_receipt_text=True, copy_receipts_to=name, enabled=enabled),
            ]
        await scene.apply(*entries)

    port = scene.platform.layout.simulator_port(5)
    smscs = [await scene.smsc(Habits(receipt_ids=habit, binds=1)) for habit in ID_TYPES]
    async with Site(tmp_path / "kannel", scene.name, port) as site:
        write_file()
        async with Boxes(site.folder, port) as kannel:
            for smsc in smscs:
                smsc.script = lambda submit: Reaction(receipts=())
            await until(lambda: all(smsc.links for smsc in smscs), 20)
            await send(0)
            await until(lambda: reports(0) == [["8"]] * 3, 20)

            await apply(enabled=False)
            write_file(scene.platform.layout.node_ports(1)[0])
            async with aiohttp.ClientSession(raise_for_status=True) as session:
                await session.get(f"http://127.0.0.1:{port}/graceful-restart?password=kannel")
            await until(lambda: not any(smsc.links for smsc in smscs), 20)
            await send(3)
            for smsc in smscs:
                [owed], smsc.script, now = smsc.submits, None, wall_ms()
                smsc.deliver(
                    build_receipt(owed.message.destination, "Shop", smsc.ids_of(owed)[1], "DELIVRD", 0, now, now)
                )
            await apply(enabled=True)
            with contextlib.suppress(AssertionError):
                await until(lambda: reports(0) + reports(3) == [["1", "8"]] * 6, 30)

    assert reports(0) + reports(3) == [["1", "8"]] * 6
    assert [len(smsc.submits) for smsc in smscs] == [2] * 3
