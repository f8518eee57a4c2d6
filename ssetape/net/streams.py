"""An HTTP/2 connection and its streams, as the app's side and upstream's have them in common.

h2 keeps the protocol's state. These rules are added to it:

- What a stream sends goes out in order, and waits in the stream's own queue while flow control or the socket
  holds it back. All that one turn of the loop queues goes out in one write.
- The connection's window is given back at once, and a stream's only by `credit`. So a stream that is not
  being read stops its own sender, and no other.
- h2 gets one frame at a time, so a bad frame costs none of the frames before it.
- h2 never sees a GOAWAY. It would take one as the end of every stream, though those below its last id go on.
- A DATA frame in the middle of a body changes no state but the windows, and would cost more in h2 than all the rest
  of a relay. So these go past it, both ways, and the windows are kept true here.
"""

import asyncio
import struct
from collections import deque
from typing import Literal, cast

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import ProtocolError
from h2.settings import SettingCodes, Settings
from hyperframe.frame import DataFrame, GoAwayFrame, WindowUpdateFrame

from ssetape.core.recording import HOP_BY_HOP, EndFrame, Headers

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
STREAM_WINDOW_BYTES = 1 << 20
MAX_STREAMS = 10_000
_CONNECTION_WINDOW_BYTES = 16 << 20
_CREDIT_BYTES = 1 << 18  # a window is given back in steps of this size
_MAX_HEADERS_BYTES = 1 << 20
_MAX_FRAME_BYTES = 1 << 14  # the protocol's default, which we never raise and no peer may lower
_FRAME_HEADER = struct.Struct(">IBI")  # the length with the type as its last byte, the flags, and the stream
_HTTP1_ONLY = HOP_BY_HOP - {"te"} | {"transfer-encoding"}
_UNBROKEN = str.maketrans("\r\n\0", "   ")

Fields = list[tuple[bytes, bytes]]


def to_fields(headers: Headers) -> Fields:
    """Headers as HTTP/2 allows them (RFC 9113, section 8.2)."""
    return [
        (
            name.lower().encode("latin-1", "replace"),
            value.translate(_UNBROKEN).strip(" \t").encode("latin-1", "replace"),
        )
        for name, value in headers
        if name.lower() not in _HTTP1_ONLY
    ]


def from_fields(fields: Fields) -> tuple[dict[str, str], Headers]:
    """The pseudo-headers, and the others."""
    headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in fields]
    pseudo = {name: value for name, value in headers if name.startswith(":")}
    return pseudo, [pair for pair in headers if pair[0] not in pseudo]


class _Window:
    """Gives back, in steps, what the peer has used of a window. That of the connection has the number 0."""

    def __init__(self, connection: "Multiplexer", number: int) -> None:
        self.past_h2_bytes = 0  # h2 has not taken these off its own count, so it must not add them again
        self._connection, self._number = connection, number
        self._owed_bytes = 0

    def credit(self, size: int) -> None:
        self._owed_bytes += size
        if self._owed_bytes < _CREDIT_BYTES:
            return
        connection, owed, self._owed_bytes = self._connection, self._owed_bytes, 0
        if past_h2 := min(owed, self.past_h2_bytes):
            self.past_h2_bytes -= past_h2
            connection.queue(WindowUpdateFrame(self._number, past_h2).serialize())
        if owed > past_h2:
            connection.h2.increment_flow_control_window(owed - past_h2, self._number or None)
            connection.flush_soon()


