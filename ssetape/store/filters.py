"""Which recordings a command or a page is about, as SQL."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple, get_args

import msgspec
from msgspec import Struct

from ssetape.audit.terms import Outcome
from ssetape.core.errors import unknown
from ssetape.core.words import parse_moment, timestamp
from ssetape.store import runs

OUTCOMES: tuple[str, ...] = get_args(Outcome)
# A model goes by the name that was asked for. An answer names a dated version of it, but an error names none.
MODEL = "coalesce(nullif(requested_model, ''), model, '')"
_SEARCHED = ("request_id", "message_id", "tag", "verdict", "error", "text", "tool_calls")
_HOLD_JSON = ("error", "tool_calls")
_GLOB_SIGNS = "*?["


class Test(NamedTuple):
    sql: str
    values: tuple[Any, ...] = ()


class Filter(Struct, kw_only=True):
    """An empty `exact_model` or `host` keeps the recordings that have none."""

    broken: bool = False
    not_broken: bool = False
    outcomes: tuple[str, ...] = ()
    since: str | None = None
    search: str | None = None
    model: str | None = None
    exact_model: str | None = None
    host: str | None = None
    tag: str | None = None
    run: int | str | None = None  # a number, a tag, or `last`

    def where(self) -> tuple[str, list[Any]]:
        joined = _joined(" AND ", list(self._tests()) or [Test("1")])
        return joined.sql, list(joined.values)

    def _tests(self) -> Iterator[Test]:
        if self.broken:
            yield Test("broken")
        if self.not_broken:
            yield Test("NOT broken")
        if self.outcomes:
            yield _has_outcome(self.outcomes)
        if self.since:
            yield Test("started_at >= ?", (stored_moment(self.since.strip()),))
        if self.tag:
            yield Test("(tag = ? OR run IN (SELECT id FROM runs WHERE runs.tag = ?))", (self.tag, self.tag))
        if self.run is not None:
            query, name = runs.query_for(str(self.run))
            yield Test(f"run = ({query})", (name,))
        if self.exact_model is not None:
            yield Test(f"{MODEL} = ?", (self.exact_model,))
        if self.host is not None:
            yield Test("coalesce(host, '') = ?", (self.host,))
        # What is pasted often brings a space with it.
        if model := (self.model or "").strip():
            yield _joined(" OR ", [*_contains("model", model), *_contains("requested_model", model)])
        if words := (self.search or "").strip():
            yield _search(words)


def stored_moment(text: str) -> str:
    return timestamp(parse_moment(text, datetime.now(UTC)))


def _joined(operator: str, tests: list[Test]) -> Test:
    sql = operator.join(test.sql for test in tests)
    return Test(f"({sql})", tuple(value for test in tests for value in test.values))


def _has_outcome(outcomes: tuple[str, ...]) -> Test:
    for outcome in outcomes:
        if outcome not in OUTCOMES:
            raise unknown("outcome", outcome, OUTCOMES)
    return Test(f"outcome IN ({', '.join('?' * len(outcomes))})", tuple(outcomes))


def _search(words: str) -> Test:
    in_json = msgspec.json.encode(words).decode()[1:-1]  # where quotes and backslashes are escaped
    tests = []
    for column in _SEARCHED:
        tests += _contains(column, in_json if column in _HOLD_JSON else words)
    if number := re.fullmatch(r"#?([0-9]{1,18})", words):
        tests.append(Test("id = ?", (int(number[1]),)))
    return _joined(" OR ", tests)


def _contains(column: str, words: str) -> list[Test]:
    """Tests, of which one must hold, for literal text in any case. LIKE is faster, but folds only ASCII."""
    if all(letter.isascii() or letter.lower() == letter.upper() for letter in words):
        escaped = re.sub(r"[%_\\]", r"\\\g<0>", words)
        return [Test(f"{column} LIKE ? ESCAPE '\\'", (f"%{escaped}%",))]
    first, rest = words[0], "".join(map(_in_any_case, words[1:]))
    # A pattern that opens with a set is many times slower than one that opens with a letter.
    openings = {_in_any_case(first)} if first in _GLOB_SIGNS else {first, first.swapcase()[0]}
    return [Test(f"{column} GLOB ?", (f"*{opening}{rest}*",)) for opening in openings]


def _in_any_case(letter: str) -> str:
    """The GLOB pattern for one character."""
    if letter.swapcase() != letter or letter in _GLOB_SIGNS:
        return f"[{letter}{letter.swapcase()[0]}]"
    return letter
