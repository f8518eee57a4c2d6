"""Replays a WebSocket, turn by turn.

- A message that asks for an answer becomes a call like any other: it is matched, counted and shaped by the player,
  and its answer's clock starts when the message comes.
- The socket's own recording plays beside the answers. At each of its cues it waits until the conversation has got
  as far as it had, so the app is never answered before it has spoken.
- An answer never overtakes what came before it: when one is asked for, the socket's own messages hurry.
- An answer that is replayed with no recording of its socket gets the least greeting that an app waits for.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from time import perf_counter

from ssetape.core.codes import PROTOCOL_ERROR
from ssetape.core.recording import Cue, EndFrame, Headers, Recording
from ssetape.dialects.base import Payload, json_message
from ssetape.dialects.talks import Talk
from ssetape.framing import websocket
from ssetape.net.call import Call
from ssetape.net.http1_server import take_over
from ssetape.net.messages import Incoming, MessageReader, Unreadable
from ssetape.net.sender import Sender
from ssetape.net.tasks import Tasks
from ssetape.net.websocket import Mouth, TurnCall, acceptance
from ssetape.shaping.frames import frame_of
from ssetape.shaping.plan import Plan


class _Hurried(Sender):
    """A sender whose waits end early while `hurry` is set."""

    def __init__(self, call: Call, started: float) -> None:
        super().__init__(call, started)
        self.hurry = asyncio.Event()

    async def wait(self, at_ms: float) -> None:
        while not self.hurry.is_set() and (left_s := self.started + at_ms / 1000 - perf_counter()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(max(left_s, 0.001)):
                    await self.hurry.wait()


class SocketPlayer(asyncio.Protocol):
    def __init__(self, handshake: Call, talk: Talk, answer: Callable[[Call], Awaitable[None]]) -> None:
        self._handshake, self._talk, self._answer = handshake, talk, answer
        self._mouth = Mouth(handshake.transport)
        self._own = TurnCall(handshake, self._mouth, talk)
        self._reader = MessageReader("app", [])
        self._gone = asyncio.Event()
        self._moved = asyncio.Event()
        self._caught_up = asyncio.Event()  # the socket's own recording has played all that it may for now
        self._sender = _Hurried(self._own, perf_counter())
        self._tasks = Tasks()
        self._turns_ended = 0
        self._unheeded: set[int] = set()
        self._is_bare = self._answers_media = False

    async def play(self, plan: Plan, started: float, pause_ms: float | None) -> None:
        """Play the plan of a socket's own recording."""
        headers = plan.head.headers if plan.head else []
        if self._handshake.header("x-ssetape-cues") == "off":
            plan = replace(plan, gates=(), end_frame=plan.end_frame or frame_of("end", None))
        self._sender.started = started
        self._unheeded = {gate.cue.messages for gate in plan.gates if gate.cue.unheeded}
        await self._sender.wait(plan.head_ms)
        self._tasks.start(partial(self._play_own, plan, pause_ms))
        await self._serve(headers)

    async def play_bare(self, first: Recording) -> None:
        """Serve answers alone. If no message asked for the first of them, the app's audio sets it off."""
        self._is_bare, self._answers_media = True, bool(first.turn and first.turn.unasked)
        self._caught_up.set()
        await self._serve(first.headers)

    async def _serve(self, headers: Headers) -> None:
        self._handshake.keep_alive = False
        self._handshake.start(acceptance(self._handshake, headers))
        take_over(self._handshake.transport, self)
        try:
            self._be_courteous(None)
            await self._gone.wait()
        finally:
            self._tasks.cancel()
            self._handshake.transport.close()

    async def _play_own(self, plan: Plan, pause_ms: float | None) -> None:
        sender, writes, written = self._sender, iter(plan.writes), 0
        for gate in plan.gates:
            await sender.body(islice(writes, gate.written - written))
            written = gate.written
            if not gate.cue.unheeded:
                await self._reach(gate.cue)
                sender.started = perf_counter() - gate.at_ms / 1000
            if gate.cue.starts_turn:
                self._ask(None, "")
        await sender.body(writes)
        self._caught_up.set()
        ending = Sender(self._own, sender.started)  # which nothing hurries
        await ending.finish(plan.finish, plan.end_ms, pause_ms, plan.end_frame)

    async def _reach(self, cue: Cue) -> None:
        while not self._has_reached(cue):
            self._sender.hurry.clear()
            self._caught_up.set()
            self._moved.clear()
            await self._moved.wait()
            self._caught_up.clear()

    def _has_reached(self, cue: Cue) -> bool:
        talk = self._talk
        if self._turns_ended < cue.turns or talk.messages < cue.messages:
            return False
        # An app that has gone on from its audio to a further message has sent all that it is going to.
        return talk.media >= cue.media or (talk.media_has_stopped and talk.messages > cue.messages)

    def _ask(self, message: bytes | None, lane: str) -> None:
        call = TurnCall(self._handshake, self._mouth, self._talk, self._talk.request(message))
        self._tasks.start(partial(self._play_turn, call), lane)

    async def _play_turn(self, call: TurnCall) -> None:
        await asyncio.sleep(0)  # the message that asked may have been a cue too
        if not self._caught_up.is_set():
            self._sender.hurry.set()
            await self._caught_up.wait()
        await self._answer(call)
        if not call.refused_with:
            self._turns_ended += 1
            self._moved.set()

    def _be_courteous(self, said: Payload | None) -> None:
        if self._is_bare and (reply := self._talk.courtesy(said)):
            self._own.send(websocket.encode(websocket.TEXT, json_message(reply).data))

    def data_received(self, data: bytes) -> None:
        try:
            for item in self._reader.feed(data):
                if isinstance(item, EndFrame):
                    self._close(item)
                elif item.opcode == websocket.PING:
                    self._mouth.write(self, websocket.encode(websocket.PONG, item.data))
                elif item.opcode != websocket.PONG and not self._mouth.closing:
                    self._take(item)
        except Unreadable as error:
            self._close(EndFrame(kind="close", side="upstream", code=PROTOCOL_ERROR, reason=f"ssetape: {error}"))

    def _take(self, message: Incoming) -> None:
        said = self._talk.take(message.data, binary=message.opcode == websocket.BINARY)
        self._moved.set()
        if said.role == "ask" and self._talk.messages not in self._unheeded:
            self._answers_media = False
            self._ask(message.data, self._talk.answer_to(said.payload).lane)
        elif said.role == "media" and self._answers_media:
            self._answers_media = False
            self._ask(None, "")
        else:
            self._be_courteous(said.payload)

    def _close(self, frame: EndFrame) -> None:
        self._mouth.close(frame)
        self._gone.set()

    def pause_writing(self) -> None:
        self._mouth.writable.clear()

    def resume_writing(self) -> None:
        self._mouth.writable.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._gone.set()
