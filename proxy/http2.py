"""The relay over HTTP/2.

Each of the app's connections has connections of its own to upstream, as it would have had without the proxy.
So a GOAWAY or a dead connection touches just the streams that it would have touched.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from time import perf_counter_ns

from h2 import events
from msgspec.structs import replace

from ssetape.core.codes import CANCEL, NO_ERROR
from ssetape.core.recording import Connection, EndFrame, Head, Headers, has_body, header, without
from ssetape.net.http2 import Http2Server
from ssetape.net.streams import Multiplexer, Stream, from_fields, to_fields
from ssetape.proxy.links import Link
from ssetape.proxy.pool import Pool, Unreachable, timed
from ssetape.proxy.relay import CHECK_EVERY_BYTES, Outgoing, Outlet, Relay, Result
from ssetape.proxy.routes import Upstream
from ssetape.proxy.tee import Tap

_SETTINGS_FRAME = 4


class Http2Relay(Relay, Stream):
    protocol = "HTTP/2"
    connection: "Http2Client"

    def __init__(
        self, client: "Http2Client", tap: Tap, outlet: Outlet, timings: Connection, on_end: Callable[[], None]
    ) -> None:
        Relay.__init__(self, tap, outlet, timings, on_end)
        Stream.__init__(self, client, client.h2.get_next_available_stream_id())
        self._withheld_bytes = 0
        self._trailers: Headers | None = None

    def begin(self, request: Outgoing, body: bytes | None) -> None:
        self._method = request.method
        pseudo = [
            (":method", request.method),
            (":scheme", "https" if self.connection.link.tls else "http"),
            (":authority", header(request.headers, "host") or ""),
            (":path", request.target),
        ]
        self.put(to_fields(pseudo + without(request.headers, "host")))
        if body:
            self.put(body)
        if body is not None:
            self.end_upload()
        self.pump()  # h2 takes the stream's id only when its headers go

    async def upload(self, piece: bytes) -> None:
        self.put(piece)
        await self.flushed.wait()

    def end_upload(self) -> None:
        self.put_end()

    def pump(self) -> bool:
        all_sent = super().pump()
        if all_sent and self.closed_for_sending:
            self._uploaded()
        return all_sent

    def on_event(self, event: events.Event) -> None:
        if not self._note_arrival():
            return
        if isinstance(event, events.DataReceived):
            self._withheld_bytes += event.flow_controlled_length - len(event.data)
            self.on_plain_data(event.data)
        elif isinstance(event, events.ResponseReceived | events.InformationalResponseReceived):
            self._take_head(event)
        elif isinstance(event, events.TrailersReceived):
            self._trailers = from_fields(event.headers)[1]
        elif isinstance(event, events.StreamEnded):
            self._end(Result("clean", self.connection.goaway, self._trailers))
        elif isinstance(event, events.StreamReset):
            self._end(Result("reset", EndFrame(kind="RST_STREAM", side="upstream", code=int(event.error_code))))

    def _note_arrival(self) -> bool:
        """Returns whether the exchange still takes any."""
        tap = self._tap
        tap.now_us = (self.connection.arrived_ns - tap.started_ns) // 1000
        return not tap.ended

    def on_plain_data(self, data: bytes) -> None:
        if data and self._note_arrival():
            self.on_body(data)
        self._withheld_bytes += len(data)
        if self._withheld_bytes >= CHECK_EVERY_BYTES and not self._paused:
            self._check_backlog()

    def _take_head(self, event: events.ResponseReceived | events.InformationalResponseReceived) -> None:
        pseudo, headers = from_fields(event.headers)
        status = pseudo.get(":status", "")
        if not (len(status) == 3 and status.isdecimal()):
            self.fail(Result("close"), "upstream's answer has no status")
        elif isinstance(event, events.ResponseReceived):
            self.takes_plain_data = has_body(self._method, int(status)) and not header(headers, "content-length")
            self._answered(Head(int(status), "", headers))
        else:
            self._outlet.interim(Head(int(status), "", headers))

    def fail(self, result: Result, cause: str | None = None) -> None:
        self._end(result, cause)

    def _pause(self) -> None:
        """Upstream stops by itself, when the stream's window is used up."""

    def _resume(self) -> None:
        self.credit(self._withheld_bytes)
        self._withheld_bytes = 0

    def _release(self, result: Result) -> None:
        frame = result.frame
        if frame and frame.side == "app" and frame.kind == "RST_STREAM":
            self.drop(frame.code)
        else:
            self.drop(CANCEL)
        self.connection.close_if_spent()


