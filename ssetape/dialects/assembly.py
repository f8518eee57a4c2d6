"""The state of one answer, and the steps that every dialect takes to build it and to report what is wrong with it."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any, ClassVar, Literal

from ssetape.core import jsonish
from ssetape.core.findings import Findings, Severity
from ssetape.core.jsonish import as_count, as_object, as_text
from ssetape.dialects.answer import Call, Draft, ServerError
from ssetape.dialects.repeats import CUMULATIVE, first_cumulative
from ssetape.framing.base import Event

Kind = Literal["text", "reasoning", "tool", "ping", "error", "control"]
Payload = dict[str, Any]


class Assembly:
    terminator: ClassVar[str] = ""  # its name in a verdict; empty where only HTTP marks the end
    natural_stops: ClassVar[frozenset[str]] = frozenset()  # in lower case; any other reason is a limit
    call_ids: ClassVar[bool] = True  # a tool's result goes back under its call's id
    token_fields: ClassVar[tuple[str, str]] = ("input_tokens", "output_tokens")

    def __init__(self) -> None:
        self.findings = Findings()
        self.kinds: list[Kind] = []
        self.drafts: defaultdict[int, Draft] = defaultdict(Draft)
        self.calls: dict[Hashable, Call] = {}  # under whatever their deltas name them by
        self.message_id: str | None = None
        self.model: str | None = None
        self.usage: Payload | None = None
        self.other_blocks: list[Any] = []
        self.error: ServerError | None = None
        self.stopped_at: int | None = None  # the event that first gave a stop reason
        self.ended_at: int | None = None  # the terminator
        self.event = Event("", b"", 0, 0)

    @property
    def number(self) -> int:
        """The event being read, counted from 1."""
        return len(self.kinds) + 1

    # Assembling the answer. These serve dialects that have one choice.

    @property
    def draft(self) -> Draft:
        return self.drafts[0]

    def identify(self, message_id: Any = None, model: Any = None) -> None:
        self.message_id = self.message_id or as_text(message_id)
        self.model = self.model or as_text(model)

    def add_usage(self, usage: Any) -> None:
        """Counts are totals so far, so a later one replaces an earlier one."""
        if counts := {key: value for key, value in as_object(usage).items() if value is not None}:
            self.usage = (self.usage or {}) | counts

    def add_text(self, delta: Any) -> Kind:
        return self._extend(self.drafts[0].text, delta, "text")

    def add_reasoning(self, delta: Any) -> Kind:
        return self._extend(self.drafts[0].reasoning, delta, "reasoning")

    def _extend(self, parts: list[str], delta: Any, kind: Kind) -> Kind:
        if not delta:
            return "control"
        if not isinstance(delta, str):
            self.violate("wrong-shape", "A delta is not a string.")
            return "control"
        parts.append(delta)
        return kind

    def open_call(self, key: Hashable, call_id: Any, name: Any) -> Call:
        call = self.calls[key] = Call(as_text(call_id), as_text(name), self.number, needs_id=self.call_ids)
        self.draft.calls.append(call)
        return call

    def add_arguments(self, key: Hashable, delta: Any) -> Kind:
        """Arguments for a call that never opened make one with no name, which the audit reports."""
        call = self.calls.get(key) or self.open_call(key, "", "")
        call.add(as_text(delta), self.number)
        return "tool"

    def close_call(self, key: Hashable) -> None:
        if key in self.calls:
            self.calls[key].closed = True

    def add_call(self, call_id: Any, name: Any, arguments: Any) -> Kind:
        """A call that arrives whole."""
        call = self.open_call(object(), call_id, name)
        call.set(arguments, self.number)
        call.closed = True
        return "tool"

    def end(self, stop_reason: Any = None) -> None:
        """Read the terminator. A natural stop vouches for calls that were never closed, and a limit does not."""
        self.draft.stop_reason = as_text(stop_reason) or self.draft.stop_reason
        self.stopped_at = self.stopped_at or self.number
        self.ended_at = self.ended_at or self.number
        if not self.is_limit(self.draft.stop_reason):
            self.draft.close_calls()

    def is_limit(self, stop_reason: str | None) -> bool:
        return stop_reason is not None and stop_reason.lower() not in self.natural_stops

    def all_stopped(self) -> bool:
        return bool(self.drafts) and all(draft.stop_reason for draft in self.drafts.values())

    def tokens(self) -> tuple[int | None, int | None]:
        usage = self.usage or {}
        return as_count(usage.get(self.token_fields[0])), as_count(usage.get(self.token_fields[1]))

    # Reporting what is wrong.

    def note(self, code: str, severity: Severity, message: str) -> None:
        self.findings.add(code, severity, message, self.number, self.event.start)

    def violate(self, code: str, message: str) -> None:
        self.findings.violate(code, message, self.number, self.event.start)

    def fail(self, report: Any, place: tuple[int | None, int] | None = None) -> Kind:
        error = ServerError.of(report)
        self.error = self.error or error
        event, byte = place or (self.number, self.event.start)
        self.findings.add("server-error", "error", f"The server reported an error: {error}.", event, byte)
        return "error"

    def after_end(self) -> None:
        self.violate("after-end", f"Content follows {self.terminator}.")

    def note_shared_index(self) -> None:
        self.note("shared-index", "warning", "Several choices come under one index, so clients mix their text.")

    def note_no_stop_reason(self) -> None:
        self.note("no-stop-reason", "warning", "The message ends with no stop reason.")

    def note_lack(self, what: str) -> None:
        message = f"{what}, so a client that reads only the final value gets less than was streamed."
        self.note("final-lacks-content", "warning", message)

    def differs(self, deltas: list[str], final: str, lost_events: bool = False) -> bool:
        """Check deltas against the event that repeats them whole, and say whether its value should replace them."""
        streamed = "".join(deltas)
        if streamed == final or jsonish.mend(streamed) == final:
            return False
        if not final:
            self.note_lack("The event that repeats the deltas is empty")
            return False
        if streamed:
            message = "The deltas do not add up to the final value that follows them."
            if lost_events:
                self.violate("deltas-differ", message)
            else:
                self.note("deltas-differ", "warning", message)
        if first_cumulative(deltas) is not None:
            self.note("cumulative-deltas", "warning", CUMULATIVE)
        return True

    def settle_text(self, final: str, since: int = 0) -> None:
        """Read a repeat of the text from delta `since` on, which the provider may have trimmed or spaced anew."""
        deltas = self.draft.text[since:]
        same_words = "".join("".join(deltas).split()) == "".join(final.split())
        if not same_words and self.differs(deltas, final):
            self.draft.text[since:] = [final]
