"""Text that is not UTF-8. It is read as a UTF-8 copy, and to mask it, each change to that is carried back.

- The bytes keep their length and their character set, so what a client could decode before, it still can.
- A head may name a wrong character set, so this is done as well as the masking of the bytes as they are.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from functools import lru_cache

OPENING_BYTES = 8  # two characters of UTF-32

# A byte order mark, or else two ASCII characters, with which all JSON and SSE start (RFC 4627, section 3).
_WIDE_OPENINGS = {
    "utf-32-le": rb"\xff\xfe\0\0|(?:[\t-~]\0\0\0){2}",
    "utf-32-be": rb"\0\0\xfe\xff|(?:\0\0\0[\t-~]){2}",
    "utf-16-le": rb"\xff\xfe|(?:[\t-~]\0){2}",
    "utf-16-be": rb"\xfe\xff|(?:\0[\t-~]){2}",
}
_WIDE_OPENING = re.compile(b"|".join(b"(%b)" % opening for opening in _WIDE_OPENINGS.values()))
_PARAMETER = re.compile(r"""(?i);\s*charset\s*=\s*["']?([\w.:+-]{1,40})""")
# UTF-8 and its subset need no copy. The others are codecs of Python's own, and no character sets.
_NEEDLESS = ("utf-8", "utf-8-sig", "ascii", "punycode", "unicode-escape", "raw-unicode-escape")
_ASCII = bytes(range(128))
_CONTINUATIONS = bytes(range(0x80, 0xC0))
_CHANGED = re.compile(rb"[^\0]+")


@lru_cache(maxsize=256)
def declared(content_type: str | None) -> tuple[str, ...]:
    """The codecs that the header may mean, other than UTF-8."""
    if not (parameter := _PARAMETER.search(content_type or "")):
        return ()
    try:
        name = codecs.lookup(parameter[1]).name
        b"\xff".decode(name, "replace")
    except (LookupError, UnicodeError):
        return ()
    if name in ("utf-16", "utf-32"):
        return f"{name}-le", f"{name}-be"
    return () if name in _NEEDLESS else (name,)


def sniffed(data: bytes | bytearray) -> tuple[str, ...]:
    """UTF-16 or UTF-32, if the data starts as text in one of them does."""
    if opening := _WIDE_OPENING.match(data):
        return (list(_WIDE_OPENINGS)[(opening.lastindex or 0) - 1],)
    return ()


def is_undecided(start: bytes | bytearray) -> bool:
    """Whether more bytes could yet show this start of a body to be UTF-16 or UTF-32."""
    if len(start) >= OPENING_BYTES:
        return False
    return len(start) < 2 or b"\0" in start[:2] or start[0] >= 0xFE


@lru_cache(maxsize=256)
def extends_ascii(name: str) -> bool:
    """Whether the ends of events can be found in the bytes as they are."""
    return _ASCII.decode(name, "replace") == _ASCII.decode()


def to_utf8(data: bytes, name: str) -> bytes:
    return data.decode(name, "replace").encode(errors="replace")


def mask(data: bytes, name: str, mask_utf8: Callable[[bytes], bytes]) -> bytes:
    """The data, with each character overwritten that `mask_utf8` overwrites in its copy."""
    copy = to_utf8(data, name)
    masked = mask_utf8(copy)
    if masked == copy:
        return data
    result = bytearray(data)
    cursor = _Cursor(data, name)
    for first, after, filler in _changes(copy, masked):
        start, end = cursor.start_of(first), cursor.end_of(after)
        spelled = filler.encode(name, "replace")
        result[start:end] = (spelled * (end - start))[: end - start]
    return bytes(result)


def _changes(before: bytes, after: bytes) -> Iterator[tuple[int, int, str]]:
    """Each run of characters that differ: its start and end, in characters, and what it was filled with."""
    difference = (int.from_bytes(before) ^ int.from_bytes(after)).to_bytes(len(before))
    offset = count = 0
    for run in _CHANGED.finditer(difference):
        first = count + _characters(before[offset : run.start()])
        offset, count = run.end(), first + _characters(before[run.start() : run.end()])
        yield first, count, chr(after[run.start()])


def _characters(utf8: bytes) -> int:
    return len(utf8.translate(None, _CONTINUATIONS))


class _Cursor:
    """Finds the bytes of characters by decoding, which holds for every codec. Ask in rising order."""

    def __init__(self, data: bytes, name: str) -> None:
        self._data = data
        self._decoder = codecs.getincrementaldecoder(name)("replace")
        self._offset = self._count = 0
        self._last_whole = 0  # where the bytes start that gave the latest characters

    def end_of(self, count: int) -> int:
        """Where the first `count` characters end."""
        while self._count < count and self._offset < len(self._data):
            self._last_whole = self._offset - len(self._decoder.getstate()[0])
            step = count - self._count  # each takes a byte at least
            self._count += len(self._decoder.decode(self._data[self._offset : self._offset + step]))
            self._offset = min(self._offset + step, len(self._data))
        return self._offset

    def start_of(self, index: int) -> int:
        """A decoder may give several characters at once, as after a damaged one. Then it is the start of them all."""
        end = self.end_of(index)
        if self._count > index:
            return self._last_whole
        return end - len(self._decoder.getstate()[0])
