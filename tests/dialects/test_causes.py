"""Findings about streams that end properly, wherever they can occur, and healthy streams much like them."""

import json

import pytest
from msgspec.structs import replace

from ssetape.audit.judge import audit
from ssetape.audit.stream import Stream
from ssetape.framing.base import Message
from tests import samples
from tests.samples import DONE, SAMPLES, STREAMS, TEXT, THOUGHT, WITH_CALLS, WITHOUT_TEXT, WORDS, sse
from tests.streams import START, STOP, block, chat, close, gemini, reason, responses_events, text, tool
from tests.support import body_of, events, stream

TOKENS = [label for label in STREAMS if label not in (*WITHOUT_TEXT, "mcp")]  # those that stream text in deltas
NEEDS_IDS = [label for label in WITH_CALLS if not label.startswith(("gemini ", "ollama")) and label != "gemini"]
SENTENCE = "I will look up the tide table for the port. "


def codes(result):
    return [finding.code for finding in result.findings]


def rewritten(label, change):
    """The audit of a sample in which each event's data is replaced by the ones that `change` gives for it."""
    read = Stream(SAMPLES[label])
    if not read.framing.streams:
        return audit(replace(SAMPLES[label], chunks=change(read.body.data)))
    messages = [Message(data, event.name) for event in read.events for data in change(event.data)]
    wires = [read.framing.write(message, first=not index) for index, message in enumerate(messages)]
    return audit(replace(SAMPLES[label], chunks=[b"".join(wires) + read.framing.closer]))


def quoted(words):
    return json.dumps(words, ensure_ascii=not words.isprintable()).encode()


def saying(label, deltas, final=None):
    """The sample with these deltas in place of its own."""
    final = "".join(deltas).encode("utf-16", "surrogatepass").decode("utf-16") if final is None else final

    def change(data):
        if quoted(WORDS[0]) in data:
            data = data.replace(b'"append": false', b'"append": true')
            return [data.replace(quoted(WORDS[0]), quoted(delta)) for delta in deltas]
        return [data.replace(quoted(WORDS[1]), b'""').replace(quoted(TEXT), quoted(final))]

    result = rewritten(label, change)
    result.findings = [finding for finding in result.findings if finding.code != "sequence-gap"]
    return result


@pytest.mark.parametrize("label", TOKENS)
def test_deltas_that_each_repeat_the_text_so_far(label):
    result = saying(label, ["The ferry", "The ferry leaves", "The ferry leaves at nine."])
    assert (result.outcome, codes(result)) == ("complete", ["cumulative-deltas"])


@pytest.mark.parametrize("label", ["openai-responses", "openai-assistants", "cohere-v1", "openai-audio"])
def test_cumulative_deltas_are_named_where_the_final_value_is_right(label):
    result = saying(label, ["The ferry", "The ferry leaves", "The ferry leaves now."], final="The ferry leaves now.")
    assert (result.text, set(codes(result))) == ("The ferry leaves now.", {"cumulative-deltas", "deltas-differ"})


@pytest.mark.parametrize("label", TOKENS)
def test_text_that_loops(label):
    result = saying(label, ["Well then. ", *[SENTENCE] * 12])
    assert (result.outcome, codes(result)) == ("complete", ["looping-text"])
    assert "12 times" in result.findings[0].message


@pytest.mark.parametrize("label", TOKENS)
def test_a_surrogate_pair_that_is_split_between_deltas(label):
    result = saying(label, ["Aboard \ud83d", "\udea2 now"])
    assert (result.outcome, result.text, codes(result)) == ("complete", "Aboard 🚢 now", ["split-surrogate"])
    assert (result.findings[0].count, result.findings[0].message[:12]) == (1, "A delta ends")


@pytest.mark.parametrize("label", ["openai-responses", "openai-assistants", "cohere-v1", "openai-audio"])
def test_a_final_event_that_lacks_what_was_streamed(label):
    result = saying(label, list(WORDS), final="")
    assert (result.outcome, result.text, set(codes(result))) == ("complete", TEXT, {"final-lacks-content"})


@pytest.mark.parametrize("label", WITH_CALLS)
def test_a_tool_call_with_no_name_is_never_complete(label):
    result = rewritten(label, lambda data: [data.replace(b'"tides"', b'""')])
    assert (result.outcome, codes(result)) == ("malformed", ["unnamed-tool-call"])
    assert [(call.complete, call.arguments) for call in result.tool_calls] == [(False, None)]


@pytest.mark.parametrize("label", WITH_CALLS)
def test_a_tool_call_with_no_id_is_named_only_where_its_result_needs_one(label):
    result = rewritten(label, lambda data: [data.replace(b'"call_1"', b'""')])
    assert (result.outcome, codes(result)) == ("complete", ["tool-call-without-id"] if label in NEEDS_IDS else [])


