"""The audit of a very long stream saves memory, and says the same."""

import gzip
import tracemalloc

import pytest

from ssetape import formats
from ssetape.audit import lean, reading
from ssetape.audit.judge import audit, judge
from ssetape.audit.stream import Stream
from ssetape.core.body import as_sent
from ssetape.store import readback
from tests.streams import chat
from tests.support import CHAT, CUT, OVERLOADED, WEATHER, corpus_file, corpus_rows, events, sample, stream


@pytest.fixture(autouse=True)
def _all_is_long(monkeypatch):
    monkeypatch.setattr(reading, "LEAN_BYTES", 0)
    monkeypatch.setattr(reading, "_SLICE_BYTES", 1 << 14)
    monkeypatch.setattr(reading, "_TELLING_BYTES", 1 << 16)
    monkeypatch.setattr(lean, "_HEAD_BYTES", 1000)
    monkeypatch.setattr(readback, "LONG_BYTES", 1000)


def read_back(recording):
    times = recording.times or [0] * len(recording.chunks)
    arrivals = recording.chunks, times
    return readback.for_audit(recording, lambda: (([c], [at]) for c, at in zip(*arrivals, strict=True)), recording.size)


def assert_same_audit(recording):
    assert audit(read_back(recording)) == judge(Stream(recording))


@pytest.mark.parametrize("path", [WEATHER, OVERLOADED, CUT, CHAT], ids=lambda path: path.stem)
@pytest.mark.parametrize("slower", [1, 200])
def test_each_sample_has_the_same_audit(path, slower):
    recording = sample(path)
    recording.times = [at * slower for at in recording.times]
    recording.end_ms *= slower
    assert_same_audit(recording)


@pytest.mark.parametrize("row", corpus_rows("streams") + corpus_rows("cases"))
def test_each_real_stream_has_the_same_audit(row):
    for recording in formats.read(corpus_file(row["file"])):
        assert_same_audit(recording)


def test_a_download_has_the_same_audit_without_being_held():
    download = stream(*[b"\xff" * 600] * 50, headers=[("content-type", "audio/mpeg")], truncated="it is too large")
    assert len(as_sent(read_back(download)).data) == 1000
    assert_same_audit(download)


@pytest.mark.parametrize("harm", [bytes, lambda data: data[:-30], lambda data: data[:-200] + b"x" * 200])
def test_a_compressed_stream_has_the_same_audit(harm):
    data = harm(gzip.compress(b"".join(sample(CHAT).chunks), compresslevel=0))
    headers = [("content-type", "text/event-stream"), ("content-encoding", "gzip")]
    assert_same_audit(stream(*(data[at : at + 99] for at in range(0, len(data), 99)), headers=headers))


def test_a_long_stream_is_audited_in_less_than_its_size():
    event = events({"id": "chatcmpl-" + "0" * 24, "system_fingerprint": "f" * 80} | chat(content="word "))
    recording = stream(*[event] * 20_000, events(chat("stop"), b"[DONE]"), times=[n / 7 for n in range(20_001)])
    audit(sample(CHAT))  # for the imports
    tracemalloc.start()
    try:
        result = audit(read_back(recording))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (result.outcome, result.event_count) == ("complete", 20_002)
    assert peak < 0.7 * recording.size
