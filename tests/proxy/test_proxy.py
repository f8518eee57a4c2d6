import gzip
import hashlib
import os
import socket
import ssl
import sys
import threading
import time

import brotli
import pytest
import trustme

from ssetape import Recorder, Replayer, TapeError
from ssetape.store import Store
from tests.support import (
    LAST_CHUNK,
    RESET,
    SSE_HEAD,
    WEATHER_TEXT,
    WINE,
    Peer,
    body_of,
    call,
    chunk,
    connect,
    eventually,
    request_bytes,
    response,
    sample,
    streamed,
)

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

OK = response(b"ok")


def ended(recorder, number=1):
    return eventually(lambda: recorder.recordings[number - 1 :])[0]


@pytest.mark.parametrize("secure", [False, True], ids=["http", "https"])
@pytest.mark.parametrize(("size", "wait"), [(3, 0), (3, 0.2), (6000, 0.4)], ids=["prompt", "slow", "pushed-back"])
@pytest.mark.parametrize("ending", ["clean", "close", RESET])
def test_bytes_and_ending_reach_the_app_the_store_and_the_replay(proxied, tls, secure, size, wait, ending):
    chunks = [b"data: %d %b\n\n" % (number, b"x" * 2000) for number in range(size)]

    def answer(peer, _):
        peer.send(SSE_HEAD + b"".join(map(chunk, chunks)))
        peer.end(ending)

    _, recorder = proxied(answer, tls if secure else None)
    got = call(recorder.url, wait=wait)
    recording = ended(recorder)
    with Replayer(recording, speed="max") as replayer:
        again = call(replayer.url, wait=wait)
    expected = hashlib.sha256(b"".join(chunks)).digest()
    for body, how in ((got.body, got.ending), (body_of(recording), recording.ending), (again.body, again.ending)):
        assert (hashlib.sha256(body).digest(), how) == (expected, ending)
    assert again.headers == got.headers


def test_upstream_is_cancelled_when_the_app_leaves_during_silence(proxied):
    cancelled = threading.Event()

    def answer(peer, _):
        peer.send(SSE_HEAD + chunk(b"data: one\n\n"))
        peer.wait_for_close()
        cancelled.set()

    _, recorder = proxied(answer)
    with connect(recorder.url) as peer:
        peer.send(request_bytes("/events"))
        peer.until(b"data: one\n\n")
    assert cancelled.wait(20)
    recording = ended(recorder)
    assert (body_of(recording), recording.ending) == (b"data: one\n\n", "client")
    assert (recorder.audits[0].outcome, recorder.audits[0].broken) == ("cancelled", False)
    with Replayer(recording) as replayer:
        again = call(replayer.url, "/events", timeout=0.5)
    assert (again.body, again.ending) == (b"data: one\n\n", "hang")


def test_leaving_after_the_terminator_is_a_success_that_replays_cleanly(proxied):
    _, recorder = proxied(SSE_HEAD + chunk(body_of(sample())))
    with connect(recorder.url) as peer:
        peer.send(request_bytes())
        peer.until(b'"message_stop"}\n\n')
    recording = ended(recorder)
    assert (recording.ending, recorder.audits[0].outcome) == ("client", "complete")
    with Replayer(recording) as replayer:
        assert call(replayer.url).ending == "clean"


def test_each_arrival_is_forwarded_at_once_and_readable_while_open(proxied):
    go_on = threading.Event()

    def answer(peer, _):
        peer.send(SSE_HEAD + chunk(b"data: one\n\n") + b"20\r\ndata: half")
        go_on.wait(20)
        peer.end("close")

    _, recorder = proxied(answer)
    with connect(recorder.url) as peer, Store() as store:
        peer.send(request_bytes())
        peer.until(b"data: half")
        eventually(lambda: store.find("1") and body_of(store.load(1)) == b"data: one\n\ndata: half")
        assert store.load(1).ending == "open"
        go_on.set()
        assert ended(recorder).ending == "close"


def test_times_are_recorded_and_replayed(proxied):
    def answer(peer, _):
        peer.send(SSE_HEAD)
        for data in (b"data: a\n\n", b"data: b\n\n"):
            time.sleep(0.1)
            peer.send(chunk(data))
        peer.end("clean")

    _, recorder = proxied(answer)
    call(recorder.url)
    recording = ended(recorder)
    assert recording.times[0] >= 100 and recording.end_ms >= recording.times[1] >= 200
    with Replayer(recording) as replayer:
        started = time.perf_counter()
        got = call(replayer.url)
    assert all((at - started) * 1000 >= due for at, due in zip(got.times, recording.times, strict=True))


