"""OpenAI Responses: deltas of numbered output items, then the whole response once more."""

import re
from typing import Any, NamedTuple

from ssetape.core.jsonish import as_count, as_object, as_objects, as_text, dig, mend
from ssetape.dialects import responses_items as items
from ssetape.dialects.answer import Call
from ssetape.dialects.base import DONE, OBJECT, PINGS, Kind, Payload, typed_message, weightiest
from ssetape.dialects.openai import OpenAI
from ssetape.framing.base import Event, Message

_TERMINAL = ("completed", "incomplete", "failed", "cancelled")
_IN_BACKGROUND = ("queued", "in_progress")
# For each stream of text: the draft's list that it joins, and the field that numbers its parts.
_TEXTS = {
    "output_text": ("text", "content_index"),
    "audio.transcript": ("text", ""),
    "refusal": ("refusal", "content_index"),
    "reasoning_text": ("reasoning", "content_index"),
    "reasoning": ("reasoning", "content_index"),
    "reasoning_summary_text": ("reasoning", "summary_index"),
}
# For each stream of a call's arguments: the field in which its last event repeats them.
_ARGUMENTS = {"function_call_arguments": "arguments", "custom_tool_call_input": "input"}


class _Place(NamedTuple):
    """Where a text is. Item ids change within some streams, so an item goes by its place in the output."""

    item: int
    stream: str
    numbering: str
    part: int


def _visible_length(texts: list[str]) -> int:
    return len(mend("".join("".join(texts).split())))


