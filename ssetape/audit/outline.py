"""A run as the conversation that it was: its calls, the attempts at each, and the app's conduct.

It tells what the app got. Where a fault was injected, that is not what upstream sent.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct, structs

from ssetape.audit.conduct import REACH, Answer, Lapse, Retries, ToolWatch, is_soon_after, went_wrong
from ssetape.audit.judge import Audit, Outcome, ToolCall, audit
from ssetape.core.body import decoded
from ssetape.core.compare import attempt_keys
from ssetape.core.injected import actions
from ssetape.core.recording import Recording, Request, ToolResult, without
from ssetape.core.words import clip, count

_LONGEST_TEXT = 200


class _Ending(NamedTuple):
    outcome: Outcome
    words: str


_OWN_ENDINGS = {
    "limit": _Ending("limited", "the provider's token-limit ending"),
    "error": _Ending("failed", "the provider's error"),
}


class Attempt(Struct):
    place: int  # in the run, from 1, as `--at` counts
    id: int | None
    request_id: str
    started_at: str | None
    gap_ms: float | None  # since the attempt before it ended
    duration_ms: float | None
    status: int | None
    outcome: str
    broken: bool
    verdict: str
    injected: str | None
    text: str | None  # the start of the answer
    tool_calls: list[ToolCall]


class Call(Struct):
    method: str
    path: str
    model: str | None
    tool_results: list[ToolResult]  # those that no earlier call had sent
    attempts: list[Attempt]


class Outline(Struct):
    calls: list[Call] = []
    conduct: list[Lapse] = []
    first_broken: int | None = None  # the place of the first attempt that broke

    @property
    def attempts(self) -> list[Attempt]:
        found = (attempt for call in self.calls for attempt in call.attempts)
        return sorted(found, key=lambda attempt: attempt.place)


class Judged(NamedTuple):
    recording: Recording  # which needs no body, if its audit is known
    known: Audit | None = None


def outline(recordings: Iterable[Recording]) -> Outline:
    """The recordings must be in the order in which they began."""
    return outline_of_some(enumerate(map(Judged, recordings), 1))


def outline_of_some(placed: Iterable[tuple[int, Judged]]) -> Outline:
    """The same for some of a run's recordings, each with its place. They are read one at a time."""
    reader = _Reader()
    for place, (recording, known) in placed:
        reader.read(place, recording, known)
    return reader.outline


def lapses_at(place: int, load: Callable[[int], Judged]) -> list[Lapse]:
    """Those that one request shows. `load` gives the run's recordings by index, of which only a few are read."""
    nearby = range(max(1, place - REACH), place + 1)
    if len(nearby) == 1:
        return []
    found = outline_of_some((each, load(each - 1)) for each in nearby).conduct
    return [lapse for lapse in found if lapse.place == place]


def tool_calls_delivered(recording: Recording) -> list[ToolCall]:
    """An answer's tool calls, as far as they reached the app."""
    return audit(_as_delivered(recording)).tool_calls


@dataclass
class _Unsettled:
    """A call, and what is needed to tell whether a later request is a further attempt at it."""

    call: Call
    retries: Retries = field(default_factory=Retries)

    def is_retried_at(self, started_s: float | None) -> bool:
        answer = self.retries.answer
        if answer is None or answer.whole:
            return False
        if started_s is None or answer.ended_s is None:
            return True
        took_s = (self.call.attempts[-1].duration_ms or 0) / 1000
        return is_soon_after(answer.ended_s - took_s, answer.ended_s, started_s)


