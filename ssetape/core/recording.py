"""A recording: one HTTP exchange, or one turn of a WebSocket, as it came over the wire.

This is its form in memory. A field that must outlive the process also needs a line in `stored.py`.
"""

from functools import lru_cache
from typing import Literal

from msgspec import Struct, field, structs

# Names and values are the wire's bytes read as Latin-1, which loses nothing.
Headers = list[tuple[str, str]]
Ending = Literal["clean", "close", "reset", "client", "unreachable", "stopped", "open", "unknown"]
Protocol = Literal["HTTP/1.0", "HTTP/1.1", "HTTP/2", "WebSocket"]

MAX_STORED_BYTES = 128 << 20
HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te", "upgrade"}
)
_REQUEST_ID_HEADERS = (
    "request-id",
    "x-request-id",
    "x-generation-id",
    "apim-request-id",
    "x-amzn-requestid",
    "x-amz-request-id",
    "x-ms-request-id",
    "x-goog-request-id",
    "mistral-correlation-id",
)


def header(headers: Headers, name: str) -> str | None:
    """The first value under a lower-case name."""
    for key, value in headers:
        if key.lower() == name:
            return value
    return None


def without(headers: Headers, *names: str) -> Headers:
    return [pair for pair in headers if pair[0].lower() not in names]


def end_to_end(headers: Headers) -> Headers:
    """The headers that a proxy passes on. Those that frame the body stay."""
    kept = [pair for pair in headers if pair[0].lower() not in HOP_BY_HOP]
    if len(kept) == len(headers):
        return kept
    named = set((header(headers, "connection") or "").lower().replace(",", " ").split())
    named -= {"content-length", "transfer-encoding", "keep-alive", "close"}
    return without(kept, *named) if named else kept


@lru_cache(maxsize=64)
def _media_type(content_type: str | None) -> str:
    return (content_type or "").partition(";")[0].strip().lower()


def has_body(method: str, status: int) -> bool:
    return method != "HEAD" and status >= 200 and status not in (204, 304)


class Head(Struct, array_like=True):
    """A response's status line and headers."""

    status: int
    reason: str
    headers: Headers
    until_close: bool = False  # the body has no framing, and runs until the connection closes


class ToolResult(Struct, kw_only=True, omit_defaults=True):
    """A tool's result that a request sends back, without its content."""

    id: str = ""  # of the call that it answers, where the dialect has ids
    name: str = ""
    error: bool = False
    message: int = 0  # which of the request's messages holds it, from 0


class Request(Struct, kw_only=True, omit_defaults=True):
    """What is kept of a request. A raw `.sse` body has none, and leaves every field empty."""

    method: str = ""
    path: str = ""  # with its query, as the app sent it to the proxy
    url: str = ""  # as it went upstream
    headers: Headers = []
    size: int = 0
    model: str | None = None
    digest: str = ""  # of the canonical JSON, or else of the bytes
    fields: dict[str, str] = {}  # a digest of each top-level field
    messages: list[str] = []  # a digest of each message
    tool_results: list[ToolResult] = []
    body: bytes | None = None  # only with --keep-prompts

    @property
    def host(self) -> str:
        return self.url.partition("://")[2].partition("/")[0].rpartition("@")[2]


class Connection(Struct, kw_only=True, omit_defaults=True):
    """Where the wait before the response's headers went. Each figure is a duration, and None if there was none."""

    reused: bool = False
    dns_ms: float | None = None
    connect_ms: float | None = None
    tls_ms: float | None = None
    upload_ms: float | None = None
    wait_ms: float | None = None  # from the request's last byte to the response's headers


class EndFrame(Struct, kw_only=True, omit_defaults=True):
    """The HTTP/2 or WebSocket frame that ended an exchange."""

    kind: Literal["RST_STREAM", "GOAWAY", "close"]
    side: Literal["upstream", "app"]
    code: int | None = None
    reason: str = ""  # a close frame's reason, or a GOAWAY's debug data
    refused: bool = False  # the GOAWAY said that this request had not been processed


