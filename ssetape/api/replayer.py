"""The replay server, as a context manager."""

import os
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Unpack

from ssetape import formats
from ssetape.api import sources
from ssetape.api.just_recorded import JustRecorded
from ssetape.api.service import Hooks, Service
from ssetape.audit.conduct import Lapse
from ssetape.core.errors import TapeError
from ssetape.core.recording import Recording, Request
from ssetape.core.settings import LiveShaping, PathLike, ReplayerSettings, among, as_list
from ssetape.net.call import Call
from ssetape.proxy.routes import Routes
from ssetape.replay.control import Control
from ssetape.replay.library import Library, StoreLibrary
from ssetape.replay.proof import Proof, not_replayed
from ssetape.replay.server import Player, Received
from ssetape.shaping.options import Options
from ssetape.store import Store
from ssetape.store.updates import Saved

_WRITER_WAIT_S = 3.0  # a call goes upstream again, rather than wait longer for the answer to be saved
_MOST_LAPSES = 1000
_MOST_NAMED = 10


class _Keywords(ReplayerSettings, Hooks, total=False):
    pass


class Replayer(Service):
    """Serves recordings on a real socket. With no source, it serves the whole store.

    >>> with Replayer("tapes/weather.jsonl", match="order", fault="end@mid-tool") as replayer:
    ...     ask(Anthropic(base_url=replayer.url))
    """

    def __init__(
        self,
        *source: sources.Source | Sequence[sources.Source],
        on_request: Callable[[Received], None] | None = None,
        match_one: str = "request",
        library: Library | None = None,
        **settings: Unpack[_Keywords],
    ) -> None:
        """`match_one` is the default way to match where the sources hold just one recording.

        `library` holds the sources' recordings, where replayers that run in turn share the work of reading them.
        """
        super().__init__(settings, ReplayerSettings)
        record_missing, upstream = settings.get("record_missing", False), settings.get("upstream")
        if upstream and not record_missing:
            raise TapeError("a replay stays offline, so --upstream needs --record-missing")
        named = _flattened(source)
        self._routes = Routes(upstream, dict(os.environ)) if record_missing else None
        self._ignore = as_list(settings.get("ignore"))
        self._fixture = _fixture_among(named) if record_missing else None
        self._recorded: list[Recording] = []
        self._has_unread = False
        if library:
            self._library = library
        elif self._fixture and not self._fixture.exists():
            self._library = Library([])
        elif source:
            self._library = _library_of(named, settings.get("db"), self._dialect)
        else:
            self._library = _whole_store(self.db, may_be_empty=record_missing)
        at = settings.get("at")
        if at is not None:
            sources.pick(self._library.requests, at)
        self.match = settings.get("match") or self._default_match(named, match_one)
        self._listener = on_request
        self._play_anew(self.options, at)

    def _play_anew(self, options: Options, at: int | None) -> None:
        self._control, self._proof = Control(), Proof()
        self._conduct: deque[Lapse] = deque(maxlen=_MOST_LAPSES)
        # A listener keeps what it wants, so that a server that runs for days does not grow.
        history = 0 if self._listener else None
        self._player = Player(self._library, options, self.match, self._ignore, at, history)
        self._player.on_received = self._on_received

    def _default_match(self, named: list[sources.Source], match_one: str) -> str:
        if self._records or not named:
            return "request"
        if any(map(sources.is_run, named)):
            return "closest"
        if not any(request.method for request in self._library.requests):
            return "any"  # bare bodies have no request to go by
        return match_one if len(self._library) == 1 else "request"

    @property
    def conduct(self) -> list[Lapse]:
        """What the app has done wrong about the answers that it got."""
        return list(self._conduct)

    @property
    def unplayed(self) -> list[Recording]:
        """The recordings that no request has got."""
        return [self._library.load(index) for index in self._unplayed()]

    def _unplayed(self) -> list[int]:
        indexes = range(len(self._library))
        return [index for index in indexes if index not in self._player.played and self._library.is_answer(index)]

    def never_played(self) -> str | None:
        """Names `unplayed`, if there are any."""
        unplayed = self._unplayed()
        if not unplayed:
            return None
        labels = ", ".join(self._library.details(index).label for index in unplayed[:_MOST_NAMED])
        more = f", and {len(unplayed) - _MOST_NAMED:,} more" if unplayed[_MOST_NAMED:] else ""
        return f"never played: {labels}{more}"

    @property
    def requests(self) -> list[Received]:
        """Every request so far, and what it was served."""
        return list(self._player.received)

    @property
    def misses(self) -> list[str]:
        """For each request that was refused, why."""
        return [received.miss for received in self.requests if received.miss]

    @property
    def recorded(self) -> list[Recording]:
        """What `record_missing` has recorded."""
        self._flush()
        self._read_recorded()
        return list(self._recorded)

    @property
    def played(self) -> bool:
        """Whether any request has come."""
        return self._proof.played

    @property
    def refusal(self) -> str | None:
        """The first thing that was refused: a miss, a bad fault header, or a client that went for the provider."""
        stopped = self._interceptor.escapes if self._interceptor and not self._records else []
        return self._proof.refusal(stopped)

    def problem(self) -> str | None:
        """Why a run that has passed against this replay proves nothing, if so."""
        fired_live = self._proxy.fired if self._proxy else ()
        return self.refusal or self._proof.unfired(self.options.faults, fired_live)

    def stop(self) -> None:
        if self._loop and self.reached and not self._records:
            self.log(not_replayed(self.reached))
        if not (self._fixture and self._loop):
            return super().stop()
        self._flush()
        super().stop()
        answered = [each.without_injection() for each in self.recorded if each.status]
        if answered:
            formats.append_for_git(self._fixture, answered, self._keep_prompts)

    @property
    def _records(self) -> bool:
        return self._routes is not None

    def _handler(self, address: tuple[str, int]) -> Callable[[Call], Awaitable[None]]:
        if self._routes:
            from ssetape.proxy.forward import Proxy
            from ssetape.proxy.pool import Pool

            self._proxy = Proxy(self._routes, Pool(address), _live(self.options), self.log, dialect=self._dialect)
            self._player.fallback = self._record
        return self._handle

    async def _handle(self, call: Call) -> None:
        if self._control.takes(call):
            await self._control.handle(call)
        else:
            await self._player.handle(call)

    async def _record(self, call: Call) -> None:
        """Answer a miss from what this run has recorded whole, or else from upstream."""
        proxy = self._proxy
        assert proxy is not None
        await proxy.tee.sync(patience_s=_WRITER_WAIT_S)
        again = Player(Library(self._just_recorded.like(call)), Options(), "request", self._ignore)
        again.options, again.on_received = self.options, self._proof.note
        again.count_attempt = lambda call: proxy.count_attempt(call, call.upload.content).attempts
        again.fallback = partial(proxy.handle, infer=True)
        await again.handle(call)

    def _on_received(self, received: Received) -> None:
        self._proof.note(received)
        self._control.note(received)
        self._conduct.extend(received.conduct)
        if self._listener:
            self._listener(received)

    def _on_saved(self, saved: list[Saved]) -> None:
        self._has_unread = True
        self._just_recorded.note(saved)

    @cached_property
    def _just_recorded(self) -> JustRecorded:
        return JustRecorded(self.db, self._ignore)

    def _read_recorded(self) -> None:
        if self._has_unread:
            self._has_unread = False
            self._recorded = self._load_recorded(known=self._recorded)

    def _apply(self, options: Options) -> None:
        self._player.configure(options)
        if self._proxy:
            self._proxy.configure(_live(options))

    def _recorded_requests(self) -> Sequence[Request]:
        return self._library.requests


