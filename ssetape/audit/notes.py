"""What the audit finds outside a dialect's events: in the head, in the framing, and in a body that has no events."""

import re
from typing import Any

import msgspec

from ssetape import framing
from ssetape.audit.reading import endpoint_dialect
from ssetape.audit.stream import Stream
from ssetape.core import charsets, jsonish
from ssetape.core.jsonish import as_text
from ssetape.core.recording import header
from ssetape.core.words import clip
from ssetape.dialects import reports
from ssetape.dialects.answer import ServerError
from ssetape.framing.base import BOM

_MOST_REPORT_BYTES = 1 << 16
# Such a field marks a model's answer, even in a format that no dialect reads.
_STOP_REASON = re.compile(rb'"(?:(?:finish|stop|done|completion)(?:_r|R)eason|stop_type)"\s*:\s*"([\w -]{1,40})"')
_AT_LIMIT = re.compile("length|limit|max_?(?:output_?)?tokens", re.IGNORECASE)
_PAGE = re.compile(rb"\s*+<(?:!doctype|html|head|body)", re.IGNORECASE)


class _Names(msgspec.Struct, rename="camel"):
    """All that is taken from a large document, such as embeddings, so that the rest is never built."""

    model: Any = None
    model_version: Any = None
    id: Any = None
    response_id: Any = None


def read_ordinary(stream: Stream) -> None:
    """Look in a body with no events for its model, and for an error under a status that says all is well."""
    recording, reader = stream.recording, stream.reader
    data = stream.body.data.removeprefix(BOM)
    _read_names(stream, data)
    if not 200 <= (recording.status or 0) < 300 or recording.dialect == "none":
        return
    if endpoint_dialect(recording) and _PAGE.match(data):
        reader.findings.violate("html", f"The answer is an HTML page: {_page_title(data)}", None, 0)
    elif len(data) <= _MOST_REPORT_BYTES and _is_report(stream, report := jsonish.load_object(data)):
        reader.fail(report, (None, 0))


def unread_stop_reason(stream: Stream) -> str | None:
    """That of an ordinary JSON reply, which is then some model's answer after all."""
    recording = stream.recording
    if not (stream.ordinary and stream.whole) or recording.dialect == "none" or recording.request.method == "GET":
        return None
    data = stream.body.data
    if stream.framing.name != "json" or not (b'eason"' in data or b'"stop_type"' in data):
        return None
    found = _STOP_REASON.search(data)
    return found[1].decode() if found else None


def is_token_limit(stop_reason: str | None) -> bool:
    return bool(stop_reason and _AT_LIMIT.fullmatch(stop_reason))


def _read_names(stream: Stream, data: bytes) -> None:
    try:
        names = msgspec.json.decode(data, type=_Names)
    except (ValueError, RecursionError):
        return
    if model := as_text(names.model or names.model_version):
        stream.reader.model = model
        stream.reader.message_id = as_text(names.id or names.response_id)


def _is_report(stream: Stream, document: dict[str, Any]) -> bool:
    if endpoint_dialect(stream.recording):
        return reports.calls_itself_error(document) or reports.in_place_of_answer(document)
    is_a_job = "id" in document and stream.recording.request.method == "GET"
    return reports.is_only_an_error(document) and not is_a_job


def error_in_body(stream: Stream) -> ServerError:
    """What a response with an error status says."""
    data = _as_utf8(stream)
    try:
        return ServerError.of(jsonish.loads(data.removeprefix(BOM)))
    except ValueError:
        return ServerError(None, _page_title(data) or stream.recording.reason or "no body")


def _as_utf8(stream: Stream) -> bytes:
    """Servers often name Latin-1 for what is UTF-8, so the header counts only where the bytes are not."""
    data = stream.body.data
    names = charsets.sniffed(data)
    if not names and charsets.to_utf8(data, "utf-8") != data:
        names = charsets.declared(header(stream.recording.headers, "content-type"))
    return charsets.to_utf8(data, names[0]) if names else data


def _page_title(data: bytes) -> str:
    text = data[:8000].decode(errors="replace")
    title = re.search(r"<title>([^<]+)", text, re.IGNORECASE)
    return clip(title[1] if title else text, 500)


def note_transport(stream: Stream) -> None:
    _note_content_type(stream)
    _note_encoding(stream)
    _note_cut(stream)
    recording, findings = stream.recording, stream.reader.findings
    if recording.truncated:
        message = f"Only the start of the body is stored: {recording.truncated}."
        findings.add("truncated", "warning", message, *stream.last_place)
    if recording.masked:
        findings.add("masked", "info", "A secret in the body is masked, so its bytes are not exact.")
    if recording.injected and recording.status is None:
        findings.add("injected", "info", f"ssetape injected {recording.injected}.")
    elif recording.injected:
        message = f"ssetape injected {recording.injected} on the way to the app. This is what upstream sent."
        findings.add("injected", "info", message)


def _note_content_type(stream: Stream) -> None:
    recording, actual = stream.recording, stream.framing
    if not stream.events or actual.declared(recording):
        return
    said = clip(recording.media_type, 60) or "missing"
    expected = framing.declared(recording)
    if expected:
        effect = f"A client that expects {expected.title} {expected.on_mismatch}."
    else:
        effect = "A client that goes by the header refuses it, and a proxy may buffer it."
    message = f"The body is {actual.title}, but its Content-Type is {said}. {effect}"
    stream.reader.findings.add("wrong-content-type", "warning", message)


def _note_encoding(stream: Stream) -> None:
    body, findings = stream.body, stream.reader.findings
    if body.problem:
        message = f"The body cannot be decoded: {body.problem}."
        if body.damaged or not stream.ordinary or endpoint_dialect(stream.recording):
            findings.violate("undecodable", message, *stream.last_place)
        else:
            findings.add("undecodable", "warning", message, *stream.last_place)
    elif stream.encoding_cut:
        message = "The compressed data has no end, although HTTP has. Some clients raise, and others notice nothing."
        findings.add("unfinished-encoding", "warning", message, *stream.last_place)


def _note_cut(stream: Stream) -> None:
    framer, findings = stream.framing, stream.reader.findings
    if stream.recording.ending == "open":
        return
    last_event, size = stream.last_place
    if framer.cut:
        message = framer.cut_message
        if not stream.recording.request.method:
            message += " An editor or a copy and paste may have trimmed the file's end."
        # A stream's place is the event that is lost. A document is lost whole, so its place is the cut.
        findings.add("unclosed-event", "warning", message, last_event, framer.boundary if framer.streams else size - 1)
    elif framer.unclosed and not framer.flaws:
        message = "The array has no closing bracket, so a client that parses it whole fails."
        findings.add("unclosed-array", "warning", message, last_event, size)
