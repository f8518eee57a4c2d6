"""Rows of recordings, and a run's calls, as the pages list them."""

from typing import Any

import msgspec

from ssetape.audit.outline import outline_of_some
from ssetape.audit.stream import Stream
from ssetape.store import Store, hops, queries, runs
from ssetape.store.shelf import StoredShelf
from ssetape.viewer.reading import silence

# A recorder that serves for days makes one run, so a run is shown a page at a time.
RUN_PAGE = 200
# The recordings before a page that are read too, as its first calls may retry or answer them.
_LEAD_IN = 32


def rows(store: Store, wanted: queries.Filter, limit: int, before: int | None) -> list[queries.Row]:
    found = queries.listing(store, wanted, limit, before=before)
    for row in found:
        if row["ending"] == "open":
            row["silence"] = silence(Stream(store.load(row["id"])))
    return found


def run_page(store: Store, run: int, skip: int) -> dict[str, Any]:
    """The outline of a run's recordings after the first `skip`."""
    numbers = runs.recording_ids(store, run)
    skip = min(skip, len(numbers) - 1)
    start = max(0, skip - _LEAD_IN)
    read = numbers[start : skip + RUN_PAGE]
    found = outline_of_some(enumerate(StoredShelf(store, read).judged(), start + 1))
    found.conduct += hops.lapses_in_run(store, run, range(read[0], read[-1] + 1))
    listed = {row["id"]: row for row in rows(store, queries.Filter(run=run), len(read), read[-1] + 1)}

    attempts = []
    for call in found.calls:
        for index, attempt in enumerate(call.attempts):
            if attempt.place <= skip:
                continue
            row = listed.get(attempt.id, {})
            about = {name: getattr(call, name) for name in ("method", "path", "model", "tool_results")}
            about |= {name: row.get(name) for name in ("ending", "first_token_ms", "silence", "requested_model")}
            attempts.append(msgspec.structs.asdict(attempt) | about | {"attempt": index + 1})
    return {
        "run": runs.listing(store, run=run)[0],
        "skip": skip,
        "page": RUN_PAGE,
        "attempts": attempts,
        "conduct": [lapse for lapse in found.conduct if lapse.place > skip],
    }
