"""A SOURCE: an id, a request id, `last`, a run, or a file of any format that ssetape reads."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from ssetape import dialects, formats
from ssetape.audit.judge import SOUND, audit
from ssetape.audit.reading import may_be_answer
from ssetape.core.errors import TapeError
from ssetape.core.recording import Recording
from ssetape.core.words import count
from ssetape.store import Store, files, runs
from ssetape.store.runs import is_run as is_run
from ssetape.store.shelf import Shelf, StoredShelf

T = TypeVar("T")
Source = int | files.PathLike | Recording


def is_file(source: Source) -> bool:
    if isinstance(source, str):
        is_name = source == "last" or source.isdigit() or is_run(source)
        return source == "-" or (not is_name and os.path.exists(source) and not os.path.isdir(source))
    return isinstance(source, os.PathLike)


def is_store(path: Path) -> bool:
    # A pipe can be read only once, so only regular files are looked into.
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(len(files.MAGIC)) == files.MAGIC


def load(source: Source, db: files.PathLike | None = None, dialect: str | None = None) -> list[Recording]:
    """The one or more recordings that a SOURCE names."""
    return _read(source, db, dialect, keep_prompts=None)


def load_to_write(
    source: Source, db: files.PathLike | None, keep_prompts: bool, dialect: str | None = None
) -> list[Recording]:
    """The same, for a store or a file: wherever they come from, each is redacted once, by today's rules."""
    return _read(source, db, dialect, bool(keep_prompts))


def _read(source: Source, db: files.PathLike | None, dialect: str | None, keep_prompts: bool | None) -> list[Recording]:
    dialects.check_name(dialect)
    if _is_capture(source):
        return some(source, formats.read(Path(str(source)), keep_prompts, dialect))
    with opened(source, db, dialect) as shelf:
        recordings = list(shelf)
    if keep_prompts is not None:
        for recording in recordings:
            formats.redact(recording, keep_prompts)
    return recordings


def load_all(sources: Iterable[Source], db: files.PathLike | None, dialect: str | None = None) -> list[Recording]:
    return [recording for source in sources for recording in load(source, db, dialect)]


@contextmanager
def opened(source: Source, db: files.PathLike | None = None, dialect: str | None = None) -> Iterator[Shelf]:
    """As `load`, but those of a store are read only as they are used."""
    dialects.check_name(dialect)
    if isinstance(source, Recording):
        source.dialect = dialect or source.dialect
        yield Shelf([source])
    elif _is_capture(source):
        yield Shelf(load(source, db, dialect))
    elif is_file(source):
        with Store(str(source), read_only=True, audits=False) as other:
            yield StoredShelf(other, some(source, other.ids()), dialect)
    elif _looks_like_path(str(source)) and not files.locate(db).exists():
        raise _no_file(str(source))
    else:
        with Store(db, audits=False) as store:
            yield StoredShelf(store, _ids(store, str(source)), dialect)


def _is_capture(source: Source) -> bool:
    """Whether it is a file, and no store."""
    return is_file(source) and not is_store(Path(str(source)))


def some(source: Source, found: list[T]) -> list[T]:
    if not found:
        raise TapeError(f"{source} holds no recordings")
    return found


def _looks_like_path(name: str) -> bool:
    return not is_run(name) and ("/" in name or os.sep in name or bool(Path(name).suffix))


def _ids(store: Store, name: str) -> list[int]:
    if is_run(name):
        return runs.recording_ids(store, runs.find(store, name))
    if number := store.find(name):
        return [number]
    if _looks_like_path(name):
        raise _no_file(name)
    raise TapeError(f"there is no recording {name!r} in {store.path}; `ssetape list` shows what is there")


def _no_file(name: str) -> TapeError:
    return TapeError(f"{name} is a folder, not a file" if os.path.isdir(name) else f"there is no file {name}")


def lasting_name(source: str, recordings: Sequence[Recording]) -> str:
    """A name for what was loaded that will mean the same tomorrow, as `last` will not."""
    if is_file(source):
        return source
    if is_run(source):
        return f"{runs.PREFIX}{recordings[0].run}"
    return str(recordings[0].id)


def pick(recordings: Sequence[T], at: int) -> T:
    return recordings[index_of(recordings, at)]


def index_of(recordings: Sized, at: int) -> int:
    if not 1 <= at <= len(recordings):
        raise TapeError(f"--at {at} is out of range: the source holds {count(len(recordings), 'recording')}")
    return at - 1


def most_telling(shelf: Shelf) -> int:
    """The place, from 1, of the first recording that went wrong, or else of the last. Streams come first."""
    if len(shelf) == 1:
        return 1
    return _first_wrong(shelf, _is_stream_or_error) or _first_wrong(shelf, lambda _: True)


def _is_stream_or_error(recording: Recording) -> bool:
    return may_be_answer(recording) or (recording.status or 0) >= 400


def _first_wrong(shelf: Shelf, counts: Callable[[Recording], bool]) -> int:
    """Or else the last of those that count, and 0 if none does."""
    found = 0
    for place, (recording, known) in enumerate(shelf.judged(), 1):
        if counts(recording):
            found = place
            if (known or audit(recording)).outcome not in SOUND:
                break
    return found
