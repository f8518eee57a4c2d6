"""A hop: one answer, recorded on both sides of a server that passed it on.

*Upstream* is what the server got, and *downstream* what it sent. Their formats may differ, so they are compared by
their text. Times can be compared only where the two were live together: the server's own call then began during the
call that was made to it.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import accumulate
from statistics import median
from typing import Literal, NamedTuple

from msgspec import Struct

from ssetape.audit import pieces
from ssetape.audit.conduct import KEPT_OPEN_MS, Lapse, lapse
from ssetape.audit.edits import Edit, edits
from ssetape.audit.judge import Audit, judge
from ssetape.audit.pieces import Piece
from ssetape.audit.reading import may_be_answer
from ssetape.audit.stream import Stream
from ssetape.core.recording import Recording
from ssetape.core.words import seconds

MOST_CANDIDATES = 64  # on each side in time; each is read, and a server makes its call soon after it is called
_CONTEXT = 30
_ROUNDING_MS = 5  # a start is stored to the millisecond


class Change(Struct):
    at: int  # how many characters of upstream's text come before it
    after: str  # the last of those
    lost: str
    added: str


class Passage(Struct):
    """One piece of upstream's text. Times are since upstream's request, and None where they are not known."""

    text: str
    received_ms: float | None
    held_ms: float | None  # until the last of it went on; None too where none of it did
    lost: bool  # all of it


class Hop(Struct, kw_only=True):
    upstream: Literal["a", "b"]
    live: bool  # the two were recorded at once
    passed_as_whole: bool = False  # upstream broke, and nothing downstream says so
    conduct: list[Lapse] = []
    text_path: str | None = None  # where downstream's text was found, if no dialect said
    changes: list[Change] | None = None  # None where the text of a side is not known
    pieces: list[Passage] = []
    median_held_ms: float | None = None
    longest_held_ms: float | None = None
    clocks_differ: bool = False  # text seems to leave before it came, so no time is given


class Side(NamedTuple):
    stream: Stream
    result: Audit

    @classmethod
    def of(cls, recording: Recording) -> "Side":
        stream = Stream(recording)
        return cls(stream, judge(stream))

    @property
    def recording(self) -> Recording:
        return self.stream.recording


def _start_ms(recording: Recording) -> float | None:
    if not recording.started_at:
        return None
    return datetime.fromisoformat(recording.started_at).timestamp() * 1000


def lag_ms(outer: Recording, inner: Recording) -> float | None:
    """How long into `outer` the call `inner` began, if the server that `outer` called can have made it."""
    outer_ms, inner_ms = _start_ms(outer), _start_ms(inner)
    if outer_ms is None or inner_ms is None or outer.request.host == inner.request.host:
        return None
    lag = inner_ms - outer_ms
    lasted_ms = outer.end_ms or max(outer.times or [0])
    if lag < 0 or (lag > lasted_ms + _ROUNDING_MS and outer.ending != "open"):
        return None
    return lag


def hop(a: Side, b: Side) -> Hop | None:
    """None for two recordings that were not live together and have one dialect. Of others, `a` is upstream."""
    if (lag := lag_ms(b.recording, a.recording)) is not None:
        return _compare(Hop(upstream="a", live=True), a, b, lag)
    if (lag := lag_ms(a.recording, b.recording)) is not None:
        return _compare(Hop(upstream="b", live=True), b, a, lag)
    if a.result.dialect == b.result.dialect or "none" in (a.result.dialect, b.result.dialect):
        return None
    if a.result.text is None:
        return _compare(Hop(upstream="b", live=False), b, a, None)
    return _compare(Hop(upstream="a", live=False), a, b, None)


def _compare(found: Hop, upstream: Side, downstream: Side, lag: float | None) -> Hop:
    if lag is not None:
        found.conduct = kept_open(upstream.recording, downstream.recording)
    if upstream.result.text is None:
        return found
    received = pieces.pieces(upstream.stream)
    sent, found.text_path = _sent(downstream, upstream.result.text)
    if sent is None:
        return found
    texts = ["".join(piece.text for piece in side) for side in (received, sent)]
    received_ends, sent_ends = (list(accumulate(len(piece.text) for piece in side)) for side in (received, sent))
    changed = edits(texts[0], texts[1], {0, *received_ends}, {0, *sent_ends})
    found.changes = [_change(edit, *texts) for edit in changed]
    # A server that asked again, and got the rest, has rightly ended well.
    looks_whole = downstream.result.whole and downstream.result.outcome != "limited" and not downstream.result.broken
    says_no_more = len(texts[1].strip()) <= len(texts[0])
    found.passed_as_whole = found.live and _broke(upstream.result) and looks_whole and says_no_more

    for piece, place in zip(received, _last_places(received_ends, changed), strict=True):
        held_ms = None
        sent_ms = None if place is None else sent[bisect_right(sent_ends, place)].at_ms
        if lag is not None and sent_ms is not None and piece.at_ms is not None:
            held_ms = round(sent_ms - lag - piece.at_ms, 3)
        found.pieces.append(Passage(piece.text, piece.at_ms, held_ms, place is None))
    _sum_up_holds(found)
    return found


def _broke(result: Audit) -> bool:
    return result.broken and not result.whole


def _sent(downstream: Side, upstream_text: str) -> tuple[list[Piece] | None, str | None]:
    """Downstream's pieces, and the path to them if we had to find it."""
    stream = downstream.stream
    if downstream.result.text is not None:
        return pieces.pieces(stream), None
    if stream.ordinary and stream.recording.media_type.startswith("text/"):
        return pieces.of_bare_text(stream), None
    if path := pieces.likely_text_path(stream, upstream_text):
        return pieces.at_path(stream, path), path
    return None, None


