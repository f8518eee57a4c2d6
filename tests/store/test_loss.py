"""No exchange is lost without a word: a store that goes away, and a writer that dies or stalls."""

import os
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from ssetape import Recorder, TapeError
from ssetape.proxy import tee
from ssetape.store import Store, files, queries
from ssetape.system import locks
from tests.support import (
    CUT,
    LAST_CHUNK,
    SSE_HEAD,
    body_of,
    call,
    chunk,
    cli,
    connect,
    eventually,
    posix_only,
    request_bytes,
    sample,
    streamed,
)

DB = Path("recordings/tape.db")
CHUNKS = sample().chunks
moves_open_files = posix_only("Windows lets no open file be deleted or moved")


def answer(peer, request):
    """The sample. For /slow, its second half waits for the file `go-on`."""
    if b"/slow" not in request.line:
        return peer.send(streamed(*CHUNKS))
    peer.send(SSE_HEAD + b"".join(map(chunk, CHUNKS[:6])))
    eventually(Path("go-on").exists)
    peer.send(b"".join(map(chunk, CHUNKS[6:])) + LAST_CHUNK)


@pytest.fixture
def notes():
    return []


@pytest.fixture
def recorder(proxied, notes):
    return proxied(answer, log=notes.append)[1]


def writer_of(recorder):
    return psutil.Process(recorder._writer.process.pid)


def rows(path=DB):
    with Store(path) as store:
        listed = queries.listing(store, queries.Filter())
        return [(row["id"], row["path"], row["outcome"]) for row in reversed(listed)]


def begin_slow_call(stack, recorder):
    peer = stack.enter_context(connect(recorder.url))
    peer.send(request_bytes("/slow"))
    eventually(lambda: any(row[1:] == ("/slow", "streaming") for row in rows()))
    return peer


def finish(peer):
    Path("go-on").touch()
    assert peer.read().body == body_of(sample())


@moves_open_files
@pytest.mark.parametrize(
    "harm",
    [
        lambda: shutil.rmtree("recordings"),
        lambda: DB.unlink(),
        lambda: DB.rename("moved.db"),
        lambda: Path("recordings").rename("moved"),
        lambda: [path.unlink() for path in Path("recordings").glob("tape.db-*")],
    ],
    ids=["folder-deleted", "file-deleted", "file-moved", "folder-moved", "log-deleted"],
)
def test_a_run_outlives_its_stores_files(recorder, notes, stack, harm):
    call(recorder.url, "/before")
    peer = begin_slow_call(stack, recorder)
    writer_of(recorder).suspend()
    harm()
    writer_of(recorder).resume()
    call(recorder.url, "/after")
    finish(peer)
    assert [body_of(each) for each in recorder.recordings] == [body_of(sample())] * 3
    recorder.stop()
    assert rows() == [(1, "/before", "complete"), (2, "/slow", "complete"), (3, "/after", "complete")]
    assert recorder.lost == 0
    assert len(notes) == 1 and "deleted or moved" in notes[0]
    for moved in filter(os.path.exists, ("moved.db", "moved/tape.db")):
        assert rows(moved) == [(1, "/before", "complete"), (2, "/slow", "interrupted")]


@moves_open_files
def test_earlier_runs_stay_deleted_and_taken_ids_are_not_reused(proxied, notes):
    with Store(create=True) as store:
        store.add([sample()])
    _, recorder = proxied(answer, log=notes.append)
    call(recorder.url, "/mine")
    assert [each.id for each in recorder.recordings] == [2]
    writer_of(recorder).suspend()
    DB.unlink()
    with Store(create=True) as store:
        store.add([sample(CUT), sample(CUT)])
    writer_of(recorder).resume()
    recorder.stop()
    assert rows() == [(1, "/v1/messages", "interrupted"), (2, "/v1/messages", "interrupted"), (3, "/mine", "complete")]
    assert "ids that are 1 higher" in notes[0]


@moves_open_files
def test_a_follower_goes_on_with_the_store_that_is_made_again(recorder, notes):
    with Store() as store:
        follower = queries.Follower(store, queries.Filter())
        shutil.rmtree("recordings", ignore_errors=True)
        assert follower.poll() == []
        call(recorder.url, "/after")
        assert [row["path"] for row in eventually(follower.poll)] == ["/after"]


@moves_open_files
def test_a_store_that_cannot_be_made_again_loses_the_run_aloud(recorder, notes):
    call(recorder.url)
    assert len(recorder.recordings) == 1
    writer_of(recorder).suspend()
    shutil.rmtree("recordings")
    Path("recordings").write_text("a file, where the folder was")
    writer_of(recorder).resume()
    call(recorder.url)
    recorder.stop()
    assert recorder.lost == 2
    assert "cannot write" in notes[0] and notes[-1] == "2 exchanges could not be saved whole"


