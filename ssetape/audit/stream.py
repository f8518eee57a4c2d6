"""A recording read as events: the common ground of the audit, the displays and the fault planner."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter

from msgspec import Struct

from ssetape import dialects
from ssetape.audit import reading
from ssetape.core import jsonish
from ssetape.core.body import decoded
from ssetape.core.findings import Finding
from ssetape.core.recording import Recording
from ssetape.core.words import clip
from ssetape.dialects.base import Kind
from ssetape.dialects.described import is_description
from ssetape.dialects.plain import Plain
from ssetape.dialects.reports import calls_itself_error, in_place_of_answer
from ssetape.framing.base import Event, Stray


class EventRow(Struct):
    """An event as it is listed."""

    seq: int
    t_ms: float | None
    type: str
    kind: Kind
    start: int
    end: int
    data: str


def events_before(events: Sequence[Event], offset: int) -> int:
    """How many events lie wholly within the first `offset` bytes."""
    return bisect_right(events, offset, key=attrgetter("end"))


class Stream:
    def __init__(self, recording: Recording, lean: bool = False) -> None:
        """With `lean`, the events of a very long stream lack their data, but for the first and the last."""
        self.recording = recording
        self.body = decoded(recording)
        found = reading.read_lean(recording, self.body) if lean else reading.read(recording, self.body.data)
        self.framing, self.events, self.reader = found.framing, found.events, found.reader
        self.ordinary = found.ordinary
        self._read_flaws()
        self.reader.feed(found.with_data(self.body))
        for stray in self.framing.strays:
            self._read_stray(stray)
        answered = self.reader.finish(self.ended_cleanly, self.framing.cut)
        self.whole = self._is_whole(answered)

    @property
    def ended_cleanly(self) -> bool:
        """Whether HTTP ended properly, as far as the recording says."""
        return self.recording.ending in ("clean", "unknown")

    @property
    def encoding_cut(self) -> bool:
        """Whether HTTP ended properly in the middle of the compressed data."""
        return self.body.unfinished and self.ended_cleanly and not self.recording.truncated

    @property
    def speaks_dialect(self) -> bool:
        """Whether we know what its events mean."""
        return not self.ordinary and not isinstance(self.reader, Plain)

    @property
    def has_terminator(self) -> bool:
        """Whether a cut could be told from the end by the events alone."""
        return self.speaks_dialect or bool(self.reader.terminator or self.reader.ended_at or self.framing.closer)

    @property
    def dialect_option(self) -> str | None:
        """A `--dialect` under which every cut of this stream is seen as one, if it has a terminator."""
        given = self.recording.dialect
        if self.speaks_dialect:
            return self.reader.name
        if self.reader.terminator or not self.reader.ended_at:
            return given
        if is_description(given):
            return f"{given},end=[DONE]"
        return "end=[DONE]"

    @property
    def last_place(self) -> tuple[int | None, int]:
        """The event and the byte for a finding about the end."""
        return len(self.events) or None, self.body.size

    def is_past_its_event(self, finding: Finding) -> bool:
        """A finding about what lies between events carries the number of the one before, which did nothing wrong."""
        if not finding.event or finding.byte is None or finding.event > len(self.events):
            return False
        return finding.byte >= self.events[finding.event - 1].end

    def rows(self, after: int = 0) -> Iterator[EventRow]:
        for seq in range(after + 1, len(self.events) + 1):
            event, kind = self.events[seq - 1], self.reader.kinds[seq - 1]
            data = event.data.decode(errors="replace")
            at_ms = self.body.time_at(event.end)
            yield EventRow(seq, at_ms, dialects.event_type(event), kind, event.start, event.end, data)

    def _is_whole(self, answered: bool) -> bool:
        if self.recording.truncated or self.encoding_cut or self.framing.unclosed:
            return False
        if self.framing.streams:
            return answered
        # A client has a body that is not streamed only once HTTP has ended.
        if not self.ended_cleanly or not self.recording.status or self.framing.cut:
            return False
        return self.ordinary or (bool(self.events) and answered)

    def _read_flaws(self) -> None:
        if self.ordinary:
            return
        for flaw in self.framing.flaws:
            number = events_before(self.events, flaw.offset) + 1
            self.reader.findings.violate(flaw.code, flaw.message, number, flaw.offset)

    def _read_stray(self, stray: Stray) -> None:
        """Clients skip lines that are no event, so an error reported there goes unseen."""
        findings = self.reader.findings
        place = (events_before(self.events, stray.start) or None, stray.start)
        text = b"\n".join(stray.lines).decode(errors="replace").strip()
        if not text:
            message = "A line holds only spaces, so it is not the blank line that ends an event."
            findings.add("trailing-space", "warning", message, *place)
        elif (report := _report_in(stray, text)) is not None:
            self.reader.fail(report, place)
        elif any(line.lstrip().startswith(b"<") and b">" in line for line in stray.lines):
            findings.violate("html", f"The stream holds HTML: {clip(text, 80)}", *place)
        else:
            findings.add("stray-line", "warning", f"Clients skip a line that is no event: {clip(text, 60)}", *place)


def _report_in(stray: Stray, text: str) -> object | None:
    """The error in stray lines: an `error:` line, or bare JSON."""
    for line in stray.lines:
        if line.startswith(b"error:"):
            said = line.removeprefix(b"error:").decode(errors="replace")
            return jsonish.load_object(said) or said
    if not text.startswith(("{", "[")):
        return None
    report = jsonish.load_object(text.strip("[]"))
    if "detail" in report or calls_itself_error(report) or in_place_of_answer(report):
        return report
    return None
