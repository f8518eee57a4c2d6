"""An open store: finding, reading, importing and deleting recordings.

The audit's rules take longer to load than a listing takes to run, so this package imports them only to audit.
"""

import sqlite3
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, ClassVar, Self

import msgspec

from ssetape.core.errors import TapeError
from ssetape.core.jsonish import mend
from ssetape.core.recording import Recording, Request, Run
from ssetape.core.stored import VERSION
from ssetape.store import files, rows, scratch, segments, upkeep
from ssetape.store.twins import Twins

if TYPE_CHECKING:
    from ssetape.audit.judge import Audit

_LONGEST_ID = 18  # digits; a longer number does not fit SQLite's integers


def as_imported(recording: Recording) -> Recording:
    """A copy that is in no store yet, and that nobody is still recording."""
    new = msgspec.structs.replace(recording, id=None, run=None)
    if new.ending == "open":
        new.ending = "stopped"
    return new


class Store:
    """Whatever its file's version, an open store has today's tables, with audits by today's rules.

    `create` is for writing: it makes a missing store, and refuses a read-only one.
    `read_only` leaves the file as it is, so that an older ssetape can still open it.
    `audits=False` leaves stale audits alone, for a caller that reads only recordings.
    """

    # Called, if a front end sets it, while many stale audits are being redone.
    progress: ClassVar[upkeep.Progress | None] = None

    def __init__(
        self, path: files.PathLike | None = None, create: bool = False, *, read_only: bool = False, audits: bool = True
    ) -> None:
        self.path = files.locate(path)
        self._create, self._audits = create, audits
        if not (create or self.path.exists()):
            raise TapeError(f"there is no store at {self.path}: `ssetape record` makes one, and --db names another")
        try:
            if create:
                files.create(self.path)
            self._writable = files.is_writable(self.path) and not read_only
            self._open()
        except OSError as error:
            raise TapeError(f"cannot open the store {self.path}: {error.strerror}") from None
        except sqlite3.Error as error:
            raise TapeError(f"{self.path} is not a usable ssetape store: {error}") from None

    def _open(self) -> None:
        self._stand_in: scratch.StandIn | None = None
        self._identity, self._state = files.identity(self.path), scratch.state_of(self.path)
        self.connection = files.connect(files.uri(self.path, self._writable))
        try:
            version = files.version_of(self.path, self.connection)
            if version == 0 and not (self._create or files.is_being_made(self.path)):
                version = files.version_of(self.path, self.connection)  # it may have been made just now
                if version == 0:
                    raise TapeError(f"{self.path} is not an ssetape store")
            self.connection.execute("PRAGMA synchronous = NORMAL")
            if version < VERSION:
                self._upgrade()
            self._keep_up()
        except BaseException:
            self.connection.close()
            raise

    def _upgrade(self) -> None:
        if self._create:
            files.upgrade(self.path)
            return
        if self._writable:
            # A store that is locked, or on a full disk, can still be read.
            with suppress(OSError, sqlite3.OperationalError):
                files.upgrade(self.path)
                return
        self._use_stand_in()

    def _use_stand_in(self) -> None:
        self._stand_in = scratch.stand_in(self.path)
        self.connection.close()
        self.connection = self._stand_in.connect()

    def refresh(self) -> None:
        """Catch up with the file, end the streams that a dead recorder left open, and redo stale audits."""
        if self._is_out_of_date():
            self.connection.close()
            self._open()
        else:
            self._keep_up()

    def _is_out_of_date(self) -> bool:
        """Whether the path holds something that the connection cannot see."""
        identity = files.identity(self.path)
        if identity is None:
            return False
        is_snapshot = bool(self._stand_in) or not self._writable
        return identity != self._identity or (is_snapshot and self._state != scratch.state_of(self.path))

    def _keep_up(self) -> None:
        numbers = upkeep.abandoned(self.connection, self.path)
        if self._audits:
            numbers = sorted({*numbers, *upkeep.stale(self.connection)})
        if not numbers:
            return
        if not (self._writable or self._stand_in):
            self._use_stand_in()
            return self._keep_up()
        try:
            upkeep.audit_again(self.connection, numbers, Store.progress)
        except sqlite3.OperationalError:
            if self._stand_in:
                raise
            # The file is locked or full. A writer leaves the work to the next reader.
            if not self._create:
                self._use_stand_in()
                self._keep_up()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.connection.close()
        if isinstance(error, sqlite3.Error):
            raise TapeError(f"the store {self.path}: {error}") from None

    def transaction(self) -> AbstractContextManager[None]:
        if self._stand_in:
            raise TapeError(f"cannot write to the store {self.path}: it is read-only, locked or full")
        return files.transaction(self.connection)

    def find(self, name: str) -> int | None:
        """The id of a recording named by id, request id, message id or `last`."""
        if name == "last":
            return self._newest("1")
        name = name.encode(errors="replace").decode()
        is_number = name.isascii() and name.isdigit() and len(name) <= _LONGEST_ID
        if is_number and (number := self._newest("id = ?", name)):
            return number
        return self._newest("request_id = ?1 OR message_id = ?1", name)

    def _newest(self, condition: str, *values: str) -> int | None:
        found = self.connection.execute(f"SELECT max(id) FROM recordings WHERE {condition}", values)
        number: int | None = found.fetchone()[0]
        return number

    def version(self, number: int | None = None) -> str:
        """A value that changes when the store does, or that one recording."""
        if number is None:
            state = self.connection.execute(
                "SELECT (SELECT max(id) FROM recordings), (SELECT min(id) FROM recordings), "
                "(SELECT max(rowid) FROM segments), count(*), count(status) FROM recordings WHERE ending = 'open'"
            )
        else:
            state = self.connection.execute(
                "SELECT ending, status, (SELECT max(first_seq) FROM segments WHERE recording_id = id) "
                "FROM recordings WHERE id = ?",
                [number],
            )
        return str(state.fetchone())

    def ids(self) -> list[int]:
        return [number for (number,) in self.connection.execute("SELECT id FROM recordings ORDER BY id")]

    def catalogue(self) -> tuple[list[int], list[Request]]:
        """The ids of the recordings that can be replayed, and enough of each request to match it."""
        requests = rows.replayable_requests(self.connection)
        return list(requests), list(requests.values())

    def details(self, number: int) -> Recording:
        """A recording without its body."""
        try:
            recording = rows.read(self.connection, number)
        except ValueError as error:
            raise self._damaged(number, error) from None
        if recording is None:
            raise TapeError(f"there is no recording {number} in {self.path}")
        return recording

    def load(self, number: int) -> Recording:
        # Details first: had they come second, they could say "ended" of a body read while it was open.
        recording = self.details(number)
        try:
            segments.fill(self.connection, number, recording)
        except ValueError as error:
            raise self._damaged(number, error) from None
        return recording

    def load_to_audit(self, number: int) -> Recording:
        """The same, but a long body is read only as it is needed, so the store must stay open."""
        from ssetape.store import readback

        try:
            return readback.stored(self.connection, self.details(number))
        except ValueError as error:
            raise self._damaged(number, error) from None

    def _damaged(self, number: int, error: ValueError) -> TapeError:
        return TapeError(f"recording {number} in {self.path} is damaged: {error}")

    def find_run(self, token: str) -> int | None:
        """The run of the recorder with this token, once it has saved anything."""
        row = self.connection.execute(
            "SELECT id FROM runs WHERE token = ? ORDER BY id DESC LIMIT 1", [token]
        ).fetchone()
        return row[0] if row else None

    def ids_of_run(self, token: str) -> list[int]:
        """What the recorder with this token has recorded, in the order begun."""
        query = "SELECT id FROM recordings WHERE run = ? ORDER BY id"
        return [number for (number,) in self.connection.execute(query, [self.find_run(token)])]

    def load_run(self, token: str, known: Iterable[Recording] = ()) -> list[Recording]:
        """The same, as far as it has ended. The recordings that are `known` are not read again."""
        loaded = {(each.id, each.request_id): each for each in known}
        query = "SELECT id, request_id FROM recordings WHERE run = ? AND ending != 'open' ORDER BY id"
        names = self.connection.execute(query, [self.find_run(token)]).fetchall()
        return [loaded.get(name) or self.load(name[0]) for name in names]

    def run_id(self, run: Run, token: str | None = None) -> int:
        """Add a run, unless the recorder with this token has done so. Call it in a transaction."""
        if token and (known := self.find_run(token)):
            return known
        added = self.connection.execute(
            "INSERT INTO runs (started_at, tag, command, file, token) VALUES (?, ?, ?, ?, ?)",
            mend([run.started_at, run.tag, run.command, run.file, token]),
        )
        assert added.lastrowid is not None
        return added.lastrowid

    def add(self, recordings: Iterable[Recording], run: Run | None = None) -> list[int]:
        """Import all of these or none, as one run, skipping those that are already here. Returns the new ids."""
        return self.add_audited(((as_imported(each), None) for each in recordings), run)

    def add_audited(self, recordings: "Iterable[tuple[Recording, Audit | None]]", run: Run | None = None) -> list[int]:
        """The same, for recordings that are `as_imported`. Those that come with no audit are audited here."""
        from ssetape.audit.judge import audit_for_store

        added: list[int] = []
        run_id = None
        with self.transaction():
            twins = Twins(self.connection, self.find("last") or 0)
            for recording, result in recordings:
                if twins.claim(recording):
                    continue
                recording.run = run_id = run_id or self.run_id(run or Run())
                result = result or audit_for_store(recording)
                added.append(rows.save(self.connection, recording, result, recording.size))
                segments.write_body(self.connection, added[-1], recording)
            self.connection.execute(
                "UPDATE runs SET started_at = (SELECT min(started_at) FROM recordings WHERE run = ?1) "
                "WHERE id = ?1 AND started_at IS NULL",
                [run_id],
            )
        return added

    def erase(self, numbers: list[int]) -> None:
        """Delete their rows. Call it in a transaction."""
        for table, column in files.TABLES.items():
            self.connection.executemany(f"DELETE FROM {table} WHERE {column} = ?", zip(numbers))

    def delete(self, numbers: list[int]) -> None:
        """Delete recordings, and the runs that this empties. No trace stays in the file."""
        self.connection.execute("PRAGMA secure_delete = ON")
        with self.transaction():
            self.erase(numbers)
            self.connection.execute("DELETE FROM runs WHERE NOT EXISTS (SELECT 1 FROM recordings WHERE run = runs.id)")
        self.connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
