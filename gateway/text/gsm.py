"""GSM 7-bit text (TS 23.038): the default alphabet (6.2.1), national tables (6.2.1.2), and packing (6.1.2.1)."""

import codecs
import re
from functools import cache
from typing import Final, NamedTuple

from gateway.text.national import DEFAULT, LOCKING, SINGLE

ESCAPE = 0x1B
_CR = 0x0D
_ESCAPE_PAIR = re.compile(b"(\x1b.?)", re.DOTALL)


class Tables(NamedTuple):
    """The two tables that a text is written in, by national language identifier."""

    locking: int = DEFAULT
    single: int = DEFAULT


DEFAULT_TABLES: Final = Tables()


@cache
def _encoding(tables: Tables) -> dict[int, bytes]:
    """A character that is in the tables twice gets one septet if it can, and the lower one."""
    escaped = {ord(char): bytes((ESCAPE, code)) for code, char in sorted(SINGLE[tables.single].items(), reverse=True)}
    return escaped | {ord(char): bytes((code,)) for code, char in LOCKING[tables.locking].items()}


@cache
def _decoding(tables: Tables) -> tuple[str, dict[bytes, str]]:
    """The character of each septet, and of each escape pair.

    As on a handset, an empty position reads as a space, and an unlisted extension as its basic character.
    """
    basic = "".join(LOCKING[tables.locking].get(code, " ") for code in range(128))
    escaped = {bytes((ESCAPE, code)): SINGLE[tables.single].get(code, basic[code]) for code in range(128)}
    return basic, escaped | {bytes((ESCAPE,)): " "}


@cache
def characters(tables: Tables = DEFAULT_TABLES) -> frozenset[str]:
    return frozenset(map(chr, _encoding(tables)))


# Most text is plain ASCII, for which a table is several times faster. 0xFF marks what has no single septet.
_FROM_ASCII = bytes(
    septet[0] if len(septet := _encoding(DEFAULT_TABLES).get(code, b"")) == 1 else 0xFF for code in range(256)
)


def encode(text: str, tables: Tables = DEFAULT_TABLES) -> bytes:
    """Encodes text unpacked, one septet to an octet. Raises UnicodeEncodeError."""
    if tables is DEFAULT_TABLES and text.isascii() and 0xFF not in (septets := text.encode().translate(_FROM_ASCII)):
        return septets
    return codecs.charmap_encode(text, "strict", _encoding(tables))[0]


def decode(septets: bytes, tables: Tables = DEFAULT_TABLES) -> str:
    """Raises UnicodeDecodeError for an octet that is no septet."""
    basic, escaped = _decoding(tables)
    text = codecs.charmap_decode(septets, "strict", basic)[0]
    if ESCAPE not in septets:
        return text
    runs = _ESCAPE_PAIR.split(septets)
    return "".join([escaped.get(run) or (run and codecs.charmap_decode(run, "strict", basic)[0]) or "" for run in runs])


# Eight septets fill seven octets. `pack` and `unpack` move the nth septet of every such group at once, so that their
# time stays small for the longest message_payload.


def pack(septets: bytes, header_octets: int = 0) -> bytes:
    """The octets that follow a user data header of that length, fill bits included."""
    fill = -header_octets * 8 % 7
    spare = -(fill + 7 * len(septets)) % 8
    # Seven spare bits would read as "@", so they are padded with CR.
    # A real CR on an octet boundary is doubled, or it would read as padding. A full SMS has no room for that.
    if spare == 7 or (spare == 0 and septets.endswith(b"\r") and header_octets * 8 + fill + 7 * len(septets) != 1120):
        septets += b"\r"
    bits = 0
    for nth in range(8):
        spread = bytearray(7 * len(septets[nth::8]))
        spread[::7] = septets[nth::8]
        bits |= int.from_bytes(spread, "little") << 7 * nth
    return (bits << fill).to_bytes((fill + 7 * len(septets) + 7) // 8, "little")


def unpack(octets: bytes, header_octets: int = 0) -> bytes:
    fill = -header_octets * 8 % 7
    count, spare = divmod(max(0, len(octets) * 8 - fill), 7)
    groups = -(-count // 8)
    bits, mask = int.from_bytes(octets, "little") >> fill, int.from_bytes(b"\x7f\0\0\0\0\0\0" * groups, "little")
    spread = bytearray(8 * groups)
    for nth in range(8):
        spread[nth::8] = (bits >> 7 * nth & mask).to_bytes(7 * groups, "little")[::7]
    septets = bytes(spread[:count])
    return septets[:-1] if not spare and septets and septets[-1] == _CR else septets
