"""HTTP Archives, as Chrome, Firefox, mitmproxy and Polly.js write them.

A HAR has no place for chunks or an ending, so an export carries those in an `_ssetape` field.
"""

import base64
from collections.abc import Callable
from datetime import datetime
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlencode, urlsplit

import msgspec
from msgspec import Struct, field

from ssetape import framing
from ssetape.audit.judge import audit
from ssetape.audit.reading import may_be_answer
from ssetape.core import jsonish, stored
from ssetape.core.body import Body, codings, decoded
from ssetape.core.errors import TapeError
from ssetape.core.recording import Connection, Ending, Headers, Recording, Request, has_body, header, without
from ssetape.formats import captured

T = TypeVar("T")
# Chrome's names for a failed transfer.
_ENDINGS: dict[str, Ending] = {
    "net::ERR_ABORTED": "client",
    "net::ERR_CONNECTION_RESET": "reset",
    "net::ERR_HTTP2_PROTOCOL_ERROR": "reset",
    "net::ERR_CONNECTION_CLOSED": "close",
    "net::ERR_EMPTY_RESPONSE": "close",
}


class _Pair(Struct):
    name: str
    value: Any = ""


class _Content(Struct):
    text: str | None = None
    encoding: str | None = None
    size: float | None = None
    mime_type: str | None = field(default=None, name="mimeType")
    params: list[_Pair] | None = None
    is_hex: bool = field(default=False, name="_isBinary")


class _Request(Struct):
    method: str
    url: str
    headers: list[_Pair] = []
    post_data: _Content | None = field(default=None, name="postData")


class _Response(Struct):
    status: int | None = None
    status_text: str | None = field(default=None, name="statusText")
    headers: list[_Pair] = []
    content: _Content = field(default_factory=_Content)
    error: str | None = field(default=None, name="_error")


class _Ours(Struct):
    recording: stored.Details
    sizes: list[int]


class _Entry(Struct):
    request: _Request
    response: _Response = field(default_factory=_Response)
    started: str | None = field(default=None, name="startedDateTime")
    time: float | None = None
    ours: _Ours | None = field(default=None, name="_ssetape")


class _Log(Struct):
    entries: list[msgspec.Raw]  # each is decoded in its turn, so a large archive is not in memory twice


class _Archive(Struct):
    log: _Log


def _decode(data: bytes | msgspec.Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except (ValueError, RecursionError):
        # Browsers write half a surrogate pair where a text was cut. Only this slower way takes that.
        return msgspec.json.decode(msgspec.json.encode(jsonish.load_file(bytes(data))), type=shape)


def read(data: bytes) -> list[Callable[[], Recording]]:
    try:
        archive = _decode(data, _Archive)
    except ValueError as error:
        raise TapeError(f"not a valid HAR: {error}") from None
    return [partial(_read_entry, number, entry) for number, entry in enumerate(archive.log.entries, 1)]


def _read_entry(number: int, entry: msgspec.Raw) -> Recording:
    try:
        return _recording(_decode(entry, _Entry))
    except ValueError as error:
        raise TapeError(f"entry {number}: {error}") from None


def _headers(pairs: list[_Pair]) -> Headers:
    return captured.wire_headers((pair.name, str(value)) for pair in pairs for value in captured.listed(pair.value))


def _body(content: _Content) -> bytes:
    if content.text is None:
        return urlencode([(pair.name, pair.value) for pair in content.params or ()]).encode()
    if content.encoding != "base64" and not content.is_hex:
        return captured.as_bytes(content.text)
    pieces = [content.text]
    if content.text.startswith("["):  # Polly.js writes a binary body as a JSON list of encoded pieces
        pieces = msgspec.json.decode(content.text, type=list[str])
    if content.is_hex:
        return b"".join(map(bytes.fromhex, pieces))
    return b"".join(map(base64.b64decode, pieces))


def _recording(entry: _Entry) -> Recording:
    body = _body(entry.response.content)
    return _exported(entry.ours, body) or _captured(entry, body)


def _exported(ours: _Ours | None, body: bytes) -> Recording | None:
    """The recording that ssetape exported, unless another tool has edited the body since."""
    if ours is None or sum(ours.sizes) != len(body):
        return None
    times = ours.recording.times
    if times is not None and len(times) != len(ours.sizes):
        return None
    recording = stored.recording_of(ours.recording)
    recording.chunks, recording.times = Body(body, list(accumulate(ours.sizes)), None).chunks(), times
    return recording


def _captured(entry: _Entry, body: bytes) -> Recording:
    sent, response = entry.request, entry.response
    request = captured.request(sent.method, sent.url, _headers(sent.headers), _body(sent.post_data or _Content()))
    headers = _headers(response.headers)
    media_type = response.content.mime_type
    if response.status and media_type and header(headers, "content-type") is None:
        headers += captured.wire_headers([("content-type", media_type)])
    recording = captured.recording(request, response.status or None, response.status_text or "", headers, body)
    if entry.started:
        recording.started_at = captured.moment(datetime.fromisoformat(entry.started))
    if entry.time and entry.time > 0:
        recording.end_ms = round(entry.time, 3)
    if response.error:
        recording.ending = _ending(response.error, response.status)
        recording.cause = f"the browser reported {response.error}"
    elif not body and _lost_its_body(recording, response.content):
        recording.truncated = "the HAR holds no body, and tools often leave a streamed one out"
    return recording


def _lost_its_body(recording: Recording, content: _Content) -> bool:
    if not (has_body(recording.request.method, recording.status or 0) and may_be_answer(recording)):
        return False
    carrier = framing.declared(recording)
    return bool(carrier and carrier.streams) or (content.size or 0) > 0


def _ending(error: str, status: int | None) -> Ending:
    if error in _ENDINGS:
        return _ENDINGS[error]
    return "close" if status else "unreachable"


def write(recordings: list[Recording]) -> bytes:
    from importlib.metadata import version

    creator = {"name": "ssetape", "version": version("ssetape")}
    log = {"version": "1.2", "creator": creator, "entries": [_entry(recording) for recording in recordings]}
    return msgspec.json.format(msgspec.json.encode({"log": log})) + b"\n"


def _pairs(pairs: Headers) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in pairs]


