"""The chunks of a long body, which stay where they are stored and are read again for each use."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any


class LongChunks(Sequence[bytes]):
    """Stands in for the list in `Recording.chunks`. `batches` gives them all, some at a time."""

    def __init__(self, batches: Callable[[], Iterable[list[bytes]]], ends: Sequence[int]) -> None:
        self.batches, self.ends = batches, ends

    def __len__(self) -> int:
        return len(self.ends)

    def __iter__(self) -> Iterator[bytes]:
        return chain.from_iterable(self.batches())

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]

    def slices(self) -> Iterator[bytes]:
        return map(b"".join, self.batches())
