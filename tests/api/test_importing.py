"""A file of many recordings is read by workers, and goes in just as a small one does."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from ssetape import formats
from ssetape.api.importing import LARGE_BYTES, MANY
from ssetape.core.recording import Run
from ssetape.store import Store
from tests.streams import chat
from tests.support import CUT, WEATHER, cli, events, sample, stream

KEY = "sk-ant-api03-" + "aB3dE6gH9" * 10


def many(suffix):
    leaky = sample(CUT)
    leaky.request.headers.append(("x-api-key", KEY))
    # Pickle gives up on this sooner than the audit does.
    call = {"index": 0, "id": "c", "function": {"name": "f", "arguments": "[" * 600 + "]" * 600}}
    deep = stream(events(chat(tool_calls=[call]), chat("tool_calls"), b"[DONE]"))
    recordings = [replace(each, request_id=f"r{n}") for n in range(MANY // 2) for each in (sample(WEATHER), leaky)]
    path = Path(f"many{suffix}")
    path.write_bytes(formats.writer(path)([*recordings, deep]) + b" " * LARGE_BYTES)
    return path


def contents(db):
    with Store(db) as store:
        return list(store.connection.iterdump())


@pytest.mark.parametrize("suffix", [".har", ".jsonl"])
def test_workers_store_what_one_process_would(suffix):
    path = many(suffix)
    assert f"added {MANY + 1} recordings" in cli("import", path, "--db", "a.db").err
    with Store("b.db", create=True) as store:
        store.add(formats.read(path, keep_prompts=False), Run(file=path.name))
    stored = [[row for row in contents(db) if "_sqlite_migrations" not in row] for db in ("a.db", "b.db")]
    assert stored[0] == stored[1]
    assert KEY.encode() not in Path("a.db").read_bytes()


def test_a_late_fault_is_named_and_nothing_is_added():
    path = many(".har")
    archive = json.loads(path.read_bytes())
    del archive["log"]["entries"][MANY - 1]["request"]
    path.write_text(json.dumps(archive) + " " * LARGE_BYTES)
    assert f"many.har: entry {MANY}: " in cli("import", path, WEATHER, status=2).err
    with Store() as store:
        assert store.ids() == [1]
