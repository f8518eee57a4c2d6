"""Every point, fault, split and sweep, on a sample of every dialect in every framing that carries it."""

import json
from random import Random

import pytest
from msgspec.structs import replace

from ssetape.audit.diff import diff
from ssetape.audit.judge import audit
from ssetape.audit.stream import Stream
from ssetape.core.recording import Recording, Request, Turn
from ssetape.dialects import DIALECTS
from ssetape.dialects.talks import TURN_METHOD
from ssetape.framing import FRAMINGS, aws, websocket
from ssetape.replay.sweep import derive
from ssetape.shaping.faults import ACTIONS
from ssetape.shaping.options import Options
from ssetape.shaping.planner import Planner
from ssetape.shaping.restyle import STYLES
from ssetape.shaping.scene import Scene
from ssetape.shaping.shaper import Shaper
from tests import samples, sockets
from tests.samples import DOCUMENTS, STREAMS, WITH_CALLS, WORDS
from tests.support import body_of, stream


def turn(path, payloads):
    """One answer on a WebSocket."""
    body = b"".join(websocket.encode(websocket.TEXT, json.dumps(each).encode()) for each in payloads)
    fields = {"status": 101, "protocol": "WebSocket", "turn": Turn(socket="s", number=1), "ending": "clean"}
    return Recording(request=Request(method=TURN_METHOD, path=path), chunks=[body], **fields)


SAMPLES = samples.SAMPLES | {
    "openai-responses socket": turn("/v1/responses", sockets.responses_events(WORDS)),
    "openai-realtime": turn("/v1/realtime", sockets.realtime_events(WORDS)),
    "gemini-live": turn(sockets.LIVE_PATH, sockets.live_events(WORDS)),
}
each_sample = pytest.mark.parametrize("label", SAMPLES)
each_stream = pytest.mark.parametrize("label", STREAMS)
ONE_OF_EACH_FRAMING = {Stream(recording).framing.name: label for label, recording in reversed(SAMPLES.items())}


def replay(label, **settings):
    return Planner(SAMPLES[label]).replay(Options.parse(**settings))


def served(label, **settings):
    planned = replay(label, **settings)
    assert not planned.absent
    return planned.audit(SAMPLES[label])


def written(writes):
    return b"".join(data for _, data in writes)


def events_served(label, **settings):
    got = replace(SAMPLES[label], chunks=[written(replay(label, **settings).plan.writes)])
    stream = Stream(got)
    assert not (stream.framing.flaws or stream.framing.cut or stream.framing.unclosed)
    return [event.data for event in stream.events]


def answer(result):
    return result.outcome, result.dialect, result.text, result.reasoning, result.tool_calls, result.stop_reason


def test_no_dialect_or_framing_is_without_a_sample():
    assert {audit(recording).dialect for recording in SAMPLES.values()} == DIALECTS.keys() - {"plain"}
    assert ONE_OF_EACH_FRAMING.keys() == {each.name for each in FRAMINGS}


@each_sample
def test_no_chunking_changes_the_audit(label):
    recording, random = SAMPLES[label], Random(label)
    body, expected = body_of(recording), audit(recording)
    assert expected.outcome == "complete"
    for number in (1, 3, 30, len(body)):
        cuts = sorted(random.sample(range(len(body)), number))
        chunks = [body[start:end] for start, end in zip([0, *cuts], [*cuts, len(body)], strict=True)]
        assert audit(replace(recording, chunks=chunks)) == expected
        live = Scene(recording)
        for chunk in chunks:
            live.add(chunk, 0)
        live.close(0)
        assert [event.data for event in live.events] == [event.data for event in Stream(recording).events]


