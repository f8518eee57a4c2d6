"""Passes one server from each case of a sweep to the next, as starting one costs more than most cases do.

Each case still has a tape of its own, with a new player, and no connection lasts from one case to another.
"""

import os
from typing import NamedTuple

from ssetape.testing.kept_ports import KeptPorts
from ssetape.testing.marker import Marker
from ssetape.testing.tape import Tape


class _Surroundings(NamedTuple):
    """What a tape's variables were worked out from."""

    folder: int  # the working one's inode, as a test may have deleted it
    environ: dict[str, str]

    @classmethod
    def now(cls) -> "_Surroundings":
        environ = dict(os.environ)
        environ.pop("PYTEST_CURRENT_TEST", None)
        return cls(os.stat(os.curdir).st_ino, environ)


class Handover:
    def __init__(self, marker: Marker, ports: KeptPorts) -> None:
        self.marker, self._ports = marker, ports
        self._is_over = False
        self._resting: Tape | None = None
        self._surroundings: _Surroundings | None = None

    def start(self, tape: Tape, test: str) -> None:
        before, self._surroundings = self._surroundings, _Surroundings.now()
        if self._resting and before == self._surroundings and not tape.records:
            tape.take_over(self._resting)
            self._resting = None
        else:
            self._stop_resting()
            self._ports.start(tape, test)

    def end(self, tape: Tape) -> None:
        if not self._is_over and tape.rest():
            self._resting = tape
        else:
            tape.stop()

    def close(self) -> None:
        """No further case follows, though the last may still be running."""
        self._is_over = True
        self._stop_resting()

    def _stop_resting(self) -> None:
        if self._resting:
            self._resting.stop()
            self._resting = None
