"""Runs node_smsc.js. scripts/install-test-tools puts its library in the virtual environment."""

import asyncio
import contextlib
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace


@contextlib.asynccontextmanager
async def node_smsc(name, *tls_files):
    """Gives its `name`, its `port`, and a list of what it has `seen`."""

    async def listen():
        async for line in process.stdout:
            seen.append(json.loads(line))

    modules = os.pathsep.join(filter(None, (f"{sys.prefix}/node/node_modules", os.environ.get("NODE_PATH"))))
    process = await asyncio.create_subprocess_exec(
        "node", Path(__file__).with_suffix(".js"), *tls_files,
        stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE, env=os.environ | {"NODE_PATH": modules},
    )  # fmt: skip
    first, seen = await process.stdout.readline(), []
    listening = asyncio.create_task(listen())
    try:
        assert first, "the SMSC did not start; run scripts/install-test-tools"
        yield SimpleNamespace(name=name, port=json.loads(first)["port"], seen=seen)
    finally:
        process.stdin.close()
        await process.wait()
        await listening
