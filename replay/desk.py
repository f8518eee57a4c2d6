"""Where a player works out its answers: one at a time, and in the order in which the requests came.

To plan or audit a large recording takes up to tenths of a second. On the serving loop that would spoil the timing of
every response that is being played, so where there are such recordings, the work is done in a thread.
"""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from ssetape.replay.library import Library

T = TypeVar("T")


class Desk:
    def __init__(self, library: Library) -> None:
        """Its lock is held during the work. All else that plans, or changes the player, must take that too."""
        self._library = library
        self._queue = asyncio.Lock()

    async def do(self, work: Callable[[], T]) -> T:
        """If the client leaves meanwhile, its request still counts, so the caller is cancelled only afterwards."""
        if not self._library.has_large:
            return self._locked(work)
        done = asyncio.ensure_future(self._in_thread(work))
        try:
            return await asyncio.shield(done)
        except asyncio.CancelledError:
            await asyncio.wait([done])
            if caller := asyncio.current_task():
                caller.cancel()
            return done.result()

    async def _in_thread(self, work: Callable[[], T]) -> T:
        async with self._queue:
            return await asyncio.to_thread(self._locked, work)

    def _locked(self, work: Callable[[], T]) -> T:
        with self._library.lock:
            return work()
