"""How two requests differ.

Digests say which field or message differs. Only where both requests have their bodies, as with kept
prompts, are the differing words quoted. Otherwise no value is, but the model.
"""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from ssetape.core import jsonish
from ssetape.core.fingerprint import document_of, message_field
from ssetape.core.ignore import query_of
from ssetape.core.recording import Request
from ssetape.core.words import clip, count

_CONTEXT_WORDS = 2
_MARGIN = 2000  # characters that are kept beside a difference, which is ample for those words
_STRIDE = 4096
_LONGEST_QUOTE = 80
_MOST_MESSAGES_NAMED = 3
_ABSENT = object()


class Distance(NamedTuple):
    """How far a recorded request is from the one that was asked. The lesser is the nearer."""

    unrelated: bool  # their bodies have nothing in common, so nothing else is a reason to prefer it
    unlikeness: int  # the fields that differ, less the parts of the conversation that are shared
    ahead: int  # how many more messages the recording has, as a later turn of the same conversation does


class Traits:
    """What nearness goes by, as sets, so that two long conversations are compared quickly."""

    def __init__(self, request: Request) -> None:
        self.length = len(request.messages)
        self._query = dict(query(request))
        self._fields = dict(request.fields or {"": request.digest})
        if request.messages:
            self._fields[message_field(request.fields)] = ""  # the messages are compared one by one
        # The ids of tool calls come from the answers, so they are the same in a replay whatever the tools returned.
        self.conversation = {*request.messages, *(result.id for result in request.tool_results if result.id)}
        self.conversation |= {f"last {message}" for message in request.messages[-1:]}

    @property
    def names(self) -> Hashable:
        """Of its parameters and fields."""
        return frozenset(self._query), frozenset(self._fields)

    @property
    def values(self) -> set[Hashable]:
        """Of its parameters and fields. Each that two requests share makes them nearer by one."""
        return {*(("?", *pair) for pair in self._query.items()), *self._fields.items()}

    def distance(self, recorded: "Traits") -> Distance:
        in_query = _differing(self._query, recorded._query)
        shared = self.conversation & recorded.conversation
        if not (shared or self._fields.keys() & recorded._fields.keys()):
            return Distance(True, in_query, 0)
        unlikeness = in_query + _differing(self._fields, recorded._fields) - len(shared)
        return Distance(False, unlikeness, max(0, recorded.length - self.length))


def _differing(a: dict[str, str], b: dict[str, str]) -> int:
    return len({name for name, _ in a.items() ^ b.items()})


def shared_length(a: Sequence[object], b: Sequence[object]) -> int:
    """How many items two sequences have in common at their start."""
    length = min(len(a), len(b))
    start = 0
    while start + _STRIDE < length and a[start : start + _STRIDE] == b[start : start + _STRIDE]:
        start += _STRIDE
    return next((index for index in range(start, length) if a[index] != b[index]), length)


def query(request: Request) -> list[tuple[str, str]]:
    """The query parameters that a match goes by. A value may be stored as its digest, so digests are compared."""
    if not (query := query_of(request)):
        return []
    from ssetape.core.redact import REDACTED, digest  # slow to import, and commands that only read seldom get here

    return sorted((name, digest(value)) for name, value in query if value != REDACTED)


def request_key(request: Request) -> Hashable | None:
    """The same for every sending of one request. A bare body has none."""
    if not request.method:
        return None
    return request.method, request.host, request.path, request.digest


def turn_key(request: Request) -> Hashable | None:
    """The same for requests that ask one model the same thing, though the time or an id in the prompt may differ."""
    if not request.messages:
        return None
    return request.method, request.path, request.model, len(request.messages), request.messages[-1]


def is_same_request(a: Request, b: Request) -> bool:
    return bool(a.method) and request_key(a) == request_key(b)


def is_same_turn(a: Request, b: Request) -> bool:
    return bool(a.messages) and turn_key(a) == turn_key(b)


def attempt_keys(request: Request) -> list[Hashable]:
    """Two attempts at one request share at least one of these."""
    return [key for key in (request_key(request), turn_key(request)) if key]


def only_asks_again(request: Request, before: Request) -> bool:
    """On a socket the server keeps the conversation, so a retry is the message that asks, with nothing before it."""
    return len(before.messages) > 1 and request.messages == before.messages[-1:]


def goes_on_with_no_result(request: Request, before: Request) -> bool:
    """Whether the request adds to the conversation of the one before, but no tool's work."""
    length = len(before.messages)
    if not 0 < length < len(request.messages) or request.messages[length - 1] != before.messages[-1]:
        return False
    return all(result.error for result in request.tool_results if result.message >= length)