class Http2Client(Multiplexer):
    def __init__(self, link: Link, app: Http2Server) -> None:
        super().__init__("upstream")
        self.link = link
        self.arrived_ns = 0  # when the bytes being read came
        self.goaway: EndFrame | None = None
        self.greeted: asyncio.Future[bool] = self._loop.create_future()  # whether upstream speaks HTTP/2
        self._app = app
        self._first_bytes = b""

    @property
    def has_room(self) -> bool:
        if self.over or self.goaway or not self.greeted.done():
            return False
        return len(self.streams) < self.h2.remote_settings.max_concurrent_streams

    @property
    def _relays(self) -> list[Http2Relay]:
        return [stream for stream in self.streams.values() if isinstance(stream, Http2Relay)]

    def data_received(self, data: bytes) -> None:
        self.arrived_ns = perf_counter_ns()
        if not self.greeted.done():
            # A server's first frame is SETTINGS, and the fourth byte of a frame is its type.
            self._first_bytes += data[:4]
            if self._first_bytes[3:4] not in (b"", bytes([_SETTINGS_FRAME])):
                self._die(Result("close"))
        self._app.expect_flush()
        try:
            super().data_received(data)
        finally:
            self._app.flush()

    def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.RemoteSettingsChanged) and not self.greeted.done():
            self.greeted.set_result(True)

    def on_goaway(self, frame: EndFrame, last_stream: int) -> None:
        self.goaway = frame
        refused = [relay for relay in self._relays if relay.number > last_stream]
        for relay in refused:
            relay.fail(Result("close", replace(frame, refused=True)))
        # Any other GOAWAY reaches the app with a stream's ending, behind that stream's data.
        if not refused and (frame.code == NO_ERROR or not self.streams):
            self._app.go_away(frame)
        self.close_if_spent()

    def on_violation(self, what: str) -> None:
        self._die(Result("close"), f"upstream broke HTTP/2 ({what})")

    def eof_received(self) -> None:
        self.connection_lost(self.link.pending_reset())

    def connection_lost(self, exc: Exception | None) -> None:
        ending, cause = self.link.how_it_ended(exc)
        self._die(Result(ending, self.goaway), cause)

    def _die(self, result: Result, cause: str | None = None) -> None:
        self.over = True
        if not self.greeted.done():
            self.greeted.set_result(False)
        for relay in self._relays:
            relay.fail(result, cause)
        self.link.tcp.close()

    def close_if_spent(self) -> None:
        """Close once the last stream has ended, if no other will come."""
        if self.streams or self.over or not (self.goaway or self._app.over):
            return
        self.flush()
        self.send_goaway(self._app.left_with or EndFrame(kind="GOAWAY", side="app", code=NO_ERROR), 0)
        self.over = True
        self.link.tcp.close()


class _Clients:
    """The connections to one upstream that serve one of the app's. They are made one at a time."""

    def __init__(self) -> None:
        self.open: list[Http2Client] = []
        self.lock = asyncio.Lock()
        self.failures = 0
        self.last_failure = ""


class Http2Pool:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._clients: dict[Http2Server, defaultdict[str, _Clients]] = {}
        self._only_http1: set[str] = set()

    async def find(self, app: Http2Server, upstream: Upstream, timings: Connection) -> Http2Client | Link | None:
        """A connection with room for a stream. If upstream has no HTTP/2, a new link for HTTP/1, or None."""
        if app not in self._clients:
            self._clients[app] = defaultdict(_Clients)
            app.on_close.append(lambda: self._forget(app))
        clients = self._clients[app][upstream.origin]
        if client := self._with_room(clients, timings):
            return client
        failures = clients.failures
        async with clients.lock:
            if upstream.origin in self._only_http1:
                return None
            if client := self._with_room(clients, timings):
                return client
            if clients.failures > failures:  # the attempt that this call waited for was its own too
                raise Unreachable(clients.last_failure)
            try:
                return await self._connect(app, upstream, clients, timings)
            except Unreachable as error:
                clients.failures += 1
                clients.last_failure = str(error)
                raise

    def _with_room(self, clients: _Clients, timings: Connection) -> Http2Client | None:
        clients.open = [client for client in clients.open if not client.over]
        found = next((client for client in clients.open if client.has_room), None)
        timings.reused = found is not None
        return found

    async def _connect(
        self, app: Http2Server, upstream: Upstream, clients: _Clients, timings: Connection
    ) -> Http2Client | Link | None:
        link, early = await self._pool.connect(upstream, timings=timings, offer_http2=True)
        if link.tls and link.tls.selected_alpn_protocol() != "h2":
            self._only_http1.add(upstream.origin)
            return link
        client = Http2Client(link, app)
        clients.open.append(client)
        link.transport.set_protocol(client)
        client.connection_made(link.transport)
        client.data_received(early)
        with timed(timings, "connect_ms"):
            speaks_http2 = await asyncio.shield(client.greeted)
        if speaks_http2 and client.has_room:
            return client
        if speaks_http2 or link.tls:
            link.tcp.close()
            raise Unreachable("it agreed to HTTP/2, but took no request")
        # With no TLS there is no asking. An HTTP/1 server refuses the preface, and has seen no request.
        self._only_http1.add(upstream.origin)
        return None

    def _forget(self, app: Http2Server) -> None:
        for clients in self._clients.pop(app, {}).values():
            for client in clients.open:
                client.close_if_spent()

    def close(self) -> None:
        for by_origin in self._clients.values():
            for clients in by_origin.values():
                for client in clients.open:
                    client.link.tcp.abort()
