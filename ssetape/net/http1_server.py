"""Serving HTTP/1: httptools parses each request, and its Call writes the response.

- One task answers a connection's requests, in order. It is cancelled when the app leaves.
- The connection is read on while a request is answered, or nobody would see the app leave. Only a backlog of what
  has been read pauses that.
- No error quotes the request, which may hold a key.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from ssetape.core.recording import Headers
from ssetape.net.call import logger
from ssetape.net.http1 import MAX_HEAD_BYTES, Flow, Http1Call, framing_header
from ssetape.net.sender import play
from ssetape.shaping.plan import refusal

_MOST_PIPELINED = 32
_LINGER_S = 10.0
_tasks: set[asyncio.Task[None]] = set()  # nothing else holds the task of a connection whose reading is paused


class Http1Server(asyncio.Protocol):
    def __init__(self, handler: Callable[[Http1Call], Awaitable[None]], origin: str) -> None:
        self._handler, self._origin = handler, origin
        self._parser: HttpRequestParser | None = HttpRequestParser(self)  # None while it must not be fed
        self._target = b""
        self._headers: Headers = []
        self._head_bytes = 0
        self._uploading: Http1Call | None = None  # the call whose body is coming
        self._waiting: deque[Http1Call] = deque()
        self._held: bytes | None = None  # what has come behind a request for another protocol
        self._fault: str | None = None  # what is wrong with the request that follows those that wait

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._flow = Flow(self._transport)
        self._task = asyncio.create_task(self._serve())
        _tasks.add(self._task)
        self._task.add_done_callback(_tasks.discard)

    def pause_writing(self) -> None:
        self._flow.writable.clear()

    def resume_writing(self) -> None:
        self._flow.writable.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._task.cancel()

    # Reading.

    def data_received(self, data: bytes) -> None:
        while data and self._parser:
            data = self._parse(self._parser, data)
        if self._held is not None:
            self._held += data
            self._flow.pause_if_over(len(self._held))
        if len(self._waiting) > _MOST_PIPELINED:
            self._flow.pause()
        self._flow.wake()

    def _parse(self, parser: HttpRequestParser, data: bytes) -> bytes:
        """Returns what the parser has left."""
        if not self._uploading:
            self._head_bytes += len(data)
        try:
            parser.feed_data(data)
        except HttpParserUpgrade as upgrade:
            self._meet_upgrade()
            return data[upgrade.args[0] :]
        except HttpParserError as error:
            self._refuse(str(error).lower())
        if self._head_bytes > MAX_HEAD_BYTES:
            self._refuse(f"the head is over {MAX_HEAD_BYTES >> 20} MiB")
        return b""

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name.decode("latin-1"), value.decode("latin-1").rstrip(" \t")))

    def on_headers_complete(self) -> None:
        parser = self._parser
        if parser and not self._uploading:
            method, target = parser.get_method().decode(), self._target.decode("latin-1")
            call = Http1Call(self._flow, self._origin, method, target, self._headers, parser.get_http_version())
            call.keep_alive &= parser.should_keep_alive()
            self._waiting.append(call)
            self._uploading = call
        self._target, self._headers, self._head_bytes = b"", [], 0

    def on_body(self, piece: bytes) -> None:
        assert self._uploading is not None
        self._uploading.add_piece(piece)

    def on_message_complete(self) -> None:
        assert self._parser is not None
        self._headers.clear()  # of trailers
        if not self._parser.should_upgrade():
            self._end_upload()

    def _end_upload(self) -> None:
        assert self._uploading is not None
        self._uploading.has_whole_body = True
        self._uploading = None

    def _meet_upgrade(self) -> None:
        """httptools skips the body of a request that offers any other protocol, as Java's clients offer h2c."""
        call = self._uploading
        assert call is not None
        if call.method == "CONNECT" or call.wants_websocket:
            self._end_upload()
            self._parser, self._held = None, b""
        else:
            self._parser = HttpRequestParser(self)
            self._parser.feed_data(b"POST / HTTP/1.1\r\n%b\r\n" % framing_header(call.length is None, call.length))

    def _refuse(self, fault: str) -> None:
        self._parser, self._head_bytes = None, 0
        if self._uploading in self._waiting:
            self._waiting.pop()
        elif self._uploading:  # its answer may have begun
            logger.warning("ssetape: refused bad HTTP (%s)", fault)
            self._transport.close()
            return
        self._fault = fault

    def hand_over(self, protocol: asyncio.Protocol) -> None:
        """From here on the call's handler must see for itself that the app has left."""
        self._transport.set_protocol(protocol)
        self._flow.resume()
        if held := self._held:
            protocol.data_received(held)

    # Answering.

    async def _serve(self) -> None:
        try:
            while call := await self._next_call():
                await self._answer(call)
                if not call.has_whole_body:
                    await self._linger(call)
                if not (call.keep_alive and call.has_whole_body):
                    return
            logger.warning("ssetape: refused bad HTTP (%s)", self._fault)
            await self._apologise(400, "bad_request", f"the request is not valid HTTP/1: {self._fault}")
        finally:
            self._parser = None  # it refers back here
            self._transport.close()

    async def _next_call(self) -> Http1Call | None:
        """None stands for a request that cannot be read."""
        if self._held is not None and not self._waiting:  # the other protocol was declined
            held, self._held, self._parser = self._held, None, HttpRequestParser(self)
            self.data_received(held)
        while not self._waiting:
            if self._fault:
                return None
            await self._flow.more()
        return self._waiting.popleft()

    async def _answer(self, call: Http1Call) -> None:
        try:
            await self._handler(call)
        except ConnectionError:
            call.keep_alive = False
        except Exception:
            logger.exception("ssetape: a request could not be handled")
            call.keep_alive = False
            if not call.is_answered:
                await self._apologise(500, "internal_error", "a fault in ssetape kept it from handling the request")

    async def _linger(self, call: Http1Call) -> None:
        """Wait for the rest of a request that was answered early. To close on it would reset the connection."""
        call.keep_alive &= not call.expects_continue  # such a body may never come
        if not call.keep_alive and self._transport.can_write_eof() and not self._transport.is_closing():
            self._transport.write_eof()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_S):
                await call.discard_body()

    async def _apologise(self, status: int, code: str, message: str) -> None:
        await play(Http1Call(self._flow, self._origin, "GET", "/", [], "1.1"), refusal(status, code, message))


def take_over(transport: asyncio.Transport, protocol: asyncio.Protocol) -> None:
    """Give the app's connection to another protocol. It is closed when the call's handler returns."""
    cast(Http1Server, transport.get_protocol()).hand_over(protocol)
