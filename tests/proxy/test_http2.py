"""HTTP/2 between the app and the proxy, and between the proxy and upstream."""

import hashlib
import socket
import threading
from contextlib import closing

import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes
from hyperframe.frame import DataFrame

from ssetape import Recorder, Replayer, TapeError
from ssetape.core.recording import EndFrame
from tests import http2, support
from tests.http2 import Client, Http2Upstream
from tests.support import (
    RESET,
    SSE_HEAD,
    WEATHER_TEXT,
    body_of,
    chunk,
    eventually,
    needs_resets,
    response,
    sample,
    streamed,
)

WEATHER = sample().chunks
MESSAGES = "/v1/messages"
FIVE_EVENTS = b"".join(each + b"\n\n" for each in body_of(sample()).split(b"\n\n")[:5])


@pytest.fixture
def proxied2(stack):
    def start(answer, tls=None, max_streams=1000, **options):
        origin = stack.enter_context(closing(Http2Upstream(answer, tls, max_streams)))
        return origin, stack.enter_context(Recorder(origin.url, **options))

    return start


def recorded(recorder, number=1):
    return eventually(lambda: len(found := recorder.recordings) >= number and found)


def begin(peer, request, chunks=WEATHER[:5]):
    peer.head(request)
    for data in chunks:
        peer.send(request.number, data)


def whole(peer, request):
    begin(peer, request, WEATHER)
    peer.send(request.number, end=True)


@pytest.mark.parametrize("secure", [False, True], ids=["prior-knowledge", "alpn"])
def test_upstream_gets_http2_and_the_recording_replays_over_either_protocol(proxied2, tls, secure):
    origin, recorder = proxied2(whole, tls if secure else None)
    got = http2.call(recorder.url, MESSAGES, b'{"model":"m"}', x_one="1", te="trailers")
    assert (got.chunks, got.ending, got.headers[":status"]) == (WEATHER, "clean", "200")
    (request,) = origin.requests
    scheme, _, authority = origin.url.partition("://")
    pseudo = {":method": "POST", ":scheme": scheme, ":authority": authority, ":path": MESSAGES}
    assert (request.headers, request.body) == (pseudo | {"x-one": "1", "te": "trailers"}, b'{"model":"m"}')
    (recording,) = recorded(recorder)
    assert (recording.protocol, recording.chunks, recording.request.model) == ("HTTP/2", WEATHER, "m")
    assert (recorder.audits[0].outcome, recorder.audits[0].text) == ("complete", WEATHER_TEXT)
    with Replayer(recording, speed="max") as replayer:
        for ask in (http2.call, support.call):
            again = ask(replayer.url, MESSAGES, b'{"model":"m"}')
            assert (again.chunks, again.ending) == (WEATHER, "clean")


@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
@pytest.mark.parametrize("ending", ["clean", "close", RESET])
def test_an_upstream_with_no_http2_gets_http1(proxied, tls, secure, ending):
    def answer(peer, request):
        if request.line.startswith(b"PRI"):
            return peer.send(response(status="505 HTTP Version Not Supported"))
        peer.send(SSE_HEAD + chunk(b"data: a\n\n"))
        peer.end(ending)

    origin, recorder = proxied(answer, tls if secure else None)
    with Client(recorder.url) as client:
        got = client.finished(client.ask("/events", b"abc", cookie="a=1"))
    assert (got.body, got.ending, "transfer-encoding" in got.headers) == (b"data: a\n\n", ending, False)
    (request,) = [each for each in origin.requests if each.line.startswith(b"POST")]
    assert (request.line, request.body, request.header("cookie")) == (b"POST /events HTTP/1.1", b"abc", "a=1")
    (recording,) = recorded(recorder)
    assert (recording.protocol, recording.ending) == ("HTTP/1.1", ending)
    with Replayer(recording, match="any") as replayer:
        again = http2.call(replayer.url)
    assert (again.body, again.ending) == (got.body, ending)


def test_an_app_that_speaks_http1_is_not_moved_to_http2(proxied, tls):
    tls.set_alpn_protocols(["h2", "http/1.1"])
    _, recorder = proxied(streamed(b"data: a\n\n"), tls)
    assert support.call(recorder.url).ending == "clean"
    assert recorded(recorder)[0].protocol == "HTTP/1.1"


