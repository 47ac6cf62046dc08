"""A user data header is read or refused, and what was read can be written for any peer and read back alike.

The first octets choose the data_coding, the sender's habits and the receiver's.
"""

from itertools import product

from gateway.model.conversion import read_message, style_of, text_of, write_message
from gateway.model.keys import Peer
from gateway.smpp.codec import ShortMessage, decode_short_message
from gateway.smpp.constants import PeerError
from gateway.text import alphabets, udh
from gateway.text.splitting import TooLong
from spark_apps.assembly.joining import join

PEERS = [
    Peer(name="peer", password="secret", alphabet=alphabet, packed=packed, concatenation=concatenation)
    for concatenation, packed, alphabet in product(
        ("udh", "udh16", "sar", "payload"), (False, True), ("gsm", "latin1", "ascii")
    )
]
SEEDS = [
    b"\x00\x00\x01\x03\x24\x01\x01Te\x1b\x73",
    b"\x00\x00\x03\x0b\x00\x03\x2a\x02\x01\x25\x01\x06\x24\x01\x06" + b"\x15\x1b\x1c" * 60,
    b"\x00\x01\x0a\x03\x25\x01\x06\x15\x9e",
    b"\xd0\x03\x06\x06\x05\x04\x0b\x84\x23\xf0" + b"\xe8\x32" * 80,
    b"\xe8\x00\x0c\x00" + "a\U0001f600".encode("utf-16-be") * 30,
    b"\xf0\x01\x12\x06\x08\x04\x00\x01\x02\x01\xa3\xe1",
    b"\x0a\x00\x06\x00" + ("こんにちは, " * 20).encode("iso2022_jp"),
]


def run(data):
    if len(data) < 3:
        return
    sender, receiver = PEERS[data[1] % len(PEERS)], PEERS[data[2] % len(PEERS)]
    try:
        message, _ = read_message(
            ShortMessage("a", "1", data[3:], esm_class=0x40, data_coding=data[0]), sender, "", 0, 0
        )
    except PeerError:
        return
    elements, text = message.parts[0].elements, text_of(message)
    assert b"".join(udh.each_element(elements)) == elements
    if not alphabets.is_valid(message.body, message.coding):
        return  # a submit is refused, and a reply gets another coding
    try:
        bodies = write_message(message, style_of(receiver), (), 7)
    except TooLong:
        return
    parts = [read_message(decode_short_message(body), receiver, "", 0, 0)[0] for body in bodies]
    # Packing cannot tell every final CR from padding.
    if text is not None and not (receiver.packed and b"\r" in message.body):
        assert text_of(join(dict(enumerate(parts)))) == text
