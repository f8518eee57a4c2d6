"""A recording as rows of `recordings` and `exchanges`, and back.

A fact is kept once: in a column if queries want it, and otherwise in the JSON of `exchanges.details`.
Version 1 kept every fact in `details`, so that is read first, and the columns are laid over it.
Every other column is derived, and is written again whenever the audit's rules change.
"""

import sqlite3
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import msgspec

from ssetape.core import stored
from ssetape.core.fingerprint import repeat_key
from ssetape.core.recording import Connection, Recording, Request
from ssetape.store import retries
from ssetape.store.version import AUDIT_VERSION

if TYPE_CHECKING:
    from ssetape.audit.judge import Audit

# Facts, by their names in both the table and the `Recording`.
_FACTS = ("id", "run", "request_id", "started_at", "tag", "status", "ending", "injected", "protocol")
_STATUS = _FACTS.index("status")
_REQUEST_FACTS = ("method", "path", "requested_model")
_CONNECTION_FACTS = ("reused", "dns_ms", "connect_ms", "tls_ms", "upload_ms", "wait_ms")
_ALL_FACTS = (*_FACTS, *_REQUEST_FACTS, *_CONNECTION_FACTS)
# Derived columns. Those of the audit have its names.
_AUDIT = (
    *("message_id", "outcome", "broken", "dialect", "model", "stop_reason", "event_count", "input_tokens"),
    *("output_tokens", "first_byte_ms", "first_token_ms", "longest_gap_ms", "duration_ms", "last_event"),
    *("provider_ms", "tokens_per_s", "sparkline", "verdict", "text", "reasoning"),
)
_AUDIT_AS_JSON = ("error", "usage", "findings", "tool_calls")
_DERIVED = ("audit_version", "host", "bytes", "repeat_key", "retry_of", *_AUDIT, *_AUDIT_AS_JSON)

_COLUMNS = (*_ALL_FACTS, *_DERIVED)
# With any other clause than OR FAIL, SQLite copies each page that the statement touches, so as to undo it alone.
# That takes longer than the insert, and a failure here undoes the whole transaction anyway.
_SAVE = f"INSERT OR FAIL INTO recordings ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
_UPDATE = f"UPDATE OR FAIL recordings SET ({', '.join(_COLUMNS)}) = ({', '.join('?' * len(_COLUMNS))}) WHERE id = ?"
_READ = f"SELECT details, {', '.join(_ALL_FACTS)} FROM recordings JOIN exchanges ON recording_id = id WHERE id = ?"

_facts = attrgetter(*_FACTS, "request.method", "request.path", "request.model")
_connection_facts = attrgetter(*_CONNECTION_FACTS)
_NO_CONNECTION = (None,) * len(_CONNECTION_FACTS)
_audit = attrgetter(*_AUDIT)
_audit_as_json = attrgetter(*_AUDIT_AS_JSON)
_encode = msgspec.json.Encoder().encode
_decode_details = msgspec.json.Decoder(stored.Details).decode
_BLANK = {name: getattr(stored.Details(), name) for name in (*_FACTS[2:], "connection")}


class _Matched(msgspec.Struct):
    """The part of `details` that a request is matched by."""

    class Request(msgspec.Struct):
        url: str = ""
        size: int = 0
        digest: str = ""
        fields: dict[str, str] = {}
        messages: list[str] = []

    request: Request = msgspec.field(default_factory=Request)


_decode_matched = msgspec.json.Decoder(_Matched).decode


def save(
    connection: sqlite3.Connection, recording: Recording, result: "Audit", size: int, recorder: str | None = None
) -> int:
    """Write or rewrite everything but the body, and return the id. An open stream names its `recorder`."""
    if recording.id is not None:
        connection.execute("DELETE FROM recordings WHERE id = ?", [recording.id])
        connection.execute("DELETE FROM exchanges WHERE recording_id = ?", [recording.id])
    number = connection.execute(_SAVE, _values(connection, recording, result, size)).lastrowid
    assert number is not None
    connection.execute("INSERT OR FAIL INTO exchanges VALUES (?, ?, ?)", (number, recorder, _details(recording)))
    return number


def update(connection: sqlite3.Connection, recording: Recording, result: "Audit") -> None:
    """Rewrite the columns alone, unless the recording has been pruned meanwhile."""
    connection.execute(_UPDATE, (*_values(connection, recording, result, recording.size), recording.id))


def disown(connection: sqlite3.Connection, number: int) -> None:
    """Leave an open stream as a dead recorder would, so that the next reader ends it."""
    connection.execute("UPDATE exchanges SET recorder = NULL WHERE recording_id = ?", [number])


def read(connection: sqlite3.Connection, number: int) -> Recording | None:
    """A recording without its body. Raises ValueError if its details are damaged."""
    row = connection.execute(_READ, [number]).fetchone()
    if row is None:
        return None
    recording = stored.recording_of(_decode_details(row[0]))
    facts = dict(zip(_ALL_FACTS, row[1:], strict=True))
    for name in _FACTS:
        setattr(recording, name, facts[name])
    if recording.head_assumed:
        recording.status = 200
    request = recording.request
    request.method, request.path = facts["method"], facts["path"]
    request.model = request.model or facts["requested_model"]
    if facts["reused"] is not None:
        recording.connection = Connection(**{name: facts[name] for name in _CONNECTION_FACTS})
        recording.connection.reused = bool(facts["reused"])
    return recording


def replayable_requests(connection: sqlite3.Connection) -> dict[int, Request]:
    """Enough of each request to match it, by id. A fault that was injected before upstream was asked is left out."""
    found = connection.execute(
        "SELECT id, method, path, details FROM recordings JOIN exchanges ON recording_id = id "
        "WHERE status IS NOT NULL OR injected IS NULL ORDER BY id"
    )
    return {
        number: Request(method=method, path=path, **msgspec.structs.asdict(_decode_matched(details).request))
        for number, method, path, details in found
    }


def _values(connection: sqlite3.Connection, recording: Recording, result: "Audit", size: int) -> list[Any]:
    """In the order of `_COLUMNS`."""
    values = list(_facts(recording))
    values[_STATUS] = recording.stated_status
    values += _connection_facts(recording.connection) if recording.connection else _NO_CONNECTION
    key = repeat_key(recording.request)
    retry_of = None
    if recording.ending != "open":
        retry_of = retries.first_attempt(connection, recording, key)
    values += (AUDIT_VERSION, recording.request.host, size, key, retry_of)
    values += _audit(result)
    values += map(_as_json, _audit_as_json(result))
    return values


def _details(recording: Recording) -> str:
    """All that has no column."""
    details = msgspec.structs.replace(stored.details_of(recording), **_BLANK)
    details.request.method = details.request.path = ""
    details.request.model = None
    return _encode(details).decode()


def _as_json(value: object) -> str | None:
    if value is None:
        return None
    return _encode(value).decode()
