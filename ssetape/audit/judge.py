"""The audit: what a recording's bytes amount to, and whether the answer arrived.

It is a pure function of the recording, so it can be redone at any time.
"""

from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from ssetape.audit import answer, causes, notes, salvage, sockets, speed, timing, verdict
from ssetape.audit.answer import Choice, Outcome, ToolCall
from ssetape.audit.reading import endpoint_dialect, likely_dialect
from ssetape.audit.stream import Stream
from ssetape.core.findings import Finding
from ssetape.core.jsonish import mend
from ssetape.core.recording import Delivered, Recording, has_body, header
from ssetape.core.words import clip
from ssetape.dialects import event_type
from ssetape.dialects.answer import ServerError
from ssetape.dialects.plain import Plain
from ssetape.dialects.session import Session

__all__ = ["SOUND", "WHOLE", "Audit", "Choice", "Outcome", "ToolCall", "audit", "audit_for_store", "judge"]

WHOLE = ("complete", "unverified", "limited")
# Nothing is known against these, so they pass `--check`.
SOUND = ("complete", "unverified")
_BROKEN = ("failed", "malformed", "interrupted")


class Audit(Struct, kw_only=True):
    """The answer's fields are those of the first choice. `choices` lists them where there are several."""

    outcome: Outcome = "complete"
    broken: bool = False
    verdict: str = ""
    dialect: str = "none"
    stop_reason: str | None = None
    model: str | None = None
    message_id: str | None = None
    text: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[ToolCall] = []
    choices: list[Choice] = []
    other_blocks: list[Any] = []
    usage: dict[str, Any] | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    error: ServerError | None = None
    event_count: int = 0
    last_event: str | None = None
    first_byte_ms: float | None = None
    first_token_ms: float | None = None
    longest_gap_ms: float | None = None
    duration_ms: float | None = None
    provider_ms: float | None = None  # the provider's own figure, from a header
    tokens_per_s: float | None = None
    sparkline: str | None = None
    findings: list[Finding] = []

    @property
    def whole(self) -> bool:
        return self.outcome in WHOLE


def audit(recording: Recording) -> Audit:
    return judge(Stream(recording, lean=True))


def audit_for_store(recording: Recording) -> Audit:
    """The audit, or a note of its failure: a bug in it must not cost the bytes that would show the bug."""
    try:
        return audit(recording)
    except Exception as error:
        reason = f"a fault in ssetape ({type(error).__name__}) kept it from judging this stream, which is stored whole"
        return Audit(outcome="unaudited", verdict=f"unaudited: {reason}.")


def judge(stream: Stream) -> Audit:
    """Audit a stream that has been read. Call it once for each: it adds to the stream's findings."""
    recording, reader = stream.recording, stream.reader
    result = Audit(event_count=len(stream.events), duration_ms=recording.end_ms)
    _read_body(stream, result)
    if start := salvage.start_of_answer(stream):
        result.dialect, result.text, result.reasoning = start
    if (recording.status or 0) >= 400 and not reader.error:
        reader.error = notes.error_in_body(stream)
    elif recording.ending == "unreachable":
        reader.error = ServerError("unreachable", recording.cause or "no connection")
    notes.note_transport(stream)
    times = timing.measure(stream)

    limit = answer.first_limit(stream)
    if unread := notes.unread_stop_reason(stream):
        result.stop_reason = unread
        limit = unread if notes.is_token_limit(unread) else None
    result.outcome = _outcome(stream, limit is not None, is_unread=bool(unread))
    # An app that leaves after a fault that the proxy injected says nothing about upstream.
    gave_up_after_ms = None
    if result.outcome == "cancelled" and not recording.injected:
        gave_up_after_ms = times.gave_up_after_ms
    lost_connection = recording.ending in ("close", "reset")
    result.broken = result.outcome in _BROKEN or lost_connection or gave_up_after_ms is not None
    if result.outcome in ("interrupted", "cancelled") and sockets.ended_in_answer(recording):
        result.broken = False  # one failure counts once
    if recording.delivered and verdict.was_never_asked(recording):
        # The app did not leave, so the outcome is what it got. That is our doing, and never counts as broken.
        result.outcome = _injected_outcome(recording.delivered)
    reason = verdict.explain(stream, result.outcome, limit or result.stop_reason, gave_up_after_ms)
    result.verdict = mend(f"{result.outcome}: {reason}")

    result.error = reader.error
    result.model = mend(reader.model or _asked_model(recording))
    result.message_id = mend(clip(reader.message_id or "", 200)) or None
    result.first_byte_ms, result.first_token_ms = times.first_byte_ms, times.first_token_ms
    result.longest_gap_ms = times.longest_gap_ms
    result.provider_ms = speed.provider_ms(recording.headers)
    result.tokens_per_s = speed.tokens_per_s(stream, result.output_tokens)
    result.sparkline = timing.sparkline(stream)
    result.findings = list(reader.findings)
    return result


