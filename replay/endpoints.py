"""Which recordings are of the endpoint that a request calls.

One call has different paths through a route, a plain upstream, interception and a cassette. So there are
several kinds of likeness, and the strictest that any recording has decides.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from ssetape import dialects
from ssetape.core.providers import VERSION, without_route
from ssetape.core.recording import Request
from ssetape.core.redact import digest, redact_url

_FEW = 16  # endpoints, for which an index would cost more than it saves


class Endpoint(NamedTuple):
    method: str  # empty for a bare body, which answers every endpoint
    host: str
    path: str

    @classmethod
    def of(cls, request: Request) -> "Endpoint":
        return cls(request.method, request.host, bare_path(request.path))


class _Recorded(NamedTuple):
    method: str
    path: str  # as the app sent it
    url: str  # as it went upstream


Likeness = Callable[[Endpoint, _Recorded], bool]


class Endpoints:
    def __init__(self, recorded: Iterable[tuple[int, Request]]) -> None:
        self._indexes: dict[_Recorded, list[int]] = defaultdict(list)
        for index, request in recorded:
            place = _Recorded(request.method, request.path.partition("?")[0], request.url.partition("?")[0])
            self._indexes[place].append(index)
        self._bare = [place for place in self._indexes if not place.method]

    def find(self, asked: Endpoint) -> tuple[int, ...]:
        """The indexes of this endpoint's recordings, in order."""
        for alike in _LIKENESSES:
            if found := self._matching(asked, [alike]):
                return found
        return ()

    def find_all(self, asked: Endpoint) -> tuple[int, ...]:
        """Those with any kind of likeness, for a call by a provider's route: that does not say where it was bound."""
        if asked.host or without_route(asked.path) == asked.path:
            return ()
        return self._matching(asked, _LIKENESSES)

    def _matching(self, asked: Endpoint, likenesses: Sequence[Likeness]) -> tuple[int, ...]:
        found = []
        for recorded in self._may_be_alike(asked, _same_but_for_redaction in likenesses):
            is_alike = recorded.method == asked.method and any(alike(asked, recorded) for alike in likenesses)
            if is_alike or not recorded.method:
                found += self._indexes[recorded]
        return tuple(sorted(found))

    def _may_be_alike(self, asked: Endpoint, may_be_redacted: bool) -> Iterable[_Recorded]:
        """Where paths hold ids there is an endpoint for each recording, too many to try every likeness on.

        In each likeness, the recorded path ends in what follows the asked one's version, or is itself an ending of
        the asked one, or has the same digests.
        """
        path = without_route(asked.path)
        resource = _after_version(path)
        if len(self._indexes) <= _FEW or not resource.startswith("/"):
            return self._indexes
        found = [*self._bare, *self._by_ending.get(resource, ())]
        for ending in _endings(path):
            found += self._by_path.get(ending, ())
        if may_be_redacted:
            found += self._by_digests.get(_digests(without_route(quote(asked.path))), ())
        return set(found)

    @cached_property
    def _by_ending(self) -> dict[Hashable, list[_Recorded]]:
        return self._grouped(lambda place: _endings(bare_path(place.path)) + _endings(bare_path(_url_path(place))))

    @cached_property
    def _by_path(self) -> dict[Hashable, list[_Recorded]]:
        return self._grouped(lambda place: [without_route(bare_path(place.path))])

    @cached_property
    def _by_digests(self) -> dict[Hashable, list[_Recorded]]:
        return self._grouped(_spelled_in_digests)

    def _grouped(self, keys_of: Callable[[_Recorded], Iterable[Hashable]]) -> dict[Hashable, list[_Recorded]]:
        groups = defaultdict(list)
        for place in self._indexes:
            for key in set(keys_of(place)):
                groups[key].append(place)
        return groups


def _endings(path: str) -> list[str]:
    """From each of its slashes on."""
    return [path[slash.start() :] for slash in re.finditer("/", path)]


def _url_path(recorded: _Recorded) -> str:
    return urlsplit(recorded.url).path


def bare_path(target: str) -> str:
    return unquote(target.partition("?")[0])


def _same_path_and_host(asked: Endpoint, recorded: _Recorded) -> bool:
    return asked.path == bare_path(recorded.path) and asked.host in ("", urlsplit(recorded.url).netloc)


def _same_but_for_the_route(asked: Endpoint, recorded: _Recorded) -> bool:
    spellings = (without_route(bare_path(recorded.path)), bare_path(_url_path(recorded)))
    return without_route(asked.path) in spellings


def _same_but_for_redaction(asked: Endpoint, recorded: _Recorded) -> bool:
    """One has a segment whole and the other redacted, as when the recording is from an earlier version."""
    return _digests(without_route(quote(asked.path))) in _spelled_in_digests(recorded)


def _spelled_in_digests(recorded: _Recorded) -> list[tuple[str, ...]]:
    return [_digests(without_route(recorded.path)), _digests(_url_path(recorded))]


@lru_cache(maxsize=4096)
def _digests(path: str) -> tuple[str, ...]:
    return tuple(digest(unquote(segment)) for segment in redact_url(quote(unquote(path), safe="/:=;@")).split("/"))


def _same_but_for_the_base_url(asked: Endpoint, recorded: _Recorded) -> bool:
    """One path ends in the other, which is a provider's own."""
    shorter, longer = sorted((without_route(asked.path), without_route(bare_path(recorded.path))), key=len)
    return longer.endswith(shorter) and bool(dialects.by_path(shorter))


def _same_but_for_the_version(asked: Endpoint, recorded: _Recorded) -> bool:
    """Clients disagree on whether a base URL holds the API's version. Two that both name one mean what they say."""
    ours, theirs = without_route(asked.path), without_route(bare_path(recorded.path))
    # Behind a route, the version may be only the one in the base URL that we gave.
    if ours == asked.path and VERSION.search(ours) and VERSION.search(theirs):
        return False
    return _after_version(ours) == _after_version(theirs) != ""


def _same_but_for_a_gateway(asked: Endpoint, recorded: _Recorded) -> bool:
    """Our route stands in for a gateway's base URL, which may have had any path."""
    ours, theirs = without_route(asked.path), bare_path(recorded.path)
    resource = _after_version(ours)
    if ours == asked.path or not resource.strip("/") or not theirs.endswith(resource):
        return False
    return dialects.by_path(theirs) in (None, dialects.by_path(f"/v1{resource}"))  # as /completions is not Chat


def _after_version(path: str) -> str:
    return VERSION.split(path)[-1]


_LIKENESSES: tuple[Likeness, ...] = (
    _same_path_and_host,
    _same_but_for_the_route,
    _same_but_for_redaction,
    _same_but_for_the_base_url,
    _same_but_for_the_version,
    _same_but_for_a_gateway,
)
