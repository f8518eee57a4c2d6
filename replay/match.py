"""Which recording answers a request.

A *call* is one thing that the app wants from the model. Its *attempts* are the requests that it makes for it.
A Matcher follows one client through the recordings, and holds to these rules:

- A repeat of a request is a further attempt at the same call. It gets the same recording, unless a further
  attempt was recorded too.
- A recording that a fault broke is still *owed*. An app that declines it and asks again, in whatever words, gets
  it again, and never the next call's answer. (`request` mode serves exact matches alone, so there that is a miss.)
- `choose` does not use a recording up. `served` does, as an injected status serves none of it.
- Memory is bounded by the number of recordings and by `MOST_CALLS`, however long the replay runs.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from cachetools import LRUCache

from ssetape.audit.conduct import Retries
from ssetape.core.compare import goes_on_with_no_result, is_same_request, only_asks_again
from ssetape.core.errors import unknown
from ssetape.core.recording import Request, header
from ssetape.core.words import count
from ssetape.dialects.talks import TURN_METHOD
from ssetape.replay.catalogue import ANY_CONTENT, Catalogue, content_of
from ssetape.replay.debts import Debts
from ssetape.replay.endpoints import Endpoint
from ssetape.replay.nearness import Bits, Indexes, members
from ssetape.replay.own_host import as_to_own_host

MODES = ("request", "closest", "order", "any")
MOST_CALLS = 10_000  # remembered at once; a repeat of an older one counts as new
_TRY_CLOSEST = " (try --match closest)"


class Miss(Exception):
    """No recording answers the request. The message says what is nearest."""


class Key(NamedTuple):
    """The same for every sending of one request."""

    endpoint: Endpoint
    content: str


@dataclass
class Call:
    index: int  # of the recording that it last got
    attempts: int = 0
    attempts_at_index: int = 0
    declines: int = 0  # how often it was asked again in a longer conversation
    retries: Retries = field(default_factory=Retries)


@dataclass
class Choice:
    index: int
    call: Call
    key: Key
    request: Request  # without what is ignored
    differences: list[str] = field(default_factory=list)  # from the recorded request, in `closest` mode
    rivals: list[int] = field(default_factory=list)  # calls that ran at the same time, and are at least as near


@dataclass
class _Owed:
    choice: Choice
    tool_call_ids: frozenset[str]  # those that the app saw any part of


class _Cursor(NamedTuple):
    position: int  # among the recordings of one endpoint
    key: Key | None


def check_mode(mode: str) -> str:
    if mode not in MODES:
        raise unknown("match", mode, MODES)
    return mode


class Matcher:
    def __init__(self, catalogue: Catalogue, mode: str) -> None:
        self._catalogue, self._mode = catalogue, check_mode(mode)
        self._calls: LRUCache[tuple[str | None, Key], Call] = LRUCache(MOST_CALLS)
        self._times_served: LRUCache[Key, int] = LRUCache(MOST_CALLS)
        self._cursors: dict[int, _Cursor] = {}  # by the first recording of their endpoint
        self._played: Bits = 0
        self._owed: Debts[_Owed] = Debts()

    def choose(self, request: Request, tag: str | None = None) -> Choice:
        """Attempts are counted apart for each tag."""
        request = self._as_recorded(request)
        key = Key(Endpoint.of(request), content_of(request))
        candidates = self._candidates(key)
        if not candidates:
            raise Miss(self._catalogue.explain_miss(request))
        call = self._calls.get((tag, key))
        if call is None and (declined := self._declined(request, candidates)):
            choice = self._again(declined, request, key, candidates)
        elif self._mode == "closest":
            choice = self._closest(request, key, candidates, call)
        elif self._mode == "request":
            index = self._exact(request, key, candidates)
            choice = Choice(index, call or Call(index), key, request)
        else:
            choice = self._in_order(request, key, candidates, call)
        self._count(choice)
        self._calls[tag, key] = choice.call
        return choice

    def served(self, choice: Choice, *, replaced: bool, broken: bool, tool_call_ids: Sequence[str] = ()) -> None:
        """Note what a fault made of the choice: `replaced` by an error status, or `broken` in any way."""
        if not replaced:
            self._times_served[choice.key] = self._times_served.get(choice.key, 0) + 1
        if broken:
            clues = [*tool_call_ids, *choice.request.messages[-1:]]
            self._owed.add(choice.index, _Owed(choice, frozenset(tool_call_ids)), clues)
        else:
            self._owed.discard(choice.index)
            self._played |= 1 << choice.index

    def count_anew(self) -> None:
        for call in self._calls.values():
            call.attempts = call.attempts_at_index = call.declines = 0
            call.retries = Retries()

    def _as_recorded(self, request: Request) -> Request:
        """The request without what is ignored, and with what it lacks only for having come by our base URL."""
        plain = self._catalogue.ignore.apply(request)
        if self._catalogue.with_content(content_of(plain)):
            return plain
        restored = self._catalogue.ignore.apply(as_to_own_host(request))
        return restored if self._catalogue.with_content(content_of(restored)) else plain

    def lone_turn(self, handshake: Request) -> int | None:
        """The first turn of this WebSocket, if there is no recording of the socket itself."""
        endpoint = Endpoint.of(handshake)
        if self._candidates(Key(endpoint, content_of(handshake))):
            return None
        turns = self._candidates(Key(endpoint._replace(method=TURN_METHOD), ANY_CONTENT))
        return next(iter(turns), None)

    def _candidates(self, key: Key) -> Indexes:
        if self._mode == "any":
            return self._catalogue.of_kind(key.endpoint.method == TURN_METHOD)
        nearest = self._catalogue.of_endpoint(key.endpoint)
        if self._mode == "order" or self._same_request(key, nearest):
            return nearest
        # A store holds calls that came by different ways, and those of one way must not hide the very request.
        alike = self._catalogue.like_endpoint(key.endpoint)
        return alike if self._same_request(key, alike) else nearest

    def _count(self, choice: Choice) -> None:
        call = choice.call
        if call.index != choice.index:
            call.index, call.attempts_at_index = choice.index, 0
        call.attempts += 1
        call.attempts_at_index += 1

    # Asking again for what a fault broke

    def _declined(self, request: Request, candidates: Indexes) -> _Owed | None:
        """The owed recording that this request turns down, and asks for again."""
        if self._mode == "request":
            return None
        # Each way of declining an answer names one of its tool calls, or repeats the last message that asked for it.
        clues = chain(request.messages, (result.id for result in request.tool_results))
        for owed in self._owed.hinted_at(clues):
            if owed.choice.index not in candidates:
                continue
            before = owed.choice.request
            if _reports_an_error(request, owed) or (request.method == TURN_METHOD and only_asks_again(request, before)):
                return owed
            asks_on = self._mode == "closest" and goes_on_with_no_result(request, before)
            if asks_on and not self._is_a_recorded_turn(request, candidates):
                return owed
        return None

    def _is_a_recorded_turn(self, request: Request, candidates: Indexes) -> bool:
        """Whether a recording that is still to come ends in the same message."""
        alike = self._catalogue.by_last_message.having(request.messages[-1]) & candidates.bits
        return any(index not in self._owed for index in members(alike & ~self._played))

    def _again(self, owed: _Owed, request: Request, key: Key, candidates: Indexes) -> Choice:
        before = owed.choice
        before.call.declines += 1
        before.call.retries.settle()
        self._cursors[candidates[0]] = _Cursor(bisect_left(candidates, before.index), key)
        return Choice(before.index, before.call, key, request)

    # --match request

    def _same_request(self, key: Key, candidates: Indexes) -> Indexes:
        return self._catalogue.same_request(key.content, candidates)

    def _exact(self, request: Request, key: Key, candidates: Indexes) -> int:
        found = self._same_request(key, candidates) or self._same_request(key._replace(content=ANY_CONTENT), candidates)
        if not found:
            raise Miss(self._catalogue.explain_miss(request, advice=_TRY_CLOSEST))
        if (resumed := self._resumed(request, found)) is not None:
            return resumed
        return found[min(self._times_served.get(key, 0), len(found) - 1)]

    def _resumed(self, request: Request, found: Indexes) -> int | None:
        """For a request with Last-Event-ID: the recording that resumed at the same event, or else the first."""
        event_id = header(request.headers, "last-event-id")
        if not (event_id and found):
            return None
        library = self._catalogue.library
        return next((index for index in found if library.resumed_after(index) == event_id), found[0])

    # --match closest

    def _closest(self, request: Request, key: Key, candidates: Indexes, call: Call | None) -> Choice:
        exact = self._same_request(key, candidates)
        unplayed = candidates.bits & ~self._played
        rivals: list[int] = []
        if (resumed := self._resumed(request, exact)) is not None:
            index = resumed
        elif call:
            index = self._for_repeat(call, unplayed, exact)
        elif exact:
            index = next(members(exact.bits & unplayed), exact[-1])
        elif unplayed:
            index, *rivals = self._catalogue.nearest(request, candidates, self._played)
        else:
            raise _beyond(key, candidates)
        if call is None:
            # An app that builds its prompt anew for each attempt never sends the same request twice.
            call = self._owed[index].choice.call if index in self._owed else Call(index)
        return Choice(index, call, key, request, self._differences(request, index, exact), rivals)

    def _for_repeat(self, call: Call, unplayed: Bits, exact: Indexes) -> int:
        """The same recording, unless the app made a further attempt, or the same request, when it was recorded."""
        if call.index in self._owed:
            return call.index
        return self._catalogue.further_attempt(call.index, unplayed, exact) or call.index

    def _differences(self, request: Request, index: int, exact: Indexes) -> list[str]:
        if index in exact or not self._catalogue.library.requests[index].method:
            return []
        return self._catalogue.differences(request, index)

    # --match order, and --match any

    def _in_order(self, request: Request, key: Key, candidates: Indexes, call: Call | None) -> Choice:
        position, last_key = self._cursors.get(candidates[0], _Cursor(-1, None))
        if key != last_key or (key in self._times_served and self._was_repeated(candidates, position)):
            position += 1
        if position == len(candidates):
            if self._mode == "order":
                raise _beyond(key, candidates)
            position = 0
        self._cursors[candidates[0]] = _Cursor(position, key)
        index, neighbours = candidates[position], candidates[max(0, position - 1) : position + 2]
        rivals = self._catalogue.overtaken_by(request, index, neighbours)
        return Choice(index, call or Call(index), key, request, rivals=rivals)

    def _was_repeated(self, candidates: Indexes, position: int) -> bool:
        """Whether the next recording is of the very same request, as when the app retried."""
        if position + 1 == len(candidates):
            return False
        this, following = (self._catalogue.library.requests[index] for index in candidates[position : position + 2])
        return is_same_request(this, following)


def _reports_an_error(request: Request, owed: _Owed) -> bool:
    """Whether the request answers one of the owed recording's tool calls with an error."""
    newest = {result.id: result for result in request.tool_results if result.id}
    return any(newest[call_id].error for call_id in owed.tool_call_ids & newest.keys())


def _beyond(key: Key, candidates: Indexes) -> Miss:
    place = f"{key.endpoint.method} {key.endpoint.path}"
    return Miss(f"this request comes after the last of {count(len(candidates), 'recording')} of {place}")
