"""Files that people make by hand: a bare body, what curl printed, and things that only look like one."""

import codecs
import json
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import pytest

from ssetape import Replayer, TapeError, formats
from ssetape.audit.judge import audit
from tests.samples import SAMPLES
from tests.support import (
    SSE_HEAD,
    WEATHER,
    WEATHER_TEXT,
    body_of,
    call,
    chunk,
    cli,
    cli_json,
    events,
    eventually,
    program,
    response,
    sample,
    serving,
    stream,
    streamed,
)

BODY = body_of(sample())
KEY = "plain-marker-for-a-key"
REFUSAL = b'{"error": {"message": "bad key %b"}}' % KEY.encode()
SUFFIXES = {"text/event-stream": ".sse", "application/json": ".json", "application/vnd.amazon.eventstream": ".bin"}


def read(data, name="capture.txt"):
    Path(name).write_bytes(data)
    (recording,) = formats.read(Path(name))
    return recording


@pytest.mark.parametrize("name", SAMPLES)
def test_a_body_of_each_framing_is_exported_and_read_back(name):
    recording = SAMPLES[name]
    suffix = SUFFIXES.get(recording.media_type, ".ndjson")
    data = formats.writer(Path(f"a{suffix}"))([recording])
    assert data == body_of(recording)
    expected = audit(recording)
    for file in (f"a{suffix}", "no-extension"):
        got = audit(read(data, file))
        assert (got.outcome, got.text, got.event_count) == (expected.outcome, expected.text, expected.event_count)
        assert "HTTP" not in got.verdict and "wrong-content-type" not in [each.code for each in got.findings]


def test_ndjson_may_be_named_jsonl_and_a_body_is_not_written_under_a_misleading_name():
    lines = b'{"model": "m", "response": "Hi", "done": false}\n'
    assert audit(read(lines, "a.jsonl")).outcome == audit(read(lines, "a.ndjson")).outcome == "interrupted"
    with pytest.raises(TapeError, match=r"end the name in \.sse"):
        formats.writer(Path("a.json"))([sample()])


def test_a_status_that_the_file_does_not_hold_is_never_stated():
    Path("a.json").write_bytes(b'{"error": {"message": "no key"}}')
    Path("a.sse").write_bytes(events({"type": "error", "error": {"message": "busy"}}, named=True))
    for name in ("a.json", "a.sse"):
        shown = cli("show", name).out
        assert "failed" in shown and "HTTP" not in shown and "200" not in shown
    cli("import", "a.json")
    assert cli_json("show", 1)["status"] is cli_json("list")[0]["status"] is None
    cli("export", 1, "-o", "a.har")
    assert json.loads(Path("a.har").read_bytes())["log"]["entries"][0]["response"]["status"] == 0
    with Replayer("a.har") as replayer:
        assert call(replayer.url).status == 200


def curl(url, options):
    command = [program("curl"), "--noproxy", "*", *options.split(), url, "-H", f"x-api-key: {KEY}", "-d", "{}"]
    return read(subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=60).stdout)


OPTIONS = ["-i", "-si", "-v", "-sv", "-svN", "-svi", "-viN", "-sv --trace-time", "-si --raw"]


@pytest.mark.parametrize("options", OPTIONS)
def test_what_curl_prints(upstream, options):
    document = json.dumps({"type": "message", "content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"})
    long = BODY.replace(b"\n\n", b"\n\n: " + b"x" * 1000 + b"\n\n")  # so that curl's notes land inside a line
    answers = {
        "/json": response(document.encode(), content_type="application/json", request_id="req_9"),
        "/401": response(REFUSAL, "401 Unauthorized", content_type="application/json"),
        "/stream": streamed(long[:700], long[700:]),
        "/moved": response(b"", "307 Temporary Redirect", location="/stream"),
    }
    origin = upstream(lambda peer, request: peer.send(answers[request.line.split()[1].decode()]))
    whole = curl(f"{origin.url}/json", options)
    assert (body_of(whole), whole.request_id, audit(whole).outcome) == (document.encode(), "req_9", "complete")
    refused = curl(f"{origin.url}/401", options)
    assert "HTTP 401" in audit(refused).verdict and audit(refused).error.message.startswith("bad key")
    assert (KEY in repr(refused)) == ("v" not in options), "only -v shows that the request carried it"
    for recording in (curl(f"{origin.url}/stream", options), curl(f"{origin.url}/moved", f"{options} -L")):
        assert (recording.status, body_of(recording), audit(recording).text) == (200, long, WEATHER_TEXT)


