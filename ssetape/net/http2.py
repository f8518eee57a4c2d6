"""Serving HTTP/2: each stream is a Call.

One stream's ending never harms another. An ending that belongs to the whole connection (FIN, RST, or the close
after a GOAWAY) is played as such only when every open stream has come to one, as when upstream's own connection
has died. While another stream goes on, the stream that is cut is reset instead.
"""

import asyncio
from collections.abc import Awaitable, Callable

from h2 import events

from ssetape.core.codes import INTERNAL_ERROR, NO_ERROR, REFUSED_STREAM
from ssetape.core.recording import EndFrame, Head, Headers, has_body, header, without
from ssetape.net.call import Call, delivered, logger, pause, send_reset
from ssetape.net.streams import Multiplexer, Stream, from_fields, to_fields

_DRAINED_BYTES = 1 << 16
_TOGETHER_S = 0.005  # streams that are cut within this time are cut by one cause


class Http2Call(Call, Stream):
    protocol = "HTTP/2"
    connection: "Http2Server"

    def __init__(self, server: "Http2Server", event: events.RequestReceived) -> None:
        pseudo, headers = from_fields(event.headers)
        if ":authority" in pseudo:
            headers = [("host", pseudo[":authority"]), *without(headers, "host")]
        Stream.__init__(self, server, event.stream_id)
        Call.__init__(
            self, server.transport, server.origin, pseudo.get(":method", ""), pseudo.get(":path", ""), headers
        )
        if event.stream_ended:
            self.length = 0
        elif (stated := header(headers, "content-length") or "").isdecimal():
            self.length = int(stated)
        self.task: asyncio.Task[None] | None = None
        self.is_cut = False
        self.refused = False
        self._pieces: asyncio.Queue[bytes] = asyncio.Queue()  # the stream's window bounds it; b"" ends it
        self._read_whole = False
        self._bodiless = False
        self._expects = header(headers, "expect") == "100-continue"

    def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.DataReceived):
            self.credit(event.flow_controlled_length - len(event.data))
            if event.data:
                self._pieces.put_nowait(event.data)
        elif isinstance(event, events.StreamEnded):
            self._pieces.put_nowait(b"")
        elif isinstance(event, events.StreamReset):
            self.leave(EndFrame(kind="RST_STREAM", side="app", code=int(event.error_code)))

    def leave(self, frame: EndFrame | None) -> None:
        """The app has given this stream up."""
        self.left_with = frame
        self.drop()
        if self.task:
            self.task.cancel()

    async def _next_piece(self) -> bytes:
        if self._read_whole:
            return b""
        if self._expects:
            self._expects = False
            self.inform(Head(100, "", []))
        piece = await self._pieces.get()
        self._read_whole = not piece
        self.credit(len(piece))
        return piece

    def inform(self, head: Head) -> None:
        self.put(to_fields([(":status", str(head.status)), *head.headers]))

    def start(self, head: Head) -> None:
        headers = self._with_cors(head.headers)
        if header(headers, "transfer-encoding"):
            headers = without(headers, "content-length")
        self._bodiless = not has_body(self.method, head.status)
        self.put(to_fields([(":status", str(head.status)), *headers]))

    def send(self, *pieces: bytes) -> None:
        if not self._bodiless:
            for piece in pieces:
                self.put(piece)

    def end(self, trailers: Headers | None = None, frame: EndFrame | None = None) -> None:
        self.put_end(trailers)
        if frame and frame.kind == "GOAWAY":
            self.connection.go_away(frame)

    @property
    def is_sent_whole(self) -> bool:
        return self.closed_for_sending and self.flushed.is_set()

    @property
    def backlog_bytes(self) -> int:
        return self.queued_bytes

    async def drain(self) -> None:
        if self.queued_bytes > _DRAINED_BYTES:
            await self.flushed.wait()

    async def cut(self, reset: bool, pause_ms: float | None = None, frame: EndFrame | None = None) -> None:
        if frame and frame.kind == "RST_STREAM":
            await self._settle(pause_ms)
            self.drop(frame.code or NO_ERROR)
            return
        self.is_cut = True
        code = INTERNAL_ERROR
        if frame and frame.kind == "GOAWAY":
            self.refused = frame.refused
            await self._settle(pause_ms)
            self.connection.go_away(frame)
            code = _as_reset_code(frame)
        await self.flushed.wait()
        await asyncio.sleep(_TOGETHER_S)
        if not await self.connection.close_if_all_are_cut(reset, pause_ms):
            await self._settle(pause_ms)
            self.drop(code)

    async def _settle(self, pause_ms: float | None) -> None:
        await self.flushed.wait()
        await pause(pause_ms)


