"""Where a body can be cut without cutting a secret, or parting it from the keys that say what it is.

This is far less than a framing knows. A wrong guess makes bytes wait longer, or masks more, and never less.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32


class Layout(NamedTuple):
    separators: tuple[bytes, ...] = ()  # each ends an event
    streams: bool = False  # it is a series of events, each of which is masked by itself
    waits: bool = True  # an event or document waits for its end, however long it is
    field_names: re.Pattern[bytes] | None = None  # what stands in an event beside its JSON
    error_mark: re.Pattern[bytes] | None = None  # by which the framing itself calls an event an error
    frames: str = ""  # which binary frames it comes in, if it does
    has_text: bool = True  # sound and pictures hold anything by chance, so only known values are looked for
    has_fields: bool = True  # in a program, `password=value` is code

    def last_end(self, data: bytes | bytearray, start: int) -> int:
        """Where the last whole event after `start` ends, or 0."""
        end = 0
        for separator in self.separators:
            if (at := data.rfind(separator, max(start, end - len(separator) + 1))) >= 0:
                end = at + len(separator)
        return end

    def ends(self, data: bytes) -> Iterator[int]:
        if self.streams and self.separators:
            yield from (match.end() for match in re.finditer(b"|".join(map(re.escape, self.separators)), data))
        yield len(data)


_BLANK_LINE = (b"\n\n", b"\n\r\n", b"\r\r")
SSE = Layout(
    _BLANK_LINE,
    streams=True,
    field_names=re.compile(rb"(?<![^\r\n\xbf])(?:data:|(?:event|id|retry)?:[^\r\n]*)"),
    error_mark=re.compile(rb"(?i)(?<![^\r\n])event:[^\r\n]*error"),
)
LINES = Layout((b"\n",), streams=True)
ARRAY = Layout((b"\n}",))  # as Gemini writes one, only an element's last brace starts a line
DOCUMENT = Layout()
MESSAGE = Layout(streams=True)
AWS = Layout(streams=True, frames="aws")
WEBSOCKET = Layout(streams=True, frames="websocket")
TEXT = Layout(_BLANK_LINE, waits=False)
PROGRAM = Layout(waits=False, has_fields=False)
MEDIA = Layout(waits=False, has_text=False)

PRELUDE_BYTES = 12
_LINES_TYPE = re.compile(r"nd-?json|jsonl|json-?lines|json-seq|stream\+json")
_OPENING = re.compile(rb"(?s)(?:\xef\xbb\xbf)?\s*+(.{0,%d})" % PRELUDE_BYTES)  # after any BOM and blanks
_SSE_START = (b"data:", b"event:", b"id:", b"retry:", b":")


def is_prelude(data: bytes | bytearray) -> bool:
    """Whether the data starts as a frame of an AWS event stream does."""
    return len(data) >= PRELUDE_BYTES and crc32(data[:8]) == int.from_bytes(data[8:PRELUDE_BYTES])


def choose(media_type: str, data: bytes | bytearray, ended: bool) -> Layout | None:
    """The layout of a body that starts so. None if it is too soon to tell."""
    opening = _OPENING.match(data)
    assert opening is not None
    start = bytes(opening[1])
    is_text = not start.startswith(b"\0") and (b"\n" in start or (start and media_type == "text/event-stream"))
    if len(start) < PRELUDE_BYTES and not (ended or is_text):
        return None
    if is_prelude(data):
        return AWS
    if media_type == "text/event-stream" or start.startswith(_SSE_START):
        return SSE
    if _LINES_TYPE.search(media_type):
        return LINES
    if start.startswith(b"[{"):
        return ARRAY
    if start.startswith((b"{", b"[")):
        return DOCUMENT
    if media_type.startswith(("audio/", "image/", "video/", "font/")):
        return MEDIA
    if media_type.endswith(("javascript", "/css")):
        return PROGRAM
    return TEXT
