"""Runs and retries, through the commands."""

import json
import re
import sys
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path

import pytest
from click.testing import CliRunner

from ssetape import Recorder, Replayer, TapeError
from ssetape.api import sources
from ssetape.cli import cli as commands
from ssetape.cli.attempt_log import AttemptLog
from ssetape.system.shell import command_line
from tests import refund_agent
from tests.replay.test_replayer import turn
from tests.support import CUT, OVERLOADED, WEATHER, call, cli, eventually, response, sample, streamed

A_TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d{3})?[+-]\d\d:\d\d"
RAN = [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "done"}]
# It runs the tool whatever came, and retries an error at once.
HASTY = f"""
import json, os, ssetape
for asked in {[turn("refund"), turn("refund", "call", RAN)]!r}:
    for attempt in range(2):
        answer = ssetape.fetch(os.environ["SSETAPE_URL"] + "/v1/messages", body=json.dumps(asked).encode())
        if answer.outcome != "failed":
            break
"""


def here(*args):
    """A command that starts no server, in this process. Returns its status and what it printed."""
    runner = CliRunner()
    result = runner.invoke(commands, list(map(str, args)), standalone_mode=False, catch_exceptions=False)
    return result.return_value or 0, result.stdout


def as_json(*args):
    return json.loads(here(*args, "--json")[1])


@pytest.fixture
def three_runs(upstream):
    """A sound run, one with a retry, and an imported file."""
    model = upstream(refund_agent.model)
    with Recorder(model.url, tag="nightly") as recorder:
        for asked in (turn("refund"), turn("refund", "call", RAN)):
            call(recorder.url, body=asked)
    answers = iter([response(b"{}", "529 Busy"), streamed(*sample().chunks)])
    with Recorder(upstream(lambda peer, _: peer.send(next(answers))).url) as recorder:
        call(recorder.url)
        time.sleep(0.05)
        call(recorder.url)
    here("import", CUT)


def test_runs_are_listed_shown_filtered_and_exported(three_runs):
    listed = [
        [row[name] for name in ("id", "exchanges", "retries", "broken", "tag", "file")] for row in as_json("runs")
    ]
    assert listed == [[3, 1, 0, 1, None, CUT.name], [2, 2, 1, 1, None, None], [1, 2, 0, 0, "nightly", None]]
    assert [row["id"] for row in as_json("runs", "--tag", "nightly")] == [1]
    for command in (["runs"], ["list"], ["show", 1], ["show", "run:1"]):
        assert re.search(A_TIME, here(*command)[1])

    status, page = here("show", "run:nightly", "--check")
    assert status == 0 and page.startswith("Nothing broke.")
    assert re.search(r'called refund {"cents": 12500}\n  2  complete .*\n +sent 1 tool result\n +said I have', page)
    status, page = here("show", "run:2", "--check")
    assert status == 1 and page.startswith("Request 1 broke first. failed: upstream answered HTTP 529")
    assert re.search(r"\n {7}2  complete .* retry after ", page)
    ((_, retry),) = [each["attempts"] for each in as_json("show", "run:2")["calls"]]
    assert retry["gap_ms"] >= 45 and as_json("show", 4)["attempts"][1] == retry
    assert as_json("show", "run:2", "--at", 2)["id"] == 4
    with pytest.raises(TapeError, match="there is no run:9"):
        here("show", "run:9")

    assert [here("list", "--check", "--run", name)[0] for name in ("nightly", 2, "last")] == [0, 1, 1]
    assert here("list", "--check", "--limit", 1, "--run", 2)[0] == 1
    assert [row["id"] for row in as_json("list", "--tag", "nightly")] == [2, 1]

    for words, statuses in (
        (["run:2"], [529, 200]),
        (["--broken"], [529, 200]),
        (["run:1", "run:2", "--broken"], [529]),
        ([WEATHER, CUT, OVERLOADED, "--outcome", "interrupted"], [200]),
    ):
        here("export", *words, "-o", "out.jsonl")
        assert [each.status for each in sources.load("out.jsonl")] == statuses
    for words, says in (([], "say what to export"), (["run:1", "--broken"], "no recordings match")):
        with pytest.raises(TapeError, match=says):
            here("export", *words, "-o", "none.jsonl")
    assert not Path("none.jsonl").exists()


