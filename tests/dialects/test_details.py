"""Small rules that no outcome shows: names, the order of injected events, and what a loose server leaves out."""

import json

import pytest
from msgspec.structs import replace

from ssetape.audit.judge import audit
from ssetape.audit.stream import Stream
from ssetape.core.recording import Turn
from ssetape.dialects import DIALECTS, event_type
from ssetape.shaping.options import Options
from ssetape.shaping.planner import Planner
from tests import samples
from tests.samples import ARGUMENTS, DONE, SAMPLES, TEXT, THOUGHT, document, sse
from tests.streams import chat, gemini, tool
from tests.support import body_of, events, stream


def codes(result):
    return [finding.code for finding in result.findings]


def calls(result):
    return [(call.name, call.arguments) for call in result.tool_calls]


def events_served(recording, fault):
    writes = Planner(recording).replay(Options.parse(fault=fault)).plan.writes
    return Stream(stream(*(data for _, data in writes), headers=recording.headers)).events


@pytest.mark.parametrize(
    ("label", "message_id", "model"),
    [
        ("anthropic", "msg_1", "m"),
        ("anthropic json", "msg_1", "m"),
        ("openai-chat", "c1", "m"),
        ("openai-chat json", "c1", "m"),
        ("openai-responses", "resp_1", "m"),
        ("openai-responses json", "resp_1", "m"),
        ("openai-assistants", "run_1", "m"),
        ("gemini", None, "m"),
        ("gemini-interactions", "v1_1", "m"),
        ("ollama", None, "m"),
        ("cohere", "c1", None),
        ("cohere json", "c1", None),
        ("cohere-v1", "g1", None),
        ("cohere-v1 json", "g1", None),
        ("ag-ui", "r1", "m"),
        ("a2a", "t1", None),
    ],
)
def test_the_id_and_the_model(label, message_id, model):
    result = audit(SAMPLES[label])
    assert (result.message_id, result.model) == (message_id, model)


def test_the_model_of_an_ordinary_document_or_in_a_bedrock_path():
    assert audit(document("/v1/embeddings", {"model": "m", "data": []})).model == "m"
    recording = samples.frames("/model/m", *samples.CONVERSE)
    recording.request.model = "nova-v1%3A0"
    assert audit(recording).model == "nova-v1:0"


@pytest.mark.parametrize(
    ("label", "point", "ending"),
    [
        ("anthropic", "mid-text", ["content_block_stop", "message_delta", "message_stop"]),
        ("openai-assistants", "mid-text", ["thread.message.incomplete", "thread.run.incomplete", "done"]),
        ("gemini-interactions", "mid-text", ["step.stop", "interaction.completed", "done"]),
        ("bedrock-converse", "mid-text", ["contentBlockStop", "messageStop", "metadata"]),
        ("cohere", "mid-text", ["content-end", "message-end", "[DONE]"]),
        ("cohere", "mid-tool", ["tool-call-end", "message-end", "[DONE]"]),
        ("cohere", "type:tool-call-start", ["content-delta", "content-end", "message-end", "[DONE]"]),
        ("cohere", "type:message-end", ["tool-call-delta", "tool-call-end", "message-end", "[DONE]"]),
        ("vercel-ui", "mid-text", ["text-end", "finish-step", "finish", "[DONE]"]),
    ],
)
def test_an_injected_limit_closes_what_is_open_once(label, point, ending):
    served = events_served(SAMPLES[label], f"limit@{point}")
    assert list(map(event_type, served[-len(ending) :])) == ending


def test_ollamas_injected_lines_are_those_of_its_endpoint():
    assert b'"response":""' in events_served(SAMPLES["ollama generate"], "limit")[-1].data
    assert b'"message":' in events_served(SAMPLES["ollama"], "limit")[-1].data


def test_responses_takes_from_its_final_event_whatever_was_never_streamed():
    created, *_, last = samples.RESPONSES
    empty_delta = samples.RESPONSES[3] | {"delta": ""}
    for before in ([created], [created, empty_delta]):
        result = audit(sse("/", *(each | {"sequence_number": None} for each in (*before, last))))
        assert (result.text, result.reasoning, calls(result)) == (TEXT, THOUGHT, [("tides", ARGUMENTS)])


def test_with_no_index_a_repeated_name_continues_a_call_until_its_arguments_are_whole():
    halves = [tool(part, None, id="a", name="f") for part in samples.PARTS]
    assert calls(audit(sse("/", *halves, chat("tool_calls"), DONE))) == [("f", ARGUMENTS)]
    assert calls(audit(sse("/", *halves, *halves, chat("tool_calls"), DONE))) == [("f", ARGUMENTS)] * 2


def test_a_vllm_reply_has_a_stop_reason_beside_its_finish_reason():
    choice = samples.CHAT_REPLY["choices"][0] | {"stop_reason": None}
    assert audit(document("/", samples.CHAT_REPLY | {"choices": [choice]})).dialect == "openai-chat"


@pytest.mark.parametrize(
    ("label", "field"),
    [("gemini json", b"finishReason"), ("gemini-interactions json", b"status"), ("cohere-v1 json", b"finish_reason")],
)
def test_a_reply_with_no_stop_reason_is_warned_of(label, field):
    whole = SAMPLES[label]
    result = audit(replace(whole, chunks=[chunk.replace(field, b"unheard_of") for chunk in whole.chunks]))
    assert (result.text, result.stop_reason, codes(result)) == (audit(whole).text, None, ["no-stop-reason"])


