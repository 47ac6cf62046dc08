"""A price list as the chunks that `gateway-prices` holds, and as the compact index that nodes route by."""

import hashlib
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from itertools import accumulate, groupby

from msgspec import MsgspecError, Struct, msgpack

Prices = dict[str, Decimal]  # prefix -> the price of one segment

# Part of the format: a list that is published again must fall into the same chunks.
CHUNK_PRICES = 20_000
_DIGITS_IN_64_BITS = 19
_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)


class PriceChunk(Struct, tag="prices/1", array_like=True):
    """A part of a price list: prefixes of one length in ascending order, and the price of each as decimal text."""

    prefixes: list[str]
    prices: list[str]


def digest_of(prices: Mapping[str, Decimal]) -> str:
    """The same for equal lists, whatever their order and their trailing zeros."""
    rows = sorted(f"{prefix}={price.normalize(_EXACT)}" for prefix, price in prices.items())
    return hashlib.sha256("\n".join(rows).encode()).hexdigest()[:16]


def split_into_chunks(prices: Mapping[str, Decimal]) -> list[PriceChunk]:
    chunks = []
    for _, group in groupby(sorted(prices, key=len), key=len):
        same_length = sorted(group)
        for start in range(0, len(same_length), CHUNK_PRICES):
            prefixes = same_length[start : start + CHUNK_PRICES]
            chunks.append(PriceChunk(prefixes=prefixes, prices=[str(prices[prefix]) for prefix in prefixes]))
    return chunks


def encode_chunk(chunk: PriceChunk) -> bytes:
    return zlib.compress(msgpack.encode(chunk))


def decode_chunk(value: bytes) -> PriceChunk:
    """Raises ValueError."""
    try:
        chunk = msgpack.decode(zlib.decompress(value), type=PriceChunk)
    except (zlib.error, MsgspecError) as error:
        raise ValueError(str(error)) from None
    if not chunk.prefixes or len(chunk.prefixes) != len(chunk.prices):
        raise ValueError("a chunk needs one price for each of its prefixes")
    return chunk


class PackedChunk:
    """A chunk in flat arrays: about 20 bytes a price, where a dict of decimals takes 200."""

    def __init__(self, chunk: PriceChunk) -> None:
        self.length = len(chunk.prefixes[0])
        numbers = map(int, chunk.prefixes)
        self.prefixes: Sequence[int] = array("Q", numbers) if self.length <= _DIGITS_IN_64_BITS else list(numbers)
        self._text = "".join(chunk.prices)
        self._bounds = array("I", accumulate(map(len, chunk.prices), initial=0))

    def price_at(self, position: int) -> Decimal:
        return Decimal(self._text[self._bounds[position] : self._bounds[position + 1]])


class PriceIndex:
    """One provider's whole price list, for look-up by the longest prefix. It never changes."""

    def __init__(self, chunks: Iterable[PackedChunk]) -> None:
        self._chunks = sorted(chunks, key=lambda chunk: (-chunk.length, chunk.prefixes[0]))
        # For each length, longest first: its chunks, and the last prefix of each.
        groups = [(length, list(group)) for length, group in groupby(self._chunks, key=lambda chunk: chunk.length)]
        self._by_length = [(length, group, [chunk.prefixes[-1] for chunk in group]) for length, group in groups]

    @classmethod
    def of(cls, prices: Mapping[str, Decimal]) -> "PriceIndex":
        return cls(map(PackedChunk, split_into_chunks(prices)))

    def price(self, digits: str) -> Decimal | None:
        if not digits.isdecimal():
            return None
        for length, chunks, lasts in self._by_length:
            if length <= len(digits) and (prefix := int(digits[:length])) <= lasts[-1]:
                chunk = chunks[bisect_left(lasts, prefix)]
                position = bisect_left(chunk.prefixes, prefix)
                if chunk.prefixes[position] == prefix:
                    return chunk.price_at(position)
        return None

    def as_dict(self) -> Prices:
        return {
            f"{prefix:0{chunk.length}}": chunk.price_at(position)
            for chunk in self._chunks
            for position, prefix in enumerate(chunk.prefixes)
        }
