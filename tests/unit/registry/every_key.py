"""Entries that between them use every key of the configuration, found by trying values against the models.

A new key is covered without a change here, unless none of the sample values suits it, or it needs another key.
"""

from pydantic import ValidationError

from gateway.model.config import SECTIONS

SECRET = "hush-hush"
TEXTS = (
    "it's: ${HOME} $${x} #1 “é”\u00a0", "null", "other", "GB", "44", "0.25", "EUR", "192.0.2.0/24", "21:00-08:00",
    "https://app.example/{to}/{text}", "https://app.example/sms", "Europe/London", "monday", "2027-01-31", "tr", "de",
    "+44,0044", "iso-8859-1",    "192.0.2.1", "404", "5120", "delivered", "0.5", "3", "240", "60",
)  # fmt: skip
_SMPP = {"host": "smsc.example", "port": "2775", "system_id": "us", "password": SECRET}
_HTTP = {
    "kind": "http", "url": "https://a.example/{to}/{text}/{reference}/{hex}/{flash}/{udh}", "receipts": "none",
    "callback_url": "https://sms.example", "body_type": "text",
}  # fmt: skip
_CUSTOMER, _ROUTE = {"password": SECRET}, {"providers": ["other"]}
# What an entry may need beside the key that is tried.
BASES = {
    "customers": [
        _CUSTOMER,
        _CUSTOMER | {"opt_out": "true", "webhook": "https://app.example/", "reply_style": "jasmin"},
    ],
    "providers": [_SMPP, _SMPP | {"country": "GB"}, _HTTP],
    "routes": [_ROUTE, _ROUTE | {"strategy": "least-cost"}, _ROUTE | {"strategy": "quality"}],
    "plans": [{}],
    "exchange_rates": [{"name": "USD", "to": "GBP", "rate": "2"}],
}
# Likewise for a group of keys, by its model's name.
GROUP_BASES = {
    "Service": [{"keyword": "INFO"}, {"get_url": "https://app.example/"}, {"text": "Thanks"}],
    "When": [{"tags": ["x"]}],
    "NamedTlv": [{"tag": "5120", "length": "1"}],
    "Rewrite": [{"to": "44"}],
    "AnswerRule": [{"means": "refused"}],
    "ReceiptFields": [{"id": "id", "state": "state"}],
    "ReplyFields": [{"from": "a", "to": "b", "text": "c"}],
}
NEVER_TYPED = {("providers", "sealed_request")}


def _values(schema, definitions, path):
    """Pairs of a key's path and the values to try for it, as a file's reader would give them."""
    if name := schema.get("$ref", "").rpartition("/")[2]:
        schema = definitions[name]
    if "anyOf" in schema:
        for choice in schema["anyOf"]:
            yield from _values(choice, definitions, path)
    elif "properties" in schema:
        for key, inner in schema["properties"].items():
            for place, tried in _values(inner, definitions, (*path, key)):
                yield place, [base | {key: value} for base in ({}, *GROUP_BASES.get(name, ())) for value in tried]
    elif schema.get("type") == "array":
        yield from ((place, [[v] for v in tried]) for place, tried in _values(schema["items"], definitions, path))
    elif schema.get("type") == "object":
        for place, tried in _values(schema["additionalProperties"], definitions, path):
            yield place, [{key: value} for key in ("other", "44", "5120", "GB") for value in tried]
    elif "enum" in schema:
        yield path, [str(value) for value in schema["enum"]]
    elif schema.get("type") != "null":
        yield path, ["true", "false"] if schema.get("type") == "boolean" else TEXTS


def _is_set(dumped, path):
    if isinstance(dumped, list):
        return _is_set(dumped[0], path)
    return not path or (isinstance(dumped, dict) and any(
        _is_set(value, path[1:] if key == path[0] else path) for key, value in dumped.items()
    ))  # fmt: skip


def _entry_with(model, bases, key, tried, path):
    for base in bases:
        for value in tried:
            try:
                entry = model.model_validate({"name": "one"} | base | {key: value})
            except ValidationError:
                continue
            dumped = entry.model_dump(mode="json", by_alias=True, exclude_defaults=True)
            if key in dumped and _is_set(dumped[key], path):
                return entry
    return None


def entries_by_key():
    """By a key's path from its section: an entry in which it has not its default, or None if none was found."""
    found = {}
    for section, model in SECTIONS.items():
        schema = model.model_json_schema()
        for key, inner in schema["properties"].items():
            for path, tried in _values(inner, schema.get("$defs", {}), (section, key)):
                if path not in NEVER_TYPED and not found.get(path):
                    found[path] = _entry_with(model, BASES[section], key, tried, path[2:])
    return found
