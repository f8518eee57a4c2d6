"""Masks a response's body as it arrives.

- A chunk is let go only when all of it has been judged, so no piece of a secret is ever written and then taken back.
  A document waits for its end. So does an unfinished event, if a secret may have begun in it.
- Chunks keep their order, sizes and times, and where the body was cut into chunks does not change what is masked.
- Text in UTF-16, or another character set that does not extend ASCII, waits for its end too.
- A compressed body is judged decoded, and let go as it came. Once something in it must be masked, the whole body is
  let go again, decoded.
"""

from bisect import bisect_right
from itertools import accumulate, pairwise

from msgspec import Struct

from ssetape.core import charsets
from ssetape.core.body import Decoder, Undecodable, codings, decoded
from ssetape.core.recording import Recording, header, without
from ssetape.core.redact import aws, layouts, websocket
from ssetape.core.redact.layouts import Layout
from ssetape.core.redact.scrub import Scrubber

# Text that has no end in sight is let go in steps, but for a margin in which a secret may have begun.
_STEP_BYTES = 256 << 10
_MARGIN_BYTES = 32 << 10
_LONGEST_SEPARATOR = 3
_LONGEST_UNFINISHED = 8 << 10  # an unfinished event is looked at anew with each arrival, so a longer one just waits
_UNBUFFERED_CODINGS = (["gzip"], ["x-gzip"], ["deflate"])
_FRAMES = {"aws": aws, "websocket": websocket}


class Cleared(Struct):
    """Chunks that may be written. With `replaces`, they stand in place of all that were cleared before."""

    chunks: list[bytes]
    times_us: list[int]
    replaces: bool = False


