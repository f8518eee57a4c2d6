"""The output side of the shaper: bytes and waits in, timed writes out, under the options' split and pace.

There are two clocks. The source's is the time at which a byte arrived, and only moves forward. Ours is the time at
which it goes out: it follows the source's at the chosen speed, and faults, delay and jitter add to it.
"""

from functools import cached_property
from random import Random

from ssetape.shaping.options import Options
from ssetape.shaping.plan import Write
from ssetape.shaping.scene import Scene
from ssetape.shaping.splits import Splitter, parse_split

# Most clients merge chunks that come together, so the first cuts that are meant to hurt get a pause.
SPACING_MS = 2.0
MOST_SPACED = 250


class Pacer:
    def __init__(self, scene: Scene, options: Options, source_ms: float, clock_ms: float) -> None:
        self.clock_ms = clock_ms
        self._scene, self._options = scene, options
        self._source_ms = source_ms
        self._splitter: Splitter | None = None  # made at the first byte, when the framing is known
        self._unsplit = bytearray()
        self._writes: list[Write] = []
        self._has_written = False
        self._last_write_ms = clock_ms
        self._spaced = 0
        self._held: list[bytes] | None = None

    @cached_property
    def _jitter(self) -> Random:
        return Random(self._options.seed + 1)

    def take(self) -> list[Write]:
        writes, self._writes = self._writes, []
        return writes

    def pass_time(self, source_ms: float) -> None:
        if source_ms <= self._source_ms:
            return
        delay_ms = self._options.delay_ms
        if delay_ms is None:
            self.clock_ms += (source_ms - self._source_ms) / self._options.speed
        elif not self._scene.complete:
            # A fixed gap replaces the source's waits, but a live chunk cannot go out before it has come.
            self.clock_ms = max(self.clock_ms, source_ms - delay_ms)
        self._source_ms = source_ms

    def put(self, data: bytes) -> None:
        options = self._options
        if not options.split or not data:
            self._write(data)
            return
        if self._splitter is None:
            self._splitter = parse_split(options.split)(type(self._scene.framing), Random(options.seed))
        start = 0
        for cut in self._splitter.cuts(data):
            piece = data[start:cut]
            if self._unsplit:
                piece = bytes(self._unsplit) + piece
                self._unsplit.clear()
            self._write(piece)
            start = cut
        self._unsplit += data[start:]

    def flush(self) -> None:
        """Write what the split is still holding."""
        if self._splitter and self._unsplit:
            self._write(bytes(self._unsplit))
            self._unsplit.clear()
            self._splitter.restart()

    def hold(self) -> None:
        """Keep every write from now on, until `release`."""
        if self._held is None:
            self._held = []

    def release(self) -> None:
        at_ms = max(self.clock_ms, self._last_write_ms)
        self._writes += [(at_ms, data) for data in self._held or ()]
        self._held = None

    def _write(self, data: bytes) -> None:
        if not data:
            return
        options = self._options
        if self._has_written and options.delay_ms:
            self.clock_ms += options.delay_ms
        if options.jitter_ms:
            self.clock_ms += self._jitter.uniform(0, options.jitter_ms)
        earliest_ms = self._last_write_ms
        if self._spaced < MOST_SPACED and self._is_meant_to_hurt(data):
            self._spaced += 1
            earliest_ms += SPACING_MS
        self._has_written = True
        self._last_write_ms = max(self.clock_ms, earliest_ms)
        if self._held is None:
            self._writes.append((self._last_write_ms, data))
        else:
            self._held.append(data)

    def _is_meant_to_hurt(self, data: bytes) -> bool:
        starts_inside_character = 0x80 <= data[0] < 0xC0
        split = self._options.split
        return split == "awkward" or (split is not None and starts_inside_character)
