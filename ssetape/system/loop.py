"""The event loop: uvloop, or on Windows, which uvloop does not run on, asyncio's selector loop.

Windows' default loop would not do. It keeps a read posted on every socket, so a connection cannot be handed
to TLS without losing bytes, and it shuts a socket down before it closes it, so a reset goes out as a FIN.
It also closes a listening socket for good when one client resets its connection before it is accepted.
"""

import asyncio
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run(main: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        from ssetape.system.windows_loop import run
    else:
        from uvloop import run
    return run(main)


def new() -> asyncio.AbstractEventLoop:
    """For a caller that runs and closes the loop itself, and times nothing to the millisecond."""
    if sys.platform == "win32":
        from ssetape.system.windows_loop import Loop
    else:
        from uvloop import Loop
    return Loop()


def proactors() -> list[type]:
    """What an app's own loop calls in place of a socket's `connect` and `send`. Each method takes the socket first."""
    if sys.platform == "win32":
        return [asyncio.IocpProactor]
    else:
        return []
