"""Questions about many recordings at once: lists, searches, retries and statistics."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import Any

import msgspec

from ssetape.store.database import Store
from ssetape.store.filters import MODEL, stored_moment
from ssetape.store.filters import Filter as Filter

Row = dict[str, Any]
TIMINGS = ("first_byte_ms", "first_token_ms", "longest_gap_ms", "duration_ms")
_SUMMARISED = (*TIMINGS, "dns_ms", "connect_ms", "tls_ms", "upload_ms", "wait_ms", "provider_ms", "tokens_per_s")
_ABOVE_ANY_ID = 1 << 62
_NO_LIMIT = -1
_LISTED = (
    *("id", "request_id", "started_at", "tag", "method", "host", "path", "status", "ending", "outcome", "broken"),
    *("dialect", "model", "stop_reason", "retry_of", "bytes", "event_count", "input_tokens", "output_tokens"),
    *(*TIMINGS, "last_event", "sparkline", "verdict", "error"),
    *("run", "requested_model", "protocol", "injected", "findings"),
)
# The findings about a stream's pace. They leave its outcome as it is, so a list would not show them otherwise.
MARKS = ("buffering", "stall", "pings-only")


def listing(
    store: Store, wanted: Filter, limit: int | None = None, after: int = 0, before: int | None = None
) -> list[Row]:
    """Rows for the ids between `after` and `before`, newest first."""
    where, values = wanted.where()
    query = f"SELECT {', '.join(_LISTED)} FROM recordings WHERE {where} AND id > ? AND id < ? ORDER BY id DESC LIMIT ?"
    found = store.connection.execute(query, [*values, after, before or _ABOVE_ANY_ID, limit or _NO_LIMIT]).fetchall()
    return [_listed(store, values) for values in found]


def _listed(store: Store, values: Sequence[Any]) -> Row:
    row = dict(zip(_LISTED, values, strict=True))
    row["broken"] = bool(row["broken"])
    if row["error"]:
        row["error"] = msgspec.json.decode(row["error"])
    row["findings"] = msgspec.json.decode(row["findings"] or "[]")
    if row["ending"] == "open":
        from ssetape.audit.judge import audit_for_store

        # The writer audits a stream only at its end.
        recording = store.load(row["id"])
        so_far = msgspec.to_builtins(audit_for_store(recording))
        row.update({name: so_far[name] for name in _LISTED if name in so_far})
        row["bytes"] = recording.size
    row["injected_status"] = _injected_status(store, row)
    codes = {finding["code"] for finding in row.pop("findings")}
    row["marks"] = [code for code in MARKS if code in codes]
    return row


def _injected_status(store: Store, row: Row) -> int | None:
    """What the app got where upstream, which `status` is of, was never asked."""
    if row["status"] or not row["injected"]:
        return None
    query = "SELECT json_extract(details, '$.delivered.status') FROM exchanges WHERE recording_id = ?"
    return next((status for (status,) in store.connection.execute(query, [row["id"]]).fetchall()), None)


def total(store: Store, wanted: Filter, after: int = 0) -> int:
    """How many recordings match, among those whose id is above `after`."""
    where, values = wanted.where()
    if after:
        where += " AND id > ?"
        values.append(after)
    number: int = store.connection.execute(f"SELECT count(*) FROM recordings WHERE {where}", values).fetchone()[0]
    return number


class Follower:
    """Gives each recording that ends from now on, once."""

    def __init__(self, store: Store, wanted: Filter) -> None:
        self._store, self._wanted = store, wanted
        self._newest, self._open = self._state()

    def _state(self) -> tuple[int, set[int]]:
        """The newest id, and those that are open. One query gives both, so that they are of one moment."""
        newest, still_open = self._store.connection.execute(
            "SELECT coalesce(max(id), 0), (SELECT json_group_array(id) FROM recordings WHERE ending = 'open') "
            "FROM recordings"
        ).fetchone()
        return newest, set(msgspec.json.decode(still_open))

    def had_ended(self, number: int) -> bool:
        """Whether a recording ended too early for `poll` to give it."""
        return number <= self._newest and number not in self._open

    def poll(self) -> list[Row]:
        self._store.refresh()
        newest, still_open = self._state()
        begun = set(range(self._newest + 1, newest + 1))
        ended = (self._open | begun) - still_open
        self._newest, self._open = newest, still_open
        rows = []
        for number in sorted(ended):
            rows += listing(self._store, self._wanted, after=number - 1, before=number + 1)
        return rows


def stats(store: Store, wanted: Filter) -> list[Row]:
    """Outcomes and timing percentiles for each requested model and host, the busiest first."""
    where, values = wanted.where()
    groups = defaultdict(list)
    query = (
        f"SELECT {MODEL}, host, model, outcome, broken, reused, {', '.join(_SUMMARISED)} FROM recordings WHERE {where}"
    )
    for row in store.connection.execute(query, values):
        groups[row[:2]].append(row)
    return [_summary(rows) for rows in sorted(groups.values(), key=len, reverse=True)]


def _summary(rows: list[tuple[Any, ...]]) -> Row:
    models, hosts, answering, outcomes, broken, reused, *timings = zip(*rows, strict=True)
    summary = {
        "model": models[0] or None,
        "host": hosts[0] or None,
        "answered_as": sorted(set(answering) - {models[0], None, ""}),
        "count": len(rows),
        "broken": sum(broken),
        "outcomes": dict(Counter(outcomes).most_common()),
        # An outcome does not say it: a stream that is reset after its terminator is complete, and broken.
        "broken_outcomes": dict(Counter(compress(outcomes, broken)).most_common()),
        "connections": {"new": reused.count(0), "reused": reused.count(1)},
    }
    return summary | {name: _percentiles(column) for name, column in zip(_SUMMARISED, timings, strict=True)}


def _percentiles(column: Sequence[float | None]) -> dict[str, float] | None:
    """By nearest rank, over the recordings that have the figure."""
    known = sorted([value for value in column if value is not None])
    if not known:
        return None
    return {f"p{rank}": known[math.ceil(len(known) * rank / 100) - 1] for rank in (50, 90, 99)}


def prunable(store: Store, older_than: str | None, keep: int | None) -> tuple[list[int], int]:
    """The ended recordings that are older than that and not among the newest, and their bytes."""
    rows = store.connection.execute(
        "SELECT id, bytes FROM recordings WHERE ending != 'open' AND (?1 IS NULL OR started_at < ?1) "
        "AND id NOT IN (SELECT id FROM recordings ORDER BY id DESC LIMIT ?2)",
        (older_than and stored_moment(older_than), keep or 0),
    ).fetchall()
    return [number for number, _ in rows], sum(size for _, size in rows)