@needs_resets
def test_a_reset_stream_is_named_passed_on_and_harms_no_other(proxied2):
    def answer(peer, _):
        first, second = peer.requests(2)
        begin(peer, first)
        begin(peer, second)
        peer.reset(first.number, ErrorCodes.ENHANCE_YOUR_CALM)
        peer.send(second.number, b"".join(WEATHER[5:]), end=True)
        return 2

    origin, recorder = proxied2(answer)
    with Client(recorder.url) as client:
        cut, other = client.ask(MESSAGES, b"1"), client.ask(MESSAGES, b"2")
        client.finished(cut, other)
    reset = ("RST_STREAM", ErrorCodes.ENHANCE_YOUR_CALM)
    assert (cut.chunks, cut.ending) == (WEATHER[:5], reset)
    assert (other.body, other.ending, origin.connections) == (body_of(sample()), "clean", 1)
    recording, _ = recorded(recorder, 2)
    assert recording.end_frame == EndFrame(kind="RST_STREAM", side="upstream", code=11)
    assert "interrupted: upstream reset the stream (RST_STREAM, ENHANCE_YOUR_CALM)" in recorder.audits[0].verdict
    with Replayer(recording, match="any", speed="max") as replayer:
        again, over_http1 = http2.call(replayer.url), support.call(replayer.url)
    assert (again.chunks, again.ending, over_http1.chunks, over_http1.ending) == (
        cut.chunks,
        reset,
        cut.chunks,
        "reset",
    )


def test_a_goaway_refuses_later_streams_and_lets_earlier_ones_finish(proxied2):
    def answer(peer, _):
        first, _ = peer.requests(2)
        begin(peer, first)
        peer.goaway(first.number, debug=b"draining")
        told.wait(20)
        peer.send(first.number, b"".join(WEATHER[5:]), end=True)
        return 2

    told = threading.Event()
    _, recorder = proxied2(answer)
    with Client(recorder.url) as client:
        early, late = client.ask(MESSAGES, b"1"), client.ask(MESSAGES, b"2")
        client.finished(late)
        told.set()
        client.finished(early)
        assert client.goaways[0] == (early.number, 0, b"draining")
    assert (early.body, early.ending) == (body_of(sample()), "clean")
    assert late.ending == ("RST_STREAM", ErrorCodes.REFUSED_STREAM)
    recorded(recorder, 2)
    by_outcome = {each.outcome: each for each in recorder.audits}
    assert "upstream refused the request with GOAWAY (NO_ERROR: draining)" in by_outcome["interrupted"].verdict
    assert "upstream sent GOAWAY (NO_ERROR: draining)" in by_outcome["complete"].verdict
    assert not by_outcome["complete"].broken


@pytest.mark.parametrize("code", [ErrorCodes.NO_ERROR, ErrorCodes.INTERNAL_ERROR])
def test_a_goaway_and_a_close_in_mid_answer_are_recorded_and_replayed(proxied2, code):
    def answer(peer, request):
        begin(peer, request)
        peer.goaway(request.number, code, b"bye")
        peer.close()

    _, recorder = proxied2(answer)
    got = http2.call(recorder.url, MESSAGES)
    (recording,) = recorded(recorder)
    assert f"upstream sent GOAWAY ({code.name}: bye), and then closed the connection" in recorder.audits[0].verdict
    with Replayer(recording, speed="max") as replayer:
        for each in (got, http2.call(replayer.url, MESSAGES)):
            assert (each.chunks, each.goaways, each.ending) == (WEATHER[:5], [(1, code, b"bye")], "close")
        assert support.call(replayer.url).ending == "close"


@pytest.mark.parametrize("ending", ["close", RESET])
def test_a_dead_connection_ends_all_its_streams_as_it_died(proxied2, ending):
    def answer(peer, _):
        for request in peer.requests(3):
            begin(peer, request)
        peer.close(ending)

    _, recorder = proxied2(answer)
    with Client(recorder.url) as client:
        asked = [client.ask(MESSAGES) for _ in range(3)]
        client.finished(*asked)
    assert [(each.chunks, each.ending) for each in asked] == [(WEATHER[:5], ending)] * 3
    assert [(each.chunks, each.ending) for each in recorded(recorder, 3)] == [(WEATHER[:5], ending)] * 3


def test_the_apps_reset_reaches_upstream_with_its_code(proxied2):
    origin, recorder = proxied2(begin)
    with Client(recorder.url) as client:
        asked = client.ask(MESSAGES)
        client.until(lambda: len(asked.chunks) == 5)
        client.reset(asked.number, ErrorCodes.CONNECT_ERROR)
        eventually(lambda: origin.requests[0].ending == ("RST_STREAM", ErrorCodes.CONNECT_ERROR))
    assert recorded(recorder)[0].end_frame == EndFrame(kind="RST_STREAM", side="app", code=10)
    assert recorder.audits[0].verdict.startswith("cancelled: the app reset the stream (RST_STREAM, CONNECT_ERROR)")


