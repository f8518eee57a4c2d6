"""Keeps the writer's store at its path.

An open file can be deleted or moved, as by `git clean`, and SQLite goes on writing to it without a word.
But it can still be read through the open connection. So when the files at the path are no longer ours,
the log is folded into the old file, which makes a moved one whole, and this run is copied to a new store.
Earlier runs stay deleted, or go where they were moved. (Windows lets no open file be deleted or moved.)

A file that is emptied in place, as by `> tape.db`, takes what it held with it. Its log is then of no use, and would
make a damaged store of it, so both are deleted, and the run goes on in a new one.
"""

import sqlite3
from contextlib import ExitStack, suppress
from pathlib import Path

from ssetape.store import files
from ssetape.store.database import Store
from ssetape.store.updates import Orders
from ssetape.system import private

_LOCK_WAIT_MS = 200
_NO_FILE = (-1, -1)


class Keeper:
    """A store that is open for one recorder, whose `name` marks its open streams."""

    def __init__(self, path: Path, orders: Orders) -> None:
        self.path, self._orders = path, orders
        with ExitStack() as stack:
            self.store = Store(path, create=True, audits=False)
            self.connection = self.store.connection
            stack.callback(self.connection.close)
            self.name = stack.enter_context(files.recorder_lock(path))
            self.connection.execute(f"PRAGMA busy_timeout = {_LOCK_WAIT_MS}")
            self.connection.execute("PRAGMA secure_delete = ON")
            self.close = stack.pop_all().close
        self._log = [files.beside(path, suffix) for suffix in ("wal", "shm")]
        for each in self._log:
            private.protect_like(each, path)
        watched = [path, *self._log, files.beside(path, f"{self.name}.lock")]
        self.was_emptied = False
        self._ours = {each: files.identity(each) for each in watched}

    def run_id(self) -> int:
        """Call it in a transaction."""
        return self.store.run_id(self._orders.run, self._orders.token)

    def fold_log(self) -> None:
        """Leave all in the store's own file, as far as readers allow, so that a copy of that alone is whole."""
        with suppress(sqlite3.Error):
            self.connection.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def is_displaced(self) -> bool:
        with suppress(OSError):
            self.was_emptied |= self.path.stat().st_size == 0 and self._is_ours(self.path)
        return self.was_emptied or not all(map(self._is_ours, self._ours))

    def _is_ours(self, path: Path) -> bool:
        return files.identity(path) == self._ours[path]

    def successor(self) -> tuple["Keeper", int]:
        """A keeper of what is now at the path, with this run in it, and by how much the run's ids have risen.

        If it raises, nothing is lost yet, and it can be called again. Afterwards, `was_emptied` says that the run
        could not be taken along.
        """
        if self.was_emptied:
            self.close()
            for path in filter(self._is_ours, [*self._log, self.path]):
                path.resolve().unlink(missing_ok=True)
            self._ours = dict.fromkeys(self._ours, _NO_FILE)  # a new file may get the number of an old one
            return Keeper(self.path, self._orders), 0
        self.fold_log()
        if self._is_ours(self.path):
            # Only the log or the lock is gone. Connections in one process share a log, so this one goes first.
            self.close()
            return Keeper(self.path, self._orders), 0
        for path in filter(self._is_ours, self._log):
            path.unlink(missing_ok=True)  # another database must never take our log for its own
        new = Keeper(self.path, self._orders)
        try:
            with new.store.transaction():
                shift = new._take_run(self.store)
        except BaseException as error:
            if not self._is_damaged(error):
                new.close()
                raise
            self.was_emptied, shift = True, 0  # and another recorder was the first to notice
        self.close()
        return new, shift

    def _is_damaged(self, error: BaseException) -> bool:
        """Whether this error came of our own file, and not of the new one."""
        if type(error) is not sqlite3.DatabaseError:
            return False
        try:
            return bool(self.connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",))
        except sqlite3.DatabaseError:
            return True

    def _take_run(self, old: Store) -> int:
        old_run = old.find_run(self._orders.token)
        if old_run is None:
            return 0
        # The new store may be an earlier copy of the old one.
        self.store.erase(self.store.ids_of_run(self._orders.token))
        shift = self._room_for(old.ids_of_run(self._orders.token))
        values = {"old_run": old_run, "run": self.run_id(), "shift": shift, "name": self.name}
        ours = "(SELECT id FROM recordings WHERE run = :old_run)"
        changed = {
            "id": "id + :shift",
            "recording_id": "recording_id + :shift",
            "run": ":run",
            "retry_of": f"iif(retry_of IN {ours}, retry_of + :shift, NULL)",
            "recorder": "iif(recorder IS NULL, NULL, :name)",
        }
        for table, key in files.TABLES.items():
            columns = [name for (name,) in self.connection.execute("SELECT name FROM pragma_table_info(?)", [table])]
            selected = ", ".join(changed.get(name, name) for name in columns)
            rows = old.connection.execute(f"SELECT {selected} FROM {table} WHERE {key} IN {ours}", values)
            self.connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", rows)
        return shift

    def _room_for(self, numbers: list[int]) -> int:
        """The user has seen these ids, so they rise only if this store has given some of them away."""
        taken = self.store.ids()
        if set(numbers).isdisjoint(taken):
            return 0
        return taken[-1] + 1 - numbers[0]