def test_upstream_gets_the_request_as_sent(proxied):
    origin, recorder = proxied(OK, prefix="/base/")
    with connect(recorder.url) as peer:
        peer.send(
            b"PUT /a/../b%3A%0A/?q=%2f& HTTP/1.1\r\nX-One: 1\r\nhost: localhost\r\nx-one: caf\xe9\r\n"
            b"Connection: keep-alive, X-Hop\r\nX-Hop: 1\r\nX-Ssetape-Tag: job-7\r\nContent-Encoding: gzip\r\n"
            b"Content-Length: 3\r\n\r\nabc"
        )
        peer.read()
    (request,) = origin.requests
    assert (request.line, request.body) == (b"PUT /base/a/../b%3A%0A/?q=%2f& HTTP/1.1", b"abc")
    assert request.headers == [
        ("X-One", "1"),
        ("host", f"127.0.0.1:{origin.port}"),
        ("x-one", "café"),
        ("Content-Encoding", "gzip"),
        ("Content-Length", "3"),
    ]
    assert ended(recorder).tag == "job-7"


def test_the_app_gets_the_head_as_sent(proxied):
    head = b"HTTP/1.1 299 Odd\r\nX-A: caf\xe9\r\nx-a: 2\r\nKeep-Alive: timeout=5\r\nSet-Cookie: s=1\r\n"
    _, recorder = proxied(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + head + b"content-length: 2\r\n\r\nok")
    with connect(recorder.url) as peer:
        peer.send(request_bytes())
        hints, got = peer.read_head(), peer.read()
    assert (hints.status, got.line, got.body) == (103, b"HTTP/1.1 299 Odd", b"ok")
    assert got.headers == [("X-A", "café"), ("x-a", "2"), ("Set-Cookie", "s=1"), ("content-length", "2")]


def test_connections_are_reused_and_a_closed_one_is_not(proxied):
    peers = []
    origin, recorder = proxied(lambda peer, _: (peers.append(peer), peer.send(OK)))
    assert [call(recorder.url).body for _ in range(3)] == [b"ok"] * 3
    assert origin.connections == 1
    peers[0].socket.shutdown(socket.SHUT_WR)
    eventually(lambda: peers[0].socket.fileno() == -1)
    assert call(recorder.url).body == b"ok"
    assert origin.connections == 2


@pytest.mark.parametrize("ending", ["close", RESET])
def test_a_disconnect_before_the_head_is_passed_on_and_not_retried(proxied, ending):
    origin, recorder = proxied(lambda peer, _: peer.end(ending))
    got = call(recorder.url, "/x", b"", "GET")
    assert (got.status, got.ending, ended(recorder).ending, len(origin.requests)) == (None, ending, ending, 1)
    with Replayer(ended(recorder)) as replayer:
        assert call(replayer.url, "/x", b"", "GET").ending == ending


@pytest.mark.parametrize(
    ("method", "status"), [("HEAD", "200 OK"), ("GET", "204 No Content"), ("GET", "304 Not Modified")]
)
def test_responses_with_no_body(proxied, method, status):
    origin, recorder = proxied(response(b"", status, content_length=12))

    def ask_twice(server):
        with connect(server.url) as peer:
            for _ in range(2):
                peer.send(request_bytes("/x", b"", method))
                got = peer.read(bodiless=True)
                assert (got.line, got.header("content-length")) == (f"HTTP/1.1 {status}".encode(), "12")

    ask_twice(recorder)
    with Replayer(recorder.recordings) as replayer:
        ask_twice(replayer)
    assert [each.outcome for each in recorder.audits] == ["complete"] * 2
    assert origin.connections == 1


def test_framing_passes_untouched_even_a_byte_at_a_time(proxied):
    wire = SSE_HEAD + b"9;note=1\r\ndata: a\n\n\r\n0\r\nX-Trailer: 1\r\n\r\n"
    _, recorder = proxied(lambda peer, _: [(peer.send(bytes([byte])), time.sleep(0.0005)) for byte in wire])
    with connect(recorder.url) as peer:
        for _ in range(2):
            peer.send(request_bytes("/events"))
            assert peer.until(wire[-8:]) == wire[:-8]
    assert (body_of(ended(recorder, 2)), ended(recorder, 2).ending) == (b"data: a\n\n", "clean")


