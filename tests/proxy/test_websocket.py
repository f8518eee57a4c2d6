"""WebSockets through the recorder and the replayer, with a plain client."""

import json
import os
import socket
import time

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from ssetape import Recorder, Replayer, TapeError, fetch
from ssetape.audit.stream import Stream
from ssetape.core.recording import EndFrame
from ssetape.formats import fixture
from tests import sockets, support
from tests.sockets import SPEECH, realtime_events, responses_events, send_all
from tests.support import RESET, call, eventually, response

KEY = "sk-proj-Zq8vK2mXw4Lr7Tn1Bc5Yd9Hf3Js6Pa0E"


@pytest.fixture
def proxied_socket(stack):
    def start(handler, tls=None, serving=None, **options):
        url = stack.enter_context(sockets.provider(handler, tls, **(serving or {})))
        return stack.enter_context(Recorder(url, **options))

    return start


def open_socket(server, path="/live", **options):
    return connect(server.url.replace("http", "ws") + path, max_size=None, close_timeout=2, **options)


def recorded(recorder, number=1):
    return eventually(lambda: len(found := recorder.recordings) >= number and found)


def messages_of(recording):
    return [event.data for event in Stream(recording).events]


def ask(client, prompt="hello", **fields):
    client.send(json.dumps({"type": "response.create", "input": prompt, **fields}))


def read_until(client, last="response.completed"):
    events = [json.loads(client.recv(20))]
    while events[-1]["type"] != last:
        events.append(json.loads(client.recv(20)))
    return events


def rest_of(client):
    """The messages up to the socket's end, and that end: a close frame's code and reason, or None."""
    messages = []
    try:
        while True:
            messages.append(client.recv(20))
    except ConnectionClosed as closed:
        return messages, closed.rcvd and (closed.rcvd.code, closed.rcvd.reason)


def echo(connection):
    for message in connection:
        connection.send(message)


@pytest.mark.parametrize("compression", [None, "deflate"])
@pytest.mark.parametrize("secure", [False, True], ids=["ws", "wss"])
def test_an_unknown_socket_is_unverified_and_replays_message_by_message(proxied_socket, tls, secure, compression):
    sent = ["你好", os.urandom(300_000), "", "你好" * 100]
    recorder = proxied_socket(echo, tls if secure else None)
    with open_socket(recorder, compression=compression) as client:
        assert bool(client.protocol.extensions) is bool(compression)
        for message in sent:
            client.send(message)
            assert client.recv(20) == message
    (recording,) = recorded(recorder)
    assert messages_of(recording) == [each.encode() if isinstance(each, str) else each for each in sent]
    assert (recording.protocol, recording.request.body, len(recording.request.messages)) == ("WebSocket", None, 3)
    (result,) = recorder.audits
    assert (result.outcome, result.broken) == ("unverified", False)
    assert "the app closed the socket (code 1000)" in result.verdict
    with Replayer(recording, speed="max", split=4000) as replayer, open_socket(replayer) as client:
        for message in sent:
            with pytest.raises(TimeoutError):
                client.recv(0.05)
            client.send(message)
            assert client.recv(20) == message
        assert client.ping().wait(20)


def test_compressed_fragments_with_a_ping_between_them_are_one_message(proxied_socket):
    def answer(connection):
        def fragments():
            yield "one " * 50
            connection.socket.sendall(b"\x89\x02hi")
            yield "one two"

        connection.send(fragments())
        connection.send("one " * 50)

    recorder = proxied_socket(answer)
    with open_socket(recorder) as client:
        got, _ = rest_of(client)
    assert got == ["one " * 51 + "two", "one " * 50]
    assert messages_of(recorded(recorder)[0]) == [each.encode() for each in got]


def end_by(connection, ending):
    if isinstance(ending, tuple):
        return connection.close(*ending)
    connection.socket.shutdown(socket.SHUT_WR)
    rest_of(connection)


