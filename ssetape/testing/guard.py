"""Keeps a marked test's own process from a model provider.

A client reads its base URL and its proxy when it is built, so one from before the test knows nothing of the tape.
It is stopped wherever it shows itself: at its lookup, its connection, its request to another proxy, or its next
write on a TLS connection that it had open already.
"""

import socket
import ssl
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pytest

from ssetape.core.errors import TapeError
from ssetape.proxy.authority import NAME
from ssetape.proxy.intercept import Interceptor
from ssetape.proxy.preload.ssetape_direct import (
    LANGCHAIN_MODELS,
    REQUESTS_SESSIONS,
    AfterImport,
    address_of,
    through_proxy,
    with_own_settings,
    without_stand_ins,
)
from ssetape.proxy.routes import Upstream
from ssetape.system.loop import proactors

_CAUSE = (
    "was built before the test, or ignores both the base-URL variables and HTTPS_PROXY: "
    "build it in the test, or give it base_url=tape.url"
)
_LONGEST_CONNECT = 300  # a host's name has at most 253 characters
_Check = Callable[..., None]
_after_import: dict[str, Callable[[Any], None]] = {}  # what to change in modules that the running test imports
_finder = AfterImport(_after_import)


def route_aiohttp(monkeypatch: pytest.MonkeyPatch) -> None:
    """It takes long to import, so that is left to the test, if it ever does."""

    def route(aiohttp: Any) -> None:
        monkeypatch.setattr(aiohttp.ClientSession, "_request", through_proxy(aiohttp.ClientSession._request))

    if imported := sys.modules.get("aiohttp"):
        route(imported)
        return
    monkeypatch.setitem(_after_import, "aiohttp", route)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def spare_sessions(monkeypatch: pytest.MonkeyPatch) -> None:
    if sessions := sys.modules.get(REQUESTS_SESSIONS):
        merge = with_own_settings(sessions.Session.merge_environment_settings)
        monkeypatch.setattr(sessions.Session, "merge_environment_settings", merge)


def route_langchain(monkeypatch: pytest.MonkeyPatch) -> None:
    if models := sys.modules.get(LANGCHAIN_MODELS):
        monkeypatch.setattr(models.BaseChatModel, "__init__", without_stand_ins(models.BaseChatModel.__init__))


class Guard:
    def __init__(self, url: str, interceptor: Interceptor, serving: threading.Thread) -> None:
        """`serving` is the tape's own thread, whose tunnels are not the test's connections."""
        self._tape = Upstream.parse(url)
        self._interceptor, self._serving = interceptor, serving

    def install(self, monkeypatch: pytest.MonkeyPatch) -> None:
        checks: list[tuple[object, str, _Check]] = [
            (socket, "getaddrinfo", self._lookup),
            (socket.socket, "connect", self._connection),
            (socket.socket, "send", self._plain_write),
            (socket.socket, "sendall", self._plain_write),
            (ssl.SSLSocket, "send", self._tls_write),
            (ssl.SSLObject, "write", self._tls_write),
        ]
        for proactor in proactors():
            checks.append((proactor, "connect", lambda _, *args: self._connection(*args)))
            checks.append((proactor, "send", lambda _, *args: self._plain_write(*args)))
        for owner, name, check in checks:
            monkeypatch.setattr(owner, name, self._checked(getattr(owner, name), check))

    def _checked(self, function: Callable[..., Any], check: _Check) -> Callable[..., Any]:
        def checked(*args: Any, **options: Any) -> Any:
            if threading.current_thread() is not self._serving:
                check(*args, **options)
            return function(*args, **options)

        return checked

    def _lookup(self, *args: Any, **options: Any) -> None:
        self._judge(address_of(*args, **options))

    def _connection(self, _: socket.socket, address: Any) -> None:
        """asyncio looks up no numeric address. Any other host has been judged by its name."""
        if isinstance(address, tuple) and self._interceptor.hosts.is_model(named := address_of(*address[:2])):
            self._judge(named)

    def _plain_write(self, connection: socket.socket, data: Any, *_: Any) -> None:
        start = bytes(memoryview(data).cast("B")[:_LONGEST_CONNECT])
        if start.startswith(b"CONNECT ") and not self._is_to_tape(connection):
            self._judge(start.split(b" ")[1].decode("latin-1"))

    def _tls_write(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: Any, **__: Any) -> None:
        address = address_of(connection.server_hostname, 443)
        if self._interceptor.hosts.is_model(address) and not _is_ours(connection):
            self._judge(address)

    def _is_to_tape(self, connection: socket.socket) -> bool:
        return bool(connection.getpeername()[:2] == (self._tape.host, self._tape.port))

    def _judge(self, address: str) -> None:
        if address in ("", self._tape.address):
            return
        try:
            upstream = Upstream.parse(f"https://{address}")
        except TapeError:
            return  # it is no address, and the call will say so itself
        if objection := self._interceptor.judge_direct(upstream, _CAUSE):
            # No OSError: after one of those in a write, httpx waits out its time-out for an answer.
            raise TapeError(f"ssetape: {objection}")


def _is_ours(connection: ssl.SSLSocket | ssl.SSLObject) -> bool:
    """Whether the other end is ssetape. Before the handshake there is no telling, and the lookup has been judged."""
    with suppress(ValueError):
        return NAME.encode() in (connection.getpeercert(binary_form=True) or b"")
    return True
