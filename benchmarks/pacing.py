"""How far from its recorded time each replayed chunk reaches a client, counted from the request's sending."""

import asyncio
import time
from pathlib import Path

import uvloop

from benchmarks.common import SSETAPE, chat_recording, free_port, listening, percentile
from benchmarks.load import Client
from ssetape.formats import fixture


async def errors_ms(port: int, due: list[float], wait_s: float, **own_headers: str) -> list[float]:
    await asyncio.sleep(wait_s)
    arrivals: list[float] = []
    transport, client = await asyncio.get_running_loop().create_connection(
        lambda: Client(lambda _: arrivals.append(time.perf_counter())), "127.0.0.1", port
    )
    started = time.perf_counter()
    await client.ask(transport, **own_headers)
    transport.close()
    return [(at - started) * 1000 - ms for at, ms in zip(arrivals, due, strict=True)]


async def measure(clients: int, events: int) -> None:
    recording, port = chat_recording(events, gap_ms=20.3), free_port()
    Path("tape.jsonl").write_bytes(fixture.write([recording]))
    with listening([SSETAPE, "replay", "tape.jsonl", "--port", str(port)], port):
        runs = await asyncio.gather(*(errors_ms(port, recording.times, n / clients) for n in range(clients)))
    errors = [abs(error) for each in runs for error in each]
    drift = percentile(runs[0][-100:], 50) - percentile(runs[0][:100], 50)
    spread = ", ".join(f"p{rank} {percentile(errors, rank):.2f} ms" for rank in (50, 99))
    print(f"{clients} at once, for {recording.end_ms / 1000:.0f} s: {spread}, drift {drift:+.2f} ms", flush=True)


async def beside_a_large_one() -> None:
    """One replay runs while a large recording is asked for, in ways that each need a plan of their own."""
    recording, large, port = chat_recording(250), chat_recording(40_000, seed=1), free_port()
    Path("tape.jsonl").write_bytes(fixture.write([recording, large]))

    async def ask_for_large() -> None:
        for shaping in ({"fault": "error@90%"}, {"split": "1"}, {"restyle": "crlf"}, {}):
            await asyncio.sleep(0.3)
            transport, client = await asyncio.get_running_loop().create_connection(
                lambda: Client(lambda _: transport.close()),  # noqa: B023
                "127.0.0.1",
                port,
            )
            await client.ask(transport, source=large.request_id, **shaping)

    with listening([SSETAPE, "replay", "tape.jsonl", "--port", str(port)], port):
        errors, _ = await asyncio.gather(
            errors_ms(port, recording.times, 0, source=recording.request_id), ask_for_large()
        )
    print(f"beside the planning of {large.size / 1e6:.0f} MB: at most {max(errors):.0f} ms late", flush=True)


def run() -> None:
    uvloop.run(measure(1, 2960))
    uvloop.run(measure(200, 500))
    uvloop.run(beside_a_large_one())