@pytest.mark.parametrize(("max_streams", "connections"), [(1000, 1), (100, 2)])
def test_200_streams_on_one_connection_lose_nothing(proxied2, max_streams, connections):
    def events(name):
        return [b"data: %b %d\n\n" % (name, step) for step in range(10)] + [b"data: [DONE]\n\n"]

    def answer(peer, _):
        requests = peer.requests(200 // connections)
        all_asked.wait(20)
        for request in requests:
            peer.head(request)
        for step in range(11):
            for request in requests:
                peer.send(request.number, events(request.body)[step], end=step == 10)
        return len(requests)

    all_asked = threading.Barrier(connections)
    origin, recorder = proxied2(answer, max_streams=max_streams)
    with Client(recorder.url) as client:
        asked = {name: client.ask(f"/{name}", name.encode()) for name in map(str, range(200))}
        client.finished(*asked.values())
    expected = {name: (events(name.encode()), "clean") for name in asked}
    assert {name: (each.chunks, each.ending) for name, each in asked.items()} == expected
    assert {each.request.path[1:]: (each.chunks, each.ending) for each in recorded(recorder, 200)} == expected
    assert origin.connections == connections


def test_a_stream_that_is_not_read_holds_back_only_itself(proxied2):
    piece, sent = b"x" * 16384, []

    def answer(peer, request):
        if request.body != b"slow":
            return whole(peer, request)
        peer.head(request, content_type="application/octet-stream")
        peer.socket.settimeout(None)
        while len(peer.messages) < 2 and len(sent) < 4000:
            if peer.h2.local_flow_control_window(request.number) >= len(piece):
                peer.send(request.number, piece)
                sent.append(1)
            else:
                if len(sent) * len(piece) > 4 << 20:
                    held.set()
                peer.step()

    held = threading.Event()
    _, recorder = proxied2(answer)
    with Client(recorder.url) as client:
        client.h2.increment_flow_control_window(1 << 20)
        client.unread.add(client.ask("/file", b"slow").number)
        assert held.wait(20)
        held.clear()
        while held.wait(0.3):
            held.clear()
        assert len(sent) * len(piece) < 6 << 20
        assert client.finished(client.ask(MESSAGES)).body == body_of(sample())


def test_large_bodies_pass_both_ways_with_their_trailers(proxied2):
    def answer(peer, request):
        peer.head(request, content_type="application/octet-stream")
        peer.send(request.number, request.body)
        peer.h2.send_headers(request.number, [("x-sum", "1")], end_stream=True)
        peer.flush()

    data = hashlib.shake_128().digest(2_500_000)
    _, recorder = proxied2(answer)
    got = http2.call(recorder.url, "/files", data)
    assert (got.body == data, got.trailers, got.ending) == (True, {"x-sum": "1"}, "clean")
    (recording,) = recorded(recorder)
    assert (body_of(recording) == data, recording.request.size) == (True, len(data))


def test_frames_with_and_without_padding_keep_the_windows_true(proxied2):
    """More than a stream's window goes each way, and more than the connection's in all."""
    pieces = [bytes([number % 256]) * 16_000 for number in range(400)]

    def answer(peer, request):
        peer.head(request, content_type="application/octet-stream")
        for number, piece in enumerate(pieces):
            peer.until(lambda: peer.h2.local_flow_control_window(request.number) >= 16_384)
            peer.h2.send_data(request.number, piece, pad_length=200 if number % 3 == 0 else None)
            peer.flush()
        peer.send(request.number, end=True)

    _, recorder = proxied2(answer)
    with Client(recorder.url) as client:
        for _ in range(3):
            got = client.finished(client.ask("/file"))
            assert (got.ending, got.body == b"".join(pieces)) == ("clean", True)


def test_an_upstream_that_ignores_its_window_is_cut_off(proxied2):
    def answer(peer, request):
        peer.head(request)
        peer.socket.sendall(DataFrame(request.number, b"x" * 16_384).serialize() * 1000)
        peer.until(lambda: False)

    _, recorder = proxied2(answer)
    with Client(recorder.url) as client:
        client.ask()
        assert "upstream broke HTTP/2 (FlowControlError)" in recorded(recorder)[0].cause


def test_an_unreachable_upstream_is_a_502_for_each_stream(proxied2):
    origin, recorder = proxied2(whole)
    origin.close()
    with Client(recorder.url) as client:
        asked = [client.ask() for _ in range(3)]
        client.finished(*asked)
    assert [each.headers[":status"] for each in asked] == ["502"] * 3
    assert [each.ending for each in recorded(recorder, 3)] == ["unreachable"] * 3


def test_a_foreign_host_is_refused_as_over_http1(proxied2):
    origin, recorder = proxied2(whole)
    with Client(recorder.url) as client:
        client._authority = "elsewhere.example"
        assert client.finished(client.ask()).headers[":status"] == "403"
    assert origin.connections == 0


CUTS = {
    "end": ("clean", []),
    "close": ("close", []),
    "reset": (("RST_STREAM", ErrorCodes.INTERNAL_ERROR), []),
    "reset=cancel": (("RST_STREAM", ErrorCodes.CANCEL), []),
    "reset=0": (("RST_STREAM", ErrorCodes.NO_ERROR), []),
    "goaway": ("close", [(1, 0, b"")]),
    "goaway=ENHANCE_YOUR_CALM": ("close", [(1, 11, b"")]),
}


@pytest.mark.parametrize("action", CUTS)
def test_each_cut_is_the_same_live_and_replayed(proxied2, action):
    _, recorder = proxied2(whole)
    with Replayer(sample(), match="any", speed="max") as replayer:
        for server in (recorder, replayer):
            got = http2.call(server.url, MESSAGES, x_ssetape_fault=f"{action}@event:5")
            assert (got.body, got.ending, got.goaways) == (FIVE_EVENTS, *CUTS[action])
    assert body_of(recorded(recorder)[0]) == body_of(sample())


@pytest.mark.parametrize("fault", ["reset", "close", "goaway", "reset=REFUSED_STREAM@headers"])
def test_a_fault_harms_no_other_stream(fault):
    with Replayer(sample(), match="any", speed="max") as replayer, Client(replayer.url) as client:
        client.h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 10})
        other = client.ask()
        client.unread.add(other.number)
        cut = client.finished(client.ask(x_ssetape_fault=fault if "@" in fault else f"{fault}@start"))
        assert (cut.ending[0], other.ending) == ("RST_STREAM", None)
        client.h2.increment_flow_control_window(1 << 20, other.number)
        client.flush()
        assert (client.finished(other).body, other.ending) == (body_of(sample()), "clean")


