"""One request to the viewer's API, read: its numbers, its filters, and the recording or run that it names."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from aiohttp import web

from ssetape.core.errors import TapeError
from ssetape.store import Store, changes, queries, runs
from ssetape.viewer.opening import ShownStore
from ssetape.viewer.reading import Reading

_TEXT_FILTERS = ("since", "search", "model", "exact_model", "host", "tag")


class Missing(TapeError):
    """The store does not have what was asked for, or has it no more."""


@dataclass
class Question:
    shown: ShownStore
    store: Store
    audited: Callable[[int, Hashable], Reading]  # of an id and its version
    request: web.Request

    def text(self, name: str) -> str:
        return self.request.query.get(name, "")

    def number(self, name: str, default: int = 0) -> int:
        text = self.text(name) or str(default)
        if not (text.isascii() and text.isdigit() and len(text) < 16):
            raise TapeError(f"{name} must be a whole number")
        return int(text)

    @cached_property
    def filter(self) -> queries.Filter:
        query = self.request.query
        texts: dict[str, Any] = {name: query.get(name) for name in _TEXT_FILTERS}
        outcomes = tuple(filter(None, query.getall("outcome", ())))
        return queries.Filter(
            broken="broken" in query,
            not_broken="not_broken" in query,
            outcomes=outcomes,
            run=self.number("run") or None,
            **texts,
        )

    def find(self, name: str) -> int:
        number = self.store.find(name.strip().removeprefix("#"))
        if not number:
            raise Missing(f"there is no recording {name} in {self.store.path}")
        return number

    @cached_property
    def id(self) -> int:
        """The recording that the path names."""
        return self.find(self.request.match_info["name"])

    def read(self, number: int) -> Reading:
        return self.audited(number, changes.of_recording(self.store, number))

    @property
    def reading(self) -> Reading:
        return self.read(self.id)

    @cached_property
    def run(self) -> int:
        """The run that the path names."""
        return runs.find(self.store, runs.PREFIX + self.request.match_info["name"])
