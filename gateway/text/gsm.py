"""The GSM 7-bit default alphabet and its extension table (TS 23.038, 6.2.1), and packing (6.1.2.1)."""

import codecs
import re

ESCAPE = 0x1B
_CR = 0x0D

_BASIC = (
    "@£$¥èéùìòÇ\nØø\rÅåΔ_ΦΓΛΩΠΨΣΘΞ\x1bÆæßÉ !\"#¤%&'()*+,-./0123456789:;<=>?"
    "¡ABCDEFGHIJKLMNOPQRSTUVWXYZÄÖÑÜ§¿abcdefghijklmnopqrstuvwxyzäöñüà"
)
_EXTENSION = dict(zip("\f^{}\\[~]|€", b"\x0a\x14\x28\x29\x2f\x3c\x3d\x3e\x40\x65", strict=True))

_ENCODE: dict[int, bytes] = {ord(char): bytes((code,)) for code, char in enumerate(_BASIC) if code != ESCAPE}
_ENCODE |= {ord(char): bytes((ESCAPE, code)) for char, code in _EXTENSION.items()}
# Most text is plain ASCII, for which a table is several times faster. 0xFF marks what has no single septet.
_FROM_ASCII = bytes(septet[0] if len(septet := _ENCODE.get(code, b"")) == 1 else 0xFF for code in range(256))
_ESCAPED = {_BASIC[code]: char for char, code in _EXTENSION.items()} | {"\x1b": " ", "": " "}
_ESCAPE_PAIR = re.compile("\x1b(.?)", re.DOTALL)


def encode(text: str) -> bytes:
    """Encodes text unpacked, one septet to an octet. Raises UnicodeEncodeError."""
    if text.isascii() and 0xFF not in (septets := text.encode().translate(_FROM_ASCII)):
        return septets
    return codecs.charmap_encode(text, "strict", _ENCODE)[0]


def decode(septets: bytes) -> str:
    """Raises UnicodeDecodeError. An unlisted extension reads as its basic character, as on a handset."""
    text = codecs.charmap_decode(septets, "strict", _BASIC)[0]
    if "\x1b" in text:
        return _ESCAPE_PAIR.sub(lambda pair: _ESCAPED.get(pair[1], pair[1]), text)
    return text


def pack(septets: bytes, header_octets: int = 0) -> bytes:
    """The octets that follow a user data header of that length, fill bits included."""
    fill = -header_octets * 8 % 7
    spare = -(fill + 7 * len(septets)) % 8
    # Seven spare bits would read as "@", so they are padded with CR.
    # A real CR on an octet boundary is doubled, or it would read as padding.
    if spare == 7 or (spare == 0 and septets.endswith(b"\r") and header_octets * 8 + 7 * len(septets) < 1114):
        septets += b"\r"
    bits = 0
    for septet in reversed(septets):
        bits = bits << 7 | septet
    return (bits << fill).to_bytes((fill + 7 * len(septets) + 7) // 8, "little")


def unpack(octets: bytes, header_octets: int = 0) -> bytes:
    fill = -header_octets * 8 % 7
    count, spare = divmod(max(0, len(octets) * 8 - fill), 7)
    septets = bytes(
        int.from_bytes(octets[bit // 8 : bit // 8 + 2], "little") >> bit % 8 & 0x7F
        for bit in range(fill, fill + 7 * count, 7)
    )
    return septets[:-1] if not spare and septets and septets[-1] == _CR else septets