@needs_resets
def test_over_http1_a_goaway_is_a_close_and_a_code_changes_nothing():
    with Replayer(sample(), match="any", speed="max") as replayer:
        endings = [support.call(replayer.url, x_ssetape_fault=fault).ending for fault in ("goaway", "reset=CANCEL")]
    assert endings == ["close", "reset"]


@pytest.mark.parametrize(
    ("fault", "said"), [("reset=CANCLE", "CANCEL"), ("goaway=", "error code"), ("close=1006", "close=1011")]
)
def test_a_code_that_no_frame_can_hold_is_refused(fault, said):
    with pytest.raises(TapeError, match=said):
        Replayer(sample(), fault=fault)


BAD_FRAME = b"\0\0\1\x08\0\0\0\0\0!"  # a WINDOW_UPDATE of one byte


def test_a_bad_frame_from_upstream_costs_none_of_the_bytes_before_it(proxied2):
    def answer(peer, request):
        peer.head(request)
        peer.h2.send_data(request.number, FIVE_EVENTS)
        peer.socket.sendall(peer.h2.data_to_send() + BAD_FRAME)

    _, recorder = proxied2(answer)
    got = http2.call(recorder.url, MESSAGES)
    assert (got.body, got.ending, body_of(recorded(recorder)[0])) == (FIVE_EVENTS, "close", FIVE_EVENTS)
    assert "upstream broke HTTP/2" in recorder.audits[0].verdict


def test_a_bad_frame_from_the_app_ends_only_its_connection(proxied2):
    _, recorder = proxied2(whole)
    with Client(recorder.url) as client:
        client.socket.sendall(BAD_FRAME)
        client.until(lambda: False)
        assert client.goaways[0][1] != ErrorCodes.NO_ERROR
    assert http2.call(recorder.url, MESSAGES).ending == "clean"


def test_an_answer_that_comes_during_the_upload_tells_the_app_to_stop(stack):
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    recorder = stack.enter_context(Recorder(f"http://127.0.0.1:{listener.getsockname()[1]}"))
    with Client(recorder.url) as client:
        asked = client.ask("/files", b"the start", end=False)
        with http2.ServerEndpoint(listener.accept()[0], client_side=False) as origin:
            origin.until(lambda: origin.messages)
            origin.head(origin.messages[1], 413)
            origin.send(1, b"too large", end=True)
            client.until(lambda: asked.ending == ("RST_STREAM", ErrorCodes.NO_ERROR))
    assert (asked.headers[":status"], asked.body, recorded(recorder)[0].ending) == ("413", b"too large", "clean")
