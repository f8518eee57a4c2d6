"""The server under the proxy and the replayer: it checks who is asking, then hands over a Call.

A connection's first bytes say whether it speaks HTTP/1 or HTTP/2, on the plain port and inside TLS alike.
"""

import asyncio
import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property, partial
from typing import cast
from weakref import WeakSet

from ssetape.core.recording import Head, Headers
from ssetape.core.words import clip
from ssetape.net.accept import Acceptor, opens_with_tls
from ssetape.net.call import Call
from ssetape.net.http1_server import Http1Server
from ssetape.net.listen import is_loopback
from ssetape.net.sender import play
from ssetape.shaping.plan import Plan, refusal

Handler = Callable[[Call], Awaitable[None]]
Protocols = Callable[[], asyncio.Protocol]
_HTTP2_START = b"PRI * HTTP/2"


class _Greeter(asyncio.Protocol):
    """Holds a new connection until its protocol is known. Calls `unused` if it ends before that."""

    def __init__(self, http1: Protocols, http2: Protocols, unused: Callable[[], None] | None) -> None:
        self._http1, self._http2, self._unused = http1, http2, unused
        self._received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        if self._received.startswith(_HTTP2_START):
            protocol = self._http2()
        elif not _HTTP2_START.startswith(self._received):
            protocol = self._http1()
        else:
            return
        self._transport.set_protocol(protocol)
        protocol.connection_made(self._transport)
        protocol.data_received(self._received)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._unused:
            self._unused()


def _is_for_https_proxy(call: Call) -> bool:
    """Most clients ask for a tunnel. Some, such as older axios, send the whole URL and leave TLS to the proxy."""
    return not call.origin and (call.method == "CONNECT" or call.target.startswith("https://"))


class Server:
    def __init__(self, listener: socket.socket, handler: Handler, cors: Sequence[str] = ()) -> None:
        self.as_proxy: Handler | None = None  # takes what clients send to their HTTPS_PROXY
        self.tls_for: Callable[[str], ssl.SSLContext] | None = None  # gives a context that clients trust for a host
        self.handler = handler
        self.has_proxied = False
        self._listener = listener
        self._adopted: WeakSet[asyncio.Transport] = WeakSet()
        self._cors = [origin.rstrip("/") for origin in cors]
        # Beyond loopback the server has names that it cannot know, such as a container's.
        self._any_host = not is_loopback(listener.getsockname()[0])

    def start(self, log: Callable[[str], None]) -> Acceptor:
        return Acceptor(self._listener, self.adopt, log)

    async def adopt(self, connection: socket.socket) -> None:
        """Serve a connection that was meant for this server itself.

        Some SDKs turn any base URL into `wss://`, so the plain port takes TLS too, where a client can trust it.
        """
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Windows' loop does not
            context = None
            if self.tls_for and await opens_with_tls(connection):
                context = self.tls_for(connection.getsockname()[0])
            loop = asyncio.get_running_loop()
            transport, _ = await loop.connect_accepted_socket(self._own_protocols, connection, ssl=context)
            self._adopted.add(transport)
        except OSError:  # the client has left already
            connection.close()
        except asyncio.CancelledError:
            connection.close()
            raise

    async def hang_up(self) -> None:
        """Close every connection that was meant for this server itself, and go on listening."""
        for transport in list(self._adopted):
            transport.abort()
        await asyncio.sleep(0)  # the sockets are closed on the loop's next turn

    @cached_property
    def _own_protocols(self) -> Protocols:
        return self.protocols()

    def protocols(self, origin: str = "", unused: Callable[[], None] | None = None) -> Protocols:
        """A protocol factory, for plain connections or for those that were meant for `origin`."""
        http1 = partial(Http1Server, self._serve_http1, origin)
        return partial(_Greeter, http1, partial(self._http2, origin), unused)

    def _http2(self, origin: str) -> asyncio.Protocol:
        from ssetape.net.http2 import Http2Server  # most runs never need h2, which is slow to import

        return Http2Server(self.serve, origin)

    def _serve_http1(self, call: Call) -> Awaitable[None]:
        if self.as_proxy and _is_for_https_proxy(call):
            self.has_proxied = True
            return self.as_proxy(call)
        return self.serve(call)

    async def serve(self, call: Call) -> None:
        if answer := self._screen(call):
            await play(call, answer)
        else:
            await self.handler(call)

    def _screen(self, call: Call) -> Plan | None:
        """The answer to a request that must not reach the handler."""
        if call.method == "CONNECT" or not (call.target.startswith("/") or call.target == "*"):
            call.keep_alive = False
            return refusal(405, "not_a_proxy", "use this as a base URL, or as HTTPS_PROXY after adding --https")
        host = call.header("host")
        if host and not (call.origin or self._any_host or is_loopback(host)):
            return refusal(403, "foreign_host", f"the Host {clip(host, 80)!r} is not this machine; see --host")
        page = call.header("origin") if self._cors else None
        if page and (page in self._cors or "*" in self._cors):
            call.cors = self._cors_headers(page)
            if call.method == "OPTIONS" and (method := call.header("access-control-request-method")):
                call.cors.append(("access-control-allow-methods", method))
                call.cors.append(("access-control-allow-headers", call.header("access-control-request-headers") or "*"))
                return Plan(Head(204, "", []))
        return None

    def _cors_headers(self, page: str) -> Headers:
        headers = [("access-control-allow-origin", page), ("access-control-expose-headers", "*"), ("vary", "origin")]
        if page in self._cors:
            headers.append(("access-control-allow-credentials", "true"))
        return headers
