"""A secret is masked in whichever character set it comes, and the text around it stays."""

import gzip
import json

import pytest

from ssetape.audit.judge import audit
from ssetape.core.recording import Recording, Request
from ssetape.core.redact import Redactor, redact
from tests.core.test_masking import JSON, KEY, OWN, SSE, Reply, masked, stars, websocket
from tests.support import body_of

WIDE = ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


def error(key=KEY, own=OWN, before="wrong"):
    return json.dumps({"error": f"{before} {key}, {own}", "n": 1}, ensure_ascii=False)


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("charset", WIDE)
@pytest.mark.parametrize(
    ("media_type", "form"), [(JSON, "{}"), (JSON, "\n {}"), (SSE, "data: {}\n\n"), ("text/plain", "no: {}")]
)
def test_wide_text_is_masked_wherever_it_is_cut(charset, declared, media_type, form):
    body = form.format(error(before="好😀")).encode(charset)
    expected = form.format(error(stars(KEY), stars(OWN), "好😀")).encode(charset)
    media_type += f"; charset={charset}" * declared
    for chunks in ([body], [body[:1], body[1:]], [body[at : at + 1] for at in range(len(body))]):
        reply = Reply(media_type).feed(*chunks)
        assert reply.end() == reply.written == expected
        assert list(map(len, reply.recording.chunks)) == list(map(len, chunks))
        assert reply.recording.masked


@pytest.mark.parametrize(
    ("label", "charset", "word"),
    [
        ("UTF-16", "utf-16-be", "错误"),
        ('"utf-16"', "utf-16-le", "错误"),
        ("IBM037", "cp037", "größe"),
        ("ISO-8859-1", "latin-1", "größe"),
        ("windows-1251", "cp1251", "ошибка"),
        ("Shift_JIS", "shift_jis", "表示"),
        ("GB18030", "gb18030", "错误😀"),
        ("ISO-2022-JP", "iso2022_jp", "表示"),
        ("UTF-7", "utf-7", "größe"),
    ],
)
def test_a_declared_charset_is_read(label, charset, word):
    prompt = f"{word} and {word}, as planned"
    asked = {"messages": [{"role": "user", "content": prompt}]}
    body = f"{word}: {prompt}; {OWN} end".encode(charset)
    stored = masked(body, f"text/plain; charset={label}", status=400, asked=asked)
    assert len(stored) == len(body)
    assert stored.decode(charset).replace("*", "") == f"{word}: ;  end"


def test_an_unfinished_event_does_not_let_a_latin_1_secret_go():
    password = "ümläut-pass-9f3k2"
    reply = Reply(f"{SSE}; charset=latin-1", asked={"password": password})
    reply.feed(b"data: 1\n\n", f"data: error {password}".encode("latin-1"))
    assert reply.written == b"data: 1\n\n"
    assert reply.end() == f"data: 1\n\ndata: error {stars(password)}".encode()


@pytest.mark.parametrize("label", ["utf-16", "latin-1", "cp037", "zlib", "idna", "punycode", "undefined", "what"])
def test_a_wrong_charset_hides_nothing(label):
    assert masked(error(before="é").encode(), f"{JSON}; charset={label}") == error(stars(KEY), stars(OWN), "é").encode()


def test_an_answer_in_utf_16_stays_exact():
    body = f'data: {{"choices": [{{"delta": {{"content": "{KEY}"}}}}]}}\n\n'.encode("utf-16")
    assert masked(body) == body


@pytest.mark.parametrize("damage", [b"\0\xd8", b"\0\xdc", b"\0\xd8\0\xd8"])
def test_damaged_and_cut_utf_16_is_masked(damage):
    stored = masked(b"\xff\xfe" + damage + OWN.encode("utf-16-le") + b" \0!", "text/plain")
    assert stored.decode("utf-16", "replace").strip("*\ufffd") == " "


def test_compressed_utf_16_is_masked():
    stored = masked(gzip.compress(error().encode("utf-16")), JSON, content_encoding="gzip")
    assert stored.decode("utf-16") == error(stars(KEY), stars(OWN))


def test_sound_that_starts_as_utf_16_does_still_flows():
    sound = b"a\0b\0" * 100_000
    assert Reply("audio/pcm").feed(sound[:1000], sound[1000:]).written


def test_a_binary_message_in_utf_16_is_masked():
    stored = masked(websocket(error().encode("utf-16"), opcode=2), "", status=101)
    assert stored == websocket(error(stars(KEY), stars(OWN)).encode("utf-16"), opcode=2)


@pytest.mark.parametrize("charset", ["utf-16", "utf-32-be", "cp037"])
def test_a_request_in_another_charset_is_read_too(charset):
    secret = "q7Zk29fLm3Xw8Rt5"
    body = json.dumps({"client_secret": secret}).encode(charset)
    request = Request(method="POST", headers=[("content-type", f"{JSON}; charset={charset}")], body=body)
    recording = redact(Recording(request=request, status=200, chunks=[f"hello {secret}".encode()]), keep_prompts=True)
    assert json.loads(recording.request.body.decode(charset)) == {"client_secret": stars(secret)}
    assert body_of(recording) == f"hello {stars(secret)}".encode()


def test_redacting_twice_changes_nothing():
    recording = redact(Recording(status=401, chunks=[error().encode("utf-16")]))
    once = body_of(recording)
    Redactor().whole(recording)
    assert body_of(recording) == once == error(stars(KEY)).encode("utf-16")


@pytest.mark.parametrize(("charset", "label"), [("utf-16", "utf-8"), ("latin-1", "latin-1"), ("utf-8", "latin-1")])
def test_an_error_is_quoted_as_it_reads(charset, label):
    head = [("content-type", f"{JSON}; charset={label}")]
    recording = Recording(status=400, headers=head, chunks=['{"error": "zu groß"}'.encode(charset)], ending="clean")
    assert audit(recording).verdict.endswith("HTTP 400: zu groß.")
