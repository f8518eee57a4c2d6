"""The HTTPS proxy: opens TLS to model hosts, and tunnels the rest untouched.

Some clients of a model host cannot be served: gRPC, one that refuses our certificate, and one that ignores the
proxy. While recording, they go on as they would have without us. In a replay they are stopped, since they would
reach the provider. Either way each is an escape, and the user is told.
"""

import asyncio
import re
import socket
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

from ssetape.core.errors import TapeError
from ssetape.net.call import Call
from ssetape.net.http1 import encode_head
from ssetape.net.listen import is_loopback
from ssetape.net.sender import play
from ssetape.net.server import Server
from ssetape.proxy.authority import Authority
from ssetape.proxy.hosts import Hosts
from ssetape.proxy.pool import Pool, Unreachable
from ssetape.proxy.preload.ssetape_direct import DIRECT_HEADER
from ssetape.proxy.routes import Upstream
from ssetape.proxy.splice import splice
from ssetape.shaping.plan import bad_gateway, refusal

_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
# Node finishes the handshake, and only then hangs up on a certificate. A connection that was opened in advance, and
# never needed, is closed much later.
_REFUSES_WITHIN_S = 1.0
_MOST_HOSTS_NOTED = 1000
_HTTPS_PORT = 443
_WHOLE_URL = re.compile(r"(https://[^/?]*)/?(.*)", re.DOTALL)


class Mode(Enum):
    RECORD = auto()
    REPLAY = auto()  # model hosts are out of reach
    SEALED = auto()  # all hosts are


class _Client(NamedTuple):
    """All that tells one client of a host from another, before TLS. HTTP libraries differ in how they ask."""

    address: str
    agent: str | None
    header_names: tuple[str, ...]


