"""Connections to upstreams: making them, directly or through the user's own proxy, and reusing them."""

import asyncio
import os
import socket
import ssl
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from time import perf_counter
from typing import cast

from ssetape.core.errors import TapeError
from ssetape.core.recording import Connection
from ssetape.net.http1 import encode_head
from ssetape.net.listen import is_loopback
from ssetape.proxy.links import Link, Parked
from ssetape.proxy.outbound import Outbound
from ssetape.proxy.routes import Upstream
from ssetape.system.sockets import describe_error

# Servers drop idle connections after as little as 2 s. A request that crossed such a close would be
# blamed on the provider, and sending it again is not ours to do.
IDLE_S = 1.5
ITSELF = "that address is this proxy itself"


class Unreachable(Exception):
    """No connection could be made. The message names the cause."""


@contextmanager
def timed(timings: Connection, step: str) -> Iterator[None]:
    """Add the time that a step takes, even if it fails, to its field."""
    started = perf_counter()
    try:
        yield
    finally:
        before_ms = getattr(timings, step) or 0
        setattr(timings, step, round(before_ms + (perf_counter() - started) * 1000, 3))


def _tls_context(outbound: Outbound, offer_http2: bool) -> ssl.SSLContext:
    context = outbound.tls_context()
    context.set_alpn_protocols(["h2", "http/1.1"] if offer_http2 else ["http/1.1"])
    return context


class Pool:
    def __init__(self, own_address: tuple[str, int], outbound: Outbound | None = None) -> None:
        self._own_address = own_address
        self._idle: defaultdict[str, dict[int, tuple[Link, asyncio.TimerHandle]]] = defaultdict(dict)
        self._contexts: dict[bool, asyncio.Future[ssl.SSLContext]] = {}  # by whether each offers HTTP/2
        self.outbound = outbound or Outbound(os.environ)

    def _outbound(self, upstream: Upstream) -> Upstream | None:
        """The user's own proxy, if this connection must go through it."""
        try:
            outbound = self.outbound.proxy_for(upstream)
        except TapeError as error:
            raise Unreachable(str(error)) from None
        if outbound and self.is_itself(outbound.host, outbound.port):
            raise Unreachable(f"HTTPS_PROXY is {outbound}, and {ITSELF}; set it only for the app")
        return outbound

    def is_itself(self, host: str, port: int) -> bool:
        own_host, own_port = self._own_address
        if port != own_port:
            return False
        listens_everywhere = own_host == "0.0.0.0"
        return host in (own_host, "0.0.0.0", "localhost") or (listens_everywhere and is_loopback(host))

    def take(self, upstream: Upstream) -> Link | None:
        idle = self._idle[upstream.origin]
        if not idle:
            return None
        _, (link, timer) = idle.popitem()
        timer.cancel()
        return link

    def give_back(self, upstream: Upstream, link: Link) -> None:
        idle = self._idle[upstream.origin]

        def drop() -> None:
            idle.pop(id(link), None)
            link.tcp.close()

        link.reused = True
        link.transport.set_protocol(Parked(drop))
        idle[id(link)] = link, asyncio.get_running_loop().call_later(IDLE_S, drop)

    def close(self) -> None:
        for idle in self._idle.values():
            for link, _ in list(idle.values()):
                link.tcp.abort()

    async def connect(
        self, upstream: Upstream, tunnel: bool = False, timings: Connection | None = None, offer_http2: bool = False
    ) -> tuple[Link, bytes]:
        """A new connection, and anything that the other side has said already. A tunnel gets no TLS."""
        outbound = self._outbound(upstream)
        timings = timings or Connection()
        parked, link = Parked(), None
        try:
            link = await _dial(outbound or upstream, parked, timings)
            peer = link.tcp.get_extra_info("peername")
            if peer and self.is_itself(peer[0], peer[1]):
                raise Unreachable(ITSELF)
            if outbound:
                with timed(timings, "connect_ms"):
                    if outbound.tls:
                        await _start_tls(link, parked, outbound.host, await self._context(offer_http2=False))
                    await _ask_for_tunnel(link, parked, outbound, upstream)
            if upstream.tls and not tunnel:
                context = await self._context(offer_http2)
                with timed(timings, "tls_ms"):
                    await _start_tls(link, parked, upstream.host, context)
                link.tls = link.transport.get_extra_info("ssl_object")
            if parked.closed and not tunnel:
                raise Unreachable("it closed the connection at once")
        except BaseException as error:
            if link:
                link.tcp.abort()
            if not isinstance(error, OSError):
                raise
            cause = _cause(error)
            if outbound:
                cause += f" (through the proxy {outbound.authority})"
            raise Unreachable(cause) from None
        return link, parked.received

    async def load_roots(self, offer_http2: bool) -> None:
        """Do it before an exchange's clock starts, as that wait is ours. Any error is left for `connect`."""
        loading = self._loading(offer_http2)
        if not loading.done():
            await asyncio.wait([loading])

    async def _context(self, offer_http2: bool) -> ssl.SSLContext:
        return await asyncio.shield(self._loading(offer_http2))

    def _loading(self, offer_http2: bool) -> asyncio.Future[ssl.SSLContext]:
        if offer_http2 not in self._contexts:
            # Loading the roots takes long enough to disturb other streams.
            loop = asyncio.get_running_loop()
            self._contexts[offer_http2] = loop.run_in_executor(None, _tls_context, self.outbound, offer_http2)
        return self._contexts[offer_http2]