@pytest.mark.parametrize(
    ("ending", "stored", "said"),
    [
        ((1000, "bye"), "clean", "upstream closed the socket (code 1000: bye)"),
        ((1011, "overloaded"), "close", "upstream closed the socket (code 1011: overloaded)"),
        ("close", "close", "upstream closed the connection (FIN) with no close frame"),
    ],
)
def test_a_socket_that_ends_in_mid_answer(proxied_socket, ending, stored, said):
    events = responses_events(["a", "b", "c"])[:3]

    def answer(connection):
        connection.recv()
        send_all(connection, events)
        end_by(connection, ending)

    def talk(server):
        with open_socket(server, "/v1/responses") as client:
            ask(client)
            return rest_of(client)

    recorder = proxied_socket(answer)
    expected = (list(map(json.dumps, events)), None if ending == "close" else ending)
    assert talk(recorder) == expected
    own, turn = recorded(recorder, 2)
    assert (own.ending, turn.ending, own.turn.socket) == (stored, stored, turn.turn.socket)
    assert (recorder.audits[1].outcome, recorder.audits[1].text) == ("interrupted", "ab")
    assert said in recorder.audits[1].verdict and "no response.completed" in recorder.audits[1].verdict
    assert [each.broken for each in recorder.audits] == [False, True], "one failure counts once"
    for source in ([own, turn], turn):
        with Replayer(source, speed="max") as replayer:
            assert talk(replayer) == expected


def test_a_socket_that_dies_between_answers_is_the_broken_one(proxied_socket):
    def answer(connection):
        connection.recv()
        send_all(connection, responses_events(["a"]))
        end_by(connection, "close")

    recorder = proxied_socket(answer)
    with open_socket(recorder, "/v1/responses") as client:
        ask(client)
        rest_of(client)
    recorded(recorder, 2)
    assert [each.broken for each in recorder.audits] == [True, False]


ACCEPTED = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
HANDSHAKE = b"GET /live HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"


def raw_socket(server):
    """All the bytes after the handshake, and how the connection ended."""
    with support.connect(server.url) as peer:
        peer.send(HANDSHAKE)
        assert peer.read_head().status == 101
        got = support.Message()
        try:
            peer._take(1 << 30, got)
        except (EOFError, ConnectionResetError) as error:
            return got.body, "close" if isinstance(error, EOFError) else "reset"


@pytest.mark.parametrize("ending", ["close", RESET])
def test_an_unknown_socket_that_dies_inside_a_message_is_broken(proxied, ending):
    _, recorder = proxied(lambda peer, _: (peer.send(ACCEPTED + b"\x81\x02hi\x81\x09half"), peer.end(ending)))
    assert raw_socket(recorder) == (b"\x81\x02hi\x81\x09half", ending)
    (recording,) = recorded(recorder)
    (result,) = recorder.audits
    assert (recording.ending, result.outcome, result.broken) == (ending, "interrupted", True)
    assert "with no close frame" in result.verdict and "1 message, and part of another" in result.verdict
    with Replayer(recording) as replayer:
        assert raw_socket(replayer) == (b"\x81\x02hi\x01\x04half", ending)


def test_frames_that_cannot_be_read_still_reach_the_app(proxied):
    wire = b"\x81\x02hi\xff\x02??more"
    _, recorder = proxied(lambda peer, _: (peer.send(ACCEPTED + wire), peer.end("close")))
    assert raw_socket(recorder) == (wire, "close")
    assert messages_of(recorded(recorder)[0]) == [b"hi"]
    assert recorder.audits[0].broken and "could not be read" in recorder.audits[0].verdict


def test_a_refused_handshake_is_an_http_failure(proxied):
    _, recorder = proxied(response(b'{"error":{"message":"bad key"}}', "401 Unauthorized"))
    with pytest.raises(InvalidStatus, match="401"):
        open_socket(recorder)
    with Replayer(recorded(recorder)) as replayer, pytest.raises(InvalidStatus, match="401"):
        open_socket(replayer)
    assert recorder.audits[0].verdict.startswith("failed: upstream answered HTTP 401")


