"""Reads the regular expressions of Jasmin's filters, which match from the beginning. None of them is run."""

import re

_MAX_PLAIN = 20_000  # characters
_ANYTHING = re.compile(r"\^?(?:\.[*+]\$?)?")
_PLUS = r"(?:\\\+\??)?"
_ANY_REST = r"(?:(?:\\d|\[0-9\]|\.)[*+]\$?)?"
_DIGITS = r"([0-9]{0,20})(?:\((?:\?:)?([0-9|]+)\)|\[([0-9]+)\])?"
_PREFIXES = re.compile(rf"\^?{_PLUS}{_DIGITS}{_ANY_REST}")
_NUMBERS = re.compile(rf"\^?{_PLUS}{_DIGITS}\$")
_WORDS = re.compile(r"\^?(?:([\w -]+)|\((?:\?:)?([\w |-]+)\))\$", re.ASCII)


def takes_anything(pattern: str) -> bool:
    return bool(_ANYTHING.fullmatch(pattern))


def prefixes_of(pattern: str) -> list[str]:
    r"""Empty unless it only says how a number begins, as ^44, ^\+?(33|44)\d+ and 447[12].* do."""
    return _alternatives(_PREFIXES, pattern)


def numbers_of(pattern: str) -> list[str]:
    """Empty unless it lists whole numbers, as ^61234$ does."""
    return _alternatives(_NUMBERS, pattern)


def words_of(pattern: str) -> list[str]:
    """Empty unless it lists whole names or numbers, as ^(Shop|61234)$ does."""
    found = _WORDS.fullmatch(pattern[:_MAX_PLAIN])
    return numbers_of(pattern) or ((found[1] or found[2]).split("|") if found else [])


def anchored(pattern: str) -> str:
    """For a key whose pattern is searched for."""
    return pattern if pattern.startswith("^") and "|" not in pattern else f"^(?:{pattern})"


def _alternatives(shape: re.Pattern[str], pattern: str) -> list[str]:
    if (found := shape.fullmatch(pattern[:_MAX_PLAIN])) is None:
        return []
    endings = found[2].split("|") if found[2] else list(found[3] or "") or [""]
    alternatives = list(dict.fromkeys((found[1] + ending).removeprefix("00") for ending in endings))
    return alternatives if all(0 < len(digits) <= 20 for digits in alternatives) else []
