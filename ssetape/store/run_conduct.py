"""What a store's recordings show of the app: its lapses, and its attempts at one request."""

from ssetape.audit.conduct import REACH, Lapse
from ssetape.audit.outline import Attempt, lapses_at, outline_of_some
from ssetape.core.recording import Recording
from ssetape.store.database import Store
from ssetape.store.runs import recording_ids
from ssetape.store.shelf import StoredShelf

_WENT_WRONG = "broken OR outcome IN ('cancelled', 'limited') OR injected IS NOT NULL"
_MOST_READ = 1000


def of_run(store: Store, run: int) -> list[Lapse] | None:
    """The app's lapses in a run. Only what went wrong, and what followed it, is read, so a sound run costs little.

    None where so much went wrong that reading it would keep the user waiting.
    """
    rows = store.connection.execute(
        f"SELECT id, {_WENT_WRONG}, retry_of IS NOT NULL FROM recordings WHERE run = ? ORDER BY id", [run]
    )
    wanted: dict[int, int] = {}  # ids, by place
    read_until = 0
    for place, (number, went_wrong, is_retry) in enumerate(rows.fetchall(), 1):
        if went_wrong:
            read_until = place + REACH
        if is_retry or place <= read_until:
            wanted[place] = number
    if len(wanted) > _MOST_READ:
        return None
    judged = StoredShelf(store, list(wanted.values())).judged()
    return outline_of_some(zip(wanted, judged, strict=True)).conduct


def lapses_of(store: Store, recording: Recording) -> list[Lapse]:
    """Those that this recording's request shows."""
    if recording.run is None or recording.id is None:
        return []
    numbers = recording_ids(store, recording.run)
    place = numbers.index(recording.id) + 1
    before = numbers[max(0, place - 1 - REACH) : place - 1]
    query = f"SELECT 1 FROM recordings WHERE id IN ({', '.join('?' * len(before))}) AND ({_WENT_WRONG})"
    if not store.connection.execute(query, before).fetchall():
        return []
    return lapses_at(place, StoredShelf(store, numbers).judged_at)


def attempts(store: Store, number: int) -> list[Attempt]:
    """Every attempt at the request that this recording answers, if there were several."""
    rows = store.connection.execute(
        "SELECT other.id FROM recordings this JOIN recordings other USING (repeat_key) "
        "WHERE this.id = ? AND other.id >= coalesce(this.retry_of, this.id) "
        "AND coalesce(other.retry_of, other.id) = coalesce(this.retry_of, this.id) ORDER BY other.id",
        [number],
    ).fetchall()
    if len(rows) < 2:
        return []
    judged = StoredShelf(store, [each for (each,) in rows]).judged()
    return outline_of_some(enumerate(judged, 1)).attempts
