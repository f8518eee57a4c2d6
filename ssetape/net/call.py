"""One request, and the way to answer it, in whichever protocol it came.

A response is `start`, any number of `send`, and then `end` or `cut`. None of them raises if the app has gone:
the call's handler is cancelled instead.
"""

import asyncio
import logging
from collections.abc import AsyncIterator

from ssetape.core.fingerprint import Upload
from ssetape.core.recording import EndFrame, Head, Headers, Protocol, header
from ssetape.system.sockets import reset_on_close, unacknowledged

# Some clients report an RST as a FIN, or drop the data, if the two come together.
RESET_PAUSE_MS = 50.0
_POLL_S = 0.002
logger = logging.getLogger("ssetape.http")


class Call:
    protocol: Protocol

    def __init__(self, transport: asyncio.Transport, origin: str, method: str, target: str, headers: Headers) -> None:
        self.transport = transport
        self.origin = origin  # "https://host" inside an intercepted connection, and else empty
        self.method, self.target, self.headers = method, target, headers
        self.length: int | None = None  # of the request's body, where that is known beforehand
        self.keep_alive = True
        self.wants_websocket = False
        self.cors: Headers | None = None  # where set, these replace the response's own CORS headers
        self.left_with: EndFrame | None = None  # the frame by which the app gave the call up
        self.upload = Upload()
        self._kept: list[bytes] = []

    def header(self, name: str) -> str | None:
        return header(self.headers, name)

    @property
    def is_grpc(self) -> bool:
        if self.protocol != "HTTP/2":
            return False
        media_type = (self.header("content-type") or "").lower()
        return media_type.startswith("application/grpc") and not media_type.startswith("application/grpc-web")

    async def read(self, keep: bool = False) -> None:
        """Read the request's body into `upload`. With `keep`, `whole` or `pieces` gives it later."""
        while piece := await self._next_piece():
            self.upload.add(piece)
            if keep:
                self._kept.append(piece)

    def whole(self) -> bytes:
        """The body that `read` has kept, which is then let go."""
        kept, self._kept = self._kept, []
        return b"".join(kept)

    async def pieces(self) -> AsyncIterator[bytes]:
        """The request's body as it comes, after any that `read` has kept."""
        if self._kept:
            yield self.whole()
        while piece := await self._next_piece():
            self.upload.add(piece)
            yield piece

    async def _next_piece(self) -> bytes:
        """More of the request's body, or nothing at its end."""
        raise NotImplementedError

    def inform(self, head: Head) -> None:
        """Send an interim response, such as 103."""
        raise NotImplementedError

    def start(self, head: Head) -> None:
        """Send the head, with its framing headers made to fit this protocol."""
        raise NotImplementedError

    def send(self, *pieces: bytes) -> None:
        """Send more of the body, each piece as a chunk or a frame of its own."""
        raise NotImplementedError

    def end(self, trailers: Headers | None = None, frame: EndFrame | None = None) -> None:
        """End the response cleanly. A `frame` follows it, in a protocol that has such frames."""
        raise NotImplementedError

    async def cut(self, reset: bool, pause_ms: float | None = None, frame: EndFrame | None = None) -> None:
        """End it badly, once the app has every byte: by `frame` if the protocol has it, and else by RST or FIN."""
        raise NotImplementedError

    @property
    def backlog_bytes(self) -> int:
        """How much has been sent that the app has yet to make room for."""
        raise NotImplementedError

    async def drain(self) -> None:
        """Wait until the backlog is small."""
        raise NotImplementedError

    def _with_cors(self, headers: Headers) -> Headers:
        if self.cors is None:
            return headers
        return [pair for pair in headers if not pair[0].lower().startswith("access-control-")] + self.cors


async def delivered(transport: asyncio.Transport, pause_ms: float | None) -> None:
    """Wait until the peer has every byte, which an abrupt end would discard, and then for the pause."""
    while not transport.is_closing() and _unsent(transport):
        await asyncio.sleep(_POLL_S)
    await pause(pause_ms)


async def pause(pause_ms: float | None) -> None:
    """Keep a bad ending apart from the data before it. None is the usual pause."""
    if pause_ms is None:
        pause_ms = RESET_PAUSE_MS
    await asyncio.sleep(pause_ms / 1000)


def _unsent(transport: asyncio.Transport) -> int:
    return transport.get_write_buffer_size() or unacknowledged(transport.get_extra_info("socket"))


def send_reset(transport: asyncio.Transport) -> None:
    if not transport.is_closing():
        reset_on_close(transport.get_extra_info("socket"))
        transport.abort()
