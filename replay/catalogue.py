"""The recorded requests, indexed for matching. Nothing here changes as requests come."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from datetime import datetime
from functools import cache, cached_property, lru_cache, reduce
from operator import or_

from ssetape.audit.conduct import ROUNDING_S
from ssetape.core.compare import Distance, Traits, attempt_keys, differences, query
from ssetape.core.fingerprint import digest_of
from ssetape.core.ignore import Ignore
from ssetape.core.recording import Request
from ssetape.core.words import clip
from ssetape.dialects.talks import TURN_METHOD
from ssetape.replay.endpoints import Endpoint, Endpoints
from ssetape.replay.library import Library
from ssetape.replay.nearness import Bits, Groups, Indexes, Nearness, members

ANY_CONTENT = ""  # that of a bare body, or of a capture that shows only the size of the request's, as curl's does
_MOST_COMPARED = 2000  # to explain a miss: the newest of a large store
_MOST_DIFFERENCES = 6


def content_of(request: Request) -> str:
    """The same for two requests exactly when their bodies and queries match."""
    if not request.method or (request.size and not request.digest):
        return ANY_CONTENT
    if parameters := query(request):
        return digest_of([request.digest, parameters], 32)
    return request.digest or "no body"


class Catalogue:
    def __init__(self, library: Library, ignore: Ignore, among: Sequence[int] | None = None) -> None:
        """With `among`, only the recordings at those indexes can answer."""
        self.library, self.ignore = library, ignore
        self._among = among
        self.of_endpoint = lru_cache(maxsize=1024)(self._of_endpoint)
        self.like_endpoint = lru_cache(maxsize=1024)(self._like_endpoint)
        self.of_kind = lru_cache(maxsize=2)(self._of_kind)
        self._traits = cache(self._read_traits)
        self._nearness = lru_cache(maxsize=1024)(self._new_nearness)
        self.same_request = lru_cache(maxsize=1024)(self._same_request)

    @cached_property
    def indexes(self) -> Sequence[int]:
        if self._among is None:
            return range(len(self.library))
        return self._among

    def request(self, index: int) -> Request:
        """A recorded request, without what is ignored."""
        if self.ignore.needs_bodies:
            return self._whole_request(index)
        return self.ignore.apply(self.library.requests[index])

    def _whole_request(self, index: int) -> Request:
        return self.ignore.apply(self.library.details(index).request)

    @cached_property
    def _answers(self) -> list[int]:
        """Where an injected fault stood in for upstream there is nothing to serve, and a client would wait for ever."""
        return [index for index in self.indexes if self.library.is_answer(index)]

    @cached_property
    def _endpoints(self) -> Endpoints:
        requests = self.library.requests
        return Endpoints((index, requests[index]) for index in self._answers)

    def _of_kind(self, is_turn: bool) -> Indexes:
        """A WebSocket's turns, or all the others. Neither can stand in for the other."""
        requests = self.library.requests
        return Indexes(index for index in self._answers if (requests[index].method == TURN_METHOD) == is_turn)

    def _of_endpoint(self, endpoint: Endpoint) -> Indexes:
        return Indexes(self._endpoints.find(endpoint))

    def _like_endpoint(self, endpoint: Endpoint) -> Indexes:
        return Indexes(self._endpoints.find_all(endpoint))

    @cached_property
    def _by_content(self) -> dict[str, list[int]]:
        indexes = defaultdict(list)
        for index in self._answers:
            indexes[content_of(self.request(index))].append(index)
        return indexes

    def with_content(self, content: str) -> list[int]:
        """The recordings of this body and query, whatever their endpoint."""
        return self._by_content.get(content, [])

    def _same_request(self, content: str, candidates: Indexes) -> Indexes:
        return Indexes(index for index in self.with_content(content) if index in candidates)

    @cached_property
    def _by_repeat(self) -> Groups:
        return Groups(self._answers, self._repeat_keys)

    def _repeat_keys(self, index: int) -> list[Hashable]:
        return attempt_keys(self.library.requests[index])

    def further_attempt(self, first: int, among: Bits, exact: Indexes) -> int | None:
        """The earliest later recording that is a further attempt at the first one's request, as `exact` all are."""
        alike = reduce(or_, map(self._by_repeat.having, self._repeat_keys(first)), exact.bits)
        later = members(alike & among & -(2 << first))
        return next((index for index in later if index in exact or self.library.repeats(first, index)), None)

    @cached_property
    def by_last_message(self) -> Groups:
        return Groups(self._answers, lambda index: self.request(index).messages[-1:])

    def _read_traits(self, index: int) -> Traits:
        traits = Traits(self._whole_request(index))
        if self.library.requests[index].method == TURN_METHOD:
            traits.length = 0  # a turn holds only the messages since the last answer, which do not say how late it is
        return traits

    def _new_nearness(self, candidates: Indexes) -> Nearness:
        return Nearness(candidates, self._traits)

    def distance(self, asked: Traits, index: int) -> Distance:
        return asked.distance(self._traits(index))

    def nearest(self, asked: Request, candidates: Indexes, played: Bits = 0) -> list[int]:
        """The nearest of the candidates that are not played, and after it any that nothing tells from it.

        On a tie the earliest wins, as an app makes its calls in the same order each time. That does not hold
        for calls that were in flight together, so among those the size of the request decides.
        """
        least, equals = self._nearness(candidates).nearest(Traits(asked), candidates.bits & ~played)
        tied = members(equals)
        together = [next(tied)]
        if least.unrelated:
            return together
        for index in tied:
            if not self._ran_together(together[0], index):
                break
            together.append(index)
        size_gaps = [abs(self.library.details(index).request.size - asked.size) for index in together]
        least_gap = min(size_gaps)
        return [index for index, gap in zip(together, size_gaps, strict=True) if gap == least_gap]

    def overtaken_by(self, asked: Request, index: int, others: Sequence[int]) -> list[int]:
        """Those of the others that ran at the same time as this recording, and are nearer to the request."""
        parallel = [each for each in others if each != index and self._ran_together(each, index)]
        if not parallel:
            return []
        traits = Traits(asked)
        return [each for each in parallel if self.distance(traits, each) < self.distance(traits, index)]

    def differences(self, asked: Request, index: int) -> list[str]:
        return differences(asked, self._whole_request(index))[:_MOST_DIFFERENCES]

    def explain_miss(self, asked: Request, advice: str = "") -> str:
        opening = f"no recording matches {asked.method} {clip(asked.path)}{advice}"
        of_endpoint = self.of_endpoint(Endpoint.of(asked))
        candidates = Indexes((of_endpoint or self._answers)[-_MOST_COMPARED:])
        if self.indexes and not candidates:
            return f"{opening}: an injected fault took upstream's place, so no response was recorded"
        if not candidates:
            return f"{opening}: there are no recordings"
        index = self.nearest(asked, candidates)[0]
        recording = self.library.details(index)
        if of_endpoint:
            reason = "; ".join(self.differences(asked, index))
        else:
            reason = f"it is of {recording.request.method} {clip(recording.request.path)}"
        return f"{opening}. The nearest is {recording.label}, but {reason}"

    def _ran_together(self, a: int, b: int) -> bool:
        earlier, later = map(self.library.details, sorted((a, b)))
        if not (later.started_at and earlier.started_at and earlier.end_ms):
            return False
        apart = datetime.fromisoformat(later.started_at) - datetime.fromisoformat(earlier.started_at)
        return abs(apart.total_seconds()) + ROUNDING_S < earlier.end_ms / 1000
