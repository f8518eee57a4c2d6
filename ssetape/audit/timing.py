"""What the arrival times say: how long the waits were, and whether they mean trouble."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from heapq import merge
from itertools import chain, pairwise, repeat
from operator import itemgetter, mul, sub
from typing import NamedTuple

from msgspec import Struct

from ssetape.audit.stream import Stream, events_before
from ssetape.core.recording import header
from ssetape.core.words import count, seconds
from ssetape.dialects.base import CONTENT
from ssetape.dialects.session import Session

STALL_MS = 5000
BUFFER_WAIT_MS = 1000
BURST_MS = 50
BURST_EVENTS = 20
# A short answer is a burst if most of it comes at once.
SHORT_BURST_EVENTS = 5
SHORT_BURST_SHARE = 0.8
# An SDK's timer starts before ours does, so it leaves a little before its stated time-out.
PATIENCE_SHARE = 0.9
SPARK_BINS = 24


class Timing(Struct):
    first_byte_ms: float | None = None
    first_token_ms: float | None = None
    longest_gap_ms: float | None = None
    gave_up_after_ms: float | None = None  # the app left during a stall of this length


class _Wait(NamedTuple):
    """A stretch of time, which began when `offset` bytes had arrived."""

    from_ms: float
    to_ms: float
    offset: int

    @property
    def ms(self) -> float:
        return self.to_ms - self.from_ms


def measure(stream: Stream) -> Timing:
    """Take the figures, and add the timing findings to the stream's."""
    recording, reader = stream.recording, stream.reader
    times = recording.times
    if times is None or isinstance(reader, Session):
        return Timing()
    timing = Timing(first_token_ms=_first_token_ms(stream))
    quiet_since_ms = recording.headers_ms or 0
    if times:
        last_ms = times[-1] if recording.end_ms is None else recording.end_ms
        longest_ms = max(map(sub, times[1:], times), default=0)
        timing.first_byte_ms = times[0]
        timing.longest_gap_ms = round(max(longest_ms, last_ms - times[-1]), 3)
        quiet_since_ms = times[-1]
        if stream.framing.streams and max(times[0], timing.longest_gap_ms) >= BUFFER_WAIT_MS:
            _find_waits(stream, last_ms)
        if stream.has_terminator and (stream.framing.fillers or "ping" in reader.kinds):
            quiet_since_ms = _find_pings(stream, last_ms) or quiet_since_ms
    if recording.turn and recording.turn.unasked and timing.first_token_ms == timing.first_byte_ms:
        timing.first_byte_ms = timing.first_token_ms = None  # no message and no event marks when its wait began
    timing.gave_up_after_ms = _gave_up_after_ms(stream, quiet_since_ms)
    return timing


def sparkline(stream: Stream) -> str | None:
    """A digit for each slice of the duration, from 0 (nothing arrived) to 9 (the most chunks)."""
    times = stream.recording.times
    if not times:
        return None
    width_ms = max(stream.recording.end_ms or 0, times[-1]) / SPARK_BINS
    edges_ms = map(mul, range(1, SPARK_BINS), repeat(width_ms))
    arrived = list(map(bisect_right, repeat(times), edges_ms))
    counts = list(map(sub, [*arrived, len(times)], [0, *arrived]))
    most = max(counts)
    digits = {each: str(math.ceil(9 * each / most)) for each in set(counts)}
    return "".join(itemgetter(*counts)(digits))


def _first_token_ms(stream: Stream) -> float | None:
    for index, kind in enumerate(stream.reader.kinds):
        if kind in CONTENT:
            return stream.body.time_at(stream.events[index].end)
    return None


def _gave_up_after_ms(stream: Stream, quiet_since_ms: float) -> float | None:
    recording = stream.recording
    # Such an ending has a cause only where the silence was the app's own doing.
    if recording.ending != "client" or recording.end_ms is None or recording.cause:
        return None
    waited_ms = recording.end_ms - quiet_since_ms
    if waited_ms < min(STALL_MS, PATIENCE_SHARE * _patience_ms(stream)):
        return None
    return waited_ms