@moves_open_files
@pytest.mark.parametrize("recorders", [1, 2])
def test_a_store_that_is_emptied_in_place_is_made_again(proxied, notes, stack, recorders):
    running = [proxied(answer, log=notes.append)[1] for _ in range(recorders)]
    for recorder in running:
        call(recorder.url, "/before")
        assert len(recorder.recordings) == 1
    peer = begin_slow_call(stack, running[0])
    with Store() as store:
        eventually(lambda: store.load(recorders + 1).chunks)
        store.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    for recorder in running:
        writer_of(recorder).suspend()
    os.truncate(DB, 0)
    for number, recorder in enumerate(running, 1):
        writer_of(recorder).resume()
        eventually(lambda: len(notes) == number)  # noqa: B023
        call(recorder.url, "/after")
    finish(peer)
    for recorder in running:
        recorder.stop()
    assert [row[1:] for row in rows()] == [("/after", "complete")] * recorders
    assert [recorder.lost for recorder in running] == [2, 1][:recorders]
    assert all("was emptied" in note for note in notes[:recorders])


def test_a_dead_writer_is_replaced_and_costs_only_what_was_open(recorder, notes, stack):
    call(recorder.url, "/before")
    peer = begin_slow_call(stack, recorder)
    writer_of(recorder).kill()
    eventually(lambda: notes)
    call(recorder.url, "/after")
    finish(peer)
    recorder.stop()
    assert rows() == [(1, "/before", "complete"), (2, "/slow", "interrupted"), (3, "/after", "complete")]
    assert [each.run for each in recorder.recordings] == [1, 1, 1]
    assert recorder.lost == 1 and "has died, and 1 exchange with it" in notes[0]


def test_a_stalled_writer_holds_up_no_request_and_its_backlog_is_bounded(recorder, notes, monkeypatch):
    monkeypatch.setattr(tee, "_STALL_S", 0.05)
    monkeypatch.setattr(tee, "_CONGESTED_BYTES", 1 << 20)
    monkeypatch.setattr(tee, "_BACKLOG_BYTES", 3 << 20)
    writer_of(recorder).suspend()
    try:
        call(recorder.url, "/kept", b"x" * (4 << 20))
        eventually(lambda: any("busy or stalled" in note for note in notes))
        assert call(recorder.url, "/dropped").body == body_of(sample())
        eventually(lambda: recorder.lost)
    finally:
        writer_of(recorder).resume()
    assert [(each.request.path, each.ending) for each in recorder.recordings] == [("/kept", "clean")]
    call(recorder.url, "/later")
    recorder.stop()
    assert ([path for _, path, _ in rows()], recorder.lost) == (["/kept", "/later"], 1)
    assert any("being cut or dropped" in note for note in notes)


def test_a_writer_that_never_answers_does_not_hang_the_end(recorder, notes, monkeypatch):
    monkeypatch.setattr(tee, "PATIENCE_S", 0.2)
    writer_of(recorder).suspend()
    call(recorder.url)
    recorder.stop()
    assert (recorder.lost, notes[-1]) == (1, "1 exchange could not be saved whole")


def test_kept_prompts_count_in_the_backlog_of_a_locked_store(proxied, notes, monkeypatch):
    monkeypatch.setattr(tee, "_BACKLOG_BYTES", 1 << 20)
    _, recorder = proxied(answer, log=notes.append, keep_prompts=True)
    with Store() as other, other.transaction():
        call(recorder.url, "/kept", {"prompt": "a long one " * 200_000})
        eventually(lambda: notes)
        call(recorder.url, "/dropped")
        eventually(lambda: recorder.lost)
    recorder.stop()
    assert ([path for _, path, _ in rows()], recorder.lost) == (["/kept"], 1)


def test_a_run_that_lost_an_exchange_fails_and_says_so(upstream):
    app = """if True:
        import os, sqlite3, urllib.request
        sqlite3.connect("recordings/tape.db").executescript(
            "create trigger refuse before insert on recordings begin select raise(abort, 'no'); end"
        )
        urllib.request.urlopen(os.environ["SSETAPE_URL"] + "/v1/messages").read()
    """
    result = cli("record", "--upstream", upstream(answer).url, "--", sys.executable, "-c", app, status=3)
    assert "1 lost" in result.err.splitlines()[-1]
    assert "made no call" not in result.err


def test_a_lock_that_is_never_freed_ends_the_start_with_its_name(monkeypatch):
    monkeypatch.setattr(locks, "WAIT_S", 0.05)
    DB.parent.mkdir()
    with locks.locked(files.beside(DB, "upgrade.lock")), pytest.raises(TapeError, match=r"holds the lock .*upgrade"):
        Store(create=True)


@posix_only("Windows cannot lock a folder")
def test_a_lock_on_the_stores_folder_holds_up_nothing(stack):
    import fcntl

    DB.parent.mkdir()
    folder = os.open(DB.parent, os.O_RDONLY)
    stack.callback(os.close, folder)
    fcntl.flock(folder, fcntl.LOCK_EX)
    with Recorder("http://127.0.0.1:9"):
        assert rows() == []
