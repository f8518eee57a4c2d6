"""The commands, where systems differ: paths, code pages, pipes and other languages' programs."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.shells import words_of
from tests.support import (
    CUT,
    SSETAPE,
    WEATHER,
    WEATHER_TEXT,
    body_of,
    call,
    cli,
    cli_json,
    eventually,
    program,
    sample,
    serving,
    streamed,
    windows_only,
)

FOLDER = Path("my tapes (东京) #1")
FETCH = "fetch('https://api.anthropic.com/v1/messages', {method: 'POST', body: '{}'}).then(answer => answer.text())"


def test_a_store_with_an_awkward_name_can_be_filled_moved_and_pinned():
    FOLDER.mkdir()
    source = Path(shutil.copy(CUT, FOLDER / "cut é.jsonl")).resolve()
    cli("import", source, "--db", FOLDER / "新" / "磁带.db")
    assert (FOLDER / "新" / ".gitignore").read_text("utf-8") == "/磁带.db*\n"
    moved = (FOLDER / "新" / "磁带.db").rename(FOLDER / "moved 100%.db").resolve()
    advice = re.search("`(.*)`", cli("pin", "last", FOLDER, "--db", moved).err)[1]
    ran = subprocess.run([sys.executable, "-m", *words_of(advice)], capture_output=True)
    assert b"1 passed" in ran.stdout, ran.stdout


def test_output_is_utf8_unless_the_user_names_a_code_page(monkeypatch):
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    assert WEATHER_TEXT in cli("show", WEATHER).out
    assert "\\u4e1c\\u4eac" in cli("show", WEATHER, env=os.environ | {"PYTHONIOENCODING": "cp1252"}).out


def test_a_reader_that_leaves_early_is_no_error():
    with subprocess.Popen([*SSETAPE, "show", WEATHER], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_the_words_of_a_command_reach_it_as_they_were():
    Path("a.js").touch()
    words = ["*.js", "~", "$PATH", "%PATH%", "100%%", 'say "东京"', "a\\"]
    echo = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]
    assert json.loads(cli("record", "--", *echo, *words).out) == words


@windows_only("elsewhere the shell expands wildcards")
def test_a_wildcard_names_sources():
    for path in (WEATHER, CUT):
        shutil.copy(path, ".")
    cli("import", "*.jsonl")
    assert len(cli_json("list")) == 2


def test_npm_is_recorded_by_interception_and_then_replayed(internet, monkeypatch):
    internet.answer = streamed(*sample().chunks)
    monkeypatch.setenv("npm_config_update_notifier", "false")
    monkeypatch.setenv("npm_config_cache", str(Path("npm-cache").resolve()))
    Path("app.js").write_text(f"{FETCH}.then(text => process.stdout.write(text))")
    Path("package.json").write_text(json.dumps({"scripts": {"start": "node app.js"}}))
    program("npm")
    for command in ("record", "replay"):
        assert cli(command, "--", "npm", "start").stdout.endswith(body_of(sample()))
    assert internet.hosts == ["api.anthropic.com"]


def test_a_recorder_serves_the_viewer_and_takes_it_along_when_it_ends():
    with serving("record", "--view") as recorder:
        url = eventually(lambda: re.search(r"viewer at (\S+)", recorder.read_log()))[1]
        assert call(url, "/", b"", "GET").status == 200
    assert recorder.returncode == 0
    with pytest.raises(ConnectionError):
        call(url, "/", b"", "GET")
