"""Keeps apart the clients that share one replayer.

Requests with one `X-Ssetape-Tag` and one `X-Ssetape-Source` are a session, which goes through the recordings
as if it were alone. So each test of a suite meets the first attempt's fault, and a run from its start.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from cachetools import LRUCache

from ssetape.audit.conduct import ToolWatch
from ssetape.core.errors import TapeError
from ssetape.core.ignore import Ignore
from ssetape.core.words import clip
from ssetape.replay.catalogue import Catalogue
from ssetape.replay.library import Library
from ssetape.replay.match import Matcher, check_mode
from ssetape.replay.resume import Resumptions

MOST_SESSIONS = 1000  # remembered at once


@dataclass
class Session:
    indexes: Sequence[int] | None  # of the recordings that it picked, if it picked
    matcher: Matcher
    tools: ToolWatch = field(default_factory=ToolWatch)
    resumptions: Resumptions = field(default_factory=Resumptions)
    requests: int = 0
    # Notes what a fault did to the last answer. That takes an audit, and only a further request needs to know.
    note_damage: Callable[[], None] | None = None

    def begin_request(self) -> None:
        note_damage, self.note_damage = self.note_damage, None
        if note_damage:
            note_damage()
        self.requests += 1

    def place_of(self, index: int) -> int:
        """Which of its recordings this is, from 1."""
        if self.indexes is None:
            return index + 1
        return bisect_left(self.indexes, index) + 1


def _catalogue_of(library: Library, ignore: tuple[str, ...]) -> Catalogue:
    if ignore not in library.catalogues:
        library.catalogues[ignore] = Catalogue(library, Ignore(ignore, library.whole_requests()))
    return library.catalogues[ignore]


class Sessions:
    def __init__(self, library: Library, mode: str, ignore: Sequence[str]) -> None:
        self._library, self._mode = library, check_mode(mode)
        self._whole = _catalogue_of(library, tuple(ignore))
        self._picked = lru_cache(maxsize=64)(self._pick)
        self._sessions: LRUCache[tuple[str | None, str | None], Session] = LRUCache(MOST_SESSIONS)

    def of(self, tag: str | None, source: str | None) -> Session:
        # A tag that was recorded is the app's own label for some calls of a run, and the run stays whole.
        if tag and self._library.has_tag(tag):
            tag = None
        if (tag, source) not in self._sessions:
            self._sessions[tag, source] = self._begin(source)
        return self._sessions[tag, source]

    def count_anew(self) -> None:
        for session in self._sessions.values():
            session.matcher.count_anew()

    def _begin(self, source: str | None) -> Session:
        if not source:
            return Session(None, Matcher(self._whole, self._mode))
        catalogue = self._picked(source)
        return Session(catalogue.indexes, Matcher(catalogue, self._mode_for(catalogue)))

    def _pick(self, source: str) -> Catalogue:
        indexes = self._library.named(source)
        if not indexes:
            raise TapeError(
                f"X-Ssetape-Source: {clip(source, 80)!r} is not among what is being replayed; "
                "name an id, a request id, or a run or file that was given to replay"
            )
        return Catalogue(self._library, self._whole.ignore, indexes)

    def _mode_for(self, picked: Catalogue) -> str:
        if len(picked.indexes) == 1:
            return "any"
        if self._mode == "order":
            return "order"
        return "closest"
