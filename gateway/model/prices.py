"""A price list as the chunks that `gateway-prices` holds, and as the compact index that nodes route by."""

import hashlib
import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from itertools import accumulate, groupby

import phonenumbers
from msgspec import MsgspecError, Struct, msgpack

from gateway.model.mobile_networks import countries_of, numbered_network
from gateway.model.numbers import ERASED_DIGIT, country_of
from gateway.model.price_keys import ANYWHERE, NO_COVERAGE, WITHDRAWN, dated, split_key

Prices = dict[str, Decimal]  # a key, as `gateway.model.price_keys` describes it -> the price of one segment

# Part of the format: a list that is published again must fall into the same chunks.
CHUNK_PRICES = 20_000
_DIGITS_IN_64_BITS = 19
_DIGITS_OF_A_COUNTRY = 7  # that `country_of` looks at
_CODE_LENGTHS = {
    country: len(str(code)) for code, regions in phonenumbers.COUNTRY_CODE_TO_REGION_CODE.items() for country in regions
}
# A territory that a list leaves out is priced as the country whose calling code it uses: Jersey as the United Kingdom.
# Those who share +1 or +7 are countries of their own.
_MAINLANDS = {
    territory: regions[0]
    for code, regions in phonenumbers.COUNTRY_CODE_TO_REGION_CODE.items()
    for territory in regions[1:]
    if code not in (1, 7)
}
_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)


class PriceChunk(Struct, tag="prices/1", array_like=True):
    """A part of a price list: keys in ascending order, and the price of each as decimal text.

    The keys have one date or none. They are prefixes of one length, or else countries and networks.
    """

    prefixes: list[str]
    prices: list[str]


def digest_of(prices: Mapping[str, Decimal]) -> str:
    """The same for equal lists, whatever their order and their trailing zeros."""
    rows = sorted(f"{prefix}={price.normalize(_EXACT)}" for prefix, price in prices.items())
    return hashlib.sha256("\n".join(rows).encode()).hexdigest()[:16]


def _shape(key: str) -> tuple[int, int]:
    """A key's date, and its prefix's length, or 0 for a country or network."""
    if key.isdecimal():
        return 0, len(key)
    destination, since = split_key(key)
    return since, len(destination) if destination.isdecimal() else 0


def split_into_chunks(prices: Mapping[str, Decimal]) -> list[PriceChunk]:
    chunks = []
    for _, group in groupby(sorted(prices, key=_shape), key=_shape):
        alike = sorted(group)
        for start in range(0, len(alike), CHUNK_PRICES):
            keys = alike[start : start + CHUNK_PRICES]
            chunks.append(PriceChunk(prefixes=keys, prices=[str(prices[key]) for key in keys]))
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
        self.since, self.length = _shape(chunk.prefixes[0])
        self.count = len(chunk.prefixes)
        destinations = [key.partition("@")[0] for key in chunk.prefixes] if self.since else chunk.prefixes
        self.areas = [] if self.length else destinations  # countries and networks
        numbers = map(int, destinations if self.length else ())
        self.prefixes: Sequence[int] = array("Q", numbers) if self.length <= _DIGITS_IN_64_BITS else list(numbers)
        self._text = "".join(chunk.prices)
        self._bounds = array("I", accumulate(map(len, chunk.prices), initial=0))

    def price_at(self, position: int) -> Decimal:
        return Decimal(self._text[self._bounds[position] : self._bounds[position + 1]])

    def items(self) -> Iterable[tuple[str, Decimal]]:
        destinations = self.areas or (f"{prefix:0{self.length}}" for prefix in self.prefixes)
        return ((dated(name, self.since), self.price_at(position)) for position, name in enumerate(destinations))


