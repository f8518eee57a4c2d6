"""The relay's side of recording: it only appends to lists, and hands them to the writer process in batches.

- Traffic does not wait for the store. A writer that is behind has a backlog, which is bounded.
- Only traffic that outruns a working writer by tens of MiB is slowed, as that is better than losing it.
  A writer that has stalled, or whose store fails, slows nothing: past the bound, bodies are cut and new
  exchanges dropped. A body never resumes after a hole.
- No loss is silent. Every exchange is awaited until the writer says that it is saved, and any other fate
  is told to the user and counted in `lost`.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from ssetape.core.fingerprint import Upload
from ssetape.core.recording import MAX_STORED_BYTES, Cue, Ending, Head, Headers
from ssetape.core.words import count
from ssetape.proxy.writer_link import WriterLink
from ssetape.store.launch import WriterProcess
from ssetape.store.updates import Batch, End, Opening, Report, Said, Saved, Update

FLUSH_S = 0.15
PATIENCE_S = 60.0  # with a writer that says nothing, when its answer is needed
_APART_S = 0.02  # the least time between batches that are sent early
_SETTLE_S = 0.2
_FEW_STREAMS = 16
_ENOUGH_ENDINGS = 128  # to keep the writer at work
_MOST_UPDATES = 48  # in one batch
_STEP_S = 0.001
_BATCH_BYTES = 1 << 20
_CONGESTED_BYTES = 24 << 20
_BACKLOG_BYTES = 64 << 20
_WORKING_BACKLOG_BYTES = 512 << 20  # while the writer is at work; one upload alone may be 64 MiB
_STALL_S = 3.0
_CONGESTED_WAIT_S = 0.05  # the longest that a new request waits


class Tap:
    """One exchange. Its times are microseconds since it was opened."""

    # With hundreds of streams, each further object that an arrival touches is a miss in the processor's cache.
    __slots__ = (
        *("started_ns", "now_us", "ended", "_size", "_checkpoint", "_chunks", "_times_us"),
        *("key", "orphaned", "_noted", "_tee"),
    )

    def __init__(self, tee: "Tee", key: int, opening: Opening) -> None:
        self.key = key
        self.started_ns = time.perf_counter_ns()
        self.now_us = 0  # when the bytes being added arrived
        self.ended = False
        self.orphaned = False  # the app's side is over, and upstream is read on
        self._tee = tee
        self._chunks: list[bytes] = []
        self._times_us: list[int] = []
        self._noted: Update | None = Update(key, opening=opening)  # what is new, but for chunks
        self._size = 0
        self._checkpoint = _BATCH_BYTES  # the size at which `add` next has more to do than append

    def elapsed_us(self) -> int:
        return (time.perf_counter_ns() - self.started_ns) // 1000

    def add(self, data: bytes) -> None:
        self._size += len(data)
        if self._size > self._checkpoint and not (data := self._pass_checkpoint(data)):
            return
        self._chunks.append(data)
        self._times_us.append(self.now_us)

    def _pass_checkpoint(self, data: bytes) -> bytes:
        """Send a large body on early. Returns as much of `data` as is within the limit."""
        self._tee.flush_soon()
        self._checkpoint = min(self._size + _BATCH_BYTES, MAX_STORED_BYTES)
        excess = self._size - MAX_STORED_BYTES
        if excess <= 0:
            return data
        if excess <= len(data):
            self._note().truncated = f"it is larger than the limit of {MAX_STORED_BYTES >> 20} MiB"
        return data[:-excess]

    def sent(self, upload: Upload) -> None:
        self._note().upload = upload.size, upload.content

    def answered(self, head: Head) -> None:
        update = self._note()
        update.head, update.head_us = head, self.now_us

    def describe(self, **facts: object) -> None:
        """Set further fields of the `Recording`, such as `protocol` or `connection`, before the exchange ends."""
        update = self._note()
        update.facts = (update.facts or {}) | facts

    def told(self, size: int, message: bytes | None) -> None:
        """The app has sent a WebSocket message. Of audio and video, only the size is kept."""
        said = self._said()
        said.size += size
        if message is not None:
            said.messages.append(message)

    def cue(self, cue: Cue) -> None:
        self._said().cues.append(cue)

    def _said(self) -> Said:
        update = self._note()
        update.said = update.said or Said()
        return update.said

    def inject(self, what: str) -> None:
        self.describe(injected=what)

    def end(self, ending: Ending, cause: str | None = None, at_us: int | None = None) -> None:
        if self.ended:
            return
        if at_us is None:
            at_us = self.elapsed_us()
        self.ended = True
        self._note().end = End(ending, at_us, cause)
        self._tee.ended()

    def _note(self) -> Update:
        self._noted = self._noted or Update(self.key)
        return self._noted

    def take_update(self) -> Update | None:
        """All that is new since the last call."""
        if not (self._noted or self._chunks):
            return None
        update = self._noted or Update(self.key)
        update.chunks, update.times_us = self._chunks, self._times_us
        self._noted, self._chunks, self._times_us = None, [], []
        return update


class Tee:
    def __init__(
        self, writer: WriterProcess, on_saved: Callable[[list[Saved]], None], on_problem: Callable[[str], None]
    ) -> None:
        self.lost = 0  # exchanges that were not saved, or not whole
        self._on_saved, self._on_problem = on_saved, on_problem
        self._loop = asyncio.get_running_loop()
        self._link = WriterLink(writer, self._hear, self._mourn)
        self._taps: list[Tap] = []
        self._unsent: deque[list[Update]] = deque()
        self._opened = self._saved_whole = 0
        self._awaited: set[int] = set()  # the keys that the writer has been sent, and should yet save whole
        self._heard = asyncio.Event()
        self._told: set[str] = set()  # of the present trouble
        self._timer: asyncio.TimerHandle | None = None
        self._flushed_at = 0.0
        self._hurried = False
        self._ended_unsent = 0

    async def ready(self) -> None:
        """Have the writer open the store, or raise why it cannot."""
        await self._link.start()

    @property
    def congested(self) -> bool:
        """Whether traffic comes much faster than a working writer takes it."""
        return self._link.backlog_bytes > _CONGESTED_BYTES and not self._trouble()

    def _trouble(self) -> str | None:
        """Why the backlog is not shrinking, if it is not."""
        if self._link.failure:
            return f"the store could not be written ({self._link.failure})"
        if self._link.silent_s > _STALL_S:
            return "the process that writes the store was busy or stalled"
        return None

    async def open(self, method: str, path: str, url: str, headers: Headers) -> Tap:
        if self.congested:
            await asyncio.sleep(_CONGESTED_WAIT_S)
        return self.open_now(method, path, url, headers)

    def open_now(self, method: str, path: str, url: str, headers: Headers, socket: int | None = None) -> Tap:
        self._opened += 1
        tap = Tap(self, self._opened, Opening(time.time(), method, path, url, headers, socket))
        self._taps.append(tap)
        self._timer = self._timer or self._loop.call_later(FLUSH_S, self._flush)
        return tap

    def ended(self) -> None:
        # A person at a terminal wants the verdict now. Under load, larger batches cost less, up to a point.
        self._ended_unsent += 1
        if len(self._taps) < _FEW_STREAMS or self._ended_unsent >= _ENOUGH_ENDINGS:
            self.flush_soon(self._flushed_at + _APART_S - self._loop.time())

    def flush_soon(self, after_s: float = 0) -> None:
        if self._timer and not self._hurried:
            self._timer.cancel()
            self._timer = self._loop.call_later(max(after_s, 0.001), self._flush)
            self._hurried = True

    async def settle(self, orphans_s: float) -> None:
        """Give open exchanges a moment to end, as an app is often done just before its exchange is.

        Those that are read on after an injected cut get `orphans_s`.
        """
        started = self._loop.time()

        def is_worth_waiting_for(tap: Tap) -> bool:
            patience_s = orphans_s if tap.orphaned else _SETTLE_S
            return not tap.ended and self._loop.time() - started < patience_s

        while any(map(is_worth_waiting_for, self._taps)):
            await asyncio.sleep(0.005)

    async def sync(self, patience_s: float = PATIENCE_S) -> None:
        """Return once all so far is in the store, or the store has refused it, or the writer is silent that long."""
        self._flush()
        self._send_all()
        link, sent = self._link, self._link.sent
        while link.reported < sent and link.silent_s < patience_s and not link.failure:
            self._heard.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._heard.wait(), patience_s - link.silent_s)

    async def close(self) -> None:
        await self.settle(orphans_s=0.5)
        for tap in self._taps:
            tap.end("client" if tap.orphaned else "stopped")
        self._flush()
        self._send_all()
        await self._link.close(PATIENCE_S)
        self._lose(self._awaited)
        if self.lost:
            self._on_problem(f"{count(self.lost, 'exchange')} could not be saved whole")

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._send_all()
        updates = [update for tap in self._taps if (update := tap.take_update())]
        self._taps = [tap for tap in self._taps if not tap.ended]
        self._ended_unsent = 0
        if overflow := self._check_backlog():
            updates = self._shed(updates, overflow)
        self._unsent += (updates[start : start + _MOST_UPDATES] for start in range(0, len(updates), _MOST_UPDATES))
        self._send_in_steps()
        self._flushed_at, self._hurried, self._timer = self._loop.time(), False, None
        if self._taps or self._link.reported < self._link.sent:
            self._timer = self._loop.call_later(FLUSH_S, self._flush)

    def _send_in_steps(self) -> None:
        """To pack and send the news of hundreds of streams at once would hold them all up for milliseconds."""
        if self._unsent:
            self._send(self._unsent.popleft())
        if self._unsent:
            self._loop.call_later(_STEP_S, self._send_in_steps)

    def _send_all(self) -> None:
        while self._unsent:
            self._send(self._unsent.popleft())

    def _send(self, updates: list[Update]) -> None:
        self._awaited.update(update.key for update in updates if update.opening)
        self._link.send(Batch(updates, more_follows=bool(self._unsent)))

    def _check_backlog(self) -> str | None:
        """Tell the user of a writer that is behind. Returns the reason, if it can be sent no more."""
        backlog, trouble = self._link.backlog_bytes, self._trouble()
        if trouble and not self._link.failure:  # of which the writer tells
            self._tell("the process that writes the store is busy or stalled; traffic goes on, and waits in memory")
        elif self.congested:
            self._tell("traffic comes faster than it can be stored, so it is being slowed")
        if trouble and backlog > _BACKLOG_BYTES:
            return trouble
        if backlog > _WORKING_BACKLOG_BYTES:
            return "traffic came faster than it could be stored"
        return None

    def _shed(self, updates: list[Update], reason: str) -> list[Update]:
        """Drop new exchanges, and cut the bodies of others. Their endings are still sent."""
        kept = []
        for update in updates:
            if update.opening:
                self.lost += 1
                continue
            if update.chunks or update.upload or update.said:
                update.said = None
                update.chunks, update.times_us, update.upload = [], [], None
                update.truncated = reason
                self._lose({update.key})
            kept.append(update)
        if updates:
            self._tell(f"too much is waiting in memory, so exchanges are now being cut or dropped: {reason}")
        return kept

    def _tell(self, problem: str) -> None:
        if problem not in self._told:
            self._told.add(problem)
            self._on_problem(problem)

    def _lose(self, keys: set[int]) -> None:
        self.lost += len(self._awaited & keys)
        self._awaited -= keys

    def _hear(self, report: Report) -> None:
        self._heard.set()
        if not self._link.backlog_bytes:
            self._told.clear()
        if report.store_was_emptied:
            self.lost += self._saved_whole
            self._saved_whole = 0
        awaited_before = len(self._awaited)
        self._awaited.difference_update(saved.key for saved in report.saved)
        self._saved_whole += awaited_before - len(self._awaited)
        self._lose(set(report.given_up))
        if report.store_is_gone:
            self._awaited.clear()
            self.lost = self._opened
        for note in report.notes:
            self._on_problem(note)
        if report.saved:
            self._on_saved(report.saved)

    def _mourn(self) -> None:
        cost = f", and {count(len(self._awaited), 'exchange')} with it" if self._awaited else ""
        self._lose(self._awaited)
        self._heard.set()
        self._on_problem(f"the process that writes the store has died{cost}; a new one takes over")
