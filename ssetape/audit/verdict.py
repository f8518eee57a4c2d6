"""The one sentence that says what went wrong, where, and on whose side."""

from ssetape.audit import endings, sockets
from ssetape.audit.reading import endpoint_dialect
from ssetape.audit.stream import Stream
from ssetape.core.findings import Finding
from ssetape.core.recording import Recording
from ssetape.core.words import clip, count, seconds
from ssetape.dialects.session import Session


def explain(stream: Stream, outcome: str, stop_reason: str | None, gave_up_after_ms: float | None) -> str:
    recording = stream.recording
    if was_never_asked(recording):
        return _in_place_of_upstream(recording)
    if outcome == "failed":
        sentence = _failure(stream)
    elif outcome == "malformed":
        sentence = _violation(stream)
    elif isinstance(stream.reader, Session) and not recording.truncated:
        sentence = sockets.explain(stream, outcome)
    elif outcome == "streaming":
        sentence = f"{_amount(stream)} so far" if recording.status else "waiting for upstream's headers"
    elif outcome in ("complete", "limited"):
        sentence = _success(stream, outcome, stop_reason and clip(stop_reason, 60))
    elif outcome == "unverified":
        sentence = _doubt(stream, stop_reason)
    else:
        sentence = _cut(stream, gave_up_after_ms)
    if recording.injected:
        sentence += f"; ssetape injected {recording.injected} on the way to the app"
    return sentence + "."


def was_never_asked(recording: Recording) -> bool:
    """Whether an injected fault took the place of upstream's response."""
    has_no_response = recording.status is None and not recording.end_ms
    return bool(recording.injected) and has_no_response and recording.ending == "client"


def _in_place_of_upstream(recording: Recording) -> str:
    sentence = f"ssetape injected {recording.injected}, "
    if recording.delivered and recording.delivered.status:
        sentence += f"so the app got HTTP {recording.delivered.status}, "
    return sentence + "and upstream was never asked."


def _at(ms: float | None) -> str:
    if ms is None:
        return ""
    return f" at {seconds(ms)}"


def _amount(stream: Stream) -> str:
    if stream.framing.streams:
        return count(len(stream.events), "event")
    return count(stream.recording.size, "byte")


def _where(stream: Stream, found: Finding) -> str:
    """When and at which event, as far as either is known."""
    places = [_at(stream.body.time_at((found.byte or 0) + 1))]
    if found.event and stream.framing.streams:
        relation = "after" if stream.is_past_its_event(found) else "at"
        places.append(f" {relation} event {found.event}")
    return ",".join(filter(None, places))


def _answered(stream: Stream) -> str:
    status = stream.recording.stated_status
    if status:
        return f"upstream answered HTTP {status}"
    return "upstream answered"


def _failure(stream: Stream) -> str:
    recording, error = stream.recording, stream.reader.error
    if recording.ending == "unreachable":
        return f"{recording.request.host or 'upstream'} could not be reached: {recording.cause}"
    if (recording.status or 0) >= 400:
        return f"{_answered(stream)}{_at(recording.headers_ms)}: {error}"
    if not stream.framing.streams:
        return f"{_answered(stream)}, but its body reports an error: {error}"
    found = next(finding for finding in stream.reader.findings if finding.code == "server-error")
    if recording.status == 101:
        return f"upstream reported an error on the socket{_where(stream, found)}: {error}"
    return f"{_answered(stream)}, then reported an error{_where(stream, found)}: {error}"


def _violation(stream: Stream) -> str:
    found = stream.reader.findings.malformed
    assert found is not None
    message = found.message.rstrip(".")
    return f"upstream broke the protocol{_where(stream, found)}: {message[0].lower()}{message[1:]}"


def _took(stream: Stream) -> str:
    end_ms = stream.recording.end_ms
    if end_ms is None:
        return ""
    return f" in {seconds(end_ms)}"


def _delivery(stream: Stream) -> str:
    if stream.framing.streams:
        return f"upstream sent {_amount(stream)}{_took(stream)}"
    return f"{_answered(stream)} with {_amount(stream)}{_took(stream)}"


def _success(stream: Stream, outcome: str, stop_reason: str | None) -> str:
    recording = stream.recording
    if outcome == "limited":
        sentence = f"upstream stopped the answer early ({stop_reason}), after {_amount(stream)}{_took(stream)}"
    elif stop_reason:
        sentence = f"{_delivery(stream)}, ending with {stop_reason}"
    else:
        sentence = _delivery(stream)
    if recording.ending in ("close", "reset"):
        sentence += f", but then {endings.describe(recording)} before HTTP's end, which some SDKs raise"
    elif recording.ending == "clean" and recording.end_frame:
        sentence += f"; {endings.sent(recording.end_frame)}"
    return sentence


def _doubt(stream: Stream, stop_reason: str | None) -> str:
    if stream.recording.status == 101 and stream.ordinary:
        return "upstream accepted a WebSocket, whose messages are not in this recording"
    if not stream.ordinary:
        return (
            f"{_delivery(stream)}, but ssetape knows no terminator for this stream, so a cut would look the same; "
            "name its last event with --dialect 'end=NAME'"
        )
    if dialect := endpoint_dialect(stream.recording):
        return f"{_delivery(stream)}, but that is no {dialect.name} answer, so ssetape cannot say that it is whole"
    if stop_reason:
        return f"{_delivery(stream)}, which stop with {stop_reason}, but ssetape cannot read an answer in that format"
    if stream.recording.head_assumed:
        return f"the file holds {_amount(stream)} that ssetape cannot read as an answer, and no status to judge them by"
    return f"{_delivery(stream)}, but the body has no length or terminator, so a cut would look the same"


def _actor(stream: Stream, gave_up_after_ms: float | None) -> str:
    """Who ended it, and how."""
    recording = stream.recording
    if gave_up_after_ms is not None:
        return f"upstream stalled for {seconds(gave_up_after_ms)}, and the app gave up"
    return endings.describe(recording)


def _missing(stream: Stream) -> str | None:
    """The end that never came."""
    reader = stream.reader
    if stream.encoding_cut:
        return "end to its compressed data"
    if stream.framing.unclosed:
        return "closing bracket"
    if stream.framing.streams:
        if reader.ended_at:
            return None
        return reader.terminator
    if stream.framing.cut:
        return "end to its JSON"
    if stream.ordinary or reader.ended_at:
        return None
    if stream.events:
        return reader.terminator
    return "answer"


def _cut(stream: Stream, gave_up_after_ms: float | None) -> str:
    recording = stream.recording
    if recording.truncated:
        return f"the recorder, not upstream, kept only the first {_amount(stream)}: {recording.truncated}"
    sentence = _actor(stream, gave_up_after_ms) + _at(recording.end_ms)
    if recording.status is None:
        return sentence + ", before any response headers"
    if recording.ending != "unknown" or recording.end_ms is not None:
        sentence += ","
    sentence += f" after {_amount(stream)}"
    if stream.framing.cut and stream.framing.streams:
        sentence += " and part of another" if stream.events else " and part of one"
    if missing := _missing(stream):
        sentence += f", with no {missing}"
    return sentence
