"""Any octets can be decoded and split under any data_coding, and any text survives every way of encoding it."""

from gateway.text import alphabets, gsm, shifting, splitting
from gateway.text.national import LANGUAGES
from gateway.text.transliteration import transliterate

SEEDS = [
    b"\x00a\x1b\x1b\x65\x1b",
    b"\x05" + ("こんにちは世界" * 12).encode("shift_jis"),
    b"\x05" + b"$3$s$K$A$O" * 15,
    b"\x0a" + ("a世界" * 30).encode("iso2022_jp"),
    b"\x0a\x1b~(B" + b"\xff" * 150 + b"\x1b$B$3",
    b"\x0d" + ("a丂あ" * 30).encode("euc_jp"),
    b"\x0e" + ("a안녕" * 30).encode("euc_kr"),
    b"\x07\xe0\xff",
    b"\x08" + "“Teş” – ĳ e\u0301 Ａ".encode("utf-16-be"),
    b"\xe8" + "नमस्ते A".encode("utf-16-be"),
]


def run(data):
    if not data:
        return
    coding, body = alphabets.read_data_coding(data[0], alphabets.GSM)[0], data[1:]
    septets = gsm.unpack(body, data[0] % 7).rstrip(b"\r")
    assert gsm.unpack(gsm.pack(septets, data[0] % 7), data[0] % 7) == septets

    text, pieces = alphabets.decode(body, coding), splitting.split(body[:4000], coding)
    assert max(map(len, pieces)) <= (160 if len(pieces) == 1 else 153)
    if text is None:
        return
    text.encode()  # as JSON and SQL need
    if len(body) <= 4000:
        assert alphabets.decode(b"".join(pieces), coding) == text
    if plain := transliterate(text):
        assert plain.replaced
        assert gsm.decode(gsm.encode(plain.text)) == plain.text
    if shifted := shifting.encode(text, LANGUAGES, splitting.CONCATENATION_OCTETS):
        assert shifting.decode_parts([shifted], alphabets.GSM) == text
