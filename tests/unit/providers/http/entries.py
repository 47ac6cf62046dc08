"""An entry of each kind of HTTP provider, and its requests and callbacks with few words."""

from urllib.parse import parse_qsl, urlencode, urlsplit

from gateway.model.config import Provider
from gateway.providers.http.api import Call
from gateway.providers.http.incoming import Callback
from gateway.providers.http.kinds import KINDS
from gateway.providers.http.transport import HttpTransport
from gateway.registry.secrets import Vault
from gateway.runtime.settings import Settings
from tests.unit.builders import NOW_MS, queue_of

TOKEN = "t0" * 16
PASSWORD = "s3cret &=+/é"
VAULT = Vault(Settings(secret_key="k" * 32))
DESCRIPTION = {
    "body": '{"to": "{to}", "text": "{text}"}',
    "answer": {"id": "messages[0].id", "code": "error.code"},
    "receipt": {"id": "id", "state": "status", "code": "code", "to": "to"},
    "reply": {"from": "from", "to": "to", "text": "text"},
}


def entry(kind, **keys):
    usual = {"name": "acme", "kind": kind, "url": "http://127.0.0.1:1/send", "username": "us", "password": PASSWORD}
    usual |= {"callback_url": "https://sms.example"} | (DESCRIPTION if kind == "http" else {})
    return Provider(**usual | keys)


def stored(provider):
    return VAULT.seal_request(provider, None).model_copy(update={"password": VAULT.encrypt(provider.password)})


def api(kind, **keys):
    return KINDS[kind](entry(kind, **keys), TOKEN)


def rendered(provider, message):
    return HttpTransport.renderer(provider)(queue_of([message]).take(), 7, NOW_MS)


def requests(kind, message, **keys):
    made = api(kind, **keys)
    return [made.request(Call(message, sms, "ref1", NOW_MS)) for sms in rendered(made.provider, message)]


def fields(request):
    """Of its query and its form, with each octet as one character."""
    return dict(parse_qsl(f"{urlsplit(request.url).query}&{request.body.decode()}", encoding="latin-1"))


def arrivals(made, subject, query=None, body=b""):
    return list(made.read_callback(Callback(subject, urlencode(query or {}).encode(), body), NOW_MS))