async def _dial(target: Upstream, parked: Parked, timings: Connection) -> Link:
    """Try each of the host's addresses in turn."""
    loop = asyncio.get_running_loop()
    *first_choices, last_resort = await _addresses(target, timings)
    with timed(timings, "connect_ms"):
        for address in first_choices:
            with suppress(OSError):
                tcp, _ = await loop.create_connection(lambda: parked, address, target.port)
                return Link(tcp, tcp)
        tcp, _ = await loop.create_connection(lambda: parked, last_resort, target.port)
        return Link(tcp, tcp)


async def _addresses(target: Upstream, timings: Connection) -> list[str]:
    with suppress(ValueError):
        ip_address(target.host)
        return [target.host]
    with timed(timings, "dns_ms"):
        found = await asyncio.get_running_loop().getaddrinfo(target.host, target.port, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


async def _start_tls(link: Link, parked: Parked, host: str, context: ssl.SSLContext) -> None:
    if parked.closed:
        raise Unreachable("it closed the connection before TLS began")
    secured = await asyncio.get_running_loop().start_tls(link.transport, parked, context, server_hostname=host)
    link.transport = cast(asyncio.Transport, secured)


async def _ask_for_tunnel(link: Link, parked: Parked, outbound: Upstream, upstream: Upstream) -> None:
    headers = [("Host", upstream.address)]
    if outbound.credentials:
        headers.append(("Proxy-Authorization", outbound.credentials))
    link.transport.write(encode_head(f"CONNECT {upstream.address} HTTP/1.1", headers))
    news = asyncio.Event()
    parked.on_news = news.set
    while b"\r\n\r\n" not in parked.received and not parked.closed:
        await news.wait()
        news.clear()
    head, _, parked.received = parked.received.partition(b"\r\n\r\n")
    status = head.partition(b"\r\n")[0].partition(b" ")[2].decode("latin-1")
    if not status.startswith("2"):
        raise Unreachable(f"the proxy {outbound.authority} answered CONNECT with {status[:80] or 'nothing'}")


def _cause(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its TLS certificate failed verification ({error.verify_message})"
    if isinstance(error, ssl.SSLError):
        return f"the TLS handshake failed ({error.reason or error})"
    if isinstance(error, socket.gaierror):
        return f"DNS lookup failed ({error.strerror})"
    if error.errno:
        return describe_error(error.errno)
    return str(error).lower() or "the connection was lost"
