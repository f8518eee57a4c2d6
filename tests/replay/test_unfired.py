"""A fault that never fires makes a passing test worthless, so each way of aiming one is held to account."""

import json
import sys

import pytest

from ssetape import Recorder, Replayer
from tests.support import WEATHER, call, cli, sample, streamed

ASK = "import os, ssetape; ssetape.fetch(os.environ['SSETAPE_URL'] + '/v1/messages')"


def replaying(*recordings, **options):
    return Replayer(recordings or sample(), match="any", speed="max", **options)


@pytest.mark.parametrize(
    ("faults", "requests", "unfired"),
    [
        (["end#2"], 1, "end#2"),
        (["end@event:2#2"], 2, None),
        (["status=529#1", "end#2-"], 1, "end#2-"),
        (["status=529#1-3"], 1, None),
        (["status=529", "end"], 3, "end"),
        (["end@event:2", "stall=1ms@event:6"], 1, "stall=1ms@event:6"),
    ],
)
@pytest.mark.parametrize("way", ["option", "header", "record", "record-missing"])
def test_each_fault_must_fire(way, faults, requests, unfired, upstream):
    origin = upstream(streamed(*sample().chunks)).url
    server = {
        "option": lambda: replaying(fault=faults),
        "header": replaying,
        "record": lambda: Recorder(origin, fault=faults),
        "record-missing": lambda: Replayer(record_missing=True, upstream=origin, fault=faults, speed="max"),
    }[way]()
    headers = {"x_ssetape_fault": ",".join(faults)} if way == "header" else {}
    with server:
        for _ in range(requests):
            call(server.url, **headers)
    problem = server.problem()
    assert (problem and problem.partition(": ")[0]) == (unfired and f"fault {unfired!r} never fired")


def test_so_must_one_for_a_first_attempt_at_a_recording_that_is_never_asked_for():
    with replaying(sample(), sample(), at=2, fault="end#1") as replayer:
        call(replayer.url)
    assert "never fired" in replayer.problem()


def test_a_fault_that_was_replaced_counts_only_if_a_request_came_under_it():
    with replaying(fault="end") as replayer:
        replayer.fault = None
        call(replayer.url)
        assert replayer.problem() is None
        replayer.fault = "reset#2"
        call(replayer.url)
        replayer.fault = None
        assert "'reset#2' never fired" in replayer.problem()


def test_the_report_for_a_tag_says_so_too():
    with replaying(sample(), sample()) as replayer:
        call(replayer.url, x_ssetape_fault="end", x_ssetape_at="2", x_ssetape_tag="t")
        report = call(replayer.url, "/_ssetape/report", method="GET", x_ssetape_tag="t")
    assert "never fired" in json.loads(report.body)["problem"]


def test_a_command_fails(upstream):
    command = ["--fault", "end#2", "--", sys.executable, "-c", ASK]
    assert "came to attempt 2" in cli("replay", WEATHER, "--speed", "max", *command, status=1).err
    origin = upstream(streamed(*sample().chunks)).url
    assert "came to attempt 2" in cli("record", "--check", "--upstream", origin, *command, status=1).err
