"""A real server with a recorder on each side of it."""

from pathlib import Path

from ssetape import Recorder, Replayer, fetch, formats
from tests.audit.test_hops import WORDS, downstream, upstream
from tests.relay_server import HOLD_S, relaying
from tests.support import cli, cli_json


def store(*recordings):
    for number, recording in enumerate(recordings):
        recording.request_id = f"req_{number}"
    file = Path("calls.jsonl")
    file.write_bytes(formats.writer(file)(list(recordings)))
    cli("import", file)


def test_diff_finds_the_other_side_and_says_what_the_server_did():
    with Replayer(upstream(), match="any", speed="max") as model, Recorder(model.url) as behind:
        with relaying(f"{behind.url}/v1", "drops-fourth", "holds") as relay, Recorder(relay.url) as before:
            fetch(f"{before.url}/ask", timeout=20)
    (received,), (sent,) = behind.recordings, before.recordings
    result = cli("diff", sent.id)
    assert f"B is {received.label}" in result.err
    assert 'lost " at" after "The tide turns"' in result.out and "part at event" not in result.out
    hop = cli_json("diff", received.id, "--dialect", "end=done,text=delta.text")["hop"]
    assert hop["upstream"] == "a" and hop["pieces"][0]["held_ms"] > HOLD_S * 1000 - 50


def test_one_side_may_be_a_file_of_several_and_show_reports_conduct():
    store(downstream(WORDS[:2], ending="client"), upstream(["Other", " words"]), upstream(gap_ms=1000))
    assert "B is req_2" in cli("diff", "req_0", "calls.jsonl").err
    assert [each["code"] for each in cli_json("show", "req_2")["conduct"]] == ["kept-upstream-open"]
    for source in (["run:1"], ["calls.jsonl", "--outline"]):
        found = cli_json("show", *source)["conduct"]
        assert [(each["code"], each["place"]) for each in found] == [("kept-upstream-open", 3)]
    assert "no recording is the other side" in cli("diff", "req_1", status=2).err
    assert "holds 3 recordings" in cli("diff", "calls.jsonl", status=2).err


def test_list_marks_buffering_and_stalls():
    buffered, stalled = upstream(), upstream()
    buffered.times = [2000] * len(buffered.chunks)
    stalled.times = [100, *(at_ms + 6000 for at_ms in stalled.times[1:])]
    buffered.end_ms, stalled.end_ms = buffered.times[-1], stalled.times[-1]
    store(upstream(), buffered, stalled)
    assert [row["marks"] for row in cli_json("list")] == [["stall"], ["buffering"], []]
    out = cli("list").out
    assert out.count("[stall]") == out.count("[buffering]") == 1
