"""What a listing needs to know of audits. It is apart so that one starts without loading every dialect."""

from typing import Any, Literal

from msgspec import Struct

Outcome = Literal[
    "failed", "malformed", "cancelled", "interrupted", "streaming", "limited", "unverified", "complete", "unaudited"
]


class ToolCall(Struct):
    id: str
    name: str
    arguments: Any  # None unless the call is complete
    arguments_raw: str
    complete: bool
