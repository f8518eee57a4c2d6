"""The proxy's handler: picks a call's upstream and its live faults."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from random import Random

from ssetape.core.errors import TapeError
from ssetape.core.fingerprint import fingerprint
from ssetape.core.recording import Delivered, Headers, Recording, Request, end_to_end, header
from ssetape.core.redact import redact_url
from ssetape.core.words import clip
from ssetape.dialects.talks import TURN_METHOD, talk_for
from ssetape.net.call import Call
from ssetape.net.sender import play
from ssetape.net.websocket import Mouth
from ssetape.proxy.attempts import Attempt, Attempts, LiveCall
from ssetape.proxy.exchange import Exchange, Relays, is_small
from ssetape.proxy.outlets import unchanged
from ssetape.proxy.pool import ITSELF, Pool
from ssetape.proxy.relay import Outgoing
from ssetape.proxy.routes import Routes, Upstream
from ssetape.proxy.shaped import Shaped, as_ending
from ssetape.proxy.tee import Tee
from ssetape.proxy.unrecorded import Unrecorded
from ssetape.shaping.faults import Fault
from ssetape.shaping.options import Options
from ssetape.shaping.plan import Plan, no_grpc, refusal
from ssetape.shaping.planner import Replay, before_headers
from ssetape.store.launch import WriterProcess
from ssetape.store.updates import Saved

# After an injected cut, how long upstream is read on, so that the recording shows what it would have sent.
_LINGER_S, _LINGER_PLAIN_S = 600.0, 5.0
_UNCHANGED = Options()


def check_live(options: Options) -> Options:
    for fault in options.faults:
        if fault.point.name == "%":
            raise TapeError(f"fault {fault.text!r}: a live stream's length is not known; use byte:N or event:N")
    if options.styles or options.speed != 1:
        raise TapeError("a live stream cannot be restyled or sped up; record it, then replay it")
    return options


class Proxy:
    def __init__(
        self,
        routes: Routes,
        pool: Pool,
        options: Options,
        log: Callable[[str], None],
        fault_rate: float = 1.0,
        dialect: str | None = None,
    ) -> None:
        for name, upstream in routes.listed().items():
            if pool.is_itself(upstream.host, upstream.port):
                raise TapeError(f"the upstream of {name} is {upstream}, and {ITSELF}")
        self.routes, self.pool = routes, pool
        self._relays = Relays(pool)
        self.tee: Tee
        self._log, self._fault_rate, self._dialect = log, fault_rate, dialect
        self.fired: set[str] = set()  # the faults, as they were written
        self.configure(options)

    @asynccontextmanager
    async def recording(self, writer: WriterProcess, on_saved: Callable[[list[Saved]], None]) -> AsyncIterator[None]:
        """Connect to the writer process. At the end, whatever is still open is saved as `stopped`."""
        self.tee = Tee(writer, on_saved, self._log)
        try:
            await self.tee.ready()
            yield
        finally:
            await self.tee.close()
            self._relays.close()

    def configure(self, options: Options) -> None:
        self.options = check_live(options)
        self._chance = Random(options.seed)
        self._attempts = Attempts()

    async def handle(self, call: Call, infer: bool = False) -> None:
        if call.is_grpc:
            return await self._pass_grpc(call)
        route = self._route(call, infer)
        if not route:
            listed = ", ".join(self.routes.listed())
            message = f"no route for {clip(redact_url(call.target), 80)}; the routes are {listed}; --upstream adds one"
            self._log(message)
            return await play(call, refusal(404, "no_route", message))
        upstream, target = route
        ours = [pair for pair in call.headers if pair[0][:10].lower() == "x-ssetape-"]
        try:
            options = check_live(self.options.for_request(ours)) if ours else self.options
        except TapeError as error:
            return await play(call, refusal(400, "bad_request", str(error)))
        if is_small(call) or options.faults:
            await call.read(keep=True)
        if upstream.tls:
            await self.pool.load_roots(offer_http2=call.protocol == "HTTP/2")
        request, url = _outgoing(call, upstream, target), upstream.origin + target
        tags = [pair for pair in ours if pair[0].lower() == "x-ssetape-tag"]
        tap = await self.tee.open(call.method, call.target, url, request.headers + tags)
        exchange = Exchange(call, tap, upstream, self._relays, request)
        try:
            if call.wants_websocket:
                await self._run_socket(call, exchange, options, url, request.headers + tags)
            elif options == _UNCHANGED:
                await exchange.run(unchanged(call, self.tee))
            else:
                await self._run_shaped(call, exchange, self._choose_faults(call, options, call.upload.content), url)
        finally:
            exchange.close()

    def _route(self, call: Call, infer: bool) -> tuple[Upstream, str] | None:
        if call.origin:
            return Upstream.parse(call.origin), call.target
        route = self.routes.resolve(call.target, call.headers)
        if infer and not route:
            return self.routes.infer(call.target, call.headers)
        return route

    async def _pass_grpc(self, call: Call) -> None:
        """gRPC that interception has caught by its host goes on working. Sent here on purpose, it is refused."""
        if not call.origin:
            self._log(f"a gRPC call to {clip(redact_url(call.target), 80)} was refused: gRPC is not recorded")
            return await play(call, no_grpc())
        await pass_unrecorded(call, self._relays)

    def count_attempt(self, call: Call, body: bytes | str, method: str = "") -> LiveCall:
        request = fingerprint(Request(method=method or call.method, headers=call.headers), body)
        return self._attempts.count((call.header("x-ssetape-tag"), call.origin, call.target), request)

    def _choose_faults(self, call: Call, options: Options, body: bytes | str, method: str = "") -> Attempt:
        if options.faults is self.options.faults and self._chance.random() >= self._fault_rate:
            return Attempt(replace(options, faults=()))
        if not any(fault.counts_attempts for fault in options.faults):
            return Attempt(options, partial(self._on_fired, None))
        counted = self.count_attempt(call, body, method)
        return Attempt(options.for_attempt(counted.attempts), partial(self._on_fired, counted))

    def _on_fired(self, counted: LiveCall | None, faults: Iterable[Fault]) -> None:
        for fault in faults:
            self.fired.add(fault.text)
            if counted and fault.spoils:
                self._attempts.broke(counted)

    async def _fault_before_headers(self, call: Call, exchange: Exchange, attempt: Attempt, url: str) -> Replay:
        """Play the faults at `headers`. Unless the result is `replaced`, upstream is still to be asked."""
        options = attempt.options
        early = before_headers(self._blank_recording(call, url), options.at(datetime.now(UTC)))
        attempt.on_fired(early.fired)
        if early.fired:
            exchange.tap.inject(", ".join(fault.text for fault in early.fired))
        if early.replaced:
            exchange.tap.describe(delivered=_delivered(early.plan))
            exchange.close(at_us=0)
            await play(call, early.plan, pause_ms=options.close_pause_ms)
        elif early.fired:
            await asyncio.sleep(early.plan.head_ms / 1000)
            exchange.tap.started_ns = time.perf_counter_ns()  # the wait was ours, and must not count as upstream's
        return early

    def _blank_recording(self, call: Call, url: str) -> Recording:
        return Recording(request=Request(method=call.method, url=url), times=[], dialect=self._dialect)

    async def _run_socket(self, call: Call, exchange: Exchange, options: Options, url: str, headers: Headers) -> None:
        from ssetape.proxy.socket_faults import Meddler  # most runs have no WebSocket
        from ssetape.proxy.websocket import SocketRelay

        talk, mouth = talk_for(url), Mouth(call.transport)
        for_handshake = self._choose_faults(call, options, b"")
        if (await self._fault_before_headers(call, exchange, for_handshake, url)).replaced:
            return

        def choose(body: bytes) -> Attempt:
            if talk.has_turns:
                return self._choose_faults(call, options, body, TURN_METHOD)
            return for_handshake  # the socket is one call

        meddler = None
        if _touches_body(options):
            blank = self._blank_recording(call, url)
            meddler = Meddler(call, talk, mouth, self.tee, blank, choose, partial(self._report_unplaced, call))
        open_turn = partial(self.tee.open_now, TURN_METHOD, call.target, url, headers, exchange.tap.key)
        socket = SocketRelay(call, exchange.tap, talk, mouth, open_turn, meddler)
        try:
            await exchange.run(unchanged(call, self.tee), socket.begin)
            await socket.run()
        finally:
            socket.close()

    async def _run_shaped(self, call: Call, exchange: Exchange, attempt: Attempt, url: str) -> None:
        early = await self._fault_before_headers(call, exchange, attempt, url)
        if early.replaced:
            return
        if not _touches_body(attempt.options):
            return await exchange.run(unchanged(call, self.tee))
        outlet = Shaped(call, self.tee, exchange.tap, self._blank_recording(call, url), attempt, early.fired)
        try:
            await exchange.run(outlet)
        finally:
            shaper = outlet.shaper
            if shaper and shaper.finish:
                exchange.linger_s = _LINGER_S if shaper.scene.reader.terminator else _LINGER_PLAIN_S
            self._report_unplaced(call, outlet)

    def _report_unplaced(self, call: Call, outlet: Shaped) -> None:
        if outlet.shaper and not outlet.shaper.finish:
            for fault, why in outlet.shaper.pending.items():
                self._log(f"fault {fault.text!r} had no place in {clip(redact_url(call.target), 80)}: {why}")


async def pass_unrecorded(call: Call, relays: Relays) -> None:
    """Relay a call to the host that it was meant for, with no recording and no fault."""
    upstream = Upstream.parse(call.origin)
    if is_small(call):
        await call.read(keep=True)
    exchange = Exchange(call, Unrecorded(), upstream, relays, _outgoing(call, upstream, call.target))
    try:
        await exchange.run(unchanged(call, None))
    finally:
        exchange.close()


def _delivered(plan: Plan) -> Delivered:
    """What the app gets in place of upstream's response."""
    delivered = Delivered(ending=as_ending(plan.finish), end_ms=plan.end_ms)
    if plan.head:
        delivered.status = plan.head.status
        delivered.headers = [pair for pair in plan.head.headers if pair[0].startswith("retry-after")]
    return delivered


def _touches_body(options: Options) -> bool:
    return bool(options.reshapes or options.delay_ms or options.jitter_ms)


def _outgoing(call: Call, upstream: Upstream, target: str) -> Outgoing:
    passed = call.headers  # an upgrade needs its hop-by-hop headers
    if not call.wants_websocket:
        passed = end_to_end(passed)
    headers: Headers = []
    for name, value in passed:
        lower = name.lower()
        if lower == "host":
            headers.append((name, upstream.authority))
        elif lower != "expect" and not lower.startswith("x-ssetape-"):
            headers.append((name, value))
    if header(headers, "host") is None:
        headers.insert(0, ("Host", upstream.authority))
    if upstream.credentials and header(headers, "authorization") is None:
        headers.append(("Authorization", upstream.credentials))
    if call.protocol == "HTTP/2" and call.header("te") == "trailers":
        headers.append(("te", "trailers"))
    return Outgoing(call.method, target, headers, call.protocol, call.length)
