"""`pin` of a whole run, for pytest and for Node."""

import json
import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

from ssetape import Recorder, Replayer
from ssetape.api import sources
from ssetape.testing.script import script_of
from tests import refund_agent
from tests.audit.test_conduct import ASK, HALF, SAID, at, chat_call, refused, results, whole
from tests.cli.test_runs import RAN, here
from tests.node import node_app
from tests.replay.test_replayer import turn
from tests.support import CUT, WEATHER, call, program, response

# The real SDK, with a loop that runs whatever tool call it has.
NAIVE = """
import Anthropic from "@anthropic-ai/sdk";
async function ask(url, headers) {
  const client = new Anthropic({ baseURL: url, defaultHeaders: headers, apiKey: "test" });
  const messages = [{ role: "user", content: `refund at ${Date.now()}` }];
  let broken = false;
  for (;;) {
    let text = "", id, whole = false;
    for await (const event of await client.messages.create({ model: "m", messages, stream: true })) {
      id ??= event.content_block?.id;
      text += event.delta?.text ?? "";
      whole ||= event.type === "message_stop";
    }
    broken ||= !whole;
    if (!id && broken) throw new Error("incomplete");
    if (!id) return text;
    messages.push({ role: "assistant", content: "call" });
    messages.push({ role: "user", content: [{ type: "tool_result", tool_use_id: id }] });
  }
}
"""


@pytest.fixture
def recorded_run(upstream):
    """An overload, the tool call on a retry, and the final answer."""
    busy = iter([response(b"{}", "529 Busy", retry_after_ms="1")])
    model = upstream(
        lambda peer, asked: peer.send(sent) if (sent := next(busy, None)) else refund_agent.model(peer, asked)
    )
    with Recorder(model.url) as recorder:
        for asked in (turn("refund"), turn("refund"), turn("refund", "call", RAN)):
            call(recorder.url, body=asked)


def node_test(path, *options):
    """The names of the tests that passed, those that failed, and the report."""
    environ = os.environ | {"PATH": os.environ["PATH"] + os.pathsep + sysconfig.get_path("scripts")}
    command = [program("node"), "--test", "--test-reporter", "tap", *options, path]
    report = subprocess.run(command, capture_output=True, timeout=200, env=environ, encoding="utf-8").stdout
    passed, failed = (
        re.findall(rf"^{word} \d+ - (.*)(?<!pattern)$", report, re.MULTILINE) for word in ("ok", "not ok")
    )
    return passed, failed, report


def test_a_pinned_run_passes_in_pytest_as_it_is(pytester, recorded_run):
    here("pin", "run:last", ".")
    assert len(sources.load(pytester.path / "tapes" / "run_1.jsonl")) == 3
    pytester.makeini("[pytest]\nasyncio_default_fixture_loop_scope = function")
    result = pytester.runpytest_inprocess("-v", "-k", "arrives or status or event:3 or line")
    assert result.parseoutcomes().keys() == {"passed", "deselected"}
    result.stdout.fnmatch_lines(["*test_the_answer_arrives PASSED*", "*--at 2 --fault end@*", "*--at 3 --fault end@*"])


def test_a_pinned_run_passes_in_node_as_it_is_and_fails_an_agent_that_runs_half_a_call(recorded_run):
    here("pin", "run:last", ".", "--node")
    chosen = "--test-name-pattern=arrives|end@|status=4|split event|restyle crlf$"
    passed, failed, report = node_test("run_1.test.mjs", chosen)
    assert not failed and len(passed) > 25, report

    source = Path("run_1.test.mjs").read_text("utf-8")
    node_app(re.sub(r"(?ms)^async function ask.*?^}$", lambda _: NAIVE, source), "run_1.test.mjs")
    passed, failed, report = node_test("run_1.test.mjs", "--test-name-pattern=arrives|end@event:3|status=400")
    assert failed == ["never half an answer: --at 2 --fault end@event:3"] and len(passed) == 4, report
    assert "ran-incomplete-tool" in report


def test_a_pinned_failure_passes_in_node():
    here("pin", CUT, "a folder", "--node", "--name", "cut")
    passed, failed, report = node_test("a folder/cut.test.mjs")
    assert (passed, failed) == (["the failure is not taken for success"], []), report


def test_the_test_ends_at_the_first_failure_that_the_app_did_not_get_past():
    def steps(*recordings):
        script = script_of(list(recordings))
        return [step.needed for step in script.steps], script.is_whole

    cut = at(0, chat_call(HALF))
    assert steps(refused(0, 529), whole(1)) == ([False, True], True)
    assert steps(cut, whole(1, messages=[ASK, SAID, results.chat("Error: cut")])) == ([False, True], True)
    assert steps(cut, whole(1, messages=[ASK, SAID, results.chat("refunded")])) == ([True], False)


def test_the_report_is_of_one_tag_and_is_no_request():
    with Replayer(WEATHER, match="order", speed="max") as replayer:

        def report(tag):
            return json.loads(call(replayer.url, "/_ssetape/report", b"", "GET", x_ssetape_tag=tag).body)

        for tag, path in (("hit", "/v1/messages"), ("hit", "/v1/messages"), ("miss", "/other")):
            call(replayer.url, path, x_ssetape_tag=tag)
        assert [each["attempt"] for each in report("hit")["requests"]] == [1, 2] and report("hit")["problem"] is None
        assert report("miss")["problem"].startswith("no recording matches POST /other")
        assert report("silent")["problem"].startswith("no request came")
        assert call(replayer.url, "/_ssetape/other").status == 404 and len(replayer.requests) == 3