def test_an_http_1_0_client_gets_no_chunks():
    with Replayer(sample(), match="any", speed="max") as replayer, connect(replayer.url) as peer:
        peer.send(b"GET / HTTP/1.0\r\n\r\n")
        got = peer.read()
    assert (got.body, got.header("transfer-encoding")) == (body_of(sample()), None)


def test_a_redirect_is_not_followed(proxied):
    origin, recorder = proxied(response(b"", "302 Found", location="/elsewhere"))
    assert call(recorder.url).header("location") == "/elsewhere"
    assert len(origin.requests) == 1


@pytest.mark.parametrize("coding", ["gzip", "br", "zstd"])
def test_compressed_streams_stay_compressed_and_are_audited(proxied, coding):
    packed = {"gzip": gzip, "br": brotli, "zstd": zstd}[coding].compress(body_of(sample()))
    head = SSE_HEAD.replace(b"\r\n\r\n", f"\r\nContent-Encoding: {coding}\r\n\r\n".encode())
    _, recorder = proxied(head + chunk(packed[:100]) + chunk(packed[100:]) + LAST_CHUNK)
    assert call(recorder.url).body == body_of(ended(recorder)) == packed
    assert recorder.audits[0].text == WEATHER_TEXT
    with Replayer(ended(recorder)) as replayer:
        assert call(replayer.url).body == packed
        assert call(replayer.url, accept_encoding="identity").body == body_of(sample())
        got = call(replayer.url, x_ssetape_fault="end@byte:700", x_ssetape_split="7")
    assert (got.body, got.header("content-encoding")) == (body_of(sample())[:700], None)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_upload_passes_intact(proxied, chunked):
    origin, recorder = proxied(OK)
    data = os.urandom(5_000_000)
    framing = {"transfer_encoding": "chunked"} if chunked else {"content_length": len(data)}
    with connect(recorder.url) as peer:
        peer.send(request_bytes("/files", b"", expect="100-continue", **framing))
        assert peer.read_head().status == 100
        peer.send(chunk(data) + LAST_CHUNK if chunked else data)
        assert peer.read().body == b"ok"
    assert origin.requests[0].body == data
    assert ended(recorder).request.size == len(data)
    with Replayer(ended(recorder)) as replayer:
        assert call(replayer.url, "/files", data).body == b"ok"


def test_an_answer_that_comes_during_the_upload_reaches_the_app(stack):
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    recorder = stack.enter_context(Recorder(f"http://127.0.0.1:{listener.getsockname()[1]}"))
    with connect(recorder.url) as app:
        app.send(request_bytes("/files", b"", content_length=9_000_000) + b"x" * 1000)
        with Peer(listener.accept()[0]) as origin:
            origin.read_head()
            origin.send(response(b"too large", "413 Content Too Large"))
            assert app.read().body == b"too large"
    assert ended(recorder).status == 413


