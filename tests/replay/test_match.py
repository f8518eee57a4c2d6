"""The matcher, through a real replayer."""

import gzip
import json

import pytest

from ssetape import Replayer, TapeError
from ssetape.api import sources
from ssetape.audit.diff import diff
from ssetape.audit.judge import audit
from ssetape.core.fingerprint import fingerprint
from ssetape.core.ignore import Ignore
from ssetape.core.recording import Request
from ssetape.replay import match, session
from ssetape.replay.catalogue import Catalogue
from ssetape.replay.library import Library
from ssetape.store import Store
from tests.replay.test_replayer import answer, exchange, turn
from tests.support import ROOT, call, sample


def kept(name, body):
    recording = exchange(name, body)
    recording.request.body = json.dumps(body).encode()
    return recording


def during(recording, start_s, took_s):
    recording.started_at, recording.end_ms = f"2026-01-01T00:00:{start_s:02}Z", took_s * 1000
    return recording


def result(call_id, **marks):
    return [{"type": "tool_result", "tool_use_id": call_id, "content": "x", **marks}]


def closest(*recordings, **options):
    return Replayer(*recordings, match="closest", speed="max", **options)


# closest


@pytest.mark.parametrize("mode", ["request", "closest"])
def test_requests_that_differ_only_in_what_is_ignored_get_their_answers_in_order(mode):
    recordings = [exchange(name, turn("a") | {"metadata": name}) for name in ("one", "two")]
    with Replayer(recordings, match=mode, ignore="metadata", speed="max") as replayer:
        assert [answer(replayer, turn("a")) for _ in range(3)] == ["one", "two", "two"]


def test_an_exact_match_wins_wherever_it_stands():
    with closest(exchange("one", turn("a")), exchange("two", turn("b"))) as replayer:
        assert [answer(replayer, turn(each)) for each in "bxa"] == ["two", "one", "one"]
        assert [each.differences for each in replayer.requests] == [[], ["`messages[0]` differs"], []]


def test_the_nearest_is_served_and_what_differed_is_said():
    recordings = [exchange(task, turn(task, system="9:00")) for task in ("orders", "policy")]
    with closest(*recordings) as replayer:
        assert [answer(replayer, turn(task, system="9:05")) for task in ("policy", "orders")] == ["policy", "orders"]
        assert str(replayer.requests[0]).endswith("served req_policy, though `system` differs")


def test_fields_and_queries_count_when_no_message_is_shared():
    recordings = [
        exchange("plain", turn("x")),
        exchange("tools", turn("y", tools=[1])),
        exchange("beta", turn("z"), "/v1/messages?beta=1"),
    ]
    with closest(*recordings) as replayer:
        assert answer(replayer, turn("a"), "/v1/messages?beta=1") == "beta"
        assert answer(replayer, turn("b", tools=[1])) == "tools"


def test_a_later_turn_is_farther_than_the_turn_itself():
    with closest(exchange("long", turn("a", "x", "b", "c")), exchange("short", turn("a", "y"))) as replayer:
        assert answer(replayer, turn("a", "z")) == "short"


def test_the_last_message_and_tool_call_ids_tell_turns_apart():
    with closest(exchange("one", turn("a", "b")), exchange("two", turn("b", "a"))) as replayer:
        assert answer(replayer, turn("b", "a", system="new")) == "two"
    with closest(*(exchange(name, turn("x", result(name))) for name in ("t1", "t2"))) as replayer:
        assert answer(replayer, turn("y", result("t2", cache_control={}))) == "t2"


def test_the_earliest_wins_a_tie_a_retry_gets_the_same_and_one_more_is_a_miss():
    recordings = during(exchange("one", turn("x")), 0, 1), during(exchange("two", turn("yy")), 2, 1)
    with closest(*recordings) as replayer:
        assert [answer(replayer, turn(each)) for each in ("aa", "aa", "b", "aa")] == ["one", "one", "two", "one"]
        assert "after the last of 2 recordings of POST /v1/messages" in answer(replayer, turn("c"))


