"""Some recordings, in order. Those of a store are read only as they are asked for, since a run may have millions."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from ssetape.audit.judge import Audit, ToolCall
from ssetape.audit.outline import Judged
from ssetape.core.recording import Recording
from ssetape.store.database import Store
from ssetape.store.version import AUDIT_VERSION

_GIST = """SELECT outcome, broken, verdict, model, text, tool_calls FROM recordings
    WHERE id = ? AND audit_version = ? AND ending != 'open'"""
_decode_calls = msgspec.json.Decoder(list[ToolCall]).decode


class Shelf(Sequence[Recording]):
    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._recordings = recordings

    def __len__(self) -> int:
        return len(self._recordings)

    def __getitem__(self, index: Any) -> Any:
        return self._recordings[index]

    @property
    def ids(self) -> Sequence[int | None]:
        return [recording.id for recording in self._recordings]

    def to_audit(self, index: int) -> Recording:
        """One whose body is only to be audited, which takes less memory."""
        recording: Recording = self[index]
        return recording

    def judged(self) -> Iterator[Judged]:
        return map(self.judged_at, range(len(self)))

    def judged_at(self, index: int) -> Judged:
        return Judged(self[index])


class StoredShelf(Shelf):
    def __init__(self, store: Store, numbers: Sequence[int], dialect: str | None = None) -> None:
        """`dialect` is the one to read them in, in place of their own."""
        self._store, self._numbers, self._dialect = store, numbers, dialect

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        return self._in_dialect(self._store.load(self._numbers[index]))

    @property
    def ids(self) -> Sequence[int]:
        return self._numbers

    def to_audit(self, index: int) -> Recording:
        return self._in_dialect(self._store.load_to_audit(self._numbers[index]))

    def judged_at(self, index: int) -> Judged:
        """No body is read where the stored audit holds: it is by today's rules, and of what the app got."""
        number = self._numbers[index]
        details = self._store.details(number)
        if not (self._dialect or details.delivered) and (gist := self._gist(number)):
            return Judged(details, gist)
        return Judged(self.to_audit(index))

    def _gist(self, number: int) -> Audit | None:
        """As much of the stored audit as an outline tells. None if that is stale, or the stream is still open."""
        row = self._store.connection.execute(_GIST, (number, AUDIT_VERSION)).fetchone()
        if row is None:
            return None
        outcome, broken, verdict, model, text, calls = row
        gist = Audit(outcome=outcome, broken=bool(broken), verdict=verdict, model=model, text=text)
        try:
            gist.tool_calls = _decode_calls(calls)
        except (ValueError, RecursionError):  # such as arguments that are nested too deeply
            return None
        return gist

    def _in_dialect(self, recording: Recording) -> Recording:
        recording.dialect = self._dialect or recording.dialect
        return recording
