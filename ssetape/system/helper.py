"""A helper process of our own, with a socket to it. Each side sees the socket close when the other dies."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

_SEND_BUFFER_BYTES = 4 << 20


def start(arguments: Sequence[str]) -> tuple[subprocess.Popen[bytes], socket.socket]:
    """Start Python where neither Ctrl-C nor a closing terminal reaches it. It gets one more argument, for `channel`."""
    ours, theirs = socket.socketpair()
    with theirs:
        for end in (ours, theirs):
            with suppress(OSError):  # macOS refuses a size that Linux only caps
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
        try:
            return _spawn([*arguments, str(theirs.fileno())], theirs), ours
        except BaseException:
            ours.close()
            raise


def _spawn(arguments: list[str], theirs: socket.socket) -> subprocess.Popen[bytes]:
    nothing = subprocess.DEVNULL
    if sys.platform == "win32":
        # A socket is shared with one process, and a virtual environment's python.exe only launches another.
        # So this starts the real one, as multiprocessing does.
        process = subprocess.Popen(
            [getattr(sys, "_base_executable", sys.executable), *arguments],
            env=os.environ | {"__PYVENV_LAUNCHER__": sys.executable},
            stdin=subprocess.PIPE,
            stdout=nothing,
            creationflags=subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW,
        )
        assert process.stdin is not None
        with process.stdin:
            process.stdin.write(theirs.share(process.pid))
        return process
    else:
        command = [sys.executable, *arguments]
        kept = [theirs.fileno()]
        return subprocess.Popen(command, stdin=nothing, stdout=nothing, pass_fds=kept, start_new_session=True)


def channel(argument: str) -> socket.socket:
    """In the helper: its end of the socket. From here on, no signal asks it to end."""
    # A service manager signals every process of a service at once, and the helper has the others' work to finish.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if sys.platform == "win32":
        connection = socket.fromshare(sys.stdin.buffer.read())
    else:
        connection = socket.socket(fileno=int(argument))
    return connection


def give_way() -> None:
    """In the helper: keep its share of the CPU, but never take a core from another process on waking."""
    if sys.platform == "linux":
        with suppress(OSError):  # a sandbox may not allow it
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def is_orphan(parent: int) -> bool:
    """In the helper: whether its parent has died. The socket stays open if the parent had forked, as pools do."""
    if sys.platform == "win32":
        import psutil

        orphaned = not psutil.pid_exists(parent)
    else:
        orphaned = os.getppid() != parent
    return orphaned
