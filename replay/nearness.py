"""Finds the recorded requests that are nearest to one that is asked, without comparing it with each.

A set of recordings is an int, with a bit for each index, so one operation deals with all of them.
Among requests that have the same names of fields and parameters, `Traits.distance` falls as the marks that they
share with the asked one rise. So those are counted for all at once, and a distance is taken of the best alone.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import accumulate
from operator import or_
from typing import Any

from ssetape.core.compare import Distance, Traits

Bits = int
_SPARSE = 64  # with fewer members than one index in so many, a list is the smaller


def bits_of(indexes: Sequence[int]) -> Bits:
    """The indexes must be in order."""
    if not indexes:
        return 0
    flags = bytearray(indexes[-1] // 8 + 1)
    for index in indexes:
        flags[index // 8] |= 1 << index % 8
    return int.from_bytes(flags, "little")


def members(bits: Bits) -> Iterator[int]:
    """In order."""
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


class Indexes(tuple[int, ...]):
    """Recordings in order. It costs little to look one up in them, or to look them up in a cache, however many."""

    @cached_property
    def bits(self) -> Bits:
        return bits_of(self)

    def __contains__(self, index: Any) -> bool:
        at = bisect_left(self, index)
        return self[at : at + 1] == (index,)

    def __hash__(self) -> int:
        return hash((len(self), self[:1], self[-1:]))


class Groups:
    """The recordings that have each key."""

    def __init__(self, indexes: Iterable[int], keys_of: Callable[[int], Iterable[Hashable]]) -> None:
        self._listed: dict[Hashable, list[int]] = defaultdict(list)
        for index in indexes:
            for key in keys_of(index):
                self._listed[key].append(index)
        self._dense: dict[Hashable, Bits] = {}

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._listed)

    def having(self, key: Hashable) -> Bits:
        if key in self._dense:
            return self._dense[key]
        indexes = self._listed.get(key, ())
        bits = bits_of(indexes)
        if indexes and len(indexes) * _SPARSE > indexes[-1]:
            self._dense[key] = bits
        return bits


class _Tally:
    """A count for each recording, in binary: each plane holds one digit of them all."""

    def __init__(self, sets: Iterable[Bits]) -> None:
        self._planes: list[Bits] = []
        for bits in sets:
            self._add(bits)

    def _add(self, carry: Bits) -> None:
        for digit, plane in enumerate(self._planes):
            if not carry:
                return
            self._planes[digit], carry = plane ^ carry, plane & carry
        if carry:
            self._planes.append(carry)

    def highest(self, among: Bits) -> Bits:
        for plane in reversed(self._planes):
            among = among & plane or among
        return among


class Nearness:
    def __init__(self, indexes: Sequence[int], traits: Callable[[int], Traits]) -> None:
        self._traits = traits
        self._by_names = Groups(indexes, lambda index: [traits(index).names])
        self._by_mark = Groups(indexes, lambda index: traits(index).conversation | traits(index).values)
        by_length = Groups(indexes, lambda index: [traits(index).length])
        self._lengths = sorted({traits(index).length for index in indexes})
        self._no_longer: list[Bits] = list(accumulate(map(by_length.having, self._lengths), or_))

    def nearest(self, asked: Traits, among: Bits) -> tuple[Distance, Bits]:
        """The least distance, and all who have it. `among` must not be empty."""
        in_conversation = list(map(self._by_mark.having, asked.conversation))
        shared = _Tally([*in_conversation, *map(self._by_mark.having, asked.values)])
        conversing = reduce(or_, in_conversation, 0)
        found: defaultdict[Distance, Bits] = defaultdict(int)
        for names in self._by_names:
            alike = among & self._by_names.having(names)
            # Where no field has the same name, it is only the conversation that makes two requests related.
            for kind in filter(None, (alike & conversing, alike & ~conversing)):
                best = shared.highest(kind)
                if not self._distance(asked, best).unrelated:
                    best = self._least_ahead(asked, best)
                found[self._distance(asked, best)] |= best
        return min(found.items())

    def _distance(self, asked: Traits, equals: Bits) -> Distance:
        return asked.distance(self._traits(next(members(equals))))

    def _least_ahead(self, asked: Traits, among: Bits) -> Bits:
        not_ahead = max(0, bisect_right(self._lengths, asked.length) - 1)
        first = bisect_left(self._no_longer, True, lo=not_ahead, key=lambda bits: bool(bits & among))
        return among & self._no_longer[first]
