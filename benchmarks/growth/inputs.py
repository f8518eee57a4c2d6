"""Made-up recordings and requests of any size."""

import json
import shlex
import subprocess
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from random import Random

import yaml
from msgspec.structs import replace

from benchmarks.common import CHAT_END, SSETAPE, WORDS, chat_event, chat_recording
from ssetape import formats
from ssetape.core.fingerprint import fingerprint
from ssetape.core.recording import Recording, Request
from ssetape.core.words import timestamp
from tests.streams import chat, tool
from tests.support import events

Work = tuple[str, Callable[[], object]]
PATH = "/v1/chat/completions"


def command(words: str) -> Work:
    return words, partial(subprocess.run, [SSETAPE, *shlex.split(words)], check=True, capture_output=True)


def save(name: str, recordings: list[Recording]) -> None:
    if name.endswith(".yaml"):
        cassette = {"interactions": list(map(_interaction, recordings))}
        Path(name).write_text(yaml.dump(cassette, Dumper=yaml.CSafeDumper))
    else:
        Path(name).write_bytes(formats.writer(Path(name))(recordings))


def _interaction(recording: Recording) -> dict[str, object]:
    sent = recording.request
    request = {"method": sent.method, "uri": sent.url, "headers": dict(sent.headers), "body": recording.request_id}
    body = {"string": b"".join(recording.chunks).decode()}
    return {"request": request, "response": {"status": {"code": 200}, "headers": dict(recording.headers), "body": body}}


def prose(seed: int, words: int) -> str:
    return " ".join(Random(seed).choices(WORDS, k=words))


def body(messages: list[dict[str, object]], system: str = "recorded") -> bytes:
    """Two bodies whose `system` differs are near each other, as an app's are when its prompt holds the time."""
    messages = [{"role": "system", "content": f"It is {system}."}, *messages]
    return json.dumps({"model": "bench-model", "stream": True, "messages": messages}).encode()


def question(number: int) -> list[dict[str, object]]:
    return [{"role": "user", "content": prose(number, 40)}]


def answered(number: int, sent: bytes, chunks: list[bytes] | None = None, keep: bool = False) -> Recording:
    """The calls of a run are ten seconds apart."""
    recording = chat_recording(50, seed=number)
    request = Request(method="POST", path=PATH, url=recording.request.url)
    started = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=10 * number)
    recording = replace(recording, request=fingerprint(request, sent, keep), started_at=timestamp(started))
    if chunks:
        recording.chunks, recording.times = chunks, [20.0 * (1 + n) for n in range(len(chunks))]
    return recording


def agent_bodies(turns: int, system: str = "recorded") -> list[bytes]:
    """Each holds the whole conversation so far, so their bytes grow with the square of the turns."""
    messages, bodies = question(0), []
    for turn in range(turns):
        bodies.append(body(messages, system))
        call = {"id": f"call_{turn}", "type": "function", "function": {"name": "look", "arguments": "{}"}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"call_{turn}", "content": prose(turn, 20)})
    return bodies


def agent_run(turns: int) -> list[Recording]:
    def calling(turn: int) -> list[bytes]:
        payloads = tool('{"at":', id=f"call_{turn}", name="look"), tool(f"{turn}}}"), chat("tool_calls"), b"[DONE]"
        return list(map(events, payloads))

    return [answered(turn, sent, calling(turn)) for turn, sent in enumerate(agent_bodies(turns))]


def both_sides(count: int) -> tuple[Recording, Recording]:
    """A model's stream, and the same as an app's server passed it on, less one word in a thousand."""
    words = [f"{word} " for word in prose(0, count).split()]
    model = chat_recording(count + 2)
    model.chunks = [*map(chat_event, words), *CHAT_END]
    kept = [number for number in range(count) if number % 1000 != 999]
    served = replace(model, request=Request(method="POST", path="/ask", url="http://app.test/ask"), request_id="app")
    served.chunks = [events({"type": "token", "delta": {"text": words[number]}}) for number in kept]
    served.times = [20.0 * number + 25 for number in kept]
    return model, served