def test_among_parallel_calls_size_decides_and_a_guess_is_called_one():
    tasks = {"orders": "9:00 orders", "policy": "9:00 the policy", "prices": "9:00 prices"}
    with closest(*(during(exchange(name, turn(task)), 0, 2) for name, task in tasks.items())) as replayer:
        assert answer(replayer, turn("9:05 the policy")) == "policy"
        assert answer(replayer, turn("9:05 prices")) == "orders"
        assert "guess" not in str(replayer.requests[0])
        assert "this is a guess, as req_prices ran at the same time" in str(replayer.requests[1])


def test_order_says_so_when_it_may_have_swapped_parallel_calls():
    recordings = [during(exchange(task, turn(task, system="9:00")), 0, 2) for task in ("orders", "policy")]
    for tasks, swapped in ((("orders", "policy"), False), (("policy", "orders"), True)):
        with Replayer(recordings, match="order", speed="max") as replayer:
            assert [answer(replayer, turn(task, system="9:05")) for task in tasks] == ["orders", "policy"]
            assert ["is a guess" in str(each) for each in replayer.requests] == [swapped] * 2


def test_another_endpoint_is_never_the_nearest():
    with closest(exchange("count", turn("a"), "/v1/messages/count_tokens"), exchange("one", turn("x"))) as replayer:
        assert answer(replayer, turn("a")) == "one"
        assert "no recording matches GET" in call(replayer.url, "/v1/messages", b"", "GET").error


@pytest.mark.parametrize("retried", [turn("x", system="9:00"), turn("x", system="9:01")])
def test_a_recorded_retry_is_followed(retried):
    failed = exchange("busy", turn("x", system="9:00"), ending="reset")
    with closest(failed, exchange("good", retried), exchange("next", turn("y")), close_pause=0) as replayer:
        assert [answer(replayer, turn("x", system="9:05")) for _ in range(3)] == ["busy", "good", "good"]


def test_a_whole_answer_is_not_taken_for_a_recorded_retry():
    with closest(*(exchange(name, turn("x", system=name), "/chat") for name in ("one", "two"))) as replayer:
        assert [answer(replayer, turn("x"), "/chat") for _ in range(2)] == ["one", "one"]


def test_a_request_that_only_an_injected_fault_answered_is_skipped():
    injected = exchange("none", turn("a"), status=None, ending="client", injected="status=429#1")
    with closest(injected, exchange("real", turn("a"))) as replayer:
        assert answer(replayer, turn("a")) == "real"


def test_a_retry_with_a_new_prompt_is_a_further_attempt():
    with closest(exchange("one", turn("x")), exchange("two", turn("y")), at=1, fault="status=500#1") as replayer:
        assert "injected" in answer(replayer, turn("9:00"))
        assert [answer(replayer, turn(each)) for each in ("9:01", "9:02")] == ["one", "two"]
        assert [each.attempt for each in replayer.requests] == [1, 2, 1]


def test_a_broken_recording_is_served_again_before_its_recorded_repeat():
    recordings = exchange("one", turn("x")), exchange("two", turn("x"))
    with closest(*recordings, fault="status=500#1") as replayer:
        assert [answer(replayer, turn("x")) for _ in range(3)][1:] == ["one", "two"]


def test_at_counts_the_attempts_at_its_own_recording():
    recordings = exchange("one", turn("x")), exchange("two", turn("x"))
    with closest(*recordings, at=2, fault="status=500#1") as replayer:
        assert [call(replayer.url, body=turn("x")).status for _ in range(3)] == [200, 500, 200]


# Asking again


def weather_run():
    first = sample()
    first.request = exchange("", turn("weather?")).request
    call_id = audit(first).tool_calls[0].id
    return [first, exchange("next", turn("weather?", "call", result(call_id)))], call_id


@pytest.mark.parametrize("mode", ["closest", "order"])
def test_an_app_that_declines_a_cut_call_gets_it_again(mode):
    recordings, call_id = weather_run()
    with Replayer(recordings, match=mode, speed="max", at=1, fault="end@mid-tool#1") as replayer:
        declined = ["weather? (marked for the cache)", "half", result(call_id, is_error=True)]
        for asked in (["weather?"], declined, [*declined, "call", result(call_id)]):
            call(replayer.url, body=turn(*asked))
        assert [(each.at, each.attempt, each.conduct) for each in replayer.requests] == [
            (1, 1, []),
            (1, 2, []),
            (2, 1, []),
        ]


