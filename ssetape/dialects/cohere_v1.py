"""Cohere's v1 chat and generate: a line for each token, and a last one that repeats the whole answer."""

import re

from ssetape.core.jsonish import as_count, as_object, as_objects, as_text
from ssetape.dialects.base import Kind, Payload, json_message
from ssetape.dialects.cohere import CohereBase
from ssetape.framing.base import Message


class CohereV1(CohereBase):
    name = "cohere-v1"
    title = "Cohere v1"
    terminator = "stream-end"
    path = re.compile(r"/v1/(chat|generate)$")
    call_ids = False

    @staticmethod
    def recognises(payload: Payload) -> bool:
        return isinstance(payload.get("is_finished"), bool) and "event_type" in payload

    @staticmethod
    def recognises_document(payload: Payload) -> bool:
        if {"text", "generation_id"} <= payload.keys():
            return True
        return any({"text", "finish_reason"} <= each.keys() for each in as_objects(payload.get("generations")))

    def read_payload(self, payload: Payload) -> Kind:
        match name := as_text(payload.get("event_type")):
            case "text-generation":
                if text := as_text(payload.get("text")):
                    self.drafts[as_count(payload.get("index")) or 0].text.append(text)
                    return "text"
            case "tool-calls-chunk":
                return self._read_call_delta(as_object(payload.get("tool_call_delta")), payload.get("text"))
            case "tool-calls-generation":
                self._read_calls(as_objects(payload.get("tool_calls")))
                return "tool"
            case "stream-start":
                self.identify(payload.get("generation_id"))
            case "stream-end":
                return self._read_response(as_object(payload.get("response")), payload.get("finish_reason"))
            case "stream-error":
                self.end(payload.get("finish_reason"))
                return self.fail({"type": payload.get("finish_reason"), "message": payload.get("err")})
            case _:
                return self.skip(name)
        return "control"

    def read_document(self, payload: Payload) -> Kind:
        if self._read_response(payload, payload.get("finish_reason")) == "error":
            return "error"
        if not self.all_stopped():
            self.note_no_stop_reason()
        return "text"

    def _read_call_delta(self, delta: Payload, plan: object) -> Kind:
        if plan := plan or delta.get("text"):
            return self.add_reasoning(plan)
        index = as_count(delta.get("index"))
        if delta.get("name"):
            self.open_call(index, "", delta["name"])
        if delta.get("parameters"):
            self.add_arguments(index, delta["parameters"])
        return "tool"

    def _read_calls(self, calls: list[Payload]) -> None:
        """The whole calls, in place of any deltas."""
        for index, whole in enumerate(calls):
            call = self.calls.get(index) or self.open_call(index, "", whole.get("name"))
            call.set(whole.get("parameters"), self.number)
            call.closed = True

    def _read_response(self, response: Payload, reason: object) -> Kind:
        self.identify(response.get("generation_id") or response.get("id"))
        self.add_usage(response.get("meta"))
        self._read_calls(as_objects(response.get("tool_calls")))
        generations = as_objects(response.get("generations"))
        for index, generation in enumerate(generations):
            draft = self.drafts[index]
            draft.text = draft.text or [as_text(generation.get("text"))]
            draft.stop_reason = as_text(generation.get("finish_reason")) or None
        if generations:
            reason = self.draft.stop_reason or reason  # the stream may be COMPLETE where a generation hit its limit
        elif self.draft.calls:
            # With calls, the text is the plan.
            self.draft.reasoning = self.draft.reasoning or [as_text(response.get("text"))]
        elif "text" in response and not as_text(reason).startswith("ERROR"):
            self.settle_text(as_text(response["text"]))
        if response.get("search_queries"):
            self.draft.other_output = True
        return self.read_finish(reason, None)

    def _last_line(self, reason: str) -> Message:
        response = {"id": self.message_id or "", "text": "".join(self.draft.text), "finish_reason": reason}
        line = {"is_finished": True, "event_type": "stream-end", "finish_reason": reason, "response": response}
        return json_message(line)

    def error_event(self, body: Payload) -> Message:
        if "/generate" in self.request.path:
            line = {"is_finished": True, "event_type": "stream-error", "finish_reason": "ERROR", "err": body["message"]}
            return json_message(line)
        return self._last_line("ERROR")

    def limit_events(self) -> list[Message] | None:
        if self.ended_at:
            return None
        return [self._last_line("MAX_TOKENS")]
