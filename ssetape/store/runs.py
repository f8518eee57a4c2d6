"""Runs in a store: `run:N`, `run:last` and `run:TAG`."""

from typing import Any

from ssetape.core.errors import TapeError
from ssetape.store.database import Store

Row = dict[str, Any]
PREFIX = "run:"
_LONGEST_ID = 18  # digits; a longer number does not fit SQLite's integers
_HAS_RECORDINGS = "EXISTS (SELECT 1 FROM recordings WHERE run = runs.id)"
_LISTING = """
    SELECT runs.id, runs.started_at, runs.tag, command, file,
        count(*) AS exchanges, count(retry_of) AS retries, sum(broken) AS broken,
        sum(ending = 'open') AS streaming, min(recordings.id) AS first_id, max(recordings.id) AS last_id,
        min(CASE WHEN broken THEN recordings.id END) AS first_broken_id,
        sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
        round((max(julianday(recordings.started_at) + coalesce(duration_ms, 0) / 86400000.0)
            - min(julianday(recordings.started_at))) * 86400000) AS duration_ms
    FROM (SELECT * FROM runs WHERE {wanted} ORDER BY id DESC LIMIT :limit) AS runs
    JOIN recordings ON run = runs.id GROUP BY runs.id ORDER BY runs.id DESC"""


def is_run(source: object) -> bool:
    return isinstance(source, str) and source.startswith(PREFIX)


def query_for(source: str) -> tuple[str, str]:
    """The SQL that finds a run's id, and its one value. Of several runs with one tag, it is the newest."""
    name = source.removeprefix(PREFIX).encode(errors="replace").decode()
    if name == "last":
        condition = "? IS NOT NULL"
    elif name.isascii() and name.isdigit() and len(name) <= _LONGEST_ID:
        condition = "id = ?"
    else:
        condition = "tag = ?"
    return f"SELECT id FROM runs WHERE {condition} AND {_HAS_RECORDINGS} ORDER BY id DESC LIMIT 1", name


def find(store: Store, source: str) -> int:
    query, name = query_for(source)
    for (number,) in store.connection.execute(query, [name]).fetchall():
        return int(number)
    raise TapeError(f"there is no {source} in {store.path}; `ssetape runs` shows what is there")


def recording_ids(store: Store, run: int) -> list[int]:
    """In the order in which they began."""
    found = store.connection.execute("SELECT id FROM recordings WHERE run = ? ORDER BY id", [run])
    return [number for (number,) in found]


def listing(store: Store, limit: int | None = None, *, tag: str | None = None, run: int | None = None) -> list[Row]:
    """A row for each run, newest first."""
    wanted = f"{_HAS_RECORDINGS} AND (:tag IS NULL OR tag = :tag) AND (:run IS NULL OR id = :run)"
    found = store.connection.execute(_LISTING.format(wanted=wanted), {"limit": limit or -1, "tag": tag, "run": run})
    names = [column[0] for column in found.description]
    return [dict(zip(names, row, strict=True)) for row in found]