def test_lanes_that_interleave_are_separate_answers(proxied_socket):
    def answer(connection):
        lanes = [json.loads(connection.recv())["stream_id"] for _ in range(2)]
        for pair in zip(*(responses_events([lane] * 3, lane, stream_id=lane) for lane in lanes), strict=True):
            send_all(connection, pair)
        rest_of(connection)

    def talk(server):
        with open_socket(server, "/v1/responses") as client:
            ask(client, stream_id="a")
            ask(client, stream_id="b")
            events = read_until(client) + read_until(client)
        return {lane: "".join(each.get("delta", "") for each in events if each["stream_id"] == lane) for lane in "ab"}

    recorder = proxied_socket(answer)
    assert talk(recorder) == {"a": "aaa", "b": "bbb"}
    recordings = recorded(recorder, 3)
    assert [(each.outcome, each.text) for each in recorder.audits] == [
        ("complete", None),
        ("complete", "aaa"),
        ("complete", "bbb"),
    ]
    # Each answer stops inside its frames, where the other must not get in.
    with Replayer(recordings, speed="max", split=50, delay="1ms") as replayer:
        assert talk(replayer) == {"a": "aaa", "b": "bbb"}


def test_an_answer_is_timed_from_its_message_and_idleness_is_no_stall(proxied_socket):
    def answer(connection):
        connection.recv()
        time.sleep(0.1)
        send_all(connection, responses_events(["a"]))
        rest_of(connection)

    recorder = proxied_socket(answer)
    with open_socket(recorder, "/v1/responses") as client:
        time.sleep(0.3)
        asked = time.perf_counter()
        ask(client)
        read_until(client)
        took_ms = (time.perf_counter() - asked) * 1000
    own, turn = recorded(recorder, 2)
    assert 100 <= turn.times[0] <= took_ms
    with Replayer([own, turn]) as replayer, open_socket(replayer, "/v1/responses") as client:
        asked = time.perf_counter()
        ask(client)
        read_until(client)
        assert time.perf_counter() - asked >= 0.1


def speak(client, pieces=5):
    for _ in range(pieces):
        client.send(json.dumps({"type": "input_audio_buffer.append", "audio": SPEECH}))


def test_an_answer_that_speech_set_off_waits_for_as_much_speech(proxied_socket):
    recorder = proxied_socket(sockets.realtime, keep_prompts=True)
    with open_socket(recorder, "/v1/realtime?model=m") as client:
        greeting = client.recv(20)
        heard = [speak(client) or read_until(client, "response.done") for _ in range(2)]
    own, *turns = recorded(recorder, 3)
    assert [(each.turn.number, each.turn.unasked) for each in turns] == [(1, True), (2, True)]
    assert [(each.text, each.model) for each in recorder.audits[1:]] == [("I heard you.", "m")] * 2
    assert own.request.size > 10 * len(SPEECH) and own.request.body is None
    with Replayer([own, *turns], speed="max") as replayer, open_socket(replayer, "/v1/realtime?model=m") as client:
        assert client.recv(20) == greeting
        for events in heard:
            speak(client, 4)
            with pytest.raises(TimeoutError):
                client.recv(0.1)
            speak(client, 1)
            assert read_until(client, "response.done") == events
    with Replayer(turns[1], speed="max") as replayer, open_socket(replayer, "/v1/realtime?model=m") as client:
        speak(client)
        assert read_until(client, "response.done")[1:] == heard[1][1:]


@pytest.mark.parametrize(
    ("ending", "outcome", "reason"),
    [
        ({"status": "cancelled", "status_details": {"reason": "turn_detected"}}, "limited", "turn_detected"),
        ({"status": "incomplete", "status_details": {"reason": "content_filter"}}, "limited", "content_filter"),
        ({"status": "failed", "status_details": {"error": {"type": "server_error"}}}, "failed", "failed"),
    ],
)
def test_response_done_is_judged_by_its_status(proxied_socket, ending, outcome, reason):
    item = {"type": "function_call", "call_id": "call_1", "name": "refund", "arguments": "", "status": "incomplete"}

    def answer(connection):
        connection.recv()
        send_all(connection, realtime_events(["a"], output=[item], **ending))
        rest_of(connection)

    recorder = proxied_socket(answer)
    with open_socket(recorder, "/v1/realtime") as client:
        ask(client)
        read_until(client, "response.done")
    recorded(recorder, 2)
    result = recorder.audits[1]
    assert (result.dialect, result.outcome, result.stop_reason) == ("openai-realtime", outcome, reason)
    assert [(each.name, each.complete) for each in result.tool_calls] == [("refund", False)]


