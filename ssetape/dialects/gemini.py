"""Gemini's generateContent, streamed or not: no sentinel, only a finishReason on each candidate."""

import re
from typing import Any, ClassVar

from ssetape.core.jsonish import as_count, as_object, as_objects, as_text, dig
from ssetape.dialects.answer import Call, Draft
from ssetape.dialects.base import Dialect, Kind, Payload, json_message
from ssetape.framing.base import Message

_FAILURES = frozenset(
    {"MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL"}
    | {"TOO_MANY_TOOL_CALLS", "MISSING_THOUGHT_SIGNATURE"}
)
# Older clients ask for enums as integers, counted from 1. From 6 on, Vertex numbers them in its own way.
_FIRST_REASONS = ("STOP", "MAX_TOKENS", "SAFETY", "RECITATION", "OTHER")
_FINISH_REASONS = (
    *(*_FIRST_REASONS, "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MALFORMED_FUNCTION_CALL"),
    *("IMAGE_SAFETY", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "IMAGE_PROHIBITED_CONTENT", "IMAGE_OTHER"),
    *("NO_IMAGE", "IMAGE_RECITATION"),
)
_VERTEX_FINISH_REASONS = (
    *(*_FIRST_REASONS, "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MALFORMED_FUNCTION_CALL", "MODEL_ARMOR"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "IMAGE_OTHER", "UNEXPECTED_TOOL_CALL"),
    "NO_IMAGE",
)
_BLOCK_REASONS = ("SAFETY", "OTHER", "BLOCKLIST", "PROHIBITED_CONTENT")
_NOT_OUTPUT = {"text", "thought", "thoughtSignature"}
_WRAPPER_KEYS = {"response", "traceId", "metadata", "consumedCredits", "remainingCredits"}
_PATH_STEP = re.compile(r"\.([^.\[]+)|\[(\d{1,9})\]|\[['\"](.*?)['\"]\]")
_SIGNING_MODEL = re.compile(r"gemini-[3-9]")


def signs_calls(model: str | None) -> bool:
    """From Gemini 3 on, a function call is refused in the next turn unless its signature comes back with it."""
    return bool(_SIGNING_MODEL.search(model or ""))


def _unwrap(payload: Payload) -> Payload:
    """Code Assist, which the Gemini CLI calls, sends each event under `response`."""
    if "response" in payload and payload.keys() <= _WRAPPER_KEYS:
        return as_object(payload["response"])
    return payload


def _enum_name(value: Any, names: tuple[str, ...]) -> str:
    number = as_count(value)
    if not number:
        return as_text(value).removesuffix("FINISH_REASON_UNSPECIFIED")
    if number > len(names):
        return str(number)
    return names[number - 1]


def _assign(arguments: Payload, piece: Payload) -> None:
    """Apply one of the `partialArgs` in which Vertex streams a call. A string continues what is there."""
    found = _PATH_STEP.findall(as_text(piece.get("jsonPath")))
    steps = [int(number) if number else name or quoted for name, number, quoted in found]
    value: Any = next((piece[key] for key in ("stringValue", "numberValue", "boolValue") if key in piece), None)
    holder: Any = arguments
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        present = _make_room(holder, step)
        if following is None and isinstance(present, str):
            holder[step] = present + value
        elif following is None:
            holder[step] = value
        elif present is None:
            holder[step] = [] if isinstance(following, int) else {}
        holder = holder[step]


def _make_room(holder: Any, step: Any) -> Any:
    """What a list or an object holds at this step. A list grows by one if the step is just past its end."""
    if not isinstance(holder, list):
        return holder.get(step)
    if step == len(holder):
        holder.append(None)
    return holder[step]


