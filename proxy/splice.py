"""Joins two connections byte for byte, for WebSockets and for tunnels that are not opened."""

import asyncio


class _Pipe(asyncio.Protocol):
    """Reads from one side and writes to the other."""

    def __init__(self, other: asyncio.Transport, closed: asyncio.Event) -> None:
        self._other, self._closed = other, closed

    def data_received(self, data: bytes) -> None:
        if not self._other.is_closing():
            self._other.write(data)

    def pause_writing(self) -> None:
        if not self._other.is_closing():
            self._other.pause_reading()

    def resume_writing(self) -> None:
        if not self._other.is_closing():
            self._other.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set()


async def splice(app: asyncio.Transport, upstream: asyncio.Transport, early: bytes) -> None:
    """Run until either side closes. `early` is what upstream has sent already."""
    closed, server_protocol = asyncio.Event(), app.get_protocol()
    try:
        if not (app.is_closing() or upstream.is_closing()):
            app.set_protocol(_Pipe(upstream, closed))
            upstream.set_protocol(_Pipe(app, closed))
            app.write(early)
            await closed.wait()
    finally:
        upstream.close()
        app.close()
        # aiohttp still counts the connection as its own.
        asyncio.get_running_loop().call_soon(server_protocol.connection_lost, None)