def _asked_model(recording: Recording) -> str | None:
    """Bedrock's answers name no model, and its paths name one in percent-encoding."""
    return recording.request.model and unquote(recording.request.model)


def _outcome(stream: Stream, limited: bool, is_unread: bool) -> Outcome:
    """The first that applies."""
    if stream.reader.error:
        return "failed"
    if stream.reader.findings.malformed:
        return "malformed"
    if not stream.whole:
        by_ending: dict[str, Outcome] = {"client": "cancelled", "open": "streaming"}
        return by_ending.get(stream.recording.ending, "interrupted")
    if limited:
        return "limited"
    if is_unread or not _is_verified(stream):
        return "unverified"
    return "complete"


def _injected_outcome(delivered: Delivered) -> Outcome:
    if delivered.status:
        return "failed"
    if delivered.ending == "stopped":
        return "cancelled"  # it hung until the app left
    return "interrupted"


def _is_verified(stream: Stream) -> bool:
    """Whether a body that looks whole would look different if it had been cut."""
    recording = stream.recording
    if isinstance(stream.reader, Session):
        return bool(recording.turn and recording.turn.answers)
    if not stream.ordinary:
        return stream.has_terminator
    status = recording.status or 0
    if status == 101:
        return False  # a socket whose messages were not recorded
    if status >= 300 or not has_body(recording.request.method, status):
        return True
    if endpoint_dialect(recording) and recording.dialect != "none":
        return False  # a model was asked, and we cannot read its answer
    if recording.head_assumed and recording.dialect != "none":
        return False  # nor do we know what was asked
    is_blank = not stream.body.data or stream.body.data.isspace()
    is_whole_json = stream.framing.name == "json" and not (stream.framing.flaws or is_blank)
    if is_whole_json or header(recording.headers, "content-length"):
        return True
    if is_blank and (status != 200 or not recording.media_type):
        return True  # no body was promised
    # What is left may be a stream of bare text or audio, which ends wherever its maker stops.
    return recording.request.method == "GET" and not recording.until_close


def _read_body(stream: Stream, result: Audit) -> None:
    """Fill in the answer's fields, where the body has an answer."""
    reader = stream.reader
    if stream.ordinary:
        notes.read_ordinary(stream)
        refused = reader.error or (stream.recording.status or 0) >= 400
        if refused and likely_dialect(stream.recording) and stream.recording.dialect != "none":
            result.dialect, result.text, result.reasoning = reader.name, "", ""
        return
    result.dialect = reader.name
    if stream.events and stream.framing.streams:
        result.last_event = event_type(stream.events[-1])
    if isinstance(reader, Plain) and not reader.has_text:
        return
    choices = answer.choices(stream)
    causes.note_causes(stream)
    first = choices[0]
    result.text, result.reasoning, result.refusal = first.text, first.reasoning, first.refusal or None
    result.tool_calls, result.stop_reason = first.tool_calls, first.stop_reason
    if len(choices) > 1:
        result.choices = choices
    result.input_tokens, result.output_tokens = reader.tokens()
    try:
        result.usage, result.other_blocks = mend(reader.usage), mend(reader.other_blocks)
    except ValueError:
        reader.findings.violate("wrong-shape", "An event's JSON is nested too deeply.")
