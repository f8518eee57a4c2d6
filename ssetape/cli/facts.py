"""The labelled lines at the top of `show`'s page."""

from typing import TYPE_CHECKING

from ssetape.cli.terminal import dim, line
from ssetape.core.recording import Recording
from ssetape.core.words import count, local_time, seconds

if TYPE_CHECKING:
    from ssetape.audit.judge import Audit

# The steps before the response's headers, in the order in which they happen.
STEPS = {
    "dns_ms": "DNS",
    "connect_ms": "connect",
    "tls_ms": "TLS",
    "upload_ms": "upload",
    "wait_ms": "wait for headers",
}
TIMINGS = {
    "first_byte_ms": "first byte",
    "first_token_ms": "first token",
    "longest_gap_ms": "longest gap",
    "duration_ms": "duration",
}


def facts(recording: Recording, result: "Audit") -> str:
    request = recording.request
    rows = {
        "Recording": _names(recording),
        "Request": [f"{request.method} {request.url}".strip()],
        "Response": _response(recording, result),
        "Transport": _transport(recording, result),
        "Timing": _timing(recording, result),
    }
    texts = {label: ", ".join(filter(None, parts)) for label, parts in rows.items()}
    return "\n".join(f"{dim(f'{label:<10}')}{line(text)}" for label, text in texts.items() if text)


def _labelled(label: str, value: object) -> str:
    return f"{label} {value}" if value else ""


def _names(recording: Recording) -> list[str]:
    names = [_labelled("id", recording.id), recording.request_id]
    names += [_labelled("run", recording.run), _labelled("tag", recording.tag)]
    if recording.started_at:
        names.append(local_time(recording.started_at))
    return names


def _response(recording: Recording, result: "Audit") -> list[str]:
    if recording.status is None and (delivered := recording.delivered):
        return [_labelled("HTTP", delivered.status) or "none", f"injected {recording.injected}"]
    parts = [_labelled("HTTP", recording.stated_status), f"dialect {result.dialect}", result.model or ""]
    parts += [f"ending {recording.ending}", count(recording.size, "byte")]
    if result.output_tokens is not None:
        tokens_in = "?" if result.input_tokens is None else result.input_tokens
        parts.append(f"{tokens_in} tokens in, {result.output_tokens} out")
    return parts


def _transport(recording: Recording, result: "Audit") -> list[str]:
    parts: list[str] = [recording.protocol or ""]
    if turn := recording.turn:
        parts += [f"socket {turn.socket}", _labelled("turn", turn.number)]
    if connection := recording.connection:
        parts.append("reused connection" if connection.reused else "new connection")
        for name, label in STEPS.items():
            if (ms := getattr(connection, name)) is not None:
                parts.append(f"{label} {seconds(ms)}")
    if result.provider_ms is not None:
        parts.append(f"the provider says {seconds(result.provider_ms)}")
    return parts


def _timing(recording: Recording, result: "Audit") -> list[str]:
    """A source with no times says `unknown`. One with times leaves out what never happened."""
    parts = []
    for name, label in TIMINGS.items():
        ms = getattr(result, name)
        if ms is not None or recording.times is None:
            parts.append(f"{label} {seconds(ms)}")
    if result.tokens_per_s is not None:
        parts.append(f"{result.tokens_per_s:,.0f} tokens a second")
    return parts
