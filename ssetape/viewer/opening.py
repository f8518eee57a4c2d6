"""What `view SOURCE` shows: which store, and which of its pages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlencode

from msgspec import structs

from ssetape.api import sources
from ssetape.core.errors import TapeError
from ssetape.core.recording import Run
from ssetape.store import Store, files, runs
from ssetape.store.filters import Filter


@dataclass
class Origin:
    """How a command names a recording: a SOURCE, and the settings that pick it out of that."""

    source: str
    settings: dict[str, Any]


@dataclass
class ShownStore:
    """A store to show. One that holds copies is gone with the viewer, so commands must name their origins."""

    path: Path
    read_only: bool = False
    origins: dict[int, Origin] = field(default_factory=dict)

    def open(self) -> Store:
        return Store(self.path, read_only=self.read_only)

    def origin(self, number: int) -> Origin:
        return self.origins.get(number) or Origin(str(number), {"db": str(self.path)})


@contextmanager
def opened(
    names: Sequence[str], db: str | None, dialect: str | None, wanted: Filter
) -> Iterator[tuple[ShownStore, str]]:
    """The store, and the path of the page to start at. One that cannot be shown where it lies is copied."""
    wanted.where()  # which refuses a bad filter now, and not on the page
    store = files.locate(db).absolute()
    only = names[0] if len(names) == 1 and not dialect else None
    if not names:
        if dialect:
            raise TapeError("--dialect needs a SOURCE to read")
        yield ShownStore(store), _list_page(wanted)
    elif only and not sources.is_file(only):
        yield ShownStore(store), _page_in(store, only, wanted)
    elif only and sources.is_store(Path(only)):
        yield ShownStore(Path(only).absolute(), read_only=True), _list_page(wanted)
    else:
        with TemporaryDirectory(prefix="ssetape-", ignore_cleanup_errors=True) as folder:
            shown = ShownStore(Path(folder, "view.db"))
            for name in names:
                _copy(name, store, dialect, shown)
            yield shown, _page_of_copies(len(names), len(shown.origins), wanted)


def _list_page(wanted: Filter) -> str:
    query: list[tuple[str, Any]] = [("outcome", outcome) for outcome in wanted.outcomes]
    for name, value in structs.asdict(wanted).items():
        if value is True:
            query.append((name, 1))
        elif name != "outcomes" and value is not None and value is not False:
            query.append((name, value))
    return f"/?{urlencode(query)}" if query else ""


def _page_in(store: Path, name: str, wanted: Filter) -> str:
    is_filtered = wanted != Filter()
    if runs.is_run(name):
        with Store(store) as found:
            run = runs.find(found, name)
        return _list_page(structs.replace(wanted, run=run)) if is_filtered else f"/runs/{run}"
    (recording,) = sources.load(name, store)
    if is_filtered:
        raise TapeError(f"{name} is one recording, so there is nothing to filter")
    return f"/recordings/{recording.id}"


def _page_of_copies(names: int, recordings: int, wanted: Filter) -> str:
    if wanted != Filter():
        return _list_page(wanted)
    if recordings == 1:
        return "/recordings/1"
    if names == 1:
        return "/runs/1"
    if names == recordings == 2:
        return "/compare?a=1&b=2"
    return ""


def _copy(name: str, db: Path, dialect: str | None, shown: ShownStore) -> None:
    recordings = sources.load(name, db, dialect)
    with Store(shown.path, create=True) as store:
        added = store.add(recordings, Run(file=Path(name).name))
        # A recording that an earlier SOURCE held too is not added again.
        left = iter(enumerate(recordings, 1))
        for number in added:
            request_id = store.details(number).request_id
            place, recording = next(each for each in left if each[1].request_id == request_id)
            if name == "-":
                origin = Origin(fixture_name(number), {})
            elif not sources.is_file(name):
                origin = Origin(str(recording.id), {"db": str(db), "dialect": dialect})
            else:
                origin = Origin(str(Path(name).absolute()), {"dialect": dialect})
                if len(recordings) > 1:
                    origin.settings |= {"match": "order", "at": place}
            shown.origins[number] = origin


def fixture_name(number: int) -> str:
    """What a recording's download is called."""
    return f"recording-{number}.jsonl"
