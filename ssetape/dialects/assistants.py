"""OpenAI Assistants: a run, its steps and its messages. The run's last status is the result."""

import re

from ssetape.core.jsonish import as_count, as_object, as_objects, as_text, dig
from ssetape.dialects.answer import Call
from ssetape.dialects.base import DONE, Kind, Payload, json_message
from ssetape.dialects.openai import OpenAI
from ssetape.framing.base import Message

_RUNNING = ("", "queued", "in_progress", "cancelling")


class Assistants(OpenAI):
    name = "openai-assistants"
    title = "OpenAI Assistants"
    terminator = "thread.run.completed"
    path = re.compile(r"/threads/([^/]+/)?runs(/[^/]+/submit_tool_outputs)?$")
    shares_path = True
    natural_stops = frozenset({"completed", "requires_action"})
    tool_stops = frozenset({"requires_action"})
    token_fields = ("prompt_tokens", "completion_tokens")

    def __init__(self) -> None:
        super().__init__()
        self._run: Payload = {}
        self._message: Payload = {}  # the one that is being streamed
        self._message_start = 0  # its first delta's place in the text
        self._by_id: dict[str, Call] = {}
        self._calls_by_id = 0  # how many have been put in that

    @staticmethod
    def recognises(payload: Payload) -> bool:
        return as_text(payload.get("object")).startswith(("thread.run", "thread.message"))

    def read_payload(self, payload: Payload) -> Kind:
        match payload.get("object"):
            case "thread.message.delta":
                return self.add_text(self._read_content(dig(payload, "delta", "content")))
            case "thread.run.step.delta":
                return self._read_calls(as_text(payload.get("id")), dig(payload, "delta", "step_details", "tool_calls"))
            case "thread.message":
                self._read_message(payload)
                return "control"
            case "thread.run":
                return self._read_run(payload)
        return self.skip()

    def _read_content(self, content: object) -> str:
        parts = as_objects(content)
        for part in parts:
            if refusal := as_text(part.get("refusal")):
                self.draft.refusal.append(refusal)
            elif part.get("type") != "text":
                self.draft.other_output = True
        return "".join(as_text(dig(part, "text", "value")) for part in parts)

    def _read_message(self, message: Payload) -> None:
        if message.get("status") == "in_progress":
            self._message = message
            return
        self._message = {}
        self.draft.refusal.clear()  # the whole message repeats it
        self.settle_text(self._read_content(message.get("content")), self._message_start)
        self._message_start = len(self.draft.text)
        if message.get("status") == "incomplete":
            self.draft.limit = as_text(dig(message, "incomplete_details", "reason")) or "incomplete"

    def _read_calls(self, step: str, calls: object) -> Kind:
        for delta in as_objects(calls):
            if delta.get("type") != "function":
                self.draft.other_output = True
                continue
            key = (step, as_count(delta.get("index")))
            if key not in self.calls:
                self.open_call(key, delta.get("id"), dig(delta, "function", "name"))
            self.add_arguments(key, dig(delta, "function", "arguments"))
        return "tool"

    def _read_run(self, run: Payload) -> Kind:
        self._run = run
        self.identify(run.get("id"), run.get("model"))
        status = as_text(run.get("status"))
        if status in _RUNNING:
            return "control"
        self._by_id |= {call.id: call for call in self.draft.calls[self._calls_by_id :]}
        self._calls_by_id = len(self.draft.calls)
        for required in as_objects(dig(run, "required_action", "submit_tool_outputs", "tool_calls")):
            function = as_object(required.get("function"))
            call = self._by_id.get(as_text(required.get("id")))
            if call is None:
                self.add_call(required.get("id"), function.get("name"), function.get("arguments"))
            elif self.differs(call.parts, as_text(function.get("arguments"))):
                call.set(function["arguments"], self.number)
        self.add_usage(run.get("usage"))
        # A token limit may leave the status `completed`.
        self.end(dig(run, "incomplete_details", "reason") or status)
        if status in ("failed", "expired"):
            return self.fail(run.get("last_error") or f"the run {status}")
        return "control"

    def error_event(self, body: Payload) -> Message:
        return json_message(body, "error")

    def limit_events(self) -> list[Message] | None:
        if not self._run or self.ended_at:
            return None
        messages = []
        if self._message:
            text = {"value": "".join(self.draft.text[self._message_start :]), "annotations": []}
            message = self._message | _incomplete("max_tokens") | {"content": [{"type": "text", "text": text}]}
            messages.append(json_message(message, "thread.message.incomplete"))
        run = self._run | _incomplete("max_completion_tokens")
        return [*messages, json_message(run, "thread.run.incomplete"), Message(DONE, "done")]


def _incomplete(reason: str) -> Payload:
    return {"status": "incomplete", "incomplete_details": {"reason": reason}}
