"""Relays a WebSocket, once its handshake has succeeded.

Frames pass both ways as they came, fragments and compression included, and are read on the side. So nothing that
goes wrong in the reading can change what the app or upstream gets. Only under live faults does the app get
upstream's messages written anew, from `socket_faults`.

A side that does not read holds the other back. The first close frame, FIN or RST is the socket's ending.
"""

import asyncio
from collections.abc import Callable
from time import perf_counter_ns

from ssetape.core.codes import is_normal_close
from ssetape.core.recording import EndFrame, Head
from ssetape.dialects.talks import Talk
from ssetape.framing import websocket
from ssetape.net.call import Call
from ssetape.net.http1_server import take_over
from ssetape.net.messages import Incoming, MessageReader, Unreadable
from ssetape.net.websocket import Mouth
from ssetape.proxy.links import Link
from ssetape.proxy.relay import STOPPED_READING, Result
from ssetape.proxy.socket_faults import Meddler
from ssetape.proxy.tee import Tap
from ssetape.proxy.transcript import Sink, Transcript


def _teed(tap: Tap, body: bytes | None, lane: str) -> Sink:
    """The sink of a recording whose frames the app has been sent already."""
    return Sink(tap.add, lambda result: None)


class SocketRelay:
    def __init__(
        self, call: Call, tap: Tap, talk: Talk, mouth: Mouth, open_turn: Callable[[], Tap], meddler: Meddler | None
    ) -> None:
        self.mouth = mouth
        self._call, self._tap, self._talk, self._open_turn, self._meddler = call, tap, talk, open_turn, meddler
        self._link: Link | None = None
        self._ending: asyncio.Future[Result] = asyncio.get_running_loop().create_future()  # of either connection
        self._app_has_gone = asyncio.Event()
        self._is_readable = True

    def begin(self, link: Link, head: Head, early: bytes) -> None:
        """Take both connections over. It must be called from the read callback that got the head."""
        self._link = link
        self._call.keep_alive = False
        self._from_upstream = MessageReader("upstream", head.headers)
        self._from_app = MessageReader("app", head.headers)
        make_sink = self._meddler.sink if self._meddler else _teed
        self._transcript = Transcript(self._tap, head, self._talk, self._open_turn, make_sink)
        link.transport.set_protocol(_UpstreamSide(self, link))
        take_over(self._call.transport, _AppSide(self, link))
        self.upstream_sent(early)

    async def run(self) -> None:
        """Return when the socket is over, or at once if the handshake failed."""
        if self._link is None:
            return
        result = await self._ending
        if result.ending == "client":
            return
        if self._meddler:
            await self._meddler.finish(unless=self._app_has_gone)
        else:
            await self.mouth.cut(result.ending == "reset", None)

    def close(self) -> None:
        if self._link:
            self.connection_ended(Result("client"))
            if self._meddler:
                self._meddler.cancel()
            self._link.transport.close()
            self._call.transport.close()

    def upstream_sent(self, data: bytes) -> None:
        now_ns = perf_counter_ns()
        if not (self._meddler or self.mouth.transport.is_closing()):
            self.mouth.transport.write(data)
        self._read(self._from_upstream, data, self._hear, now_ns)

    def app_sent(self, data: bytes) -> None:
        now_ns = perf_counter_ns()
        if self._link and not self._link.transport.is_closing():
            self._link.transport.write(data)
        self._read(self._from_app, data, self._overhear, now_ns)

    def _hear(self, message: Incoming, now_ns: int) -> None:
        if message.opcode != websocket.PONG:
            self._transcript.from_upstream(message, now_ns)
        elif self._meddler:
            self.mouth.write(self, websocket.encode(message.opcode, message.data))

    def _overhear(self, message: Incoming, now_ns: int) -> None:
        if message.opcode in (websocket.TEXT, websocket.BINARY):
            self._transcript.from_app(message, now_ns)

    def _read(self, reader: MessageReader, data: bytes, take: Callable[[Incoming, int], None], now_ns: int) -> None:
        if self._transcript.ended or not self._is_readable:
            return
        try:
            for item in reader.feed(data):
                if isinstance(item, EndFrame):
                    self._end(_closed_by(item))
                else:
                    take(item, now_ns)
        except Unreadable as error:
            self._give_up(f"the socket's frames could not be read further ({error})")
        except Exception as error:
            self._give_up(f"a fault in ssetape kept it from reading further ({type(error).__name__})")

    def _give_up(self, problem: str) -> None:
        self._is_readable = False
        self._transcript.give_up(problem)
        if self._meddler:  # and so nothing more can be passed on
            self.connection_ended(Result("close"))

    def _end(self, result: Result, cause: str | None = None) -> None:
        if self._transcript.ended:
            return
        if unfinished := self._from_upstream.take_unfinished():
            self._transcript.from_upstream(unfinished, perf_counter_ns(), finished=False)
        self._transcript.end(result, cause)

    def connection_ended(self, result: Result, cause: str | None = None) -> None:
        self._end(result, cause)
        if result.ending == "client":
            self._app_has_gone.set()
        if not self._ending.done():
            self._ending.set_result(result)


def _closed_by(frame: EndFrame) -> Result:
    if frame.side == "app":
        return Result("client", frame)
    if is_normal_close(frame):
        return Result("clean", frame)
    return Result("close", frame)


class _AppSide(asyncio.Protocol):
    def __init__(self, relay: SocketRelay, link: Link) -> None:
        self._relay, self._link = relay, link

    def data_received(self, data: bytes) -> None:
        self._relay.app_sent(data)

    def pause_writing(self) -> None:
        self._relay.mouth.writable.clear()
        if not self._link.tcp.is_closing():
            self._link.tcp.pause_reading()

    def resume_writing(self) -> None:
        self._relay.mouth.writable.set()
        if not self._link.tcp.is_closing():
            self._link.tcp.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        cause = None
        if not self._relay.mouth.writable.is_set():  # so the silence before this was not upstream's
            cause = STOPPED_READING
        self._relay.connection_ended(Result("client"), cause)


class _UpstreamSide(asyncio.Protocol):
    def __init__(self, relay: SocketRelay, link: Link) -> None:
        self._relay, self._link, self._app = relay, link, relay.mouth.transport

    def data_received(self, data: bytes) -> None:
        self._relay.upstream_sent(data)

    def pause_writing(self) -> None:
        if not self._app.is_closing():
            self._app.pause_reading()

    def resume_writing(self) -> None:
        if not self._app.is_closing():
            self._app.resume_reading()

    def eof_received(self) -> None:
        self.connection_lost(self._link.pending_reset())

    def connection_lost(self, exc: Exception | None) -> None:
        ending, cause = self._link.how_it_ended(exc)
        self._relay.connection_ended(Result(ending), cause)
