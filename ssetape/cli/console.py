"""What a running server does with the terminal: log lines, signals, and the user's command."""

import gc
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from queue import Full, Queue

import click

from ssetape.cli.terminal import has_colour
from ssetape.core.words import printable
from ssetape.system import processes
from ssetape.system.signals import Signals

MOST_SUMMARISED = 20  # lines of one kind, after a command


class Console:
    """Writes to standard error from a thread, so that a full pipe never holds up a stream."""

    def __init__(self) -> None:
        self._lines: Queue[str | None] = Queue(10_000)
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    def line(self, text: str) -> None:
        """Text that is already safe to print."""
        with suppress(Full):
            self._lines.put_nowait(text)

    def note(self, text: str) -> None:
        """A note may quote a request or a recording, and neither may steer the terminal or forge a line."""
        self.line("ssetape: " + printable(text).replace("\n", "\\n"))

    def close(self) -> None:
        with suppress(Full):
            self._lines.put(None, timeout=0.2)
        self._thread.join(0.3)

    def _write(self) -> None:
        coloured = has_colour(sys.stderr)
        # Unbuffered, since a thread that is stuck in `sys.stderr` holds a lock that the exit needs.
        with suppress(OSError), open(sys.stderr.fileno(), "wb", buffering=0, closefd=False) as stream:
            while True:
                lines = [self._lines.get()]
                lines += [self._lines.get() for _ in range(self._lines.qsize())]
                text = "".join(f"{line}\n" for line in lines if line is not None)
                if not coloured:
                    text = click.unstyle(text)
                data = text.encode(sys.stderr.encoding, "backslashreplace")
                while data:
                    data = data[stream.write(data) :]
                if None in lines:
                    return


class Foreground:
    """The wait until a server should stop: for a signal, or for the user's command to end."""

    def __init__(self, command: Sequence[str]) -> None:
        if command:
            processes.find(command[0])
        self._command = command
        self._signals = Signals()

    def wait(self, variables: Mapping[str, str]) -> int:
        """Returns the exit status."""
        # A full collection over thousands of connections would pause every stream.
        gc.freeze()
        gc.set_threshold(20_000, 50, 1000)
        if not self._command:
            self._signals.wait_for_stop()
            return 0
        if status := self._signals.stopped_already():
            return status
        child = processes.start(self._command, env=os.environ | variables, close_fds=False)
        return self._signals.wait_for(child)
