"""Every option of recording, replaying and sweeping, declared once.

A line here makes the command line's flag, the keyword of `Recorder` and `Replayer`, the pytest marker's
argument, and its words in a command that repeats a replay. An option that is not given is absent or None,
so its default stands where it is used. `--help` imports this module, so it imports almost nothing.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Annotated, Any, NamedTuple, Protocol, TypedDict

from ssetape.core.errors import unknown


class PathLike(Protocol):
    def __fspath__(self) -> str: ...


class Flag(NamedTuple):
    """How an option looks on the command line."""

    help: str
    value: str = ""  # the name of its value in the help; a switch has none
    kind: type = str
    repeatable: bool = False
    negatable: bool = False  # a switch that has a `--no-` form too


Words = str | Sequence[str] | None
Duration = str | float | None  # text such as "20ms", or a number of seconds
Upstreams = str | Sequence[str] | Mapping[str, str] | None
_DURATION = "DURATION"


class Reading(TypedDict, total=False):
    db: Annotated[str | PathLike | None, Flag("The store.  [default: $SSETAPE_DB, or recordings/tape.db]", "FILE")]
    dialect: Annotated[
        str | None,
        Flag("Read streams in this dialect, or in your own: 'end=done,error=failed,text=delta.text'.", "NAME"),
    ]


class Keeping(TypedDict, total=False):
    keep_prompts: Annotated[bool, Flag("Keep request bodies, which hold the prompts.")]


class Routing(TypedDict, total=False):
    """Apart from the others, as it is the Recorder's first argument."""

    upstream: Annotated[
        Upstreams, Flag("Send everything here, or add or replace the route /NAME.", "[NAME=]URL", repeatable=True)
    ]


class Listening(TypedDict, total=False):
    port: Annotated[int, Flag("The port; 0 picks a free one.", "N", int)]
    host: Annotated[str, Flag("Listen beyond loopback, as in a container.", "ADDRESS")]
    cors: Annotated[Words, Flag("Let pages from this origin call.", "ORIGIN", repeatable=True)]
    https: Annotated[
        bool | None,
        Flag(
            "Be an HTTPS_PROXY that opens TLS to model hosts. Given to a replay, it refuses all other hosts."
            "  [default: with a COMMAND]",
            negatable=True,
        ),
    ]
    intercept: Annotated[Words, Flag("Open TLS to this host too; * is a wildcard.", "HOST", repeatable=True)]


class LiveShaping(TypedDict, total=False):
    """What can be done to a response while it is still arriving."""

    fault: Annotated[
        Words,
        Flag(
            "ACTION[=ARG][@POINT][#ATTEMPTS], as in end@mid-tool, reset@byte:700 or status=529#1-2.",
            "FAULT",
            repeatable=True,
        ),
    ]
    split: Annotated[str | int | None, Flag("N bytes, event, line, whole, random:1-16 or awkward.", "HOW")]
    delay: Annotated[Duration, Flag("A fixed gap between chunks, such as 20ms.", _DURATION)]
    jitter: Annotated[Duration, Flag("Add up to this much to each gap, at random.", _DURATION)]
    seed: Annotated[int | None, Flag("The seed of everything random.", "N", int)]
    retry_after: Annotated[Duration, Flag("The Retry-After of an injected status: a wait, a date, or none.", _DURATION)]
    close_pause: Annotated[Duration, Flag("The wait before a cut.  [default: 50ms before RST]", _DURATION)]


class Shaping(LiveShaping, total=False):
    restyle: Annotated[
        Words, Flag("crlf, cr, bom, comments, multiline, no-space, control-blocks.", "STYLES", repeatable=True)
    ]
    speed: Annotated[str | float | None, Flag("2 is twice as fast, and max skips the recorded waits.", "FACTOR")]


class Matching(TypedDict, total=False):
    match: Annotated[
        str | None,
        Flag("request, closest, order or any.  [default: closest for a run; any for one recording; request]", "MODE"),
    ]
    ignore: Annotated[Words, Flag("A field, message or query parameter not to match on.", "FIELD", repeatable=True)]
    at: Annotated[int | None, Flag("Break only the Nth recording of several.", "N", int)]


class RecorderSettings(Reading, Keeping, Listening, LiveShaping, total=False):
    fault_rate: Annotated[float, Flag("The share of requests that get faults.", "0..1", float)]
    tag: Annotated[str | None, Flag("A name for this run, which is then the SOURCE run:TAG.", "TAG")]


class ReplayerSettings(Reading, Matching, Shaping, Routing, Keeping, Listening, total=False):
    record_missing: Annotated[bool, Flag("Send what has no recording upstream, and record it.")]


class Sweeping(TypedDict, total=False):
    """Which cases a sweep has."""

    every_byte: Annotated[bool, Flag("Cut at every byte.")]
    endings: Annotated[Words, Flag("Only these of end, close, reset, error and hang.", "NAMES")]
    lenient: Annotated[bool, Flag("Skip cuts after the stop reason.")]
    pedantic: Annotated[bool, Flag("Add the restyles that the official SDKs fail.")]
    deadline: Annotated[Duration, Flag("The client's own time-out. Adds the hang cases.", _DURATION)]


@cache
def flags(*groups: type) -> Mapping[str, Flag]:
    """The options of these groups by their Python names, in the order of their declaration."""
    return {name: hint.__metadata__[0] for group in groups for name, hint in group.__annotations__.items()}


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def among(given: Mapping[str, Any], *groups: type) -> dict[str, Any]:
    """Those of the given options that belong to these groups."""
    names = flags(*groups)
    return {name: value for name, value in given.items() if name in names and value is not None}


def check_names(given: Mapping[str, Any], *groups: type) -> None:
    names = flags(*groups)
    for name in given:
        if name not in names:
            raise unknown("option", name, sorted(names))


def as_list(value: Words) -> list[str]:
    if isinstance(value, str):
        return [value]
    return list(value or ())


def comma_list(value: Words) -> list[str]:
    """The names in "a,b", or in a list of such texts."""
    return ",".join(as_list(value)).replace(",", " ").split()


def arguments(given: Mapping[str, Any], *groups: type) -> list[str]:
    """The words that give a command those of these options that belong to the groups."""
    words = []
    for name, flag in flags(*groups).items():
        if given.get(name) is not None:
            words += _spell(name, flag, given[name])
    return words


def _spell(name: str, flag: Flag, value: Any) -> list[str]:
    if not flag.value:
        if value:
            return [flag_name(name)]
        return [flag_name(f"no_{name}")] if flag.negatable else []
    if flag.repeatable:
        return [word for each in as_list(value) for word in (flag_name(name), each)]
    if flag.value == _DURATION and isinstance(value, int | float):
        return [flag_name(name), f"{value:f}".rstrip("0").rstrip(".") + "s"]
    return [flag_name(name), str(value)]