class Cue(Struct, array_like=True):
    """How far a WebSocket's conversation had got when upstream next spoke. A replay waits there until it has again."""

    offset: int  # in the body of the socket's own recording
    at_ms: float  # when it got so far
    messages: int  # from the app, but for pieces of audio and video
    media: int  # such pieces
    turns: int  # that had ended
    starts_turn: bool = False  # upstream began an answer that no message asked for, as on hearing a pause
    unheeded: bool = False  # the last of those messages asked for an answer, and shared a later one's


class Turn(Struct, kw_only=True, omit_defaults=True):
    """A recording's place on a WebSocket. Its body is upstream's messages, each as one plain frame."""

    socket: str  # the same for every recording of one connection
    number: int  # an answer's, from 1; 0 is the socket's own recording, which holds all that is in no answer
    unasked: bool = False  # no one message asked for this answer
    cues: list[Cue] = []  # only in the socket's own recording

    @property
    def answers(self) -> int:
        """How many turns have recordings of their own, if this is the socket's."""
        return max((cue.turns for cue in self.cues), default=0)


class Delivered(Struct, kw_only=True, omit_defaults=True):
    """How the app's copy ended, where an injected fault replaced the response or cut it short."""

    ending: Ending
    end_ms: float = 0.0
    status: int | None = None  # this and `headers` are those of an injected error
    headers: Headers = []
    size: int = 0  # how much of upstream's decoded body came before the cut


class Run(Struct, kw_only=True):
    """The exchanges of one `record` or `Recorder`, or of one imported file."""

    id: int | None = None
    started_at: str | None = None
    tag: str | None = None
    command: str | None = None  # the program's name alone, as its arguments may hold secrets
    file: str | None = None  # the name of the file that was imported


class Recording(Struct, kw_only=True, omit_defaults=True):
    """Times are milliseconds since the request was sent, and None where the source does not say."""

    id: int | None = None  # this and `run` are numbers in one store, and no file carries them
    run: int | None = None
    request_id: str = ""
    started_at: str | None = None
    tag: str | None = None
    request: Request = field(default_factory=Request)
    status: int | None = None
    reason: str = ""
    headers: Headers = []
    headers_ms: float | None = None
    until_close: bool = False
    head_assumed: bool = False  # the source was a bare body, so its status and headers are ours, made up for replay
    chunks: list[bytes] = []
    times: list[float] | None = None  # one for each chunk
    ending: Ending = "unknown"
    end_ms: float | None = None
    cause: str | None = None  # what the transport said about the ending
    masked: bool = False
    truncated: str | None = None  # why only the start of the body is stored
    injected: str | None = None  # what the proxy did to the app's copy
    delivered: Delivered | None = None
    dialect: str | None = None  # only where the user named or described one, in the user's words
    protocol: Protocol | None = None
    connection: Connection | None = None
    end_frame: EndFrame | None = None
    turn: Turn | None = None

    @property
    def size(self) -> int:
        return sum(map(len, self.chunks))

    @property
    def stated_status(self) -> int | None:
        """The status, as far as it may be reported."""
        return None if self.head_assumed else self.status

    @property
    def media_type(self) -> str:
        return _media_type(header(self.headers, "content-type"))

    @property
    def is_stream(self) -> bool:
        return self.media_type == "text/event-stream" and has_body(self.request.method, self.status or 0)

    @property
    def provider_id(self) -> str | None:
        """The request id in the response's headers."""
        sent = {name.lower(): value for name, value in self.headers}
        return next((sent[name] for name in _REQUEST_ID_HEADERS if sent.get(name)), None)

    def without_injection(self) -> "Recording":
        """As a fixture holds it: what upstream sent, whatever was done to the app's copy."""
        return structs.replace(self, injected=None, delivered=None)

    @property
    def label(self) -> str:
        return f"{self.id} ({self.request_id})" if self.id else self.request_id