class PriceIndex:
    """One whole price list, for look-up by number and time. It never changes.

    The narrowest destination wins: a prefix that is longer than its country's calling code, then the network, then the
    country, a shorter prefix, and `*`. Where the number's network is not known, the country's dearest price counts.
    """

    def __init__(self, chunks: Iterable[PackedChunk]) -> None:
        self._chunks = sorted(chunks, key=lambda c: (-c.length, -c.since, c.prefixes[0] if c.length else 0))
        # For each length and date, the longest and the latest first: its chunks, and the last prefix of each.
        self._by_length: list[tuple[int, int, list[PackedChunk], list[int]]] = []
        self._areas: dict[str, list[tuple[int, Decimal]]] = {}  # each one's dates and prices, the latest first
        for (length, since), group in groupby(self._chunks, key=lambda chunk: (chunk.length, chunk.since)):
            alike = list(group)
            if length:
                self._by_length.append((length, since, alike, [chunk.prefixes[-1] for chunk in alike]))
            for chunk in alike:
                for position, area in enumerate(chunk.areas):
                    self._areas.setdefault(area, []).append((since, chunk.price_at(position)))
        self._networks_in: dict[str, list[str]] = {}
        for area in self._areas:
            for country in countries_of(area):
                self._networks_in.setdefault(country, []).append(area)
        self._has_networks = any("/" in area for area in self._areas)
        self._dearest: dict[tuple[str, int], Decimal | None] = {}  # by country, and how many changes have passed
        self.changes = sorted({chunk.since for chunk in self._chunks} - {0})  # the times at which prices change

    @classmethod
    def of(cls, prices: Mapping[str, Decimal]) -> "PriceIndex":
        return cls(map(PackedChunk, split_into_chunks(prices)))

    def depth(self, networks: "PriceIndex | None" = None) -> int:
        """How many of a number's first digits, together with its length, decide its price."""
        of_networks = networks.depth() if networks and self._has_networks else 0
        longest = self._by_length[0][0] if self._by_length else 0
        return max(longest, of_networks, _DIGITS_OF_A_COUNTRY if self._areas else 0)

    def price(self, digits: str, at_ms: int = 0, networks: "PriceIndex | None" = None) -> Decimal | None:
        """`networks` is the table from prefixes to networks, if the operator has loaded one."""
        found = self.find(digits, at_ms, networks)
        return found if found is not None and found.is_finite() else None

    def find(self, digits: str, at_ms: int = 0, networks: "PriceIndex | None" = None) -> Decimal | None:
        """Like `price`, but NO_COVERAGE where the list says so, and None only where it is silent."""
        known = digits if digits.isdecimal() else digits.rstrip(ERASED_DIGIT)
        if not known.isdecimal():
            return None
        length, by_prefix = self._by_prefix(known, at_ms)
        if not self._areas:
            return by_prefix
        country = country_of(digits) or ""
        if length > _CODE_LENGTHS.get(country, 0):
            return by_prefix
        return next(
            (price for price in self._wider(digits, country, by_prefix, at_ms, networks) if price is not None), None
        )

    def _wider(
        self, digits: str, country: str, by_prefix: Decimal | None, at_ms: int, networks: "PriceIndex | None"
    ) -> Iterator[Decimal | None]:
        """What the list says of ever wider destinations that hold the number."""
        if networks and self._has_networks and (number := networks.find(digits)) is not None:
            yield self._of_area(numbered_network(int(number)), at_ms)
            yield self._of_area(country, at_ms)
        yield self._dearest_in(country, at_ms)
        if country in _MAINLANDS:
            yield self._dearest_in(_MAINLANDS[country], at_ms)
        yield by_prefix
        yield self._of_area(ANYWHERE, at_ms)

    def as_dict(self) -> Prices:
        return {key: price for chunk in self._chunks for key, price in chunk.items()}

    def _by_prefix(self, digits: str, at_ms: int) -> tuple[int, Decimal | None]:
        """The length of the longest prefix that has a price, and that price."""
        longest = len(digits)
        for length, since, chunks, lasts in self._by_length:
            if length <= longest and since <= at_ms and (prefix := int(digits[:length])) <= lasts[-1]:
                chunk = chunks[bisect_left(lasts, prefix)]
                position = bisect_left(chunk.prefixes, prefix)
                if chunk.prefixes[position] == prefix:
                    if (price := chunk.price_at(position)) != WITHDRAWN:
                        return length, price
                    longest = length - 1
        return 0, None

    def _of_area(self, area: str, at_ms: int) -> Decimal | None:
        price = next((price for since, price in self._areas.get(area, ()) if since <= at_ms), None)
        return None if price == WITHDRAWN else price

    def _dearest_in(self, country: str, at_ms: int) -> Decimal | None:
        key = country, bisect_right(self.changes, at_ms)
        if key not in self._dearest:
            found = (self._of_area(area, at_ms) for area in (country, *self._networks_in.get(country, ())))
            prices = (price for price in found if price is not None)
            self._dearest[key] = max(prices, key=lambda price: (price != NO_COVERAGE, price), default=None)
        return self._dearest[key]
