"""`#1` means the same under `record` as in the replay of a run."""

import pytest

from ssetape import Replayer
from tests.support import call, sample, streamed

QUESTION, REPLY = {"role": "user", "content": "Weather?"}, {"role": "assistant", "content": "Let me see"}


def asking(*more, now=0):
    return {"model": "m", "system": f"It is {now} o'clock", "messages": [QUESTION, *more]}


def result(is_error):
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "is_error": is_error}]}


@pytest.mark.parametrize(
    ("fault", "second", "is_further_attempt"),
    [
        ("status=529#1", asking(), True),
        ("status=529#1", asking(now=1), True),
        ("end@mid-text#1", asking(now=1), True),
        ("end@mid-text#1", asking(REPLY, {"role": "user", "content": "You were cut off"}), True),
        ("limit@mid-tool#1", asking(REPLY, result(is_error=True), now=1), True),
        ("end@before-end#1", asking(REPLY, result(is_error=False)), False),
        ("limit@mid-text#1", asking(REPLY, {"role": "user", "content": "Go on"}), False),
    ],
)
def test_attempts_are_counted_as_in_a_replay(proxied, fault, second, is_further_attempt):
    whole = b"".join(sample().chunks)
    _, plain = proxied(streamed(*sample().chunks))
    for body in (asking(now=9), asking(REPLY, {"role": "user", "content": "Thanks"}, now=9)):
        call(plain.url, body=body)
    _, recorder = proxied(streamed(*sample().chunks), fault=fault)
    with Replayer(plain.recordings, match="closest", speed="max", fault=fault) as replayer:
        for server in (replayer, recorder):
            assert call(server.url, body=asking()).body != whole
            assert (call(server.url, body=second).body == whole) == is_further_attempt


def test_another_question_is_another_call(proxied):
    _, recorder = proxied(streamed(*sample().chunks), fault="status=529#1")
    bodies = [{"model": "m", "messages": [{"role": "user", "content": text}]} for text in "abab"]
    assert [call(recorder.url, body=body).status for body in bodies] == [529, 529, 200, 200]


@pytest.mark.parametrize("fault", ["stall=1ms#1", "end@type:nothing#1"])
def test_so_is_the_next_turn_after_an_answer_that_arrived(proxied, fault):
    _, recorder = proxied(streamed(*sample().chunks), fault=[fault, "status=500#2"])
    assert [call(recorder.url, body=body).status for body in (asking(), asking(REPLY, QUESTION))] == [200, 200]
