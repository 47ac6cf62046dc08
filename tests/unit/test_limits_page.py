"""Each number in docs/limits.md is that of the constant which its row names."""

import pkgutil
import re
from pathlib import Path

from annotated_types import MaxLen

PAGE = Path(__file__).parents[2] / "docs" / "limits.md"
# What a number is multiplied by in the code, which counts time in seconds or milliseconds.
UNITS = {"s": (1, 1000), "hour": (3600, 3_600_000), "day": (86_400, 86_400_000), "MiB": (2**20,)}


def constant(name):
    """Follows a dotted name, also through tuples. A model's field gives its greatest length, or else its default."""
    module, path = re.fullmatch(r"([a-z_.]+)\.(_?[A-Z].*)", name).groups()
    found = pkgutil.resolve_name(module if module.startswith("spark_apps") else f"gateway.{module}")
    for step in path.split("."):
        if field := getattr(found, "model_fields", {}).get(step):
            return next((rule.max_length for rule in field.metadata if isinstance(rule, MaxLen)), field.default)
        found = found[int(step)] if step.isdecimal() else getattr(found, step)
    return found


def differences(page):
    for row in re.findall(r"^\| .*", page, re.MULTILINE):
        what, limit, beyond = row.split("|")[1:4]
        values = [constant(name) for name in "".join(re.findall(r"<!--(.*)-->", beyond)).split()]
        numbers = re.findall(r"(\d+(?:,\d{3})*)(?: (s|hour|day|MiB)s?\b)?", limit)
        stated = [[int(number.replace(",", "")) * unit for unit in UNITS.get(word, (1,))] for number, word in numbers]
        if len(stated) != len(values) or any(value not in forms for value, forms in zip(values, stated, strict=True)):
            yield f"{what.strip()}: the page says {limit.strip()}, and the code {values}"


def test_the_page_says_what_the_code_does():
    assert list(differences(PAGE.read_text())) == []


def test_a_wrong_number_or_one_without_a_constant_is_noticed():
    right = "| Validity | 72 hours | Refused <!-- model.records.MAX_VALIDITY_MS --> |"
    rows = right, right.replace("72", "48"), right.replace("hours", "days"), "| Validity | 72 hours | Refused |"
    assert [len(list(differences(row))) for row in rows] == [0, 1, 1, 1]
