"""`heliograph erase` on a running platform."""

import secrets
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from gateway.database import schema
from gateway.database.engine import Database


def tables_that_hold(platform, text):
    with Database(platform.settings.database).transaction() as connection:
        return [
            table.name
            for table in schema.metadata.sorted_tables
            if text in str(connection.execute(sa.select(table)).all())
        ]


async def test_a_number_is_erased_and_its_scheduled_message_cancelled(scene):
    number, text = f"447400{secrets.randbelow(10**6):06}", f"secret {secrets.token_hex(4)}"
    await scene.start()
    sent = await scene.send(text, to=number)
    scheduled = await scene.send(text, to=number, send_at=(datetime.now(UTC) + timedelta(days=1)).isoformat())
    await scene.status(sent)
    await scene.status(scheduled, "scheduled")
    assert "messages" in tables_that_hold(scene.platform, number)

    said = (await scene.cli("erase", f"0{number[2:]}", "--country", "GB", "--yes")).stdout
    for part in ("from 2 messages", "Cancelled before they left: 1", "Kafka: its copy", "Archive: erased"):
        assert part in said
    assert tables_that_hold(scene.platform, number[2:]) + tables_that_hold(scene.platform, text) == []
    assert [(await scene.status(id_))["status"] for id_ in (sent, scheduled)] == ["delivered", "cancelled"]
