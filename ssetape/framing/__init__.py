"""Bytes in, events out. A new framing is a module here and an entry in FRAMINGS."""

from ssetape.core.recording import Recording, has_body, header
from ssetape.framing.array import Array
from ssetape.framing.aws import EventStream
from ssetape.framing.base import Framing
from ssetape.framing.document import Document
from ssetape.framing.ndjson import NDJSON
from ssetape.framing.opaque import Opaque
from ssetape.framing.sse import SSE
from ssetape.framing.websocket import WebSocket

# In the order in which they get to claim a body: the first line of NDJSON, or an array, would pass for a document.
FRAMINGS: tuple[type[Framing], ...] = (SSE, EventStream, NDJSON, Array, Document, WebSocket)
_BY_MEDIA_TYPE = {media_type: each for each in FRAMINGS for media_type in each.media_types}


def declared(recording: Recording) -> type[Framing] | None:
    """The framing that the response's head gives. Of two that share a media type, it is the later, plainer one."""
    if WebSocket.declared(recording):
        return WebSocket
    return _BY_MEDIA_TYPE.get(recording.media_type)


def choose(recording: Recording, body: bytes) -> type[Framing]:
    """The framing of a decoded body. Gateways get Content-Type wrong, so the bytes count for more."""
    status = recording.status or 0
    if recording.dialect == "none" or not (status == 101 or has_body(recording.request.method, status)):
        return Opaque
    stated = declared(recording)
    if status == 206:
        return Opaque  # a range begins and ends anywhere
    if not 200 <= status < 300:
        if stated and stated.streams:
            return stated
        return Opaque
    if is_download(recording) and stated is not SSE:
        if stated is Document and not NDJSON.sniff(body):
            return Document
        return Opaque
    if stated and stated.admits(body):
        return stated
    seen = next((each for each in FRAMINGS if each.sniff(body)), None)
    return seen or stated or Opaque


def is_download(recording: Recording) -> bool:
    """Whether the response is a file, whose lines may look like events but report on nothing that happens now."""
    if recording.request.method != "GET":
        return False
    return any(header(recording.headers, name) for name in ("content-length", "content-disposition"))
