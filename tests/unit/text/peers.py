"""Reads and writes short messages as for a peer with the given keys."""

from gateway.model.conversion import read_message, style_of, write_message
from gateway.smpp.codec import ShortMessage, decode_short_message
from tests.unit.builders import HANDSET, NOW_MS, provider


def read(data, data_coding=0, *, esm_class=0, **keys):
    m = ShortMessage("Clinic", HANDSET, data, data_coding=data_coding, esm_class=esm_class)
    return read_message(m, provider(**keys), "m1", NOW_MS, 0)[0]


def write(stored, **keys):
    peer = provider(**keys)
    bodies = write_message(
        stored, style_of(peer), (), 7, flash_coding=peer.flash_coding, shift_tables=peer.shift_tables
    )
    return [decode_short_message(body) for body in bodies]
