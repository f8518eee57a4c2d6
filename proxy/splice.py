"""Joins two connections byte for byte, for tunnels that are not opened."""

import asyncio

from ssetape.net.http1_server import take_over


class _Pipe(asyncio.Protocol):
    """Reads from one side and writes to the other."""

    def __init__(self, other: asyncio.Transport, closed: asyncio.Event, one_has_ended: asyncio.Event) -> None:
        self._other, self._closed, self._one_has_ended = other, closed, one_has_ended

    def data_received(self, data: bytes) -> None:
        if not self._other.is_closing():
            self._other.write(data)

    def eof_received(self) -> bool:
        """The first side to stop sending may still wait for an answer. Returns whether it stays open."""
        if self._one_has_ended.is_set() or self._other.is_closing() or not self._other.can_write_eof():
            return False
        self._one_has_ended.set()
        self._other.write_eof()
        return True

    def pause_writing(self) -> None:
        if not self._other.is_closing():
            self._other.pause_reading()

    def resume_writing(self) -> None:
        if not self._other.is_closing():
            self._other.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set()


async def splice(app: asyncio.Transport, upstream: asyncio.Transport, early: bytes) -> None:
    """Run until both sides have ended, or either is lost. `early` is what upstream has sent already."""
    closed, one_has_ended = asyncio.Event(), asyncio.Event()
    take_over(app, _Pipe(upstream, closed, one_has_ended))
    try:
        if not (app.is_closing() or upstream.is_closing()):
            upstream.set_protocol(_Pipe(app, closed, one_has_ended))
            app.write(early)
            await closed.wait()
    finally:
        upstream.close()
        app.close()
