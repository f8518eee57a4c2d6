"""Conduct and outlines, from recordings that hold no prompt."""

import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from msgspec.structs import replace

from ssetape.audit.judge import audit
from ssetape.audit.outline import outline
from ssetape.audit.stream import Stream
from ssetape.core.fingerprint import fingerprint
from ssetape.core.recording import Delivered, Request
from ssetape.core.words import timestamp
from ssetape.store import Store, run_conduct, runs
from tests import streams
from tests.core import test_tool_results as results
from tests.samples import PARTS, SAMPLES, WITH_CALLS
from tests.support import events, stream

START = datetime(2026, 1, 1, tzinfo=UTC)
ASK = {"role": "user", "content": "Refund me"}
SAID = {"role": "assistant", "content": "a call"}
HALF, REST = '{"cents": 12', "500}"


def at(start_s, *chunks, messages=(ASK,), field="messages", system="", **fields):
    recording = stream(*chunks, **{"end_ms": 10.0, "headers_ms": 5.0} | fields)
    body = json.dumps({field: messages, "system": system}).encode()
    recording.request = fingerprint(Request(method="POST", path="/chat"), body)
    recording.started_at = timestamp(START + timedelta(seconds=start_s))
    return recording


def refused(start_s, status, system="", **headers):
    headers = [(name.replace("_", "-"), value) for name, value in headers.items()]
    return at(start_s, b"{}", status=status, headers=headers, system=system)


def whole(start_s, **fields):
    return at(start_s, events(streams.chat(content="Done"), streams.chat("stop"), b"[DONE]"), **fields)


def codes(*recordings):
    return [(lapse.code, lapse.place) for lapse in outline(recordings).conduct]


def chat_call(*parts):
    ending = [streams.chat("tool_calls"), b"[DONE]"] if REST in parts else []
    return events(streams.tool("", id="c", name="refund"), *map(streams.tool, parts), *ending)


def responses_call():
    item = {"type": "function_call", "call_id": "c", "name": "refund"}
    added = {"type": "response.output_item.added", "output_index": 0, "item": item}
    delta = {"type": "response.function_call_arguments.delta", "output_index": 0, "delta": HALF}
    return events(streams.responses_events()[0], added, delta, named=True)


def gemini_result(name="refund", **response):
    return {"role": "user", "parts": [{"functionResponse": {"name": name, "response": response}}]}


ANTHROPIC_CUT = events(
    streams.START, streams.block(type="tool_use", id="c", name="refund"), streams.arguments(HALF), named=True
)
GEMINI_CUT = events(streams.gemini({"functionCall": {"name": "refund", "willContinue": True}}))
CUTS = {
    "anthropic": (ANTHROPIC_CUT, results.anthropic(), results.anthropic(is_error=True)),
    "chat": (chat_call(HALF), results.chat("refunded"), results.chat("Error: cut off")),
    "responses": (responses_call(), results.responses("refunded"), results.responses('{"error": "cut"}')),
    "gemini": (GEMINI_CUT, gemini_result(output="refunded"), gemini_result(error="cut")),
}


@pytest.mark.parametrize("dialect", CUTS)
def test_a_result_for_a_cut_call_is_a_lapse_once_unless_it_is_an_error(dialect):
    cut, ran, declined = CUTS[dialect]
    goes_on = [whole(1, messages=[ASK, SAID, ran]), whole(2, messages=[ASK, SAID, ran, SAID, ASK])]
    assert codes(at(0, cut), *goes_on) == [("ran-incomplete-tool", 2)]
    assert codes(at(0, cut), whole(1, messages=[ASK, SAID, declined])) == []


def sent_back(dialect, error):
    """A request with a result for `call_1`, in the shape that this dialect's SDK gives it."""
    words = "Error: cut off" if error else "done"
    beside_messages = {
        "openai-assistants": {"tool_outputs": [{"tool_call_id": "call_1", "output": words}]},
    }
    document = {"type": "document", "document": {"data": words}}
    in_a_message = {
        "anthropic": results.anthropic(is_error=error),
        "bedrock-converse": results.bedrock("", status="error" if error else "success"),
        "cohere": results.chat([document]),
        "gemini": gemini_result("tides", error=error),
        "gemini-interactions": {"type": "function_result", "call_id": "c", "is_error": error},
        "ollama": {"role": "tool", "tool_name": "tides", "content": words},
        "openai-chat": results.chat(words),
        "openai-responses": results.responses(words),
        "vercel-ui": results.vercel("output-error" if error else "output-available"),
        "ag-ui": {"role": "tool", "toolCallId": "c", "content": "", "error": error and words},
    }
    document = beside_messages.get(dialect) or {"messages": [ASK, SAID, in_a_message[dialect]]}
    return json.dumps(document).replace('"c"', '"call_1"').encode()


def has_it_all(call):
    return call.arguments_raw.replace(" ", "") == "".join(PARTS)


def test_a_call_that_came_whole_may_be_run_though_the_stream_is_cut_after_it():
    cut = events(streams.gemini({"functionCall": {"name": "refund", "args": {"cents": 12500}}}))
    assert codes(at(0, cut), whole(1, messages=[ASK, SAID, gemini_result(output="refunded")])) == []


@pytest.mark.parametrize("label", sorted(WITH_CALLS))
def test_in_every_dialect_a_cut_is_blamed_exactly_when_it_leaves_a_call_incomplete(label):
    sample = SAMPLES[label]
    dialect = audit(sample).dialect
    body = b"".join(sample.chunks)
    for size in [event.end for event in Stream(sample).events]:
        cut = replace(sample, chunks=[body[:size]], times=None, dialect=dialect)
        if b'"messages"' in sent_back(dialect, False):
            cut.request = fingerprint(replace(sample.request), json.dumps({"messages": [ASK]}).encode())
        is_incomplete = any(not call.complete and not has_it_all(call) for call in audit(cut).tool_calls)
        for error in (False, True):
            following = whole(1)
            following.request = fingerprint(Request(method="POST", path="/"), sent_back(dialect, error))
            assert codes(cut, following) == [("ran-incomplete-tool", 2)] * (is_incomplete and not error)


