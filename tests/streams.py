"""Small streams of each dialect, and the events to build broken ones from."""

from tests.support import body_of, events, sample, stream

START = {"type": "message_start", "message": {"id": "msg_1", "model": "m", "usage": {"input_tokens": 3}}}
STOP = {"type": "message_stop"}


def block(index=0, type="text", **fields):
    return {"type": "content_block_start", "index": index, "content_block": {"type": type, **fields}}


def text(words, index=0):
    return {"type": "content_block_delta", "index": index, "delta": {"type": "text_delta", "text": words}}


def arguments(part, index=0):
    return {"type": "content_block_delta", "index": index, "delta": {"type": "input_json_delta", "partial_json": part}}


def close(index=0):
    return {"type": "content_block_stop", "index": index}


def reason(name="end_turn", **usage):
    return {"type": "message_delta", "delta": {"stop_reason": name}, "usage": usage}


def chat(finish=None, index=0, **delta):
    choice = {"index": index, "delta": delta, "finish_reason": finish}
    return {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}


def tool(part, index=0, id=None, name=None):
    return chat(
        tool_calls=[{"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": part}}]
    )


def gemini(*parts, finish=None, index=0):
    candidate = {"content": {"role": "model", "parts": list(parts)}, "index": index}
    return {"candidates": [candidate | ({"finishReason": finish} if finish else {})], "modelVersion": "m"}


def responses_events(*deltas):
    response = {"id": "resp_1", "object": "response", "model": "m", "status": "in_progress", "output": []}
    item = {"id": "msg_1", "type": "message", "role": "assistant", "status": "in_progress", "content": []}
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    part = {"type": "output_text", "text": "".join(deltas), "annotations": []}
    done = item | {"status": "completed", "content": [part]}
    steps = [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        {"type": "response.content_part.added", **place, "part": part | {"text": ""}},
        *({"type": "response.output_text.delta", **place, "delta": delta, "logprobs": []} for delta in deltas),
        {"type": "response.output_text.done", **place, "text": part["text"], "logprobs": []},
        {"type": "response.output_item.done", "output_index": 0, "item": done},
        {"type": "response.completed", "response": response | {"status": "completed", "output": [done]}},
    ]
    return [step | {"sequence_number": number} for number, step in enumerate(steps)]


GEMINI_PATH = "/v1/models/m:streamGenerateContent?alt=sse"
HEALTHY = {
    "anthropic": stream(body_of(sample()), path="/v1/messages"),
    "openai-chat": stream(
        events(
            *(chat(role="assistant", content=""), chat(content="Tides "), chat(content="in 港")),
            *(tool("", id="a", name="tides"), tool('{"port":'), tool('"North"}'), chat("tool_calls"), b"[DONE]"),
        ),
        path="/v1/chat/completions",
    ),
    "openai-responses": stream(events(*responses_events("Raise ", "the 帆"), named=True), path="/v1/responses"),
    "gemini": stream(
        events(gemini({"text": "The 灯台 "}), gemini({"text": "is "}), gemini({"text": "lit."}, finish="STOP")),
        path=GEMINI_PATH,
    ),
}