@pytest.mark.parametrize("label", [label for label in SAMPLES if label.split()[0] in ("anthropic", "bedrock-converse")])
def test_thinking_with_no_signature(label):
    result = rewritten(label, lambda data: [data.replace(b'"c2ln"', b'""')])
    assert (result.outcome, codes(result)) == ("complete", [] if "nova" in label else ["unsigned-thinking"])


@pytest.mark.parametrize("label", [label for label in SAMPLES if label.startswith("gemini")])
def test_gemini_3_must_sign_its_calls(label):
    def as_gemini_3(data):
        return data.replace(b'"m"', b'"gemini-3-pro"')

    def signed(data):
        data = data.replace(b'"functionCall"', b'"thoughtSignature": "c2ln", "functionCall"')
        return as_gemini_3(data).replace(b'"type": "thought"', b'"signature": "c2ln", "type": "thought"')

    assert codes(rewritten(label, lambda data: [as_gemini_3(data)])) == ["unsigned-thinking"]
    assert codes(rewritten(label, lambda data: [signed(data)])) == []


def chat_audit(*payloads, path="/v1/chat/completions"):
    return audit(sse(path, *payloads, DONE))


def chat_text(*deltas, finish="stop"):
    return chat_audit(*(chat(content=delta) for delta in deltas), chat(finish))


def test_claude_behind_a_chat_gateway_needs_its_signature_only_with_tool_calls():
    detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "text": THOUGHT}
    thought, signature = chat(reasoning_details=[detail]), chat(reasoning_details=[detail | {"signature": "c2ln"}])
    call = [tool("{}", id="a", name="f"), chat("tool_calls")]
    assert codes(chat_audit(thought, *call)) == ["unsigned-thinking"]
    assert codes(chat_audit(thought, signature, *call)) == []
    assert codes(chat_audit(thought, chat("stop", content="a"))) == []


@pytest.mark.parametrize(
    ("model", "stop"), [("MiniMax-M2", "end_turn"), ("moonshot-v1", "end_turn"), ("claude-x", "max_tokens")]
)
def test_unsigned_thinking_is_sound_from_another_maker_or_at_a_limit(model, stop):
    start = START | {"message": START["message"] | {"model": model}}
    blocks = [block(0, "thinking", thinking=THOUGHT), close(0), block(1), text("a", 1), close(1)]
    assert codes(audit(sse("/", start, *blocks, reason(stop), STOP, name="type"))) == []


EMPTY = {
    "anthropic": sse("/", START, block(), close(), reason(), STOP, name="type"),
    "anthropic json": samples.document("/", samples.ANTHROPIC_REPLY | {"content": [], "stop_reason": "end_turn"}),
    "chat": sse("/", chat(content="\n\n"), chat("stop"), DONE),
    "chat with only reasoning": sse("/", chat(reasoning=THOUGHT), chat("stop"), DONE),
    "completions": sse("/", samples.completion("", "stop"), DONE),
    "responses": sse("/", *responses_events()),
    "assistants": samples.assistants(samples.run("queued"), samples.run("completed")),
    "images": sse("/", {"type": "image_generation.completed", "b64_json": ""}),
    "speech": sse("/", samples.SPEECH[-1]),
    "gemini": sse("/", gemini({"text": "", "thoughtSignature": "c2ln"}, finish="STOP")),
    "gemini json": samples.document("/", {"usageMetadata": {}, "modelVersion": "m"}),
    "interactions": sse("/", {"event_type": "interaction.completed", "interaction": {"status": "completed"}}),
    "ollama": samples.lines("/api/chat", samples.ollama(), samples.ollama(done=True)),
    "converse": samples.frames("/model/m", samples.CONVERSE[0], {"messageStop": {"stopReason": "end_turn"}}),
    "llama": samples.chunks("/model/m", {"generation": "", "stop_reason": "stop"}),
    "cohere": sse("/", samples.COHERE[0], {"type": "message-end", "delta": {"finish_reason": "COMPLETE"}}),
    "cohere v1": samples.lines("/", samples.COHERE_V1[0], samples.COHERE_V1[-1] | {"response": {"text": ""}}),
    "vercel": samples.vercel({"type": "start"}, {"type": "finish"}),
    "ag-ui": sse("/", samples.AG_UI[0], samples.AG_UI[-1]),
    "a2a": sse("/", samples.A2A[0], samples.A2A[-1]),
}
HOSTED_SEARCH = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
NO_TEXT_BUT_NOT_EMPTY = {
    "a server's tool": sse("/", START, block(0, "server_tool_use"), close(), reason(), STOP, name="type"),
    "chat's image": sse("/", chat(images=[{"type": "image_url"}]), chat("stop"), DONE),
    "chat's image part": sse("/", chat(content=[{"type": "image_url"}]), chat("stop"), DONE),
    "a hosted tool": samples.document("/", {"object": "response", "status": "completed", "output": [HOSTED_SEARCH]}),
    "a background response": samples.document("/", {"object": "response", "status": "queued", "output": []}),
    "gemini's image": sse("/", gemini({"inlineData": {"data": "AAAA"}}, finish="STOP")),
    "an interaction's image": sse(
        "/", *samples.step(0, {"type": "model_output"}, {"type": "image"}), samples.INTERACTIONS[-1]
    ),
    "loading a model": samples.document("/api/chat", samples.ollama(done=True) | {"done_reason": "load"}),
    "silence": sse("/", {"type": "transcript.text.done", "text": ""}),
    "vercel's data": samples.vercel({"type": "start"}, {"type": "data-tide", "data": 1}, {"type": "finish"}),
    "ag-ui's state": sse("/", samples.AG_UI[0], {"type": "STATE_DELTA", "delta": [{}]}, samples.AG_UI[-1]),
    "mcp's empty result": sse("/mcp", samples.rpc({})),
    "a limit": sse("/", chat(reasoning=THOUGHT), chat("length"), DONE),
}


