"""What the pytest plugin gives a test: a Replayer that knows the right answer."""

import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

from ssetape.api import sources
from ssetape.api.repeat import replay_command
from ssetape.api.replayer import Replayer
from ssetape.audit.conduct import Lapse
from ssetape.audit.judge import Audit, audit
from ssetape.core.errors import TapeError
from ssetape.core.recording import Recording
from ssetape.core.settings import Sweeping, among
from ssetape.core.words import parse_ms
from ssetape.proxy.routes import Upstream
from ssetape.replay.run_sweep import RunCase, derive_run, final_answer
from ssetape.shaping.planner import Planner
from ssetape.system.paths import shown
from ssetape.testing.causes import CAUSES, WARNINGS
from ssetape.testing.new_fixtures import turn_to_record

if TYPE_CHECKING:
    import pytest


class Tape(Replayer):
    def __init__(
        self,
        paths: list[Path],
        recordings: list[Recording] | None,
        patience_s: float | None = None,
        *,
        is_swept: bool = False,
        **options: Any,
    ) -> None:
        """With no `recordings`, it records them. A client that is still there after `patience_s` is cut off."""
        self._scratch = None
        if recordings is None:
            self._scratch = TemporaryDirectory(prefix="ssetape-")
            options |= {"record_missing": True, "db": Path(self._scratch.name) / "tape.db", "at": None}
        else:
            options.pop("upstream", None)
        super().__init__(recordings or paths, **options)
        self._paths, self._recordings = paths, recordings
        self._is_swept = is_swept
        self._overdue = False
        self._timer = threading.Timer(patience_s, self._give_up) if patience_s else None

    @property
    def recording(self) -> Recording:
        """The recording that `at` names, or else the one last served, or else the last."""
        if self._recordings and self.settings.get("at"):
            return sources.pick(self._recordings, self.settings["at"])
        served = [each.recording for each in self.requests[-1:] if each.recording]
        if not (recordings := served or self._recordings or self.recorded):
            raise TapeError("nothing has been recorded yet")
        return recordings[-1]

    @property
    def audit(self) -> Audit:
        """The audit of the recording, with no fault. Where `at` breaks one call of a run, that of the last."""
        if self._recordings and self.settings.get("at"):
            return audit(final_answer(self._recordings))
        return audit(self.recording)

    @property
    def text(self) -> str | None:
        """The recorded answer's text."""
        return self.audit.text

    @property
    def whole(self) -> bool:
        """Whether the answer arrives whole, once any faults for the first attempts are past."""
        if not (self._recordings or self.requests):
            return not self.options.lasting().faults
        return Planner(self.recording).replay(self.options.lasting()).audit(self.recording).whole

    def start(self) -> Self:
        super().start()
        if self._timer:
            self._timer.start()
        return self

    @property
    def port(self) -> int:
        return Upstream.parse(self.url).port

    @property
    def records(self) -> bool:
        return self._records

    @property
    def named_hosts(self) -> list[str]:
        return self._reach.named_hosts if self._reach else []

    def start_on(self, port: int) -> Self:
        """Start on this port, unless it is taken or the marker names another."""
        if port and "port" not in self.settings:
            self.settings["port"] = port
            try:
                with suppress(TapeError):
                    return self.start()
            finally:
                del self.settings["port"]
        return self.start()

    def surround(self, monkeypatch: "pytest.MonkeyPatch") -> None:
        """Point this process's clients at the tape, and in a replay stop those that would reach a provider."""
        from ssetape.testing.guard import Guard, route_aiohttp, route_langchain, spare_sessions
        from ssetape.testing.late_roots import load_late

        variables = self.env
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        if self._interceptor:
            load_late(variables["SSL_CERT_FILE"], monkeypatch)
            route_aiohttp(monkeypatch)
            spare_sessions(monkeypatch)
            if not self._records:
                route_langchain(monkeypatch)
                Guard(self.url, self._interceptor, self._thread).install(monkeypatch)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()
        super().stop()
        if self._scratch:
            self._read_recorded()
            self._scratch.cleanup()

    def _give_up(self) -> None:
        self._overdue = True
        super().stop()

    def problem(self, passed: bool = True) -> str | None:
        """Why a test that used this tape proves nothing, if so. One that failed is told only what may explain that."""
        if self.refusal:
            return self.refusal
        if self._overdue:
            return "the client was still waiting long after its deadline"
        if passed and (failures := [lapse for lapse in self.conduct if self._fails_the_test(lapse)]):
            return str(failures[0])
        if not passed:
            return None
        if not self.played:
            return f"{self._paths[0].name} was never played: build the client in the test, or point it at tape.url"
        if self._recordings is None and not self._paths[0].exists():
            return "nothing was recorded: name the provider with upstream= in the marker, or use its base-URL variable"
        return super().problem()

    def _fails_the_test(self, lapse: Lapse) -> bool:
        """Outside a sweep, a test may mean to show the lapse."""
        return self._is_swept and lapse.severity == "error"

    def warn_of_conduct(self) -> None:
        """The words are the same in each test, so that pytest groups them."""
        for code in dict.fromkeys(lapse.code for lapse in self.conduct if not self._fails_the_test(lapse)):
            warnings.warn(f"ssetape: the app {(CAUSES | WARNINGS)[code]} ({code}); see tape.conduct", stacklevel=1)

    def story(self) -> str:
        """What was served, and the command that serves it again."""
        lines = []
        for received in self.requests[:20]:
            lines.append(str(received))
            if received.delivery:
                lines.append(f"    the client got: {received.delivery.audit().verdict}")
            lines += [f"    {lapse.severity}: {lapse}" for lapse in received.conduct]
        if lines and (unplayed := self.never_played()):
            lines.append(unplayed)
        repeat = replay_command(list(map(shown, self._paths)), self.settings | {"match": self.match, "db": None})
        return "\n".join([*(lines or ["no request came"]), f"repeat: {repeat}"])


