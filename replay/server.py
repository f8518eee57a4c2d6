"""The replayer: answers each call from a recording, and keeps a list of what it was asked."""

import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from ssetape.audit.conduct import Answer, arrived_whole
from ssetape.core.body import codings
from ssetape.core.errors import TapeError
from ssetape.core.recording import Recording, Request, header
from ssetape.core.redact import Redactor, redact_url
from ssetape.dialects.talks import talk_for
from ssetape.net.call import Call
from ssetape.net.listen import is_loopback
from ssetape.net.sender import play
from ssetape.replay.desk import Desk
from ssetape.replay.library import Library
from ssetape.replay.match import Choice, Matcher, Miss
from ssetape.replay.received import Delivery, Received, text_header
from ssetape.replay.session import Session, Sessions
from ssetape.shaping.options import Options
from ssetape.shaping.plan import Plan, no_grpc, refusal
from ssetape.shaping.planner import Replay

if TYPE_CHECKING:
    from ssetape.replay.websocket import SocketPlayer

__all__ = ["Player", "Received"]
# An agent's loop may have no end of its own, and a lasting fault has none either.
MOST_DECLINES = 10


@dataclass
class _Serving:
    plan: Plan
    answer: Answer | None = None  # None for a refusal


class Player:
    def __init__(
        self,
        library: Library,
        options: Options,
        match: str,
        ignore: Sequence[str] = (),
        at: int | None = None,
        history: int | None = None,
    ) -> None:
        """With `at`, the options reshape only that recording, counted from 1."""
        self.library = library
        self.received: deque[Received] = deque(maxlen=history)
        self.played: set[int] = set()  # indexes in the library
        self.on_received: Callable[[Received], None] | None = None
        self.fallback: Callable[[Call], Awaitable[None]] | None = None
        self.count_attempt: Callable[[Call], int] | None = None  # where earlier attempts went to another player
        self._sessions = Sessions(library, match, ignore)
        self._at = at
        self._desk = Desk(library)
        self.configure(options)

    def configure(self, options: Options) -> None:
        """Change the options. A fault, split or restyle that no recording has a place for is an error."""
        with self.library.lock:
            if options.reshapes:
                self._check_places(options)
            self.options = options
            self._sessions.count_anew()

    def _check_places(self, options: Options) -> None:
        indexes: Sequence[int] = range(len(self.library))
        if self._at:
            indexes = [self._at - 1]
        if not indexes:
            return
        refused = self.library.planner(indexes[-1]).refused(options)
        for index in reversed(indexes[:-1]):
            if not refused:
                break
            refused_here = self.library.planner(index).refused(options)
            refused = {what: why for what, why in refused.items() if what in refused_here}
        where = "the recording:" if len(indexes) == 1 else "any recording; as for the last,"
        for what, why in refused.items():
            raise TapeError(f"{what} has no place in {where} {why}")

    async def handle(self, call: Call) -> None:
        if call.is_grpc and self.fallback:
            return await self.fallback(call)
        if not call.is_grpc:  # whose request may not end before it has an answer
            await call.read(keep=self.fallback is not None)
        started = time.perf_counter()
        request, received = _read(call, self.library.has_prompts)
        serving = None
        find_turn = partial(self._lone_turn, call, request, received)
        try:
            if call.wants_websocket and (turn := await self._desk.do(find_turn)):
                return await self._socket_player(call, turn).play_bare(turn)
            serving = await self._desk.do(partial(self._serve, call, request, received))
        except Miss as miss:
            # A socket that is being replayed cannot be handed to upstream half-way.
            if not self.fallback or call.protocol == "WebSocket":
                received.miss = str(miss)
                serving = _Serving(refusal(404, "no_recording", received.miss))
        except TapeError as error:
            received.miss = str(error)
            serving = _Serving(refusal(400, "bad_request", received.miss))
        self.received.append(received)
        if self.on_received:
            self.on_received(received)
        if serving:
            await self._play(call, serving, received.delivery, started)
        elif self.fallback:
            await self.fallback(call)

    async def _play(self, call: Call, serving: _Serving, delivery: Delivery | None, started: float) -> None:
        finished = False
        try:
            plan, pause_ms = serving.plan, self.options.close_pause_ms
            if delivery and call.wants_websocket and plan.head and plan.head.status == 101:
                await self._socket_player(call, delivery.recording).play(plan, started, pause_ms)
            else:
                await play(call, plan, started, pause_ms)
            finished = True
        finally:
            if serving.answer and delivery:
                serving.answer.ended_s = time.time()
                if not finished:
                    delivery.left_ms = (time.perf_counter() - started) * 1000

    def _lone_turn(self, call: Call, request: Request, received: Received) -> Recording | None:
        session = self._sessions.of(received.tag, text_header(call, "x-ssetape-source"))
        index = session.matcher.lone_turn(request)
        return None if index is None else self.library.details(index)

    def _socket_player(self, call: Call, recording: Recording) -> "SocketPlayer":
        from ssetape.replay.websocket import SocketPlayer  # most runs have no WebSocket

        return SocketPlayer(call, talk_for(recording.request.url or recording.request.path, call.target), self.handle)

    def _serve(self, call: Call, request: Request, received: Received) -> _Serving:
        if call.is_grpc:
            received.miss = "gRPC is neither recorded nor replayed"
            return _Serving(no_grpc())
        options = self.options.for_request(call.headers).at(received.time)
        received.aimed = options.faults
        session = self._sessions.of(received.tag, text_header(call, "x-ssetape-source"))
        session.begin_request()
        received.conduct += session.tools.judge(request, session.requests)
        choice = session.resumptions.retrieved(request, self.library) or session.matcher.choose(request, received.tag)
        self._describe(received, choice, session)
        recording = self.library.planner(choice.index).recording
        _check_transport(call, recording)
        served = self._replay(call, request, choice, session, self._options_for(call, options, choice, session))
        if options.faults is not self.options.faults:
            for fault, why in served.absent.items():
                raise TapeError(f"fault {fault.text!r} has no place in recording {recording.label}: {why}")

        delivery = Delivery(recording, served)
        if choice.call.declines > MOST_DECLINES and _damage(recording, served).is_owed:
            received.note = f"the app has declined this broken answer {MOST_DECLINES} times, and it will stay broken"
            return _Serving(refusal(400, "stays_broken", received.note))
        session.tools.answered(request, session.requests, lambda: delivery.audit().tool_calls)
        answer = choice.call.retries.answer = _answer(call, served.plan, received.time.timestamp())
        session.note_damage = partial(_note_damage, session.matcher, choice, delivery, answer)
        self.played.add(choice.index)
        received.delivery = delivery
        _hide_from_other_sites(call)
        return _Serving(served.plan, answer)

    def _describe(self, received: Received, choice: Choice, session: Session) -> None:
        received.attempt = choice.call.attempts
        received.at = session.place_of(choice.index)
        received.differences = choice.differences
        if choice.rivals:
            labels = ", ".join(self.library.details(index).label for index in choice.rivals[:3])
            received.note = f"this is a guess, as {labels} ran at the same time and is at least as near"
        retries, started_s = choice.call.retries, received.time.timestamp()
        received.gap_ms = retries.gap_ms(started_s)
        received.conduct += retries.judge(started_s, session.requests)

    def _options_for(self, call: Call, options: Options, choice: Choice, session: Session) -> Options:
        """The options for this attempt, unless `at` or `X-Ssetape-At` aims them at another recording."""
        if self.count_attempt:
            return options.for_attempt(self.count_attempt(call))
        if asked := call.header("x-ssetape-at"):
            is_target = session.place_of(choice.index) == _place(asked)
        elif self._at and options.faults is self.options.faults:
            is_target = choice.index == self._at - 1
        else:
            return options.for_attempt(choice.call.attempts)
        if is_target:
            return options.for_attempt(choice.call.attempts_at_index)
        return Options(speed=options.speed)

    def _replay(self, call: Call, request: Request, choice: Choice, session: Session, options: Options) -> Replay:
        planner = self.library.planner(choice.index)
        if call.header("x-ssetape-split"):
            for what, why in planner.unfit(Options(split=options.split)).items():
                raise TapeError(f"{what} has no place in recording {planner.recording.label}: {why}")
        resume = session.resumptions.asked(request, call.header("last-event-id"), self.library, choice.index)
        served = planner.replay(options, resume, _must_decode(request, planner.recording))
        session.resumptions.served(choice, served)
        return served