@pytest.mark.parametrize("options", ["-N", "-sSN", "-iN", "-vN"])
@pytest.mark.parametrize("ending", ["close", "reset"])
def test_curls_error_becomes_the_ending(upstream, options, ending):
    def answer(peer, _):
        peer.send(SSE_HEAD + chunk(BODY[:400]))
        peer.end(ending)

    recording = curl(upstream(answer).url, options)
    assert (body_of(recording), recording.ending, audit(recording).outcome) == (BODY[:400], ending, "interrupted")


VERBOSE = b"""$ curl -v https://api.example.com/v1/messages \\
  -H 'x-api-key: %(key)b' -d @body.json
* Host api.example.com:443 was resolved.
* ALPN: curl offers h2,http/1.1
> CONNECT api.example.com:443 HTTP/1.1
> Proxy-Authorization: Basic %(key)b
>
< HTTP/1.1 200 Connection established
<
* [HTTP/2] [1] [x-api-key: %(key)b]
> POST /v1/messages?beta=true HTTP/2
> Host: api.example.com
> x-api-key: %(key)b
> Content-Length: 90
>
< HTTP/2 100
<
< HTTP/2 200
< content-type: text/event-stream
<
""" % {b"key": KEY.encode()}


def test_a_paste_from_a_terminal_is_a_source_that_answers_any_body():
    for line_end in (b"\n", b"\r\n"):
        text = VERBOSE + BODY + b"* A note of a later curl\n* Connection #0 to host api.example.com left intact\n"
        recording = read(text.replace(b"\n", line_end))
        assert (body_of(recording), recording.ending) == (BODY.replace(b"\n", line_end), "clean")
        assert recording.request.url == "https://api.example.com/v1/messages?beta=true"
        assert KEY not in repr(recording)
    with Replayer("capture.txt") as replayer:
        assert call(replayer.url, "/v1/messages", {"any": "body"}).status == 200


@pytest.mark.parametrize("line_end", [b"\r", b" \n"])
def test_a_paste_with_odd_line_ends_still_has_its_head_read(line_end):
    recording = read(VERBOSE.replace(b"\n", line_end) + b"data: 1\r\r")
    assert (recording.stated_status, recording.request.method) == (200, "POST") and KEY not in repr(recording)


def test_a_log_without_the_body_or_the_response_says_so():
    assert "holds only the head" in audit(read(VERBOSE + b"{ [5 bytes data]\n")).verdict
    unreachable = read(b"curl: (6) Could not resolve host: api.example.invalid\n")
    assert unreachable.status is None and "Could not resolve host" in audit(unreachable).verdict


