"""The `tape` marker's arguments, and the cases and tapes that they stand for."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from ssetape.api import sources
from ssetape.core.errors import TapeError
from ssetape.core.recording import Recording
from ssetape.core.settings import Sweeping, among
from ssetape.core.words import parse_ms
from ssetape.replay.library import Library
from ssetape.replay.run_sweep import RunCase, derive_run
from ssetape.system.paths import shown
from ssetape.testing.new_fixtures import turn_to_record
from ssetape.testing.tape import Tape


@lru_cache(maxsize=32)
def _load(path: Path, dialect: str | None, changed_ns: int) -> list[Recording]:
    return sources.load(path, dialect=dialect)


class Marker:
    """The arguments of `pytest.mark.tape`. The cases of a sweep share one, and with it the reading of its files."""

    def __init__(self, folder: Path, paths: Sequence[str | os.PathLike[str]], options: Mapping[str, Any]) -> None:
        self._paths = [folder / path for path in paths]
        self._sweeps = options.get("sweep", False)
        self._sweep = among(options, Sweeping)
        own = {"sweep", *Sweeping.__annotations__}
        self._options: dict[str, Any] = {"speed": "max"} | {
            name: value for name, value in options.items() if name not in own
        }

    @cached_property
    def _recordings(self) -> list[Recording]:
        if not self._paths:
            raise TapeError('the marker needs a file, as in @pytest.mark.tape("tapes/answer.jsonl")')
        for path in self._paths:
            if not path.exists():
                raise TapeError(f"there is no file {shown(path)}; `pytest --tape-record` records it")
        dialect = self._options.get("dialect")
        return [each for path in self._paths for each in _load(path, dialect, path.stat().st_mtime_ns)]

    @cached_property
    def _library(self) -> Library:
        return Library(self._recordings)

    def _derive(self) -> list[RunCase]:
        if clash := self._options.keys() & {"fault", "split", "restyle"}:
            raise TapeError(f"a sweep sets {min(clash)} itself")
        sweep = derive_run(self._recordings, self._options.get("at"), **self._sweep)
        if sweep.doubt:
            warnings.warn(f"ssetape: {self._paths[0].name}: {sweep.doubt}", stacklevel=1)
        return sweep.cases

    def cases(self) -> Sequence[RunCase | None]:
        """A sweep's cases. Where there can be none, one test runs, to record or to say why."""
        try:
            return self._derive()
        except TapeError:
            return [None]

    def turn_to_record(self, notes: Path) -> AbstractContextManager[bool]:
        """Whether, under --tape-record, this test records. Tests that share a new fixture each add their requests."""
        if len(self._paths) != 1:
            return nullcontext(False)
        by_request = not self._sweeps and self._options.get("match", "request") == "request"
        return turn_to_record(notes, self._paths[0], adds=by_request)

    def recorder(self) -> Tape:
        if self._paths[0].suffix != ".jsonl":
            raise TapeError(f"--tape-record writes fixtures, so {self._paths[0].name} must end in .jsonl")
        return Tape(self._paths, None, **self._options)

    def tape(self, case: RunCase | None) -> Tape:
        if case is None:
            if self._sweeps:
                self._derive()
            return Tape(self._paths, self._recordings, **self._options)
        options = self._options | {"at": None} | case.settings
        if not case.alone:
            options.setdefault("match", "closest")
        patience_s = None
        if case.case.hangs:
            patience_s = 3 * parse_ms(self._sweep["deadline"], "s") / 1000 + 5
        return Tape(self._paths, self._recordings, patience_s, case=case.case, library=self._library, **options)
