"""What `record` says: a line for each exchange as it ends, and a summary of the run."""

import sys

from ssetape.api.recorder import Recorder
from ssetape.audit.conduct import Lapse
from ssetape.cli.attempt_log import AttemptLog
from ssetape.cli.console import MOST_SUMMARISED, Console
from ssetape.cli.render import saved_line
from ssetape.core.words import count, some_of
from ssetape.store.updates import Saved


class RecordLog:
    def __init__(self, console: Console, has_command: bool) -> None:
        self._console, self._has_command = console, has_command
        # A command keeps its terminal to itself until it ends.
        self._is_quiet = has_command and sys.stderr.isatty()
        self._attempts = AttemptLog()
        self._total = self._broken = 0
        self._first_broken: list[Saved] = []
        self._lapses: list[Lapse] = []
        self._problem: str | None = None

    @property
    def passes_check(self) -> bool:
        """Known once the summary has been given."""
        return not (self._broken or self._problem) and all(lapse.severity != "error" for lapse in self._lapses)

    def on_saved(self, saved: Saved) -> None:
        self._total += 1
        self._broken += saved.broken
        if saved.broken and len(self._first_broken) < MOST_SUMMARISED:
            self._first_broken.append(saved)
        if not self._is_quiet:
            self._console.line(self._attempts.line(saved))

    def summarise(self, recorder: Recorder) -> None:
        console = self._console
        self._lapses = _conduct(recorder)
        console.note(self._tally(recorder))
        if self._has_command:
            for saved in self._first_broken:
                console.line(saved_line(saved))
        for lapse in self._lapses[:MOST_SUMMARISED]:
            console.note(f"{lapse.severity}: {lapse} (request {lapse.place} of the run)")
        self._problem = recorder.problem()
        if self._problem:
            console.note(self._problem)
        if self._lapses or (self._broken and self._total > 1):
            console.note(f"next: ssetape show run:{recorder.run}")
        elif self._broken:
            console.note(f"next: ssetape show {self._first_broken[0].id}, or ssetape list --broken")
        elif self._has_command and not (self._total or recorder.lost):
            console.note(f"the command made no call through the proxy; {_what_to_add(recorder)}")

    def _tally(self, recorder: Recorder) -> str:
        text = f"recorded {count(self._total, 'exchange')}, {self._broken or 'none'} broken"
        # Such a request gets a sound answer, so the count of broken ones leaves it out.
        if cut_tools := {lapse.place for lapse in self._lapses if lapse.code == "ran-incomplete-tool"}:
            text += f", {len(cut_tools)} with the result of a cut tool call"
        if recorder.lost:
            text += f"; {recorder.lost} lost, in whole or in part"
        if recorder.run:
            text += f", as run:{recorder.run}"
        return text


def _conduct(recorder: Recorder) -> list[Lapse]:
    from ssetape.store import Store, hops, run_conduct

    if recorder.run is None or recorder.lost:
        return []
    with Store(recorder.db, audits=False) as store:
        lapses = run_conduct.of_run(store, recorder.run)
        kept_open = hops.lapses_in_run(store, recorder.run)
    if lapses is None:
        recorder.log(f"too much went wrong to judge the app's conduct now; `ssetape show run:{recorder.run}` does")
    return (lapses or []) + kept_open


def _what_to_add(recorder: Recorder) -> str:
    """Advice for a command none of whose calls came."""
    if recorder.certificate is None:
        return "without interception it must read a base-URL variable, which --upstream NAME=URL sets"
    if recorder.reached:
        return f"it reached {some_of(recorder.reached)}: if a model is there, add --intercept HOST"
    return "for a plain-HTTP server, or a client that ignores HTTPS_PROXY, add --upstream NAME=URL, as in ollama=URL"
