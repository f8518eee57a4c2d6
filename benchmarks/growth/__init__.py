"""Each feature, through each interface, at one size and at ten times that. No cost may grow faster than its input.

A group makes its inputs for a size and yields its works, in an empty folder. A figure is the CPU time of this
process and its children, so it counts the client's too. BENCH_ONLY is a pattern for the groups' names.
"""

import gc
import os
import re
import resource
from collections.abc import Callable, Iterator
from contextlib import chdir
from tempfile import TemporaryDirectory

from benchmarks.growth import reading, serving
from benchmarks.growth.inputs import Work

Group = Callable[[int], Iterator[Work]]
_GROUPS: list[tuple[Group, int, str]] = [
    (reading.long_stream, 10_000, "events"),
    (reading.dialects, 10_000, "events"),
    (reading.many_recordings, 200, "recordings"),
    (reading.long_conversation, 50, "turns"),
    (serving.long_replay, 10_000, "events"),
    (serving.many_requests, 200, "recordings"),
    (serving.long_agent, 50, "turns"),
    (serving.large_requests, 1, "MB"),
    (serving.socket_turns, 100, "turns"),
    (serving.pytest_sweeps, 1_000, "events"),
]


def _cpu_ms() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages) * 1000


def _measure(group: Group, size: int) -> dict[str, float]:
    took = {}
    with TemporaryDirectory(prefix="ssetape-bench-") as folder, chdir(folder):
        for title, work in group(size):
            gc.collect()  # or one work would pay for another's garbage
            before_ms = _cpu_ms()
            work()
            took[title] = _cpu_ms() - before_ms
    return took


def run() -> None:
    for group, size, unit in _GROUPS:
        if not re.search(os.environ.get("BENCH_ONLY", ""), group.__name__):
            continue
        small, large = _measure(group, size), _measure(group, size * 10)
        print(f"{group.__name__.replace('_', ' ')}: ms for {size:,} {unit}, and for {size * 10:,}")
        for title in small:
            print(f"{small[title]:8,.0f} {large[title]:8,.0f}  {title}", flush=True)
