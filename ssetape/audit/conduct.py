"""Conduct: what the app did about the answers that it got, as its next requests show.

It needs no hook in the app and no stored prompt, only tool-call ids, times and digests. The rules are given
requests and answers in the order in which they happened, by a replay as it runs or from a run's recordings.
An app is blamed only for what it had been sent.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from msgspec import Struct

from ssetape.audit.terms import ToolCall
from ssetape.core import jsonish
from ssetape.core.injected import spoils
from ssetape.core.recording import Headers, Request, ToolResult, header
from ssetape.core.words import clip, seconds

Severity = Literal["error", "warning"]  # an error fails a sweep's case
SEVERITIES: dict[str, Severity] = {
    "ran-incomplete-tool": "error",
    "ignored-retry-after": "error",
    "retried-client-error": "warning",
    "no-backoff": "warning",
    "kept-upstream-open": "warning",
}
REACH = 32  # how many requests after an answer may show what the app did about it
RETRY_WINDOW_S = 120  # a request that is repeated later than this is a new call
_OVERLAP_S = 0.1  # an app may retry a moment before the proxy sees it leave the attempt before
ROUNDING_S = 0.002  # a stored start is rounded down to a millisecond
KEPT_OPEN_MS = 3000  # a server has this long to notice that its own client has left
_NO_ANSWER = ("failed", "malformed", "interrupted", "cancelled")
_CLIENT_ERRORS = (400, 401, 403)
_EARLY_BY_MS = 20  # timers fire a little early, and stored times are rounded
_BRIEF_MS = 250
_GROWTH, _LEAST_GROWTH_MS = 1.25, 5
_MOST_OPEN_ANSWERS = 64


class Lapse(Struct):
    """One thing that the app did wrong."""

    code: str
    severity: Severity
    message: str
    place: int  # of the request that shows it, from 1

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def lapse(code: str, message: str, place: int) -> Lapse:
    return Lapse(code, SEVERITIES[code], message, place)


@dataclass
class Answer:
    """What the app got for one attempt. Times are Unix times, and None until known."""

    status: int | None
    headers: Headers
    whole: bool
    head_s: float | None = None
    ended_s: float | None = None

    @property
    def told_ms(self) -> float | None:
        """How long an error's headers ask the app to wait. Where two say so, the app may follow either."""
        if (self.status or 0) < 400:
            return None
        waits = [_number(header(self.headers, "retry-after-ms")), self._retry_after_ms()]
        return min((wait for wait in waits if wait is not None), default=None)

    def _retry_after_ms(self) -> float | None:
        value = header(self.headers, "retry-after")
        if (wait_s := _number(value)) is not None:
            return wait_s * 1000
        until_s = _moment(value)
        if until_s is None or self.head_s is None:
            return None
        return max(0, until_s - self.head_s) * 1000


def _number(text: str | None) -> float | None:
    try:
        number = float(text or "")
    except ValueError:
        return None
    return number if 0 <= number < math.inf else None


def _moment(text: str | None) -> float | None:
    from email.utils import mktime_tz, parsedate_tz  # slow to import, and every command loads this module

    try:
        parts = parsedate_tz(text)
        return parts and mktime_tz(parts)
    except (ValueError, OverflowError):
        return None


def went_wrong(outcome: str, broken: bool, injected: str | None) -> bool:
    """Whether the app had cause to ask again. The first two are of what upstream sent, or of what the app got."""
    return broken or outcome in _NO_ANSWER or spoils(injected)


def is_soon_after(started_s: float, ended_s: float, next_started_s: float) -> bool:
    """Whether a repeat of a request that went wrong is a retry, and not a parallel call or a much later one."""
    overlap_s = min(_OVERLAP_S, (ended_s - started_s) / 2) + ROUNDING_S
    return -overlap_s <= next_started_s - ended_s <= RETRY_WINDOW_S


class Retries:
    """The attempts at one call."""

    def __init__(self) -> None:
        self.answer: Answer | None = None  # to the latest attempt
        self._untold_gaps_ms: deque[float] = deque(maxlen=16)
        self._said: set[str] = set()

    def settle(self) -> None:
        """The app has dealt with the latest answer, so its next request is a new turn and needs no wait."""
        if self.answer:
            self.answer.whole = True

    def gap_ms(self, started_s: float | None) -> float | None:
        """How long after the end of the attempt before this one began."""
        if not (self.answer and self.answer.ended_s and started_s):
            return None
        return max(0.0, started_s - self.answer.ended_s) * 1000

    def judge(self, started_s: float | None, place: int) -> list[Lapse]:
        """Judge a further attempt. Each kind of lapse is reported once for a call."""
        answer, gap_ms = self.answer, self.gap_ms(started_s)
        if answer is None or answer.whole or (gap_ms or 0) > RETRY_WINDOW_S * 1000:
            self._untold_gaps_ms.clear()
            return []
        found = {}
        if answer.status in _CLIENT_ERRORS:
            found["retried-client-error"] = f"The app repeated a request that got HTTP {answer.status}."
        told_ms = answer.told_ms
        if told_ms is not None and started_s and answer.head_s:
            waited_ms = max(0.0, started_s - answer.head_s) * 1000
            if waited_ms < told_ms - _EARLY_BY_MS:
                message = f"The app was told to wait {seconds(told_ms)}, and retried after {seconds(waited_ms)}."
                found["ignored-retry-after"] = message
        elif gap_ms is not None:
            self._untold_gaps_ms.append(gap_ms)
            if _never_grow(list(self._untold_gaps_ms)):
                waits = ", ".join(map(seconds, self._untold_gaps_ms))
                found["no-backoff"] = f"The app retried again and again with no growing wait: {waits}."
        lapses = [lapse(code, message, place) for code, message in found.items() if code not in self._said]
        self._said.update(found)
        return lapses