class _Reader:
    def __init__(self) -> None:
        self.outline = Outline()
        self._tools = ToolWatch()
        self._unsettled: dict[Hashable, _Unsettled] = {}
        self._results_sent: set[tuple[str, str, int]] = set()

    def read(self, place: int, recording: Recording, known: Audit | None) -> None:
        got = _as_delivered(recording)
        result, started_s = known or _audit(got), _unix_time(recording.started_at)
        keys = attempt_keys(recording.request)
        unsettled = self._call_of(keys, recording.request, result, started_s)
        retries = unsettled.retries
        self.outline.conduct += self._tools.judge(recording.request, place)
        self.outline.conduct += retries.judge(started_s, place)
        unsettled.call.attempts.append(_attempt(place, got, result, retries.gap_ms(started_s)))
        retries.answer = _answer(got, result, started_s)
        for key in keys:
            self._unsettled[key] = unsettled
            if retries.answer.whole:
                del self._unsettled[key]
        tool_calls = result.tool_calls
        self._tools.answered(recording.request, place, lambda: tool_calls)
        if result.broken and self.outline.first_broken is None:
            self.outline.first_broken = place

    def _call_of(self, keys: list[Hashable], request: Request, result: Audit, started_s: float | None) -> _Unsettled:
        earlier = (self._unsettled[key] for key in keys if key in self._unsettled)
        found = next((each for each in earlier if each.is_retried_at(started_s)), None)
        if found is None:
            call = Call(request.method, request.path, result.model, self._new_results(request.tool_results), [])
            self.outline.calls.append(call)
            found = _Unsettled(call)
        return found

    def _new_results(self, results: list[ToolResult]) -> list[ToolResult]:
        new = [each for each in results if (each.id, each.name, each.message) not in self._results_sent]
        self._results_sent.update((each.id, each.name, each.message) for each in new)
        return new


def _as_delivered(recording: Recording) -> Recording:
    delivered = recording.delivered
    if delivered is None:
        return recording
    got = structs.replace(recording, ending=delivered.ending, end_ms=delivered.end_ms, times=None, cause=None)
    if recording.status is None:
        return structs.replace(got, status=delivered.status, headers=delivered.headers, headers_ms=delivered.end_ms)
    headers = without(recording.headers, "content-encoding", "content-length")
    return structs.replace(got, headers=headers, chunks=[decoded(recording).data[: delivered.size]])


def _audit(got: Recording) -> Audit:
    """An audit blames upstream, so the verdict on what a fault did is put in other words."""
    result = audit(got)
    if not got.delivered:
        return result
    what = f"{count(got.delivered.size, 'byte')} of the answer"
    if got.delivered.status:
        what = f"HTTP {got.status}"
    elif own_ending := _own_ending(got, result):
        result.outcome, result.broken = own_ending.outcome, own_ending.outcome == "failed"
        what += f", and then {own_ending.words}"
    elif result.whole:
        return result
    result.verdict = f"{result.outcome}: ssetape injected {got.injected}, so the app got {what}."
    return result


def _own_ending(got: Recording, result: Audit) -> _Ending | None:
    """The provider's ending that a fault wrote after the bytes that are stored, unless those had failed already."""
    if got.status is None or result.outcome in ("failed", "malformed"):
        return None
    return next((_OWN_ENDINGS[action] for action in actions(got.injected) if action in _OWN_ENDINGS), None)


def _unix_time(stamp: str | None) -> float | None:
    return datetime.fromisoformat(stamp).timestamp() if stamp else None


def _answer(got: Recording, result: Audit, started_s: float | None) -> Answer:
    answer = Answer(got.status, got.headers, whole=not went_wrong(result.outcome, result.broken, got.injected))
    if started_s is not None and got.end_ms is not None:
        answer.head_s = started_s + (got.headers_ms or 0) / 1000
        answer.ended_s = started_s + got.end_ms / 1000
    return answer


def _attempt(place: int, got: Recording, result: Audit, gap_ms: float | None) -> Attempt:
    return Attempt(
        place=place,
        id=got.id,
        request_id=got.request_id,
        started_at=got.started_at,
        gap_ms=gap_ms and round(gap_ms, 1),
        duration_ms=got.end_ms,
        status=got.stated_status,
        outcome=result.outcome,
        broken=result.broken,
        verdict=result.verdict,
        injected=got.injected,
        text=result.text and clip(result.text, _LONGEST_TEXT),
        tool_calls=result.tool_calls,
    )
