"""asyncio's selector loop, without its limits on Windows: 512 sockets, a 15.6 ms clock, and slow refusals."""

import asyncio
import ctypes
import select
import selectors
import socket
import struct
import sys
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

assert sys.platform == "win32"

T = TypeVar("T")
_MOST_IN_ONE_SELECT = 512  # CPython's FD_SETSIZE
_TICK_MS = 1
_SIO_TCP_INITIAL_RTO = 0x98000011  # mstcpip.h
_NO_SYN_RETRANSMISSIONS = struct.pack("HBx", 0, 0xFE)  # TCP_INITIAL_RTO_PARAMETERS, with the default round trip
_winsock = ctypes.WinDLL("ws2_32")
_Ready = tuple[list[int], list[int], list[int]]


def _select(readers: list[int], writers: list[int], timeout_s: float | None) -> _Ready:
    # Windows reports a failed connection as an exception, where others report it as writable.
    readable, writable, failed = select.select(readers, writers, writers, timeout_s)
    return readable, writable + failed, []


class _Selector(selectors.SelectSelector):
    def _select(self, readers: set[int], writers: set[int], _: object, timeout_s: float | None = None) -> _Ready:
        """Beyond the limit, sockets are polled in groups. The loop asks again when none is ready."""
        reading, writing = list(readers), list(writers)
        most = max(len(reading), len(writing))
        if most <= _MOST_IN_ONE_SELECT:
            return _select(reading, writing, timeout_s)
        readable, writable = [], []
        for start in range(0, most, _MOST_IN_ONE_SELECT):
            group = slice(start, start + _MOST_IN_ONE_SELECT)
            ready = _select(reading[group], writing[group], 0)
            readable += ready[0]
            writable += ready[1]
        if not (readable or writable) and timeout_s != 0:
            time.sleep(_TICK_MS / 1000)
        return readable, writable, []


def _take_first_refusal(connection: socket.socket) -> None:
    """Windows tries a port that has refused it for 2 s more, and `localhost` is first tried as ::1, where few listen.

    Before version 1709 of Windows 10 the call fails, and that is no error.
    """
    handle, returned = ctypes.c_size_t(connection.fileno()), ctypes.byref(ctypes.c_uint32())
    code, given = ctypes.c_uint32(_SIO_TCP_INITIAL_RTO), _NO_SYN_RETRANSMISSIONS
    _winsock.WSAIoctl(handle, code, given, len(given), None, 0, returned, None, None)


class Loop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        super().__init__(_Selector())

    def time(self) -> float:
        return time.perf_counter()

    async def sock_connect(self, sock: socket.socket, address: Any) -> None:
        if address[0] in ("127.0.0.1", "::1"):
            _take_first_refusal(sock)
        await super().sock_connect(sock, address)

    def close(self) -> None:
        """End the connections too, as uvloop does. A client would send its next request on one, and wait for ever."""
        if not self.is_closed():
            for transport in list(self._transports.values()):  # type: ignore[attr-defined]
                if transport.get_protocol():  # which it gives up when it has closed
                    transport.abort()
            self.run_until_complete(asyncio.sleep(0))
        super().close()


def run(main: Coroutine[Any, Any, T]) -> T:
    ctypes.windll.winmm.timeBeginPeriod(_TICK_MS)
    try:
        with asyncio.Runner(loop_factory=Loop) as runner:
            return runner.run(main)
    finally:
        ctypes.windll.winmm.timeEndPeriod(_TICK_MS)