@each_sample
def test_no_cut_before_the_stop_is_complete(label):
    recording = SAMPLES[label]
    body, stream = body_of(recording), Stream(recording)
    stop = stream.events[(stream.reader.stopped_at or stream.reader.ended_at or 1) - 1]
    limit = stop.end - 1 if stream.framing.binary else len(body[: stop.end].rstrip()) - 1
    near_boundaries = {event.end + step for event in stream.events for step in (-1, 0, 1)}
    for offset in {0, limit, *near_boundaries, *Random(label).sample(range(limit), 25)}:
        if offset <= limit:
            outcome = audit(replace(recording, chunks=[body[:offset]])).outcome
            # An empty body shows no dialect, and not every path does.
            assert outcome == "interrupted" or (offset, outcome) == (0, "unverified"), offset


@each_sample
def test_splits_and_restyles_keep_the_answer(label):
    planner, expected = Planner(SAMPLES[label]), audit(SAMPLES[label])
    for split in (3, "awkward", "random", "line", "event", "whole"):
        assert written(replay(label, split=split).plan.writes) == body_of(SAMPLES[label])
    assert len(replay(label, split="awkward").plan.writes) > expected.event_count
    if not planner.unfit(Options.parse(split="event")):
        assert len(replay(label, split="event").plan.writes) - expected.event_count in (0, 1)
    for style in STYLES:
        assert answer(served(label, restyle=style)) == answer(expected)


@each_stream
@pytest.mark.parametrize("point", ["start", "mid-text"])
def test_faults_in_a_stream(label, point):
    expected = audit(SAMPLES[label])
    if point == "mid-text" and (not expected.text or label == "mcp"):
        point = "event:1"
    for action in ("end", "close", "reset", "hang"):
        assert served(label, fault=f"{action}@{point}").outcome == "interrupted"
    assert served(label, fault=f"error@{point}").outcome == "failed"
    for action in ("corrupt", "html"):
        assert served(label, fault=f"{action}@{point}").broken
    for action in ("stall=1s", "buffer", "pings=1s"):
        planned = replay(label, fault=f"{action}@{point}")
        assert answer(planned.audit(SAMPLES[label])) == answer(expected)
        assert not planned.absent or "has no keep-alive" in str(planned.absent.values())


@pytest.mark.parametrize("label", WITH_CALLS)
def test_a_cut_in_a_tool_call_leaves_none_to_run(label):
    result = served(label, fault="end@mid-tool")
    assert result.outcome == "interrupted"
    assert not any(call.complete for call in result.tool_calls)


@pytest.mark.parametrize("label", [label for label in ONE_OF_EACH_FRAMING.values() if label in STREAMS])
@pytest.mark.parametrize(
    ("fault", "order"),
    [
        ("drop@start", [1, 2]),
        ("drop@event:1", [0, 2]),
        ("duplicate@start", [0, 0, 1, 2]),
        ("swap@start", [1, 0, 2]),
        ("swap@event:1", [0, 2, 1]),
        ("restart@event:2", [0, 1, 0, 1, 2]),
    ],
)
def test_damage_to_the_order_leaves_the_framing_whole(label, fault, order):
    original = events_served(label)
    assert events_served(label, fault=fault) == [original[index] for index in order] + original[3:]


@pytest.mark.parametrize("label", DOCUMENTS)
def test_faults_in_a_document(label):
    for fault in ("end", "end@start", "end@mid-text", "end@before-end", "reset@100%", "corrupt", "html", "status=500"):
        assert served(label, fault=fault).broken, fault
    for action in ("error", "limit", "pings=1s", "drop", "duplicate", "swap", "restart"):
        assert list(replay(label, fault=action).absent.values()) == [
            "it is a single JSON document, not a stream of events"
        ]


