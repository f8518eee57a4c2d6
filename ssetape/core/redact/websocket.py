"""Masks a WebSocket's recorded body, which is upstream's messages, each as one plain frame (RFC 6455, section 5.2)."""

import re
from collections.abc import Iterator

from ssetape.core import charsets, jsonish
from ssetape.core.redact import layouts
from ssetape.core.redact.scrub import Scrubber

_TEXT, _BINARY, _CLOSE = 0x1, 0x2, 0x8
_LENGTH_BYTES = {126: 2, 127: 8}  # any other number is the length itself
# OpenAI Realtime sends each item of the conversation back, the app's own too.
_ITEM_EVENT = re.compile(rb'"type"\s*:\s*"conversation\.item\.(?:added|created|done|retrieved)"')
# And Responses returns the input of a steer that failed.
_FAILED_STEER = re.compile(rb'"type"\s*:\s*"response\.steer\.failed"')
_CONTENT_KEYS = rb"text|transcript|output|audio|image_url|input|content|file_data|file_url"
_ITEM_CONTENT = re.compile(rb'("(?:%b)"\s*:\s*")((?:[^"\\]++|\\.)*+)' % _CONTENT_KEYS)


def whole_frames(data: bytes | bytearray, start: int) -> Iterator[tuple[int, int]]:
    """The start and end of each, up to one that is cut."""
    while start + 2 <= len(data):
        payload, length = _payload(data, start)
        if payload + length > len(data):
            return
        yield start, payload + length
        start = payload + length


def _payload(data: bytes | bytearray, start: int) -> tuple[int, int]:
    """Where a frame's payload starts, and its length."""
    stated = data[start + 1] & 0x7F
    if stated not in _LENGTH_BYTES:
        return start + 2, stated
    payload = start + 2 + _LENGTH_BYTES[stated]
    return payload, int.from_bytes(data[start + 2 : payload])


def mask(data: bytes, scrubber: Scrubber, is_error: bool) -> bytes:
    frames = [data[start:end] for start, end in whole_frames(data, 0)]
    rest = data[sum(map(len, frames)) :]
    if not rest and _are_quiet(frames, scrubber):
        return data
    return b"".join(_mask_frame(frame, scrubber) for frame in (*frames, rest))


def _are_quiet(frames: list[bytes], scrubber: Scrubber) -> bool:
    """Most text messages hold nothing to mask, so all are judged at once first."""
    if any(frame[0] & 0x0F != _TEXT for frame in frames):
        return False
    texts = b"".join([frame[_payload(frame, 0)[0] :] + b"," for frame in frames])
    return scrubber.is_quiet(texts) and not (_ITEM_EVENT.search(texts) or _FAILED_STEER.search(texts))


def _mask_frame(frame: bytes, scrubber: Scrubber) -> bytes:
    if len(frame) < 2:
        return frame
    opcode = frame[0] & 0x0F
    start, _ = _payload(frame, 0)
    if opcode == _CLOSE:
        start += 2  # its code
    # Gemini sends JSON in binary messages, and others send sound.
    is_media = opcode == _BINARY and not frame.startswith(b"{", start)
    layout = layouts.MEDIA if is_media else layouts.MESSAGE
    payload = frame[start:]
    if is_media and (wide := charsets.sniffed(payload)):
        payload = scrubber.mask_in(wide, payload, lambda _: layouts.MESSAGE, is_error=False)
    else:
        payload = scrubber.mask(payload, layout, is_error=opcode == _CLOSE)
    if not scrubber.keep_prompts and _repeats_prompt(payload):
        payload = _ITEM_CONTENT.sub(lambda found: found[1] + b"*" * len(found[2]), payload)
    return frame[:start] + payload


def _repeats_prompt(payload: bytes) -> bool:
    if b"response.steer." in payload and _FAILED_STEER.search(payload):
        return True
    if b"conversation.item." not in payload or not _ITEM_EVENT.search(payload):
        return False
    item = jsonish.as_object(jsonish.load_object(payload).get("item"))
    return item.get("role") != "assistant"