class Responses(OpenAI):
    name = "openai-responses"
    title = "OpenAI Responses"
    terminator = "response.completed"
    path = re.compile(r"/responses(/resp_[^/]+)?$")
    natural_stops = frozenset({"completed", *_IN_BACKGROUND})

    def __init__(self) -> None:
        super().__init__()
        self._items: dict[int, Payload] = {}
        self._texts: dict[tuple[int, str, str, int], list[str]] = {}  # by _Place, which is too slow to make per delta
        self._streamed: set[tuple[int, str]] = set()
        self._response: Payload = {}
        self._created = False
        self._sequence: int | None = None
        self._out_of_sequence = False

    @staticmethod
    def recognises(payload: Payload) -> bool:
        return as_text(payload.get("type")).startswith("response.")

    @staticmethod
    def recognises_document(payload: Payload) -> bool:
        return payload.get("object") == "response" and "output" in payload

    def read(self, event: Event) -> Kind:
        if event.name == "error":
            return self.aside(event) or "error"
        if event.data == DONE:
            return "control"
        if event.name in PINGS and not event.data.startswith(b"{"):
            return "ping"  # one that is JSON may take a sequence number
        payload = self.parse(OBJECT)
        if payload is None:
            return "control"
        name = as_text(payload.get("type")) or event.name
        self._count(as_count(payload.get("sequence_number")))
        if name == "error" or payload.get("error"):
            return self.fail(payload)
        if name == "response.output_text.delta" and not self.ended_at:  # most events are this one
            return self._text(as_count(payload.get("output_index")) or 0, "output_text", "delta", payload)
        if not name.startswith("response."):
            return self.skip(name)
        subject, _, step = name.removeprefix("response.").rpartition(".")
        if self.ended_at and step in ("delta", "added", "created"):
            self.after_end()
        index = as_count(payload.get("output_index")) or 0
        if subject in _TEXTS and step in ("delta", "done"):
            return self._text(index, subject, step, payload)
        if subject in _ARGUMENTS:
            return self._arguments(index, step, payload.get("delta"), payload.get(_ARGUMENTS[subject]))
        if subject == "output_item":
            return self._item(index, as_object(payload.get("item")), done=step == "done")
        if not subject:
            return self._status(step, as_object(payload.get("response")))
        if step != "delta":
            return "control"
        if subject == "audio":
            self.draft.other_output = True
        elif index in self.calls:
            self.calls[index].add(as_text(payload.get("delta")), self.number)  # a shell's command, or a patch
        return "tool"

    def read_document(self, payload: Payload) -> Kind:
        status = as_text(payload.get("status")) or "completed"
        self.identify(payload.get("id"), payload.get("model"))
        if status in _IN_BACKGROUND:
            self.draft.other_output = True  # it is asked for again
        kinds = [self._item(index, item, done=True) for index, item in enumerate(as_objects(payload.get("output")))]
        return weightiest([*kinds, self._end(status, payload)])

    def _count(self, sequence: int | None) -> None:
        if sequence is not None:
            if self._sequence is not None and sequence != self._sequence + 1:
                self._out_of_sequence = True
                self.note("sequence-gap", "warning", "sequence_number does not follow the one before.")
            self._sequence = sequence

    def _replaces(self, deltas: list[str], final: Any) -> bool:
        """Whether a final value should replace its deltas. With the numbering broken too, an event was lost."""
        if not isinstance(final, str):
            return False
        if not self._created:
            return bool(final)  # a resumed stream lacks its first deltas
        return self.differs(deltas, final, lost_events=self._out_of_sequence)

    def _text(self, index: int, subject: str, step: str, payload: Payload) -> Kind:
        stream, numbering = _TEXTS[subject]
        parts = self._texts.setdefault((index, stream, numbering, as_count(payload.get(numbering)) or 0), [])
        self._streamed.add((index, stream))
        if step == "done":
            final: Any = payload.get("text", payload.get("refusal"))
            if self._replaces(parts, final):
                parts[:] = [final]
            return "control"
        delta = payload.get("delta")
        if not isinstance(delta, str):
            self.violate("wrong-shape", "A delta is not a string.")
            return "control"
        if not delta:
            return "control"
        parts.append(delta)
        return "reasoning" if stream == "reasoning" else "text"

    def _arguments(self, index: int, step: str, delta: Any, final: Any) -> Kind:
        if index not in self.calls and index in self._items and items.is_other_output(self._items[index]):
            return "tool"
        self.add_arguments(index, delta)
        if step == "done" and self._replaces(self.calls[index].parts, final):
            self.calls[index].set(final, self.number)
        return "tool"

    def _item(self, index: int, item: Payload, done: bool) -> Kind:
        self._items[index] = item
        kind = as_text(item.get("type"))
        if items.is_client_call(item):
            # A second call in one place must not overwrite the first.
            if index not in self.calls or (not done and self.calls[index].parts):
                self.open_call(index, "", "")
            self._update_call(self.calls[index], item, done)
            return "tool"
        if items.is_other_output(item):
            self.draft.other_output = True
            if kind.endswith("_call_output") and item.get("call_id"):
                self._forget_call(item["call_id"])
            return "tool" if kind.endswith("_call") else "control"
        if not done:
            return "control"
        unstreamed = [(stream, text) for stream, text in items.texts(item) if (index, stream) not in self._streamed]
        for stream, text in unstreamed:
            self._texts.setdefault((index, stream, "", 0), []).append(text)
        return weightiest("reasoning" if stream == "reasoning" else "text" for stream, _ in unstreamed)

    def _forget_call(self, call_id: object) -> None:
        """A call whose output comes in the same response was run by the server. It is one of the latest."""
        calls = self.draft.calls
        calls[-100:] = [call for call in calls[-100:] if call.id != call_id]

    def _update_call(self, call: Call, item: Payload, done: bool) -> None:
        call.id = call.id or as_text(item.get("call_id"))
        call.name = call.name or items.call_name(item)
        call.free_text = item["type"] == "custom_tool_call"
        if done:
            final = items.call_arguments(item)
            if isinstance(final, dict | list) or self._replaces(call.parts, final or ""):
                call.set(final, self.number)
            call.closed = item.get("status") != "incomplete"

    def _status(self, step: str, response: Payload) -> Kind:
        if step == "created":
            if self._created:
                self.violate("second-start", "response.created comes twice.")
            self._created = True
        self._response = response or self._response
        self.message_id = self.message_id or as_text(response.get("id"))
        self.model = as_text(response.get("model")) or self.model
        if step not in _TERMINAL or self.ended_at:
            return "control"
        output = as_objects(response.get("output"))
        if step == "completed" and "output" in response:
            self._check_output(output)
        self._fill_from(output)
        return self._end(step, response)

    def _end(self, step: str, response: Payload) -> Kind:
        self.ended_at = self.stopped_at = self.number
        self.usage = as_object(response.get("usage")) or None
        status = as_text(response.get("status")) or step
        self.draft.stop_reason = as_text(dig(response, "incomplete_details", "reason")) or status
        if "failed" in (step, status):
            return self.fail(response.get("error") or "the response failed")
        if step == "completed" and not self.is_limit(self.draft.stop_reason):
            self.draft.close_calls()
        return "control"

    def _has(self, *streams: str) -> bool:
        return any(parts and _Place(*place).stream in streams for place, parts in self._texts.items())

    def _check_output(self, output: list[Payload]) -> None:
        """The SDKs' helpers return this output, and not what they have assembled."""
        final = [text for item in output for stream, text in items.texts(item) if stream == "text"]
        streamed = ["".join(parts) for place, parts in self._texts.items() if place[1:3] == _TEXTS["output_text"]]
        lacks_text = final != streamed and _visible_length(final) < _visible_length(streamed)
        lacks_calls = sum(map(items.is_client_call, output)) < len(self.draft.calls)
        if (lacks_text or lacks_calls) and not output:
            self.note_lack("The output of response.completed is empty")
        elif lacks_text:
            self.note_lack("The output of response.completed lacks text")
        elif lacks_calls:
            self.note_lack("The output of response.completed lacks a tool call")

    def _fill_from(self, output: list[Payload]) -> None:
        """Take from the final response whatever was never streamed. Its numbering may differ."""
        seen = {"message": self._has("text", "refusal"), "reasoning": self._has("reasoning")}
        had_calls = bool(self.calls)
        unclosed = {call.id: call for call in self.draft.calls if call.id and not call.closed}
        for index, item in enumerate(output):
            if not items.is_client_call(item):
                if not seen.get(as_text(item.get("type"))):
                    self._streamed.clear()
                    self._item(index, item, done=True)
            elif not had_calls:
                self._item(index, item, done=True)
            elif (call := unclosed.get(as_text(item.get("call_id")))) and item.get("status") != "in_progress":
                self._update_call(call, item, done=True)

    def finish(self, clean: bool, cut_event: bool) -> bool:
        for place in sorted(map(_Place._make, self._texts), key=lambda place: place.item):
            getattr(self.draft, place.stream).extend(self._texts[place])
        return self.ended_at is not None

    def _numbered(self, payload: Payload) -> Message:
        following = 0 if self._sequence is None else self._sequence + 1
        return typed_message(payload | {"sequence_number": following})

    def error_event(self, body: Payload) -> Message:
        # The documented form is flat, and the live API nests it under `error`. This is both.
        return self._numbered(as_object(body.get("error")) | body | {"type": "error"})

    def limit_events(self) -> list[Message] | None:
        if not self._response or self.ended_at:
            return None
        output = [self._as_cut(index, item) for index, item in self._items.items()]
        ending = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "output": output}
        return [self._numbered({"type": "response.incomplete", "response": self._response | ending})]

    def _as_cut(self, index: int, item: Payload) -> Payload:
        """The item as the response would list it, were it to end here."""
        call = self.calls.get(index)
        if call and not call.closed:
            field = {"function_call": "arguments", "custom_tool_call": "input"}.get(as_text(item.get("type")))
            if field:
                item = item | {field: "".join(call.parts)}
        elif item.get("status") != "in_progress":
            return item
        elif item.get("type") == "message":
            texts = ["".join(parts) for place, parts in self._texts.items() if place[:2] == (index, "text")]
            item = item | {"content": [{"type": "output_text", "text": text, "annotations": []} for text in texts]}
        return item | {"status": "incomplete"}
