"""What all dialects share. A dialect reads events of any framing, and assembles an answer from them.

An instance reads one response, event by event. These rules hold for each:

- Reading never raises, whatever the payload. What is wrong becomes a finding, and assembly goes on.
- Each event gets one kind, so `kinds` is as long as the events read so far.
- `finish` says that the answer is whole only on the provider's own word, never because the bytes ran out.
- The error, ping and token-limit events that it gives fit what it has read so far.
"""

import re
from collections.abc import Iterable, Sequence
from http import HTTPStatus
from typing import ClassVar, TypeVar, get_args

import msgspec

from ssetape.core import jsonish
from ssetape.core.recording import Request
from ssetape.core.words import clip
from ssetape.dialects import reports
from ssetape.dialects.assembly import Assembly
from ssetape.dialects.assembly import Kind as Kind
from ssetape.dialects.assembly import Payload as Payload
from ssetape.framing.base import Event, Framing, Message
from ssetape.framing.sse import SSE

KINDS: tuple[Kind, ...] = get_args(Kind)
CONTENT = ("text", "reasoning", "tool")
PINGS = frozenset({"ping", "keepalive", "keep-alive", "keep_alive", "heartbeat"})
DONE = b"[DONE]"
OBJECT = msgspec.json.Decoder(Payload)
T = TypeVar("T")

_MOST_SKIPPED = 100
_SURROGATE = re.compile("[\ud800-\udfff]")
_STRING_ENDS_IN_SURROGATE = re.compile('[\ud800-\udbff]"')


