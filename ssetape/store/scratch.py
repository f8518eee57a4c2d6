"""A stand-in for a store that needs bringing up to date, but cannot or must not be written.

The small tables are copied to a temporary database of the current version, to which the store is attached.
SQLite looks a name up in the main database first, so `recordings` and `runs` are the copies, and the bodies
are read where they lie. A process makes the copy once for as long as the store does not change.
"""

import sqlite3
import threading
from contextlib import closing
from functools import lru_cache
from pathlib import Path

from ssetape.store import files

_COPIED = ("runs", "recordings")
_LEFT_IN_PLACE = {"chunks": "VIEW", "segments": "TABLE", "exchanges": "TABLE"}
_one_at_a_time = threading.Lock()
State = tuple[tuple[int, int], ...]


def state_of(store: Path) -> State:
    """A value that changes when the store is written."""
    stats = [path.stat() for path in (store, files.beside(store, "wal")) if path.exists()]
    return tuple((stat.st_mtime_ns, stat.st_size) for stat in stats if stat.st_size)


class StandIn:
    """The copy lasts as long as this object does."""

    def __init__(self, store: Path) -> None:
        from tempfile import TemporaryDirectory

        from ssetape.store import schema

        self._store = store
        self._folder = TemporaryDirectory(prefix="ssetape-", ignore_cleanup_errors=True)
        self._address = Path(self._folder.name, "stand-in.db").as_uri()
        with closing(files.connect(self._address)) as connection:
            schema.upgrade(connection)
            for name, kind in _LEFT_IN_PLACE.items():
                connection.execute(f"DROP {kind} {name}")
        with closing(self.connect()) as connection, connection:
            connection.execute("BEGIN")
            for table in _COPIED:
                _copy(connection, table)

    def connect(self) -> sqlite3.Connection:
        connection = files.connect(self._address)
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("ATTACH ? AS original", [files.uri(self._store, writing=False)])
        return connection


def _copy(connection: sqlite3.Connection, table: str) -> None:
    in_both = (
        "SELECT name FROM pragma_table_info(?1, 'main') INTERSECT SELECT name FROM pragma_table_info(?1, 'original')"
    )
    columns = ", ".join(name for (name,) in connection.execute(in_both, [table]))
    if columns:
        connection.execute(f"INSERT INTO main.{table} ({columns}) SELECT {columns} FROM original.{table}")


@lru_cache(maxsize=2)
def _cached(store: Path, state: State) -> StandIn:
    return StandIn(store)


def stand_in(store: Path) -> StandIn:
    with _one_at_a_time:
        return _cached(store.resolve(), state_of(store))
