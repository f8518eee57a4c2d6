"""The two recordings that `diff` compares. Where one is not named exactly, it is the other side of a hop."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from ssetape.api import sources
from ssetape.audit import hops
from ssetape.core.errors import TapeError
from ssetape.core.recording import Recording
from ssetape.store import Store, files
from ssetape.store import hops as stored_hops


class Pair(NamedTuple):
    a: Recording
    b: Recording
    was_searched: bool


def pair(a: str, b: str | None, db: files.PathLike | None, dialect: str | None) -> Pair:
    with ExitStack() as stack:
        first = stack.enter_context(sources.opened(a, db, dialect))
        second: Sequence[Recording] = stack.enter_context(sources.opened(b, db, dialect)) if b else ()
        if len(first) == len(second) == 1:
            return Pair(first[0], second[0], False)
        if len(first) > 1 and len(second) != 1:
            advice = "name one by its id, after importing it if it is a file"
            raise TapeError(f"{a} holds {len(first)} recordings: {advice}")
        named = first[0] if len(first) == 1 else second[0]
        if b is None:
            return Pair(named, _in_store(a, named, db, dialect), True)
        if len(first) == 1:
            return Pair(named, _among(b, second, named), True)
        return Pair(_among(a, first, named), named, True)


def _in_store(name: str, recording: Recording, db: files.PathLike | None, dialect: str | None) -> Recording:
    if sources.is_file(name):
        raise TapeError(f"{name} is a file, so diff needs a second SOURCE")
    with Store(db) as store:
        other = stored_hops.other_side(store, recording, dialect)
    if other is None:
        raise TapeError(
            f"no recording is the other side of {recording.label}: none to another host was live with it "
            "and says the same. Name the second one"
        )
    return other


def _among(name: str, candidates: Sequence[Recording], recording: Recording) -> Recording:
    if other := hops.other_side(recording, candidates):
        return other
    raise TapeError(
        f"{name} holds {len(candidates)} recordings, and none is the other side of {recording.label}: "
        "import it, and compare two by id"
    )
