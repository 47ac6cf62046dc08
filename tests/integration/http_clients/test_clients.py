import asyncio
import json
import subprocess
import sys
from pathlib import Path

from tests.unit.ingress.servers import GOOD


def url(servers):
    return f"http://127.0.0.1:{servers._listeners['http'].sockets[0].getsockname()[1]}"


async def run(*command, cwd=None):
    done = await asyncio.to_thread(subprocess.run, command, cwd=cwd, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


async def test_javas_own_client_is_served_though_it_offers_h2c(servers):
    printed = await run("java", Path(__file__).with_name("Post.java"), f"{url(servers)}/v1/messages", json.dumps(GOOD))
    assert (printed.split(), servers.writer.texts) == (["202"] * 3, ["hello"] * 3)


async def test_schemathesis_finds_no_answer_that_the_document_does_not_allow(servers, tmp_path):
    await run(
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{url(servers)}/openapi.json", "--auth=clinic:secret", "--seed=1", "--max-examples=10"),
        # No schema can say which numbers have a route, so a request that fits it may still be refused.
        *("--checks=all", "--exclude-checks=positive_data_acceptance", "--phases=examples,coverage,fuzzing"),
        cwd=tmp_path,
    )
    assert servers.writer.count, "it never got as far as a message that is taken"