def test_a_realtime_error_fails_only_the_answer_that_it_refuses(proxied_socket):
    def error(**fields):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": "no", **fields}}

    def answer(connection):
        connection.recv()
        send_all(connection, [error(param="session.voice"), *realtime_events(["a"])])
        connection.recv()
        send_all(connection, [error(code="conversation_already_has_active_response")])
        rest_of(connection)

    recorder = proxied_socket(answer)
    with open_socket(recorder, "/v1/realtime") as client:
        for last in ("response.done", "error"):
            ask(client)
            read_until(client, last)
    recorded(recorder, 3)
    assert [each.outcome for each in recorder.audits] == ["failed", "complete", "failed"]
    assert "upstream reported an error on the socket" in recorder.audits[2].verdict


@pytest.mark.parametrize("keep_prompts", [False, True])
def test_no_key_reaches_the_store_and_no_prompt_unless_asked_for(proxied_socket, tmp_path, keep_prompts):
    other, prompt = "Vx7Qm2Lp9Rt4Kw8Zn3Bd6Hs1", "my harbour is called Portnablagh"

    def answer(connection):
        first, item, _ = (json.loads(connection.recv()) for _ in range(3))
        send_all(connection, [{"type": "conversation.item.added", "item": item["item"]}])
        send_all(connection, realtime_events([f"It is {first['api_key']}."])[:2])
        connection.close(1008, f"bad {first['api_key']}")

    serving = {"subprotocols": ["realtime"]}
    recorder = proxied_socket(answer, serving=serving, keep_prompts=keep_prompts)
    offered = ["realtime", f"openai-insecure-api-key.{KEY}"]
    with open_socket(recorder, f"/v1/realtime?key={KEY}", subprotocols=offered) as client:
        client.send(json.dumps({"type": "auth", "api_key": other}))
        item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": prompt}]}
        client.send(json.dumps({"type": "conversation.item.create", "item": item}))
        client.send(json.dumps({"type": "response.create"}))
        got, closed = rest_of(client)
    assert (prompt in got[0], other in got[2], closed) == (True, True, (1008, f"bad {other}"))
    recordings = recorded(recorder, 2)
    recorder.stop()
    stored = b"".join(path.read_bytes() for path in (tmp_path / "recordings").glob("tape.db*"))
    stored += repr(recordings).encode()
    assert (KEY.encode() in stored, other.encode() in stored, prompt.encode() in stored) == (False, False, keep_prompts)
    assert recordings[1].end_frame == EndFrame(kind="close", side="upstream", code=1008, reason="bad REDACTED")
    with Replayer(recordings, match="order") as replayer:
        with open_socket(replayer, f"/v1/realtime?key={KEY}", subprotocols=offered) as client:
            assert client.subprotocol == "realtime"


@pytest.fixture
def two_turns(proxied_socket):
    recorder = proxied_socket(sockets.responses)
    with open_socket(recorder, "/v1/responses") as client:
        for prompt in ("one", "three"):
            ask(client, prompt)
            read_until(client)
    return recorder, recorded(recorder, 3)


CUTS = {
    "end": (1000, ""),
    "close=1011": (1011, ""),
    "goaway": (1001, ""),
    "close": None,
    "reset": None,
}


def test_each_cut_is_the_same_live_and_replayed(two_turns):
    recorder, recordings = two_turns
    with Replayer(recordings, speed="max") as replayer:
        for server in (replayer, recorder):
            for action, ending in CUTS.items():
                server.fault = f"{action}@event:2"
                with open_socket(server, "/v1/responses") as client:
                    ask(client, "one")
                    got, closed = rest_of(client)
                assert ([json.loads(each).get("delta") for each in got], closed) == ([None, "You "], ending)
    turns = [each for each in recorded(recorder, 13)[3:] if each.turn.number]
    assert [each.injected for each in turns] == [f"{action}@event:2" for action in CUTS]


