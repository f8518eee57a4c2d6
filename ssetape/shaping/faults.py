"""Faults as users write them: `ACTION[=ARG][@POINT][#ATTEMPTS]`."""

import math
import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ssetape.core import injected
from ssetape.core.errors import TapeError, unknown
from ssetape.core.words import parse_ms
from ssetape.framing.base import Unwritable
from ssetape.shaping import actions, frames
from ssetape.shaping.points import Point, parse_point
from ssetape.shaping.scene import Scene, Unfit


class Attempts(NamedTuple):
    first: int
    last: float  # infinite for `#2-`


@dataclass(frozen=True)
class Fault:
    text: str
    action: str
    argument: str
    point: Point
    attempts: tuple[Attempts, ...]

    def applies(self, attempt: int) -> bool:
        return any(first <= attempt <= last for first, last in self.attempts)

    @property
    def counts_attempts(self) -> bool:
        return "#" in self.text

    @property
    def spoils(self) -> bool:
        """Whether an app that meets it must ask again for its answer."""
        return injected.spoils(self.text)

    @property
    def before_headers(self) -> bool:
        return self.point.name == "headers"

    def never_fired(self, why: str | None = None) -> str:
        first = min(span.first for span in self.attempts)
        if not why and first > 1:
            why = f"no call that it applies to came to attempt {first}"
        return f"fault {self.text!r} never fired: {why or 'no request came that it applies to'}"

    def edit(self, scene: Scene, offset: int) -> actions.Edit:
        try:
            edit = actions.ACTIONS[self.action](scene, offset, self.argument)
        except Unwritable as error:
            raise Unfit(str(error)) from None
        edit.at_ms = self.point.at_ms
        return edit


ACTIONS = (*actions.ACTIONS, "status")
_BEFORE_HEADERS = ("end", "close", "reset", "goaway", "hang", "error", "stall", "status")
_DEFAULT_POINTS = {"status": "headers", "buffer": "start"}
_GRAMMAR = re.compile(r"([^=@#]*)(?:=([^@#]*))?(?:@([^#]*))?(?:#(.*))?", re.DOTALL)


def parse_fault(text: str) -> Fault:
    text = text.strip()
    parts = _GRAMMAR.fullmatch(text)
    assert parts is not None
    action, argument, place, attempts = parts.groups()
    try:
        if action not in ACTIONS:
            raise unknown("action", action, ACTIONS)
        _check_argument(action, argument)
        return Fault(text, action, argument or "", _point_of(action, place), _parse_attempts(attempts))
    except TapeError as error:
        raise TapeError(f"fault {text!r}: {error}") from None


def _point_of(action: str, place: str | None) -> Point:
    if place is None:
        place = _DEFAULT_POINTS.get(action, "middle")
    point = parse_point(place)
    if action == "status":
        if point.name not in ("headers", "start"):
            raise TapeError("status replaces the whole response, so it takes no point")
        return parse_point("headers")
    if point.name == "headers" and action not in _BEFORE_HEADERS:
        raise TapeError(f"{action} needs a body, so its earliest point is start")
    return point


def _check_argument(action: str, argument: str | None) -> None:
    if action in ("stall", "pings"):
        if not argument:
            raise TapeError(f"{action} needs a duration, as in {action}=30s")
        parse_ms(argument)
    elif action == "status":
        if not re.fullmatch(r"[45][0-9][0-9]", argument or ""):
            raise TapeError("status needs a code from 400 to 599, as in status=529")
    elif action == "error":
        if argument is not None and not re.fullmatch(r"[\w.-]+", argument):
            raise TapeError("an error's type is one word, as in error=overloaded_error")
    elif action in ("reset", "goaway", "close"):
        frames.frame_of(action, argument)
    elif argument is not None:
        raise TapeError(f"{action} takes no argument; a point goes after @")


def _parse_attempts(text: str | None) -> tuple[Attempts, ...]:
    if text is None:
        return (Attempts(1, math.inf),)
    return tuple(_parse_span(span) for span in text.split(","))


def _parse_span(text: str) -> Attempts:
    if match := re.fullmatch(r"([1-9][0-9]{0,8})(-([1-9][0-9]{0,8})?)?", text):
        first, is_range, last = match.groups()
        if not is_range:
            return Attempts(int(first), int(first))
        span = Attempts(int(first), float(last or math.inf))
        if span.first <= span.last:
            return span
    raise TapeError("attempts count from 1, and are written as #1, #1-2, #2- or #1,3")


def first_unfired(faults: Iterable[Fault], fired: Container[str], absent: Mapping[str, str]) -> str | None:
    """Words for the first fault that never fired. `fired` and `absent`, which says why, go by a fault's text."""
    return next((fault.never_fired(absent.get(fault.text)) for fault in faults if fault.text not in fired), None)
