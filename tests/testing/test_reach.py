"""The marker reaches every kind of test, and stops every client that would go past it."""

import shutil
import sys
import textwrap
from pathlib import Path

import pytest

from ssetape.api import sources
from tests.support import WEATHER, cli, sample, streamed

PRELUDE = """
import os, pytest, ssetape
TAPE = pytest.mark.tape("weather.jsonl", match="order")

def ask():
    assert ssetape.fetch(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages").whole
"""


@pytest.fixture
def run(pytester, fence):
    shutil.copy(WEATHER, pytester.path / "weather.jsonl")
    pytester.makeini("[pytest]\nasyncio_default_fixture_loop_scope = function")

    def run(code, *args):
        pytester.makepyfile(test_it=PRELUDE + textwrap.dedent(code))
        return pytester.runpytest_subprocess("-p", "no:hypothesispytest", *args)

    return run


def test_every_way_to_mark_a_test(run, internet):
    result = run(
        """
        import functools, ssl, unittest, httpx2

        @TAPE
        @pytest.mark.parametrize("n", [1, 2])
        def test_parametrized(n):
            ask()

        @pytest.mark.parametrize("marked", [pytest.param(True, marks=TAPE), False])
        def test_one_parameter(marked):
            assert ("ANTHROPIC_BASE_URL" in os.environ) == marked
            if marked:
                ask()

        @pytest.mark.tape("weather.jsonl", match="order", sweep=True, endings="error")
        @pytest.mark.parametrize("n", [1])
        def test_swept(n):
            ssetape.fetch(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages")

        @TAPE
        class TestOld(unittest.TestCase):
            def setUp(self):
                self.url = os.environ["ANTHROPIC_BASE_URL"]

            def test_case(self):
                assert ssetape.fetch(self.url + "/v1/messages").whole

        @TAPE
        def test_roots_are_there_when_they_are_needed():
            ask()
            assert len(ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"]).get_ca_certs()) == 2

        client = functools.cache(httpx2.Client)

        @TAPE
        @pytest.mark.parametrize("n", [1, 2])
        def test_a_client_that_is_built_once_with_a_fixed_url(n):
            assert "message_stop" in client().post("https://api.anthropic.com/v1/messages").text
            assert client().get("https://weather.test").text == "hello"

        @TAPE
        @pytest.mark.asyncio
        @pytest.mark.parametrize("time", ["first", "second"])
        async def test_aiohttp(time):
            import aiohttp
            async with aiohttp.ClientSession() as session:
                assert (await session.post("https://api.anthropic.com/v1/messages")).status == 200
        """,
        "-k",
        "not stall and not split",
    )
    assert result.parseoutcomes().keys() == {"passed", "deselected"}
    assert "reached over the network: weather.test" in result.stdout.str()
    assert set(internet.hosts) == {"weather.test"}


def test_a_client_from_before_the_test_is_stopped(run, internet, upstream, monkeypatch):
    gateway = upstream(streamed(*sample().chunks))
    monkeypatch.setenv("OPENAI_BASE_URL", gateway.url)
    result = run(
        """
        import httpx2
        PROXIED, WARM, DIRECT = httpx2.Client(), httpx2.Client(), httpx2.Client(trust_env=False)
        ASYNC, GATEWAY = httpx2.AsyncClient(), os.environ["OPENAI_BASE_URL"]

        def test_live():
            WARM.get("https://api.x.ai/live")

        @TAPE
        @pytest.mark.parametrize("client", [WARM, PROXIED, DIRECT])
        def test_sync(client):
            ask()
            for url in ("https://api.x.ai/v1/responses", GATEWAY):
                with pytest.raises(Exception):
                    client.post(url)

        @TAPE
        @pytest.mark.asyncio
        @pytest.mark.parametrize("url", ["https://api.x.ai", GATEWAY])
        async def test_async(url):
            with pytest.raises(Exception):
                await ASYNC.post(url)

        @pytest.mark.parametrize("n", [pytest.param(1, marks=pytest.mark.tape("weather.jsonl", sweep=True))])
        def test_a_sweep_that_cannot_be_one(n):
            ask()
        """,
        "-rN",
        "--show-capture=no",
    )
    assert result.parseoutcomes() == {"passed": 6, "errors": 6}
    assert result.stdout.str().count("It was built before the test") == 5
    assert "cannot mark a parameter" in result.stdout.str()
    assert internet.tunnels == ["api.x.ai:443"] and len(internet.requests) == 1 and gateway.connections == 0


def test_tape_record_under_xdist_by_interception(run, internet):
    internet.answer = streamed(*sample().chunks)
    code = """
        from urllib.request import build_opener

        def post(body):
            assert b"message_stop" in build_opener().open("https://api.anthropic.com/v1/messages", body).read()

        @pytest.mark.tape("tapes/shared.jsonl")
        @pytest.mark.parametrize("n", range(4))
        def test_each_adds_its_own(n):
            post(b"[%d]" % n)

        @pytest.mark.tape("tapes/once.jsonl", match="order")
        @pytest.mark.parametrize("n", range(4))
        def test_only_one_records(n):
            post(b"{}")
        """
    assert run(code, "--tape-record", "-n", "2").parseoutcomes() == {"passed": 8}
    assert [len(sources.load(Path(f"tapes/{name}.jsonl"))) for name in ("shared", "once")] == [4, 1]
    assert run(code).parseoutcomes() == {"passed": 8}
    assert len(internet.requests) == 5


def test_a_marked_test_works_inside_a_replayed_command(pytester, fence):
    shutil.copy(WEATHER, pytester.path / "weather.jsonl")
    pytester.makepyfile(test_it=PRELUDE + "\n@TAPE\ndef test_it():\n    ask()")
    command = (sys.executable, "-m", "pytest", "-p", "no:hypothesispytest")
    assert "1 passed" in cli("replay", "weather.jsonl", "--", *command).out
