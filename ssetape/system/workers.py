"""Spreads long work over the machine's cores, where a fork lets workers share its input: on Linux.

Workers that start afresh must be sent their input, which costs about as much as they save. A fork carries over
locks and open files, so this is only for the `ssetape` command, before it has a thread or an open store.
"""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from multiprocessing import get_context, parent_process
from typing import Any, TypeVar

T = TypeVar("T")
_MOST_WORKERS = 4  # more would only wait for the one process that takes their results
_JOBS_AT_A_TIME = 16
_jobs: Sequence[Callable[[], Any]] = ()  # in a worker


def count() -> int:
    if sys.platform == "linux":
        return min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
    else:
        return 1


@contextmanager
def spread(jobs: Sequence[Callable[[], T]]) -> Iterator[Iterator[T]]:
    """The jobs' results, in order. A job that fails in a worker, for whatever reason, is done again here."""
    batches = [slice(start, start + _JOBS_AT_A_TIME) for start in range(0, len(jobs), _JOBS_AT_A_TIME)]
    with ExitStack() as stack:
        gc.freeze()  # a collection in a worker would touch, and so copy, all that it shares with us
        stack.callback(gc.unfreeze)
        try:
            pool = ProcessPoolExecutor(count(), get_context("fork"), _begin, (jobs,))
            stack.callback(pool.shutdown, cancel_futures=True)
            results = _results([(jobs[batch], pool.submit(_work, batch)) for batch in batches])
        except (OSError, RuntimeError):  # a sandbox may allow no semaphores, or no more processes
            results = (job() for job in jobs)
        yield results


def _results(under_way: list[tuple[Sequence[Callable[[], T]], Future[list[T]]]]) -> Iterator[T]:
    under_way.reverse()
    while under_way:
        jobs, future = under_way.pop()  # so that a result is let go once it is used
        if future.exception():
            yield from (job() for job in jobs)
        else:
            yield from future.result()


def _work(batch: slice) -> list[Any]:
    return [job() for job in _jobs[batch]]


def _begin(jobs: Sequence[Callable[[], Any]]) -> None:
    """Ctrl-C is the parent's to handle, and a worker ends with it, even if it is killed."""
    global _jobs
    _jobs = jobs
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)