def _change(edit: Edit, received: str, sent: str) -> Change:
    after = received[max(0, edit.a_start - _CONTEXT) : edit.a_start]
    return Change(edit.a_start, after, received[edit.a_start : edit.a_end], sent[edit.b_start : edit.b_end])


def _last_places(ends: list[int], changed: list[Edit]) -> Iterator[int | None]:
    """For each piece, where in downstream's text the last of its characters that got there lies."""
    start, passed = 0, 0  # `passed` edits begin before the piece's end
    for end in ends:
        while passed < len(changed) and changed[passed].a_start < end:
            passed += 1
        last, before = end - 1, passed - 1
        while before >= 0 and last >= start and last < changed[before].a_end:
            last, before = changed[before].a_start - 1, before - 1
        if last < start:
            yield None
        elif before < 0:
            yield last
        else:
            yield last - changed[before].a_end + changed[before].b_end
        start = end


def _sum_up_holds(found: Hop) -> None:
    holds = [piece.held_ms for piece in found.pieces if piece.held_ms is not None]
    if not holds:
        return
    found.clocks_differ = median(holds) < -_ROUNDING_MS
    for piece in found.pieces:
        if piece.held_ms is not None:
            piece.held_ms = None if found.clocks_differ else max(0.0, piece.held_ms)
    if not found.clocks_differ:
        found.median_held_ms, found.longest_held_ms = round(max(0.0, median(holds)), 3), max(0.0, *holds)


def kept_open(upstream: Recording, downstream: Recording, place: int = 1) -> list[Lapse]:
    lag = lag_ms(downstream, upstream)
    if lag is None or downstream.ending != "client" or downstream.end_ms is None or upstream.end_ms is None:
        return []
    late_ms = lag + upstream.end_ms - downstream.end_ms
    if late_ms < KEPT_OPEN_MS:
        return []
    message = f"The server went on reading the answer for {seconds(late_ms)} after its own client had left."
    return [lapse("kept-upstream-open", message, place)]


def kept_open_among(recordings: Sequence[Recording]) -> list[Lapse]:
    """The same for each call of a file that holds both sides, in the order in which they began."""
    lapses = []
    for index, recording in enumerate(recordings):
        if (recording.end_ms or 0) < KEPT_OPEN_MS:
            continue
        earlier = recordings[max(0, index - MOST_CANDIDATES) : index]
        if any(each.ending == "client" for each in earlier) and (downstream := other_side(recording, earlier)):
            lapses += kept_open(recording, downstream, index + 1)
    return lapses


def _may_pass_on_nothing(upstream: Side, downstream: Side) -> bool:
    if downstream.recording.ending == "client" and not downstream.recording.size:
        return True
    has_nothing = not upstream.result.text or downstream.result.text == ""
    return has_nothing and (may_be_answer(downstream.recording) or downstream.result.broken)


def other_side(recording: Recording, candidates: Iterable[Recording]) -> Recording | None:
    """The candidate that was live with it, and says the same. Of equals, it is the nearest in time."""
    this = Side.of(recording)
    ranked, textless = [], []
    for candidate in candidates:
        if (lag := lag_ms(recording, candidate)) is not None and may_be_answer(candidate):
            upstream, downstream = Side.of(candidate), this
        elif (lag := lag_ms(candidate, recording)) is not None and may_be_answer(recording):
            upstream, downstream = this, Side.of(candidate)
        else:
            continue
        received = upstream.result.text or ""
        sent = "".join(piece.text for piece in _sent(downstream, received)[0] or ())
        likeness = pieces.likeness(received, sent)
        if likeness >= pieces.LEAST_LIKENESS:
            lengths = sorted(map(len, (received, sent)))
            ranked.append(((round(likeness, 1), round(lengths[0] / lengths[1], 1), -lag), candidate))
        elif _may_pass_on_nothing(upstream, downstream):
            textless.append(candidate)
    if ranked:
        return max(ranked, key=lambda each: each[0])[1]
    # A call that failed has no text to go by, so it is paired only where there is no doubt.
    return textless[0] if len(textless) == 1 else None
