"""Replays and recordings through the Python API, and sweeps through the pytest plugin."""

import base64
import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from random import Random
from typing import Any

import httpx
from websockets.sync.client import connect

from benchmarks.common import chat_recording
from benchmarks.growth.inputs import PATH, Work, agent_bodies, agent_run, answered, body, prose, question, save
from benchmarks.plugin import pytest_ms
from ssetape import Recorder, Replayer, fetch
from ssetape.core.recording import Recording
from ssetape.shaping.restyle import STYLES
from tests import sockets


def _ask(url: str, bodies: Iterable[bytes], status: int = 200) -> None:
    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        for sent in bodies:
            connection.request("POST", PATH, sent, {"content-type": "application/json"})
            response = connection.getresponse()
            response.read()
            assert response.status == status


def _replay(source: Any, bodies: list[bytes], status: int = 200, **settings: Any) -> None:
    with Replayer(source, speed="max", **settings) as replayer:
        _ask(replayer.url, bodies, status)


def _replay_paths(count: int, route: str) -> None:
    recordings = [chat_recording(5) for _ in range(count)]
    for number, recording in enumerate(recordings):
        recording.request.path = f"/v1/threads/thread_{number}/runs"
        recording.request.url = f"https://api.openai.com{recording.request.path}"
    with Replayer(recordings, match="closest", speed="max") as replayer:
        for recording in recordings:
            assert fetch(replayer.url + route + recording.request.path).whole


def _record(bodies: list[bytes], **settings: Any) -> None:
    with Replayer(chat_recording(5), match="any", speed="max") as origin, Recorder(origin.url, **settings) as recorder:
        _ask(recorder.url, bodies)


def _replay_over_http2(recording: Recording) -> None:
    with Replayer(recording, match="any", speed="max") as replayer, httpx.Client(http1=False, http2=True) as client:
        assert len(client.post(replayer.url + PATH).content) == recording.size


def long_replay(count: int) -> Iterator[Work]:
    recording = chat_recording(count)
    replay = partial(_replay, recording, [b"{}"], match="any")
    yield "as recorded", replay
    yield "over HTTP/2", partial(_replay_over_http2, recording)
    for split in ("event", "line", "awkward", "64", "random:16-256"):
        yield f"split={split}", partial(replay, split=split)
    for style in STYLES:
        yield f"restyle={style}", partial(replay, restyle=style)
    for fault in ("end@middle", "error@before-end", "limit@middle", "drop@middle"):
        yield f"fault={fault}", partial(replay, fault=fault)


def many_requests(count: int) -> Iterator[Work]:
    exact, near = ([body(question(number), system) for number in range(count)] for system in ("recorded", "later"))
    recordings = [answered(number, sent) for number, sent in enumerate(exact)]
    replay = partial(_replay, recordings)
    yield "each asked for exactly", partial(replay, exact, match="request")
    yield "each asked for in order", partial(replay, near, match="order")
    yield "each by `closest`", partial(replay, near, match="closest")
    yield "each by `closest`, shuffled", partial(replay, Random(0).sample(near, count), match="closest")
    strangers = [body(question(-number), "later") for number in range(1, count + 1)]
    yield "each by `closest`, with no message alike", partial(replay, strangers, match="closest")
    yield "each twice by `closest`", partial(replay, [each for each in near for _ in "12"], match="closest")
    yield "each by `closest`, and cut", partial(replay, near, match="closest", fault="end@middle")
    yield "20 misses", partial(replay, near[:20], 404, match="request")
    alike = [answered(number, exact[0]) for number in range(count)]
    yield "one request, recorded each time", partial(_replay, alike, exact[:1] * count, match="request")
    yield "the same, by `closest`", partial(_replay, alike, exact[:1] * count, match="closest")
    for route in ("", "/openai"):
        yield f"each at a path of its own, under {route}/", partial(_replay_paths, count, route)
    yield "each recorded", partial(_record, exact)
    with Replayer(chat_recording(5), match="any", speed="max") as origin:
        missing = {"record_missing": True, "upstream": origin.url, "db": "missing.db"}
        yield "each missing, and so recorded", partial(_replay, "missing.jsonl", exact, **missing)


def long_agent(turns: int) -> Iterator[Work]:
    """The input is about 90 times as large at ten times the turns."""
    recordings, exact, near = agent_run(turns), agent_bodies(turns), agent_bodies(turns, "later")
    yield "replayed exactly", partial(_replay, recordings, exact, match="request")
    yield "by `closest`", partial(_replay, recordings, near, match="closest")
    yield "with a message ignored", partial(_replay, recordings, near, match="request", ignore="messages[0]")
    yield "recorded", partial(_record, exact)


def large_requests(megabytes: int) -> Iterator[Work]:
    """Ten requests each."""
    image = "data:image/png;base64," + base64.b64encode(Random(0).randbytes(megabytes * 750_000)).decode()
    text = prose(0, megabytes * 180_000)
    for kind, content in (("an image", [{"type": "image_url", "image_url": {"url": image}}]), ("text", text)):
        sent = body([{"role": "user", "content": content}])
        changed = [sent[:-12] + b"x" + sent[-12:]] * 10
        yield f"{kind}, replayed", partial(_replay, answered(0, sent), [sent] * 10)
        kept = answered(0, sent, keep=True)
        yield f"{kind}, by `closest` to a kept prompt", partial(_replay, kept, changed, match="closest")
        yield f"{kind}, recorded", partial(_record, [sent] * 10)
        yield f"{kind}, recorded and kept", partial(_record, [sent] * 10, keep_prompts=True)


def _talk(url: str, turns: int, system: str) -> None:
    with connect(url.replace("http", "ws", 1) + "/v1/responses", proxy=None) as connection:
        for turn in range(turns):
            connection.send(json.dumps({"type": "response.create", "instructions": system, "input": prose(turn, 9)}))
            while json.loads(connection.recv(30))["type"] != "response.completed":
                pass


def socket_turns(turns: int) -> Iterator[Work]:
    def record() -> None:
        with sockets.provider(sockets.responses) as url, Recorder(url) as recorder:
            _talk(recorder.url, turns, "recorded")

    def replay(system: str) -> None:
        with Replayer("run:last", speed="max") as replayer:
            _talk(replayer.url, turns, system)

    yield "a WebSocket, recorded", record
    yield "replayed exactly", partial(replay, "recorded")
    yield "replayed by `closest`", partial(replay, "later")


_SWEEP = """
import pytest, ssetape, urllib.request
@pytest.mark.tape({!r}, sweep=True, endings="end", match="order")
def test_it(tape):
    for number in range({}):
        urllib.request.urlopen(tape.url + "/v1/chat/completions", b"[%d]" % number).read()
    assert tape.whole in (True, False) and tape.text
"""


def pytest_sweeps(count: int) -> Iterator[Work]:
    save("long.jsonl", [chat_recording(count)])
    yield "of one stream", partial(pytest_ms, _SWEEP.format("long.jsonl", 1), "-k", "not split", runs=1)
    calls = count // 500
    save("run.jsonl", [answered(number, b"[%d]" % number) for number in range(calls)])
    yield "of a run, of a call for each 500", partial(pytest_ms, _SWEEP.format("run.jsonl", calls), runs=1)
