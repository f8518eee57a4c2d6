"""A call over HTTP/1. Its response goes straight to the transport: headers stay exact, and a body can end badly."""

import asyncio
from http import HTTPStatus

from ssetape.core.recording import EndFrame, Head, Headers, has_body, header, without
from ssetape.net.call import Call, delivered, pause, send_reset

LAST_CHUNK = b"0\r\n\r\n"
MAX_HEAD_BYTES = 1 << 20
_MOST_UNREAD_BYTES = 1 << 19
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


def encode_head(first_line: str, headers: Headers) -> bytes:
    lines = [first_line, *[f"{name}: {value}" for name, value in headers], "", ""]
    text = "\r\n".join(lines)
    # A header from a file may hold a line break, which must not become a header of its own.
    if not text.count("\n") == text.count("\r") == len(lines) - 1:
        text = "\r\n".join(line.replace("\r", " ").replace("\n", " ") for line in lines)
    return text.encode("latin-1", "replace")


def encode_chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def framing_header(chunked: bool, length: int | None) -> bytes:
    """The one header that tells a parser where a body ends."""
    if chunked:
        return b"transfer-encoding: chunked\r\n"
    if length:
        return b"content-length: %d\r\n" % length
    return b""


class Flow:
    """A connection's flow control, both ways."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.writable = asyncio.Event()
        self.writable.set()
        self._loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = None
        self._is_paused = False

    def pause_if_over(self, unread_bytes: int) -> None:
        if unread_bytes > _MOST_UNREAD_BYTES:
            self.pause()

    def pause(self) -> None:
        if not (self._is_paused or self.transport.is_closing()):
            self._is_paused = True
            self.transport.pause_reading()

    def resume(self) -> None:
        if self._is_paused and not self.transport.is_closing():
            self._is_paused = False
            self.transport.resume_reading()

    def more(self) -> "asyncio.Future[None]":
        """Done when more has been read. Only one may wait at a time."""
        waiter = self._waiter = self._loop.create_future()
        self.resume()
        return waiter

    def wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


class Http1Call(Call):
    __slots__ = ("transport",)  # which is all that `write` needs

    def __init__(self, flow: Flow, origin: str, method: str, target: str, headers: Headers, version: str) -> None:
        super().__init__(flow.transport, origin, method, target, headers)
        self.protocol = "HTTP/1.0" if version < "1.1" else "HTTP/1.1"
        self.keep_alive = self.protocol == "HTTP/1.1"
        stated = {name.lower(): value for name, value in headers}
        if "transfer-encoding" not in stated:
            self.length = int(stated.get("content-length", 0))
        self.wants_websocket = stated.get("upgrade", "").lower() == "websocket"
        self.expects_continue = stated.get("expect", "").lower() == "100-continue"
        self.has_whole_body = self.is_answered = False
        self._flow = flow
        self._unread: list[bytes] = []
        self._unread_bytes = 0
        self._bodiless = self._chunked = self._until_close = False

    def add_piece(self, piece: bytes) -> None:
        self._unread.append(piece)
        self._unread_bytes += len(piece)
        self._flow.pause_if_over(self._unread_bytes)

    async def _next_piece(self) -> bytes:
        if self.expects_continue:
            self.expects_continue = False
            self.inform(Head(100, "", []))
        while not (self._unread or self.has_whole_body):
            await self._flow.more()
        if self._unread_bytes > _MOST_UNREAD_BYTES:
            self._flow.resume()
        unread, self._unread, self._unread_bytes = self._unread, [], 0
        return b"".join(unread)

    async def discard_body(self) -> None:
        self.expects_continue = False
        while await self._next_piece():
            pass

    def write(self, data: bytes) -> None:
        """Send bytes that have their framing already."""
        try:
            self.transport.write(data)
        except RuntimeError:  # the client has gone, and the handler is about to be cancelled
            self.keep_alive = False

    def write_head(self, head: Head) -> None:
        """Send a head whose framing headers are to stay as they are."""
        self.is_answered = head.status >= 200 or head.status == 101
        headers = self._with_cors(head.headers)
        if head.until_close:
            # Only here: with this header, Node takes a chunked body that is cut off for a whole one.
            headers = [*headers, ("Connection", "close")]
            self.keep_alive, self._until_close = False, True
        self.write(encode_head(f"HTTP/1.1 {head.status} {head.reason or _PHRASES.get(head.status, '')}", headers))

    def inform(self, head: Head) -> None:
        self.write_head(head)

    def start(self, head: Head) -> None:
        headers, until_close = head.headers, False
        coding, length = header(headers, "transfer-encoding"), header(headers, "content-length")
        if not has_body(self.method, head.status):
            self._bodiless = True
        elif length is not None and not coding:
            pass
        elif head.until_close or self.protocol == "HTTP/1.0":
            headers, until_close = without(headers, "transfer-encoding", "content-length"), True
        else:
            self._chunked = True
            if coding != "chunked" or length:
                headers = [*without(headers, "transfer-encoding", "content-length"), ("Transfer-Encoding", "chunked")]
        self.write_head(Head(head.status, head.reason, headers, until_close))

    def send(self, *pieces: bytes) -> None:
        if self._chunked:
            self.write(b"".join(map(encode_chunk, pieces)))
        elif not self._bodiless:
            self.write(b"".join(pieces))

    def end(self, trailers: Headers | None = None, frame: EndFrame | None = None) -> None:
        if self._chunked:
            self.write(LAST_CHUNK)

    async def cut(self, reset: bool, pause_ms: float | None = None, frame: EndFrame | None = None) -> None:
        self.keep_alive = False  # so the connection closes when the handler returns
        if reset:
            await delivered(self.transport, pause_ms)
            send_reset(self.transport)
        elif self._until_close and self.origin:
            # Inside TLS, only the lack of a close_notify tells such a body that is cut from a whole one.
            await delivered(self.transport, pause_ms or 0)
            self.transport.abort()
        else:
            await pause(pause_ms or 0)

    @property
    def backlog_bytes(self) -> int:
        return self.transport.get_write_buffer_size()

    async def drain(self) -> None:
        await self._flow.writable.wait()
