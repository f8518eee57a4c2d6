"""What a file is. One that holds no response is refused by name, as any verdict on it would blame a server."""

import codecs
import re

from ssetape.core.body import Decoder, Undecodable
from ssetape.core.errors import TapeError
from ssetape.framing.base import BOM

_SEARCHED_BYTES = 1 << 16
_BY_SUFFIX = {".jsonl": "fixture", ".har": "har", ".yaml": "vcr", ".yml": "vcr"}
_BY_CONTENT = {
    "fixture": rb'\A\s*+\{\s*"(ssetape"|recording"\s*:\s*\{)',
    "har": rb'\A\s*+\{[^[]*"log"\s*:\s*\{',
    "vcr": rb'(?m)^(http_)?interactions:|^requests:|\A\s*+\{[^[]*"(http_)?interactions"\s*:\s*\[',
}
_JSON_LINE = rb'\s*\{(?!\s*"(t_ms|text|base64|end)")'  # and no line of a fixture that has lost its start
_TIME_OF_DAY = rb"\d{1,2}:\d\d:\d\d[.,]\d{3}"
# Chrome's columns are id, type, data and time, which a copy puts on its own line. Firefox's start with the data.
_TIMED_ROW = rb"(?!data:|event:|id:|retry:|:)[^\t\n]*+(\t[^\t\n]*+){0,5}\t\s*+%b(\s|\Z)" % _TIME_OF_DAY
_NO_BODY = {
    rb"\A\s*+version https://(git-lfs|hawser)\.github\.com/": (
        "it is a git-LFS pointer, and not the file that it stands for: run `git lfs pull`"
    ),
    rb"\A\s*+(Id\tType\tData|%b|\w+\t(\{\"|\[DONE))" % _TIMED_ROW: (
        "it is rows from a browser's EventStream tab, which show neither the bytes nor how they ended: "
        "save the request as a HAR, or copy its response"
    ),
    rb"\A\s*+(%b\d* )?== Info: " % _TIME_OF_DAY: "it is curl's --trace: save what `curl -iN` or `curl -vN` prints",
    rb"\A\s*+StatusCode +: \d": (
        "it is PowerShell's summary of a response, which cuts the body short: use `curl.exe -iN -o FILE`"
    ),
    rb"(?i)\A\s*+<(!doctype html|html)": (
        "it is a web page, with no status line to say what it answered: capture that too, with `curl -i`"
    ),
    rb"\A(\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\n\r\r\n.{4}(M<\+\x1a|\x1a\+<M))": "it is a packet capture",
    rb"\A\d+:\d+:[a-z_]+;": "it is a mitmproxy flow file: convert it with `mitmdump -nr FILE --set hardump=out.har`",
    rb"\A\s*+```": "it is inside a Markdown code fence: delete the lines with ```",
    rb"\APK\x03\x04": "it is a ZIP archive: unpack it",
    rb"\ASQLite format 3\0": "it is a store, which is read only as a plain file",
    rb"\A\{\\rtf": "it is rich text: save it as plain text",
}


def unwrap(data: bytes) -> bytes:
    """The file's content, without the compression or the encoding that it was saved in."""
    if data.startswith(b"\x1f\x8b"):
        try:
            data = Decoder(["gzip"]).feed(data)
        except Undecodable as error:
            raise TapeError(str(error)) from None
    if not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data
    # Windows PowerShell reads a program's output in a legacy code page before it writes it so. Only ASCII survives.
    text = data.decode("utf-16", "replace")
    if not text.isascii():
        raise TapeError(
            "it is UTF-16, as PowerShell's `>` writes, which garbles all but ASCII: "
            "have the program write the file itself (`-o FILE`), or save it as UTF-8"
        )
    return text.encode()


def without_bom(data: bytes) -> bytes:
    return data.removeprefix(BOM)


def format_of(data: bytes, suffix: str) -> str:
    """The name of the module that reads it."""
    start = without_bom(data[:_SEARCHED_BYTES])
    for mark, problem in _NO_BODY.items():
        if re.search(mark, start):
            raise TapeError(problem)
    if re.match(rb"[ -~]\0[ -~]\0|\0[ -~]\0[ -~]", start):
        raise TapeError("it is UTF-16 with no byte order mark: save it as UTF-8")
    if suffix in _BY_SUFFIX and not start.strip() and len(data) < _SEARCHED_BYTES:
        raise TapeError("it is empty")
    by_content = next((name for name, mark in _BY_CONTENT.items() if re.search(mark, start)), None)
    if suffix == ".jsonl" and not by_content and re.match(_JSON_LINE, start):
        return "raw"  # the extension is also NDJSON's
    return _BY_SUFFIX.get(suffix) or by_content or "raw"
