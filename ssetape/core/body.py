"""A recording's body, decoded, with the time at which each part of it arrived."""

import sys
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, cast

from msgspec import Struct

from ssetape.core.long_chunks import LongChunks
from ssetape.core.recording import Headers, Recording

MAX_DECODED_BYTES = 256 << 20
_NO_CODINGS = ("identity", "none", "utf-8")
# At the end of each member, a decompressor copies the rest of its input. Small inputs keep many members cheap.
_SLICE_BYTES = 8 << 10
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class Undecodable(Exception):
    """The encoding is unknown, the bytes are not in it, or they decode to more than the limit."""


class Damaged(Undecodable):
    """The bytes are not what Content-Encoding says, so a client fails on them too."""


class _Coding:
    finished = True  # whether the data so far ends where the format lets it

    def decode(self, data: bytes, room: int) -> bytes:
        """About `room` bytes at most."""
        raise NotImplementedError


class _Members(_Coding):
    """A format in which one compressed member may follow another."""

    def __init__(self, begin: Callable[[], Any]) -> None:
        self._begin = begin
        self._member = begin()

    def decode(self, data: bytes, room: int) -> bytes:
        parts = []
        for rest in _slices(data):
            while rest and room > 0:
                parts.append(self._member.decompress(rest, room))
                room -= len(parts[-1])
                self.finished = self._member.eof
                if not self.finished:
                    break
                rest = self._member.unused_data
                self._member = self._begin()
        return b"".join(parts)


class _Deflate(_Coding):
    """The standard puts a zlib header on `deflate`. Some servers leave it off, and clients take both."""

    def __init__(self) -> None:
        self._start = b""
        self._members: _Members | None = None

    def decode(self, data: bytes, room: int) -> bytes:
        if self._members is None:
            data = self._start = self._start + data
            self.finished = not data
            if len(data) < 2:
                return b""
            bits = _GZIP_OR_ZLIB if _has_header(data) else -zlib.MAX_WBITS
            self._members = _Members(lambda: zlib.decompressobj(bits))
            self._start = b""
        decoded = self._members.decode(data, room)
        self.finished = self._members.finished
        return decoded


class _Brotli(_Coding):
    def __init__(self) -> None:
        import brotli

        self._state = brotli.Decompressor()

    def decode(self, data: bytes, room: int) -> bytes:
        if not data:
            return b""
        decoded = bytes(self._state.process(data, output_buffer_limit=room))
        self.finished = self._state.is_finished()
        return decoded


def _slices(data: bytes) -> Iterator[bytes]:
    return (data[start : start + _SLICE_BYTES] for start in range(0, len(data), _SLICE_BYTES))


def _has_header(data: bytes) -> bool:
    is_zlib = data[0] & 0x0F == zlib.DEFLATED and int.from_bytes(data[:2]) % 31 == 0  # RFC 1950, section 2.2
    return is_zlib or data.startswith(b"\x1f\x8b")


def _coding(name: str) -> _Coding:
    if name in ("gzip", "x-gzip"):
        return _Members(lambda: zlib.decompressobj(_GZIP_OR_ZLIB))
    if name == "deflate":
        return _Deflate()
    if name == "br":
        return _Brotli()
    if name == "zstd":
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        return _Members(zstd.ZstdDecompressor)
    raise Undecodable(f"the content encoding {name!r} is not one that ssetape reads")


def codings(headers: Headers) -> list[str]:
    """The encodings in the order in which they were applied. Several header lines are one list."""
    named: list[str] = []
    for name, value in headers:
        if name.lower() == "content-encoding":
            named += [each for each in value.lower().replace(",", " ").split() if each not in _NO_CODINGS]
    return named


class Decoder:
    """Undoes Content-Encoding, one arrival at a time."""

    def __init__(self, names: list[str], limit: int = MAX_DECODED_BYTES) -> None:
        self._names = ", ".join(names)
        self._codings = [_coding(name) for name in reversed(names)]
        self._limit = self._room = limit

    @property
    def finished(self) -> bool:
        """Whether the compressed data has come to its own end."""
        return all(coding.finished for coding in self._codings)

    def feed(self, data: bytes) -> bytes:
        for coding in self._codings:
            try:
                data = coding.decode(data, self._room + 1)
            except Exception as error:  # each library has an exception class of its own
                raise Damaged(f"the data is not valid {self._names} ({error})") from None
            if len(data) > self._room:
                raise Undecodable(f"the data decompresses to more than {self._limit >> 20} MiB")
        if self._codings:
            self._room -= len(data)
        return data


