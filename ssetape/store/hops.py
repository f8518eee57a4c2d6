"""Finds the recording from the other side of a server."""

from ssetape.audit import hops
from ssetape.audit.conduct import KEPT_OPEN_MS, Lapse
from ssetape.core.recording import Recording
from ssetape.store import runs
from ssetape.store.database import Store

_ELSEWHERE = "SELECT other.id FROM recordings this, recordings other WHERE this.id = ? AND other.host != this.host"
# These two only narrow the search, so each has a second to spare. A call that is still open counts as an hour long.
_AROUND = f"""{_ELSEWHERE}
    AND other.started_at BETWEEN strftime('%Y-%m-%dT%H:%M:%fZ', this.started_at, '-1 hour') AND this.started_at
    AND (julianday(this.started_at) - julianday(other.started_at)) * 86400
        < coalesce(other.duration_ms / 1000, 3600) + 1
"""
_WITHIN = f"""{_ELSEWHERE}
    AND other.started_at BETWEEN this.started_at
    AND strftime('%Y-%m-%dT%H:%M:%fZ', this.started_at, (coalesce(this.duration_ms / 1000, 3600) + 1) || ' seconds')
"""
_OUTLIVED_A_CLIENT = """
    SELECT DISTINCT this.id FROM recordings gone CROSS JOIN recordings this
    WHERE gone.started_at >= (
        SELECT strftime('%Y-%m-%dT%H:%M:%fZ', min(started_at), '-1 hour') FROM recordings WHERE run = :run
    ) AND gone.ending = 'client' AND gone.host != this.host AND this.started_at BETWEEN gone.started_at
        AND strftime('%Y-%m-%dT%H:%M:%fZ', gone.started_at, (gone.duration_ms / 1000 + 1) || ' seconds')
    AND +this.run = :run AND +this.id >= :first AND +this.id < :after AND this.duration_ms >= :least_ms ORDER BY this.id
"""


def other_side(store: Store, recording: Recording, dialect: str | None = None) -> Recording | None:
    def load(number: int) -> Recording:
        candidate = store.load(number)
        candidate.dialect = dialect or candidate.dialect
        return candidate

    numbers = _ids(store, recording, f"{_AROUND} ORDER BY other.started_at DESC")
    numbers += _ids(store, recording, f"{_WITHIN} ORDER BY other.started_at")
    return hops.other_side(recording, map(load, dict.fromkeys(numbers)))


def lapses_of(store: Store, recording: Recording) -> list[Lapse]:
    """Whether this call of a server's went on after the server's own client had left."""
    if (recording.end_ms or 0) < KEPT_OPEN_MS:
        return []
    if not _ids(store, recording, f"{_AROUND} AND other.ending = 'client'"):
        return []
    downstream = other_side(store, recording)
    if downstream is None:
        return []
    place = 1
    if recording.run and recording.id:
        place += runs.recording_ids(store, recording.run).index(recording.id)
    return hops.kept_open(recording, downstream, place)


def lapses_in_run(store: Store, run: int, ids: range = range(1 << 62)) -> list[Lapse]:
    """The same for each of a run's calls with these ids. The other side is usually in another run."""
    wanted = {"run": run, "first": ids.start, "after": ids.stop, "least_ms": KEPT_OPEN_MS}
    found = store.connection.execute(_OUTLIVED_A_CLIENT, wanted).fetchall()
    return [lapse for (number,) in found for lapse in lapses_of(store, store.load(number))]


def _ids(store: Store, recording: Recording, query: str) -> list[int]:
    return [number for (number,) in store.connection.execute(f"{query} LIMIT {hops.MOST_CANDIDATES}", [recording.id])]