class Gemini(Dialect):
    name = "gemini"
    title = "Gemini"
    terminator = "finishReason"
    terminator_is_last = False  # some models put one in every event
    path = re.compile(r":(streamG|g)enerateContent$")
    natural_stops = frozenset({"stop"})
    token_fields = ("promptTokenCount", "candidatesTokenCount")
    fragile_styles = ("bom", "control-blocks", "comments", "no-space", "multiline")
    error_types: ClassVar = {
        400: "INVALID_ARGUMENT",
        401: "UNAUTHENTICATED",
        403: "PERMISSION_DENIED",
        404: "NOT_FOUND",
        429: "RESOURCE_EXHAUSTED",
        500: "INTERNAL",
        503: "UNAVAILABLE",
        504: "DEADLINE_EXCEEDED",
    }

    def __init__(self) -> None:
        super().__init__()
        self._arguments: Payload = {}  # of the call that is being streamed
        self._signed = False
        self._wrapped = False

    @staticmethod
    def recognises(payload: Payload) -> bool:
        payload = _unwrap(payload)
        if "promptFeedback" in payload:
            return True
        if "usageMetadata" in payload and "content" not in payload:  # agent frameworks send both
            return True
        return any({"content", "finishReason"} & each.keys() for each in as_objects(payload.get("candidates")))

    @staticmethod
    def recognises_document(payload: Payload) -> bool:
        # Embeddings and cached contents have usageMetadata too.
        marks = {"candidates", "promptFeedback", "modelVersion"}
        return not marks.isdisjoint(_unwrap(payload)) and Gemini.recognises(payload)

    def read_payload(self, payload: Payload) -> Kind:
        if "response" in payload:
            payload, self._wrapped = _unwrap(payload), True
        if not (self.message_id and self.model):
            self.identify(payload.get("responseId"), payload.get("modelVersion"))
        if usage := as_object(payload.get("usageMetadata")):
            self.usage = (self.usage or {}) | usage
        candidates = as_objects(payload.get("candidates"))
        kind: Kind = "control"
        for candidate in candidates:
            draft = self.drafts[as_count(candidate.get("index")) or 0]
            for part in as_objects(as_object(candidate.get("content")).get("parts")):
                kind = self._part(draft, part) or kind
            if "finishReason" in candidate:
                kind = self._finish_candidate(draft, candidate) or kind
        if len(candidates) > 1 and len({as_count(each.get("index")) or 0 for each in candidates}) < len(candidates):
            self.note_shared_index()
        if "promptFeedback" in payload:
            if blocked := _enum_name(dig(payload, "promptFeedback", "blockReason"), _BLOCK_REASONS):
                self._stop(self.draft, blocked)
        elif not candidates:
            self.skip()
        return kind

    def read_document(self, payload: Payload) -> Kind:
        kind = self.read_payload(payload)
        if self.drafts and not self.all_stopped():
            self.note_no_stop_reason()
        return kind

    def _finish_candidate(self, draft: Draft, candidate: Payload) -> Kind | None:
        names: tuple[str, ...] = _FINISH_REASONS
        if "/locations/" in self.request.path or "aiplatform" in self.request.host:
            names = _VERTEX_FINISH_REASONS
        if reason := _enum_name(candidate["finishReason"], names):
            self._stop(draft, reason)
        if reason in _FAILURES:
            message = candidate.get("finishMessage") or "the model's output could not be used"
            return self.fail({"type": reason, "message": message})
        return None

    def _stop(self, draft: Draft, reason: str) -> None:
        draft.stop(reason)
        self.stopped_at = self.stopped_at or self.number
        self.ended_at = self.number

    def _part(self, draft: Draft, part: Payload) -> Kind | None:
        if "thoughtSignature" in part:
            self._signed = True
        if text := as_text(part.get("text")):
            if part.get("thought"):
                draft.reasoning.append(text)
                return "reasoning"
            draft.text.append(text)
            return "text"
        if "functionCall" in part:
            self._call(draft, as_object(part["functionCall"]))
            return "tool"
        if part.keys() - _NOT_OUTPUT:
            draft.other_output = True
        return None

    def _call(self, draft: Draft, function: Payload) -> None:
        if function.get("name") or "args" in function or not draft.calls:
            call = Call(as_text(function.get("id")), as_text(function.get("name")), self.number, needs_id=False)
            draft.calls.append(call)
            self._arguments = as_object(function.get("args"))
        try:
            for piece in as_objects(function.get("partialArgs")):
                _assign(self._arguments, piece)
        except (TypeError, ValueError, LookupError, AttributeError):
            self.violate("wrong-shape", "A partialArgs path does not fit the arguments so far.")
        if function.get("willContinue"):
            draft.calls[-1].parts = ["{"]  # which does not parse, so a call that is cut here is not complete
        else:
            draft.calls[-1].set(self._arguments, self.number)

    def finish(self, clean: bool, cut_event: bool) -> bool:
        if signs_calls(self.model) and not self._signed:
            for draft in self.drafts.values():
                draft.unsigned_at = next((call.opened_at for call in draft.calls), None)
        if not self.framing.streams:
            for draft in self.drafts.values():
                draft.close_calls()
            return True  # a reply that is not streamed may have no finishReason, and even no candidate
        # An event that is cut off may have held more, even after a finishReason.
        return self.all_stopped() and not cut_event

    def error_body(self, status: int, name: str, message: str) -> Payload:
        return {"error": {"code": status, "message": message, "status": name}}

    def error_event(self, body: Payload) -> Message:
        return json_message(body)

    def ping_event(self) -> Message:
        # Gemini has no ping, and its SDK fails on a comment. A blank line is what it lets pass.
        return Message(b"", filler=True)

    def limit_events(self) -> list[Message] | None:
        content = {"role": "model", "parts": [{"text": ""}]}
        candidates = [{"content": content, "finishReason": "MAX_TOKENS", "index": i} for i in self.drafts or [0]]
        payload = {"candidates": candidates, "modelVersion": self.model, "responseId": self.message_id}
        return [json_message({"response": payload} if self._wrapped else payload)]
