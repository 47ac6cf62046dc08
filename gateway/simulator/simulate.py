"""`heliograph simulate`: a simulated provider that prints each submit."""

import asyncio
import os
from collections.abc import Callable

from gateway.model.errors import OperatorError
from gateway.simulator.habits import Habits
from gateway.simulator.smsc import Smsc, Submit
from gateway.smpp import constants as c
from gateway.text import alphabets, udh


def describe(submit: Submit) -> str:
    m = submit.message
    place, _, start = udh.read_header(m.data) if m.esm_class & c.ESM_UDH else (None, b"", 0)
    coding, data = alphabets.read_data_coding(m.data_coding, alphabets.GSM)[0], m.data[start:]
    text = alphabets.decode(data, coding) if alphabets.is_valid(data, coding) else None
    part = f" part {place.number}/{place.total}" if place else ""
    refusal = f" refused with {c.describe(submit.status)}" if submit.status else ""
    return f"{m.source!r} to {m.destination!r}{part}{refusal}: {data.hex() if text is None else repr(text)}"


async def start_simulator(smsc: Smsc, port: int, host: str = "127.0.0.1") -> Smsc:
    try:
        return await smsc.start(port, host)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise OperatorError(f"The simulator cannot listen on {host}:{port}: {reason}. Choose another port.") from None


async def run_simulator(habits: Habits, host: str, port: int, say: Callable[[str], None], *, quiet: bool) -> None:
    smsc = await start_simulator(Smsc(habits, remember=False), port, host)
    if not quiet:
        smsc.on_submit = lambda submit: say(describe(submit))
    say(f"A simulated provider is listening on {host}:{port}. Stop it with Ctrl-C.")
    binds = 0
    while True:
        await asyncio.sleep(0.2)
        if len(smsc.links) != binds:
            binds = len(smsc.links)
            say(f"Binds open: {binds}")
