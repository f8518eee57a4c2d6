"""The relay over HTTP/1. An app that speaks it too gets the body with its framing untouched."""

import asyncio
from collections.abc import Callable
from time import perf_counter_ns

from httptools import HttpParserError, HttpResponseParser

from ssetape.core.recording import Connection, Head, Headers, header, without
from ssetape.net.http1 import LAST_CHUNK, encode_chunk, encode_head, framing_header
from ssetape.proxy.head import HeadReader, NotHttp, Response
from ssetape.proxy.links import Link
from ssetape.proxy.relay import CHECK_EVERY_BYTES, Outgoing, Outlet, Relay, Result
from ssetape.proxy.tee import Tap

# It is given the link, the response's head, and what came behind that.
Upgrade = Callable[[Link, Head, bytes], None]
_CLEAN = Result("clean")
_METHODS_WITH_BODY = ("POST", "PUT", "PATCH")


class Http1Relay(Relay, asyncio.Protocol):
    __slots__ = ("_complete", "_parser", "_tap", "_unchecked", "_wire", "on_body")  # what each arrival needs; see `Tap`

    def __init__(
        self,
        link: Link,
        give_back: Callable[[Link], None],
        tap: Tap,
        outlet: Outlet,
        timings: Connection,
        on_end: Callable[[], None],
    ) -> None:
        super().__init__(tap, outlet, timings, on_end)
        self.protocol = "HTTP/1.1"
        self.link = link
        self.surplus = False  # upstream sent more than its response
        self.on_upgrade: Upgrade | None = None
        self._give_back = give_back
        self._wire = outlet.wire
        self._parser: HttpResponseParser | None = None
        self._writable = asyncio.Event()
        self._writable.set()
        self._complete = self._keep_alive = self._all_written = self._chunked_upload = False
        link.transport.set_protocol(self)

    def begin(self, request: Outgoing, body: bytes | None) -> None:
        self._heads = HeadReader(request.method)
        self._chunked_upload = request.length is None
        headers = _from_http2(request) if request.protocol == "HTTP/2" else request.headers
        if request.protocol == "HTTP/1.0":
            self.protocol = request.protocol
        head = encode_head(f"{request.method} {request.target} {self.protocol}", headers)
        self._write(head + (body or b""))
        if body is not None:
            self.end_upload()
        if self.link.early:
            early, self.link.early = self.link.early, b""
            self.data_received(early)

    async def upload(self, piece: bytes) -> None:
        self._write(encode_chunk(piece) if self._chunked_upload else piece)
        await self._writable.wait()

    def end_upload(self) -> None:
        if self._chunked_upload:
            self._write(LAST_CHUNK)
        self._all_written = True
        if self._writable.is_set():
            self._uploaded()

    def _write(self, data: bytes) -> None:
        if not self.link.transport.is_closing():
            self.link.transport.write(data)

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()
        if self._all_written:
            self._uploaded()

    def data_received(self, data: bytes) -> None:
        tap = self._tap
        if tap.ended:
            return
        tap.now_us = (perf_counter_ns() - tap.started_ns) // 1000
        if self._parser is None:
            data = self._read_head(data)
            if self._parser is None or not data:
                return
        try:
            self._parser.feed_data(data)
        except HttpParserError as error:
            self._wire(data)
            self._broke_framing(error)
            return
        self._wire(data)
        self._unchecked += len(data)
        if self._complete:
            self._end(_CLEAN)
        elif self._unchecked > CHECK_EVERY_BYTES:
            self._check_backlog()

    def _broke_framing(self, error: HttpParserError) -> None:
        self._keep_alive, self.surplus = False, True
        if self._complete:
            self._end(_CLEAN)
        else:
            self._end(Result("close"), f"upstream broke HTTP framing ({error})")

    def _read_head(self, data: bytes) -> bytes:
        """Take the response's head, after any interim ones. Returns the start of the body."""
        try:
            while response := self._heads.take(data):
                if response.head.status >= 200 or response.head.status == 101:
                    return self._begin_body(response)
                self._outlet.interim(response.head)
                data = b""
        except NotHttp as error:
            self._end(Result("close"), f"upstream's answer is not HTTP/1 ({error})")
        return b""

    def _begin_body(self, response: Response) -> bytes:
        rest, self._heads.unread = self._heads.unread, b""
        self._keep_alive = response.keep_alive
        self._answered(response.head)
        if response.head.status == 101 and self.on_upgrade:
            # The exchange goes on, and its link and its tap pass to the socket.
            self.done.set_result(_CLEAN)
            self._outlet.upstream_ended(_CLEAN)
            self.on_upgrade(self.link, response.head, rest)
        elif response.length == 0:
            self._keep_alive &= not rest and response.head.status != 101
            self._end(_CLEAN)
        else:
            self._parser = self._body_parser(response)
        return rest

    def _body_parser(self, response: Response) -> HttpResponseParser:
        """The parser is told only how the body is framed, so it cannot read the real head another way."""
        parser = HttpResponseParser(self)
        parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_spaces_after_chunk_size=True, lenient_optional_cr_before_lf=True
        )
        parser.feed_data(b"HTTP/1.1 200 OK\r\n%b\r\n" % framing_header(response.chunked, response.length))
        return parser

    def on_message_begin(self) -> None:
        if self._complete:
            raise HttpParserError("a second response")

    def on_message_complete(self) -> None:
        self._complete = True

    def eof_received(self) -> None:
        self.connection_lost(self.link.pending_reset())

    def connection_lost(self, exc: Exception | None) -> None:
        self._keep_alive = False
        self._writable.set()
        ending, cause = self.link.how_it_ended(exc)
        if ending == "reset" or cause:
            self._end(Result(ending), cause)
        elif self._head is None and self.link.reused:
            self._end(Result("close"), "upstream closed a connection that was being reused (FIN)")
        elif self._head is None or not self._head.until_close:
            self._end(Result("close"))
        elif self.link.lacks_close_notify():
            self._end(Result("close"), "upstream closed the connection (FIN) with no TLS close_notify")
        else:
            self._end(_CLEAN)

    def _pause(self) -> None:
        self.link.tcp.pause_reading()

    def _resume(self) -> None:
        if not self.link.tcp.is_closing():
            self.link.tcp.resume_reading()

    def _release(self, result: Result) -> None:
        self._parser = None  # it refers back here
        if self._heads.unread:
            self._wire(self._heads.unread)
        if result.ending == "clean" and self._keep_alive and self._all_written:
            self._resume()
            self._give_back(self.link)
        else:
            self.link.tcp.abort()


def _from_http2(request: Outgoing) -> Headers:
    """HTTP/2 needs no header to frame a body, and may split a cookie (RFC 9113, section 8.2.3)."""
    headers = without(request.headers, "cookie", "te")
    if cookies := [value for name, value in request.headers if name == "cookie"]:
        headers.append(("cookie", "; ".join(cookies)))
    if request.length is None:
        headers.append(("transfer-encoding", "chunked"))
    elif request.method in _METHODS_WITH_BODY and header(headers, "content-length") is None:
        headers.append(("content-length", "0"))
    return headers