def _never_grow(gaps_ms: list[float]) -> bool:
    """Jitter can make a second wait shorter than the first, so two are enough only if both are brief."""
    if len(gaps_ms) < 2 or (len(gaps_ms) == 2 and max(gaps_ms) >= _BRIEF_MS):
        return False
    return max(gaps_ms[1:]) < gaps_ms[0] * _GROWTH + _LEAST_GROWTH_MS


def arrived_whole(call: ToolCall) -> bool:
    """Whether the app had all of a call. The stream may have been cut after it, before anything said so.

    Gemini sends a call in one piece, and some SDKs run one as soon as its arguments parse.
    """
    if call.complete:
        return True
    try:
        return bool(call.name) and isinstance(jsonish.loads(call.arguments_raw), dict)
    except (ValueError, RecursionError):
        return False


class _Answered:
    """An answer that may hold tool calls. They are read only once a request has results to hold against them."""

    def __init__(self, request: Request, place: int, read: Callable[[], Sequence[ToolCall]]) -> None:
        self.place = place
        self.length = len(request.messages)  # of the conversation that it answers
        self._last_message = request.messages[-1:]
        self._earlier_results = {(result.id, result.message) for result in request.tool_results}
        self._read = read
        self.reported: list[ToolCall] = []

    @cached_property
    def calls(self) -> Sequence[ToolCall]:
        return self._read()

    def is_continued_by(self, request: Request) -> bool:
        return request.messages[self.length - 1 : self.length] == self._last_message

    def _is_wrong(self, call: ToolCall, result: ToolResult) -> bool:
        # Some servers use one id again in every turn, so a result that was sent before is that of an older call.
        return not (arrived_whole(call) or result.error or (result.id, result.message) in self._earlier_results)

    def run_by_id(self, results: dict[str, ToolResult]) -> list[ToolCall]:
        """The incomplete calls that were run."""
        found = []
        for call in self.calls:
            result = results.get(call.id)
            if result and self._is_wrong(call, result):
                found.append(call)
        return found

    def run_by_name(self, request: Request) -> list[ToolCall]:
        """The same where a call or its result has no id, as in Gemini and Ollama. Results come in the calls' order."""
        # The model's turn is message `length`, and the results follow it, in one message or in one each.
        turn = range(self.length, self.length + len(self.calls) + 1)
        results = [result for result in request.tool_results if result.message in turn]
        found = []
        for call in self.calls:
            result = next((each for each in results if each.name in (call.name, "")), None)
            if result:
                results.remove(result)
                if not (call.id and result.id) and self._is_wrong(call, result):
                    found.append(call)
        return found


class ToolWatch:
    """Holds the results that an app sends against the tool calls that it was sent."""

    def __init__(self) -> None:
        self._answers: deque[_Answered] = deque(maxlen=_MOST_OPEN_ANSWERS)

    def answered(self, request: Request, place: int, tool_calls: Callable[[], Sequence[ToolCall]]) -> None:
        self._answers.append(_Answered(request, place, tool_calls))

    def judge(self, request: Request, place: int) -> list[Lapse]:
        """A call that was sent more than once is judged as it came last."""
        if not request.tool_results:
            return []
        lapses = []
        by_id = {result.id: result for result in request.tool_results if result.id}
        turns_seen = set()
        for answered in reversed(self._answers):
            run = answered.run_by_id(by_id)
            for call in answered.calls:
                by_id.pop(call.id, None)
            if answered.length not in turns_seen and answered.is_continued_by(request):
                turns_seen.add(answered.length)
                run += answered.run_by_name(request)
            for call in run:
                if call not in answered.reported:
                    answered.reported.append(call)
                    lapses.append(lapse("ran-incomplete-tool", _ran(call, answered.place), place))
        return lapses


def _ran(call: ToolCall, place: int) -> str:
    name = clip(call.name, 60) or "with no name"
    arguments = clip(call.arguments_raw, 120) or "no arguments"
    return f"The app sent a result for tool call {name}, which request {place} got only in part: {arguments}"
