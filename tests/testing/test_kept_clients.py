"""A client that is built once, inside a marked test, has that tape's port for as long as the app keeps it."""

from tests.support import sample, streamed
from tests.testing.test_reach import run  # noqa: F401

KEPT = """
        import functools, httpx2
        client = functools.cache(httpx2.Client)
        MODEL = "https://api.anthropic.com/v1/messages"
"""


def test_it_works_in_the_tests_that_follow(run, internet):  # noqa: F811
    code = """
        urls = []

        @pytest.fixture(scope="module", autouse=True)
        def at_the_end():
            yield
            assert client().get("https://last.test").text == "hello"

        @TAPE
        def test_first():
            urls.append(os.environ["ANTHROPIC_BASE_URL"])
            assert "message_stop" in client().post(MODEL).text

        def test_unmarked():
            assert "ANTHROPIC_BASE_URL" not in os.environ
            assert client().get("https://weather.test").text == "hello"
            for url in (MODEL, urls[0] + "/v1/messages"):
                refused = client().post(url)
                assert refused.status_code == 400 and "first built in test_it.py::test_first" in refused.text

        @TAPE
        def test_marked_again():
            assert "message_stop" in client().post(MODEL).text
        """
    assert run(KEPT + code).parseoutcomes() == {"passed": 3}
    assert internet.hosts == ["weather.test", "last.test"]


def test_it_records_one_fixture_after_another(run, internet):  # noqa: F811
    internet.answer = streamed(*sample().chunks)
    code = """
        @pytest.mark.parametrize("n", [pytest.param(n, marks=pytest.mark.tape(f"{n}.jsonl")) for n in range(3)])
        def test_it(n):
            assert "message_stop" in client().post(MODEL, json=n).text
        """
    assert run(KEPT + code, "--tape-record").parseoutcomes() == {"passed": 3}
    assert len(internet.requests) == 3


def test_one_that_a_replay_has_set_up_is_never_recorded(run, internet):  # noqa: F811
    code = """
        base_url = functools.cache(lambda: os.environ["ANTHROPIC_BASE_URL"])
        NEW = pytest.mark.tape("new.jsonl")

        @pytest.mark.parametrize("n", [pytest.param(1, marks=TAPE), pytest.param(2, marks=NEW)])
        def test_it(n):
            answer = client().post(base_url() + "/v1/messages")
            assert answer.status_code == 200, answer.text
        """
    result = run(KEPT + code, "--tape-record")
    assert result.parseoutcomes() == {"passed": 1, "failed": 1}
    assert "or run this one alone" in result.stdout.str() and not internet.requests