def _live(options: Options) -> Options:
    """The options that a response which is being recorded can follow."""
    return Options.parse(**among(options.given, LiveShaping))


def _flattened(given: Sequence[Any]) -> list[sources.Source]:
    named: list[sources.Source] = []
    for each in given:
        if isinstance(each, list | tuple):
            named += each
        else:
            named.append(each)
    return named


def _library_of(named: list[sources.Source], db: PathLike | str | None, dialect: str | None) -> Library:
    """X-Ssetape-Source may pick a source by the name that it was given, and a file by its own name too."""
    recordings: list[Recording] = []
    by_name: dict[str, Sequence[int]] = {}
    for source in named:
        start = len(recordings)
        recordings += sources.load(source, db, dialect)
        if not isinstance(source, Recording):
            path = Path(str(source))
            by_name |= dict.fromkeys((path.stem, path.name, str(source)), range(start, len(recordings)))
    return Library(recordings, by_name)


def _fixture_among(named: list[sources.Source]) -> Path | None:
    """The fixture that new recordings join: the only source, if it is one."""
    if len(named) == 1 and isinstance(named[0], str | os.PathLike) and Path(named[0]).suffix.lower() == ".jsonl":
        return Path(named[0]).absolute()
    return None


def _whole_store(path: Path, may_be_empty: bool) -> Library:
    if may_be_empty and not path.exists():
        return Library([])
    with Store(path) as store:
        if not (may_be_empty or store.find("last")):
            raise TapeError(f"{path} holds no recordings yet")
    return StoreLibrary(path)
