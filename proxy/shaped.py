"""The app's side of an exchange under live faults.

The tee gets each arrival first, untouched. The shaper then says what the app gets and when, and those writes wait
in a queue, as a fault may delay them. The queue's size holds upstream back, as a slow app would.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ssetape.core.body import Decoder, Undecodable, codings
from ssetape.core.recording import Delivered, Ending, Head, Recording, has_body
from ssetape.net.call import Call
from ssetape.net.sender import Sender
from ssetape.proxy.attempts import Attempt
from ssetape.proxy.outlets import BACKLOG_BYTES, passed_on
from ssetape.proxy.relay import Result
from ssetape.proxy.tee import Tap, Tee
from ssetape.shaping.faults import Fault
from ssetape.shaping.plan import Finish, Write
from ssetape.shaping.planner import reframed
from ssetape.shaping.scene import Scene
from ssetape.shaping.shaper import Shaper

_FINISHES: dict[str, Finish] = {"clean": "clean", "reset": "reset"}


def as_ending(finish: Finish) -> Ending:
    """A fault's ending, as a recording has it. A response that hangs is one that we stopped."""
    return "stopped" if finish == "hang" else finish


class Shaped:
    """Passes the body through the replayer's shaper, and plays the writes that come out."""

    def __init__(self, call: Call, tee: Tee, tap: Tap, recording: Recording, attempt: Attempt, early: list[Fault]):
        self.recording = recording
        self.shaper: Shaper | None = None
        self._call, self._tee, self._tap, self._options, self._early = call, tee, tap, attempt.options, early
        self._on_fired = attempt.on_fired
        self._head: Head | None = None
        self._decoder = Decoder([])
        self._queue: list[Write] = []
        self._queued_bytes = 0
        self._news = asyncio.Event()
        self._noted = -1  # how many of the faults that fired the tap has been told of
        self._result: Result | None = None

    def interim(self, head: Head) -> None:
        pass

    def wire(self, data: bytes) -> None:
        pass

    def head(self, head: Head) -> None:
        self.recording.status, self.recording.headers = head.status, head.headers
        self._head = passed_on(head)
        # A change of pace alone leaves the bytes as they are, compressed or not.
        if self._options.reshapes and has_body(self._call.method, head.status):
            with suppress(Undecodable):
                self._decoder = Decoder(codings(head.headers))
                self._head = reframed(self._head)
        at_ms = self._tap.now_us / 1000
        self.shaper = Shaper(Scene(self.recording), self._options, at_ms, at_ms)
        self._arrive(b"", at_ms)
        for fault in self._options.faults:
            if (due_ms := fault.point.at_ms) is not None:
                asyncio.get_running_loop().call_later((due_ms - at_ms) / 1000, self._arrive, b"", max(due_ms, at_ms))

    def body(self, tap: Tap) -> Callable[[bytes], None]:
        def take(data: bytes) -> None:
            tap.add(data)
            try:
                self._arrive(self._decoder.feed(data), tap.now_us / 1000)
            except Undecodable as error:
                self._break_off(str(error))

        return take

    def is_full(self) -> bool:
        return self._queued_bytes > BACKLOG_BYTES or self._tee.congested

    def _arrive(self, data: bytes, at_ms: float) -> None:
        if self.shaper and not self._is_over:
            self._enqueue(self.shaper, self.shaper.arrive(data, at_ms))

    def _enqueue(self, shaper: Shaper, writes: list[Write]) -> None:
        self._queue += writes
        self._queued_bytes += sum(len(data) for _, data in writes)
        self._news.set()
        if len(shaper.fired) > self._noted:
            self._noted = len(shaper.fired)
            self._on_fired(shaper.fired)
            if injected := self._injected(shaper):
                self._tap.inject(", ".join(injected))
            if shaper.finish:
                delivered = Delivered(ending=as_ending(shaper.finish), end_ms=shaper.clock_ms, size=shaper.sent)
                self._tap.describe(delivered=delivered)

    def _injected(self, shaper: Shaper) -> list[str]:
        said = [fault.text for fault in self._early + shaper.fired]
        if pace := replace(self._options, faults=()).arguments():
            said.append(" ".join(pace))
        return said

    def upstream_ended(self, result: Result) -> None:
        self._result = result
        if result.ending == "clean" and not self._decoder.finished:
            self._break_off("the compressed data has no end")
        elif self.shaper and not self.shaper.finish:
            self._enqueue(self.shaper, self.shaper.close(self._tap.elapsed_us() / 1000))
        self._news.set()

    def _break_off(self, problem: str) -> None:
        """The app gets decoded bytes, and so cannot meet the damage itself. It must not take them for the whole."""
        shaper = self.shaper
        if shaper is None or shaper.finish:
            return
        self._enqueue(shaper, shaper.close(self._tap.elapsed_us() / 1000))
        if not shaper.finish:
            shaper.finish = "close"
            self._tap.inject(", ".join([*self._injected(shaper), f"a close ({problem})"]))

    async def deliver(self) -> None:
        sender = Sender(self._call, self._tap.started_ns / 1e9)
        while self._head or self._queue or not self._is_over:
            await self._news.wait()
            self._news.clear()
            if self._head:
                head, self._head = self._head, None
                await sender.head(head, 0)
            writes, self._queue = self._queue, []
            await sender.body(writes)
            self._queued_bytes -= sum(len(data) for _, data in writes)
        await self._finish(sender)

    @property
    def _is_over(self) -> bool:
        """Whether upstream or a fault has ended the response, so that nothing more will be queued."""
        return bool(self._result or (self.shaper and self.shaper.finish))

    async def _finish(self, sender: Sender) -> None:
        shaper, pause_ms = self.shaper, self._options.close_pause_ms
        at_ms = shaper.clock_ms if shaper else 0
        if shaper and shaper.finish:
            await sender.finish(shaper.finish, at_ms, pause_ms, shaper.end_frame)
        elif result := self._result:
            await sender.finish(_FINISHES.get(result.ending, "close"), at_ms, pause_ms, result.frame)
