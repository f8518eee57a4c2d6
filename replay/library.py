"""The recordings that a replayer serves, by index. Those in a store are read only when they are needed."""

import threading
import weakref
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from ssetape.audit.judge import Audit, audit
from ssetape.core.compare import is_same_request, is_same_turn
from ssetape.core.recording import Recording, Request, header
from ssetape.shaping.planner import Planner
from ssetape.store import Store, runs

if TYPE_CHECKING:
    from ssetape.replay.catalogue import Catalogue

_MOST_LOADED = 256
LARGE_BYTES = 1 << 20  # a smaller recording is planned in a few milliseconds


class Library:
    def __init__(self, recordings: list[Recording], sources: Mapping[str, Sequence[int]] | None = None) -> None:
        """`sources` says which recordings came from each file or run, by the names that a client may use."""
        self._recordings = recordings
        self._sources = sources or {}
        self.catalogues: dict[tuple[str, ...], Catalogue] = {}  # by what each ignores; a sweep's cases share one
        self.lock = threading.Lock()  # for planning: one case's player may still be at it when the next begins
        self.planner = lru_cache(_MOST_LOADED)(self._planner)
        self.audit = lru_cache(_MOST_LOADED)(self._audit)

    def __len__(self) -> int:
        return len(self.requests)

    @cached_property
    def requests(self) -> list[Request]:
        """Enough of each request to match it."""
        return [recording.request for recording in self._recordings]

    @cached_property
    def has_prompts(self) -> bool:
        """Whether any recording kept its request's body."""
        return any(request.body for request in self.requests)

    @cached_property
    def has_large(self) -> bool:
        return any(recording.size > LARGE_BYTES for recording in self._recordings)

    def whole_requests(self) -> Iterator[Request]:
        for index in range(len(self)):
            yield self.details(index).request

    def details(self, index: int) -> Recording:
        """A recording, perhaps without its body."""
        return self.load(index)

    def load(self, index: int) -> Recording:
        return self._recordings[index]

    def _planner(self, index: int) -> Planner:
        return Planner(self.load(index))

    def _audit(self, index: int) -> Audit:
        return audit(self.planner(index).recording)

    def is_answer(self, index: int) -> bool:
        """False for a request that an injected fault answered, so that upstream was never asked."""
        recording = self._recordings[index]
        return bool(recording.status) or not recording.injected

    def repeats(self, first: int, later: int) -> bool:
        """Whether the later recording is a further attempt at the first one's request."""
        pair = self.requests[first], self.requests[later]
        return is_same_request(*pair) or (is_same_turn(*pair) and not self.audit(first).whole)

    def resumed_after(self, index: int) -> str | None:
        return header(self.details(index).request.headers, "last-event-id")

    @cached_property
    def _tags(self) -> set[str | None]:
        return {recording.tag for recording in self._recordings}

    def has_tag(self, tag: str) -> bool:
        return tag in self._tags

    def named(self, name: str) -> Sequence[int]:
        """The recordings that a SOURCE names, among these alone. No file is opened."""
        if name in self._sources:
            return self._sources[name]
        if name == "last":
            return range(len(self))[-1:]
        found = [index for index, each in enumerate(self._recordings) if name in (each.request_id, str(each.id or ""))]
        return found[-1:]


class StoreLibrary(Library):
    """A store's recordings, as of the first request."""

    def __init__(self, path: Path) -> None:
        super().__init__([])
        self._store = Store(path)
        self._details = lru_cache(_MOST_LOADED)(self._store.details)
        weakref.finalize(self, self._store.connection.close)

    @cached_property
    def _catalogue(self) -> tuple[list[int], list[Request]]:
        return self._store.catalogue()

    @property
    def _ids(self) -> list[int]:
        return self._catalogue[0]

    @cached_property
    def requests(self) -> list[Request]:
        return self._catalogue[1]

    @cached_property
    def has_prompts(self) -> bool:
        query = """SELECT 1 FROM exchanges WHERE instr(details, '"body":') LIMIT 1"""
        return self._store.connection.execute(query).fetchone() is not None

    @cached_property
    def has_large(self) -> bool:
        query = "SELECT 1 FROM recordings WHERE bytes > ? LIMIT 1"
        return self._store.connection.execute(query, [LARGE_BYTES]).fetchone() is not None

    def details(self, index: int) -> Recording:
        return self._details(self._ids[index])

    def load(self, index: int) -> Recording:
        return self._store.load(self._ids[index])

    def is_answer(self, index: int) -> bool:
        return True  # the catalogue holds no others

    @cached_property
    def _tags(self) -> set[str | None]:
        return {tag for (tag,) in self._store.connection.execute("SELECT DISTINCT tag FROM recordings")}

    def named(self, name: str) -> Sequence[int]:
        if runs.is_run(name):
            numbers = runs.recording_ids(self._store, runs.find(self._store, name))
        else:
            numbers = [self._store.find(name) or 0]
        places = ((bisect_left(self._ids, number), number) for number in numbers)
        return [index for index, number in places if self._ids[index : index + 1] == [number]]
