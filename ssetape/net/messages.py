"""Reads one direction of a WebSocket into whole messages, through any fragmentation and compression.

It follows RFC 6455, section 5, and RFC 7692. This is not left to wsproto, which costs more for each message than
all the rest of a relay, and misreads a ping between two compressed fragments.
"""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from ssetape.core.recording import EndFrame, Headers, header
from ssetape.framing.websocket import BINARY, CLOSE, FIN, MOST_CONTROL_BYTES, PING, PONG, TEXT, read_length

MAX_MESSAGE_BYTES = 64 << 20
_CONTINUATION = 0x0
_COMPRESSED, _RESERVED, _OPCODE = 0x40, 0x70, 0x0F  # bits of a frame's first byte
_MASKED = 0x80  # and of its second
_MASK_BYTES = 4
_DEFLATE_TAIL = b"\x00\x00\xff\xff"  # which the sender leaves off each message
_UNSENT_CODES = (1004, 1005, 1006, 1015)


class Unreadable(Exception):
    """The frames break the protocol, or pass a limit. Nothing after them can be read."""


class Incoming(NamedTuple):
    opcode: int
    data: bytes


class MessageReader:
    def __init__(self, sender: Literal["upstream", "app"], accepted: Headers) -> None:
        """`accepted` is the headers of the handshake's response."""
        self._sender = sender
        self._mask_bytes = _MASK_BYTES if sender == "app" else 0
        self._may_compress = "permessage-deflate" in (header(accepted, "sec-websocket-extensions") or "")
        # The widest window, kept from one message to the next, reads whatever the two sides have agreed on.
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self._unread = bytearray()
        self._opening = 0  # the first byte of the message that is under way, if one is
        self._fragments = bytearray()
        self._stopped = False

    def feed(self, data: bytes) -> Iterator[Incoming | EndFrame]:
        unread = self._unread
        if not self._stopped:
            unread += data
        try:
            while unread and (span := self._payload_span()) and span[1] <= len(unread):
                first_byte, payload = unread[0], self._payload(*span)
                del unread[: span[1]]
                if found := self._take(first_byte, payload):
                    yield found
        except Unreadable:
            self._stop()
            raise

    def take_unfinished(self) -> Incoming | None:
        """As much as has come of a message that has not ended. Nothing can be read after this."""
        opening, data = self._opening, bytes(self._fragments)
        with suppress(Unreadable):
            if (span := self._payload_span()) and self._unread[0] & _OPCODE < CLOSE:
                opening = opening or self._unread[0]
                data += self._payload(*span)
            self._stop()
            if opening & _COMPRESSED:
                data = self._inflate(data)
            if data:
                return Incoming(opening & _OPCODE, data)
        return None

    def _stop(self) -> None:
        self._stopped = True
        self._unread.clear()

    def _payload_span(self) -> tuple[int, int] | None:
        """Where the next frame's payload will be, once its header has come."""
        if not (found := read_length(self._unread, 0)):
            return None
        start, length = found
        self._check(self._unread[0], length)
        if bool(self._unread[1] & _MASKED) != bool(self._mask_bytes):
            raise Unreadable("only a client masks its frames, and it masks them all")
        start += self._mask_bytes
        return start, start + length

    def _check(self, first_byte: int, length: int) -> None:
        opcode, allowed_bits = first_byte & _OPCODE, 0
        if opcode in (TEXT, BINARY):
            if self._opening:
                raise Unreadable("a message begins inside another")
            if self._may_compress:
                allowed_bits = _COMPRESSED
        elif opcode == _CONTINUATION:
            if not self._opening:
                raise Unreadable("a frame continues no message")
        elif opcode not in (CLOSE, PING, PONG):
            raise Unreadable(f"a frame has the unknown opcode {opcode:#x}")
        elif length > MOST_CONTROL_BYTES or not first_byte & FIN:
            raise Unreadable("a control frame is too long, or in fragments")
        if first_byte & _RESERVED & ~allowed_bits:
            raise Unreadable("a frame has a reserved bit set")
        _check_size(len(self._fragments) + length)

    def _payload(self, start: int, end: int) -> bytes:
        payload = bytes(self._unread[start:end])
        if not (self._mask_bytes and payload):
            return payload
        size = len(payload)
        mask = self._unread[start - _MASK_BYTES : start] * (size // _MASK_BYTES + 1)
        return (int.from_bytes(payload) ^ int.from_bytes(mask[:size])).to_bytes(size)

    def _take(self, first_byte: int, payload: bytes) -> Incoming | EndFrame | None:
        opcode = first_byte & _OPCODE
        if opcode == CLOSE:
            frame = self._close_frame(payload)
            self._stop()
            return frame
        if opcode in (PING, PONG):
            return Incoming(opcode, payload)
        opening = self._opening or first_byte
        if not first_byte & FIN:
            self._opening = opening
            self._fragments += payload
            return None
        if self._opening:
            payload = bytes(self._fragments) + payload
            self._opening, self._fragments = 0, bytearray()
        if opening & _COMPRESSED:
            payload = self._inflate(payload + _DEFLATE_TAIL)
        if opening & _OPCODE == TEXT:
            _text_of(payload)
        return Incoming(opening & _OPCODE, payload)

    def _inflate(self, data: bytes) -> bytes:
        try:
            plain = self._inflater.decompress(data, MAX_MESSAGE_BYTES + 1)
        except zlib.error:
            raise Unreadable("a message's compressed data is damaged") from None
        _check_size(len(plain))
        if self._inflater.eof:  # a sender may end each message with a final block
            self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        return plain

    def _close_frame(self, payload: bytes) -> EndFrame:
        if not payload:
            return EndFrame(kind="close", side=self._sender)
        code = int.from_bytes(payload[:2])
        if code in _UNSENT_CODES or not (1000 <= code < 1015 or 3000 <= code < 5000):
            raise Unreadable(f"a close frame has the code {code}, which none may have")
        return EndFrame(kind="close", side=self._sender, code=code, reason=_text_of(payload[2:]))


def _check_size(size: int) -> None:
    if size > MAX_MESSAGE_BYTES:
        raise Unreadable(f"a message is larger than the limit of {MAX_MESSAGE_BYTES >> 20} MiB")


def _text_of(payload: bytes) -> str:
    try:
        return payload.decode()
    except UnicodeDecodeError:
        raise Unreadable("text is not valid UTF-8") from None