class Stream:
    def __init__(self, connection: "Multiplexer", number: int) -> None:
        self.connection, self.number = connection, number
        self.queued_bytes = 0
        self.flushed = asyncio.Event()
        self.flushed.set()
        self.closed_for_sending = False
        self._queue: deque[Fields | bytes | memoryview] = deque()
        self.window = _Window(connection, number)
        self.takes_plain_data = False  # its body has begun, and has no stated length for h2 to check
        connection.streams[number] = self

    def on_event(self, event: events.Event) -> None:
        raise NotImplementedError

    def on_plain_data(self, data: bytes) -> None:
        raise NotImplementedError

    def put(self, item: Fields | bytes) -> None:
        """Queue a HEADERS frame or a DATA frame."""
        if self.closed_for_sending:
            return
        if isinstance(item, bytes):
            if not self._queue and self.connection.send_past_h2(self.number, item):
                return
            self.queued_bytes += len(item)
        self._enqueue(item)

    def _enqueue(self, item: Fields | bytes) -> None:
        self._queue.append(item)
        self.flushed.clear()
        self.connection.flush_soon(self)

    def put_end(self, trailers: Headers | None = None) -> None:
        """Queue END_STREAM. It goes on the last frame that is still waiting, as gRPC's errors need."""
        if trailers:
            self.put(to_fields(trailers))
        elif not (self._queue or self.closed_for_sending):
            self._enqueue(b"")
        self.closed_for_sending = True

    def pump(self) -> bool:
        """Hand h2 all that may go now. Returns whether that was everything."""
        h2, queue = self.connection.h2, self._queue
        while queue:
            item = queue[0]
            is_last = self.closed_for_sending and len(queue) == 1
            if isinstance(item, list):
                h2.send_headers(self.number, item, end_stream=is_last)
            elif len(item) <= (room := self._room()):
                h2.send_data(self.number, item, end_stream=is_last)
                self.queued_bytes -= len(item)
            elif room:
                h2.send_data(self.number, item[:room])
                self.queued_bytes -= room
                queue[0] = memoryview(item)[room:]
                continue
            else:
                return False
            queue.popleft()
        self.flushed.set()
        return True

    def _room(self) -> int:
        h2 = self.connection.h2
        if self.connection.congested:
            return 0
        return max(0, min(h2.local_flow_control_window(self.number), h2.max_outbound_frame_size))

    def credit(self, size: int) -> None:
        """Let the peer send as many more bytes."""
        if self._is_open():
            self.window.credit(size)

    def drop(self, code: int | None = None) -> None:
        """Forget the stream, and all that it has yet to send. With a code, reset it if it is still open."""
        if code is not None and self._is_open():
            self.connection.h2.reset_stream(self.number, code)
            self.connection.flush_soon()
        self.closed_for_sending = True
        self._queue.clear()
        self.queued_bytes = 0
        self.flushed.set()
        self.connection.forget(self)

    def _is_open(self) -> bool:
        state = self.connection.h2.streams.get(self.number)
        return bool(state and state.open) and not self.connection.over


