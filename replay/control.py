"""`/_ssetape/`: what the `tape` fixture gives a Python test, over HTTP, for tests in any language.

- `GET /_ssetape/report` tells what the requests with its X-Ssetape-Tag were served, and what is wrong, if anything.
- `POST /_ssetape/audit` audits the response body that it is sent.
"""

from collections import deque
from typing import Any
from urllib.parse import parse_qsl

from cachetools import LRUCache

from ssetape import dialects
from ssetape.audit.conduct import Lapse
from ssetape.audit.judge import audit
from ssetape.core.errors import TapeError
from ssetape.core.recording import Recording, Request
from ssetape.core.words import timestamp
from ssetape.net.call import Call
from ssetape.net.sender import play
from ssetape.replay.proof import Proof
from ssetape.replay.received import Received, text_header
from ssetape.replay.session import MOST_SESSIONS
from ssetape.shaping.plan import Plan, document, refusal

PREFIX = "/_ssetape/"
_MOST_LISTED = 100  # of one tag's requests, the newest


class _Ledger:
    """It keeps no body, so that a server that runs for days stays small."""

    def __init__(self) -> None:
        self._requests: deque[dict[str, Any]] = deque(maxlen=_MOST_LISTED)
        self._conduct: deque[Lapse] = deque(maxlen=_MOST_LISTED)
        self._proof = Proof()

    def note(self, received: Received) -> None:
        names = ("method", "path", "attempt", "gap_ms", "at", "faults", "differences", "miss")
        self._requests.append({"time": timestamp(received.time)} | {name: getattr(received, name) for name in names})
        self._conduct.extend(received.conduct)
        self._proof.note(received)

    def report(self) -> dict[str, Any]:
        return {"problem": self._problem(), "conduct": list(self._conduct), "requests": list(self._requests)}

    def _problem(self) -> str | None:
        if not self._proof.played:
            return "no request came with this X-Ssetape-Tag"
        errors = (str(lapse) for lapse in self._conduct if lapse.severity == "error")
        return self._proof.refusal(()) or next(errors, None) or self._proof.unfired()


class Control:
    def __init__(self) -> None:
        self._ledgers: LRUCache[str | None, _Ledger] = LRUCache(MOST_SESSIONS)

    def note(self, received: Received) -> None:
        if received.tag not in self._ledgers:
            self._ledgers[received.tag] = _Ledger()
        self._ledgers[received.tag].note(received)

    def takes(self, call: Call) -> bool:
        return call.target.startswith(PREFIX) and not call.origin

    async def handle(self, call: Call) -> None:
        await call.read()
        try:
            plan = self._answer(call)
        except TapeError as error:
            plan = refusal(400, "bad_request", str(error))
        await play(call, plan)

    def _answer(self, call: Call) -> Plan:
        name, _, query = call.target.removeprefix(PREFIX).partition("?")
        if (call.method, name) == ("GET", "report"):
            ledger = self._ledgers.get(text_header(call, "x-ssetape-tag")) or _Ledger()
            return document(200, ledger.report())
        if (call.method, name) == ("POST", "audit"):
            return document(200, audit(_posted(call, dict(parse_qsl(query)))))
        return refusal(404, "no_route", f"there are GET {PREFIX}report and POST {PREFIX}audit")


def _posted(call: Call, parameters: dict[str, str]) -> Recording:
    body = call.upload.content
    if isinstance(body, str):
        raise TapeError("the body is too large to audit")
    return Recording(
        request=Request(method="POST", path=parameters.get("path", "/")),
        status=200,
        headers=[("content-type", call.header("content-type") or "")],
        chunks=[body],
        ending="clean",
        dialect=dialects.check_name(parameters.get("dialect") or None),
    )