@pytest.mark.parametrize("ending", ["close", RESET])
def test_a_body_that_runs_until_the_close(proxied, ending):
    def answer(peer, _):
        peer.send(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: a\n\n")
        peer.end(ending)

    _, recorder = proxied(answer)
    got = call(recorder.url)
    expected = (b"data: a\n\n", "clean" if ending == "close" else "reset")
    assert (got.body, got.ending) == (body_of(ended(recorder)), ended(recorder).ending) == expected
    with Replayer(ended(recorder)) as replayer:
        again = call(replayer.url)
    assert (again.body, again.ending, again.headers) == (*expected, got.headers)


def test_a_body_shorter_than_its_length(proxied):
    _, recorder = proxied(lambda peer, _: (peer.send(response(b"abc", content_length=9)), peer.end("close")))
    got = call(recorder.url)
    with Replayer(ended(recorder)) as replayer:
        again = call(replayer.url)
    assert (got.body, got.ending, got.headers) == (again.body, again.ending, again.headers)
    assert (got.body, got.ending, recorder.audits[0].outcome) == (b"abc", "close", "interrupted")


@pytest.mark.parametrize("wire", [SSE_HEAD + chunk(b"data: a\n\n") + b"nonsense\r\n", b"SSH-2.0-OpenSSH\r\n"])
def test_broken_http_ends_the_exchange_and_says_so(proxied, wire):
    _, recorder = proxied(wire)
    with connect(recorder.url) as peer:
        peer.send(request_bytes("/events"))
        assert b"".join(iter(lambda: peer.socket.recv(9999), b"")) == wire
    assert ended(recorder).ending == "close"
    assert "HTTP" in recorder.audits[0].verdict


def test_a_stream_that_cannot_be_parsed_is_forwarded_and_stored_whole(proxied):
    junk = b"data: \xff{\n\n\0\1" + os.urandom(5000)
    _, recorder = proxied(streamed(junk))
    assert call(recorder.url).body == body_of(ended(recorder)) == junk
    assert recorder.audits[0].outcome == "malformed"


def test_a_slow_reader_holds_upstream_back_and_takes_the_blame(proxied):
    sent = []

    def answer(peer, _):
        peer.send(SSE_HEAD)
        peer.socket.settimeout(0.5)
        try:
            while len(sent) < 200:
                peer.send(chunk(b"x" * (1 << 20)))
                sent.append(1)
        except TimeoutError:
            sent.append("stopped")
            peer.socket.settimeout(None)
            peer.wait_for_close()

    _, recorder = proxied(answer)
    with connect(recorder.url) as peer:
        peer.send(request_bytes("/events", x_stainless_read_timeout="0.1"))
        eventually(lambda: "stopped" in sent)
    assert len(sent) < 64
    (result,) = eventually(lambda: recorder.audits)
    assert (result.outcome, result.broken) == ("cancelled", False)
    assert "the app stopped reading" in result.verdict


def test_an_unreachable_upstream_is_a_recorded_502(stack, upstream):
    reserved = stack.enter_context(socket.socket())
    reserved.bind(("127.0.0.1", 0))
    reserved.connect(("127.0.0.1", upstream(b"").port))  # macOS ignores a call to a port that is only bound
    with Recorder(f"http://127.0.0.1:{reserved.getsockname()[1]}") as recorder:
        got = call(recorder.url)
    assert got.status == 502 and "connection refused" in got.error
    assert (recorder.recordings[0].ending, recorder.audits[0].outcome) == ("unreachable", "failed")
    with Replayer() as replayer:
        assert call(replayer.url).error == got.error


@pytest.mark.skipif(WINE, reason="Wine accepts a certificate whose issuer it cannot find")
def test_a_certificate_whose_issuer_is_nowhere_gets_no_request(proxied):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("localhost").configure_cert(context)
    origin, recorder = proxied(OK, context)
    assert (call(recorder.url).status, origin.requests) == (502, [])


def test_a_bad_certificate_is_a_502_that_says_so(proxied, tls, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    origin, recorder = proxied(OK, tls)
    got = call(recorder.url)
    assert (got.status, origin.requests) == (502, [])
    assert "certificate failed verification" in got.error


def test_a_certificate_for_another_host_gets_no_request(upstream, tls):
    origin = upstream(OK, tls)
    with Recorder(f"https://127.0.0.1:{origin.port}") as recorder:
        assert (call(recorder.url).status, origin.requests) == (502, [])


def test_a_request_cannot_choose_its_host(proxied, upstream):
    other = upstream(OK)
    origin, recorder = proxied(OK)
    authority = f"127.0.0.1:{other.port}"
    assert call(recorder.url, other.url + "/x").status == 405
    assert call(recorder.url, authority, b"", "CONNECT").status == 405
    assert call(recorder.url, host="evil.example").status == 403
    for path in (f"//{authority}/x", f"/@{authority}/x"):
        assert call(recorder.url, path, host=authority).status == 200
    assert (len(origin.requests), other.connections) == (2, 0)


def test_a_proxy_pointed_at_itself_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with pytest.raises(TapeError, match="this proxy itself"):
        Recorder(f"http://localhost:{port}", port=port).start()
    assert not (tmp_path / "recordings").exists()


def test_cors_headers_are_added_only_for_the_named_origin(proxied):
    origin, recorder = proxied(OK, cors="http://app.test")
    preflight = call(recorder.url, "/x", b"", "OPTIONS", origin="http://app.test", access_control_request_method="PUT")
    assert (preflight.status, preflight.header("access-control-allow-methods"), origin.requests) == (204, "PUT", [])
    assert call(recorder.url, origin="http://app.test").header("access-control-allow-origin") == "http://app.test"
    assert call(recorder.url, origin="http://other.test").header("access-control-allow-origin") is None


def test_request_ids_come_from_the_header_then_the_body_then_us(proxied):
    answers = iter([response(x_request_id="from-header"), streamed(*sample().chunks), OK])
    _, recorder = proxied(lambda peer, _: peer.send(next(answers)))
    for _ in range(3):
        call(recorder.url)
    ids = [each.request_id for each in recorder.recordings]
    assert ids[:2] == ["from-header", "msg_0316"] and ids[2].startswith("tape_")
