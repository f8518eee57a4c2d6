"""The recordings that sources and filters name together, as `export` and `pin` take them."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ssetape import formats
from ssetape.api import sources
from ssetape.core.errors import TapeError
from ssetape.core.recording import Recording
from ssetape.store import Store
from ssetape.store.filters import Filter
from ssetape.store.shelf import Shelf, StoredShelf


def to_write(
    names: Sequence[str],
    db: str | None,
    wanted: Filter,
    keep_prompts: bool,
    at: int | None = None,
    dialect: str | None = None,
) -> list[Recording]:
    """With no source, the filters choose from the whole store. Of a store, only what is chosen is read."""
    if not names and wanted == Filter():
        raise TapeError("say what to export: a SOURCE, such as last or run:last, or a filter, such as --broken")
    chosen: list[formats.Maker] = []
    with ExitStack() as stack:
        if not names:
            store = stack.enter_context(Store(db))
            shelf: Shelf = StoredShelf(store, sorted(_matching(store, wanted)))
            chosen += (partial(_redacted, shelf, index, keep_prompts) for index in range(len(shelf)))
        for name in names:
            if sources.is_file(name):
                loaded = sources.load_to_write(name, db, keep_prompts, dialect)
                chosen += (partial(Shelf(loaded).__getitem__, index) for index in _among_loaded(loaded, wanted))
            else:
                shelf = stack.enter_context(sources.opened(name, db, dialect))
                chosen += (partial(_redacted, shelf, index, keep_prompts) for index in _among_stored(shelf, db, wanted))
        if not chosen:
            raise TapeError("no recordings match, so nothing was written")
        if at is not None:
            chosen = [sources.pick(chosen, at)]
        return [make() for make in chosen]


def _redacted(shelf: Shelf, index: int, keep_prompts: bool) -> Recording:
    return formats.redact(shelf[index], bool(keep_prompts))


def _matching(store: Store, wanted: Filter) -> set[int]:
    where, values = wanted.where()
    return {number for (number,) in store.connection.execute(f"SELECT id FROM recordings WHERE {where}", values)}


def _places(store: Store, numbers: Sequence[int | None], wanted: Filter) -> list[int]:
    matching = _matching(store, wanted)
    return [index for index, number in enumerate(numbers) if number in matching]


def _among_stored(shelf: Shelf, db: str | None, wanted: Filter) -> Sequence[int]:
    if wanted == Filter():
        return range(len(shelf))
    with Store(db) as store:
        return _places(store, shelf.ids, wanted)


def _among_loaded(recordings: list[Recording], wanted: Filter) -> Sequence[int]:
    if wanted == Filter():
        return range(len(recordings))
    # Filters are SQL, so a file's recordings go through a store of their own.
    with TemporaryDirectory(prefix="ssetape-") as folder, Store(Path(folder) / "tape.db", create=True) as store:
        return _places(store, store.add(recordings), wanted)
