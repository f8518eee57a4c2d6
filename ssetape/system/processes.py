"""Starting a user's command, and ending it with all that it started.

No process is forked here without an exec, which is unsafe with threads, and on macOS even without them.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ssetape.core.errors import TapeError
from ssetape.system.shell import command_line

Process = subprocess.Popen[bytes]
# On Windows, Ctrl-C interrupts no wait for a process or a thread, so a long wait is made of short ones.
LONGEST_WAIT_S = 0.1


def find(program: str) -> str:
    """Its path. On Windows, `npm` is `npm.cmd`, which the system itself would not look for."""
    if not (path := shutil.which(program)):
        raise TapeError(f"cannot run {program}: there is no such program")
    return path


def start(command: Sequence[str], **options: Any) -> Process:
    """Start a command that shares our terminal. The options are those of `Popen`. A string is a line for the shell."""
    if isinstance(command, str):
        return subprocess.Popen(command, shell=True, **options)
    path = find(command[0])
    try:
        if sys.platform != "win32":
            return subprocess.Popen(command, **options)
        elif path.lower().endswith((".cmd", ".bat")):
            return subprocess.Popen(_batch_line(path, command[1:]), shell=True, **options)
        else:
            return subprocess.Popen([path, *command[1:]], **options)
    except OSError as error:
        raise TapeError(f"cannot run {command[0]}: {error.strerror}") from None


def _batch_line(path: str, arguments: Sequence[str]) -> str:
    """cmd reads the arguments again. It takes an unquoted `&`, or any line break, for the end of the command."""
    if any("\n" in word for word in arguments):
        raise TapeError(f"cannot run {path}: Windows cannot pass a line break to a batch file")
    return command_line([path, *arguments])


class Tree:
    """A command that Ctrl-C does not reach, with all that it starts."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        if sys.platform == "win32":
            from ssetape.system.windows_job import Job

            self._job = Job()
            self.process = start(command, creationflags=Job.FLAGS, **options)
            self._job.adopt(self.process.pid)
        else:
            self.process = start(command, start_new_session=True, **options)

    def wait(self, timeout_s: float) -> int | None:
        """The command's exit status, or None if it is still running by then."""
        until_s = time.monotonic() + timeout_s
        while (left_s := until_s - time.monotonic()) > 0:
            with suppress(subprocess.TimeoutExpired):
                return self.process.wait(min(left_s, LONGEST_WAIT_S))
        return self.process.poll()

    def end(self, patience_s: float = 0) -> None:
        """Kill them all, even those that the command has exited and left behind. Any thread may call it.

        With `patience_s` they are first asked to stop, where the system has a way to ask.
        """
        if sys.platform == "win32":
            self._job.kill()
        else:
            # macOS gives EPERM for a group that holds only zombies.
            with suppress(ProcessLookupError, PermissionError):
                if patience_s:
                    self._ask_to_stop(patience_s)
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    if sys.platform != "win32":

        def _ask_to_stop(self, patience_s: float) -> None:
            """Raises ProcessLookupError once all have gone. A shell goes at once, so it alone tells nothing."""
            os.killpg(self.process.pid, signal.SIGTERM)
            until_s = time.monotonic() + patience_s
            while time.monotonic() < until_s:
                self.process.poll()
                os.killpg(self.process.pid, 0)
                time.sleep(0.02)