def _content(data: bytes, headers: Headers) -> dict[str, Any]:
    content = {"size": len(data), "mimeType": header(headers, "content-type") or ""}
    try:
        return content | {"text": data.decode()}
    except UnicodeDecodeError:
        return content | {"text": data, "encoding": "base64"}


def _timings(recording: Recording) -> dict[str, float]:
    """HAR 1.2: they add up to the entry's time, but for `ssl`, which is a part of `connect`. -1 is for none."""
    total_ms = recording.end_ms or 0
    before_body_ms = recording.headers_ms or 0
    connection = recording.connection or Connection(wait_ms=before_body_ms)
    timings = {"send": connection.upload_ms or 0, "wait": connection.wait_ms or 0}
    if connection.dns_ms is not None:
        timings["dns"] = connection.dns_ms
    if connection.connect_ms is not None:
        timings["connect"] = connection.connect_ms + (connection.tls_ms or 0)
    if recording.connection:
        before_body_ms = recording.headers_ms or total_ms
        timings["blocked"] = max(0, before_body_ms - sum(timings.values()))
    timings["receive"] = max(0, total_ms - before_body_ms)
    if connection.tls_ms is not None:
        timings["ssl"] = connection.tls_ms
    absent = dict.fromkeys(("blocked", "dns", "connect", "ssl"), -1.0)
    return absent | {name: round(ms, 3) for name, ms in timings.items()}


def _speeds(recording: Recording) -> dict[str, Any]:
    """A HAR has no fields for these."""
    result = audit(recording)
    reused = recording.connection.reused if recording.connection else None
    figures = {"_reused": reused, "_providerMs": result.provider_ms, "_tokensPerSecond": result.tokens_per_s}
    return {name: value for name, value in figures.items() if value is not None}


def _http_version(recording: Recording) -> str:
    if recording.protocol in (None, "WebSocket"):
        return "HTTP/1.1"
    return str(recording.protocol)


def _sent(request: Request) -> dict[str, Any]:
    url = request.url or f"http://unknown.invalid{request.path or '/'}"
    sent = {
        "method": request.method or "GET",
        "url": url,
        "headers": _pairs(request.headers),
        "bodySize": request.size,
        "queryString": _pairs(parse_qsl(urlsplit(url).query)),
    }
    if request.body:
        sent["postData"] = _content(request.body, request.headers)
    return sent


def _answer(recording: Recording, body: bytes) -> dict[str, Any]:
    return {
        "status": recording.stated_status or 0,
        "statusText": recording.reason,
        "headers": _pairs(recording.headers),
        "redirectURL": header(recording.headers, "location") or "",
        "bodySize": recording.size,
        "content": _content(body, recording.headers),
    }


def _entry(recording: Recording) -> dict[str, Any]:
    body = decoded(recording)
    ours = msgspec.structs.replace(stored.details_of(recording), times=body.times)
    if codings(recording.headers):
        ours.headers = without(recording.headers, "content-encoding", "content-length")
    shared = {"httpVersion": _http_version(recording), "cookies": [], "headersSize": -1}
    return {
        # The format requires a start; where it is unknown, `_ssetape` says so.
        "startedDateTime": recording.started_at or "1970-01-01T00:00:00.000Z",
        "time": recording.end_ms or 0,
        "request": _sent(recording.request) | shared,
        "response": _answer(recording, body.data) | shared,
        "cache": {},
        "timings": _timings(recording),
        **_speeds(recording),
        "_ssetape": _Ours(ours, [len(chunk) for chunk in body.chunks()]),
    }
