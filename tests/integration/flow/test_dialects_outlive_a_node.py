"""What Jasmin's and Twilio's routes have answered with success is sent and reported, though its node is killed."""

import asyncio
import contextlib
import itertools
import os
import signal
from collections import Counter
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
from yarl import URL

from tests.integration.application import Application
from tests.integration.platform import until
from tests.integration.scene import HANDSET, texts

ENOUGH = 30  # answers on each route before the node is killed


def routes(scene, url):
    """By name: what makes a request of a text, and how many messages that is."""
    login, twilio = {"username": scene.name, "password": scene.password}, f"/2010-04-01/Accounts/{scene.name}/Messages"

    def jasmin(text):
        return {"to": HANDSET, "content": text, "dlr-url": f"{url}/receipt?text={text}", "dlr-level": "2"}

    def batch(text, **config):
        config["callback_url"] = f"{url}/taken?text={text}"
        return "/secure/sendbatch", {"json": {"batch_config": config, "messages": [jasmin(text)] * 3}}

    def create(text, **more):
        form = {"To": "+" + HANDSET, "From": "Shop", "Body": text, "StatusCallback": f"{url}/receipt?text={text}"}
        return twilio + ".json", {"data": form | more}

    def soon():
        return (datetime.now(UTC) + timedelta(seconds=3)).isoformat()

    return {
        "send": (lambda text: ("/send", {"data": login | jasmin(text)}), 1),
        "rest": (lambda text: ("/secure/send", {"json": jasmin(text)}), 1),
        "batch": (batch, 3),
        "later-batch": (lambda text: batch(text, schedule_at="3s"), 3),
        "twilio": (create, 1),
        "later-twilio": (lambda text: create(text, SendAt=soon(), ScheduleType="fixed"), 1),
    }


@pytest.mark.long
async def test_every_success_survives_the_death_of_the_node_that_gave_it(scene):
    async def send_until_it_dies(name, request, count):
        with contextlib.suppress(aiohttp.ClientError):
            for number in itertools.count():
                path, options = request(text := f"{name}-{number}")
                answer = await scene.http("POST", path, node=2, **options)
                assert answer.status in (200, 201), answer.body
                assert "refused" not in str(answer.body)
                promised[text] = count
                if all(f"{other}-{ENOUGH}" in promised for other in ways) and not killed:
                    # At once, so that this answer and the others in flight have had no time to be stored later.
                    killed.append(os.kill(node, signal.SIGKILL))

    def told(path):
        """Messages, not calls: after a crash one may be repeated."""
        calls = (c for c in app.calls if c.path == path and c.fields.get("MessageStatus") != "sent")
        ids = {(URL(c.url).query["text"], *map(c.fields.get, ("id", "MessageSid", "statusText"))) for c in calls}
        return Counter(text for text, *_ in ids)

    promised, killed, node = Counter(), [], scene.platform.processes.pid("node-2")
    async with Application(lambda call: "ACK/Jasmin") as app:
        smsc, ways = await scene.start(), routes(scene, app.url)
        await asyncio.wait_for(asyncio.gather(*(send_until_it_dies(name, *way) for name, way in ways.items())), 60)
        assert killed
        await until(lambda: Counter(texts(smsc)) >= promised)
        await until(lambda: told("/receipt") >= promised)
        await until(lambda: told("/taken") >= Counter({text: n for text, n in promised.items() if "batch" in text}))
    print(f"{promised.total()} messages were promised, and {len(smsc.submits)} submits came")
