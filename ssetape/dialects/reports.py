"""Whether a JSON object is a server's report of an error, in a format that may be no dialect's."""

import re

from ssetape.core.jsonish import as_count, dig
from ssetape.dialects.assembly import Payload

# An object with no field but these is a report. One with more may be a job that once failed.
_REPORT_FIELDS = frozenset(
    {"error", "type", "object", "message", "detail", "details", "code", "param", "status", "status_code", "statusCode"}
    | {"success", "ok", "error_description", "request_id", "user_id", "jsonrpc", "id", "errors", "msg"}
)
_STATUS_FIELDS = ("code", "status", "status_code", "statusCode")
_WORDS_FIELDS = ("message", "msg", "detail")
# Every report has one of these, so most events need not be parsed to be cleared.
MAY_BE_REPORT = re.compile(rb'"(?:errors?|message|msg|detail|base_resp)"')


def calls_itself_error(payload: Payload) -> bool:
    return bool(payload.get("error")) or "error" in (payload.get("type"), payload.get("object"))


def is_only_an_error(payload: Payload) -> bool:
    """Whether it says that something failed, and nothing else. Empty fields say nothing, as GraphQL's `data: null`."""
    if not all(name in _REPORT_FIELDS for name, value in payload.items() if value):
        return False
    has_status = any(400 <= (as_count(payload.get(name)) or 0) < 600 for name in _STATUS_FIELDS)
    has_errors = isinstance(payload.get("errors"), list) and bool(payload["errors"])
    return calls_itself_error(payload) or has_errors or (has_status and any(map(payload.get, _WORDS_FIELDS)))


def in_place_of_answer(payload: Payload) -> bool:
    """The same for what a model's endpoint sent, and its dialect could not read. `base_resp` is MiniMax's."""
    return is_only_an_error(payload) or bool(dig(payload, "base_resp", "status_code"))
