"""Server-sent event framing, by the WHATWG standard: bytes in, events out.

Offsets count bytes from the start of the body. Lines that a client would silently skip are kept as
strays, because servers and gateways put their error reports there.
"""

import re
from io import BytesIO

from ssetape.framing.base import BOM, Event, Framing, Message, Stray

_CR = ord("\r")
_BLANK = (b"\n", b"\r\n", b"\r")
_FIELDS = (b"data", b"event", b"id", b"retry")
_OPENS = re.compile(
    rb"(?:\xef\xbb\xbf)?[\r\n]*+(?:(?::|id:|retry:)[^\r\n]*+[\r\n]++)*+"
    rb'(?:event: ?[\w.-]++(?:[\r\n]|\Z)|data:[ {\["])'
)
_FIELD_LINE = re.compile(rb"[\r\n](?:data|event):")
_SEARCHED_BYTES = 1 << 16


class SSE(Framing):
    name = "sse"
    title = "SSE"
    media_types = ("text/event-stream",)
    on_mismatch = "finds no event in it, and most raise no error"
    # Inside each character and field name, and after every CR and LF.
    awkward_cuts = re.compile(
        rb"(?=[\x80-\xbf])|[\r\n]|(?<![^\r\n])(?:da(?=ta)|ev(?=ent)|i(?=d)|re(?=try))"
        rb"|(?<=data):(?= )|(?<=event):(?= )"
    )
    cut_message = "The last event has no closing blank line, so clients drop it."

    def __init__(self) -> None:
        super().__init__()
        self._offset = 0  # where the last whole line ends
        self._partial: list[bytes] = []
        self._after_cr = False
        self._name = ""
        self._id: bytes | None = None
        self._data: list[bytes] = []
        self._names: dict[bytes, str] = {}  # by each `event` line so far, as a few come again and again

    @classmethod
    def sniff(cls, body: bytes) -> bool:
        return _OPENS.match(body) is not None

    @classmethod
    def admits(cls, body: bytes) -> bool:
        return _FIELD_LINE.search(body, 0, _SEARCHED_BYTES) is not None

    def feed(self, chunk: bytes) -> list[Event]:
        events: list[Event] = []
        data, offset, boundary = self._data, self._offset, self.boundary
        lines = self._whole_lines(chunk)
        if offset == 0 and lines and lines[0].startswith(BOM):
            offset = boundary = len(BOM)
            lines[0] = lines[0][len(BOM) :]
        for line in lines:
            size = len(line)
            offset += size
            if size > 6 and line[:6] == b"data: ":
                data.append(line[6:-1].removesuffix(b"\r"))
            elif size < 3 and line in _BLANK:
                if data:
                    events.append(Event(self._name, b"\n".join(data), boundary, offset))
                    data.clear()
                boundary = offset
                self._name = ""
                if self._id is not None:
                    self.ids.setdefault(self._id, offset)
                    self.last_id, self._id = self._id, None
            elif line in self._names:
                self._name = self._names[line]
            elif line:
                self._field(line, offset - size, offset)
            else:  # stands for the LF of a CRLF that two chunks share
                if boundary == offset:
                    boundary += 1
                offset += 1
        self._offset, self.boundary = offset, boundary
        return events

    def close(self) -> list[Event]:
        line = b"".join(self._partial)
        start, self._offset = self._offset, self._offset + len(line)
        if start == 0:
            line = line.removeprefix(BOM)
        self._partial.clear()
        cut_in_name = bool(line) and any(name.startswith(line) for name in _FIELDS)
        if line.strip() and not cut_in_name:
            self._field(line, start, self._offset)
        self.cut = bool(cut_in_name or self._data or self._name)
        return []

    def inside(self, body: bytes | bytearray, event: Event) -> int:
        wire = body[event.start : event.end]
        data_start = wire.find(b"data") + len(b"data")
        data_end = len(wire.rstrip(b"\r\n"))
        return event.start + (data_start + data_end + 1) // 2

    def write(self, message: Message, first: bool = False) -> bytes:
        if message.filler:
            if message.data:
                return b": " + message.data + b"\n\n"
            return b"\r\n"
        lines = [b"data: " + line for line in message.data.split(b"\n")]
        if message.name:
            lines.insert(0, b"event: " + message.name.encode())
        return b"\n".join(lines) + b"\n\n"

    def move(self, wire: bytes, first: bool) -> bytes:
        return wire.removeprefix(BOM)

    def _whole_lines(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        # Where LF is the only line end, BytesIO finds it four times as fast.
        lines = chunk.splitlines(keepends=True) if _CR in chunk else BytesIO(chunk).readlines()
        if self._after_cr and lines[0] == b"\n":
            lines[0] = b""
        self._after_cr = chunk.endswith(b"\r")
        tail = b""
        if not chunk.endswith((b"\n", b"\r")):
            tail = lines.pop()
        if lines and self._partial:
            lines[0] = b"".join([*self._partial, lines[0]])
            self._partial.clear()
        if tail:
            self._partial.append(tail)
        return lines

    def _field(self, wire: bytes, start: int, end: int) -> None:
        line = wire.rstrip(b"\r\n")
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"event":
            self._name = self._names[wire] = value.decode(errors="replace")
        elif name == b"data":
            self._data.append(value)
        elif name == b"id":
            if b"\0" not in value:
                self._id = value
        elif not name:
            self.fillers.append(end)
        elif name != b"retry":
            if self.strays and start - self.strays[-1].end <= 1:
                self.strays[-1].end = end
                self.strays[-1].lines.append(line)
            else:
                self.strays.append(Stray(start, end, [line]))
