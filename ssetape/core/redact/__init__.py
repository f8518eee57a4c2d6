"""Keeps secrets and prompts out of everything that is written or logged. The app and upstream get the real bytes.

Invariants:

- Every way in and out goes through a `Redactor`, and redacting twice changes nothing.
- What replay does not need is kept only if it is known to be harmless. What it needs is kept unless it is named as a
  secret, is shaped like one, or repeats one that the request carried.
- A model's own answer stays exact, unless it quotes a credential of the request.
- A body is masked at the same length, so every offset holds; and so that what parsed before still does.
- A redacted request matches the same requests as before, those of older recordings too.
- The cost is linear in the bytes.

`names` and `shapes` say what a secret is, `known` remembers those of one exchange, and `scan` finds the others.
`urls`, `headers` and `uploads` read a request. `bodies` cuts a reply where `layouts` allows, and `scrub` masks each
piece, by what `places` says of each find.
"""

import re
from functools import partial
from typing import Any

from ssetape.core.body import codings
from ssetape.core.fingerprint import fingerprint
from ssetape.core.recording import Headers, Recording, Request, header, without
from ssetape.core.redact import layouts, uploads
from ssetape.core.redact.bodies import BodyMask, Cleared
from ssetape.core.redact.headers import HeaderRules
from ssetape.core.redact.known import Known
from ssetape.core.redact.places import ANSWER_KEYS
from ssetape.core.redact.scan import scan
from ssetape.core.redact.scrub import Scrubber
from ssetape.core.redact.shapes import REDACTED
from ssetape.core.redact.urls import Urls, digest

__all__ = [
    "REDACTED",
    "BodyMask",
    "Cleared",
    "Redactor",
    "digest",
    "redact",
    "redact_url",
]

_DESCRIBED_TEXT = re.compile(r"\btext=(?:[^,]*\.)?([^.,\[]+)")  # the last key of a user's own dialect's text
_LARGEST_QUOTE_BYTES = 4 << 20
_SHORTEST_KEY = 16


class Redactor:
    """Redacts one exchange, part by part as it happens, and remembers what it removed, to mask any echo of it.

    `keep_unknown` is for a request that stays in memory, for a test to look at: it loses only what is surely secret.
    `socket` is for a WebSocket's turn: it shares all that the socket's own redactor knows.
    """

    def __init__(
        self, keep_prompts: bool = False, keep_unknown: bool = False, socket: "Redactor | None" = None
    ) -> None:
        self._keep_prompts = keep_prompts
        self._known: Known = socket._known if socket else Known()
        self._urls = Urls(self._known, keep_prompts, keep_unknown)
        self._headers = HeaderRules(self._known, self._urls, keep_unknown)
        self._document: Any = None  # the request's body, until it is known whether the reply is an error
        self._is_answered = False

    def request(self, method: str, path: str, url: str, headers: Headers) -> Request:
        headers = self._headers.of_request(headers)
        url = url and self._urls.redact(url)  # first, as only it can have a password
        return Request(method=method, path=self._urls.redact(path), url=url, headers=headers)

    def upload(self, request: Request, size: int, content: bytes | str, keep_body: bool = True) -> None:
        """Fill in what is kept of the request's body. `content` is as `Upload` gives it."""
        request.size = size
        fingerprint(request, content, self._keep_prompts and keep_body, partial(self._read, request))
        self._redact_names(request)

    def response(self, recording: Recording, status: int | None, reason: str, headers: Headers) -> BodyMask:
        """Give the recording its head. Its body is to be passed through the mask."""
        is_error = (status or 0) >= 300  # a redirect's body holds no answer either
        if is_error:
            uploads.learn_prompt(self._document, self._largest_quote(headers), self._known)
        self._document, self._is_answered = None, True
        recording.status, recording.headers = status, self.response_headers(headers)
        recording.reason = self.text(reason)
        answer_keys = ANSWER_KEYS
        if described := _DESCRIBED_TEXT.search(recording.dialect or ""):
            answer_keys |= {described[1].encode()}
        return BodyMask(recording, Scrubber(self._known, self._keep_prompts, answer_keys), is_error)

    def response_headers(self, headers: Headers) -> Headers:
        return self._headers.of_response(headers)

    def text(self, text: str) -> str:
        """A line for a log or a verdict, with REDACTED for each secret."""
        return self._headers.text(text)

    def _largest_quote(self, headers: Headers) -> int:
        """How long a text of the prompt can be, and still be masked in an error with these headers."""
        if self._keep_prompts:
            return 0
        stated = header(headers, "content-length") or ""
        if re.fullmatch(r"[0-9]{1,7}", stated) and not codings(headers):
            return int(stated)
        return _LARGEST_QUOTE_BYTES

    def _read(self, request: Request, plain: bytes, document: Any) -> None:
        uploads.learn_secrets(plain, document, self._known)
        if document is None:
            document = uploads.learn_in_other_charsets(request, plain, self._known)
        if not self._is_answered:
            self._document = document
        if request.body:
            self._mask_kept_body(request, request.body, plain)

    def _mask_kept_body(self, request: Request, body: bytes, plain: bytes) -> None:
        if not codings(request.headers):
            plain = body  # with a form's boundaries, which its digest leaves out
        scrubber = Scrubber(self._known, keep_prompts=True)
        masked = scrubber.mask_in(uploads.charsets_of(request, plain), plain, lambda _: layouts.DOCUMENT, False)
        if masked != plain:
            request.body = masked
            request.headers = without(request.headers, "content-encoding")

    def _redact_names(self, request: Request) -> None:
        """The model's name and those of the fields are all the text that is kept of a body."""
        request.model = request.model and self._model(request.model)
        if max(map(len, request.fields), default=0) >= _SHORTEST_KEY:
            request.fields = {self._field_name(name): value for name, value in request.fields.items()}

    def _field_name(self, name: str) -> str:
        if scan(name.encode(errors="replace"), by_name=False):
            return digest(name)
        return name

    def _model(self, name: str) -> str:
        """A gateway's own header may name the model too, which every reply then repeats."""
        self._known.forget(name.encode(errors="replace"))
        return self.text(name)

    def whole(self, recording: Recording) -> None:
        """Redact a recording that is already whole. Its digests stay, as they are of the body that was sent."""
        request = recording.request
        head = self.request(request.method, request.path, request.url, request.headers)
        request.path, request.url, request.headers = head.path, head.url, head.headers
        if body := request.body:
            if not self._keep_prompts:
                request.body = None
            self._read(request, *uploads.parse(request, body))
        self._redact_names(request)
        mask = self.response(recording, recording.status, recording.reason, recording.headers)
        recording.chunks = _masked(recording.chunks, mask)
        recording.times = recording.times and recording.times[: len(recording.chunks)]
        recording.cause = recording.cause and self.text(recording.cause)
        if frame := recording.end_frame:
            frame.reason = self.text(frame.reason)
        recording.tag = recording.tag and self.text(recording.tag)


def _masked(chunks: list[bytes], mask: BodyMask) -> list[bytes]:
    first, last = mask.feed(chunks, [0] * len(chunks)), mask.close()
    if last.replaces:
        return last.chunks
    return first.chunks + last.chunks


def redact(recording: Recording, keep_prompts: bool = False) -> Recording:
    """Apply every rule to a whole recording, in place."""
    Redactor(keep_prompts).whole(recording)
    return recording


def redact_url(url: str) -> str:
    """A URL or a path as it would be stored."""
    return Urls(Known()).redact(url)
