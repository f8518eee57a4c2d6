"""The recordings that a fault broke and that are still owed, found by what a request that asks again would hold."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from typing import Generic, TypeVar

T = TypeVar("T")


class Debts(Generic[T]):
    def __init__(self) -> None:
        self._debts: dict[int, T] = {}  # these three are by the recording's index
        self._ages: dict[int, int] = {}
        self._clues: dict[int, list[str]] = {}
        self._by_clue: defaultdict[str, set[int]] = defaultdict(set)
        self._clock = count()

    def __contains__(self, index: int) -> bool:
        return index in self._debts

    def __getitem__(self, index: int) -> T:
        return self._debts[index]

    def add(self, index: int, debt: T, clues: list[str]) -> None:
        """One that was owed already keeps its age."""
        age = self._ages.get(index, next(self._clock))
        self.discard(index)
        self._debts[index], self._ages[index], self._clues[index] = debt, age, clues
        for clue in clues:
            self._by_clue[clue].add(index)

    def discard(self, index: int) -> None:
        if index not in self._debts:
            return
        del self._debts[index], self._ages[index]
        for clue in self._clues.pop(index):
            self._by_clue[clue].discard(index)
            if not self._by_clue[clue]:
                del self._by_clue[clue]

    def hinted_at(self, clues: Iterable[str]) -> list[T]:
        """Those that have any of these clues, oldest first."""
        found = {index for clue in self._by_clue.keys() & clues for index in self._by_clue[clue]}
        return [self._debts[index] for index in sorted(found, key=self._ages.__getitem__)]
