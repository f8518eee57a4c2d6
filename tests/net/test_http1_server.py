"""How requests over HTTP/1 are read: at any chunking, in any order, and when they are no HTTP at all."""

import socket
import subprocess
import sys
import time

import pytest

from ssetape import Replayer
from ssetape.net.http1 import MAX_HEAD_BYTES
from tests.support import LAST_CHUNK, WEATHER, call, chunk, connect, eventually, request_bytes, response

KEY = "sk-test-0123456789abcdefghijklmn"
H2C = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2_settings": "AAMAAABk"}


def echo(peer, request):
    peer.send(response(request.body))


def chunked(*pieces, end=LAST_CHUNK, **headers):
    return request_bytes(body=b"", transfer_encoding="chunked", **headers) + b"".join(map(chunk, pieces)) + end


def send_in_pieces(peer, wire, size):
    peer.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for start in range(0, len(wire), size):
        peer.send(wire[start : start + size])
        time.sleep(0.0005)


@pytest.mark.parametrize("size", [1, 7, 9999])
def test_requests_in_a_row_are_answered_in_order_at_any_chunking(proxied, size):
    origin, recorder = proxied(echo)
    wires = [
        request_bytes(body=b"one", x_empty="", x_padded="  a b \t"),
        chunked(b"t", b"wo", end=b"0\r\nx-trailer: 1\r\n\r\n"),
        request_bytes(body=b"three", **H2C),
        chunked(b"fo", b"ur", **H2C),
        request_bytes(body=b"", method="GET", **H2C),
    ]
    with connect(recorder.url) as peer:
        send_in_pieces(peer, b"".join(wires), size)
        assert [peer.read().body for _ in wires] == [b"one", b"two", b"three", b"four", b""]
    assert origin.requests[0].headers[-2:] == [("x-empty", ""), ("x-padded", "a b")]
    assert not any(request.header("x-trailer") or request.header("upgrade") for request in origin.requests)


def test_a_flood_of_pipelined_requests_is_answered_whole():
    with Replayer(WEATHER, speed="max", match="any") as replayer, connect(replayer.url) as peer:
        peer.send(request_bytes() * 100)
        assert [peer.read().status for _ in range(100)] == [200] * 100


def test_a_header_that_comes_twice_is_passed_on(proxied):
    origin, recorder = proxied(echo)
    with connect(recorder.url) as peer:
        peer.send(b"GET / HTTP/1.1\r\nHost: localhost\r\nUser-Agent: a\r\nUser-Agent: b\r\n\r\n")
        assert peer.read().status == 200
    assert origin.requests[0].headers[1:] == [("User-Agent", "a"), ("User-Agent", "b")]


@pytest.mark.parametrize(
    "wire",
    [
        f"Bearer {KEY}\r\n\r\n".encode(),
        f"POST / HTTP/1.1\r\nAuthorization Bearer {KEY}\r\n\r\n".encode(),
        request_bytes(authorization=f"Bearer {KEY}\0"),
        request_bytes(transfer_encoding="chunked"),
        request_bytes(body=b"", transfer_encoding="gzip"),
        request_bytes(content_length="2, 3"),
        chunked(b"a", end=f"{KEY}\r\n".encode()),
    ],
    ids=range(7),
)
def test_bad_http_gets_a_400_after_the_requests_before_it_and_is_not_quoted(proxied, caplog, wire):
    origin, recorder = proxied(echo)
    with connect(recorder.url) as peer:
        peer.send(request_bytes(body=b"sound") + wire)
        first, second, third = peer.read(), peer.read(), peer.read()
    assert (first.body, second.status, third.status) == (b"sound", 400, None)
    assert "not valid HTTP/1" in second.error and "refused bad HTTP" in caplog.text
    assert KEY not in second.error + caplog.text
    assert len(origin.requests) == 1


def test_a_long_head_is_served_and_an_endless_one_is_refused(proxied, caplog):
    origin, recorder = proxied(echo)
    assert call(recorder.url, x_long="a" * 200_000).status == 200
    with connect(recorder.url) as peer:
        peer.send(b"GET / HTTP/1.1\r\nx-long: " + b"a" * MAX_HEAD_BYTES)
        eventually(lambda: "the head is over 1 MiB" in caplog.text)
    assert len(origin.requests) == 1


def test_a_body_that_breaks_while_it_is_relayed_ends_both_connections(proxied):
    origin, recorder = proxied(echo)
    with connect(recorder.url) as peer:
        peer.send(chunked(b"a", end=b""))
        eventually(lambda: origin.connections)
        peer.send(b"no size\r\n")
        assert peer.read().status is None
    assert eventually(lambda: recorder.recordings)[0].ending == "client"
    assert not origin.requests


def test_the_body_of_a_refused_request_is_skipped(proxied):
    _, recorder = proxied(echo)
    with connect(recorder.url) as peer:
        peer.send(request_bytes(body=b"x" * (3 << 20), host="elsewhere.test") + request_bytes(body=b"next"))
        assert (peer.read().status, peer.read().body) == (403, b"next")


def test_a_refused_request_whose_body_was_never_asked_for_ends_its_connection(proxied):
    _, recorder = proxied(echo)
    with connect(recorder.url, timeout=5) as peer:
        peer.send(request_bytes(body=b"", content_length=5, expect="100-continue", host="elsewhere.test"))
        assert (peer.read().status, peer.read().ending) == (403, "close")


def test_a_connection_whose_upgrade_is_declined_goes_on(proxied):
    _, recorder = proxied(echo)
    with connect(recorder.url) as peer:
        peer.send(request_bytes(body=b"", method="GET", connection="Upgrade", upgrade="websocket") + request_bytes())
        assert [peer.read().body, peer.read().body] == [b"", b"{}"]


def test_what_comes_right_behind_a_connect_goes_through_the_tunnel(proxied, upstream):
    _, recorder = proxied(echo, https=True)
    other = upstream(echo)
    with connect(recorder.url) as peer:
        peer.send(request_bytes(f"127.0.0.1:{other.port}", b"", "CONNECT") + request_bytes(body=b"early"))
        assert (peer.read(bodiless=True).status, peer.read().body) == (200, b"early")


def test_a_fault_of_our_own_is_a_500_that_says_so(caplog):
    with Replayer(WEATHER, on_request=lambda received: 1 / 0) as replayer:
        answer = call(replayer.url)
    assert answer.status == 500 and "a fault in ssetape" in answer.error
    assert "ZeroDivisionError" in caplog.text


def test_serving_does_not_import_aiohttp():
    program = (
        "import sys, ssetape\nwith ssetape.Replayer(sys.argv[1]) as replayer: replayer.env\nprint(sorted(sys.modules))"
    )
    modules = subprocess.run([sys.executable, "-c", program, WEATHER], capture_output=True, text=True, check=True)
    assert "httptools" in modules.stdout and "aiohttp" not in modules.stdout