class Multiplexer(asyncio.Protocol):
    def __init__(self, peer: Literal["upstream", "app"]) -> None:
        # Whether a header is acceptable is for the app and upstream to say.
        config = H2Configuration(
            client_side=peer == "upstream",
            validate_inbound_headers=False,
            validate_outbound_headers=False,
            normalize_inbound_headers=False,
            normalize_outbound_headers=False,
        )
        self.h2 = H2Connection(config)
        self.streams: dict[int, Stream] = {}
        self.congested = False
        self.over = False  # nothing more can be sent
        self._peer = peer
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[int, Stream] = {}
        self._flush_is_due = False
        self._unread = b""
        self._preface_bytes = len(PREFACE) if peer == "app" else 0
        self._window = _Window(self, 0)
        self._outgoing = bytearray()  # it goes before what h2 has yet to hand over

    def on_event(self, event: events.Event) -> None:
        """Take an event that belongs to no stream that is known."""

    def on_goaway(self, frame: EndFrame, last_stream: int) -> None:
        raise NotImplementedError

    def on_violation(self, what: str) -> None:
        raise NotImplementedError

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        values = {
            SettingCodes.ENABLE_PUSH: 0,
            SettingCodes.MAX_CONCURRENT_STREAMS: MAX_STREAMS,
            SettingCodes.INITIAL_WINDOW_SIZE: STREAM_WINDOW_BYTES,
            SettingCodes.MAX_HEADER_LIST_SIZE: _MAX_HEADERS_BYTES,
        }
        self.h2.local_settings = Settings(self.h2.config.client_side, values)
        self.h2.decoder.max_header_list_size = _MAX_HEADERS_BYTES
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(_CONNECTION_WINDOW_BYTES)
        self.flush()

    def data_received(self, data: bytes) -> None:
        data = self._unread + data
        try:
            self._unread = data[self._take_frames(data) :]
        except ProtocolError as error:
            self.over = True
            self._write()
            self.on_violation(type(error).__name__)  # its text may quote a header
        if self.over:
            self._unread = b""

    def _take_frames(self, data: bytes) -> int:
        """Take those that are whole, and say where they end."""
        start, header_bytes = self._preface_bytes, _FRAME_HEADER.size
        if start > len(data):
            return 0
        if start:
            self._preface_bytes = 0
            self.h2.receive_data(data[:start])
        while not self.over and start + header_bytes <= len(data):
            length_and_type, flags, number = _FRAME_HEADER.unpack_from(data, start)
            length, kind = divmod(length_and_type, 256)
            end = start + header_bytes + length
            if end > len(data):
                break
            is_plain_data = kind == DataFrame.type and not flags and length <= _MAX_FRAME_BYTES
            if not (is_plain_data and self._take_past_h2(number, data[end - length : end])):
                self._take(kind, data[start:end])
            start = end
        return start

    def _take_past_h2(self, number: int, data: bytes) -> bool:
        stream = self.streams.get(number)
        # A peer that overruns the window is left to h2, which refuses it.
        if not (stream and stream.takes_plain_data) or stream.window.past_h2_bytes > STREAM_WINDOW_BYTES:
            return False
        size = len(data)
        stream.window.past_h2_bytes += size
        self._window.past_h2_bytes += size
        self._window.credit(size)
        stream.on_plain_data(data)
        return True

    def _take(self, kind: int, frame: bytes) -> None:
        self.flush_soon()
        if kind == GoAwayFrame.type:
            self._take_goaway(frame[_FRAME_HEADER.size :])
            return
        for event in self.h2.receive_data(frame):
            if isinstance(event, events.DataReceived):
                self._window.credit(event.flow_controlled_length)
            receiver = self.streams.get(getattr(event, "stream_id", 0), self)
            receiver.on_event(event)

    def _take_goaway(self, payload: bytes) -> None:
        last_stream, code = int.from_bytes(payload[:4]), int.from_bytes(payload[4:8])
        reason = payload[8:1000].decode(errors="replace")
        self.on_goaway(EndFrame(kind="GOAWAY", side=self._peer, code=code, reason=reason), last_stream)

    def send_past_h2(self, number: int, data: bytes) -> bool:
        """Send a DATA frame that does not end its stream, if there is room for it now."""
        h2, size = self.h2, len(data)
        state = h2.streams.get(number)
        if self.congested or state is None or not 0 < size <= _MAX_FRAME_BYTES:
            return False
        if size > state.outbound_flow_control_window or size > h2.outbound_flow_control_window:
            return False
        state.outbound_flow_control_window -= size
        h2.outbound_flow_control_window -= size
        self.queue(_FRAME_HEADER.pack(size << 8 | DataFrame.type, 0, number) + data)
        return True

    def queue(self, frame: bytes) -> None:
        self._outgoing += self.h2.data_to_send() + frame
        self.flush_soon()

    def send_goaway(self, frame: EndFrame, last_stream: int) -> None:
        if not (self.over or self.transport.is_closing()):
            self.transport.write(GoAwayFrame(0, last_stream, frame.code or 0, frame.reason.encode()).serialize())

    def forget(self, stream: Stream) -> None:
        self.streams.pop(stream.number, None)
        self._waiting.pop(stream.number, None)

    def expect_flush(self) -> None:
        """The caller will `flush` before the loop next turns, which saves it a turn."""
        self._flush_is_due = True

    def flush_soon(self, stream: Stream | None = None) -> None:
        if stream:
            self._waiting[stream.number] = stream
        if not self._flush_is_due:
            self._flush_is_due = True
            self._loop.call_soon(self.flush)

    def flush(self) -> None:
        self._flush_is_due = False
        if self.over or self.transport.is_closing():
            return
        if self._waiting:
            self._waiting = {number: stream for number, stream in self._waiting.items() if not stream.pump()}
        self._write()

    def _write(self) -> None:
        data, self._outgoing = self._outgoing + self.h2.data_to_send(), bytearray()
        if data:
            self.transport.write(data)

    def pause_writing(self) -> None:
        self.congested = True

    def resume_writing(self) -> None:
        self.congested = False
        self.flush_soon()