@pytest.mark.parametrize("name", EMPTY)
def test_an_empty_answer_with_a_normal_stop(name):
    result = audit(EMPTY[name])
    assert (result.outcome, codes(result)) == ("complete", ["empty-answer"])
    assert ("only reasoning" in result.findings[0].message) == ("only reasoning" in name)


@pytest.mark.parametrize("name", NO_TEXT_BUT_NOT_EMPTY)
def test_an_answer_with_no_text_need_not_be_empty(name):
    result = audit(NO_TEXT_BUT_NOT_EMPTY[name])
    assert result.whole and result.dialect not in ("plain", "none")
    assert (result.text, codes(result)) == ("", [])


def test_a_stop_for_a_tool_with_no_call():
    assert codes(chat_text("Let me see.", finish="tool_calls")) == ["missing-tool-call"]


def test_two_calls_with_one_id():
    calls = [tool("{}", index, id="a", name="f") for index in (0, 1)]
    assert codes(chat_audit(*calls, chat("tool_calls"))) == ["duplicate-tool-id"]


def test_cumulative_or_looping_arguments_explain_why_they_do_not_parse():
    opening = tool("", id="a", name="f")
    growing = map(tool, ['{"port"', '{"port":"No', '{"port":"North"}'])
    assert codes(chat_audit(opening, *growing, chat("tool_calls"))) == ["invalid-arguments", "cumulative-deltas"]
    looping = map(tool, ['{"note":"', *[SENTENCE] * 6])
    assert codes(chat_audit(opening, *looping, chat("length"))) == ["incomplete-tool-call", "looping-text"]


@pytest.mark.parametrize(
    ("deltas", "event"),
    [
        (["Tides ", "turn ", "twice a day.", "Tides turn twice a day."], 4),
        (["So: ", "a", "a tide", "a tide is", "a tide is due", "a tide is due now"], 3),
    ],
)
def test_a_last_delta_or_a_stretch_of_them_that_repeats_the_text(deltas, event):
    assert [(each.code, each.event) for each in chat_text(*deltas).findings] == [("cumulative-deltas", event)]


@pytest.mark.parametrize(
    "deltas",
    [
        ["1", "12", "123"],
        [" " * size for size in range(1, 12)] + ["a"],
        ["Forms:", " testing", " testings", " testingsx", "."],
        ["Repeat it"] * 3,
        [SENTENCE] * 10,
        ["|", "-" * 400, "|\n", "a"],
        ["[", *["0, "] * 300],
        [*(f"Line {number} is the same old line as before.\n" for number in range(99))],
        ["<td></td>" * 30, *(f"Row {number} holds other words. " for number in range(40))],
    ],
)
def test_healthy_text_that_looks_repetitive(deltas):
    assert codes(chat_text(*deltas)) == []


@pytest.mark.parametrize(
    ("deltas", "finish"),
    [
        (["Hm. ", *[SENTENCE] * 5, SENTENCE[:9]], "length"),
        (["Hm. ", *[SENTENCE] * 30, "There, that is all that I have to say on it."], "stop"),
        (['{"a":', *[" \n"] * 600], "length"),
        (["Hm. ", *[f"{SENTENCE}One. {SENTENCE}Two. "] * 6], "length"),
    ],
)
def test_loops_that_are_cut_or_left_or_blank_or_nested(deltas, finish):
    (finding,) = chat_text(*deltas, finish=finish).findings
    assert finding.code == "looping-text" and finding.event in (1, 2)