@lru_cache(maxsize=32)
def _load(path: Path, dialect: str | None, changed_ns: int) -> list[Recording]:
    return sources.load(path, dialect=dialect)


class Marker:
    """The arguments of `pytest.mark.tape`."""

    def __init__(self, folder: Path, paths: Sequence[str | os.PathLike[str]], options: Mapping[str, Any]) -> None:
        self._paths = [folder / path for path in paths]
        self._sweeps = options.get("sweep", False)
        self._sweep = among(options, Sweeping)
        own = {"sweep", *Sweeping.__annotations__}
        self._options: dict[str, Any] = {"speed": "max"} | {
            name: value for name, value in options.items() if name not in own
        }

    def _recordings(self) -> list[Recording]:
        if not self._paths:
            raise TapeError('the marker needs a file, as in @pytest.mark.tape("tapes/answer.jsonl")')
        for path in self._paths:
            if not path.exists():
                raise TapeError(f"there is no file {shown(path)}; `pytest --tape-record` records it")
        dialect = self._options.get("dialect")
        return [each for path in self._paths for each in _load(path, dialect, path.stat().st_mtime_ns)]

    def _derive(self) -> list[RunCase]:
        if clash := self._options.keys() & {"fault", "split", "restyle"}:
            raise TapeError(f"a sweep sets {min(clash)} itself")
        sweep = derive_run(self._recordings(), self._options.get("at"), **self._sweep)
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
            return Tape(self._paths, self._recordings(), **self._options)
        options = self._options | {"at": None} | case.settings
        if not case.alone:
            options.setdefault("match", "closest")
        patience_s = None
        if case.case.hangs:
            patience_s = 3 * parse_ms(self._sweep["deadline"], "s") / 1000 + 5
        return Tape(self._paths, self._recordings(), patience_s, is_swept=True, **options)
