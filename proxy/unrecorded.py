"""A tap for an exchange that is relayed and not recorded."""

import time

from ssetape.core.recording import Ending
from ssetape.proxy.tee import Tap


class Unrecorded(Tap):
    """No tee knows of it, so what it is told goes nowhere."""

    def __init__(self) -> None:
        self.key = 0
        self._noted = None
        self.started_ns = time.perf_counter_ns()
        self.now_us = 0
        self.ended = False

    def add(self, data: bytes) -> None:
        pass

    def end(self, ending: Ending, cause: str | None = None, at_us: int | None = None) -> None:
        self.ended = True