def _as_reset_code(goaway: EndFrame) -> int:
    """A reset with NO_ERROR would pass for a whole answer."""
    if goaway.refused:
        return REFUSED_STREAM
    return goaway.code or INTERNAL_ERROR


class Http2Server(Multiplexer):
    def __init__(self, handler: Callable[[Call], Awaitable[None]], origin: str) -> None:
        super().__init__("app")
        self.origin = origin
        self.on_close: list[Callable[[], None]] = []
        self.left_with: EndFrame | None = None  # the app's own GOAWAY
        self._handler = handler
        self._goaway: EndFrame | None = None  # ours, until it can be sent
        self._announced: tuple[EndFrame, int] | None = None  # the last that was sent, and the stream that it named

    @property
    def _calls(self) -> list[Http2Call]:
        return [stream for stream in self.streams.values() if isinstance(stream, Http2Call)]

    def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.RequestReceived):
            call = Http2Call(self, event)
            if self._announced is None:
                call.task = asyncio.create_task(self._serve(call))
            else:
                call.drop(REFUSED_STREAM)

    async def _serve(self, call: Http2Call) -> None:
        try:
            await self._handler(call)
            await call.flushed.wait()
        except Exception:
            logger.exception("ssetape: a request could not be handled")
            call.drop(INTERNAL_ERROR)
        if call.closed_for_sending:
            call.drop(NO_ERROR)  # if the app is still sending, this tells it that it has the whole answer
        else:
            call.drop(INTERNAL_ERROR)

    def go_away(self, frame: EndFrame) -> None:
        """Send a GOAWAY, behind the data of the streams that it cuts."""
        self._goaway = frame
        self.flush_soon()

    def flush(self) -> None:
        super().flush()
        if self._goaway and not any(call.is_cut and call.queued_bytes for call in self._calls):
            news = (self._goaway, self._last_stream())
            self._goaway = None
            if news != self._announced:
                self._announced = news
                self.send_goaway(*news)

    def _last_stream(self) -> int:
        """The app may send again whatever lies above this id, so all of that must have been refused."""
        last = self.h2.highest_inbound_stream_id
        if self._announced:
            _, last = self._announced  # a later GOAWAY may not raise it
        refused = {call.number for call in self._calls if call.refused}
        while last in refused:
            last = max(last - 2, 0)
        return last

    async def close_if_all_are_cut(self, reset: bool, pause_ms: float | None) -> bool:
        if not self._all_are_cut():
            return False
        for call in self._calls:
            await call.flushed.wait()
        self.flush()
        await delivered(self.transport, pause_ms)
        if not self._all_are_cut():
            return False
        if not self.over:
            self.over = True
            self._hang_up(reset)
        return True

    def _hang_up(self, reset: bool) -> None:
        if reset:
            send_reset(self.transport)
        elif self.transport.can_write_eof() and not self.transport.is_closing():
            # On a socket that is closed both ways, the app's next WINDOW_UPDATE would draw an RST.
            self.transport.write_eof()
        else:
            self.transport.close()

    def _all_are_cut(self) -> bool:
        return all(call.is_cut or call.is_sent_whole for call in self._calls)

    def on_goaway(self, frame: EndFrame, last_stream: int) -> None:
        self.left_with = frame

    def on_violation(self, what: str) -> None:
        logger.warning("ssetape: refused bad HTTP/2 (%s)", what)
        self.transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self.over = True
        for call in self._calls:
            call.leave(self.left_with)
        for callback in self.on_close:
            callback()