def differences(asked: Request, recorded: Request) -> list[str]:
    """Each difference, as a clause that says it of `asked`. A part is named as `--ignore` takes it."""
    parameters = {name for name, _ in set(query(asked)) ^ set(query(recorded))}
    found = [f"the query parameter `{clip(name, 40)}` differs" for name in sorted(parameters)]
    if asked.digest == recorded.digest:
        return found
    if not (asked.fields and recorded.fields):
        return [*found, f"the body differs ({count(asked.size, 'byte')} against {recorded.size:,})"]
    pair = _Pair(asked, recorded)
    for name in sorted(asked.fields.keys() | recorded.fields.keys()):
        if asked.fields.get(name) != recorded.fields.get(name):
            found += pair.in_field(name)
    return found


class _Pair:
    def __init__(self, asked: Request, recorded: Request) -> None:
        self._asked, self._recorded = asked, recorded
        self._recorded_body = document_of(recorded)
        self._asked_body = self._recorded_body and document_of(asked)

    def in_field(self, name: str) -> list[str]:
        asked, recorded = self._asked, self._recorded
        field = f"`{clip(name, 40)}`"
        if name not in recorded.fields:
            return [f"{field} is new"]
        if name not in asked.fields:
            return [f"{field} is missing"]
        if name == "model":
            return [f"{field} is {asked.model}, not {recorded.model}"]
        if name == message_field(asked.fields) and asked.messages and recorded.messages:
            return self._in_messages(name)
        return [self._differs(name)]

    def _in_messages(self, name: str) -> list[str]:
        asked, recorded = self._asked.messages, self._recorded.messages
        differing = [index for index, (a, b) in enumerate(zip(asked, recorded, strict=False)) if a != b]
        found = [self._differs(name, index) for index in differing[:_MOST_MESSAGES_NAMED]]
        if len(asked) != len(recorded):
            found.append(f"`{name}` has {count(len(asked), 'item')}, not {len(recorded)}")
        return found

    def _differs(self, name: str, index: int | None = None) -> str:
        place = clip(name, 40)
        asked, recorded = self._asked_body.get(name), self._recorded_body.get(name)
        if index is not None:
            place += f"[{index}]"
            asked, recorded = _member(asked, index), _member(recorded, index)
        if not self._asked_body or asked == recorded:
            return f"`{place}` differs"
        inside, asked, recorded = _first_difference(asked, recorded)
        ours, theirs = _quotes(asked, recorded)
        where = f" in `{place}{clip(inside, 60)}`" if inside else ""
        return f"`{place}` differs: {ours}{where}, not {theirs}"


def _member(holder: Any, key: Any) -> Any:
    try:
        return holder[key]
    except (LookupError, TypeError):
        return _ABSENT


def _first_difference(a: Any, b: Any) -> tuple[str, Any, Any]:
    """The path to the first place where two values differ, and what each has there."""
    path = ""
    while type(a) is type(b) and isinstance(a, dict | list):
        if isinstance(a, list):
            key = shared_length(a, b)
            path += f"[{key}]"
        else:
            key = next(name for name in a | b if _member(a, name) != _member(b, name))
            path += f".{key}"
        a, b = _member(a, key), _member(b, key)
    return path, a, b


def _quotes(a: Any, b: Any) -> tuple[str, str]:
    """Of two texts, the words from their first difference to their last. Other values are quoted whole."""
    if not (isinstance(a, str) and isinstance(b, str)):
        return _spelled(a), _spelled(b)
    # Scripts that have no spaces part at every character.
    first, second = (re.findall(r"[!-\u2e7f]+\s*|\S\s*|\s+", text) for text in _near_differences(a, b))
    before = shared_length(first, second)
    after = shared_length(first[before:][::-1], second[before:][::-1])
    return _excerpt(first, before, after), _excerpt(second, before, after)


def _near_differences(a: str, b: str) -> tuple[str, str]:
    """Two texts, less most of what they share at each end, since a prompt may have a million words."""
    start = max(0, shared_length(a, b) - _MARGIN)
    a, b = a[start:], b[start:]
    shared_end = min(shared_length(a[::-1], b[::-1]), min(len(a), len(b)) - _MARGIN)
    cut = max(0, shared_end - _MARGIN)
    return a[: len(a) - cut], b[: len(b) - cut]


def _excerpt(words: list[str], before: int, after: int) -> str:
    start = max(0, before - _CONTEXT_WORDS)
    end = len(words) - max(0, after - _CONTEXT_WORDS)
    text = "".join(words[start:end])
    if start:
        text = "…" + text
    if end < len(words):
        text = text.rstrip() + "…"
    return _spelled(text)


def _spelled(value: Any) -> str:
    if value is _ABSENT:
        return "nothing"
    if isinstance(value, str) and len(value) > _LONGEST_QUOTE:
        return jsonish.dumps(value[: _LONGEST_QUOTE - 1] + "…")
    return jsonish.dumps(value)[: 2 * _LONGEST_QUOTE]
