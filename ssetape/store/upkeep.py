"""Keeps the stored audits true without being asked: after a recorder dies, and after the rules change."""

import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ssetape.core.recording import Recording
from ssetape.store import files, rows
from ssetape.store.version import AUDIT_VERSION

if TYPE_CHECKING:
    from ssetape.audit.judge import Audit

Progress = Callable[[int, int], None]  # how many are done, of how many
# Work is committed this often, so little is lost to Ctrl-C, and a recorder never waits long for the lock.
_BATCH_S = 0.25
_BATCH_BYTES = 32 << 20


def abandoned(connection: sqlite3.Connection, store: Path) -> list[int]:
    """The streams that a dead recorder left open."""
    still_open = connection.execute(
        "SELECT id, coalesce(recorder, '') FROM recordings INDEXED BY open_recordings "
        "JOIN exchanges ON recording_id = id WHERE ending = 'open'"
    ).fetchall()
    recorders = {recorder for _, recorder in still_open}
    dead = {recorder for recorder in recorders if not files.is_recording(store, recorder)}
    return [number for number, recorder in still_open if recorder in dead]


def stale(connection: sqlite3.Connection) -> list[int]:
    """The ended recordings that were audited by other rules than today's."""
    found = connection.execute(
        "SELECT id FROM recordings WHERE (audit_version < ?1 OR audit_version > ?1) AND ending != 'open'",
        [AUDIT_VERSION],
    )
    return sorted(number for (number,) in found)


def audit_again(connection: sqlite3.Connection, numbers: list[int], progress: Progress | None = None) -> None:
    """Rewrite the audits of recordings that nobody is writing. One that is still open is marked `stopped`.

    `progress` hears only of work that takes more than one batch.
    """
    done = batches = 0
    while done < len(numbers):
        batch = _audit_batch(connection, numbers, done)
        with files.transaction(connection):
            for number, audited in batch.items():
                if audited:
                    rows.update(connection, *audited)
                else:
                    connection.execute("UPDATE recordings SET audit_version = ? WHERE id = ?", (AUDIT_VERSION, number))
        done += len(batch)
        batches += 1
        if progress and (batches > 1 or done < len(numbers)):
            progress(done, len(numbers))


def _audit_batch(
    connection: sqlite3.Connection, numbers: list[int], start: int
) -> "dict[int, tuple[Recording, Audit] | None]":
    """None stands for a recording that is damaged or gone. It keeps the audit that it had."""
    from ssetape.audit.judge import audit_for_store

    batch: dict[int, tuple[Recording, Audit] | None] = {}
    deadline = time.monotonic() + _BATCH_S
    size = 0
    for index in range(start, len(numbers)):
        number = numbers[index]
        batch[number] = None
        if recording := _read_as_ended(connection, number):
            batch[number] = recording, audit_for_store(recording)
            size += recording.size
        if size > _BATCH_BYTES or time.monotonic() > deadline:
            break
    return batch


def _read_as_ended(connection: sqlite3.Connection, number: int) -> Recording | None:
    from ssetape.store import readback

    try:
        recording = rows.read(connection, number)
        if recording is None:
            return None
        recording = readback.stored(connection, recording)
    except ValueError:
        return None
    if recording.ending == "open":
        recording.ending = "stopped"
    return recording
