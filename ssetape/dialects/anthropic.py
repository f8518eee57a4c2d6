"""Anthropic Messages: numbered blocks that start, take deltas and stop, inside one message."""

import re
from typing import Any, ClassVar

from msgspec import Struct

from ssetape.core.jsonish import as_count, as_object, as_objects, as_text, dig
from ssetape.core.words import clip
from ssetape.dialects.answer import Call
from ssetape.dialects.base import DONE, OBJECT, Dialect, Kind, Payload, typed_message, weightiest
from ssetape.framing.base import Event, Message
from ssetape.framing.sse import SSE

_EVENTS = frozenset(
    {"message_start", "message_delta", "message_stop"}
    | {"content_block_start", "content_block_delta", "content_block_stop"}
)
_TOKEN_LIMITS = ("max_tokens", "model_context_window_exceeded")
# The known deltas, under the blocks that take them. Results of server tools take none.
_DELTAS = {
    "text": ("text_delta", "citations_delta"),
    "thinking": ("thinking_delta", "signature_delta"),
    "tool_use": ("input_json_delta",),
    "server_tool_use": ("input_json_delta",),
    "mcp_tool_use": ("input_json_delta",),
    "compaction": ("compaction_delta",),
    "redacted_thinking": (),
    "container_upload": (),
    "fallback": (),
    "mcp_tool_listing": (),
}
_KNOWN_DELTAS = frozenset(name for names in _DELTAS.values() for name in names)
# A signature proves that Claude wrote a block. Servers of these other models give an empty one, and take it back.
# A name that is not known may be a gateway's alias for Claude.
_UNSIGNED_MODELS = re.compile(
    "deepseek|gemma|glm|gpt|grok|kimi|llama|mimo|minimax|moonshot|nemotron|qwen|qwq|(mi|magi|dev|mini)stral",
    re.IGNORECASE,
)
_NOT_OTHER_OUTPUT = ("text", "thinking", "redacted_thinking", "tool_use", "fallback")


class _Block(Struct):
    type: str
    text: list[str] = []
    reasoning: list[str] = []
    signed: bool = False
    call: Call | None = None
    given_input: Any = None  # arguments that came whole, in the block's start
    unknown_deltas: list[Any] | None = None  # a list only in blocks of an unknown type


class AnthropicErrors(Dialect):
    overloaded = 529
    error_types: ClassVar = {
        400: "invalid_request_error",
        401: "authentication_error",
        402: "billing_error",
        403: "permission_error",
        404: "not_found_error",
        409: "conflict_error",
        413: "request_too_large",
        429: "rate_limit_error",
        500: "api_error",
        504: "timeout_error",
        529: "overloaded_error",
    }

    def error_body(self, status: int, name: str, message: str) -> Payload:
        return {"type": "error", "error": {"type": name, "message": message}}

    def ping_event(self) -> Message:
        return typed_message({"type": "ping"})


