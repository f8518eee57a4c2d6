"""Servers that no dialect was written for. What has not been read is never `complete`."""

import pytest
from msgspec.structs import replace

from ssetape.audit.judge import audit
from ssetape.core.recording import Request
from tests.samples import ANTHROPIC, CHAT, DONE, GEMINI, document, sse

REPORTS = [
    {"object": "error", "message": "boom", "code": None},
    {"code": 500, "message": "boom"},
    {"statusCode": 429, "msg": "boom", "data": None},
    {"errors": [{"message": "boom"}]},
    {"id": "1", "choices": None, "base_resp": {"status_code": 1002, "status_msg": "boom"}},
]


@pytest.mark.parametrize("report", REPORTS, ids=str)
def test_an_error_in_another_shape_is_not_hidden_by_a_terminator(report):
    for recording in (
        sse("/v1/chat/completions", *CHAT[:3], report, DONE),
        sse("/v1/messages", *ANTHROPIC[:3], report, *ANTHROPIC[3:]),
        document("/v1/chat/completions", report),
    ):
        result = audit(recording)
        assert result.outcome == "failed" and "boom" in result.verdict


@pytest.mark.parametrize(
    "aside", [{"code": 200, "message": "OK"}, {"base_resp": {"status_code": 0}}, {"errors": []}, {"message": "Hi"}]
)
def test_an_aside_is_no_error(aside):
    assert audit(sse("/v1/chat/completions", *CHAT, aside, DONE)).outcome == "complete"
    assert audit(sse("/v1beta/models/m:streamGenerateContent", aside, *GEMINI)).outcome == "complete"
    assert audit(document("/other", aside)).outcome == "complete"


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ({"generated_text": "a", "details": {"finish_reason": "length"}}, "limited"),
        ({"content": "a", "stop": True, "stop_type": "limit"}, "limited"),
        ({"output": {"text": "a", "finishReason": "MAX_TOKENS"}}, "limited"),
        ({"output": {"text": "a", "finish_reason": "whatever"}}, "unverified"),
        ({"success": False, "errors": [{"message": "no"}], "result": None}, "failed"),
        ({"data": {"user": None}, "errors": [{"message": "no"}]}, "complete"),
        ({"data": [{"embedding": [0.1]}], "model": "m"}, "complete"),
        ({"text": 'it said "finish_reason": "length"'}, "complete"),
    ],
    ids=str,
)
def test_a_reply_in_an_unknown_format(reply, outcome):
    assert audit(document("/generate", reply)).outcome == outcome


def test_a_list_of_stored_answers_is_ordinary():
    listed = document("/logs", {"data": [{"finish_reason": "length"}]})
    assert audit(replace(listed, request=Request(method="GET", path="/logs"))).outcome == "complete"
