"""Which listed recordings are of a request that carried the result of a cut tool call.

Such a request usually gets a sound answer, so its own audit shows nothing. Only the requests that follow a cut
call are read, and a body only where a fault was injected, so a list of sound runs costs one query for each.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec

from ssetape.audit.conduct import REACH, ToolWatch
from ssetape.audit.terms import ToolCall
from ssetape.store import rows as stored_rows
from ssetape.store.database import Store

MARK = "ran-incomplete-tool"
_MAY_HOLD_CUT_CALL = """
    SELECT id, tool_calls != '[]' AND (injected IS NOT NULL OR tool_calls LIKE '%"complete":false%') FROM recordings
    WHERE run = :run AND id <= :last AND id >= coalesce(
        (SELECT id FROM recordings WHERE run = :run AND id < :first ORDER BY id DESC LIMIT 1 OFFSET :reach), 0
    ) ORDER BY id"""


def mark(store: Store, listed: list[dict[str, Any]]) -> None:
    """Add the mark to those of a listing's rows that have earned it."""
    by_run: defaultdict[int, dict[int, list[str]]] = defaultdict(dict)
    for row in listed:
        if row["run"] is not None:
            by_run[row["run"]][row["id"]] = row["marks"]
    for run, marks in by_run.items():
        for number in marks.keys() & _carriers(store, run, min(marks), max(marks)):
            marks[number].append(MARK)


def _carriers(store: Store, run: int, first: int, last: int) -> set[int]:
    watch, found = ToolWatch(), set()
    for number in _after_cut_calls(store, run, first, last):
        try:
            recording = stored_rows.read(store.connection, number)
        except ValueError:
            continue  # a damaged recording must not keep the others from being listed
        if recording is None:
            continue
        if watch.judge(recording.request, number):
            found.add(number)
        watch.answered(recording.request, number, partial(_tool_calls, store, number))
    return found


def _after_cut_calls(store: Store, run: int, first: int, last: int) -> Iterator[int]:
    """The answers that may hold a cut call, and the requests that may show what the app did about one."""
    found = store.connection.execute(_MAY_HOLD_CUT_CALL, {"run": run, "first": first, "last": last, "reach": REACH})
    read_until = -1
    for place, (number, is_suspect) in enumerate(found.fetchall()):
        if is_suspect:
            read_until = place + REACH
        if place <= read_until:
            yield number


def _tool_calls(store: Store, number: int) -> list[ToolCall]:
    query = "SELECT injected, tool_calls FROM recordings WHERE id = ?"
    injected, calls = store.connection.execute(query, [number]).fetchone() or (None, None)
    if injected:
        from ssetape.audit.outline import tool_calls_delivered

        return tool_calls_delivered(store.load(number))
    return msgspec.json.decode(calls or "[]", type=list[ToolCall])
