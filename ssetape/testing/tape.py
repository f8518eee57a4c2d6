"""What the pytest plugin gives a test: a Replayer that knows the right answer."""

import threading
import warnings
from contextlib import suppress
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
from ssetape.proxy.routes import Upstream
from ssetape.replay.run_sweep import final_answer
from ssetape.replay.sweep import Case
from ssetape.shaping.planner import Planner
from ssetape.system.paths import shown
from ssetape.testing.causes import CAUSES, WARNINGS

if TYPE_CHECKING:
    import pytest


class Tape(Replayer):
    def __init__(
        self,
        paths: list[Path],
        recordings: list[Recording] | None,
        patience_s: float | None = None,
        *,
        case: Case | None = None,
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
        self._case, self._options_of_case = case, self.options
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
        if self._case and self.options is self._options_of_case:
            return self._case.expect == "whole"
        if not (self._recordings or self.requests):
            return not self.options.lasting().faults
        return Planner(self.recording).replay(self.options.lasting()).audit(self.recording).whole

    def start(self) -> Self:
        super().start()
        self._start_timer()
        return self

    def _start_timer(self) -> None:
        if self._timer:
            self._timer.start()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer.join()

    def rest(self) -> bool:
        """End the test's connections, and say whether the server is fit for another tape to take over.

        An interceptor remembers its clients, so one that has met any is not.
        """
        self._stop_timer()
        if not (self._loop and self._reach) or self._records or self._reach.server.has_proxied:
            return False
        self._run(self._reach.server.hang_up())
        return not (self.reached or self.refusal or self._reach.server.has_proxied)

    def take_over(self, resting: "Tape") -> None:
        """Start on the server of a tape with the same recordings, and the same settings but for its faults."""
        assert resting._reach is not None
        self._url, self._thread, self._reach = resting._url, resting._thread, resting._reach
        self._loop, resting._loop = resting._loop, None
        self._cleanup = resting._cleanup.pop_all()
        self._reach.server.handler = self._handle
        self._start_timer()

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
        self._stop_timer()
        self._stop_serving()
        if self._scratch:
            self._read_recorded()
            self._scratch.cleanup()

    def _give_up(self) -> None:
        self._overdue = True
        self._stop_serving()

    def _stop_serving(self) -> None:
        super().stop()
        self._loop = None  # a server that was taken over clears it only on the tape that started it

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
        return self._case is not None and lapse.severity == "error"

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