def test_an_anthropic_reply_with_no_stop_reason_keeps_its_content():
    result = audit(document("/", samples.ANTHROPIC_REPLY | {"stop_reason": None}))
    assert (result.text, codes(result)) == (TEXT, ["no-stop-reason"])


@pytest.mark.parametrize(
    ("right", "wrong"), [(b"event: message_stop\n", b"event: message_stop \n"), (b'stop"}\n\n', b'stop"}\n \n')]
)
def test_stray_spaces_are_named(right, wrong):
    body = body_of(SAMPLES["anthropic"])
    result = audit(stream(body.replace(right, wrong)))
    assert (result.outcome, "trailing-space" in codes(result)) == ("interrupted", True)


def test_a_gemini_call_that_says_it_will_continue_is_not_complete():
    unfinished = gemini({"functionCall": {"name": "f", "willContinue": True}}, finish="STOP")
    assert calls(audit(sse("/", unfinished))) == [("f", None)]


def interaction(status, *steps):
    return audit(document("/", {"object": "interaction", "status": status, "steps": list(steps)}))


def test_an_interactions_own_input_is_no_answer_and_its_whole_calls_outlive_a_limit():
    assert codes(interaction("completed", {"type": "user_input"}, {"type": "function_result"})) == ["empty-answer"]
    assert calls(interaction("incomplete", *samples.INTERACTION_STEPS)) == [("tides", ARGUMENTS)]


def test_coheres_last_event_tells_its_dialect():
    assert audit(sse("/", samples.COHERE[-1])).dialect == "cohere"
    assert not DIALECTS["cohere"].recognises({"type": "message-end"})


def test_vercels_input_may_be_free_text():
    call = {"type": "tool-input-available", "toolCallId": "c", "toolName": "sql", "input": "select 1"}
    assert calls(audit(samples.vercel(call, {"type": "finish"}))) == [("sql", "select 1")]


@pytest.mark.parametrize("fields", [{"result": 0}, {"outcome": {"type": "interrupt"}}])
def test_an_ag_ui_run_with_only_a_result_or_a_question_is_not_empty(fields):
    result = audit(sse("/", samples.AG_UI[0], samples.AG_UI[-1] | fields))
    assert (result.outcome, codes(result)) == ("complete", [])


def test_a_tools_own_output_may_repeat():
    log = samples.rpc({"content": [{"type": "text", "text": "connection refused\n" * 99}]})
    assert codes(audit(sse("/mcp", log))) == []


def test_an_unreachable_host_is_a_failure():
    result = audit(stream(status=None, headers=[], ending="unreachable", cause="refused"))
    assert (result.outcome, result.error.type, result.error.message) == ("failed", "unreachable", "refused")


def test_silence_with_no_pings_is_only_a_stall():
    word = events(chat(content="a"))
    result = audit(stream(word, word[:9], times=[100, 4000], ending="client", end_ms=7000))
    assert not result.broken  # bytes came 3 s before the app left


def test_chats_missing_finish_reason_and_an_error_inside_a_choice():
    assert codes(audit(sse("/", chat(content="a"), DONE))) == ["no-finish-reason"]
    failed = {"choices": [{"delta": {}, "error": {"code": 502, "message": "no"}}]}
    result = audit(sse("/", chat(content="a"), failed, chat("stop"), DONE))
    assert (result.outcome, result.error.message) == ("failed", "no")


def responses(*steps):
    return audit(sse("/", *(step | {"sequence_number": None} for step in steps)))


def test_responses_may_not_start_twice():
    assert codes(responses(samples.RESPONSES[0], *samples.RESPONSES)) == ["second-start"]


def test_responses_fills_in_text_although_reasoning_was_streamed():
    thought = {"type": "response.reasoning_summary_text.delta", "output_index": 2, "delta": THOUGHT}
    result = responses(samples.RESPONSES[0], thought, samples.RESPONSES[-1])
    assert (result.text, result.reasoning) == (TEXT, THOUGHT)


def test_a_responses_call_is_one_call_if_announced_twice_or_put_in_a_messages_place():
    added = next(step for step in samples.RESPONSES if step.get("item", {}).get("type") == "function_call")
    assert len(responses(samples.RESPONSES[0], added, added).tool_calls) == 1
    misplaced = {"type": "response.function_call_arguments.delta", "output_index": 0, "delta": "{}"}
    assert [call.arguments_raw for call in responses(*samples.RESPONSES[:2], misplaced).tool_calls] == ["{}"]


def test_a_limit_inside_a_responses_call_lists_its_arguments_so_far():
    last = json.loads(events_served(SAMPLES["openai-responses"], "limit@mid-tool")[-1].data)
    call = last["response"]["output"][-1]
    assert (call["status"], call["arguments"]) == ("incomplete", samples.PARTS[0])


def test_vercels_message_id():
    assert audit(samples.vercel({"type": "start", "messageId": "m1"}, *samples.VERCEL[1:])).message_id == "m1"


def test_cohere_v1s_search_queries_are_an_answer():
    reply = samples.COHERE_V1_REPLY | {"text": "", "search_queries": [{"text": "tides"}]}
    assert codes(audit(document("/v1/chat", reply))) == []


def test_a_masked_body_says_so():
    assert codes(audit(stream(body_of(SAMPLES["anthropic"]), masked=True))) == ["masked"]


@pytest.mark.parametrize(("unasked", "first_token_ms"), [(False, 5), (True, None)])
def test_an_answer_that_nothing_asked_for_has_no_wait_to_measure(unasked, first_token_ms):
    recording = stream(events(chat(content="a")), times=[5], turn=Turn(socket="s", number=1, unasked=unasked))
    assert audit(recording).first_token_ms == first_token_ms
