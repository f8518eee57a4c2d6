"""Gemini's Interactions API: numbered steps inside one interaction, whose last status is the result.

Its first revision, which says `content` for `step` and `outputs` for `steps`, is read too.
"""

import re

from ssetape.core.jsonish import as_count, as_object, as_objects, as_text, dig
from ssetape.dialects.base import DONE, Dialect, Kind, Payload, json_message, weightiest
from ssetape.dialects.gemini import Gemini, signs_calls
from ssetape.framing.base import Message

_RUNNING = ("in_progress", "queued")
_LAST_EVENTS = ("interaction.completed", "interaction.complete")
_STEP_EVENTS = re.compile(r"(step|content)\.(start|delta|stop)")
_INPUTS = ("user_input", "system_input", "function_result")


class Interactions(Dialect):
    name = "gemini-interactions"
    title = "Gemini Interactions"
    terminator = "interaction.completed"
    path = re.compile(r"/v1\w*/(.+/)?interactions$")
    shares_path = True
    natural_stops = frozenset({"completed", "requires_action", "idle", *_RUNNING})
    token_fields = ("total_input_tokens", "total_output_tokens")
    error_types = Gemini.error_types

    def __init__(self) -> None:
        super().__init__()
        self._open: set[int | None] = set()
        self._given: dict[int | None, object] = {}  # the arguments in each call's start, which deltas replace
        self._thought_at: int | None = None
        self._signed = False

    @staticmethod
    def recognises(payload: Payload) -> bool:
        name = as_text(payload.get("event_type"))
        return name.startswith("interaction.") or bool(_STEP_EVENTS.fullmatch(name) and "index" in payload)

    @staticmethod
    def recognises_document(payload: Payload) -> bool:
        return payload.get("object") == "interaction"

    def read_payload(self, payload: Payload) -> Kind:
        name, index = as_text(payload.get("event_type")), as_count(payload.get("index"))
        match name:
            case "step.delta" | "content.delta":
                return self._read_part(index, as_object(payload.get("delta")))
            case "step.start" | "content.start":
                self._open.add(index)
                return self._read_part(index, as_object(payload.get("step") or payload.get("content")))
            case "step.stop" | "content.stop":
                self._open.discard(index)
                self._close(index)
                return "control"
        if not name.startswith("interaction."):
            return self.skip(name)
        return self._read_status(as_object(payload.get("interaction")) or payload, last=name in _LAST_EVENTS)

    def read_document(self, payload: Payload) -> Kind:
        if payload.get("status") in _RUNNING:
            self.draft.other_output = True  # it runs in the background, and is asked for again
        if self._read_status(payload, last=True) == "error":
            return "error"
        if not self.all_stopped():
            self.note_no_stop_reason()
        return "text"

    def read_done(self) -> None:
        if self.stopped_at:
            self.end()

    def _read_part(self, index: int | None, part: Payload) -> Kind:
        """A step, a part of its content, or a delta of either: they share their types."""
        self._signed = self._signed or bool(part.get("signature"))
        match part.get("type"):
            case "text":
                return self.add_text(part.get("text"))
            case "thought_summary":
                return self.add_reasoning(dig(part, "content", "text"))
            case "arguments_delta" if index in self._open and index not in self.calls:
                return "tool"  # a tool that the server runs
            case "arguments_delta":
                return self.add_arguments(index, part.get("arguments"))
            case "model_output":
                return weightiest([self._read_part(index, each) for each in as_objects(part.get("content"))])
            case "thought":
                self._thought_at = self._thought_at or self.number
                return weightiest([self.add_reasoning(each.get("text")) for each in as_objects(part.get("summary"))])
            case "function_call":
                call = self.calls.get(index) or self.open_call(index, "", "")
                call.id = call.id or as_text(part.get("id"))
                call.name = call.name or as_text(part.get("name"))
                self._given[index] = part.get("arguments") or None
                return "tool"
            case name if name != "thought_signature" and name not in _INPUTS:
                self.draft.other_output = True
        return "control"

    def _close(self, index: int | None) -> None:
        if call := self.calls.pop(index, None):
            call.closed = True
            if not call.parts:
                call.set(self._given.get(index), self.number)

    def _read_status(self, interaction: Payload, last: bool) -> Kind:
        self.identify(interaction.get("id"), interaction.get("model") or interaction.get("agent"))
        self.add_usage(interaction.get("usage"))
        status = as_text(interaction.get("status"))
        if last:
            self._read_unstreamed(as_objects(interaction.get("steps") or interaction.get("outputs")))
            self.end(status)
        elif status and status not in _RUNNING:
            self.draft.stop_reason = status
            self.stopped_at = self.stopped_at or self.number
        if status == "failed":
            return self.fail(interaction.get("errors") or interaction.get("error") or "the interaction failed")
        return "control"

    def _read_unstreamed(self, steps: list[Payload]) -> None:
        if self.draft.text or self.draft.reasoning or self.draft.calls:
            return
        # A stored interaction lists the turns before this one too.
        first = max((index + 1 for index, step in enumerate(steps) if step.get("type") == "user_input"), default=0)
        for index, step in enumerate(steps[first:]):
            self._read_part(index, step)
            self._close(index)

    def finish(self, clean: bool, cut_event: bool) -> bool:
        for index, call in self.calls.items():
            if not call.parts and isinstance(index, int):
                call.set(self._given.get(index), call.opened_at)
        if self.draft.calls and signs_calls(self.model) and not self._signed:
            self.draft.unsigned_at = self._thought_at
        return super().finish(clean, cut_event)

    def error_body(self, status: int, name: str, message: str) -> Payload:
        return {"error": {"code": name.lower(), "message": message}}

    def error_event(self, body: Payload) -> Message:
        return json_message(body | {"event_type": "error"}, "error")

    def limit_events(self) -> list[Message] | None:
        if self.ended_at:
            return None
        interaction = {"id": self.message_id or "", "object": "interaction", "status": "incomplete"}
        payloads: list[Payload] = [
            *({"event_type": "step.stop", "index": index} for index in self._open),
            {"event_type": "interaction.completed", "interaction": interaction},
        ]
        return [*(json_message(payload, payload["event_type"]) for payload in payloads), Message(DONE, "done")]
