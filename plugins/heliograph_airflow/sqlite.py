"""Keeps Airflow's API server from deadlocking on SQLite.

Airflow 3.3 writes its audit log on the event loop. If another request holds SQLite's one write lock then, that one
needs the loop to commit, and both wait until they fail. Remove this once its `log_action` runs in a thread.
"""

import asyncio

from starlette.types import ASGIApp, Receive, Scope, Send


class OneWriterAtATime:
    """ASGI middleware that runs requests which may write one at a time. Reads pass straight through."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._lock = app, asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD", "OPTIONS"):
            await self._app(scope, receive, send)
            return
        async with self._lock:
            await self._app(scope, receive, send)
