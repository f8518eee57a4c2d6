"""The recording proxy, as a context manager."""

import os
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Unpack

from ssetape.api.service import Hooks, Service
from ssetape.audit.conduct import Lapse
from ssetape.audit.judge import Audit, audit
from ssetape.audit.outline import outline
from ssetape.core.errors import TapeError
from ssetape.core.recording import Recording, Run
from ssetape.core.settings import RecorderSettings, Upstreams
from ssetape.proxy.routes import Routes
from ssetape.shaping.faults import first_unfired
from ssetape.shaping.options import Options
from ssetape.store import Store, hops
from ssetape.store.updates import Saved

if TYPE_CHECKING:
    from ssetape.net.call import Call


class _Keywords(RecorderSettings, Hooks, total=False):
    pass


class Recorder(Service):
    """Forwards requests to `upstream`, or with none to the providers' routes, and records them in `db`.

    >>> with Recorder("https://api.anthropic.com") as recorder:
    ...     ask(Anthropic(base_url=recorder.url))
    >>> recorder.audits[-1].verdict
    """

    def __init__(
        self,
        upstream: Upstreams = None,
        *,
        on_saved: Callable[[Saved], None] | None = None,
        environ: Mapping[str, str] | None = None,
        program: str | None = None,
        **settings: Unpack[_Keywords],
    ) -> None:
        super().__init__(settings, RecorderSettings)
        self._fault_rate = self.settings.get("fault_rate", 1.0)
        if not 0 <= self._fault_rate <= 1:
            raise TapeError(f"the fault rate {self._fault_rate:g} must be from 0 to 1")
        self.routes = Routes(upstream, dict(os.environ if environ is None else environ))
        self._listener = on_saved
        self._as_run = Run(tag=self.settings.get("tag"), command=program)
        self.run: int | None = None  # its number in the store, once an exchange has ended

    @property
    def recordings(self) -> list[Recording]:
        """The exchanges that have ended, in the order that they reached the store."""
        self._flush()
        return self._load_recorded()

    @property
    def audits(self) -> list[Audit]:
        """The audit of each of `recordings`."""
        return [audit(recording) for recording in self.recordings]

    @property
    def conduct(self) -> list[Lapse]:
        """What the app did wrong about the answers in `recordings`."""
        lapses = outline(self.recordings).conduct
        if self.run:
            with Store(self.db, audits=False) as store:
                lapses += hops.lapses_in_run(store, self.run)
        return lapses

    def problem(self) -> str | None:
        """Why a run that has passed proves nothing, if so: a fault never fired."""
        fired = self._proxy.fired if self._proxy else ()
        return first_unfired(self.options.faults, fired, absent={})

    @property
    def _records(self) -> bool:
        return True

    def _handler(self, address: tuple[str, int]) -> "Callable[[Call], Awaitable[None]]":
        from ssetape.proxy.forward import Proxy
        from ssetape.proxy.pool import Pool

        self._proxy = Proxy(self.routes, Pool(address), self.options, self.log, self._fault_rate, self._dialect)
        return self._proxy.handle

    def _apply(self, options: Options) -> None:
        if self._proxy:
            self._proxy.configure(options)

    def _on_saved(self, saved: list[Saved]) -> None:
        for each in saved:
            self.run = each.run
            if self._listener:
                self._listener(each)