def _patience_ms(stream: Stream) -> float:
    """The app's time-out, which the official SDKs state in a header."""
    headers = stream.recording.request.headers
    stated = header(headers, "x-stainless-read-timeout") or header(headers, "x-stainless-timeout")
    try:
        return float(stated or "inf") * 1000
    except ValueError:
        return float("inf")


def _long_waits(stream: Stream, last_ms: float) -> Iterator[_Wait]:
    """Before the first arrival, between two, and after the last."""
    body = stream.body
    if not body.times:
        return
    moments = chain([0.0], body.times)
    if not body.problem:  # or more arrived than could be decoded
        moments = chain(moments, [last_ms])
    for index, (from_ms, to_ms) in enumerate(pairwise(moments)):
        if to_ms - from_ms >= BUFFER_WAIT_MS:
            yield _Wait(from_ms, to_ms, body.ends[index - 1] if index else 0)


def _find_waits(stream: Stream, last_ms: float) -> None:
    reader = stream.reader
    tokens = sum(kind in CONTENT for kind in reader.kinds)
    least_burst = min(BURST_EVENTS, max(SHORT_BURST_EVENTS, SHORT_BURST_SHARE * tokens))
    for wait in _long_waits(stream, last_ms):
        seen = events_before(stream.events, wait.offset)
        if reader.ended_at and seen >= reader.ended_at:
            return
        if wait.ms >= STALL_MS and wait.from_ms == wait.offset == 0:
            reader.findings.add("slow-start", "info", f"The first byte took {seconds(wait.ms)}.", None, 0)
        elif wait.ms >= STALL_MS:
            message = f"Nothing arrived for {seconds(wait.ms)}, from {seconds(wait.from_ms)} on."
            reader.findings.add("stall", "warning", message, seen or None, wait.offset)
        burst = _tokens_by(stream, seen, wait.to_ms + BURST_MS)
        if burst >= least_burst:
            message = (
                f"After a wait of {seconds(wait.ms)}, {count(burst, 'event')} of content came at once: "
                "something is buffering."
            )
            reader.findings.add("buffering", "warning", message, seen + 1, wait.offset)


def _tokens_by(stream: Stream, seen: int, at_ms: float) -> int:
    """How many events of content, after the first `seen` events, had come by this time."""
    body = stream.body
    offset = body.ends[bisect_right(body.times or [], at_ms) - 1]
    kinds = stream.reader.kinds[seen : events_before(stream.events, offset)]
    return sum(kind in CONTENT for kind in kinds)


def _find_pings(stream: Stream, last_ms: float) -> float | None:
    """Report long stretches with pings and nothing else. Returns the start of one that never ended."""
    body, reader = stream.body, stream.reader
    fillers = ((end, True) for end in stream.framing.fillers)
    events = ((event.end, kind == "ping") for event, kind in zip(stream.events, reader.kinds, strict=True))
    last_news = 0  # where the last event that was no ping ends
    pinged = False
    for offset, is_ping in merge(fillers, events):
        if not is_ping:
            if pinged:
                _note_pings(stream, last_news, body.time_at(offset) or 0)
            last_news = offset
        pinged = is_ping
    if pinged and not reader.ended_at:
        return _note_pings(stream, last_news, last_ms)
    return None


def _note_pings(stream: Stream, offset: int, until_ms: float) -> float | None:
    """Returns when the stretch began, if it was long enough to report."""
    wait = _Wait(stream.body.time_at(offset) or 0, until_ms, offset)
    if wait.ms < STALL_MS:
        return None
    message = f"Only pings arrived for {seconds(wait.ms)}, so no read time-out would fire."
    stream.reader.findings.add("pings-only", "warning", message, events_before(stream.events, offset) or None, offset)
    return wait.from_ms