def test_so_does_one_that_asks_again_in_words_but_not_one_that_goes_on():
    first = weather_run()[0][0]
    recordings = [first, exchange("next", turn("weather?", "answer", "and tomorrow?"))]
    for last, place in (("that was cut off", 1), ("and tomorrow?", 2), (result("other"), 2)):
        with closest(recordings, at=1, fault="end@mid-text") as replayer:
            call(replayer.url, body=turn("weather?"))
            call(replayer.url, body=turn("weather?", "answer", last))
            assert replayer.requests[-1].at == place


def test_an_app_that_declines_for_ever_is_stopped_but_that_is_no_miss():
    recordings, call_id = weather_run()
    with closest(recordings, at=1, fault="end@mid-tool") as replayer:
        turns = [["weather?", *["half", result(call_id, is_error=True)] * n] for n in range(12)]
        assert [call(replayer.url, body=turn(*each)).status for each in turns] == [200] * 11 + [400]
        assert not replayer.misses


def test_in_request_mode_a_decline_is_a_miss():
    recordings, call_id = weather_run()
    with Replayer(recordings, speed="max", at=1, fault="end@mid-tool") as replayer:
        call(replayer.url, body=turn("weather?"))
        assert call(replayer.url, body=turn("weather?", "half", result(call_id, is_error=True))).status == 404


# --ignore


@pytest.mark.parametrize("name", ["messages[2]", "messages[-1]"])
@pytest.mark.parametrize("from_store", [False, True])
def test_the_name_that_a_miss_prints_can_be_ignored(name, from_store):
    recordings = [exchange("long", turn("a", "b", "9:00")), exchange("short", turn("a", "b"))]
    if from_store:
        with Store(create=True) as store:
            store.add(recordings)
        recordings = []
    with Replayer(*recordings, ignore=name) as replayer:
        assert answer(replayer, turn("a", "b", "9:05")) == "long"
        assert answer(replayer, turn("a", "c", "9:05")).endswith(", but `messages[1]` differs")
        assert "try --match closest" in replayer.misses[-1]


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("messages[0].content", r"Ignore messages\[0\], use --match closest, or record with --keep-prompts"),
        ("messages[*].content", "Ignore messages,"),
        ("system[0]", "Ignore system,"),
        ("input[0]", "no recording has a top-level field `input`"),
        ("messages[two]", "write a path as in"),
    ],
)
def test_what_digests_cannot_ignore_is_refused_by_name(name, says):
    with pytest.raises(TapeError, match=says) as caught:
        Replayer(exchange("a", turn("a", system=["s"])), ignore=name)
    assert f"--ignore {name}:" in str(caught.value)


def test_with_kept_prompts_any_path_can_be_ignored():
    recording = kept("a", turn("9:00", "9:01", metadata={"user": "u", "at": 1}, system=["9:00", "rules"]))
    with Replayer(recording, ignore=["metadata.at", "messages[*].content", "system[0]"]) as replayer:
        assert answer(replayer, turn("x", "y", metadata={"user": "u"}, system=["z", "rules"])) == "a"
        missed = answer(replayer, turn("x", "y", metadata={"user": "v"}, system=["z", "rules"]))
        assert missed.endswith('`metadata` differs: "v" in `metadata.user`, not "u"')


def test_a_dotted_field_or_parameter_is_no_path():
    with Replayer(exchange("a", {"a.b": 1}, "/v1/messages?c.d=1"), ignore=["a.b", "c.d"]) as replayer:
        assert answer(replayer, {"a.b": 2}, "/v1/messages?c.d=2") == "a"


def test_the_digests_of_version_1_are_still_made():
    request = fingerprint(Request(), b'{"model": "m", "messages": [{"role": "user", "content": "a"}], "top_p": 1.0}')
    assert (request.digest, request.messages) == ("c88457635735f26454ecc14ba3810fad", ["8827ab6db373"])
    for recording in sources.load(ROOT / "tests/formats/version-1.jsonl"):
        assert Ignore(["absent"]).apply(recording.request).digest == recording.request.digest