def test_reasoning_that_loops():
    result = chat_audit(*[chat(reasoning=SENTENCE)] * 9, chat("length"))
    assert result.findings[0].message.startswith("The reasoning loops")


OPENING, WORD, FINISH = chat(role="assistant", content=""), chat(content="a"), chat("stop")
TWO_IN_ONE = WORD | {"choices": WORD["choices"] * 2}


@pytest.mark.parametrize(
    "payloads",
    [
        [TWO_IN_ONE, FINISH, DONE],
        [WORD, WORD, FINISH, WORD, FINISH, DONE],
        [OPENING, OPENING, WORD, WORD, WORD, FINISH, FINISH, DONE],
        [*[chat(role="assistant", content="a")] * 2, WORD, WORD, FINISH, FINISH, DONE],
        [*map(samples.completion, "ab"), *(samples.completion(word, "stop") for word in "cd"), DONE],
        [{"candidates": gemini({"text": "a"}, finish="STOP")["candidates"] * 2}],
    ],
)
def test_several_choices_under_one_index(payloads):
    assert codes(audit(sse("/", *payloads))) == ["shared-index"]


@pytest.mark.parametrize(
    "payloads",
    [
        [OPENING, WORD, WORD, WORD, FINISH, FINISH],
        [OPENING, WORD, WORD, WORD, FINISH, chat("stop", role="assistant")],
        [chat("stop", content="a")] * 4,
        [OPENING, OPENING, *[chat(role="assistant", content="a")] * 4, FINISH, FINISH],
        [WORD, WORD, tool("{}", id="a", name="f"), chat("tool_calls"), WORD, FINISH],
        [WORD | {"choices": [*WORD["choices"], *chat(index=1, content="b")["choices"]]}, FINISH, chat("stop", 1)],
    ],
)
def test_one_choice_that_repeats_its_role_or_finish(payloads):
    assert codes(chat_audit(*payloads)) == []


@pytest.mark.parametrize("path_is_known", [True, False])
@pytest.mark.parametrize("label", [label for label in STREAMS if STREAMS[label].media_type == "text/event-stream"])
def test_an_event_of_another_dialect_is_named_and_does_not_mislead(label, path_is_known):
    stray = responses_events()[0] if label == "openai-chat" or label == "openai-completions" else OPENING
    recording = replace(STREAMS[label], chunks=[events(stray) + body_of(STREAMS[label])])
    if not path_is_known:
        recording.request = replace(recording.request, path="/")
    result = audit(recording)
    assert (result.dialect, result.outcome) == (label.split()[0], "complete")
    assert [(finding.code, finding.event) for finding in result.findings] == [("foreign-event", 1)]


def test_many_stray_keep_alives_do_not_outvote_the_answer():
    beats = [OPENING | {"created": number} for number in range(10)]
    assert audit(sse("/v1/responses", *beats, *responses_events("a"))).dialect == "openai-responses"
    assert audit(sse("/", *[OPENING] * 500, *responses_events("a"))).dialect == "openai-responses"


def test_an_apps_own_format_that_quotes_one_chunk_is_not_taken_for_chat():
    own = [{"token": number} for number in range(30)]
    assert audit(sse("/", WORD, *own)).outcome == "unverified"


@pytest.mark.parametrize(
    ("label", "path", "wrong"),
    [
        ("openai-chat", "/v1/messages", True),
        ("openai-chat json", "/v1/responses", True),
        ("openai-chat", "/v1/completions", True),
        ("anthropic", "/v1/chat/completions", True),
        ("gemini array", "/v1/chat/completions", True),
        ("openai-chat", "/api/chat", False),
        ("openai-chat", "/v1/chat", False),
        ("openai-chat", "/v1/audio/transcriptions", False),
    ],
)
def test_a_dialect_that_is_not_the_endpoints(label, path, wrong):
    recording = replace(SAMPLES[label], request=replace(SAMPLES[label].request, path=path))
    result = audit(recording)
    assert (result.dialect, result.text, codes(result)) == (label.split()[0], TEXT, ["wrong-dialect"] if wrong else [])


@pytest.mark.parametrize("path", ["/api/chat", "/v1/completions", "/v1/chat", "/mcp"])
def test_an_unknown_format_at_a_common_path_is_not_blamed(path):
    result = audit(stream(events({"value": "a"}, {"value": "b"}), path=path))
    assert (result.dialect, result.outcome, codes(result)) == ("plain", "unverified", [])
