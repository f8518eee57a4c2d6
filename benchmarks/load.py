"""An upstream and its clients in one process, so that one clock times each event's whole way."""

import asyncio
import itertools
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Any

from httptools import HttpRequestParser, HttpResponseParser

from benchmarks.common import CHAT_END, chat_event

_BEFORE, _AFTER = chat_event("@" * 16).split(b"@" * 16)
_FRAMED = b"%x\r\n%b%%016d%b\r\n" % (len(_BEFORE) + 16 + len(_AFTER), _BEFORE, _AFTER)
_STAMP = re.compile(rb'"content":"(\d{16})"')
_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_END = b"".join(b"%x\r\n%b\r\n" % (len(each), each) for each in CHAT_END) + b"0\r\n\r\n"
_numbers = itertools.count()


def _now_us() -> int:
    return time.perf_counter_ns() // 1000


@dataclass
class Work:
    clients: int
    requests: int  # for each client
    events: int
    gap_s: float = 0
    spread_s: float = 0  # over which the clients start


@dataclass
class Result:
    seconds: float = 0
    whole: int = 0
    delays_us: list[int] = field(default_factory=list)


class Origin(asyncio.Protocol):
    work = Work(0, 0, 0)

    def __init__(self) -> None:
        self.data_received = HttpRequestParser(self).feed_data

    def connection_made(self, transport: Any) -> None:
        self._transport, self._loop = transport, asyncio.get_running_loop()

    def on_message_complete(self) -> None:
        if not self.work.gap_s:
            self._transport.write(_HEAD + _FRAMED % 0 * self.work.events + _END)
            return
        self._transport.write(_HEAD)
        self._send(self.work.events, self._loop.time())

    def _send(self, left: int, due: float) -> None:
        if not self._transport.is_closing():
            self._transport.write(_FRAMED % _now_us() if left else _END)
            if left:
                self._loop.call_at(due + self.work.gap_s, self._send, left - 1, due + self.work.gap_s)


class Client(asyncio.Protocol):
    def __init__(self, on_body: Callable[[bytes], None]) -> None:
        self.on_body = on_body
        self.done = asyncio.get_running_loop().create_future()
        self.data_received = HttpResponseParser(self).feed_data

    def on_message_complete(self) -> None:
        self.done.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.done.done():
            self.done.set_result(None)

    async def ask(self, transport: Any, **own_headers: str) -> None:
        # Every prompt is new, so that no recorder answers from what it has.
        prompt = f"Question {next(_numbers)}. " + "Tell me about the tides. " * 20
        body = b'{"model":"bench-model","stream":true,"messages":[{"role":"user","content":"%b"}]}' % prompt.encode()
        own = "".join(f"X-Ssetape-{name}: {value}\r\n" for name, value in own_headers.items()).encode()
        self.done = asyncio.get_running_loop().create_future()
        transport.write(
            b"POST /v1/chat/completions HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer sk-bench-0123456789\r\n"
            b"Content-Type: application/json\r\nContent-Length: %d\r\n%b\r\n%b" % (len(body), own, body)
        )
        await asyncio.wait_for(self.done, 90)


async def drive(port: int, work: Work) -> Result:
    Origin.work, result, loop = work, Result(), asyncio.get_running_loop()

    async def one(wait_s: float) -> None:
        pieces: list[bytes] = []

        def timed(data: bytes) -> None:
            pieces.append(data)
            result.delays_us.extend([_now_us() - int(stamp) for stamp in _STAMP.findall(data)])

        await asyncio.sleep(wait_s)
        transport = None
        for _ in range(work.requests):
            if transport is None or transport.is_closing():
                take = timed if work.gap_s else pieces.append
                transport, client = await loop.create_connection(lambda: Client(take), "127.0.0.1", port)  # noqa: B023
            await client.ask(transport)
            size = work.events * (len(_BEFORE) + 16 + len(_AFTER)) + sum(map(len, CHAT_END))
            result.whole += sum(map(len, pieces)) == size
            pieces.clear()
        transport.close()

    started, random = time.perf_counter(), Random(1)
    await asyncio.gather(*(one(random.uniform(0, work.spread_s)) for _ in range(work.clients)))
    result.seconds = time.perf_counter() - started
    return result
