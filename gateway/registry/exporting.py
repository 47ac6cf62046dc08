"""Writes a configuration as a file for `apply`. No I/O.

It names no key: what is written follows from the models, and a field with `repr=False` is a secret.
"""

import re
from collections.abc import Callable
from typing import Any, Final

import yaml
from pydantic import BaseModel

from gateway.model.config import CANARY, NETWORKS, SECTIONS, Config, PriceListRef, Provider, list_name
from gateway.model.price_keys import split_key
from gateway.model.prices import Prices
from gateway.registry.kept_secrets import KEPT
from gateway.registry.secrets import Vault
from gateway.runtime.clock import iso_time

MAX_PRICES: Final = 1000  # of one list; a longer one is left out
# A parameter such as token=abc. One whose value is an escape code, as in keyword=%k, holds no secret.
_CREDENTIAL: Final = re.compile(
    r"(?i)://.*[?&][^=&]*(?:token|key|secret|pass|pwd|auth|sig|code)[^=&]*=(?!%\w(?:&|$))[^&]"
)
_PLAIN: Final = re.compile(r"(?!null$)[A-Za-z][A-Za-z0-9_.-]*|" + re.escape(KEPT))
_TEXT: Final = "tag:yaml.org,2002:str"


def export(config: Config, vault: Vault, read_prices: Callable[[str, PriceListRef], Prices]) -> str:
    """`read_prices` gives a published list by its name and reference."""
    sections: dict[str, list[dict[str, Any]]] = {}
    left_out = ["the table of networks"] * (NETWORKS in config.price_lists)
    for section in SECTIONS:
        for name, entry in sorted(getattr(config, section).items()):
            if name == CANARY:
                continue
            keys = _entry_keys(entry, vault)
            ref = config.price_lists.get(priced := list_name(section, name))
            count = ref.count if ref else len(getattr(entry, "prices", ()))
            if 0 < count <= MAX_PRICES and (typed := _typed_prices(read_prices(priced, ref) if ref else entry.prices)):
                keys["prices"] = typed
            elif count:
                left_out.append(f"the {count:,} prices of {section[:-1]} {name}")
            sections.setdefault(section, []).append(keys)
    comments = [
        f"Version {config.version} of the configuration. {KEPT} keeps the secret that the cluster has.",
        *(f"Not in this file, and left alone by `apply`: {what}." for what in left_out),
    ]
    body = yaml.dump(sections or {"customers": []}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)
    return "".join(f"# {comment}\n" for comment in comments) + body


def _entry_keys(entry: BaseModel, vault: Vault) -> dict[str, Any]:
    left_out, shown = {"prices"}, {}
    if isinstance(entry, Provider) and entry.speaks_http:
        entry = vault.reveal(entry)
        left_out |= {"host", "port", "system_id"}  # they follow from `url`
        shown = {"url": entry.url} if entry.url.rstrip("/") == entry.address else {}
    dumped = entry.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude=left_out)
    return {"name": dumped["name"], **_without_secrets(entry, dumped), **shown}


def _without_secrets(value: Any, dumped: Any, is_secret: bool = False) -> Any:
    """`dumped` is `value` as JSON. Of a secret table, such as `headers`, the keys are shown."""
    if isinstance(value, BaseModel):
        fields = {spec.alias or name: (name, spec) for name, spec in type(value).model_fields.items()}
        return {
            key: _without_secrets(getattr(value, fields[key][0]), item, is_secret or not fields[key][1].repr)
            for key, item in dumped.items()
        }
    if isinstance(dumped, dict):
        pairs = zip(dumped.items(), value.values(), strict=True)
        return {key: _without_secrets(own, item, is_secret) for (key, item), own in pairs}
    if isinstance(dumped, list):
        return [_without_secrets(own, item, is_secret) for own, item in zip(value, dumped, strict=True)]
    if is_secret or (isinstance(dumped, str) and _CREDENTIAL.search(dumped)):
        return KEPT
    return re.sub(r"\$\{[^}]*\}", r"$\g<0>", dumped) if isinstance(dumped, str) else dumped


def _typed_prices(prices: Prices) -> dict[str, str]:
    """Empty if one is blank or withdrawn, which only a price file can say."""
    typed = {}
    for key, price in sorted(prices.items()):
        if not price.is_finite():
            return {}
        destination, since_ms = split_key(key)
        typed[f"{destination} from {iso_time(since_ms)}" if since_ms else destination] = f"{price:f}"
    return typed


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Quotes all text but plain words, writes a list of plain values on one line, and makes no anchors."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_list(dumper: Any, items: list[Any]) -> Any:
    is_flat = not any(isinstance(item, dict) for item in items)
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_flat)


_Dumper.add_representer(str, lambda d, text: d.represent_scalar(_TEXT, text, None if _PLAIN.fullmatch(text) else '"'))
_Dumper.add_representer(list, _represent_list)
