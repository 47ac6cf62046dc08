"""An HTTP provider's entry in the file for `apply`, and what is stored of it."""

import pytest
import yaml

from gateway.model.config import Config
from gateway.model.errors import OperatorError
from gateway.operations.http_providers import callback_addresses
from gateway.registry.changes import differences, merge
from gateway.registry.config_record import config_json, config_record, decode_config
from gateway.registry.document import parse_document
from tests.unit.builders import NOW_MS, config, provider
from tests.unit.providers.http.entries import DESCRIPTION, VAULT, entry, stored

GENERIC = {"name": "acme", "kind": "http", "url": "https://a.example/s", "callback_url": "https://b.example"}
GENERIC |= DESCRIPTION


def applied(keys, old=None):
    text = yaml.safe_dump({"providers": [{key: value for key, value in keys.items() if value is not None}]})
    return merge(old or Config(format=2), parse_document(text.encode(), "f.yaml", {}), VAULT, NOW_MS)


def with_secret(secret):
    return GENERIC | {
        "url": f"https://a.example/{secret}/s?key={secret}",
        "probe_url": f"https://a.example/{secret}",
        "password": secret,
        "headers": {"Authorization": f"Bearer {secret}"},
        "parameters": {"key": secret},
        "body": f'{{"key": "{secret}", "to": {{to}}, "text": {{text}}}}',
    }


def test_an_entry_without_a_kind_is_stored_as_it_was_released():
    assert provider().model_dump(exclude_defaults=True).keys() == {"name", "password", "host", "port", "system_id"}


def test_a_token_anywhere_in_the_request_is_encrypted_and_never_in_a_difference():
    first = applied(with_secret("hush1"))
    second = applied(with_secret("hush2"), first)
    assert b"hush" not in config_json(first)
    assert [change.details for change in differences(first, second)] == [("password changed", "request changed")]
    assert differences(second, applied(with_secret("hush2"), second)) == []
    on_a_node = decode_config(config_record("topic", second)[2]).providers["acme"]
    assert on_a_node.address == "https://a.example"
    assert VAULT.reveal(on_a_node) == type(on_a_node)(**with_secret("hush2"))
    assert "hush" not in repr(VAULT.reveal(on_a_node))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"kind": None}, "add kind"),
        ({"kind": "kanel"}, "kind: it should be 'smpp', 'kannel'"),
        ({"url": None}, "add url"),
        ({"url": "https://me:hush@a.example/"}, "leave the login out"),
        ({"url": "https://{to}.example/?hush"}, "with no placeholder"),
        ({"callback_url": None}, "add callback_url"),
        ({"system_id": "me"}, "write username instead"),
        ({"kind": "kannel", "username": "me", "password": "hush"}, "kannel has no body"),
        ({"headers": {"X-Key": "hush\r\nX: y"}}, "look for a line break"),
        ({"headers": {"Content-Length": "1"}}, "sets this header itself"),
        ({"headers": {"X-Key": "{password}"}}, "add password"),
        ({"body": '{"to": "{too}", "hush": 1}'}, "no placeholder {too}"),
        ({"body": '{"to": "{to}", "hush": 1}'}, "lacks {text}"),
        ({"body": "hush={to}&t={text}"}, "body is not JSON"),
        ({"body": "hush" * 5000}, "at most 16000"),
        ({"body": "<a>{to}<![CDATA[{text}]]></a>", "body_type": "xml"}, "in CDATA"),
        ({"method": "GET"}, "a GET has no body"),
        ({"carries": ["flash"]}, "needs {flash}"),
        ({"answer": {"id": "message-id"}}, "not a JMESPath"),
        ({"answer": {"id": {"pattern": "("}}}, "not a regular expression"),
        ({"answer": None}, "no receipt could be matched"),
        ({"receipt": {"id": "id", "stat": "status"}}, "did you mean state?"),
        ({"answers": [{"status": "2000", "means": "retry"}]}, "write HTTP statuses"),
    ],
)
def test_a_mistake_is_explained_without_showing_a_secret(keys, said):
    with pytest.raises(OperatorError) as refusal:
        applied(GENERIC | keys)
    assert said in str(refusal.value)
    assert "hush" not in str(refusal.value)


def test_a_json_body_and_a_rules_statuses_may_be_written_as_yaml():
    keys = {
        "body": {"sms": [{"to": ["{to}"], "text": "{text}"}]},
        "answers": [{"status": [400, 409], "means": "retry"}],
    }
    read = VAULT.reveal(applied(GENERIC | keys).providers["acme"])
    assert (read.body, read.answers[0].status) == ('{"sms": [{"text": "{text}", "to": ["{to}"]}]}', "400, 409")


def test_callback_addresses_outlast_a_password_and_change_with_their_version():
    def replies(**keys):
        made = stored(entry("twilio", **keys))
        return callback_addresses(config(made), made.name, VAULT).replies

    assert replies().startswith("https://sms.example/providers/acme/")
    assert replies() == replies(password="another") != replies(callback_version=2)
    assert replies().split("/")[-2] != replies(name="other").split("/")[-2]
    with pytest.raises(OperatorError, match="speaks SMPP"):
        callback_addresses(config(provider()), "acme", VAULT)