class _Window:
    """Decoded chunks in, and the same chunks out, masked, once they are whole."""

    def __init__(self, scrubber: Scrubber, recording: Recording, is_error: bool) -> None:
        self.changed = False
        self.data = bytearray()  # of the chunks that wait
        self._scrubber, self._media_type, self._is_error = scrubber, recording.media_type, is_error
        self._charsets = charsets.declared(header(recording.headers, "content-type"))
        self._sizes: list[int] = []
        self._layout: Layout | None = None
        if recording.status == 101:
            self._layout = layouts.WEBSOCKET
        self._judged = 0  # how much of the data is masked already
        self._searched = 0  # how much is known to hold no later end
        self._let_go = 0  # and how much has been let go, and is only kept to judge the rest by

    def feed(self, chunks: list[bytes], ended: bool = False) -> list[bytes]:
        waited = bool(self._sizes)
        if not (chunks or waited or self.data):
            return []
        self.data += b"".join(chunks)
        self._sizes += map(len, chunks)
        before, self._judged = self._judged, self._judge(ended)
        safe = self._judged
        if self._rest_is_quiet():
            safe = len(self.data)
        if safe == len(self.data) and not (waited or self.changed):
            self._forget(len(chunks), safe)
            return chunks
        if safe == before and not ended:
            return []
        ends = list(accumulate(self._sizes, initial=self._let_go))
        del ends[bisect_right(ends, safe, 1) :]
        view = bytes(memoryview(self.data)[: ends[-1]])
        self._forget(len(ends) - 1, ends[-1])
        return [view[start:end] for start, end in pairwise(ends)]

    def _rest_is_quiet(self) -> bool:
        """Whether an unfinished event can be let go as it is. A stream that stalls in one is then seen to."""
        if not (self._layout and self._layout.separators and 0 < len(self.data) - self._judged <= _LONGEST_UNFINISHED):
            return False
        rest = bytes(self.data[self._judged :])
        return self._scrubber.is_quiet(rest) and (not self._charsets or rest.isascii())

    def _forget(self, chunks: int, let_go: int) -> None:
        size = min(let_go, self._judged)
        del self._sizes[:chunks], self.data[:size]
        self._let_go = let_go - size
        self._judged -= size
        self._searched = max(0, self._searched - size)

    def _judge(self, ended: bool) -> int:
        """Mask what can be, and say how far that is."""
        layout = self._layout = self._layout or self._choose(ended)
        if layout is None and self.data.isspace() and not charsets.is_undecided(self.data):
            return len(self.data)  # blanks that keep the connection open until the reply begins
        if layout is None:
            return self._judged
        end = len(self.data)
        if not ended:
            end = self._last_end(layout)
        if end > self._judged:
            self._mask(layout, end)
            return end
        if layout.waits or len(self.data) - self._judged < _STEP_BYTES:
            return self._judged
        self._mask(layout, len(self.data), before=len(self.data) - self._judged - _MARGIN_BYTES // 2)
        return len(self.data) - _MARGIN_BYTES

    def _choose(self, ended: bool) -> Layout | None:
        if charsets.is_undecided(self.data) and not ended:
            return None
        layout = layouts.choose(self._media_type, self.data, ended)
        if layout is None or layout.frames or not layout.has_text:
            return layout
        self._charsets = charsets.sniffed(self.data) or self._charsets
        if not self._charsets:
            return layout
        if all(map(charsets.extends_ascii, self._charsets)):
            return layout._replace(waits=True)  # a step could end inside a character
        return layouts.DOCUMENT

    def _layout_of(self, text: bytes) -> Layout:
        """That of whole events. Where the body has waited for its end, only its text can tell."""
        if self._layout and self._layout is not layouts.DOCUMENT:
            return self._layout
        return layouts.choose(self._media_type, text, ended=True) or layouts.TEXT

    def _last_end(self, layout: Layout) -> int:
        if layout.frames:
            ends: list[int] = [end for _, end in _FRAMES[layout.frames].whole_frames(self.data, self._judged)]
            return max(ends, default=0)
        start = max(self._judged, self._searched - _LONGEST_SEPARATOR)
        self._searched = len(self.data)
        return layout.last_end(self.data, start)

    def _mask(self, layout: Layout, end: int, before: int | None = None) -> None:
        text = bytes(memoryview(self.data)[self._judged : end])
        if layout.frames:
            masked = _FRAMES[layout.frames].mask(text, self._scrubber, self._is_error)
        elif self._charsets and layout.has_text:
            masked = self._scrubber.mask_in(self._charsets, text, self._layout_of, self._is_error)
        else:
            masked = self._scrubber.mask(text, layout, self._is_error, before)
        if masked != text:
            self.data[self._judged : end] = masked
            self.changed = True


class BodyMask:
    """One body. It keeps the recording's `masked`, `headers` and `truncated` true of what it has cleared."""

    def __init__(self, recording: Recording, scrubber: Scrubber, is_error: bool) -> None:
        self._recording, self._scrubber, self._is_error = recording, scrubber, is_error
        self._window = _Window(scrubber, recording, is_error)
        self._times: list[int] = []  # of the chunks in the window
        names = codings(recording.headers)
        self._compressed = _Compressed(names) if names else None
        self._is_unreadable = False

    @property
    def held_bytes(self) -> int:
        if self._compressed:
            return len(self._window.data) + self._compressed.size
        return len(self._window.data)

    def feed(self, chunks: list[bytes], times_us: list[int]) -> Cleared:
        return self._feed(chunks, times_us, ended=False)

    def close(self) -> Cleared:
        """Clear all that is left. Call it however the body ends, once the recording has its ending."""
        cleared = self._feed([], [], ended=True)
        compressed = self._compressed
        looks_whole = self._recording.ending in ("clean", "unknown", "open")
        if compressed and compressed.is_stored_decoded and not compressed.finished and looks_whole:
            self._note_loss("its compressed data has no end")
        return cleared

    def _feed(self, chunks: list[bytes], times_us: list[int], ended: bool) -> Cleared:
        if self._is_unreadable:
            return Cleared([], [])
        if not (compressed := self._compressed):
            return self._through_window(chunks, times_us, ended)
        plain, problem = compressed.decode(chunks, times_us)
        is_last = ended or problem is not None
        cleared = self._through_window(plain, times_us[: len(plain)], is_last)
        if self._window.changed and not compressed.is_stored_decoded:
            cleared = compressed.begin_anew(cleared)
            self._recording.headers = without(self._recording.headers, "content-encoding", "content-length")
        elif not compressed.is_stored_decoded:
            cleared = compressed.let_go(cleared.chunks, is_last)
        if problem is None:
            return cleared
        if compressed.is_stored_decoded:
            self._is_unreadable = True
            self._note_loss(problem)
            return cleared
        return self._go_on_undecoded(*compressed.rest(), cleared)

    def _through_window(self, chunks: list[bytes], times_us: list[int], ended: bool) -> Cleared:
        self._times += times_us
        chunks = self._window.feed(chunks, ended)
        times_us = self._times[: len(chunks)]
        del self._times[: len(chunks)]
        self._recording.masked |= self._window.changed
        return Cleared(chunks, times_us)

    def _go_on_undecoded(self, chunks: list[bytes], times_us: list[int], before: Cleared) -> Cleared:
        """Judge the rest as it stands, since a body that is wrongly said to be compressed is plain text."""
        self._compressed = None
        self._window = _Window(self._scrubber, self._recording, self._is_error)
        rest = self._through_window(chunks, times_us, ended=False)
        return Cleared(before.chunks + rest.chunks, before.times_us + rest.times_us)

    def _note_loss(self, problem: str) -> None:
        """Stored decoded, the body no longer shows what was wrong with its compression. It must not pass for whole."""
        self._recording.truncated = self._recording.truncated or f"it was decoded to be masked, and {problem}"


class _Compressed:
    """A compressed body as it was sent. All of it is kept, for as long as it may have to be let go again, decoded."""

    def __init__(self, names: list[str]) -> None:
        self.is_stored_decoded = False
        self.size = 0
        self._names = names
        self._decoder: Decoder | None = None
        self._chunks: list[bytes] = []
        self._times: list[int] = []
        self._sound = self._judged = self._let_go = 0  # how many of the chunks are so

    @property
    def finished(self) -> bool:
        return self._decoder is None or self._decoder.finished

    def decode(self, chunks: list[bytes], times_us: list[int]) -> tuple[list[bytes], str | None]:
        """The chunks as far as they can be decoded, and what stopped that."""
        if not self.is_stored_decoded:
            self._chunks += chunks
            self._times += times_us
            self.size += sum(map(len, chunks))
        plain: list[bytes] = []
        try:
            for chunk in chunks:
                self._decoder = self._decoder or Decoder(self._names)
                plain.append(self._decoder.feed(chunk))
                self._sound += 1
        except Undecodable as error:
            # What comes before the damage, in the same chunk, can be read too.
            return plain + self._decoded(len(self._chunks))[self._sound :], str(error)
        return plain, None

    def let_go(self, judged: list[bytes], is_last: bool) -> Cleared:
        """The chunks, as they were sent, for these that have been judged decoded."""
        first, end = self._let_go, min(self._judged + len(judged), self._sound)
        if not is_last and self._names not in _UNBUFFERED_CODINGS:
            # A chunk may hold the start of a block that only a later chunk completes, and so brings to light.
            end = max((self._judged + at for at, chunk in enumerate(judged) if chunk), default=first)
        self._judged += len(judged)
        self._let_go = end
        return Cleared(self._chunks[first:end], self._times[first:end])

    def rest(self) -> tuple[list[bytes], list[int]]:
        return self._chunks[self._let_go :], self._times[self._let_go :]

    def begin_anew(self, cleared: Cleared) -> Cleared:
        chunks = self._decoded(self._judged) + cleared.chunks
        times_us = self._times[: self._judged] + cleared.times_us
        self.is_stored_decoded = True
        self._chunks, self._times, self.size = [], [], 0
        return Cleared(chunks, times_us, replaces=True)

    def _decoded(self, number: int) -> list[bytes]:
        headers = [("content-encoding", ", ".join(self._names))]
        return decoded(Recording(headers=headers, chunks=self._chunks[:number])).chunks()