@pytest.mark.parametrize("fault", ["error#1", "limit#1", "stall=10ms@mid-event"])
def test_a_socket_outlives_a_fault_that_ends_only_an_answer(two_turns, fault):
    recorder, recordings = two_turns
    last = {"error#1": "error", "limit#1": "response.incomplete"}.get(fault, "response.completed")
    with Replayer(recordings, speed="max") as replayer:
        for server in (replayer, recorder):
            server.fault = fault.replace("#", "@event:2#")
            with open_socket(server, "/v1/responses") as client:
                ask(client, "one")
                read_until(client, last)
                ask(client, "one")
                assert len(read_until(client)) == 7


def test_turns_are_matched_by_their_message_and_a_miss_is_an_error_event(two_turns):
    _, recordings = two_turns
    with Replayer(recordings, match="request", speed="max") as replayer:
        with open_socket(replayer, "/v1/responses") as client:
            ask(client, "three")
            assert read_until(client)[-2]["text"] == "You said 5 letters."
            ask(client, "never")
            (error,) = read_until(client, "error")
        assert "no recording matches WS /v1/responses" in error["error"]["message"]
        assert "is of a WebSocket" in call(replayer.url, "/v1/responses", b"", "GET").error
    assert [each.method for each in replayer.requests[:3]] == ["GET", "WS", "WS"]


def test_a_fault_is_for_the_answers_and_at_picks_one(two_turns):
    _, recordings = two_turns
    with pytest.raises(TapeError, match="socket's own recording"):
        Replayer(recordings, fault="end", at=1)
    with Replayer(recordings, fault="end@mid-event", at=3, match="order", speed="max") as replayer:
        first, second = (fetch(f"{replayer.url}/v1/responses", "WS", b'{"n":%d}' % n) for n in range(2))
    assert (first.outcome, first.text, second.outcome) == ("complete", "You said 3 letters.", "interrupted")
    assert "upstream closed the socket (code 1000)" in second.verdict


def test_a_fixture_shows_each_message_as_text_and_loses_nothing(proxied_socket):
    recorder = proxied_socket(echo)
    with open_socket(recorder) as client:
        for message in ("你好" * 50, b'{"as": "binary"}', b"\xff\x00"):
            client.send(message)
            client.recv(20)
    (recording,) = recorded(recorder)
    written = fixture.write([recording])
    lines = [json.loads(line) for line in written.splitlines()[2:5]]
    shown = [(line.get("message"), line.get("binary")) for line in lines]
    assert shown == [("你好" * 50, None), ('{"as": "binary"}', True), (None, None)]
    (again,) = fixture.read(written)
    assert (again.chunks, again.times, again.turn) == (recording.chunks, recording.times, recording.turn)


ODD = ["", "[]", "null", "{", '{"type":[]}', '{"type":"response.created","response":7,"stream_id":{}}', "[" * 9999]
ODD += ['{"type":"error","error":"x"}', '{"serverContent":{"turnComplete":"yes"},"toolCall":null}', '"\\ud800"']
ODD += [
    '{"type":"response.create","input":%s}' % ("[" * 400 + "]" * 400),
    '{"tool_response":{"functionResponses":[1]}}',
]
ODD += ['{"type":"response.create","x":"\\ud800"}', '{"client_content":{"turn_complete":1,"turns":"x"}}']


@pytest.mark.parametrize("path", ["/v1/responses", "/v1/realtime", sockets.LIVE_PATH])
def test_messages_of_the_wrong_shape_are_all_passed_on_and_recorded(proxied_socket, path):
    recorder = proxied_socket(echo)
    with open_socket(recorder, path) as client:
        for message in ODD:
            client.send(message)
            assert client.recv(20) == message
    eventually(lambda: any(each.turn.number == 0 for each in recorder.recordings))
    stored = [message for each in recorder.recordings for message in messages_of(each)]
    assert sorted(stored) == sorted(each.encode() for each in ODD)
    assert "unaudited" not in [each.outcome for each in recorder.audits]