class Anthropic(AnthropicErrors):
    name = "anthropic"
    title = "Anthropic Messages"
    terminator = "message_stop"
    path = re.compile(r"/v1/messages$|/publishers/anthropic/.*:streamRawPredict$")
    natural_stops = frozenset({"end_turn", "stop_sequence", "tool_use"})
    tool_stops = frozenset({"tool_use"})

    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[_Block] = []
        self._open: dict[int | None, _Block] = {}
        self._next_index = 0
        self._left_out: _Block | None = None  # the last block, if it stopped as incomplete
        self._started = False
        self._closing = False  # a message_delta has come
        self._left_open: tuple[int, int] | None = None

    @staticmethod
    def recognises(payload: Payload) -> bool:
        # Other protocols use the same names, so the shape must fit too.
        name = as_text(payload.get("type"))
        if name == "message_start":
            message = as_object(payload.get("message"))
            return message.get("type") == "message" or ("usage" in message and "id" in message)
        if name == "message_delta":
            return "stop_reason" in as_object(payload.get("delta"))
        return name in _EVENTS and ("index" in payload or payload == {"type": "message_stop"})

    @staticmethod
    def recognises_document(payload: Payload) -> bool:
        return payload.get("type") == "message" and "stop_reason" in payload

    def read(self, event: Event) -> Kind:
        if event.name not in _EVENTS and (kind := self._read_by_name(event)):
            return kind
        payload = self.parse(OBJECT)
        if payload is None:
            return "control"
        name = as_text(payload.get("type")) or event.name
        if name == "error" or payload.get("error"):
            return self.fail(payload)
        if name not in _EVENTS:
            return self.skip(name)
        if name != event.name and self.framing is SSE:
            self.note("event-name", "warning", "An event's `event:` line is missing or differs from its type.")
        if self.ended_at:
            self.after_end()
        elif not self._started and name != "message_start":
            self.violate("no-start", f"{name} comes before any message_start.")
            self._started = True

        match name:
            case "content_block_delta":
                return self._delta(as_count(payload.get("index")), as_object(payload.get("delta")))
            case "content_block_start":
                return self._start_block(as_count(payload.get("index")), as_object(payload.get("content_block")))
            case "content_block_stop":
                self._stop_block(as_count(payload.get("index")), incomplete=bool(payload.get("incomplete")))
            case "message_start":
                return self._start(as_object(payload.get("message")))
            case "message_delta":
                self._update(as_object(payload.get("delta")), payload.get("usage"))
            case "message_stop":
                self._stop()
        return "control"

    def read_document(self, payload: Payload) -> Kind:
        self.ended_at = self.number
        kind = self._start(payload)
        if not payload.get("stop_reason"):
            kind = self._read_content(payload)
            self.note_no_stop_reason()
        return kind

    def _read_by_name(self, event: Event) -> Kind | None:
        """The kind of an event that clients never parse, or None if it must be parsed."""
        if kind := self.aside(event):
            return kind
        if event.name.strip() in _EVENTS:
            self.note("trailing-space", "warning", "An event's name has spaces around it, so clients skip it.")
        if event.name not in ("", "message") or event.data == DONE:
            return self.skip()
        return None

    def finish(self, clean: bool, cut_event: bool) -> bool:
        if self._left_open and self.draft.stop_reason not in _TOKEN_LIMITS:
            self.findings.violate("open-block", "message_delta comes while a block is open.", *self._left_open)
        self.draft.text = [part for block in self._blocks for part in block.text]
        self.draft.reasoning = [part for block in self._blocks for part in block.reasoning]
        return self.ended_at is not None

    def _start(self, message: Payload) -> Kind:
        if self._started:
            self.violate("second-start", "message_start is not the first event, or comes twice.")
        if not message:
            self.violate("wrong-shape", "message_start holds no message.")
        self._started = True
        self.identify(message.get("id"), message.get("model"))
        self.usage = as_object(message.get("usage")) or self.usage
        # A turn that resumes a server-side tool arrives whole, in this one event, as a reply that is not streamed does.
        if message.get("stop_reason"):
            return self._read_content(message)
        return "control"

    def _read_content(self, message: Payload) -> Kind:
        content, left_out = as_objects(message.get("content")), as_objects(message.get("incomplete_content"))
        # Arguments come parsed here, so only its place shows that a limit may have cut the last call.
        ends_early = self.is_limit(as_text(message.get("stop_reason")) or None) and not left_out
        kinds = []
        for block in content:
            may_be_cut = ends_early and block is content[-1] and block.get("type") == "tool_use"
            kinds.append(self._whole_block(block, incomplete=may_be_cut))
        for block in left_out:
            plain_type = as_text(block.get("type")).removeprefix("incomplete_")
            as_started = {"type": plain_type, "id": block.get("tool_use_id"), "input": block.get("partial_json")}
            kinds.append(self._whole_block(block | as_started, incomplete=True))
        self._update(message, None)
        return weightiest(kinds)

    def _whole_block(self, content: Payload, incomplete: bool) -> Kind:
        index = self._next_index
        kind = self._start_block(index, content)
        self._stop_block(index, incomplete)
        return kind

    def _start_block(self, index: int | None, content: Payload) -> Kind:
        if self._closing:
            self.violate("late-block", "A block starts after message_delta.")
        self._check_index(index)
        block = self._open[index] = _Block(as_text(content.get("type")), signed=bool(content.get("signature")))
        self._blocks.append(block)
        left_out, self._left_out = self._left_out, None
        if block.type not in _NOT_OTHER_OUTPUT:
            self.draft.other_output = True

        if block.type == "text":
            return self._add(block.text, as_text(content.get("text")), "text")
        if block.type == "thinking":
            return self._add(block.reasoning, as_text(content.get("thinking")), "reasoning")
        if block.type == "tool_use":
            block.call = self.open_call(index, content.get("id"), content.get("name"))
            block.given_input = content.get("input")
        elif block.type == "fallback":
            self._fall_back(content, left_out)
        elif not block.type:
            self.violate("wrong-shape", "content_block_start holds no block type.")
        elif block.type not in _DELTAS and not block.type.endswith("_tool_result"):
            self.note("unknown-block", "info", f"A block has the unknown type {clip(block.type, 40)}.")
            block.unknown_deltas = []
            self.other_blocks.append({"block": content, "deltas": block.unknown_deltas})
        return "tool" if block.type.endswith("tool_use") else "control"

    def _check_index(self, index: int | None) -> None:
        due = f"Block {self._next_index} is due, but the index is"
        if index is None:
            self.violate("invalid-index", f"{due} invalid.")
        elif index < self._next_index:
            self.violate("reused-index", f"{due} reused.")
        elif index > self._next_index:
            self.violate("skipped-index", f"{due} skipped.")
        self._next_index = max(self._next_index, (index or 0) + 1)

    def _fall_back(self, content: Payload, left_out: _Block | None) -> None:
        """Another model takes over. As in the SDK's message, the block that it replaces is no part of the answer."""
        self.model = as_text(dig(content, "to", "model")) or self.model
        if left_out:
            left_out.text.clear()
            left_out.reasoning.clear()

    def _delta(self, index: int | None, delta: Payload) -> Kind:
        name = as_text(delta.get("type"))
        block = self._open.get(index)
        if block is None:
            self.violate("no-such-block", f"A delta comes for block {index}, which is not open.")
            block = _Block("")
            self._blocks.append(block)
        elif block.unknown_deltas is not None:
            block.unknown_deltas.append(delta)
            return "control"
        elif name not in _DELTAS.get(block.type, ()) and (name in _KNOWN_DELTAS or not name):
            self.violate("wrong-delta", f"A {block.type} block gets {name or 'a delta with no type'}.")
        if name == "text_delta":
            return self._add(block.text, delta.get("text"), "text")
        if name == "thinking_delta":
            return self._add(block.reasoning, delta.get("thinking"), "reasoning")
        if name == "signature_delta":
            block.signed = block.signed or bool(delta.get("signature"))
        elif name == "input_json_delta":
            if block.call and self._add(block.call.parts, delta.get("partial_json"), "tool") == "tool":
                block.call.part_events.append(self.number)
            return "tool"
        return "control"

    def _add(self, parts: list[str], delta: Any, kind: Kind) -> Kind:
        if not isinstance(delta, str):
            self.violate("wrong-shape", "A delta's text is not a string.")
        elif delta:
            parts.append(delta)
            return kind
        return "control"

    def _stop_block(self, index: int | None, incomplete: bool) -> None:
        block = self._open.pop(index, None)
        if block is None:
            self.violate("no-such-block", f"A stop comes for block {index}, which is not open.")
            return
        if block.call:
            block.call.closed, block.call.withdrawn = True, incomplete
            if block.given_input and not block.call.parts:
                block.call.set(block.given_input, block.call.opened_at)
        if incomplete:
            # It is left out of the message, so the `fallback` block that may follow has its index.
            self._left_out = block
            self._next_index = index or 0
        elif block.type == "thinking" and not block.signed and not _UNSIGNED_MODELS.search(self.model or ""):
            self.draft.unsigned_at = self.draft.unsigned_at or self.number

    def _update(self, delta: Payload, usage: Any) -> None:
        self._closing = True
        if self._open:
            self._left_open = self._left_open or (self.number, self.event.start)
        if reason := as_text(delta.get("stop_reason")):
            self.draft.stop_reason = reason
            self.stopped_at = self.stopped_at or self.number
        self.add_usage(usage)

    def _stop(self) -> None:
        if not self._closing:
            self.violate("no-message-delta", "message_stop comes with no message_delta before it.")
        elif not self.draft.stop_reason:
            self.note_no_stop_reason()
        self.ended_at = self.ended_at or self.number

    def limit_events(self) -> list[Message] | None:
        if not self._started or self.ended_at:
            return None
        stop = {"stop_reason": "max_tokens", "stop_sequence": None}
        payloads: list[Payload] = [
            *({"type": "content_block_stop", "index": index} for index in self._open),
            {"type": "message_delta", "delta": stop, "usage": {"output_tokens": len(self.kinds)}},
            {"type": "message_stop"},
        ]
        return [typed_message(payload) for payload in payloads]
