"""While a large recording is planned, other responses go on, and no request is forgotten."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from ssetape import Replayer
from ssetape.replay.library import LARGE_BYTES, Library
from ssetape.shaping.planner import Planner
from tests.support import call, connect, eventually, request_bytes, stream

SMALL = stream(b"data: one\n\n", b"data: two\n\n", path="/small", times=[0, 300])
LARGE = stream(b"data: %b\n\n" % (b"x" * LARGE_BYTES), path="/large")


class Planning:
    """That of the large recording, which lasts until the test lets it end."""

    def __init__(self):
        self.begun, self.may_end = threading.Event(), threading.Event()


@pytest.fixture
def planning(monkeypatch):
    planning, before_headers = Planning(), Planner.before_headers

    def slowly(planner, options):
        if planner.recording.request.path == "/large":
            planning.begun.set()
            planning.may_end.wait(60)
        return before_headers(planner, options)

    monkeypatch.setattr(Planner, "before_headers", slowly)
    return planning


def test_a_response_that_is_being_played_does_not_wait(planning):
    with Replayer([SMALL, LARGE]) as replayer, connect(replayer.url) as small, connect(replayer.url) as large:
        small.send(request_bytes("/small", b""))
        small.until(b"one")
        large.send(request_bytes("/large", b""))
        try:
            assert planning.begun.wait(20)
            small.until(b"two")
        finally:
            planning.may_end.set()
        assert large.read().body == LARGE.chunks[0]


def test_a_client_that_leaves_meanwhile_still_counts_and_keeps_its_place(planning):
    with Replayer([SMALL, LARGE], speed="max", fault="stall=10s@headers") as replayer:
        with connect(replayer.url) as leaving:
            leaving.send(request_bytes("/large", b""))
            assert planning.begun.wait(20)
        assert call(replayer.url, "/_ssetape/nothing").status >= 400  # the loop has turned, and seen it leave
        planning.may_end.set()
        assert call(replayer.url, "/absent").status == 404
        first, second = replayer.requests
        assert (first.path, first.at, second.path) == ("/large", 2, "/absent")
        eventually(lambda: first.delivery.left_ms is not None)


def test_the_next_replayer_of_a_library_waits_for_the_planning_of_the_last(planning):
    library = Library([SMALL, LARGE])
    with Replayer(library=library) as first, connect(first.url) as client, ThreadPoolExecutor(1) as pool:
        client.send(request_bytes("/large", b""))
        try:
            assert planning.begun.wait(20)
            second = pool.submit(Replayer, library=library, fault="end@middle")
            assert not wait([second], timeout=0.1).done
        finally:
            planning.may_end.set()
        assert second.result().fault == "end@middle"
