"""A customer's web application, where the shared platform may call it."""

from typing import NamedTuple
from urllib.parse import parse_qsl

from aiohttp import web

from tests.integration.platform import until


class Called(NamedTuple):
    method: str
    path: str
    url: str
    fields: dict  # of the form, or else of the query
    headers: object


class Application:
    """Keeps every call. `answer` gets one, and gives its response's text. `encoding` is that of the fields."""

    def __init__(self, answer, content_type="text/plain", encoding="utf-8"):
        self.answer, self.calls = answer, []
        self._content_type, self._encoding = content_type, encoding

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._called))
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.9", 0).start()
        self.url = f"http://127.0.0.9:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def called(self, path, count=1):
        """The calls to a path, once there are so many."""

        def found():
            return [call for call in self.calls if call.path == path]

        await until(lambda: len(found()) >= count)
        return found()

    async def _called(self, request):
        form = await request.text() or request.rel_url.raw_query_string
        fields = dict(parse_qsl(form, keep_blank_values=True, encoding=self._encoding))
        self.calls.append(Called(request.method, request.path, self.url + request.raw_path, fields, request.headers))
        return web.Response(text=self.answer(self.calls[-1]), content_type=self._content_type)