def test_the_lapse_quotes_what_had_arrived():
    (lapse,) = outline([at(0, ANTHROPIC_CUT), whole(1, messages=[ASK, SAID, results.anthropic()])]).conduct
    assert lapse.message.endswith(f"tool call refund, which request 1 got only in part: {HALF}")


def test_a_call_that_came_whole_on_a_retry_may_be_run():
    ran = whole(2, messages=[ASK, SAID, results.chat("refunded")])
    assert codes(at(0, chat_call(HALF)), at(1, chat_call(HALF, REST)), ran) == []
    again = events(streams.gemini({"functionCall": {"name": "refund", "args": {}}}, finish="STOP"))
    assert codes(at(0, GEMINI_CUT), at(1, again), whole(2, messages=[ASK, SAID, gemini_result()])) == []


def test_an_id_that_comes_again_is_not_blamed_for_its_old_result():
    history = [ASK, SAID, results.chat("refunded")]
    first, cut = at(0, chat_call(HALF, REST)), at(1, chat_call(HALF), messages=history)
    assert codes(first, cut, whole(2, messages=history)) == []
    assert codes(first, cut, whole(2, messages=[*history, SAID, results.chat("ok")])) == [("ran-incomplete-tool", 3)]


def test_a_call_with_no_id_is_not_blamed_for_another_s_result():
    other = {"role": "user", "content": "Another customer"}
    assert codes(at(0, GEMINI_CUT), whole(1, messages=[other, SAID, gemini_result()])) == []
    assert codes(at(0, GEMINI_CUT), whole(1, messages=[ASK, SAID, gemini_result("search")])) == []


def test_an_injected_cut_is_judged_as_the_app_got_it():
    first = at(0, chat_call(HALF, REST), injected="end@mid-tool")
    first.delivered = Delivered(ending="clean", size=len(chat_call(HALF)))
    run = outline([first, whole(1, messages=[ASK, SAID, results.chat("refunded")])])
    assert [lapse.code for lapse in run.conduct] == ["ran-incomplete-tool"]
    assert run.attempts[0].verdict.startswith("interrupted: ssetape injected end@mid-tool, so the app got ")


@pytest.mark.parametrize(
    "told",
    [
        {"retry_after": "2"},
        {"retry_after_ms": "2000", "retry_after": "3"},
        {"retry_after": format_datetime(START + timedelta(seconds=2), usegmt=True)},
    ],
)
def test_a_retry_before_its_time(told):
    assert codes(refused(0, 429, **told), whole(1.9)) == [("ignored-retry-after", 2)]
    assert codes(refused(0, 429, **told), whole(2.005)) == []


@pytest.mark.parametrize("value", ["soon", "nan", "-1", "inf", "Mon, 01 Jan 99999999999 00:00:00 GMT"])
def test_a_retry_after_that_says_nothing_binds_no_one(value):
    assert codes(refused(0, 429, retry_after=value), whole(0.1)) == []


def test_a_retry_with_a_new_time_in_its_prompt_is_still_one():
    assert codes(refused(0, 429, "9:00", retry_after="2"), whole(1, system="9:01")) == [("ignored-retry-after", 2)]


@pytest.mark.parametrize(("status", "blamed"), [(400, True), (401, True), (403, True), (408, False), (500, False)])
def test_a_repeat_of_a_client_error(status, blamed):
    assert codes(refused(0, status), whole(1)) == [("retried-client-error", 2)] * blamed


@pytest.mark.parametrize(
    ("starts", "place"),
    [
        ((0, 0.02, 0.04, 0.06), 3),
        ((0, 1, 2, 3), 4),
        ((0, 0.02), None),
        ((0, 1, 2), None),
        ((0, 0.1, 0.3, 0.7), None),
        ((0, 0.5, 1.5, 2.5, 3.5), None),
    ],
)
def test_waits_that_never_grow(starts, place):
    assert codes(*(refused(start, 500) for start in starts)) == [("no-backoff", place)] * bool(place)


def test_an_app_that_waits_as_it_is_told_needs_no_back_off():
    assert codes(*(refused(start / 10, 429, retry_after_ms="50") for start in range(5))) == []


def test_retries_stand_under_their_first_attempt_and_parallel_or_late_repeats_do_not():
    other = whole(0.5, messages=[SAID])
    run = outline([refused(0, 529), other, whole(1), whole(2)])
    assert [[attempt.place for attempt in call.attempts] for call in run.calls] == [[1, 3], [2], [4]]
    assert ([attempt.gap_ms for attempt in run.attempts], run.first_broken) == ([None, None, 990.0, None], 1)
    assert len(outline([at(0, b"", end_ms=5000.0), whole(1)]).calls) == 2
    assert len(outline([refused(0, 529), whole(500)]).calls) == 2


def test_a_store_reads_only_what_went_wrong_and_finds_the_same():
    sound = [whole(start, messages=[{"content": start}]) for start in range(50)]
    recordings = [*sound, at(60, chat_call(HALF)), whole(61, messages=[ASK, SAID, results.chat("refunded")])]
    with Store(create=True) as store:
        store.add(recordings)
        assert run_conduct.of_run(store, runs.find(store, "run:last")) == outline(recordings).conduct != []
