"""Recordings in files. Each format is a module with `read` and, if it can be written, `write`.

`read` gives recordings, or for each a function that makes it, which lets an import share that work out.
"""

import os
import sys
from collections.abc import Callable, Sequence
from copy import deepcopy
from datetime import datetime
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import BinaryIO, TypeVar

from msgspec.structs import replace

from ssetape.audit.judge import audit
from ssetape.core.errors import TapeError
from ssetape.core.recording import Recording
from ssetape.formats import captured, detect, raw

MAX_FILE_BYTES = 512 << 20
_BLOCK_BYTES = 1 << 20
_OPENING_BYTES = 2 << 10
_LONGEST_MS = 1e12
_WRITTEN = {".jsonl": "fixture", ".har": "har"}
Writer = Callable[[list[Recording]], bytes]
Maker = Callable[[], Recording]
T = TypeVar("T")


def _module(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")


def read(path: Path, keep_prompts: bool | None = None, dialect: str | None = None) -> list[Recording]:
    """The recordings in a file, or in standard input for `-`.

    Give `keep_prompts` if they are to be written somewhere: all are then redacted, once, by today's rules.
    Otherwise a fixture is served as it stands, and a capture loses its secrets but not its prompts.
    """
    return [make() for make in makers(path, keep_prompts, dialect)]


def makers(path: Path, keep_prompts: bool | None = None, dialect: str | None = None) -> list[Maker]:
    """The same, with as much of each recording's work as can be left to a call of its own."""
    found = _naming(path, lambda: _makers(_content(path), _suffix(path), keep_prompts, dialect))
    return [partial(_naming, path, make) for make in found]


def _naming(path: Path, work: Callable[[], T]) -> T:
    """The work's result, or an error that names the file."""
    try:
        return work()
    except OSError as error:
        raise TapeError(f"cannot read {path}: {error.strerror}") from None
    except TapeError as error:
        name = "standard input" if str(path) == "-" else path
        raise TapeError(f"{name}: {error}") from None


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _content(path: Path) -> bytes:
    if str(path) == "-":
        return _read_all(sys.stdin.buffer)
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        _check_size(size)
        return _read_all(file, size)


def _read_all(file: BinaryIO, expected: int = 0) -> bytes:
    """By blocks: a pipe has no size, and one read of the limit would allocate that much."""
    blocks = []
    size = 0
    while block := file.read(max(expected - size, _BLOCK_BYTES)):
        blocks.append(block)
        size += len(block)
        _check_size(size)
    return b"".join(blocks)


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise TapeError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")


def parse(data: bytes, suffix: str, keep_prompts: bool | None = None, dialect: str | None = None) -> list[Recording]:
    return [make() for make in _makers(data, suffix, keep_prompts, dialect)]


def _makers(data: bytes, suffix: str, keep_prompts: bool | None, dialect: str | None) -> list[Maker]:
    data = detect.unwrap(data)
    name = detect.format_of(data, suffix)

    def make(number: int, entry: Recording | Maker) -> Recording:
        recording = entry if isinstance(entry, Recording) else entry()
        _check(number, recording)
        recording.dialect = dialect or recording.dialect
        if keep_prompts is not None:
            redact(recording, keep_prompts)
        elif name != "fixture":
            redact(recording, keep_prompts=True)
        recording.request_id = recording.request_id or _request_id(recording)
        return recording

    return [partial(make, number, entry) for number, entry in enumerate(_entries(name, data, suffix), 1)]


def redact(recording: Recording, keep_prompts: bool) -> Recording:
    from ssetape.core import redact as rules  # slow to import, and a store or a fixture is read without them

    return rules.redact(recording, keep_prompts)


def _entries(name: str, data: bytes, suffix: str) -> Sequence[Recording | Maker]:
    if name == "raw":
        return raw.read(data, suffix)  # a BOM is one of a body's bytes
    entries: list[Recording | Maker] = _module(name).read(detect.without_bom(data))
    return entries


def _request_id(recording: Recording) -> str:
    return recording.provider_id or _message_id(recording) or captured.generated_id(recording)


def _message_id(recording: Recording) -> str | None:
    """A stream gives it at its start, so a long one is rarely read whole for it."""
    if recording.size > _OPENING_BYTES and recording.is_stream:
        opening = replace(recording, chunks=[recording.chunks[0][:_OPENING_BYTES]], times=None)
        if found := audit(opening).message_id:
            return found
    return audit(recording).message_id


def _check(number: int, recording: Recording) -> None:
    """Refuse values that no exchange can have had."""
    if recording.status is not None and not 100 <= recording.status <= 999:
        raise TapeError(f"recording {number} has the status {recording.status}")
    if not all(0 <= (ms or 0) <= _LONGEST_MS for ms in (recording.headers_ms, recording.end_ms)):
        raise TapeError(f"recording {number} has an impossible time")
    if recording.started_at and not _is_a_moment(recording.started_at):
        raise TapeError(f"recording {number} has a start that is no ISO time with a zone")


def _is_a_moment(text: str) -> bool:
    try:
        return datetime.fromisoformat(text).tzinfo is not None
    except ValueError:
        return False


def writer(path: Path) -> Writer:
    """The function that writes the format which the file's extension names. It redacts nothing."""
    suffix = ".jsonl" if str(path) == "-" else path.suffix.lower()
    if suffix in raw.SUFFIXES:
        return partial(raw.write, suffix=suffix)
    if suffix not in _WRITTEN:
        raise TapeError(f"cannot tell the format of {path}: end its name in {', '.join([*_WRITTEN, *raw.SUFFIXES])}")
    write: Writer = _module(_WRITTEN[suffix]).write
    return write


def save(path: Path, data: bytes) -> None:
    """Write the whole file or none of it."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(data)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise TapeError(f"cannot write {path}: {error.strerror}") from None


def for_git(recordings: list[Recording], keep_prompts: bool) -> bytes:
    """A fixture that is safe to commit, whichever version or options recorded these."""
    return writer(Path("-"))([redact(each, keep_prompts) for each in deepcopy(recordings)])


def append_for_git(path: Path, recordings: list[Recording], keep_prompts: bool) -> None:
    before = b""
    if path.exists():
        before = detect.unwrap(path.read_bytes()).rstrip() + b"\n"
    save(path, before + for_git(recordings, keep_prompts))