def _read(call: Call, needs_body: bool) -> tuple[Request, Received]:
    """The request to match, in which no secret is left to be quoted, and its line in the list."""
    arrived = datetime.now(UTC)
    # A test may look at any header that it sent, so those that are not known as secrets stay in memory.
    redactor = Redactor(keep_prompts=True, keep_unknown=True)
    request = redactor.request(call.method, call.target, call.origin and call.origin + call.target, call.headers)
    by_name = {name.lower(): value for name, value in request.headers}
    content = call.upload.content
    body = content if isinstance(content, bytes) else b""
    received = Received(call.method, request.path, by_name, body, arrived, text_header(call, "x-ssetape-tag"))
    request.path = redact_url(request.path)
    # Masking a long prompt takes a while, and it is of use only beside a recorded one.
    redactor.upload(request, call.upload.size, content, keep_body=needs_body)
    return request, received


def _check_transport(call: Call, recording: Recording) -> None:
    if recording.status == 101 and not (call.wants_websocket or call.protocol == "WebSocket"):
        raise TapeError(f"recording {recording.label} is of a WebSocket, and this request is plain HTTP")


def _place(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
        raise TapeError(f"X-Ssetape-At takes a recording's place, counted from 1, and not {text[:40]!r}")
    return int(text)


class _Damage(NamedTuple):
    """What a fault did to an answer."""

    broken: bool = False
    is_owed: bool = False  # it is broken, or a limit cut a tool call, so an app that asks again must get it again
    call_ids: Sequence[str] = ()  # of the tool calls that the client has any part of


def _note_damage(matcher: Matcher, choice: Choice, delivery: Delivery, answer: Answer) -> None:
    served = delivery.served
    damage = _damage(delivery.recording, served)
    matcher.served(choice, replaced=served.replaced, broken=damage.is_owed, tool_call_ids=damage.call_ids)
    answer.whole = answer.whole and not damage.broken


def _damage(recording: Recording, served: Replay) -> _Damage:
    if not served.fired:
        return _Damage()
    result = served.audit(recording)
    has_cut_call = not all(map(arrived_whole, result.tool_calls))
    return _Damage(not result.whole, not result.whole or has_cut_call, [call.id for call in result.tool_calls])


def _answer(call: Call, plan: Plan, started_s: float) -> Answer:
    """With the times that are planned, as a retry may come before the real end is seen."""
    status, headers = None, []
    if plan.head:
        status, headers = plan.head.status, plan.head.headers
    if call.protocol == "WebSocket":
        headers = []  # a turn has none, so the app was told no Retry-After
    whole = plan.finish == "clean" and (status or 0) < 400
    return Answer(status, headers, whole, started_s + plan.head_ms / 1000, started_s + plan.end_ms / 1000)


def _hide_from_other_sites(call: Call) -> None:
    """A recorded `Access-Control-Allow-Origin: *` would let any site read the recording."""
    page = call.header("origin")
    if page and call.cors is None and not is_loopback(page.partition("://")[2]):
        call.cors = []


def _must_decode(request: Request, recording: Recording) -> bool:
    """Whether this client, unlike the recorded one, says that it cannot read the recorded encoding."""
    used = codings(recording.headers)
    accepted = header(request.headers, "accept-encoding")
    if not used or accepted is None or accepted == header(recording.request.headers, "accept-encoding"):
        return False
    return "*" not in accepted and not all(name in accepted.lower() for name in used)