@pytest.mark.parametrize(
    ("framing", "settings", "what", "why"),
    [
        ("json", {"split": "event"}, "split 'event'", "not a stream of events"),
        ("aws-event-stream", {"split": "line"}, "split 'line'", "has no lines"),
        ("aws-event-stream", {"restyle": "crlf"}, "restyle 'crlf'", "is an AWS event stream"),
        ("ndjson", {"restyle": "crlf,comments"}, "restyle 'comments'", "is NDJSON"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(framing, settings, what, why):
    refused = Planner(SAMPLES[ONE_OF_EACH_FRAMING[framing]]).refused(Options.parse(**settings))
    assert list(refused) == [what]
    assert why in refused[what]


@pytest.mark.parametrize("label", ONE_OF_EACH_FRAMING.values())
@pytest.mark.parametrize("action", [action for action in ACTIONS if action != "status"])
def test_a_live_fault_gives_the_bytes_of_a_replayed_one(label, action):
    recording, body = SAMPLES[label], body_of(SAMPLES[label])
    fault = f"{action}=1s" if action in ("stall", "pings") else action
    for point in ("start", "event:1", "byte:200", "mid-char"):
        options = Options.parse(fault=f"{fault}@{point}")
        shaper = Shaper(Scene(recording), options, 0, 0)
        writes = shaper.arrive(b"", 0)
        for at in range(0, len(body), 7):
            writes += [] if shaper.finish else shaper.arrive(body[at : at + 7], 0)
        writes += [] if shaper.finish else shaper.close(0)
        planned = Planner(recording).replay(options)
        assert (written(writes), shaper.fired) == (written(planned.plan.writes), planned.fired), point


@each_sample
def test_each_case_of_a_sweep_expects_what_an_audit_of_it_shows(label):
    recording = SAMPLES[label]
    sweep, planner = derive(recording), Planner(recording)
    assert sweep.doubt is None
    assert {"whole", "broken"} == {case.expect for case in sweep.cases}
    for case in sweep.cases:
        planned = planner.replay(Options.parse(**case.settings))
        assert not planned.absent
        assert planned.audit(recording).whole == (case.expect == "whole"), case.name


@pytest.mark.parametrize("label", [*ONE_OF_EACH_FRAMING.values(), "openai-chat", "gemini"])
def test_a_sweep_of_every_byte_skips_just_the_cuts_that_leave_a_whole_answer(label):
    recording = SAMPLES[label]
    size = len(body_of(recording))
    names = {case.name for case in derive(recording, every_byte=True, endings="end,reset").cases}
    boundaries = {event.end: f"event:{number}" for number, event in enumerate(Stream(recording).events, 1)}
    for offset in range(max(1, size - 250), size + 1):
        for action in ("end", "reset"):
            fault = f"{action}@{boundaries.get(offset, f'byte:{offset}')}"
            assert (f"--fault {fault}" in names) != served(label, fault=fault).whole, fault


@each_sample
def test_a_diff_finds_where_a_cut_parts_from_the_whole(label):
    recording = SAMPLES[label]
    cut = replace(recording, chunks=[written(replay(label, fault="end@mid-event").plan.writes)])
    found = diff(recording, cut)
    assert (found.byte, found.fields["outcome"]) == (cut.size, ("complete", "interrupted"))
    assert found.event.at == audit(cut).event_count + 1


@pytest.mark.parametrize(
    ("value", "is_read"), [(b'"\\ud83d"', True), (b"[" * 5000 + b"]" * 5000, False)], ids=["half a pair", "deep"]
)
def test_a_diff_looks_past_the_id_of_any_event_that_it_can_read(value, is_read):
    a, b = (stream(b'data: {"id": %d, "x": %b}\n\n' % (number, value)) for number in (1, 2))
    assert (diff(a, b).event is None) == is_read


def test_a_diff_passes_over_bedrocks_padding():
    def answer_of(padding, *words):
        payloads = (json.dumps({"delta": {"text": word}, "p": padding}).encode() for word in words)
        frames = [aws.encode("event", "contentBlockDelta", payload) for payload in payloads]
        return replace(SAMPLES["bedrock-converse"], chunks=frames)

    assert diff(answer_of("ab", "High", "tide"), answer_of("abcd", "High", "water")).event.at == 2
