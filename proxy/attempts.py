"""Which attempt at a call a live request is, for faults such as `status=529#1`. It counts as a replay does.

A repeat of a request is a further attempt. So is a request that asks again, in other words, for an answer that a fault
broke. Without that, an app whose prompt holds the time would meet `#1` for ever.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass

from cachetools import LRUCache

from ssetape.core.compare import goes_on_with_no_result, is_same_turn, only_asks_again
from ssetape.core.recording import Request
from ssetape.dialects.talks import TURN_METHOD
from ssetape.shaping.faults import Fault
from ssetape.shaping.options import Options

_MOST_COUNTED = 10_000  # requests whose attempts are remembered at once
_LATEST = ()  # in place of a conversation's end: whichever call was broken last


@dataclass
class Attempt:
    options: Options
    on_fired: Callable[[Iterable[Fault]], None] = lambda _: None


@dataclass
class LiveCall:
    scope: Hashable  # its tag and its URL
    request: Request  # of its latest attempt
    attempts: int = 0
    is_owed: bool = False  # a fault broke that attempt


class Attempts:
    def __init__(self) -> None:
        self._calls: LRUCache[Hashable, LiveCall] = LRUCache(_MOST_COUNTED)
        self._owed: LRUCache[Hashable, LiveCall] = LRUCache(_MOST_COUNTED)  # by where their conversations end

    def count(self, scope: Hashable, request: Request) -> LiveCall:
        key = (scope, request.digest)
        call = self._calls.get(key) or self._asked_again(scope, request) or LiveCall(scope, request)
        call.request, call.is_owed = request, False
        call.attempts += 1
        self._calls[key] = call
        return call

    def broke(self, call: LiveCall) -> None:
        call.is_owed = True
        messages = call.request.messages
        self._owed[call.scope, _LATEST] = call
        if messages:
            self._owed[call.scope, (len(messages), messages[-1])] = call

    def _asked_again(self, scope: Hashable, request: Request) -> LiveCall | None:
        for end in _ends(request):
            call = self._owed.get((scope, end))
            if call and call.is_owed and _asks_again(request, call.request):
                return call
        return None


def _ends(request: Request) -> Iterator[Hashable]:
    """Where an earlier request of this conversation may have ended, the latest first."""
    yield from reversed(list(enumerate(request.messages, 1)))
    yield _LATEST


def _asks_again(request: Request, before: Request) -> bool:
    if is_same_turn(request, before) or goes_on_with_no_result(request, before):
        return True
    if request.method == TURN_METHOD and only_asks_again(request, before):
        return True
    # Where the server keeps the conversation, a request that declines a tool call starts with its error.
    return any(result.error and result.message == 0 for result in request.tool_results)