# The words that differ


def test_with_kept_prompts_a_miss_shows_the_words():
    def prompt(time):
        return turn([{"type": "text", "text": f"You help with refunds. It is {time} in Oslo, and the shop is open."}])

    with Replayer(kept("a", prompt("9:00"))) as replayer:
        got = call(replayer.url, body=gzip.compress(json.dumps(prompt("9:05")).encode()), content_encoding="gzip")
    assert got.error.endswith(
        '`messages[0]` differs: "…It is 9:05 in Oslo,…" in `messages[0].content[0].text`, not "…It is 9:00 in Oslo,…"'
    )


def test_so_does_diff_and_without_them_it_quotes_nothing():
    before, after = turn("今天是星期一，请退款"), turn("今天是星期二，请退款")
    assert diff(kept("a", before), kept("b", after)).request == [
        '`messages[0]` differs: "…星期二，请…" in `messages[0].content`, not "…星期一，请…"'
    ]
    assert diff(exchange("a", before), kept("b", after)).request == ["`messages[0]` differs"]


def test_no_secret_is_among_the_words():
    with Replayer(kept("a", turn("key old"))) as replayer:
        missed = answer(replayer, turn("key hunter2hunter2hunter2"), x_api_key="hunter2hunter2hunter2")
    assert "key old" in missed and "hunter2" not in missed


# Tests that share a replayer


@pytest.mark.parametrize("mode", match.MODES)
def test_each_tag_has_its_own_attempts_and_its_own_way_through(mode):
    with Replayer(exchange("one", turn("a")), exchange("two", turn("b")), match=mode, fault="status=429#1") as replayer:
        for tag in ("first test", "second test"):
            got = [call(replayer.url, body=turn(each), x_ssetape_tag=tag) for each in "aabb"]
            assert [each.status for each in got] == [429, 200, 429, 200]
            assert [each.body for each in got[1::2]] == [b"data: one\n\n", b"data: two\n\n"]


def test_a_recorded_tag_is_a_label_within_the_run():
    recordings = [exchange(name, turn(name), tag=name) for name in ("plan", "write")]
    with Replayer(recordings, match="order", fault="status=429#2") as replayer:
        assert [answer(replayer, turn("a"), x_ssetape_tag=tag) for tag in ("plan", "write")] == ["plan", "plan"]
        assert answer(replayer, turn("b"), x_ssetape_tag="write") == "write"


def test_a_header_picks_a_recording():
    with Store(create=True) as store:
        store.add([exchange("one", turn("a")), exchange("two", turn("b"))])
    for given in ([], [1, 2]):
        with Replayer(*given) as replayer:
            picked = [answer(replayer, turn("a"), "/any", x_ssetape_source=each) for each in ("req_two", 1, "last")]
            assert picked == ["two", "one", "two"]
            assert "'9' is not among what is being replayed" in answer(replayer, turn("a"), x_ssetape_source=9)


def test_a_header_aims_a_fault_at_one_recording():
    with Replayer(exchange("one", turn("a")), exchange("two", turn("b"))) as replayer:
        aimed = {"x_ssetape_fault": "end@start", "x_ssetape_at": 2}
        assert [answer(replayer, turn(each), **aimed) for each in "ab"] == ["one", ""]
        assert "counted from 1" in answer(replayer, turn("a"), x_ssetape_at=0)


def test_memory_does_not_grow_with_the_requests(monkeypatch):
    monkeypatch.setattr(match, "MOST_CALLS", 20)
    monkeypatch.setattr(session, "MOST_SESSIONS", 20)
    library = Library([exchange("one", turn("a"))])
    matcher = match.Matcher(Catalogue(library, Ignore()), "any")
    sessions = session.Sessions(library, "any", ())
    for number in range(100):
        sessions.of(str(number), None)
        choice = matcher.choose(exchange("", turn(str(number)), f"/{number}").request, str(number))
        matcher.served(choice, replaced=False, broken=bool(number % 2))
    held = [value for holder in (matcher, sessions) for value in vars(holder).values() if hasattr(value, "__len__")]
    assert max(map(len, held)) == 20