class Body(Struct):
    held: bytes  # `data`, unless that is still to be read
    ends: list[int]  # where each arrival ends in `data`
    times: list[float] | None
    problem: str | None = None  # why decoding stopped early
    damaged: bool = False  # the problem lies in the bytes, and not in what ssetape can read
    unfinished: bool = False  # the compressed data stops short of its own end
    read_slices: Callable[[], Iterable[bytes]] | None = None  # of a long body that is not held

    @classmethod
    def of(cls, chunks: list[bytes], times: list[float] | None = None) -> "Body":
        return cls(b"".join(chunks), list(accumulate(map(len, chunks))), times)

    @property
    def data(self) -> bytes:
        """All of it. A long body is held only once this is asked for, which `opening` and `slices` avoid."""
        if self.read_slices:
            self.held, self.read_slices = b"".join(self.read_slices()), None
        return self.held

    def slices(self) -> Iterable[bytes]:
        """All of it, in pieces of any size."""
        if self.read_slices:
            return self.read_slices()
        return [self.held]

    def opening(self, size: int) -> bytes:
        pieces = []
        for piece in self.slices():
            pieces.append(piece[:size])
            size -= len(pieces[-1])
            if not size:
                break
        return b"".join(pieces)

    @property
    def size(self) -> int:
        return self.ends[-1] if self.ends else 0

    def time_at(self, offset: int) -> float | None:
        """When the first `offset` bytes had arrived."""
        if not self.times:
            return None
        return self.times[min(bisect_left(self.ends, offset), len(self.times) - 1)]

    def chunks(self) -> list[bytes]:
        data = self.data
        return [data[start:end] for start, end in zip([0, *self.ends], self.ends, strict=False)]


def as_sent(recording: Recording) -> Body:
    chunks: Sequence[bytes] = recording.chunks
    if isinstance(chunks, LongChunks):
        return Body(b"", cast(list[int], chunks.ends), recording.times, read_slices=chunks.slices)
    return Body.of(recording.chunks, recording.times)


def decoded(recording: Recording) -> Body:
    """As much of the body as can be decoded."""
    names = codings(recording.headers)
    if not names or not recording.chunks:
        return as_sent(recording)
    sent: Sequence[bytes] = recording.chunks
    if isinstance(sent, LongChunks):
        with suppress(Undecodable):
            return _decoded_long(names, sent, recording.times)
    chunks: list[bytes] = []
    try:
        decoder = Decoder(names)
        for chunk in recording.chunks:
            chunks.append(decoder.feed(chunk))
    except Undecodable as error:
        damaged = isinstance(error, Damaged)
        if damaged:
            chunks.append(_salvage(names, list(sent), len(chunks)))
        body = Body.of(chunks, recording.times and recording.times[: len(chunks)])
        body.problem, body.damaged = str(error), damaged
        return body
    body = Body.of(chunks, recording.times)
    body.unfinished = not decoder.finished
    return body


def _decoded_long(names: list[str], sent: LongChunks, times: list[float] | None) -> Body:
    def read_slices() -> Iterable[bytes]:
        return map(Decoder(names).feed, sent)

    decoder = Decoder(names)
    ends = array("q", accumulate(map(len, map(decoder.feed, sent))))
    return Body(b"", cast(list[int], ends), times, unfinished=not decoder.finished, read_slices=read_slices)


def _salvage(names: list[str], chunks: list[bytes], index: int) -> bytes:
    """What the damaged chunk at `index` decodes to before its damage. A decompressor that raises returns nothing."""

    def decode_until_damage(pieces: list[bytes]) -> list[bytes]:
        decoder = Decoder(names)
        for chunk in chunks[:index]:
            decoder.feed(chunk)
        parts = []
        with suppress(Undecodable):
            for piece in pieces:
                parts.append(decoder.feed(piece))
        return parts

    # First find the slice that holds the damage, and then go through that one a byte at a time.
    slices = list(_slices(chunks[index]))
    sound = len(decode_until_damage(slices))
    single_bytes = [bytes([byte]) for damaged in slices[sound : sound + 1] for byte in damaged]
    return b"".join(decode_until_damage(slices[:sound] + single_bytes))