def test_a_run_is_replayed_by_the_closest_and_what_was_never_played_is_named(three_runs):
    code = "import os, ssetape; ssetape.fetch(os.environ['SSETAPE_URL'] + '/v1/messages', body=b'{\"model\": \"m\"}')"
    log = cli("replay", "run:1", "--no-https", "--", sys.executable, "-c", code).err
    assert "(match: closest)" in log and "though `messages` is missing" in log
    assert re.search(r"never played: 2 \(msg_\w+\)\n", log)


def test_record_says_what_the_app_did_about_injected_faults(upstream):
    faults = ["--fault", "status=429#1", "--retry-after", "5s", "--fault", "end@mid-tool#2"]
    options = ["--upstream", upstream(refund_agent.model).url, "--no-https", "--tag", "hasty", "--check"]
    log = cli("record", *options, *faults, "--", sys.executable, "-c", HASTY, status=1).err
    assert re.search(f"HTTP 429: ssetape injected status=429#1, .* \\(at {A_TIME}\\)", log)
    assert re.search(f"\\(attempt 2 at {A_TIME}, [\\d.]+ m?s after the last\\)", log)
    assert "error: ran-incomplete-tool" in log and "error: ignored-retry-after" in log
    assert "none broken, 1 with the result of a cut tool call" in log and "next: ssetape show run:1" in log

    rows = as_json("list")[::-1]
    assert (rows[0]["outcome"], rows[0]["status"], rows[0]["injected_status"]) == ("failed", None, 429)
    assert as_json("list", "--broken") == [] and "HTTP 429, injected status=429#1" in here("show", 1)[1]
    assert [row["id"] for row in rows if row["marks"] == ["ran-incomplete-tool"]] == [3]
    assert "[ran-incomplete-tool]" in here("list", "--search", "#3")[1]

    page = here("show", 2)[1]
    assert re.search(f"1\\. id 1, \\w+, HTTP 429 \\(injected status=429#1\\), failed, at {A_TIME}\n", page)
    assert "told to wait 5.00 s" in page and "only in part" not in page
    assert 'got only in part: {"cents": 12 ' in here("show", 3)[1]
    assert [(each["code"], each["place"]) for each in as_json("show", "run:hasty")["conduct"]] == [
        ("ignored-retry-after", 2),
        ("ran-incomplete-tool", 3),
        ("ignored-retry-after", 4),
    ]


@pytest.mark.parametrize(("recording", "status"), [(WEATHER, 0), (CUT, 1)])
def test_record_check_fails_on_a_broken_stream(upstream, recording, status):
    origin = upstream(streamed(*sample(recording).chunks))
    code = "import os, ssetape; ssetape.fetch(os.environ['SSETAPE_URL'] + '/v1/messages')"
    cli("record", "--upstream", origin.url, "--no-https", "--check", "--", sys.executable, "-c", code, status=status)


def test_a_live_fault_counts_attempts_by_tag(proxied):
    _, recorder = proxied(response(b"fine"), fault="status=429#1")
    assert [call(recorder.url, x_ssetape_tag=tag).status for tag in "aab"] == [429, 200, 429]


def told(status, retry_after, **headers):
    with Replayer(WEATHER, match="any", speed="max", fault=f"status={status}", retry_after=retry_after) as replayer:
        got = call(replayer.url, **headers)
    return got.header("retry-after"), got.header("retry-after-ms")


