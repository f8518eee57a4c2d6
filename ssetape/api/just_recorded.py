"""The whole answers that `record_missing` has recorded so far, so that no request goes upstream twice."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path

from ssetape.audit.judge import WHOLE
from ssetape.core.errors import TapeError
from ssetape.core.fingerprint import fingerprint
from ssetape.core.ignore import Ignore
from ssetape.core.recording import Recording, Request
from ssetape.net.call import Call
from ssetape.store import Store
from ssetape.store.updates import Saved


class JustRecorded:
    def __init__(self, db: Path, ignore: Sequence[str]) -> None:
        self._db, self._ignore = db, Ignore(ignore)
        self._unread: list[Saved] = []
        self._by_key: defaultdict[Hashable, list[Recording]] = defaultdict(list)

    def note(self, saved: list[Saved]) -> None:
        self._unread += (each for each in saved if each.outcome in WHOLE and not each.broken)

    def like(self, call: Call) -> list[Recording]:
        """All that may match the call, which has been read, in the order in which they began."""
        self._catch_up()
        asked = fingerprint(Request(path=call.target, headers=call.headers), call.upload.content)
        return sorted(self._by_key.get(self._key(asked), ()), key=lambda recording: recording.id or 0)

    def _catch_up(self) -> None:
        unread, self._unread = self._unread, []
        if not (unread and self._db.exists()):
            return
        with Store(self._db, audits=False) as store:
            for saved in unread:
                with suppress(TapeError):  # it has been pruned
                    recording = store.load(saved.id)
                    if recording.request_id == saved.request_id:  # or the store is another by now
                        self._by_key[self._key(recording.request)].append(recording)

    def _key(self, request: Request) -> Hashable:
        """The same for any two requests that match, and for few others."""
        if self._ignore.needs_bodies:
            return None
        if not request.fields:
            return request.digest
        # Names may be redacted, and `as_to_own_host` may add the one field.
        fields = self._ignore.apply(request).fields
        return frozenset(digest for name, digest in fields.items() if name != "stream_options")
