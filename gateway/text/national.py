"""The national language locking shift and single shift tables (TS 23.038, annex A), as data.

A locking shift table replaces the default alphabet, and a single shift table its extension. Each is a mapping from
septet to character, which leaves out the positions that the specification leaves empty.
"""

from string import ascii_lowercase, ascii_uppercase, digits
from typing import Final, Literal, get_args

Table = dict[int, str]

# The position is the national language identifier (6.2.1.2.4), counted from 1.
LanguageName = Literal[
    "turkish",
    "spanish",
    "portuguese",
    "bengali",
    "gujarati",
    "hindi",
    "kannada",
    "malayalam",
    "oriya",
    "punjabi",
    "tamil",
    "telugu",
    "urdu",
]
DEFAULT: Final = 0
LANGUAGES: Final[dict[str, int]] = {name: number for number, name in enumerate(get_args(LanguageName), 1)}


def _runs(starts: Table) -> Table:
    """Each string's characters, at consecutive septets from its key."""
    return {start + step: char for start, run in starts.items() for step, char in enumerate(run)}


def _script(block: int, cells: str) -> str:
    """Characters of one Unicode block, from their offsets in hexadecimal. `66-6F` is a range."""
    spans = ([int(end, 16) for end in cell.split("-")] for cell in cells.split())
    return "".join(chr(block + offset) for span in spans for offset in range(span[0], span[-1] + 1))


_ALPHABET = _runs(
    {
        0x00: "@£$¥èéùìòÇ\nØø\rÅåΔ_ΦΓΛΩΠΨΣΘΞ",
        0x1C: "ÆæßÉ !\"#¤%&'()*+,-./0123456789:;<=>?",
        0x40: "¡ABCDEFGHIJKLMNOPQRSTUVWXYZÄÖÑÜ§¿abcdefghijklmnopqrstuvwxyzäöñüà",
    }
)
_EXTENSION = _runs({0x0A: "\f", 0x14: "^", 0x28: "{}", 0x2F: "\\", 0x3C: "[~]", 0x40: "|", 0x65: "€"})
_ACUTE_VOWELS = {0x49: "Í", 0x4F: "Ó", 0x55: "Ú", 0x69: "í", 0x6F: "ó", 0x75: "ú"}

# What the tables of the Indian scripts and Urdu have in common.
_SHARED_LOCKING = _runs(
    {0x0A: "\n", 0x0D: "\r", 0x20: " !", 0x28: ")(", 0x2C: ",", 0x2E: ".", 0x30: digits + ":;", 0x3F: "?"}
) | _runs({0x61: ascii_lowercase})
_SHARED_SINGLE = _EXTENSION | _runs({0x00: "@£$¥¿\"¤%&'", 0x0B: "*+", 0x0E: "-/<=>¡^¡_#*", 0x41: ascii_uppercase})
_SCRIPT_LOCKING = [septet for septet in range(128) if septet not in _SHARED_LOCKING and septet != 0x1B]
_SCRIPT_SINGLE = [septet for septet in range(0x1C, 0x3C) if septet not in _SHARED_SINGLE]
_DANDAS = _runs({0x19: "\u0964\u0965"})


def _locking(characters: str, without: str = "") -> Table:
    own = zip(_SCRIPT_LOCKING, characters, strict=True)
    return _SHARED_LOCKING | {septet: char for septet, char in own if char not in without}


def _indian(block: int, gaps: str, signs: str) -> Table:
    """Unicode lays these scripts out alike, and so do the tables. They differ in their gaps and their last signs."""
    return _locking(_script(block, f"01-03 05-39 3C-4D {signs}"), without=_script(block, gaps))


def _single(block: int, cells: str) -> Table:
    return _SHARED_SINGLE | _DANDAS | dict(zip(_SCRIPT_SINGLE, _script(block, cells), strict=False))


_URDU_LETTERS = (
    "27 22 28 7B 80 7E A6 2A C2 7F 79 7D 7A 7C 2B 2C 81 84 83 85-87 2D-2F 8C 88-8A 8F 8D 30 31 91 93 99 32 96 98 9A "
    "33-39 41 42 A9-AB AF B3 B1 44-46 BA-BC 48 C4 D5 C1 BE 21 CC D0 D2 4D 50 4F 57 54 55 51 53 56 70"
)

