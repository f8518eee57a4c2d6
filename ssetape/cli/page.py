"""`show`: one recording as a page, with the verdict first."""

from collections.abc import Iterator, Sequence
from itertools import islice
from textwrap import indent
from typing import Any

from ssetape.audit.conduct import Lapse
from ssetape.audit.judge import Audit, Choice, ToolCall
from ssetape.audit.outline import Attempt
from ssetape.audit.stream import Stream
from ssetape.cli import run_page
from ssetape.cli.facts import facts
from ssetape.cli.render import coloured
from ssetape.cli.terminal import bold, dim, line, styled, table, wrapped
from ssetape.cli.timeline import timeline
from ssetape.core.recording import Recording
from ssetape.core.words import clip, count, local_time, printable, seconds, without_base64
from ssetape.framing.base import Event

_MOST_TEXT = 4000
_MOST_MESSAGES = 10
_NOT_PROSE = ("Timeline", "Replay")


def headline(result: Audit) -> str:
    return coloured(result.outcome, result.broken) + line(result.verdict.removeprefix(result.outcome))


def page(stream: Stream, result: Audit, attempts: list[Attempt], conduct: list[Lapse], repeat: str) -> str:
    recording = stream.recording
    opening = [headline(result)]
    if recording.ending != "open":
        opening += [_warning(call) for call in result.tool_calls if not call.complete]
    sections = [
        ("Timeline", timeline(stream)),
        *_answers(result),
        ("Body", _body(stream) if result.text is None else ""),
        ("Findings", _findings(stream, result)),
        ("Attempts", _attempts(attempts, recording)),
        ("Conduct", run_page.lapses(conduct)),
        ("Replay", line(repeat)),
    ]
    blocks = [f"{bold(title)}\n{_section(title, body)}" for title, body in sections if body]
    return "\n\n".join([wrapped("\n".join(opening)), facts(recording, result), *blocks])


def _warning(call: ToolCall) -> str:
    name = call.name or "with no name"
    return line(f"Tool call {name} is incomplete and must not be run: {call.arguments_raw[:300]}")


def _answers(result: Audit) -> Iterator[tuple[str, str]]:
    """The titles and texts of what the model said, in each of its choices."""
    answer = "Answer" if result.whole else "Answer so far"
    choices: dict[str, Choice | Audit] = {f" of choice {each.index} ({each.outcome})": each for each in result.choices}
    for suffix, choice in (choices or {"": result}).items():
        yield f"Reasoning{suffix}", _text(choice.reasoning or "")
        yield f"{answer}{suffix}", _text(choice.text or "")
        yield f"Refusal{suffix}", _text(choice.refusal or "")
        yield f"Tool calls{suffix}", "\n".join(map(_call, choice.tool_calls))


def _section(title: str, body: str) -> str:
    if title in _NOT_PROSE:
        return indent(body, "  ")
    return wrapped(body, 2)


def _body(stream: Stream) -> str:
    """The start of a body that holds no answer."""
    if stream.recording.turn:
        text = "\n".join(clip(_shown(event)) for event in islice(stream.events, _MOST_MESSAGES))
        more = len(stream.events) - _MOST_MESSAGES
        if more > 0:
            text += f"\n[{more:,} more; --events lists all]"
        return printable(text)
    if b"\0" in stream.body.opening(1000):
        return ""
    text = stream.body.opening(_MOST_TEXT * 2).decode(errors="replace").strip()
    return _text(without_base64(text), 1000)


def _shown(event: Event) -> str:
    if event.name == "binary":
        return f"[{count(len(event.data), 'byte')}]"
    return without_base64(event.data.decode(errors="replace"))


def _text(text: str, most: int = _MOST_TEXT) -> str:
    if len(text) > most:
        gap = dim(f"[{count(len(text) - most, 'more character')}; --json or --raw has all]")
        return f"{printable(text[: most // 2])}\n{gap}\n{printable(text[-most // 2 :])}"
    return printable(text)


def _call(call: ToolCall) -> str:
    if call.complete:
        return f"{line(call.name)} {_text(call.arguments_raw or '{}', 1000)}"
    return f"{line(call.name)} {_text(call.arguments_raw, 1000)}  {styled('INCOMPLETE', 'bold red')}"


def _findings(stream: Stream, result: Audit) -> str:
    lines = []
    for finding in result.findings:
        event = "after event" if stream.is_past_its_event(finding) else "event"
        places = [f"{name} {n}" for name, n in ((event, finding.event), ("byte", finding.byte)) if n is not None]
        if finding.count > 1:
            places.append(f"{finding.count:,} times")
        colour = {"error": "red", "warning": "yellow", "info": "cyan"}[finding.severity]
        place = dim(f"({', '.join([finding.code, *places])})")
        lines.append(f"{styled(finding.severity, colour)}: {line(finding.message)} {place}")
    return "\n".join(lines)


def _attempts(attempts: list[Attempt], recording: Recording) -> str:
    lines = []
    for number, attempt in enumerate(attempts, 1):
        parts = [f"id {attempt.id}", attempt.request_id, run_page.status(attempt), attempt.outcome]
        parts.append(f"at {local_time(attempt.started_at, 'milliseconds')}")
        if attempt.gap_ms is not None:
            parts.append(f"{seconds(attempt.gap_ms)} after the last")
        mark = " (this one)" if attempt.id == recording.id else ""
        lines.append(line(f"{number}. {', '.join(parts)}{mark}"))
    return "\n".join(lines)


def _time(ms: float | None) -> str:
    return "unknown" if ms is None else f"{ms:.1f}"


def event_table(stream: Stream) -> str:
    listed = zip(stream.rows(), stream.events, strict=True)
    rows = ((row.seq, _time(row.t_ms), row.start, row.type, _shown(event)) for row, event in listed)
    return table(("event", "ms", "byte", "type", "data"), rows)


def chunks(recording: Recording) -> list[dict[str, Any]]:
    times: Sequence[float | None] = [None] * len(recording.chunks) if recording.times is None else recording.times
    return [
        {"seq": seq, "t_ms": ms, "size": len(chunk), "data": chunk.decode(errors="backslashreplace")}
        for seq, (ms, chunk) in enumerate(zip(times, recording.chunks, strict=True), 1)
    ]


def chunk_table(recording: Recording) -> str:
    rows = ((row["seq"], _time(row["t_ms"]), row["size"], without_base64(row["data"])) for row in chunks(recording))
    return table(("chunk", "ms", "bytes", "data"), rows)
