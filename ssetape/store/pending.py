"""One exchange in the writer, from its request until it is saved whole.

Nothing is kept here before it is redacted. Writing changes nothing here: what was written is given up only
when `committed` is called, so a transaction that fails can be made again.
"""

import os
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

import msgspec

from ssetape.audit.judge import Audit, audit_for_store
from ssetape.core.fingerprint import repeat_key
from ssetape.core.recording import Ending, Recording, header
from ssetape.core.redact import BodyMask, Cleared, Redactor
from ssetape.core.words import timestamp
from ssetape.store import readback, rows, segments
from ssetape.store.sockets import SocketLog
from ssetape.store.updates import Opening, Orders, Saved, Update

_ROW_BYTES = 4096  # about what an exchange takes in memory, without its bodies


class Pending:
    def __init__(self, key: int, opening: Opening, orders: Orders, socket: "Pending | None" = None) -> None:
        self.key = key
        self._redactor: Redactor = Redactor(orders.keep_prompts, socket=socket._redactor if socket else None)
        request = self._redactor.request(opening.method, opening.path, opening.url, opening.headers)
        tag = header(request.headers, "x-ssetape-tag")
        self.recording = Recording(
            request_id=f"tape_{os.urandom(6).hex()}",
            started_at=timestamp(datetime.fromtimestamp(opening.started, UTC)),
            tag=tag and tag.encode("latin-1").decode(errors="replace"),
            request=request,
            times=[],
            ending="open",
            dialect=orders.dialect,
        )
        self._chunks: list[bytes] = []  # not yet stored
        self._times_us: list[int] = []
        self._stored_chunks = 0
        self._size = self._stored_size = 0
        self._mask: BodyMask | None = None
        self._socket_log: SocketLog | None = None
        self._provider_id: str | None = None
        self._row_is_stale = True
        self._replaces_body = False
        self._audit: Audit | None = None

    @property
    def has_ended(self) -> bool:
        return self.recording.ending != "open"

    @property
    def unsaved_bytes(self) -> int:
        held = self._mask.held_bytes if self._mask else 0
        return self._size - self._stored_size + held + len(self.recording.request.body or b"") + _ROW_BYTES

    def take(self, update: Update) -> None:
        recording = self.recording
        if update.upload:
            self._redactor.upload(recording.request, *update.upload)
        if update.said:
            self._socket_log = self._socket_log or SocketLog(recording, self._redactor)
            self._socket_log.take(update.said)
        if head := update.head:
            self._mask = self._redactor.response(recording, head.status, head.reason, head.headers)
            recording.headers_ms, recording.until_close = update.head_us / 1000, head.until_close
            self._provider_id = recording.provider_id
            recording.request_id = self._provider_id or recording.request_id
        if update.chunks and not recording.truncated:
            self._mask = self._mask or self._redactor.response(recording, None, "", [])
            was_masked = recording.masked
            self._add(self._mask.feed(update.chunks, update.times_us))
            self._row_is_stale |= recording.masked != was_masked
        if update.facts:
            self._take_facts(update.facts)
        recording.truncated = recording.truncated or update.truncated
        if update.upload or update.head or update.facts or update.truncated:
            self._row_is_stale = True
        if end := update.end:
            recording.end_ms, recording.cause = end.at_us / 1000, end.cause and self._redactor.text(end.cause)
            self._end(end.ending)

    def _add(self, cleared: Cleared) -> None:
        if cleared.replaces:
            self._replaces_body = self._row_is_stale = True
            self._chunks, self._times_us = [], []
            self._stored_chunks = self._size = self._stored_size = 0
        self._chunks += cleared.chunks
        self._times_us += cleared.times_us
        self._size += sum(map(len, cleared.chunks))

    def _end(self, ending: Ending) -> None:
        self.recording.ending = ending
        if self._socket_log:
            self._socket_log.fill_in()
        if self._mask:
            self._add(self._mask.close())
            self._mask = None

    def _take_facts(self, facts: dict[str, object]) -> None:
        typed = msgspec.convert(facts, Recording)
        for name in facts:
            setattr(self.recording, name, getattr(typed, name))
        if frame := self.recording.end_frame:
            frame.reason = self._redactor.text(frame.reason)

    def stop(self) -> None:
        """End it because the recorder is ending."""
        if not self.has_ended:
            self._end("stopped")

    def audit(self, connection: sqlite3.Connection) -> None:
        """Audit an exchange that has ended, once, however often its writing fails."""
        if self._audit or not self.has_ended:
            return
        self._audit = audit_for_store(readback.for_audit(self.recording, partial(self._parts, connection), self._size))
        self.recording.request_id = self._provider_id or self._audit.message_id or self.recording.request_id

    def _parts(self, connection: sqlite3.Connection) -> Iterator[segments.Part]:
        """The body: what is stored of it, and then the rest."""
        if self.recording.id and self._stored_chunks:
            yield from segments.read_parts(connection, self.recording.id)
        yield self._chunks, [us / 1000 for us in self._times_us]

    def write(self, connection: sqlite3.Connection, run: int, recorder: str) -> int:
        """Write what is new, in the caller's transaction, and return the id."""
        recording = self.recording
        recording.run = run
        number = recording.id
        if self._audit:
            number = rows.save(connection, recording, self._audit, self._size)
        elif self._row_is_stale or number is None:
            so_far = Audit(outcome="streaming", verdict="streaming", model=recording.request.model)
            number = rows.save(connection, recording, so_far, self._size, recorder)
        if self._replaces_body:
            segments.erase(connection, number)
        segments.append(connection, segments.segments(number, self._stored_chunks, self._chunks, self._times_us))
        return number

    def committed(self, number: int) -> Saved | None:
        """Give up what was written. Returns the news, if that was the last of it."""
        recording = self.recording
        recording.id, self._row_is_stale = number, False
        if result := self._audit:
            return _news(self.key, number, recording, result)
        self._replaces_body = False
        self._stored_chunks += len(self._chunks)
        self._stored_size = self._size
        self._chunks, self._times_us = [], []
        return None

    def forget_row(self) -> bool:
        """What was written is gone. Returns whether it can still be saved whole."""
        self.recording.id = None
        return not self._stored_chunks

    def renumber(self, shift: int) -> None:
        """The run has moved to another store, where its ids are this much higher and its recorder has a new name."""
        if self.recording.id:
            self.recording.id += shift
        self._row_is_stale = True


def _news(key: int, number: int, recording: Recording, result: Audit) -> Saved:
    request, delivered = recording.request, recording.delivered
    names = recording.request_id, request.method, request.path
    saved = Saved(key, number, *names, recording.status, result.outcome, result.broken, result.verdict, recording.run)
    saved.started_at, saved.took_ms = recording.started_at, recording.end_ms
    saved.repeat_key, saved.injected = repeat_key(request), recording.injected
    if delivered:
        saved.took_ms, saved.app_status = delivered.end_ms, delivered.status
    return saved