@pytest.mark.parametrize(
    ("data", "says"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "git lfs pull"),
        (b'\tmessage\t{"delta":"Hi"}\t10:15:01.123\n\tmessage\t[DONE]\t10:15:01.200\n', "EventStream tab"),
        (b'message\t{"delta":"Hi"}\t\r\n10:15:01.123\r\nmessage\t[DONE]\t\r\n10:15:01.200\r\n', "EventStream tab"),
        (b"7\ttoken\tHello\t10:15:01.123\n", "EventStream tab"),
        (b'message\t{"delta":"Hi"}\nmessage\t[DONE]\n', "EventStream tab"),
        (b'{"delta":"Hi"}\t14 B\t10:15:01.123\n{"delta":"!"}\t13 B\t10:15:01.200\n', "EventStream tab"),
        (b'{"delta":"Hi"}\t\n10:15:01.123', "EventStream tab"),
        (b"Id\tType\tData\tTime\n", "EventStream tab"),
        (b"== Info:   Trying 127.0.0.1:80...\n=> Send header, 80 bytes (0x50)\n", "--trace"),
        (b"\r\nStatusCode        : 200\r\nContent           : data: {...\r\n", "PowerShell"),
        (b"<!DOCTYPE html>\n<title>502 Bad Gateway</title>", "web page"),
        (b"```json\n{}\n```\n", "Markdown"),
        (b"PK\x03\x04\x14\0", "ZIP"),
        ("data: 1\n\n".encode("utf-16-le"), "UTF-16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("name", ["a.sse", "a.jsonl", "a.har", "a.txt"])
def test_what_is_no_body_is_refused_by_name(data, says, name):
    with pytest.raises(TapeError, match=says):
        read(data, name)


@pytest.mark.parametrize(
    ("data", "says"),
    [(b"upstream connect error or disconnect\n", "curl -i"), (VERBOSE[: VERBOSE.index(b"< HTTP/2 100")], "before any")],
)
def test_text_with_no_response_in_it_is_refused(data, says):
    with pytest.raises(TapeError, match=says):
        read(data, "a.sse")


@pytest.mark.parametrize("name", ["a.sse", "a.txt"])
def test_a_curl_command_with_no_output_is_refused(name):
    with pytest.raises(TapeError, match="curl command"):
        read(b"curl 'https://example.test/v1' \\\n  -H 'accept: */*'\n", name)


def test_what_powershell_redirected_opens_if_it_cannot_have_been_garbled():
    def redirected(data):
        return codecs.BOM_UTF16_LE + data.decode("cp437").replace("\n", "\r\n").encode("utf-16-le")

    plain = events({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}, b"[DONE]")
    assert audit(read(redirected(plain))).text == "Hi"
    assert body_of(read(redirected(formats.for_git([stream(plain)], False)), "a.jsonl")) == plain
    with pytest.raises(TapeError, match="PowerShell"):
        read(redirected(BODY))


def test_a_fixture_cannot_steer_the_terminal_that_prints_it():
    text = "\x1b[2J \x9b2J \x7f \u202e \u2066 好"
    recording = stream(f"data: {text}\n\n".encode(), reason="\x9b")
    Path("a.jsonl").write_bytes(formats.writer(Path("-"))([recording]))
    printed = cli("export", "a.jsonl", "-o", "-").stdout
    assert printed.decode().replace("\n", "").isprintable() and "好" in printed.decode()
    assert read(printed) == recording


def test_a_small_file_takes_little_memory():
    tracemalloc.start()
    formats.read(WEATHER)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 << 20


@pytest.mark.parametrize("options", [[], ["--keep-prompts"]])
def test_a_url_with_any_letters_is_pinned_and_its_test_passes(options):
    recording = sample()
    recording.request.path = "/café/my menu/v1/messages?dish=crème brûlée&model=é"
    recording.request.url = f"https://a.example{recording.request.path}"
    Path("a.har").write_bytes(formats.writer(Path("a.har"))([recording]))
    cli("pin", "a.har", "pinned", "--name", "menu", *options)
    command = [sys.executable, "-m", "pytest", "-q", "pinned", "-k", "arrives"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert "1 passed" in result.stdout, result.stdout


def test_the_replay_log_holds_no_control_character_and_no_forged_line():
    evil = "\x1b[2J\x9b\u202e\nforged"
    recording = sample()
    recording.request_id = recording.request.model = evil
    Path("a.jsonl").write_bytes(formats.writer(Path("-"))([recording]))
    for mode in ("request", "order"):
        with serving("replay", "a.jsonl", "--match", mode, "--speed", "max") as replayer:
            for path in (recording.request.path, recording.request.path, f"/{quote(evil)}{recording.request.path}"):
                call(replayer.url, path, {"model": f"{evil}!", evil: path})
            eventually(lambda: replayer.read_log().count(" POST /") >= 3)
        assert all(line.isprintable() and line.startswith("ssetape: ") for line in replayer.log.splitlines())


@pytest.mark.parametrize("piece", [b" ", b"\t", b"\n", b"> ", b"HTTP/1.1 200 OK\n\n", b"* Failed ", b'{"a":'])
def test_repetitive_input_is_read_or_refused_in_linear_time(piece):
    """At this size, a pattern that went back over the input would take minutes."""
    with suppress(TapeError):
        assert len(formats.parse(piece * (200_000 // len(piece)), "")) == 1


def test_json_that_is_no_answer_and_has_no_head_is_not_called_complete():
    assert audit(read(b'{"name": "my-package"}', "package.json")).outcome == "unverified"
    assert audit(read(b'HTTP/2 200\ncontent-type: application/json\n\n{"name": "x"}')).outcome == "complete"
