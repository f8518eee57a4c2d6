import shutil

from tests.support import WEATHER

SWEEP = """
import http.client, os, threading
import pytest, ssetape

connections, threads = [], []

@pytest.mark.tape("weather.jsonl", sweep=True, endings="end", match="any")
def test_sweep(tape):
    assert not tape.requests and os.environ["SSETAPE_URL"] == tape.url
    if connections:
        assert connections[-1].sock.recv(1) == b""  # the last case's was closed
    connections.append(http.client.HTTPConnection("127.0.0.1", tape.port, timeout=10))
    connections[-1].request("POST", "/v1/messages")
    connections[-1].getresponse().read()
    assert ssetape.fetch(tape.url).whole == tape.whole
    assert tape.requests[0].attempt == 1
    threads.append(tape._thread)

    if len(threads) == 20:
        tape.stop()
    if len(threads) == 23:
        os.environ["MY_LLM_BASE_URL"] = "https://gateway.invalid"
    assert ("invalid" in os.environ["SSETAPE_INTERCEPT"]) == (len(threads) > 23)

def test_after():
    assert len(threads) > 25 and len(set(threads)) == 3
    assert not any(thread.is_alive() for thread in threads)
    for each in connections:
        each.close()
"""


def test_cases_share_a_server_and_nothing_else(pytester):
    shutil.copy(WEATHER, pytester.path / "weather.jsonl")
    pytester.makeini("[pytest]\nasyncio_default_fixture_loop_scope = function")
    pytester.makepyfile(test_it=SWEEP)
    assert pytester.runpytest_subprocess().parseoutcomes().keys() == {"passed"}