# By national language identifier. Spanish has no locking shift table.
LOCKING: Final[dict[int, Table]] = {
    DEFAULT: _ALPHABET,
    1: _ALPHABET | _runs({0x04: "€", 0x07: "ı", 0x0B: "Ğğ", 0x1C: "Şş", 0x40: "İ", 0x60: "ç"}),
    3: _ALPHABET
    | _runs({0x04: "êéúíóç", 0x0B: "Ôô", 0x0E: "Áá", 0x12: "ªÇÀ∞^\\€Ó|", 0x1C: "ÂâÊ", 0x24: "º", 0x40: "Í"})
    | _runs({0x5B: "ÃÕÚ", 0x60: "~", 0x7B: "ãõ`"}),
    4: _indian(0x0980, gaps="0D 0E 11 12 29 31 33-35 45 46 49 4A", signs="4E 57 5C 5D 70 71"),
    5: _indian(0x0A80, gaps="0E 12 29 31 34 46 4A", signs="50 60-63 71"),
    6: _indian(0x0900, gaps="", signs="50 72 7B 7C 7E 7F"),
    7: _indian(0x0C80, gaps="01 0D 11 29 34 45 49", signs="55 56 60-63"),
    8: _indian(0x0D00, gaps="01 0D 11 29 3C 45 49", signs="57 60-63 79"),
    9: _indian(0x0B00, gaps="0D 0E 11 12 29 31 34 45 46 49 4A", signs="56 57 60-63"),
    10: _indian(0x0A00, gaps="0B-0E 11 12 29 31 34 37 3D 43-46 49 4A", signs="51 70-74"),
    11: _indian(0x0B80, gaps="01 0B-0D 11 16-18 1B 1D 20-22 25-27 2B-2D 3C 3D 43-45 49", signs="50 57 70-72 79"),
    12: _indian(0x0C00, gaps="0D 11 29 34 3C 45 49", signs="55 56 60-63"),
    13: _locking(_script(0x0600, _URDU_LETTERS)),
}
SINGLE: Final[dict[int, Table]] = {
    DEFAULT: _EXTENSION,
    1: _EXTENSION | {0x47: "Ğ", 0x49: "İ", 0x53: "Ş", 0x63: "ç", 0x67: "ğ", 0x69: "ı", 0x73: "ş"},
    2: _EXTENSION | _ACUTE_VOWELS | {0x09: "ç", 0x41: "Á", 0x61: "á"},
    3: _EXTENSION
    | _ACUTE_VOWELS
    | _runs({0x05: "ê", 0x09: "ç", 0x0B: "Ôô", 0x0E: "Áá", 0x12: "ΦΓ^ΩΠΨΣΘ", 0x1F: "Ê", 0x41: "À"})
    | _runs({0x5B: "ÃÕ", 0x61: "Â", 0x7B: "ãõ", 0x7F: "â"}),
    # Bengali has no dandas, and begins its digits in their place.
    4: _single(0x0980, "68-6F 5F-63 72-7A") | _runs({0x19: _script(0x0980, "66 67")}),
    5: _single(0x0A80, "66-6F"),
    6: _single(0x0900, "66-6F 51-54 58-63 70 71"),
    7: _single(0x0C80, "66-6F 5E 71 72"),
    8: _single(0x0D00, "66-75 7A-7F"),
    9: _single(0x0B00, "66-6F 5C 5D 5F 70 71"),
    10: _single(0x0A00, "66-6F 59-5C 5E 75"),
    11: _single(0x0B80, "66-6F 73-78 7A"),
    # Telugu has neither dandas nor the euro sign.
    12: {code: char for code, char in _single(0x0C00, "66-6F 58 59 78-7F").items() if char not in "\u0964\u0965€"},
    13: _single(0x0600, "F0-F9 0C-14 1B 1F 40 52 58 6B 6C 72 73 CD")
    | _runs({0x19: _script(0x0600, "00 01"), 0x3F: _script(0x0600, "D4")}),
}