class Dialect(Assembly):
    name: ClassVar[str]
    title: ClassVar[str] = "this dialect"  # its name in a sentence
    terminator_is_last: ClassVar[bool] = True  # content after it breaks the protocol
    path: ClassVar[re.Pattern[str] | None] = None
    declared_by: ClassVar[str] = ""  # a response header that names this dialect, as a path does for most
    shares_path: ClassVar[bool] = False  # such a path serves other things too, so it promises no answer
    formats_vary: ClassVar[bool] = False  # such a path promises an answer, but some models give it in other formats
    event_names: ClassVar[frozenset[str]] = frozenset()  # those that only this dialect gives, where payloads don't tell
    tool_stops: ClassVar[frozenset[str]] = frozenset()  # the natural stops that promise a tool call
    # The provider's name for the error under each HTTP status, and the status it sends when overloaded.
    error_types: ClassVar[dict[int, str]] = {}
    overloaded: int = 503
    # Legal spellings of SSE on which the official SDKs fail.
    fragile_styles: ClassVar[tuple[str, ...]] = ("bom", "control-blocks")

    def __init__(self) -> None:
        super().__init__()
        self.framing: type[Framing] = SSE  # what carries the events
        self.request = Request()
        self.host: Host | None = None
        self.skipped: list[int] = []  # the first few events that meant nothing to this dialect

    # Telling which dialect a response speaks.

    @staticmethod
    def recognises(payload: Payload) -> bool:
        """Whether only this dialect sends such an event."""
        return False

    @staticmethod
    def recognises_document(payload: Payload) -> bool:
        """Whether this is the dialect's reply to a request that was not streamed."""
        return False

    @classmethod
    def suits(cls, method: str, protocol: str | None) -> bool:
        """Whether such an exchange can be in this dialect at all, whatever its events look like."""
        return True

    # Reading. Most dialects give only `read_payload` and `read_document`.

    def look_ahead(self, events: Sequence[Event]) -> None:
        """See the events that are known so far, for whatever an injected one must share with those after it."""

    def feed(self, events: Iterable[Event]) -> None:
        note_kind, host = self.kinds.append, self.host
        read = self.read if self.framing.streams else self._read_whole
        for event in events:
            self.event = event
            kind = read(event)
            if host:
                host.read_additions(self)
            note_kind(kind)

    def read(self, event: Event) -> Kind:
        if event.name and (aside := self.aside(event)):
            return aside
        if event.data == DONE:
            self.read_done()
            return "control"
        payload = self.parse(OBJECT)
        if payload is None:
            return "control"
        if payload.get("error"):
            return self.fail(payload)
        had_ended = self.ended_at
        kind = self.read_payload(payload)
        if had_ended and self.terminator_is_last and kind in CONTENT:
            self.after_end()
        return kind

    def read_payload(self, payload: Payload) -> Kind:
        """Read an event that is a JSON object, and neither a ping nor an error of the usual shapes."""
        raise NotImplementedError

    def read_done(self) -> None:
        """Read a `[DONE]`, which gateways add to streams of any dialect."""

    def read_document(self, payload: Payload) -> Kind:
        """Read a reply that was not streamed, as the only event. `finish` is called after it, as after a stream."""
        raise NotImplementedError

    def _read_whole(self, event: Event) -> Kind:
        payload = self.parse(OBJECT)
        if payload and self.recognises_document(payload):
            return self.read_document(payload)
        return "control"

    def finish(self, clean: bool, cut_event: bool) -> bool:
        """End the input, and say whether the answer is whole."""
        return self.ended_at is not None

    def parse(self, decoder: "msgspec.json.Decoder[T]") -> T | None:
        """The current event's payload, or None, with a finding, if it is not what it must be."""
        data = self.event.data
        try:
            return decoder.decode(data)
        except (ValueError, RecursionError):
            pass
        if data.decode(errors="replace").encode() != data:
            self.violate("invalid-utf8", "An event's data is not valid UTF-8.")
        try:
            value = jsonish.loads(data)
            self._check_surrogates(jsonish.dumps(value))
            payload: T = msgspec.convert(value, decoder.type)
        except msgspec.ValidationError as error:
            self.violate("wrong-shape", f"An event's JSON has the wrong shape: {clip(str(error))}.")
        except (ValueError, RecursionError):
            self.violate("invalid-json", "An event's data is not JSON.")
        else:
            return payload
        return None

    def _check_surrogates(self, text: str) -> None:
        """The fast decoder refuses half a pair, as strict clients do, so only an event that it refused can hold one."""
        if _STRING_ENDS_IN_SURROGATE.search(text):
            what = "A delta ends in half a surrogate pair"
        elif _SURROGATE.search(text) and not any(each.code == "split-surrogate" for each in self.findings):
            what = "An event holds half a surrogate pair"
        else:
            return
        self.note("split-surrogate", "warning", f"{what}, which strict parsers refuse and UTF-8 cannot encode.")

    def aside(self, event: Event) -> Kind | None:
        """Read an event whose name alone says that it is a ping or an error."""
        if event.name == "error":
            return self.fail(jsonish.load_object(event.data) or event.data.decode(errors="replace"))
        if event.name in PINGS:
            return "ping"
        return None

    def skip(self, name: str = "") -> Kind:
        """Pass over an event that this dialect does not know, unless it is an error. Another dialect may know it."""
        if name in PINGS:
            return "ping"
        data = self.event.data
        if reports.MAY_BE_REPORT.search(data) and reports.in_place_of_answer(report := jsonish.load_object(data)):
            return self.fail(report)
        if len(self.skipped) < _MOST_SKIPPED:
            self.skipped.append(self.number)
        return "control"

    # The provider's own events, for faults.

    def refuse(self, status: int | None = None, name: str | None = None) -> tuple[int, Payload]:
        """The provider's status and error body, given either its status or its name for the error."""
        if self.host:
            return self.host.refuse(status, name)
        statuses = {known.lower(): code for code, known in self.error_types.items()}
        status = status or statuses.get((name or "").lower(), self.overloaded)
        name = name or self.error_types.get(status) or self.error_types.get(status // 100 * 100) or "error"
        phrase = next((known.phrase for known in HTTPStatus if known == status), "Overloaded")
        return status, self.error_body(status, name, f"{phrase} (injected by ssetape)")

    def error_body(self, status: int, name: str, message: str) -> Payload:
        return {"error": {"type": name, "message": message}}

    def error_event(self, body: Payload) -> Message:
        return json_message(body, "error")

    def ping_event(self) -> Message:
        return Message(b"ping", filler=True)

    def limit_events(self) -> list[Message] | None:
        """The provider's ending for an answer that runs out of tokens here."""
        return None


class Host(Dialect):
    """A platform that serves other providers' dialects too, with errors and fields of its own."""

    def read_additions(self, guest: Dialect) -> None:
        """Read what the platform has added to the guest's current event."""


def weightiest(kinds: Iterable[Kind]) -> Kind:
    """The kind of an event that has several parts."""
    present = set(kinds)
    order: tuple[Kind, ...] = ("error", "tool", "text", "reasoning")
    return next((kind for kind in order if kind in present), "control")


def json_message(payload: Payload, name: str = "") -> Message:
    return Message(msgspec.json.encode(jsonish.mend(payload)), name)


def typed_message(payload: Payload) -> Message:
    """A message that is named after its `type`."""
    return json_message(payload, payload["type"])
