"""Reads a body back for its audit. A long one stays in the store, and is read from there as it is needed."""

import sqlite3
from array import array
from collections.abc import Callable, Iterable
from copy import copy
from functools import partial
from itertools import accumulate
from typing import cast

import msgspec

from ssetape import framing
from ssetape.core.body import as_sent, codings
from ssetape.core.long_chunks import LongChunks
from ssetape.core.recording import Recording
from ssetape.framing.opaque import Opaque
from ssetape.store import segments
from ssetape.store.segments import Part

LONG_BYTES = 4 << 20
ReadParts = Callable[[], Iterable[Part]]


class _ReadBack(Recording, kw_only=True):
    known_size: int = 0

    @property
    def size(self) -> int:
        return self.known_size


def stored(connection: sqlite3.Connection, recording: Recording) -> Recording:
    """`for_audit` of a recording that is all in the store."""
    assert recording.id is not None
    query = "SELECT coalesce(max(bytes), 0) FROM recordings WHERE id = ? AND ending != 'open'"  # or it may grow
    (size,) = connection.execute(query, [recording.id]).fetchone()
    return for_audit(recording, partial(segments.read_parts, connection, recording.id), size)


def for_audit(recording: Recording, read_parts: ReadParts, size: int) -> Recording:
    """A copy with the body that comes in these parts. It is only to be audited, while the store is open."""
    if size > LONG_BYTES:
        return _long(recording, read_parts)
    whole = copy(recording)
    whole.chunks, times = [], []
    for chunks, arrivals in read_parts():
        whole.chunks += chunks
        times += arrivals
    if recording.times is not None:
        whole.times = times
    return whole


def _long(recording: Recording, read_parts: ReadParts) -> Recording:
    ends, times = array("q", [0]), array("d")
    for chunks, arrivals in read_parts():
        ends.extend(accumulate(map(len, chunks), initial=ends.pop()))
        times.extend(arrivals)
    whole = _ReadBack(**msgspec.structs.asdict(recording), known_size=ends[-1])
    long_chunks = LongChunks(lambda: (chunks for chunks, _ in read_parts()), ends[1:])
    whole.chunks = cast(list[bytes], long_chunks)
    if recording.times is not None:
        whole.times = cast(list[float], times)
    start = as_sent(whole).opening(LONG_BYTES)
    if _is_opaque(recording, start):
        long_chunks.batches = lambda: [[start]]
    return whole


def _is_opaque(recording: Recording, start: bytes) -> bool:
    """Whether the audit will ask no more of the rest than its size."""
    is_plain_success = not codings(recording.headers) and 200 <= (recording.status or 0) < 400
    return is_plain_success and framing.choose(recording, start) is Opaque
