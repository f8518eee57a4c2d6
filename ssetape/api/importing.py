"""Reads, redacts and audits a file's recordings for the `import` command: on several cores, if it is large."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ssetape import dialects, formats
from ssetape.api import sources
from ssetape.audit.judge import Audit, audit_for_store
from ssetape.core.errors import TapeError
from ssetape.core.recording import Recording
from ssetape.store.database import as_imported

# Less is done before workers would have paid for their start.
MANY = 100
LARGE_BYTES = 16 << 20


class Unreadable(Exception):
    """The file is at fault, and not the store. The message says how."""


class Incoming(NamedTuple):
    total: int
    recordings: Iterable[tuple[Recording, Audit | None]]


@contextmanager
def incoming(path: Path, keep_prompts: bool, dialect: str | None) -> Iterator[Incoming]:
    """Open the store only inside this. A fault of a large file may show only as its recordings are taken."""
    with _blaming_the_file():
        jobs = _jobs(path, bool(keep_prompts), dialect)  # to the formats, None would mean not to redact
    if len(jobs) >= MANY and os.path.isfile(path) and os.path.getsize(path) >= LARGE_BYTES:
        from ssetape.system import workers

        if workers.count() > 1:
            with workers.spread([partial(_audited, job) for job in jobs]) as results:
                yield Incoming(len(jobs), results)
            return
    recordings = [(_made(job), None) for job in jobs]
    del jobs  # which hold the whole file
    yield Incoming(len(recordings), recordings)


def _jobs(path: Path, keep_prompts: bool, dialect: str | None) -> list[formats.Maker]:
    dialects.check_name(dialect)
    if sources.is_store(path):
        return [partial(formats.redact, each, keep_prompts) for each in sources.load(path, None, dialect)]
    return sources.some(path, formats.makers(path, keep_prompts, dialect))


def _made(job: formats.Maker) -> Recording:
    with _blaming_the_file():
        return as_imported(job())


def _audited(job: formats.Maker) -> tuple[Recording, Audit]:
    recording = _made(job)
    return recording, audit_for_store(recording)


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    try:
        yield
    except TapeError as error:
        raise Unreadable(error) from None
