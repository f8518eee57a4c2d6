"""A body that is one JSON value, as a reply that was not streamed is. It counts as one event."""

import re

from ssetape.core import jsonish
from ssetape.framing.base import BOM, Event, Flaw, Framing, Message
from ssetape.framing.brackets import Scanner, is_json

_OPENS = re.compile(rb'(?:\xef\xbb\xbf)?\s*+(?:\{\s*+(?:["}]|\Z)|\[\s*+[\[\]{"])')


class Document(Framing):
    name = "json"
    title = "a single JSON document"
    media_types = ("application/json",)
    streams = False
    cut_message = "The JSON is cut short, so clients fail to parse it."

    def __init__(self) -> None:
        super().__init__()
        self._chunks: list[bytes] = []

    @classmethod
    def sniff(cls, body: bytes) -> bool:
        return _OPENS.match(body) is not None

    def feed(self, chunk: bytes) -> list[Event]:
        self._chunks.append(chunk)
        return []

    def close(self) -> list[Event]:
        body = b"".join(self._chunks)
        self._chunks.clear()
        # Some servers send spaces while the model works, to keep the connection open.
        data = body.removeprefix(BOM).lstrip()
        start = len(body) - len(data)
        data = data.rstrip()
        self.boundary = start
        if not data:
            return []
        if is_json(data) or jsonish.load_object(data):
            self.boundary = len(body)
            return [Event("", data, start, start + len(data))]
        if data.startswith((b"{", b"[")) and Scanner().find_end(data, 0) is None:
            self.cut = True
        else:
            self.flaws.append(Flaw("invalid-json", "The body is not JSON.", start))
        return []

    def write(self, message: Message, first: bool = False) -> bytes:
        return message.data
