"""Reads the head of an HTTP/1 response, and decides where its body ends (RFC 9112, section 6.3).

It is as lenient as the most lenient clients: the app's own client decides what it accepts, and here it is
enough to find the body.
"""

import re
from dataclasses import dataclass

from ssetape.core.recording import Head, Headers, has_body
from ssetape.net.http1 import MAX_HEAD_BYTES

_START = b"HTTP/1."
_STATUS_LINE = re.compile(r"HTTP/1\.([0-9]) +([1-9][0-9][0-9])(?:[ \t](.*))?", re.DOTALL)
_BLANK_LINE = re.compile(rb"\n\r?\n")
_PADDING = " \t\r"


class NotHttp(Exception):
    """The message says what is wrong with the head."""


@dataclass(slots=True)
class Response:
    head: Head
    chunked: bool
    length: int | None  # None where the body is chunked, or runs until the close
    keep_alive: bool


class HeadReader:
    def __init__(self, method: str) -> None:
        self.unread = b""
        self._method = method
        self._searched = 0

    def take(self, data: bytes = b"") -> Response | None:
        """The next head, if it has all come. What follows it stays in `unread`."""
        self.unread += data
        # Some servers leave a blank line after the body before.
        start = len(self.unread) - len(self.unread.lstrip(b"\r\n"))
        if not _START.startswith(self.unread[start : start + len(_START)]):
            raise NotHttp("it starts with no status line")
        blank_line = _BLANK_LINE.search(self.unread, max(start, self._searched))
        if blank_line is None:
            if len(self.unread) > MAX_HEAD_BYTES:
                raise NotHttp("the headers do not end")
            self._searched = len(self.unread) - 2
            return None
        response = _parse(self.unread[start : blank_line.start()].decode("latin-1"), self._method)
        self.unread, self._searched = self.unread[blank_line.end() :], 0
        return response


def _parse(text: str, method: str) -> Response:
    first_line, *lines = text.split("\n")
    parts = _STATUS_LINE.fullmatch(first_line.rstrip("\r"))
    if parts is None:
        raise NotHttp("its status line is damaged")
    head = Head(int(parts[2]), parts[3] or "", _headers(lines))
    words = _framing_words(head.headers)
    keep_alive = "close" not in words["connection"]
    if parts[1] == "0":
        keep_alive &= "keep-alive" in words["connection"]

    if not has_body(method, head.status):
        return Response(head, False, 0, keep_alive)
    codings = [name for name in words["transfer-encoding"] if name != "identity"]
    if codings and codings[-1] == "chunked":
        return Response(head, True, None, keep_alive)
    if words["content-length"] and not codings:
        return Response(head, False, _length(words["content-length"]), keep_alive)
    head.until_close = True
    return Response(head, False, None, False)


def _headers(lines: list[str]) -> Headers:
    headers: Headers = []
    for line in lines:
        name, colon, value = line.partition(":")
        if line[:1] in " \t" and headers:  # a folded line continues the value above
            name, value = headers.pop()
            headers.append((name, f"{value} {line.strip(_PADDING)}"))
        elif colon:
            headers.append((name.rstrip(_PADDING), value.strip(_PADDING)))
        else:
            raise NotHttp("a header has no colon")
    return headers


def _framing_words(headers: Headers) -> dict[str, list[str]]:
    """The comma-separated words of the headers that frame a body, from all their lines."""
    words: dict[str, list[str]] = {"connection": [], "content-length": [], "transfer-encoding": []}
    for name, value in headers:
        if (found := words.get(name.lower())) is not None:
            found += value.lower().replace(",", " ").split()
    return words


def _length(stated: list[str]) -> int:
    if len(set(stated)) > 1 or not re.fullmatch(r"[0-9]{1,18}", stated[0]):
        raise NotHttp("its Content-Length is not one number")
    return int(stated[0])
