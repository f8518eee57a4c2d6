"""The answer that a dialect has assembled: its choices, their tool calls, and how each stopped."""

from contextlib import suppress

from msgspec import Struct

from ssetape.audit.stream import Stream
from ssetape.audit.terms import Outcome as Outcome
from ssetape.audit.terms import ToolCall as ToolCall
from ssetape.core.findings import Findings
from ssetape.core.jsonish import mend
from ssetape.core.words import clip
from ssetape.dialects.answer import Call, Draft
from ssetape.dialects.base import Dialect


class Choice(Struct):
    index: int
    outcome: Outcome
    stop_reason: str | None
    text: str
    reasoning: str
    refusal: str
    tool_calls: list[ToolCall]


def choices(stream: Stream) -> list[Choice]:
    """At least one choice. What is wrong with any is added to the stream's findings."""
    drafts = sorted(stream.reader.drafts.items()) or [(0, Draft())]
    return [_choice(stream, index, draft) for index, draft in drafts]


def first_limit(stream: Stream) -> str | None:
    """Why the first choice that was stopped early was stopped."""
    drafts = sorted(stream.reader.drafts.items())
    return next(filter(None, (limit_of(stream.reader, draft) for _, draft in drafts)), None)


def limit_of(reader: Dialect, draft: Draft) -> str | None:
    if draft.refusal:
        return "refusal"
    if reader.is_limit(draft.stop_reason):
        return draft.stop_reason
    return draft.limit


def place_of(stream: Stream, number: int | None) -> tuple[int | None, int | None]:
    """An event's number and first byte, for a finding."""
    if number is None:
        return None, None
    return number, stream.events[number - 1].start


def _choice(stream: Stream, index: int, draft: Draft) -> Choice:
    limited = limit_of(stream.reader, draft) is not None
    outcome = _outcome(stream.whole or bool(draft.stop_reason), limited)
    calls = []
    for call in draft.calls:
        calls.append(_tool_call(call, may_be_cut=limited and call is draft.calls[-1]))
        if calls[-1].complete:
            continue
        place = place_of(stream, call.opened_at)
        cut_short = not stream.whole or limited or stream.reader.error or call.withdrawn
        if not cut_short and _blame_call(stream.reader.findings, call, place):
            outcome = "malformed"
        elif stream.recording.ending != "open":
            message = f"Tool call {clip(call.name, 60) or 'with no name'} is incomplete and must not be run."
            stream.reader.findings.add("incomplete-tool-call", "warning", message, *place)
    text, reasoning, refusal = (mend("".join(parts)) for parts in (draft.text, draft.reasoning, draft.refusal))
    return Choice(index, outcome, mend(draft.stop_reason), text, reasoning, refusal, calls)


def _outcome(stopped: bool, limited: bool) -> Outcome:
    if not stopped:
        return "interrupted"
    if limited:
        return "limited"
    return "complete"


def _tool_call(call: Call, may_be_cut: bool) -> ToolCall:
    result = ToolCall(mend(call.id), mend(call.name), None, mend("".join(call.parts)), False)
    # JSON shows where it ends. Free text does not, nor do no arguments at all, which otherwise mean `{}`.
    shows_its_end = bool(call.parts) and not call.free_text
    if not call.name or not call.closed or call.withdrawn or (may_be_cut and not shows_its_end):
        return result
    with suppress(ValueError):
        result.arguments, result.complete = call.arguments(), True
    return result


def _blame_call(findings: Findings, call: Call, place: tuple[int | None, int | None]) -> bool:
    """Report a call that cannot be run although nothing cut it short, and say whether it is one."""
    if not call.name:
        findings.violate("unnamed-tool-call", "A tool call never gets a function name, so it cannot be run.", *place)
    elif not call.parses():
        message = f"The arguments of tool call {clip(call.name, 60)} are not JSON."
        findings.violate("invalid-arguments", message, *place)
    else:
        return False
    return True
