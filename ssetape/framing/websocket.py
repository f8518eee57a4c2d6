"""A WebSocket's messages from upstream, each as one plain frame (RFC 6455, section 5.2).

The recorder undoes fragmentation and compression, so a body is what a server with neither would have sent, and
can be written to a socket as it is. A ping is a filler. A message that was cut off is a frame with no FIN bit.
"""

from ssetape.core.recording import EndFrame, Recording
from ssetape.framing.base import Event, Flaw, Framing, Message

TEXT, BINARY, CLOSE, PING, PONG = 0x1, 0x2, 0x8, 0x9, 0xA
MOST_CONTROL_BYTES = 125
FIN = 0x80
_LENGTH_BYTES = {126: 2, 127: 8}  # these lengths say that the real one follows


class WebSocket(Framing):
    name = "websocket"
    title = "a WebSocket's messages"
    binary = True
    cut_message = "The socket ended inside a message, which no client can use."

    def __init__(self) -> None:
        super().__init__()
        self._pending = bytearray()
        self._opcode = TEXT  # of the last message; Gemini sends its JSON as binary ones
        self._stopped = False

    @classmethod
    def declared(cls, recording: Recording) -> bool:
        return recording.status == 101 and recording.protocol == "WebSocket"

    def feed(self, chunk: bytes) -> list[Event]:
        pending = self._pending
        pending += chunk
        events = []
        at = 0
        while not self._stopped and (span := _payload_span(pending, at)):
            first_byte, (start, end) = pending[at], span
            offset = self.boundary + end - at
            if first_byte in (FIN | TEXT, FIN | BINARY):
                self._opcode = first_byte - FIN
                data = bytes(pending[start:end])
                events.append(Event(self._name(data), data, self.boundary, offset))
            elif first_byte in (FIN | PING, FIN | PONG, FIN | CLOSE):
                self.fillers.append(offset)
            else:
                self._stop(first_byte)
                break
            self.boundary, at = offset, end
        del pending[:at]
        return events

    def _name(self, data: bytes) -> str:
        is_json = data[:64].lstrip().startswith(b"{")
        return "binary" if self._opcode == BINARY and not is_json else ""

    def _stop(self, first_byte: int) -> None:
        self._stopped = True
        if first_byte not in (TEXT, BINARY):
            self.flaws.append(Flaw("bad-frame", "A frame is of no kind that a recording holds.", self.boundary))

    def close(self) -> list[Event]:
        self.cut = bool(self._pending)
        return []

    def write(self, message: Message, first: bool = False) -> bytes:
        if message.filler:
            return encode(PING, message.data[:MOST_CONTROL_BYTES])
        return encode(self._opcode, message.data)


def read_length(data: bytes | bytearray, at: int) -> tuple[int, int] | None:
    """Of the frame at this place: where the field for its length ends, and the length, if so much has come."""
    if len(data) < at + 2:
        return None
    end, length = at + 2, data[at + 1] & 0x7F
    if extra := _LENGTH_BYTES.get(length):
        end, length = end + extra, int.from_bytes(data[end : end + extra])
    if end > len(data):
        return None
    return end, length


def _payload_span(data: bytes | bytearray, at: int) -> tuple[int, int] | None:
    """Where the payload of the frame at this place is, if it has all come."""
    if not (found := read_length(data, at)):
        return None
    start, length = found
    if start + length > len(data):
        return None
    return start, start + length


def encode(opcode: int, payload: bytes, finished: bool = True) -> bytes:
    first_byte = bytes([opcode | FIN if finished else opcode])
    size = len(payload)
    if size < 126:
        return first_byte + size.to_bytes(1) + payload
    if size < 1 << 16:
        return first_byte + b"\x7e" + size.to_bytes(2) + payload
    return first_byte + b"\x7f" + size.to_bytes(8) + payload


def decode(frame: bytes) -> tuple[int, bytes] | None:
    """The opcode and the payload, if `encode` would make exactly these bytes of them."""
    if span := _payload_span(frame, 0):
        opcode, payload = frame[0] & 0x0F, frame[span[0] :]
        if encode(opcode, payload) == frame:
            return opcode, payload
    return None


def encode_close(frame: EndFrame) -> bytes:
    if frame.code is None:
        return encode(CLOSE, b"")
    reason = frame.reason.encode(errors="replace")[: MOST_CONTROL_BYTES - 2].decode(errors="ignore").encode()
    return encode(CLOSE, (frame.code & 0xFFFF).to_bytes(2) + reason)
