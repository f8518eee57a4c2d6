"""Which recordings are further attempts at one request."""

import sqlite3
from datetime import datetime

from ssetape.audit.conduct import is_soon_after, went_wrong
from ssetape.core.recording import Recording

_NEWEST = 1 << 62
# After an injected cut, the attempt ended for the app while upstream was still being read.
_ATTEMPT_BEFORE = """
    SELECT coalesce(retry_of, id), started_at, coalesce(json_extract(details, '$.delivered.end_ms'), duration_ms),
        outcome, broken, injected
    FROM recordings JOIN exchanges ON recording_id = id WHERE repeat_key = ? AND id < ? ORDER BY id DESC LIMIT 1"""


def first_attempt(connection: sqlite3.Connection, recording: Recording, repeat_key: str) -> int | None:
    """A request is a retry if the same one went wrong shortly before it started."""
    if not (recording.request.method and recording.started_at):
        return None
    before = connection.execute(_ATTEMPT_BEFORE, (repeat_key, recording.id or _NEWEST)).fetchone()
    if before is None:
        return None
    first, started_at, duration_ms, outcome, broken, injected = before
    if not (went_wrong(outcome, broken, injected) and started_at):
        return None
    apart = datetime.fromisoformat(recording.started_at) - datetime.fromisoformat(started_at)
    if is_soon_after(0, (duration_ms or 0) / 1000, apart.total_seconds()):
        return int(first)
    return None
