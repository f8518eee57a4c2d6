"""What the pages ask for. Every judgement comes from the library; this only selects and packs.

A live page asks the same question again and again. Each answer carries a version as its ETag, which is
cheap to work out, so that asking costs little while nothing changes.
"""

import hashlib
import json
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec
from aiohttp import web

from ssetape import formats
from ssetape.api.repeat import replay_command
from ssetape.audit.diff import diff
from ssetape.core.errors import TapeError
from ssetape.shaping.options import Options
from ssetape.shaping.planner import Planner
from ssetape.store import changes, hops, queries, run_conduct, runs
from ssetape.system.shell import command_line
from ssetape.viewer import moments, outlines
from ssetape.viewer.opening import ShownStore, fixture_name
from ssetape.viewer.questions import Missing, Question
from ssetape.viewer.reading import Reading

PAGE_ROWS = 100


def _store_version(question: Question) -> object:
    return changes.of_store(question.store, question.filter.since)


def _recording_version(question: Question) -> object:
    return changes.of_attempts(question.store, question.id)


def _run_version(question: Question) -> object:
    return changes.of_run(question.store, question.run)


@dataclass(frozen=True)
class Route:
    answer: Callable[[Question], Any]
    version: Callable[[Question], object] = _store_version
    overview: bool = False  # of an empty store, it says how to fill it


def _listing(question: Question) -> dict[str, Any]:
    """The newest rows. With `newest`, the list holds still, and rows above that id are only counted."""
    store, wanted = question.store, question.filter
    limit, newest = question.number("limit", PAGE_ROWS), question.number("newest")
    rows = outlines.rows(store, wanted, limit + 1, before=newest and newest + 1)
    waiting = 0
    if newest:
        waiting = queries.total(store, wanted, after=newest)
    return {"rows": rows[:limit], "more": len(rows) > limit, "waiting": waiting}


def _stats(question: Question) -> dict[str, Any]:
    return {"groups": queries.stats(question.store, question.filter)}


def _runs(question: Question) -> dict[str, Any]:
    limit = question.number("limit", PAGE_ROWS)
    rows = runs.listing(question.store, limit + 1)
    return {"rows": rows[:limit], "more": len(rows) > limit}


def _run(question: Question) -> dict[str, Any]:
    return outlines.run_page(question.store, question.run, question.number("skip"))


def _recording(question: Question) -> dict[str, Any]:
    return question.reading.page(run_conduct.attempts(question.store, question.id))


def _other_side(question: Question) -> dict[str, Any]:
    found = hops.other_side(question.store, question.reading.stream.recording)
    return {"id": found and found.id}


def _events(question: Question) -> Any:
    return question.reading.events(question.number("after"), question.number("count", PAGE_ROWS))


def _event(question: Question) -> Any:
    return question.reading.event(question.number("seq"), whole="whole" in question.request.query)


def _bytes(question: Question) -> Any:
    as_sent = "as_sent" in question.request.query
    if question.text("end"):
        return question.reading.bytes_before(question.number("end"), as_sent)
    return question.reading.bytes_from(question.number("start"), as_sent)


def _moment(question: Question) -> Any:
    stream = question.reading.stream
    if question.text("byte"):
        return moments.at_byte(stream, question.number("byte"))
    if question.text("us"):
        return moments.at_time(stream, question.number("us"))
    return moments.at_end(stream)


def _cut(question: Question) -> dict[str, str]:
    """How to ask for a replay with this fault."""
    fault, recording = question.text("fault"), question.reading.stream.recording
    if recording.turn and recording.turn.answers:
        raise TapeError("this is a socket's own recording, and a fault is for its answers: open one from the run")
    for why in Planner(recording).absent(Options.parse(fault=fault)).values():
        raise TapeError(f"fault {fault!r} has no place here: {why}")
    origin = question.shown.origin(question.id)
    command = replay_command([origin.source], origin.settings | {"fault": fault})
    marker = f'@pytest.mark.tape("{fixture_name(question.id)}", match="order", fault={json.dumps(fault)})'
    return {"command": command, "marker": marker}


def _fixture(question: Question) -> web.Response:
    body = formats.for_git([question.reading.stream.recording], keep_prompts=False)
    headers = {"Content-Disposition": f'attachment; filename="{fixture_name(question.id)}"'}
    return web.Response(body=body, content_type="application/jsonl", charset="utf-8", headers=headers)


def _pair(question: Question) -> list[int]:
    return [question.find(question.text(side)) for side in ("a", "b")]


def _pair_version(question: Question) -> object:
    return [changes.of_recording(question.store, number) for number in _pair(question)]


def _comparison(question: Question) -> dict[str, Any]:
    a, b = map(question.read, _pair(question))
    return {"a": a.page([]), "b": b.page([]), "diff": diff(a.stream.recording, b.stream.recording)}


ROUTES = {
    "recordings": Route(_listing, overview=True),
    "stats": Route(_stats, overview=True),
    "runs": Route(_runs, overview=True),
    "runs/{name}": Route(_run, _run_version),
    "compare": Route(_comparison, _pair_version),
    "recordings/{name}": Route(_recording, _recording_version),
    "recordings/{name}/other-side": Route(_other_side),
    "recordings/{name}/events": Route(_events, _recording_version),
    "recordings/{name}/event": Route(_event, _recording_version),
    "recordings/{name}/bytes": Route(_bytes, _recording_version),
    "recordings/{name}/moment": Route(_moment, _recording_version),
    "recordings/{name}/cut": Route(_cut, _recording_version),
    "recordings/{name}/fixture": Route(_fixture, _recording_version),
}


def _as_json(value: Any) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json", charset="utf-8")


class Api:
    def __init__(self, shown: ShownStore) -> None:
        self._shown = shown
        self._audited = lru_cache(maxsize=4)(self._read)

    def answer(self, route: Route, request: web.Request) -> web.Response:
        if not self._shown.path.exists():
            if route.overview:
                return self._welcome()
            raise Missing(f"there is no store at {self._shown.path}")
        with self._shown.open() as store:
            if route.overview and not store.find("last"):
                return self._welcome()
            question = Question(self._shown, store, self._audited, request)
            # Read before the answer is: a change between the two is then sent again, and not lost.
            version = hashlib.sha256(repr(route.version(question)).encode()).hexdigest()
            if any(known.value == version for known in request.if_none_match or ()):
                return web.Response(status=304)
            found = route.answer(question)
        response = found if isinstance(found, web.Response) else _as_json(found)
        response.etag = version
        return response

    def _welcome(self) -> web.Response:
        store = command_line(["--db", str(self._shown.path)])
        record, bring = f"ssetape record {store} -- python app.py", f"ssetape import {store} capture.har"
        return _as_json({"welcome": {"record": record, "import": bring}})

    def _read(self, number: int, version: Hashable) -> Reading:
        """`version` is there for the cache."""
        with self._shown.open() as store:
            return Reading(store.load(number))
