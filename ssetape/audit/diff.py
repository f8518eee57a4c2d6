"""Where two recordings part."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from msgspec import Struct

from ssetape.audit.hops import Hop, Side, hop
from ssetape.audit.judge import Audit, judge
from ssetape.audit.stream import EventRow, Stream
from ssetape.core import jsonish
from ssetape.core.compare import differences, shared_length
from ssetape.core.recording import Recording
from ssetape.framing.aws import EventStream

_COMPARED = ("outcome", "dialect", "model", "stop_reason", "event_count", "output_tokens")
_TIMED = ("first_byte_ms", "first_token_ms", "longest_gap_ms", "duration_ms")
# These differ between any two runs, and would make every pair part at its first event.
_VOLATILE = frozenset(
    {"id", "item_id", "call_id", "responseId", "created", "created_at", "completed_at", "createTime"}
    | {"obfuscation", "system_fingerprint", "signature", "thoughtSignature", "encrypted_content"}
    | {"toolUseId", "toolCallId", "messageId", "runId", "threadId", "taskId", "contextId", "artifactId", "timestamp"}
    | {"event_id", "response_id", "generation_id", "latencyMs", "invocationLatency", "firstByteLatency"}
    | {"total_duration", "load_duration", "prompt_eval_duration", "eval_duration"}
)
_CONTEXT = 40


class Parting(Struct):
    at: int  # an event's number, or how many characters are shared
    a: str | None
    b: str | None


class Diff(Struct):
    same: bool  # in bytes, status and ending
    request: list[str]
    fields: dict[str, tuple[Any, Any]]
    byte: int | None  # how many bytes of the decoded bodies are shared
    event: Parting | None
    text: Parting | None
    reasoning: Parting | None
    timing: dict[str, tuple[float | None, float | None]]
    hop: Hop | None = None  # where a server passed one on as the other, or their dialects differ


def diff(a: Recording, b: Recording) -> Diff:
    streams = Stream(a), Stream(b)
    first, second = map(judge, streams)
    pairs: dict[str, tuple[Any, Any]] = {}
    if a.status != b.status:
        pairs["status"] = a.stated_status, b.stated_status
    pairs["ending"] = a.ending, b.ending
    pairs |= {name: (getattr(first, name), getattr(second, name)) for name in _COMPARED}
    pairs |= {"error": (_error(first), _error(second)), "tool_calls": (_calls(first), _calls(second))}
    fields = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
    bodies = [stream.body.data for stream in streams]
    byte = None if bodies[0] == bodies[1] else shared_length(*bodies)
    passed_on = hop(Side(streams[0], first), Side(streams[1], second))
    # Across dialects, the requests and the events have nothing in common.
    is_comparable = passed_on is None or first.dialect == second.dialect
    request = []
    if is_comparable and a.request.method and b.request.method:
        request = differences(b.request, a.request)
    text = None
    if is_comparable or None not in (first.text, second.text):
        text = _texts(first.text or "", second.text or "")
    return Diff(
        same=byte is None and not fields,
        request=request,
        fields=fields,
        byte=byte,
        event=_events(*streams) if is_comparable else None,
        text=text,
        reasoning=_texts(first.reasoning or "", second.reasoning or ""),
        timing={name: (getattr(first, name), getattr(second, name)) for name in _TIMED},
        hop=passed_on,
    )


def _error(result: Audit) -> str | None:
    if result.error:
        return str(result.error)
    return None


def _calls(result: Audit) -> str | None:
    return ", ".join(f"{call.name} {call.arguments_raw}" for call in result.tool_calls) or None


def _texts(a: str, b: str) -> Parting | None:
    shared = shared_length(a, b)
    around = slice(max(0, shared - _CONTEXT), shared + _CONTEXT)
    if a == b:
        return None
    return Parting(shared, a[around], b[around])


def _events(a: Stream, b: Stream) -> Parting | None:
    """The first pair of events that differ in more than ids and times. Pings do not count."""
    padded = isinstance(a.framing, EventStream)
    for first, second in zip_longest(_rows(a), _rows(b)):
        if first is None:
            return Parting(second.seq, None, second.data)
        if second is None:
            return Parting(first.seq, first.data, None)
        if first.data != second.data and _meaning(first, padded) != _meaning(second, padded):
            return Parting(first.seq, first.data, second.data)
    return None


def _rows(stream: Stream) -> Iterator[EventRow]:
    return (row for row in stream.rows() if row.kind != "ping")


def _meaning(row: EventRow, padded: bool) -> Any:
    try:
        payload = _steady(jsonish.loads(row.data))
    except (ValueError, RecursionError):
        return row.type, row.data
    if padded and isinstance(payload, dict):
        payload.pop("p", None)  # Bedrock pads each event to a random length
    return row.type, payload


def _steady(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _steady(item) for key, item in value.items() if key not in _VOLATILE}
    if isinstance(value, list):
        return [_steady(item) for item in value]
    return value
