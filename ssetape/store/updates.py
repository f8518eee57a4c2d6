"""What the relay and the writer process say to each other, as length-prefixed MessagePack."""

from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Struct

from ssetape.core.recording import Cue, Ending, Head, Headers, Run

T = TypeVar("T")
_encode = msgspec.msgpack.Encoder().encode


class Orders(Struct):
    """What a writer is started with."""

    run: Run
    token: str  # the run's, in the store
    keep_prompts: bool = False
    dialect: str | None = None


class Opening(Struct, array_like=True, gc=False):
    """A request, not yet redacted."""

    started: float  # Unix time
    method: str
    path: str
    url: str
    headers: Headers
    socket: int | None = None  # for a WebSocket's turn: the key of the socket's own exchange


class End(Struct, array_like=True, gc=False):
    ending: Ending
    at_us: int
    cause: str | None


class Said(Struct, array_like=True, gc=False):
    """What is new on a WebSocket, for its own recording."""

    size: int = 0  # of the app's messages
    messages: list[bytes] = []  # those of them that are not audio or video
    cues: list[Cue] = []


class Update(Struct, array_like=True, gc=False):
    """All that is new in one exchange."""

    key: int
    chunks: list[bytes] = []
    times_us: list[int] = []
    opening: Opening | None = None
    upload: tuple[int, Any] | None = None  # its size, and `Upload.content`
    head: Head | None = None
    head_us: int = 0
    truncated: str | None = None
    end: End | None = None
    facts: dict[str, Any] | None = None  # further fields of the `Recording`, by name
    said: Said | None = None


class Batch(Struct, array_like=True):
    updates: list[Update]
    more_follows: bool = False  # at once, so the writer may as well save them together


class Saved(Struct, array_like=True):
    """An exchange that has ended and is in the store."""

    key: int
    id: int
    request_id: str
    method: str
    path: str
    status: int | None
    outcome: str
    broken: bool
    verdict: str
    run: int | None = None
    started_at: str | None = None
    took_ms: float | None = None  # until the app's copy ended
    repeat_key: str = ""
    injected: str | None = None
    app_status: int | None = None  # that of an injected error


class Report(Struct, array_like=True):
    """What has happened in the writer since its last report. Its first says only whether the store opened."""

    batches: int = 0  # how many it has dealt with
    saved: list[Saved] = []
    given_up: list[int] = []  # keys
    notes: list[str] = []  # for the user
    failure: str | None = None  # why the store cannot be written just now
    waiting_bytes: int = 0  # what that failure keeps in memory
    store_is_gone: bool = False  # in its last report: what it had saved is not at the store's path
    store_was_emptied: bool = False  # what earlier reports had as saved is gone


def pack(message: Batch | Report) -> bytes:
    data = _encode(message)
    return len(data).to_bytes(8) + data


class Unpacker(Generic[T]):
    def __init__(self, kind: type[T]) -> None:
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._buffer = bytearray()

    def feed(self, data: bytes | memoryview) -> list[T]:
        self._buffer += data
        messages = []
        while len(self._buffer) >= (end := 8 + int.from_bytes(self._buffer[:8])):
            with memoryview(self._buffer) as view:
                messages.append(self._decode(view[8:end]))
            del self._buffer[:end]
        return messages
