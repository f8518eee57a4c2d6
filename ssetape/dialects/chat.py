"""OpenAI Chat Completions, and the many servers that imitate it loosely."""

import re
from collections import defaultdict
from typing import Any

from ssetape.core.jsonish import as_object, as_objects, as_text, dumps, load_object
from ssetape.core.words import clip
from ssetape.dialects.answer import Call, Draft
from ssetape.dialects.base import CONTENT, DONE, Kind, Payload, json_message
from ssetape.dialects.chat_chunks import CHUNK, REPLY, Choice, Chunk, Delta, Function, ToolDelta
from ssetape.dialects.openai import OpenAI
from ssetape.framing.base import Event, Message
from ssetape.framing.sse import SSE

_CHUNKS_WITH_NAMES = 8  # some servers leave the id and model of the first chunks empty
_LAST_WORDS = ("stop", "length")  # after a tool call's finish_reason, an agent's gateway may go on


class Chat(OpenAI):
    name = "openai-chat"
    title = "Chat Completions"
    terminator = "[DONE]"
    path = re.compile(r"/chat/completions$")
    natural_stops = frozenset(
        {"stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", "stop_sequence", "tool_use"}
    )
    tool_stops = frozenset({"tool_calls", "function_call", "tool_use"})
    token_fields = ("prompt_tokens", "completion_tokens")

    def __init__(self) -> None:
        super().__init__()
        self._created: Any = 0
        self._openings: dict[int, int] = defaultdict(int)  # for each index, how many of its first deltas give a role
        self._finishes: dict[int, int] = defaultdict(int)
        self._finished_after: dict[int, int] = {}  # how many text deltas each choice had when it first finished
        self._signed: set[int] = set()
        self._audio_ended = False

    @staticmethod
    def recognises(payload: Payload) -> bool:
        if "choices" not in payload:
            return payload.get("object") == "chat.completion.chunk"
        choices = as_objects(payload["choices"])
        if choices:
            return any("delta" in choice or choice.keys() <= {"index", "finish_reason"} for choice in choices)
        return payload.get("object") == "chat.completion.chunk" or "prompt_filter_results" in payload

    @staticmethod
    def recognises_document(payload: Payload) -> bool:
        choices = as_objects(payload.get("choices"))
        if any("stop_reason" in choice and "finish_reason" not in choice for choice in choices):
            return False  # Mistral's own reply, on Bedrock
        return payload.get("object") == "chat.completion" or any("message" in choice for choice in choices)

    def read(self, event: Event) -> Kind:
        if event.name and (aside := self.aside(event)):
            return aside
        try:
            chunk: Chunk | None = CHUNK.decode(event.data)  # most events of most streams pass here, so it is direct
        except (ValueError, RecursionError):
            chunk = self._read_undecodable(event.data)
        if chunk is None:
            return "control"
        if not self.model and len(self.kinds) < _CHUNKS_WITH_NAMES:
            self._read_names(load_object(event.data))
        kind: Kind = "control"
        if chunk.error:
            self.fail(chunk.error)
        if choices := chunk.choices:
            for choice in choices:
                kind = self._choice(choice) or kind
            if len(choices) > 1:
                self._check_indexes(choices)
        elif not chunk.error:
            kind = self.skip()
        if self.ended_at and kind in CONTENT:
            self.after_end()
        if chunk.usage or chunk.x_groq:
            self.usage = as_object(chunk.usage or as_object(chunk.x_groq).get("usage")) or self.usage
        return "error" if chunk.error else kind

    def read_document(self, payload: Payload) -> Kind:
        self._read_names(payload)
        self.usage = as_object(payload.get("usage")) or None
        self.ended_at = self.number
        if payload.get("error"):
            return self.fail(payload)
        reply = self.parse(REPLY)
        if reply is None:
            return "control"
        kind: Kind = "control"
        # A reply's choices and calls are told apart by their places, whatever their indexes say.
        for choice_index, choice in enumerate(reply.choices):
            choice.index = choice_index
            for call_index, tool in enumerate((choice.delta and choice.delta.tool_calls) or ()):
                tool.index = call_index
            kind = self._choice(choice) or kind
        return kind

    def _read_undecodable(self, data: bytes) -> Chunk | None:
        if data.startswith(DONE):
            self.ended_at = self.ended_at or self.number
            return None
        return self.parse(CHUNK)

    def _read_names(self, payload: Payload) -> None:
        self.identify(payload.get("id"), payload.get("model"))
        self._created = payload.get("created", 0)

    def _choice(self, choice: Choice) -> Kind | None:
        index = choice.index or 0
        draft = self.drafts[index]
        delta = choice.delta
        kind = self.read_bare_choice(draft, choice) if delta is None else self._delta(index, draft, delta)
        if choice.error:
            kind = self.fail(choice.error)
        if choice.finish_reason:
            self._check_one_choice(index, draft, choice.finish_reason)
            draft.stop(choice.finish_reason)
            self.stopped_at = self.stopped_at or self.number
            if choice.finish_reason == "error" and not self.error:
                kind = self.fail({"type": "generation_error", "message": "finish_reason is error"})
        return kind

    def read_bare_choice(self, draft: Draft, choice: Choice) -> Kind | None:
        """Read a choice that has no delta."""
        self.skip()
        return None

    def _check_indexes(self, choices: list[Choice]) -> None:
        indexes = [choice.index or 0 for choice in choices if choice.text or (choice.delta and choice.delta.content)]
        if len(set(indexes)) < len(indexes):
            self.note_shared_index()

    def _check_one_choice(self, index: int, draft: Draft, reason: str) -> None:
        """Healthy servers repeat a finish_reason, but do not open twice first, or go on with text in between."""
        self._finishes[index] += 1
        before = self._finished_after.setdefault(index, len(draft.text))
        went_on = 1 < before < len(draft.text) and draft.stop_reason in _LAST_WORDS and reason in _LAST_WORDS
        opened_twice = 1 < self._finishes[index] == self._openings[index] < len(draft.text)
        if went_on or opened_twice:
            self.note_shared_index()

    def _delta(self, index: int, draft: Draft, delta: Delta) -> Kind | None:
        kind: Kind | None = None
        if delta.reasoning_content or delta.reasoning or delta.reasoning_details:
            kind = self._reasoning(index, draft, delta)
        if content := delta.content:
            if isinstance(content, str):
                draft.text.append(content)
                kind = "text"
            else:
                kind = self._parts(draft, content) or kind
        if delta.refusal:
            draft.refusal.append(delta.refusal)
            kind = "text"
        if delta.audio or delta.images:
            kind = self._media(draft, as_object(delta.audio))
        if delta.function_call:
            kind = self._tool(index, draft, ToolDelta(0, None, delta.function_call), needs_id=False) or kind
        if delta.tool_calls:
            for tool in delta.tool_calls:
                kind = self._tool(index, draft, tool) or kind
        if delta.role:
            self._count_opening(index, draft)
        return kind

    def _count_opening(self, index: int, draft: Draft) -> None:
        if len(draft.text) > self._openings[index] + 1 or draft.reasoning or draft.calls or draft.stop_reason:
            self._openings[index] = 0  # this server repeats the role, so it says nothing
        else:
            self._openings[index] += 1

    def _reasoning(self, index: int, draft: Draft, delta: Delta) -> Kind | None:
        details = as_objects(delta.reasoning_details)
        for detail in details:
            if detail.get("signature"):
                self._signed.add(index)
            elif detail.get("type") == "reasoning.text" and as_text(detail.get("format")).startswith("anthropic"):
                draft.unsigned_at = draft.unsigned_at or self.number
        thought = delta.reasoning_content or delta.reasoning
        thought = thought or "".join(as_text(part.get("text") or part.get("summary")) for part in details)
        if thought and isinstance(thought, str):
            draft.reasoning.append(thought)
            return "reasoning"
        return None

    def _parts(self, draft: Draft, parts: list[Any]) -> Kind | None:
        kind: Kind | None = None
        for part in as_objects(parts):
            if part.get("type") == "thinking":
                thinking = part.get("thinking")
                pieces = [thinking, *(piece.get("text") for piece in as_objects(thinking))]
                draft.reasoning += filter(None, map(as_text, pieces))
                kind = "reasoning"
            elif text := as_text(part.get("text")):
                draft.text.append(text)
                kind = "text"
            elif part.get("type") != "text":
                draft.other_output = True
        return kind

    def _media(self, draft: Draft, audio: Payload) -> Kind:
        draft.other_output = True
        if transcript := as_text(audio.get("transcript")):
            draft.text.append(transcript)
        # A spoken answer may end with this, and no finish_reason.
        self._audio_ended = self._audio_ended or bool(audio.get("expires_at"))
        return "text"

    def _tool(self, index: int, draft: Draft, tool: ToolDelta, needs_id: bool = True) -> Kind | None:
        function = tool.custom or tool.function or Function()
        part = function.arguments or function.input
        call_id = "" if tool.id is None else str(tool.id)
        if not (call_id or function.name or part):
            return None
        call = self._continued_call(index, draft, tool.index, call_id, function.name)
        if call is None:
            call = self.calls[index, tool.index] = Call(call_id, "", self.number, needs_id=needs_id)
            draft.calls.append(call)
        call.id = call.id or call_id
        call.name = call.name or function.name or ""
        call.free_text = call.free_text or tool.custom is not None
        if part:
            call.add(part if isinstance(part, str) else dumps(part), self.number)
            call.closed = False
        return "tool"

    def _continued_call(
        self, index: int, draft: Draft, tool_index: int | None, call_id: str, name: str | None
    ) -> Call | None:
        """The call that a delta belongs to, or None if it starts one."""
        if tool_index is not None:
            call = self.calls.get((index, tool_index))
            if call and call_id and call.id and call_id != call.id:
                self.violate("tool-index-reused", f"Two tool calls share index {tool_index}, so SDKs merge them.")
                return None
            return call
        if not draft.calls:
            return None
        call = draft.calls[-1]
        if call_id and call.id and call_id != call.id:
            return None
        # Without an index a name starts a call, unless it only repeats in the middle of one.
        if name and (not call_id or (call.parts and call.parses())):
            return None
        return call

    def finish(self, clean: bool, cut_event: bool) -> bool:
        for index, draft in self.drafts.items():
            # Claude, behind a gateway, needs its signature back only with the results of tool calls.
            if index in self._signed or not draft.calls:
                draft.unsigned_at = None
        # Some servers send a finish_reason and then more tool calls, so that alone does not close one.
        late = [call for draft in self.drafts.values() for call in draft.calls if not call.closed]
        if self.ended_at:
            if not (self.all_stopped() or self._audio_ended):
                self.findings.add("no-finish-reason", "warning", "The answer ends with no finish_reason.")
        elif not (clean and self.all_stopped() and all(call.parts and call.parses() for call in late)):
            return False
        elif self.framing is SSE:
            self.findings.add("no-done", "info", "The stream ends after its finish_reason, with no [DONE].")
        for call in late:
            call.closed = True
        return True

    def ping_event(self) -> Message:
        return Message(b"keep-alive", filler=True)

    def limit_events(self) -> list[Message] | None:
        return self.last_chunk("chat.completion.chunk", {"delta": {}})

    def last_chunk(self, kind: str, no_content: Payload) -> list[Message] | None:
        if self.ended_at:
            return None
        chunk = {
            "id": self.message_id or "chatcmpl-ssetape",
            "object": kind,
            "created": self._created,
            "model": clip(self.model or ""),
            "choices": [{"index": index, **no_content, "finish_reason": "length"} for index in self.drafts or [0]],
        }
        if self.framing is SSE:
            return [json_message(chunk), Message(DONE)]
        return [json_message(chunk)]
