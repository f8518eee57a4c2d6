"""The lines that `record` logs. An attempt that went wrong, and each one after it, has its time."""

from datetime import datetime
from typing import NamedTuple

from cachetools import LRUCache

from ssetape.audit.conduct import is_soon_after, went_wrong
from ssetape.cli.render import saved_line
from ssetape.cli.terminal import dim
from ssetape.core.words import local_time, seconds
from ssetape.store.updates import Saved

_MOST_REMEMBERED = 10_000


class _Failed(NamedTuple):
    attempt: int
    started_s: float
    ended_s: float


class AttemptLog:
    def __init__(self) -> None:
        self._failed: LRUCache[str, _Failed] = LRUCache(_MOST_REMEMBERED)

    def line(self, saved: Saved) -> str:
        text = saved_line(saved)
        before = self._failed.pop(saved.repeat_key, None)
        has_failed = went_wrong(saved.outcome, saved.broken, saved.injected)
        if not (saved.started_at and (before or has_failed)):
            return text
        started_s = datetime.fromisoformat(saved.started_at).timestamp()
        attempt, note = 1, f"at {local_time(saved.started_at, 'milliseconds')}"
        if before and is_soon_after(before.started_s, before.ended_s, started_s):
            attempt = before.attempt + 1
            note = f"attempt {attempt} {note}, {seconds(max(0, started_s - before.ended_s) * 1000)} after the last"
        if has_failed:
            self._failed[saved.repeat_key] = _Failed(attempt, started_s, started_s + (saved.took_ms or 0) / 1000)
        return f"{text} {dim(f'({note})')}"
