"""Live faults on a WebSocket. Each recording goes through a `Shaped` outlet, as an HTTP response does.

The faults are for the answers, or for the whole socket if it has no turns. The answers of a lane go out in order,
and upstream's ending goes out after them all.
"""

import asyncio
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from ssetape.core.recording import Head, Recording, Turn
from ssetape.dialects.talks import Talk
from ssetape.net.call import Call
from ssetape.net.tasks import Tasks
from ssetape.net.websocket import Mouth, TurnCall
from ssetape.proxy.attempts import Attempt
from ssetape.proxy.relay import Result
from ssetape.proxy.shaped import Shaped
from ssetape.proxy.tee import Tap, Tee
from ssetape.proxy.transcript import Sink
from ssetape.shaping.options import Options

_ACCEPTED = Head(101, "", [])


class Meddler:
    def __init__(
        self,
        call: Call,
        talk: Talk,
        mouth: Mouth,
        tee: Tee,
        blank: Recording,
        choose: Callable[[bytes], Attempt],
        on_delivered: Callable[[Shaped], None],
    ) -> None:
        """`blank` is the handshake's recording, with no response. `choose` gives the attempt for a request's body."""
        self._call, self._talk, self._mouth, self._tee = call, talk, mouth, tee
        self._blank, self._choose, self._on_delivered = blank, choose, on_delivered
        self._tasks = Tasks()

    def sink(self, tap: Tap, body: bytes | None, lane: str) -> Sink:
        if body is not None:
            outlet = self._outlet(tap, self._choose(body), number=1)
            self._tasks.start(partial(self._deliver, outlet), lane)
            return Sink(outlet.body(tap), outlet.upstream_ended)
        attempt = Attempt(Options())
        if not self._talk.has_turns:
            attempt = self._choose(b"")
        outlet = self._outlet(tap, attempt, number=0)
        self._tasks.start(partial(self._deliver, outlet))
        return Sink(outlet.body(tap), partial(self._end_socket, outlet))

    def _outlet(self, tap: Tap, attempt: Attempt, number: int) -> Shaped:
        recording = replace(self._blank, protocol="WebSocket", turn=Turn(socket="", number=number))
        outlet = Shaped(TurnCall(self._call, self._mouth, self._talk), self._tee, tap, recording, attempt, [])
        outlet.head(_ACCEPTED)
        return outlet

    async def _deliver(self, outlet: Shaped) -> None:
        await outlet.deliver()
        self._on_delivered(outlet)

    def _end_socket(self, outlet: Shaped, result: Result) -> None:
        async def end() -> None:
            await self._tasks.lanes_done()
            outlet.upstream_ended(result)

        if result.frame and result.frame.side == "app":
            self._mouth.close(result.frame)  # upstream's answer to it is not read
        self._tasks.start(end)

    async def finish(self, unless: asyncio.Event) -> None:
        """Wait until the app has been sent all that it is to get, or has left."""
        left = asyncio.create_task(unless.wait())
        try:
            while self._tasks.running and not left.done():
                await asyncio.wait([left, *self._tasks.running], return_when=asyncio.FIRST_COMPLETED)
        finally:
            left.cancel()

    def cancel(self) -> None:
        self._tasks.cancel()
