"""Durations, sizes and recorded text, as people type and read them."""

import re
from collections.abc import Collection
from datetime import UTC, datetime

from ssetape.core.errors import TapeError

_UNIT_MS = {"ms": 1, "s": 1e3, "m": 6e4, "h": 3.6e6, "d": 8.64e7, "w": 6.048e8}
# C0 and C1 controls but for tab and newline, and the overrides that reorder text on screen.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_THROWN = re.compile(r"[A-Z]\w*( \[\w+\])?: ")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{200,}={0,2}")


def parse_ms(value: str | float, default_unit: str | None = None) -> float:
    """Milliseconds in `1.5s` or `20ms`. A Python number counts seconds."""
    text = value.strip().lower() if isinstance(value, str) else f"{value:f}s"
    if match := re.fullmatch(r"(\d{1,12}(?:\.\d*)?|\.\d+) ?(ms|s|m|h|d|w)?", text):
        number, unit = float(match[1]), match[2] or default_unit
        if unit:
            return number * _UNIT_MS[unit]
        if number == 0:  # which is the same in any unit
            return 0.0
    raise TapeError(f"{value!r} is not a duration: write a number and a unit, such as 20ms, 1.5s, 5m or 7d")


def parse_moment(text: str, now: datetime) -> datetime:
    """An age such as `2h`, or an ISO date or time, which is local unless it names a zone."""
    try:
        if re.match(r"\d{4}-", text):
            return datetime.fromisoformat(text).astimezone(UTC)
        return datetime.fromtimestamp(max(0, now.timestamp() - parse_ms(text) / 1000), UTC)
    except (TapeError, ValueError, OverflowError):
        raise TapeError(f"{text!r} is neither an age, such as 2h or 7d, nor a date such as 2026-12-31") from None


def timestamp(moment: datetime) -> str:
    """The stored form of a time, which sorts as text."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def local_time(stamp: str | None, precision: str = "seconds") -> str:
    """A stored time as people read it here. With its year and zone, it means the same in a ticket."""
    if not stamp:
        return "unknown"
    return datetime.fromisoformat(stamp).astimezone().isoformat(" ", precision)


def seconds(ms: float | None) -> str:
    if ms is None:
        return "unknown"
    if ms < 100:
        return f"{ms:.0f} ms"
    if ms < 10_000:
        return f"{ms / 1000:.2f} s"
    return f"{ms / 1000:.1f} s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some_of(names: Collection[str], most: int = 10) -> str:
    listed = ", ".join(sorted(names)[:most])
    if len(names) > most:
        return f"{listed} and {len(names) - most:,} more"
    return listed


def last_error(output: str) -> str:
    """The line that says why a program failed. Python ends with it, but Node follows it with a stack and a version."""
    lines = output.strip().splitlines() or [""]
    if lines[-1].startswith("Node.js v"):
        return next((line for line in reversed(lines) if _THROWN.match(line)), lines[-1])
    return lines[-1]


def printable(text: str) -> str:
    """Text that cannot steer a terminal: control characters are spelled out."""
    if text.isprintable():  # which is several times quicker than the search
        return text
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def without_base64(text: str) -> str:
    """Audio and images would bury all that is around them."""
    return _BASE64.sub(lambda run: f"[{count(len(run[0]), 'character')} of base64]", text)


def clip(text: str, width: int = 160) -> str:
    """One line of at most `width` characters."""
    start = text[: width * 4]  # enough, unless nearly all of it is white space
    line = " ".join(start.split())
    if len(line) <= width and len(start) == len(text):
        return line
    return line[: width - 1] + "…"
