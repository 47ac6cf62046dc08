"""`heliograph demo`: the whole platform, two simulated providers, and a customer who shows what it does."""

import asyncio
import base64
import json
import secrets
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import aiohttp

from gateway.billing.rules import money_text
from gateway.kafka.blocking import Kafka
from gateway.local.layout import Layout
from gateway.local.stack import Say, Stack
from gateway.model.config import CANARY
from gateway.model.errors import OperatorError
from gateway.operations.configure import apply
from gateway.operations.credit import add_credit, new_top_up
from gateway.operations.status import await_bound, cluster_status
from gateway.registry.document import read_document
from gateway.registry.store import published_config
from gateway.runtime.clock import iso_time, monotonic, wall_ms
from gateway.runtime.settings import Settings
from gateway.simulator.esme import Esme, text_messages, whole_texts
from gateway.simulator.habits import Habits
from gateway.simulator.simulate import start_simulator
from gateway.simulator.smsc import Smsc
from gateway.smpp.receipts import is_receipt, parse_receipt

_FILE = """\
customers:
  - name: demo
    password: ${{DEMO_PASSWORD}}
    numbers: ["15550100"]
    currency: EUR
    prices: {{"44": 0.04, "*": 0.09}}
    prepaid: true
    opt_out: true
    opt_out_confirmation: You will get no more messages. Reply START to undo this.
providers:
  - {{name: demo-uk, host: 127.0.0.1, port: {0}, system_id: demo, password: "${{DEMO_PASSWORD}}"}}
  - {{name: demo-world, host: 127.0.0.1, port: {1}, system_id: demo, password: "${{DEMO_PASSWORD}}"}}
routes:
  - {{name: demo-uk, customer: demo, prefix: "44", providers: [demo-uk, demo-world]}}
  - {{name: demo-world, customer: demo, providers: [demo-world]}}
"""
_CLINIC, _UK, _US, _LEAVER = "15550100", "447700900123", "12025550143", "447700900456"
_LONG = (
    "Your appointment is on Monday at 09:30 in the east wing. Please bring your referral letter and a list of the "
    "medicines that you take, and come ten minutes early to check in. Parking costs £2 an hour, and the number 14 "
    "bus stops at the main door. If the time does not suit you, reply to this message and we will find another."
)
_REPLY = "Thank you! Monday suits me well, and I will bring the letter and the list of medicines 🙂"


def run_demo(settings: Settings, layout: Layout, say: Say, *, stay: bool) -> None:
    stack = Stack(settings, say)
    if stack.running():
        raise OperatorError(f"A platform is running in {settings.home}. Give the demo its own --home, or stop that.")
    try:
        stack.up(layout)
        if "demo" not in (customers := published_config(Kafka(settings)).customers.keys() - {CANARY}) and customers:
            raise OperatorError(f"{settings.home} holds real customers. Give the demo its own --home.")
        asyncio.run(_Demo(settings, layout, say).run(stack if stay else None))
    except KeyboardInterrupt:
        pass
    finally:
        say("\nDraining and stopping. The data stays.")
        stack.down()


async def _until(condition: Callable[[], object], what: str) -> None:
    deadline = monotonic() + 90
    while not condition():
        if monotonic() > deadline:
            raise OperatorError(f"The demo waited in vain for {what}. The logs are in its home.")
        await asyncio.sleep(0.02)


