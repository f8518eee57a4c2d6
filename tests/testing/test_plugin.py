import re
import shutil
import textwrap
from pathlib import Path

import pytest

from ssetape import formats
from tests.shells import words_of
from tests.support import CUT, OVERLOADED, WEATHER, call, cli, sample, serving, streamed, write_guide

PRELUDE = "import pytest, ssetape\n"


@pytest.fixture
def run(pytester):
    shutil.copy(WEATHER, pytester.path / "weather.jsonl")
    pytester.makeini("[pytest]\nasyncio_default_fixture_loop_scope = function")

    def run(code, *args):
        pytester.makepyfile(test_it=PRELUDE + textwrap.dedent(code))
        return pytester.runpytest_subprocess(*args)

    return run


def test_the_guides_tests_pass_under_xdist(run, pytester):
    write_guide(pytester.path)
    outcomes = run("", "test_weather.py", "-n", "2").parseoutcomes()
    assert outcomes.keys() == {"passed"} and outcomes["passed"] > 80


def test_the_sweep_fails_naive_clients_and_passes_the_careful_one(run, pytester):
    write_guide(pytester.path)
    result = run(
        """
        import anthropic, openai, careful_chat, naive_anthropic, naive_chat

        def check(tape, ask):
            if tape.whole:
                assert ask()[0] == tape.text
            else:
                with pytest.raises(Exception):
                    ask()

        @pytest.mark.tape("weather.jsonl", sweep=True, endings="end")
        def test_naive_anthropic(tape):
            check(tape, lambda: naive_anthropic.ask(anthropic.Anthropic()))

        @pytest.mark.tape("recordings/chat-reasoning.jsonl", sweep=True, endings="end")
        def test_naive_chat(tape):
            check(tape, lambda: naive_chat.ask(openai.OpenAI()))

        @pytest.mark.tape("recordings/chat-reasoning.jsonl", sweep=True)
        def test_careful_chat(tape):
            check(tape, lambda: careful_chat.ask(openai.OpenAI()))
        """,
        "test_it.py",
        "-rfE",
        "--tb=no",
    )
    failed = re.findall(r"(?:FAILED|ERROR) test_it.py::(\w+)\[(.*?)\]", result.stdout.str())
    assert {name for name, _ in failed} == {"test_naive_anthropic", "test_naive_chat"}
    assert ("test_naive_anthropic", "--fault end@event:11") in failed
    assert all(case.startswith("--fault end@") for _, case in failed)


def test_tests_that_prove_nothing_fail(run):
    result = run(
        """
        @pytest.mark.tape("weather.jsonl")
        def test_miss(tape):
            with pytest.raises(AssertionError):
                assert ssetape.fetch(tape.url + "/v1/messages").whole

        @pytest.mark.tape("weather.jsonl")
        def test_never_played():
            pass

        @pytest.mark.tape("weather.jsonl", fault="end@event:99")
        def test_no_such_point(tape):
            pass

        @pytest.mark.tape("missing.jsonl", sweep=True)
        def test_no_such_file(tape):
            pass
        """
    )
    assert result.parseoutcomes() == {"passed": 2, "errors": 4}
    for words in ("The nearest is req_0316", "was never played", "it has 15 events", "--tape-record"):
        assert words in result.stdout.str()


def test_a_failure_shows_what_was_served_and_a_line_that_repeats_it(run):
    result = run(
        """
        @pytest.mark.asyncio
        @pytest.mark.tape("weather.jsonl", match="order", fault="end@mid-tool", split=3)
        async def test_async(tape):
            assert ssetape.fetch(tape.url + "/v1/messages").whole
        """
    )
    assert "the client got: interrupted" in result.stdout.str()
    (line,) = re.findall(r"^repeat: ssetape (.*)", result.stdout.str(), re.MULTILINE)
    with serving(*words_of(line)) as replayer:
        got = call(replayer.url)
    assert got.body == b"".join(sample().chunks[:10]) and len(got.chunks[0]) == 3


def test_tape_record_records_what_is_missing_and_then_stays_offline(run, upstream, monkeypatch):
    origin = upstream(streamed(*sample().chunks))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", origin.url)
    code = """
        @pytest.mark.tape("tapes/new.jsonl")
        def test_new(tape):
            assert ssetape.fetch(tape.url + "/v1/messages").text == tape.text

        @pytest.mark.tape("tapes/new.jsonl")
        def test_another_request(tape):
            assert ssetape.fetch(tape.url + "/v1/messages", body=b"[2]").text == tape.text

        @pytest.mark.tape("tapes/cut.jsonl", fault="end@mid-tool")
        def test_with_a_fault(tape):
            assert not ssetape.fetch(tape.url + "/v1/messages").whole
        """
    for args in (["--tape-record"], ["--tape-record"], []):
        assert run(code, *args).parseoutcomes() == {"passed": 3}
    assert len(origin.requests) == 3 and not Path("recordings").exists()
    assert sample(Path("tapes/cut.jsonl")).chunks == sample().chunks


def test_an_unused_plugin_imports_nothing_heavy(run):
    code = """
        import sys

        def test_light():
            assert not {"aiohttp", "msgspec", "uvloop", "ssetape.audit.judge"} & sys.modules.keys()
        """
    assert run(code).parseoutcomes() == {"passed": 1}


def test_pytest_rewrites_the_tests_asserts_and_not_ours(run):
    code = """
        import pytest, ssetape.api.replayer

        def test_compiled_once():
            assert "@pytest_ar" in globals()
            assert "@pytest_ar" not in vars(ssetape.api.replayer)
        """
    assert run(code).parseoutcomes() == {"passed": 1}


def test_pinned_tests_run_as_written_and_nothing_is_overwritten(run, pytester):
    evil = sample(OVERLOADED)
    evil.request_id, evil.request.path = '../"""\nimport nope', "/v1/messages?a='\"\\"
    evil.chunks[-1] = b'event: error\ndata: """ \\N{oops} $tests\n\n'
    evil.ending = "reset"
    Path("evil.jsonl").write_bytes(formats.writer(Path("-"))([evil]))
    for source in (CUT, WEATHER, "evil.jsonl"):
        cli("pin", source, "pinned")
    written = {path: path.read_bytes() for path in Path("pinned").rglob("*.*")}
    assert "overwrites nothing" in cli("pin", CUT, "pinned", status=2).err
    assert written == {path: path.read_bytes() for path in Path("pinned").rglob("*.*")} and len(written) == 6
    assert written[Path("pinned/test_req_0318.py")].count(b"YOUR CLIENT HERE") == 1
    outcomes = run("", "pinned", "-k", "not reset and not stall").parseoutcomes()
    assert outcomes.keys() == {"passed", "deselected"}
