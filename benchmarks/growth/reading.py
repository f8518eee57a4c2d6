"""The commands and the viewer's pages."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.request import urlopen

from msgspec.structs import replace

from benchmarks.common import chat_recording
from benchmarks.growth.inputs import Work, agent_run, answered, body, both_sides, command, question, save
from ssetape.audit.judge import audit
from ssetape.audit.stream import Stream
from ssetape.core.recording import Recording
from ssetape.store import Store
from ssetape.viewer import Viewer
from tests.samples import STREAMS


def _pages(*paths: str) -> Iterator[Work]:
    with Viewer() as viewer:
        for path in paths:
            yield f"the viewer's {path}", lambda url=f"{viewer.url}/api/{path}": urlopen(url).read()


def long_stream(count: int) -> Iterator[Work]:
    model, served = both_sides(count)
    again = replace(model, chunks=[chunk.replace(b"9f8e", b"0000") for chunk in model.chunks[:-9]], request_id="again")
    again.times = model.times[:-9]
    with Store(create=True) as store:
        store.add([model, again, served])
    for suffix in ("jsonl", "har", "sse", "yaml"):
        save(f"one.{suffix}", [model])
        yield command(f"show one.{suffix}")
    Path("curl.txt").write_bytes(b"HTTP/2 200\r\ncontent-type: text/event-stream\r\n\r\n" + b"".join(model.chunks))
    yield command("show curl.txt")
    for option in ("", " --events", " --chunks", " --events --json"):
        yield command(f"show 1{option}")
    for suffix in ("jsonl", "har", "sse"):
        yield command(f"export 1 -o out.{suffix}")
    yield from map(command, ("diff 1 2", "diff 1 3", "diff 3 --pieces", "pin 1 pinned", "sweep 1 --list"))
    yield command("sql 'SELECT max(gap_ms), max(data) FROM events WHERE recording_id = 1'")
    yield command("sql 'SELECT max(data) FROM chunks WHERE recording_id = 1'")
    of_one = ("", "/events?after=9000", "/moment?us=9000000000", "/cut?fault=end@middle", "/fixture", "/other-side")
    yield from _pages(*(f"recordings/1{page}" for page in of_one), "compare?a=1&b=2", "compare?a=1&b=3")


def _lengthened(recording: Recording, count: int) -> Recording:
    """With its first event of text that many times."""
    stream = Stream(recording)
    places = [index for index, kind in enumerate(stream.reader.kinds) if index and kind == "text"]
    index = (places or [len(stream.events) // 2])[0]
    start, end, data = stream.events[index - 1].end, stream.events[index].end, stream.body.data
    return replace(recording, chunks=[data[:start], *[data[start:end]] * count, data[end:]], times=None)


def dialects(count: int) -> Iterator[Work]:
    for label, recording in STREAMS.items():
        yield f"the audit of {label}", partial(audit, _lengthened(recording, count))


def _make_audits_stale() -> None:
    with closing(sqlite3.connect("recordings/tape.db")) as connection, connection:
        connection.execute("UPDATE recordings SET audit_version = 1")


def many_recordings(count: int) -> Iterator[Work]:
    recordings = [
        answered(number, body(question(number)), chat_recording(200, seed=number).chunks) for number in range(count)
    ]
    for recording in recordings:
        recording.end_ms = recording.times[-1]
    for recording in recordings[25::50]:
        del recording.chunks[-9:], recording.times[-9:]
    for suffix in ("yaml", "jsonl", "har"):
        save(f"many.{suffix}", recordings)
        yield command(f"import many.{suffix} --db {suffix}.db")
    yield command("import har.db")
    yield "import many.har, which is there already", command("import many.har")[1]
    yield from map(command, ("show many.har", "show many.jsonl --outline", "show run:1", "show run:1 --at 99"))
    yield from map(command, ("export run:1 -o out.jsonl", "export run:1 -o out.har", "export run:1 --at 9 -o out.har"))
    yield from map(command, ("export run:1 --broken -o out.har", "pin run:1 pinned", "pin run:1 one --at 9"))
    yield from map(command, ("list --limit 0", "list --search absent", "stats", "runs", "sweep run:1 --list"))
    yield command("sql 'SELECT type, count(*) FROM events GROUP BY type'")
    yield from _pages("recordings", "stats", "runs", "runs/1", "runs/1?skip=100")
    _make_audits_stale()
    yield "list, when every audit is stale", command("list")[1]
    yield command("prune --keep 10 --yes")


def long_conversation(turns: int) -> Iterator[Work]:
    """The input is about 80 times as large at ten times the turns."""
    save("agent.jsonl", agent_run(turns))
    yield from map(command, ("import agent.jsonl", "show run:1", "show last", "list", "diff 49 50"))
    yield from map(command, ("pin run:1 pinned", "sweep run:1 --list"))
    yield from _pages("runs/1", "recordings/50")
