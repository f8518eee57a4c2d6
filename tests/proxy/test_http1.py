"""Heads and endings of HTTP/1 that real clients accept, or that only look whole."""

import socket
import time
from datetime import datetime
from http.client import HTTPConnection

import pytest

from ssetape import Replayer
from ssetape.proxy.outbound import Outbound
from tests.support import LAST_CHUNK, body_of, call, chunk, eventually, response

EVENT = b"data: a\n\n"
START = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"


def recorded(recorder, number=1):
    return eventually(lambda: recorder.recordings[number - 1 :])[0]


def answering(wire, ending=None):
    def answer(peer, _):
        peer.send(wire)
        if ending:
            peer.end(ending)

    return answer


@pytest.mark.parametrize("ending", ["clean", "close"])
@pytest.mark.parametrize(
    "framing",
    [
        b"Transfer-Encoding: chunked ",
        b"Transfer-Encoding:\tChunked\t",
        b"Transfer-Encoding: identity\r\nTransfer-Encoding: chunked",
        b"Transfer-Encoding:\r\n chunked",
        b"Transfer-Encoding: chunked,",
        b"Content-Length: 9\r\nTransfer-Encoding: chunked",
    ],
)
def test_every_spelling_of_chunked_needs_its_last_chunk(proxied, framing, ending):
    _, recorder = proxied(answering(START + framing + b"\r\n\r\n" + chunk(EVENT), ending))
    got, recording = call(recorder.url), recorded(recorder)
    with Replayer(recording) as replayer:
        again = call(replayer.url)
    assert (body_of(recording), recording.ending, recording.until_close) == (EVENT, ending, False)
    assert (got.body, got.ending) == (again.body, again.ending) == (EVENT, ending)


@pytest.mark.parametrize(
    "head",
    [
        b"HTTP/1.1 200 OK\nX-A: 1\nContent-Length: 2\n\n",
        b"HTTP/1.1 200 OK\r\nX-A: 1\nContent-Length: 2\r\n\n",
        b"HTTP/1.1 100 Continue\n\nHTTP/1.1 200\nX-A:1\nContent-Length: 2 \n\r\n",
        b"\r\nHTTP/1.1 200 OK\r\nX-A: 1\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\n",
    ],
)
@pytest.mark.parametrize("size", [1, 999])
def test_a_loosely_written_head_is_read_at_any_chunking(proxied, head, size):
    def answer(peer, _):
        wire = head + b"ok"
        for start in range(0, len(wire), size):
            peer.send(wire[start : start + size])
            time.sleep(0.0005)

    _, recorder = proxied(answer)
    connection = HTTPConnection(recorder.url.removeprefix("http://"))
    connection.request("GET", "/")
    got = connection.getresponse()
    assert (got.status, got.getheader("x-a"), got.read()) == (200, "1", b"ok")
    connection.close()
    recording = recorded(recorder)
    assert (recording.status, body_of(recording), recording.ending) == (200, b"ok", "clean")


def test_a_blank_line_in_the_body_is_not_the_end_of_a_head(proxied):
    head = b"HTTP/1.1 200 OK\nContent-Type: text/event-stream\nTransfer-Encoding: chunked\n\n"
    _, recorder = proxied(head + chunk(EVENT) + LAST_CHUNK)
    assert call(recorder.url).body == body_of(recorded(recorder)) == EVENT


def test_two_lengths_that_differ_are_no_answer(proxied):
    _, recorder = proxied(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\nok")
    call(recorder.url, timeout=5)
    assert recorded(recorder).ending == "close"
    assert "Content-Length is not one number" in recorder.audits[0].verdict


@pytest.mark.parametrize(("notify", "ending"), [(True, "clean"), (False, "close")])
def test_a_tls_body_that_runs_until_the_close_needs_a_close_notify(proxied, tls, notify, ending):
    def answer(peer, _):
        peer.send(START + b"\r\n" + EVENT)
        if notify:
            peer.socket.unwrap()
        peer.socket.shutdown(socket.SHUT_WR)

    _, recorder = proxied(answer, tls)
    assert call(recorder.url, "/events").body == EVENT
    assert recorded(recorder).ending == ending
    assert ("no TLS close_notify" in recorder.audits[0].verdict) is not notify


def test_each_step_of_the_wait_is_timed_and_a_reused_connection_has_fewer(proxied, tls):
    def answer(peer, _):
        time.sleep(0.05)
        peer.send(response(b"ok"))

    origin, recorder = proxied(answer, tls)
    call(recorder.url)
    call(recorder.url)
    first, second = recorded(recorder), recorded(recorder, 2)
    steps = [getattr(first.connection, f"{name}_ms") for name in ("dns", "connect", "tls", "upload", "wait")]
    assert (first.protocol, first.connection.reused) == ("HTTP/1.1", False)
    assert min(steps) > 0 and sum(steps) <= first.headers_ms + 0.01
    assert first.connection.upload_ms + first.connection.wait_ms >= 50
    assert second.connection.reused is (origin.connections == 1)
    assert (second.connection.tls_ms is None) is second.connection.reused


def test_loading_our_roots_does_not_count_as_upstreams_wait(proxied, tls, monkeypatch):
    loaded, load = [], Outbound.tls_context

    def slowly(outbound):
        time.sleep(0.1)
        loaded.append(time.time())
        return load(outbound)

    monkeypatch.setattr(Outbound, "tls_context", slowly)
    _, recorder = proxied(response(b"ok"), tls)
    call(recorder.url)
    assert datetime.fromisoformat(recorded(recorder).started_at).timestamp() > loaded[0] - 0.02