def test_what_retry_after_sends():
    assert told(429, None) == (None, "1")
    assert told(429, "1.5s") == told(503, 1.5) == told(429, "none", x_ssetape_retry_after="1.5") == ("2", "1500")
    assert told(429, "none") == told(400, "2s") == told(400, None) == told(401, None) == (None, None)
    date = "Thu, 31 Dec 2026 09:00:00 GMT"
    assert told(429, date) == told(429, "2026-12-31T10:00+01:00") == (date, None)
    before = datetime.now(UTC)
    assert 30 <= (parsedate_to_datetime(told(429, "date:30s")[0]) - before).total_seconds() < 60
    with pytest.raises(TapeError, match="--retry-after takes a duration such as 2s, none, a date"):
        told(429, "soon")


def test_the_cases_of_a_sweep_are_listed_with_the_headers_that_ask_for_them(three_runs):
    cases = as_json("sweep", "run:1", "--list")
    assert {each["at"] for each in cases} == {1, 2} and {each["text"] for each in cases} == {refund_agent.FINAL}
    assert {each["at"] for each in as_json("sweep", "run:1", "--list", "--at", 2)} == {2}
    start = command_line(["--at", "2", "--fault", "status=429#1"])
    (case,) = [each for each in cases if each["case"].startswith(start)]
    assert case["arguments"] == ["--at", "2", "--fault", "status=429#1", "--retry-after", "3s"]
    assert case["headers"] == {"X-Ssetape-At": "2", "X-Ssetape-Fault": "status=429#1", "X-Ssetape-Retry-After": "3s"}
    assert {each["at"] for each in as_json("sweep", "run:2", "--list")} == {2}
    for words, says in (
        (["--at", "1-3"], "out of range"),
        (["--at", "x"], "places counted from 1"),
        (["--forbid", "("], "no regular expression"),
        (["--forbid", "a*"], "matches even empty output"),
    ):
        with pytest.raises(TapeError, match=says):
            here("sweep", "run:1", "--list", *words)


def test_an_exported_run_misses_a_changed_request_and_names_the_option_that_would_not(three_runs):
    here("export", "run:1", "-o", "run.jsonl")
    ask = "import os, ssetape; ssetape.fetch(os.environ['SSETAPE_URL'] + '/v1/messages', body=b'[1]')"
    words = ("replay", "run.jsonl", "--speed", "max")
    assert "try --match closest" in cli(*words, "--", sys.executable, "-c", ask, status=1).err
    assert "match: closest" in cli(*words, "--match", "closest", "--", sys.executable, "-c", ask).err


@pytest.mark.parametrize(
    ("options", "outcome", "is_retry"),
    [
        ({"fault": "limit@mid-text#1"}, "limited", False),
        ({"fault": "limit@mid-tool#1"}, "limited", True),
        ({"fault": "error@mid-text#1"}, "failed", True),
        ({"fault": "error@headers#1"}, "failed", True),
        ({"fault": ["stall=1ms@start", "end@mid-text#1"]}, "interrupted", True),
        ({"fault": "drop#1,3"}, "complete", True),
        ({"fault": "stall=1ms", "split": 500}, "complete", False),
    ],
    ids=str,
)
def test_every_view_agrees_on_what_a_live_fault_did(proxied, options, outcome, is_retry):
    log, lines = AttemptLog(), []
    _, recorder = proxied(streamed(*sample().chunks), on_saved=lambda saved: lines.append(log.line(saved)), **options)
    for number in (1, 2):
        call(recorder.url)
        eventually(lambda: len(lines) == number)  # noqa: B023
    shown = as_json("show", "run:1", "--db", recorder.db)
    assert shown["calls"][0]["attempts"][0]["outcome"] == outcome
    assert (shown["first_broken"] == 1) == (outcome in ("failed", "interrupted"))
    assert (len(shown["calls"]) == 1, shown["retries"] == 1, "attempt 2" in lines[1]) == (is_retry,) * 3
