"""Masks whole events and documents: decides for each find by its place, and overwrites it so that all still parses."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property

from ssetape.core import charsets, jsonish
from ssetape.core.redact.known import Find, Known, Reach
from ssetape.core.redact.layouts import Layout
from ssetape.core.redact.places import Locator, Place, Zone, closing_bracket
from ssetape.core.redact.scan import is_quiet, scan

_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?[\s,\x1e]*+[\[{"]')
# Any API may have a field named `content` or `output`. A document is a model's only if it has one of these too.
_MODELS_REPLY = re.compile(
    rb'"(?:model|modelVersion|usage|choices|candidates|role|stop_reason|stopReason|finish_reason'
    rb'|generation|outputText|generated_text|b64_json)"\s*:'
)
_ECHOED_BY_DOCUMENTS = frozenset([b"input"])  # in an event it is a tool call's, and in a document the request's
_JSON_RPC = re.compile(rb'"jsonrpc"\s*:')
_AGENTS_ANSWER = frozenset([b"parts"])  # in JSON-RPC, `content` is what a tool returned, and no model's answer
_OPENAI_OBJECT = re.compile(rb'"object"\s*:\s*"(?:response|thread\.run|assistant|realtime|agent)')
_ECHOING_OBJECTS = (b"response", b"session", b"interaction")
_STEERING_KEYS = frozenset(b"id type object model modelVersion role status event event_type finish_reason".split())
_NUMBER = re.compile(rb"\d+")
_ESCAPE = re.compile(rb"\\(?:u[0-9a-fA-F]{0,4}|.)")
_OPEN_ESCAPE = re.compile(rb"(?<!\\)(?:\\\\)*+(\\(?:u[0-9a-fA-F]{0,3})?)\Z")
_ALL_BUT_LINE_ENDS = re.compile(rb"[^\r\n]")
_STARS = _ALL_BUT_LINE_ENDS.sub(b"*", bytes(range(256)))
_SPACES = _ALL_BUT_LINE_ENDS.sub(b" ", bytes(range(256)))


class Scrubber:
    """Masks the texts of one body. With no `answer_keys`, nothing in it counts as an answer."""

    def __init__(self, known: Known, keep_prompts: bool, answer_keys: frozenset[bytes] = frozenset()) -> None:
        self.keep_prompts = keep_prompts
        self._known, self._answer_keys = known, answer_keys

    def finds(self, data: bytes, layout: Layout) -> list[Find]:
        finds = self._known.find(data)
        if layout.has_text:
            finds += scan(data, layout.has_fields)
        return [find for find in finds if not (self.keep_prompts and find.reach is Reach.PROMPT)]

    def is_quiet(self, data: bytes) -> bool:
        """Whether nothing in this unfinished text will be masked, however it goes on."""
        return self._known.is_quiet(data) and is_quiet(data)

    def mask(self, data: bytes, layout: Layout, is_error: bool, before: int | None = None) -> bytes:
        """The data at the same length.

        With `before`, the data is the start of a longer text, and finds from there on are left for the next call.
        """
        finds = self.finds(data, layout)
        finds = sorted(find for find in finds if before is None or find.start < before)
        if not finds:
            return data
        result = bytearray(data)
        for start, end, inside in _by_unit(finds, layout.ends(data)):
            unit = _Unit(data[start:end], layout, is_error)
            unit.mask([Find(find.start - start, find.end - start, find.reach) for find in inside], self._answer_keys)
            result[start:end] = unit.result
        return bytes(result)

    def mask_in(
        self, names: tuple[str, ...], data: bytes, layout_of: Callable[[bytes], Layout], is_error: bool
    ) -> bytes:
        """Whole text, masked as it reads in each of these character sets, and then as it stands."""

        def mask_utf8(text: bytes) -> bytes:
            return self.mask(text, layout_of(text), is_error)

        for name in names:
            data = charsets.mask(data, name, mask_utf8)
        return mask_utf8(data)


def _by_unit(finds: list[Find], ends: Iterator[int]) -> Iterator[tuple[int, int, list[Find]]]:
    """The start and end of each event or document that has finds, with those."""
    start = first = 0
    for end in ends:
        after = bisect_left(finds, (end,), first)
        if after > first:
            yield start, end, finds[first:after]
        start, first = end, after


class _Unit:
    """One event or document."""

    def __init__(self, data: bytes, layout: Layout, is_error: bool) -> None:
        self.result = bytearray(data)
        self._layout = layout
        self._text = data  # the JSON, at the offsets that it has in the data
        if layout.field_names:
            self._text = layout.field_names.sub(lambda field: b" " * len(field[0]), data)
        self._is_json = bool(_JSON_START.match(self._text))
        self._zone = Zone.OTHER
        if is_error or self._says_error(data):
            self._zone = Zone.ERROR

    def _says_error(self, data: bytes) -> bool:
        if not self._layout.streams:
            return False
        if not self._is_json:
            return b"error" in data.lower()
        event = jsonish.load_object(self._text)
        kind = jsonish.as_text(event.get("type") or event.get("event_type") or event.get("object"))
        mark = self._layout.error_mark
        return "error" in kind.lower() or bool(mark and mark.search(data))

    def mask(self, finds: list[Find], answer_keys: frozenset[bytes]) -> None:
        json = self._text if self._is_json else b""
        locator = Locator(json, self._zone, self._answer_keys(answer_keys))
        emptied = 0
        for find in finds:
            if find.start < emptied:
                continue
            place = locator.place(find.start)
            if find.reach is not Reach.PROMPT:
                if _reaches(find.reach, place):
                    self._overwrite(find, place)
            elif self._is_echoed_prompt(place):
                emptied = self._empty(find, place)

    def _answer_keys(self, keys: frozenset[bytes]) -> frozenset[bytes]:
        if _JSON_RPC.search(self._text):
            return keys & _AGENTS_ANSWER
        if self._layout.streams:
            return keys
        if _MODELS_REPLY.search(self._text):
            return keys - _ECHOED_BY_DOCUMENTS
        return frozenset()

    def _is_echoed_prompt(self, place: Place) -> bool:
        if place.in_answer or not place.key:
            return False
        if place.key == b"variables":
            return place.parent == b"prompt"
        return place.parent in _ECHOING_OBJECTS or self._is_openai_object

    @cached_property
    def _is_openai_object(self) -> bool:
        return _OPENAI_OBJECT.search(self._text) is not None

    def _empty(self, find: Find, place: Place) -> int:
        """Blank a string, an array or an object. Returns where it ends."""
        if place.string_end is not None or find.start == find.end:
            self._star(find.start, find.end)
            return find.end
        end = closing_bracket(self._text, find.start)
        for line in re.finditer(rb"\S[^\r\n]*", self._text[find.end : end]):
            self.result[find.end + line.start() : find.end + line.end()] = line[0].translate(_SPACES)
        return end

    def _overwrite(self, find: Find, place: Place) -> None:
        start, end = find.start, find.end
        if place.string_end is not None:
            self._star(*self._whole_escapes(start, min(end, place.string_end)))
        elif self._is_json and _NUMBER.fullmatch(self._text, start, end):
            self.result[start:end] = b"1" * (end - start)
        elif not (self._is_json and self._text[start] in b'[{"'):  # a value that was JSON: its parts are found too
            self._star(start, end)

    def _whole_escapes(self, start: int, end: int) -> tuple[int, int]:
        """The span, widened so that it cuts no escape in two."""
        if escape := _OPEN_ESCAPE.search(self._text, max(0, start - 64), start):
            start = escape.start(1)
        escape = _OPEN_ESCAPE.search(self._text, max(start, end - 64), end)
        if escape and (whole := _ESCAPE.match(self._text, escape.start(1))):
            end = whole.end()
        return start, end

    def _star(self, start: int, end: int) -> None:
        self.result[start:end] = self.result[start:end].translate(_STARS)


def _reaches(reach: Reach, place: Place) -> bool:
    if reach is Reach.EVERYWHERE:
        return True
    if place.in_answer:
        return False
    if reach is Reach.OUTSIDE_ANSWERS:
        return True
    if place.key in _STEERING_KEYS:
        return False
    return reach is Reach.ECHOES or place.zone is Zone.ERROR