class _Demo:
    """The demo's script: it plays the customer and both providers, and explains each step."""

    def __init__(self, settings: Settings, layout: Layout, say: Say) -> None:
        self._settings, self._layout, self._say = settings, layout, say
        self._password = secrets.token_hex(4)
        self._uk, self._world = (Smsc(Habits("demo", self._password, binds=1, receipt_delay_s=0.2)) for _ in range(2))
        self._binds: list[Esme] = []

    async def run(self, stay_with: Stack | None) -> None:
        await self._set_up()
        ids = await self._send_over_smpp()
        await self._send_over_http()
        await self._await_receipts(ids)
        await self._reply()
        await self._show_charge(ids[-1])
        await self._stop()
        await self._schedule()
        await self._suggest_commands(ids[-1])
        while stay_with and stay_with.running():
            await asyncio.sleep(1)

    async def _set_up(self) -> None:
        settings, ports = self._settings, [self._layout.simulator_port(number) for number in range(2)]
        for smsc, port in zip((self._uk, self._world), ports, strict=True):
            await start_simulator(smsc, port)
        file = settings.home / "demo.yaml"
        file.write_text(_FILE.format(*ports))
        (settings.home / "demo.password").write_text(self._password)
        await asyncio.to_thread(apply, settings, read_document(file, {"DEMO_PASSWORD": self._password}))
        for name in ("demo-uk", "demo-world"):
            await asyncio.to_thread(await_bound, settings, name)
        self._say(f"\n1. Applied {file}: a customer, two routes, and two simulated providers that allow one bind each.")
        for row in (await asyncio.to_thread(cluster_status, settings))["connections"]:
            self._say(f"   {row['provider']} is {row['state']} on {row['node']}")
        self._say(f"   The customer is prepaid. After a top-up it has {await asyncio.to_thread(self._top_up)}.")
        for number in (1, 2):
            address = f"127.0.0.1:{self._layout.node_ports(number)[0]}"
            self._binds.append(await Esme().bind(address, "demo", self._password))

    def _top_up(self) -> str:
        config = published_config(kafka := Kafka(self._settings))
        balance = add_credit(kafka, config, new_top_up(config, "demo", "100", None, "demo")).balance
        if balance is None:
            raise OperatorError("The demo waited in vain for its top-up. The logs are in its home.")
        return money_text(balance, "EUR")

    async def _ask(self, path: str, **message: str) -> tuple[int, Any]:
        """Posts the message to node-2, or without one gets the path."""
        url = f"http://127.0.0.1:{self._layout.node_ports(2)[1]}{path}"
        login = {"Authorization": "Basic " + base64.b64encode(f"demo:{self._password}".encode()).decode()}
        method, body = ("POST", {"from": "Clinic"} | message) if message else ("GET", None)
        async with aiohttp.ClientSession() as session, session.request(method, url, json=body, headers=login) as answer:
            return answer.status, await answer.json(content_type=None)

    async def _send_over_smpp(self) -> list[str]:
        self._say("\n2. The customer binds to both nodes over SMPP, and sends a short message.")
        ids = await self._submit("Your code is 482913", self._uk, "demo-uk")
        self._say("\n3. It sends a long one with the parts out of order, spread over both nodes. Spark joins them.")
        return ids + await self._submit(_LONG, self._uk, "demo-uk")

    async def _submit(self, text: str, smsc: Smsc, provider: str) -> list[str]:
        parts, ids = text_messages(_CLINIC, _UK, text, secrets.randbits(8), registered_delivery=1), []
        for turn, number in enumerate(reversed(range(len(parts)))):
            status, id_ = await self._binds[turn % 2].submit(parts[number])
            if status:
                raise OperatorError(f"The demo's message was refused with status {status}. The logs are in its home.")
            ids.append(id_)
            self._say(f"   node-{turn % 2 + 1} stored part {number + 1} of {len(parts)} in Kafka, and answered {id_}")
        await self._await_arrival(text, smsc, provider)
        return ids

    async def _await_arrival(self, text: str, smsc: Smsc, provider: str) -> None:
        def copies() -> int:
            return whole_texts([submit.message for submit in smsc.submits]).count(text)

        await _until(copies, f"a message at {provider}")
        shown = text if len(text) < 60 else f"{text[:30]} ... {text[-25:]}"
        self._say(f'   {provider} got it whole, {"once" if copies() == 1 else f"{copies()} times"}: "{shown}"')

    async def _send_over_http(self) -> None:
        self._say("\n4. It posts a message to an American number over HTTP, which takes the other route.")
        text = "Привет from Heliograph"
        status, answer = await self._ask("/v1/messages", to="+" + _US, text=text)
        self._say(f"   node-2 answered {status} {json.dumps(answer)}")
        await self._await_arrival(text, self._world, "demo-world")

    async def _await_receipts(self, ids: list[str]) -> None:
        def states() -> dict[str, str]:
            found = (parse_receipt(m) for bind in self._binds for m in bind.delivered if is_receipt(m))
            return {receipt.message_id: receipt.state for receipt in found if receipt}

        self._say("\n5. The provider's receipts come back over SMPP, one for each id that the customer was given.")
        await _until(lambda: states().keys() >= set(ids), "receipts")
        for id_ in ids:
            self._say(f"   {id_} {states()[id_]}")

    def _replies(self) -> list[str]:
        return whole_texts([m for bind in self._binds for m in bind.delivered if not is_receipt(m)])

    async def _reply(self) -> None:
        parts = text_messages(_UK, _CLINIC, _REPLY, secrets.randbits(8))
        self._say(f"\n6. The handset replies in {len(parts)} parts, which Spark joins too.")
        self._uk.deliver(*parts)
        await _until(lambda: _REPLY in self._replies(), "the reply")
        self._say(f'   the customer got: "{_REPLY}"')

    async def _show_charge(self, id_: str) -> None:
        self._say("\n7. Each message was charged once, for its segments. The long one's timeline begins:")
        for step in (await self._ask(f"/v1/messages/{id_}"))[1]["timeline"][:3]:
            self._say(f"   {step['at']} {step['event']} {step['detail']}".rstrip())
        self._say(f"   The balance is now {(await self._ask('/v1/balance'))[1]['balance']} EUR.")

    async def _stop(self) -> None:
        def confirmations() -> list[str]:
            return whole_texts([submit.message for submit in self._uk.submits if submit.message.destination == _LEAVER])

        self._say("\n8. Another handset replies STOP. The customer gets that, and can send it nothing more.")
        self._uk.deliver(*text_messages(_LEAVER, _CLINIC, "Stop"))
        await _until(lambda: "Stop" in self._replies() and confirmations(), "the STOP and its confirmation")
        self._say(f'   the handset got: "{confirmations()[0]}"')
        await asyncio.sleep(0.5)  # until the other node has heard of it too
        status, answer = await self._ask("/v1/messages", to=_LEAVER, text="Our spring offers")
        self._say(f"   to the next message, node-2 answered {status}: {answer.get('detail', answer)}")

    async def _schedule(self) -> None:
        text, due_ms = "Your appointment is in one hour", wall_ms() + 3000
        self._say(f"\n9. It schedules a reminder for {iso_time(due_ms)}, three seconds from now.")
        await self._ask("/v1/messages", to=_UK, text=text, send_at=iso_time(due_ms))
        await self._await_arrival(text, self._uk, "demo-uk")
        self._say(f"   that was {(wall_ms() - due_ms) / 1000:.1f} s after its time")

    async def _suggest_commands(self, id_: str) -> None:
        home, program = self._settings.home, Path(sys.executable).with_name("heliograph")
        command = f"{_short(program) if program.exists() else 'heliograph'} --home {_short(home)}"
        self._say(
            f"\nWhile the demo is up, try these in another terminal. Ctrl-C stops it.\n"
            f"  {command} status\n"
            f"  {command} messages {id_}\n"
            f"  {command} credit show demo\n"
            f"  {command} drain node-1    # its provider's bind moves to node-2\n"
            f"  curl -u demo:$(cat {_short(home / 'demo.password')}) "
            f"http://127.0.0.1:{self._layout.node_ports(2)[1]}/v1/messages "
            f"""-d '{{"from": "Clinic", "to": "+44 7700 900123", "text": "Hello"}}'"""
        )
        if airflow := (await asyncio.to_thread(cluster_status, self._settings))["airflow"]:
            self._say(
                f"\nThe UI is at {airflow['url']}; the console is under Heliograph in its menu.\n"
                f"Log in as {airflow['username']}, with the password in {_short(Path(airflow['password_file']))}"
            )


def _short(path: Path) -> str:
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))
