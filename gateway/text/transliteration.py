"""Replaces characters that the GSM alphabet lacks by ones that read alike, so that a text need not go as UCS-2.

Only punctuation, spaces, Latin letters and Greek capitals are replaced. Other scripts are not romanised, and nothing
that could change a number is touched: superscripts, fractions and currency signs stay.
"""

import unicodedata
from functools import lru_cache
from typing import NamedTuple

from gateway.text import gsm

_ALIKE = {
    "'": "`´‘’‚‛′‵‹›ʹʻʼˈ",
    '"': "“”„‟″‶«»ʺ〝〞",
    "-": "‐‑‒–—―−•‣⁃◦",
    "/": "⁄∕",
    "*": "∗⁎",
    "x": "×",
    "^": "ˆ",
    "~": "˜∼",
    "|": "¦∣",
    "...": "…",
    "!!": "‼",
    "(c)": "©",
    "(R)": "®",
    "TM": "™",
    "No": "№",
    " ": "\t",
    "\n": "\u0085\u2028\u2029",
    # The soft hyphen, zero-width characters, marks of direction, a variation selector and the byte order mark.
    "": "\u00ad\u200b\u200c\u200d\u200e\u200f\u202a\u202c\u2060\ufe0f\ufeff",
    "OE": "Œ",
    "oe": "œ",
    "Th": "Þ",
    "th": "þ",
    "SS": "ẞ",
}
_LISTED = {char: plain for plain, chars in _ALIKE.items() for char in chars}
# Latin letters that Unicode does not decompose, and the Greek capitals for which GSM uses the Latin ones.
_LISTED |= dict(zip("ŁłĐđÐðĦħıªºΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "LlDdDdHhiaoABEZHIKMNOPTYX", strict=True))
# GSM's own accented letters, as a letter and a combining mark.
_COMPOSED = {parts: char for char in sorted(gsm.characters()) if (parts := unicodedata.normalize("NFD", char)) != char}


class Transliterated(NamedTuple):
    """A text in the GSM alphabet. `replaced` has each distinct (original, replacement), sorted."""

    text: str
    replaced: tuple[tuple[str, str], ...]


def _is_accent(char: str) -> bool:
    return "\u0300" <= char <= "\u0331"  # not the strokes that follow, which turn = into its opposite


@lru_cache(maxsize=4096)
def _replacement(char: str) -> str | None:
    if char in _LISTED:
        return _LISTED[char]
    if _is_accent(char):
        return ""
    category, name = unicodedata.category(char), unicodedata.name(char, "")
    if category == "Zs":
        return " "
    if not name.startswith(("LATIN ", "FULLWIDTH ", "GREEK CAPITAL ")):
        return None
    if category == "Lm":  # a subscript
        return None
    plain = "".join(_LISTED.get(c, c) for c in unicodedata.normalize("NFKD", char) if not _is_accent(c))
    return plain if gsm.characters().issuperset(plain) else None


def transliterate(text: str) -> Transliterated | None:
    """None if the text needs no change, or if some character would still be outside the GSM alphabet."""
    foreign = set(text) - gsm.characters()
    if not foreign or any(_replacement(char) is None for char in foreign):
        return None
    replaced = {}
    if any(map(_is_accent, foreign)):
        # Not by normalising the whole text, whose time grows with the square of a run of combining marks.
        replaced = {parts: char for parts, char in _COMPOSED.items() if parts in text}
        for parts, char in replaced.items():
            text = text.replace(parts, char)
        foreign &= set(text)
    singles = {char: _replacement(char) or "" for char in foreign}
    text = text.translate(str.maketrans(singles))
    return Transliterated(text=text, replaced=tuple(sorted((replaced | singles).items()))) if text else None
