"""Why an app can break on a stream that ends properly. Each rule is written once, for every dialect.

These are warnings, and none changes the outcome. A healthy stream must get none, so each asks for clear evidence.
"""

from collections import Counter
from itertools import accumulate, islice

from ssetape import dialects
from ssetape.audit.answer import limit_of, place_of
from ssetape.audit.reading import endpoint_dialect
from ssetape.audit.stream import Stream
from ssetape.core.jsonish import load_object
from ssetape.core.words import clip
from ssetape.dialects.answer import Draft
from ssetape.dialects.base import Kind
from ssetape.dialects.choice import speaker_of
from ssetape.dialects.invoke import Invoke
from ssetape.dialects.mcp import MCP
from ssetape.dialects.repeats import CUMULATIVE, find_loop, first_cumulative

# How many times in a row make a loop. A model that then stops by itself may have been asked to repeat.
_REPEATS_WHEN_STUCK = 5
_REPEATS_ON_PURPOSE = 11


def note_causes(stream: Stream) -> None:
    reader = stream.reader
    for draft in reader.drafts.values() or [Draft()]:
        natural = _stopped_naturally(stream, draft)
        least_times = _REPEATS_ON_PURPOSE if natural else _REPEATS_WHEN_STUCK
        if not isinstance(reader, MCP):  # whose text is a tool's, such as a log
            _note_repeats(stream, draft.text, "text", least_times)
        _note_repeats(stream, draft.reasoning, "reasoning", least_times)
        _note_calls(stream, draft)
        if stream.speaks_dialect and natural:
            _note_unusable(stream, draft)
    if stream.speaks_dialect:
        _note_foreign_events(stream)
        _note_wrong_endpoint(stream)


def _warn(stream: Stream, code: str, message: str, event: int | None) -> None:
    stream.reader.findings.add(code, "warning", message, *place_of(stream, event))


def _stopped_naturally(stream: Stream, draft: Draft) -> bool:
    reader = stream.reader
    return stream.whole and not reader.error and not reader.findings.malformed and not limit_of(reader, draft)


def _note_unusable(stream: Stream, draft: Draft) -> None:
    reader = stream.reader
    end = reader.stopped_at or reader.ended_at
    if draft.unsigned_at:
        message = "Thinking closes with no signature. Claude, and Gemini 3 or later, refuse a next turn that lacks it."
        _warn(stream, "unsigned-thinking", message, draft.unsigned_at)
    if draft.calls or draft.other_output:
        return
    if (draft.stop_reason or "").lower() in reader.tool_stops:
        message = f"The stop reason is {draft.stop_reason}, but no tool call came, so the app has nothing to run."
        _warn(stream, "missing-tool-call", message, end)
    elif not any(map(str.strip, draft.text)):
        held = "only reasoning" if draft.reasoning else "no text and no tool call"
        _warn(stream, "empty-answer", f"The answer stops normally, but is empty: it has {held}.", end)


def _note_calls(stream: Stream, draft: Draft) -> None:
    if not draft.calls:
        return
    uses = Counter(call.id for call in draft.calls if call.needs_id)
    for call in draft.calls:
        name = clip(call.name, 60) or "with no name"
        if call.needs_id and call.closed and not call.id:
            message = f"Tool call {name} has no id, so its result cannot be matched to it."
            _warn(stream, "tool-call-without-id", message, call.opened_at)
        elif call.id and uses[call.id] > 1:
            message = f"Several tool calls have the id {clip(call.id, 60)}, so their results cannot be told apart."
            _warn(stream, "duplicate-tool-id", message, call.opened_at)
        if first_cumulative(call.parts) is not None and not call.parses():
            _warn(stream, "cumulative-deltas", CUMULATIVE, call.opened_at)
        elif find_loop("".join(call.parts), _REPEATS_WHEN_STUCK) and not call.parses():
            _warn(stream, "looping-text", f"The arguments of tool call {name} loop.", call.opened_at)


def _note_repeats(stream: Stream, deltas: list[str], kind: Kind, least_times: int) -> None:
    if (index := first_cumulative(deltas)) is not None:
        _warn(stream, "cumulative-deltas", CUMULATIVE, _event_of(stream, deltas, kind, index))
    elif loop := find_loop("".join(deltas), least_times):
        unit = clip(loop.unit, 60) or "white space"
        message = f"The {kind} loops: “{unit}” comes {loop.times:,} times in a row."
        index = next(index for index, end in enumerate(accumulate(map(len, deltas))) if end > loop.start)
        _warn(stream, "looping-text", message, _event_of(stream, deltas, kind, index))


def _event_of(stream: Stream, deltas: list[str], kind: Kind, index: int) -> int | None:
    """The event that held a delta. It is known only where each event of that kind held exactly one."""
    kinds = stream.reader.kinds
    if kinds.count(kind) != len(deltas):
        return None
    numbers = (number for number, each in enumerate(kinds, 1) if each == kind)
    return next(islice(numbers, index, None))


def _note_foreign_events(stream: Stream) -> None:
    reader = stream.reader
    order = [type(reader), *dialects.DIALECTS.values()]
    for number in reader.skipped:
        event = stream.events[number - 1]
        speaker = speaker_of(order, event.name, load_object(event.data))
        # A dialect that extends another has events in common with it, such as a last chunk with only usage.
        if speaker and not isinstance(reader, speaker):
            message = f"An event of {speaker.title} comes in a stream of {reader.title}, so strict clients fail on it."
            _warn(stream, "foreign-event", message, number)


def _note_wrong_endpoint(stream: Stream) -> None:
    reader, expected = stream.reader, endpoint_dialect(stream.recording)
    # Bedrock's InvokeModel serves each model's own dialect.
    if expected and expected not in (type(reader), Invoke) and stream.events and not stream.recording.dialect:
        message = (
            f"The answer is in the dialect of {reader.title}, but this endpoint's clients expect {expected.title}."
        )
        _warn(stream, "wrong-dialect", message, 1)