class Interceptor:
    def __init__(
        self, server: Server, authority: Authority, hosts: Hosts, pool: Pool, mode: Mode, log: Callable[[str], None]
    ) -> None:
        self.authority, self.hosts = authority, hosts
        self.escapes: list[str] = []  # how each client of a model host went past, or tried to
        self.reached: list[str] = []  # the other hosts, beyond this machine, that the app connected to
        self._server, self._pool, self._mode, self._log = server, pool, mode, log
        self._said: set[str] = set()
        self._distrustful: set[_Client] = set()
        self._open_or_used: Counter[_Client] = Counter()
        self._handshakes: set[asyncio.Task[None]] = set()

    async def handle(self, call: Call) -> None:
        call.keep_alive = False
        if not _is_from_this_machine(call):
            return await play(call, refusal(403, "not_a_proxy", "only this machine may use this as its HTTPS_PROXY"))
        try:
            if url := _WHOLE_URL.fullmatch(call.target):
                return await self._forward(call, Upstream.parse(url[1]), f"/{url[2]}")
            upstream = Upstream.parse(f"https://{call.target}")
            if call.header(DIRECT_HEADER):
                self._answer_direct(call, upstream)
            elif self._pool.is_itself(upstream.host, upstream.port):
                self._hand_over(call, self._serve_as_own)
            elif self.hosts.opens(upstream.address):
                await self._to_model(call, upstream)
            elif objection := self._reach(upstream):
                await play(call, refusal(403, "offline", objection))
            else:
                await self._tunnel(call, upstream)
        except Unreachable as error:
            await play(call, bad_gateway(upstream.authority, str(error)))
        except (TapeError, ValueError):
            await play(call, refusal(400, "bad_request", "a request to a proxy needs a host and a port"))

    async def _forward(self, call: Call, upstream: Upstream, target: str) -> None:
        """A request with no tunnel has the fate that it would have had inside one."""
        from ssetape.proxy.exchange import Relays  # a replay needs these for nothing else
        from ssetape.proxy.forward import pass_unrecorded

        call.origin, call.target = upstream.origin, target
        if self.hosts.opens(upstream.address):
            await self._server.serve(call)
        elif objection := self._reach(upstream):
            await play(call, refusal(403, "offline", objection))
        else:
            await pass_unrecorded(call, Relays(self._pool))
            while link := self._pool.take(upstream):  # nothing closes a replay's pool
                link.tcp.abort()

    def judge_direct(self, upstream: Upstream, cause: str) -> str | None:
        """Note a connection that does not come through the proxy. Returns why it must not be made, if so."""
        if self._pool.is_itself(upstream.host, upstream.port):
            return None
        if self.hosts.is_model(upstream.address):
            return self._escape(upstream, cause)
        if upstream.port == _HTTPS_PORT and not is_loopback(upstream.address):
            return self._reach(upstream)
        self._note(upstream)  # such as a database, which no proxy would have seen
        return None

    def _answer_direct(self, call: Call, upstream: Upstream) -> None:
        """The script that is preloaded into a command asks before each such connection."""
        objection = self.judge_direct(upstream, "ignores HTTPS_PROXY: have it use the proxy, or a base-URL variable")
        status = f"403 {objection}" if objection else "204 No objection"
        call.transport.write(encode_head(f"HTTP/1.1 {status}", []))

    def _reach(self, upstream: Upstream) -> str | None:
        """Note a host that is no model's. Returns why it is refused, if it is."""
        if self._mode is Mode.SEALED:
            return self._say(f"{upstream.authority} is in no recording, and with --https a replay stays offline")
        self._note(upstream)
        return None

    def _note(self, upstream: Upstream) -> None:
        is_local = is_loopback(upstream.address) or upstream.host in ("0.0.0.0", "::")
        if not is_local and len(self.reached) < _MOST_HOSTS_NOTED and upstream.authority not in self.reached:
            self.reached.append(upstream.authority)

    def _escape(self, upstream: Upstream, cause: str) -> str | None:
        """Note a client that cannot be served. Returns why it is stopped, if it is."""
        fate = "is not recorded" if self._mode is Mode.RECORD else "cannot be replayed, and was stopped"
        message = self._say(f"a client of {upstream.authority} {fate}. It {cause}")
        if message not in self.escapes:
            self.escapes.append(message)
        return None if self._mode is Mode.RECORD else message

    def _say(self, message: str) -> str:
        if message not in self._said:
            self._said.add(message)
            self._log(message)
        return message

    async def _to_model(self, call: Call, upstream: Upstream) -> None:
        client = _Client(upstream.address, call.header("user-agent"), tuple(name for name, _ in call.headers))
        if (client.agent or "").lower().startswith("grpc"):
            if objection := self._escape(upstream, "speaks gRPC: choose its SDK's REST transport"):
                await play(call, refusal(403, "offline", objection))
            else:
                await self._tunnel(call, upstream)
        elif client in self._distrustful and self._mode is Mode.RECORD:
            await self._tunnel(call, upstream)
        else:
            self._hand_over(call, partial(self._shake_hands, upstream, client))

    async def _tunnel(self, call: Call, upstream: Upstream) -> None:
        link, early = await self._pool.connect(upstream, tunnel=True)
        await splice(call.transport, link.transport, _ESTABLISHED + early)

    def _hand_over(self, call: Call, serve: Callable[[socket.socket], Coroutine[Any, Any, None]]) -> None:
        # A transport does not give its socket back, so the connection goes on with a duplicate of its socket.
        raw = call.transport.get_extra_info("socket")
        connection = socket.fromfd(raw.fileno(), raw.family, raw.type)
        call.transport.abort()
        task = asyncio.create_task(serve(connection))
        self._handshakes.add(task)
        task.add_done_callback(self._handshakes.discard)

    async def _serve_as_own(self, connection: socket.socket) -> None:
        """Python's websockets sends `ws://` through HTTPS_PROXY too, even to a base URL that is this server."""
        try:
            connection.send(_ESTABLISHED)
        except OSError:
            connection.close()
        else:
            await self._server.adopt(connection)

    async def _shake_hands(self, upstream: Upstream, client: _Client, connection: socket.socket) -> None:
        context = self.authority.context(upstream.host)
        began = time.monotonic()

        def closed_unused() -> None:
            self._open_or_used[client] -= 1
            if not self._open_or_used[client] and time.monotonic() - began < _REFUSES_WITHIN_S:
                self._distrusted(upstream, client)

        self._open_or_used[client] += 1
        try:
            connection.send(_ESTABLISHED)
            protocols = self._server.protocols(upstream.origin, unused=closed_unused)
            await asyncio.get_running_loop().connect_accepted_socket(protocols, connection, ssl=context)
        except OSError:
            connection.close()
            self._open_or_used[client] -= 1
            self._distrusted(upstream, client)

    def _distrusted(self, upstream: Upstream, client: _Client) -> None:
        self._distrustful.add(client)
        variables = "SSL_CERT_FILE (Python), NODE_EXTRA_CA_CERTS (Node) or CURL_CA_BUNDLE"
        advice = f"add it to the client's own roots, or set {variables} to {self.authority.certificate}"
        self._escape(upstream, f"left during TLS, so it may not trust ssetape's certificate: {advice}")


def _is_from_this_machine(call: Call) -> bool:
    """With `--host`, others can connect too, and must not find an open proxy."""
    peer, own = (call.transport.get_extra_info(end) or ("",) for end in ("peername", "sockname"))
    return peer[0] == own[0] or is_loopback(peer[0])
