"""What the Recorder and the Replayer share: a server on a thread and a loop of its own.

With its own loop it serves sync and async callers alike, whatever they block on.
"""

import asyncio
import logging
import math
import socket
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, TypeVar, Unpack

from ssetape import dialects
from ssetape.api.reach import Reach, check_interception
from ssetape.core.errors import TapeError
from ssetape.core.recording import Recording, Request, Run
from ssetape.core.settings import Shaping, among, as_list, check_names
from ssetape.net.listen import LOOPBACK, listen, url_of
from ssetape.shaping.options import Options
from ssetape.store import Store, files
from ssetape.store.launch import WriterProcess
from ssetape.store.updates import Saved
from ssetape.system import loop, sockets

if TYPE_CHECKING:
    from ssetape.net.call import Call
    from ssetape.proxy.forward import Proxy
    from ssetape.proxy.intercept import Interceptor

T = TypeVar("T")
Log = Callable[[str], None]


class Hooks(TypedDict, total=False):
    """What a front end gives a server, beside the user's settings."""

    keep_ca: bool  # use the authority that `ssetape ca` names, and not one made for this run
    log: Log


def _run_loop(serving: AbstractAsyncContextManager[None], ready: Future[Callable[[], object]]) -> None:
    """Serve until the function that `ready` yields is called. `ready` gets any error at the start."""

    async def main() -> None:
        stop = asyncio.Event()
        try:
            async with serving:
                ready.set_result(partial(asyncio.get_running_loop().call_soon_threadsafe, stop.set))
                await stop.wait()
        except BaseException as error:
            if ready.done():
                raise
            ready.set_exception(error)

    loop.run(main())


class Service:
    def __init__(self, given: Mapping[str, Any], accepted: type) -> None:
        """`given` holds hooks, and settings of the `accepted` group."""
        settings = {name: value for name, value in given.items() if name not in Hooks.__annotations__}
        check_names(settings, accepted)
        self.settings = among(settings, accepted)
        self.options = Options.parse(**among(settings, Shaping))
        self.db = files.locate(self.settings.get("db")).absolute()
        self._keep_prompts: bool = self.settings.get("keep_prompts", False)
        self._dialect = dialects.check_name(self.settings.get("dialect"))
        self._keep_ca = given.get("keep_ca", False)
        self.log: Log = given.get("log") or logging.getLogger("ssetape").warning
        self._proxy: Proxy | None = None
        self._writer: WriterProcess | None = None
        self._as_run = Run()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._url: str | None = None
        self._reach: Reach | None = None
        self._cleanup = ExitStack()
        check_interception(self.settings)

    @property
    def url(self) -> str:
        """The base URL to give a client."""
        if self._url is None:
            raise TapeError(f"the {type(self).__name__} has no URL until it is started, as by `with`")
        return self._url

    @property
    def env(self) -> dict[str, str]:
        """The variables that point a program here. Asking for them turns interception on."""
        if self._reach is None:
            raise TapeError(f"the {type(self).__name__} has no variables until it is started, as by `with`")
        return dict(self._reach.variables)

    @property
    def certificate(self) -> Path | None:
        """What clients must trust, while interception is on."""
        return self._interceptor.authority.certificate if self._interceptor else None

    @property
    def reached(self) -> list[str]:
        """The hosts beyond this machine that the app was seen to connect to, and that were left alone."""
        return list(self._interceptor.reached) if self._interceptor else []

    @property
    def _interceptor(self) -> "Interceptor | None":
        return self._reach.interceptor if self._reach else None

    @property
    def lost(self) -> int:
        """How many exchanges could not be saved whole so far. It is final once the server has stopped."""
        if self._proxy is None:
            return 0
        return self._proxy.tee.lost

    def configure(self, **settings: Unpack[Shaping]) -> None:
        """Change options for the requests to come. Attempts are counted anew."""
        check_names(settings, Shaping)
        changed = self.settings | dict(settings)
        options = Options.parse(**among(changed, Shaping))

        async def apply() -> None:
            self._apply(options)

        if self._loop:
            self._run(apply())
        else:
            self._apply(options)
        self.settings, self.options = changed, options

    @property
    def fault(self) -> str | Sequence[str] | None:
        """The faults to inject. It may be set between requests."""
        return self.settings.get("fault")

    @fault.setter
    def fault(self, fault: str | Sequence[str] | None) -> None:
        self.configure(fault=fault)

    @property
    def split(self) -> str | int | None:
        return self.settings.get("split")

    @split.setter
    def split(self, split: str | int | None) -> None:
        self.configure(split=split)

    def start(self) -> Self:
        if self._loop:
            raise TapeError(f"the {type(self).__name__} is running already")
        sockets.allow_many()
        with ExitStack() as cleanup:
            listener = cleanup.enter_context(listen(self.settings.get("host", LOOPBACK), self.settings.get("port", 0)))
            self._url = url_of(listener)
            if self._records:
                self._writer = WriterProcess(self.db, self._keep_prompts, self._dialect, run=self._as_run)
                cleanup.callback(self._writer.close)
            ready: Future[Callable[[], object]] = Future()
            self._thread = threading.Thread(target=_run_loop, args=(self._serve(listener), ready), daemon=True)
            self._thread.start()
            cleanup.callback(self._thread.join)
            cleanup.callback(setattr, self, "_loop", None)
            cleanup.callback(ready.result())
            self._cleanup = cleanup.pop_all()
        return self

    def stop(self) -> None:
        """Close every connection, and save what has been recorded."""
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.start)

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.stop)

    @property
    def _records(self) -> bool:
        """Whether any calls go upstream, and so into the store."""
        raise NotImplementedError

    def _handler(self, address: tuple[str, int]) -> "Callable[[Call], Awaitable[None]]":
        """Build what answers requests, and set `_proxy` if any of them go upstream."""
        raise NotImplementedError

    def _recorded_requests(self) -> Sequence[Request]:
        """What can be answered without upstream."""
        return ()

    def _apply(self, options: Options) -> None:
        raise NotImplementedError

    def _on_saved(self, saved: list[Saved]) -> None:
        raise NotImplementedError

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        assert self._loop is not None
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _flush(self) -> None:
        if self._loop and self._proxy:
            self._run(self._proxy.tee.settle(orphans_s=math.inf))
            self._run(self._proxy.tee.sync())

    def _load_recorded(self, known: Iterable[Recording] = ()) -> list[Recording]:
        """The exchanges of this run that have ended. Those that are `known` are not read again."""
        if self._writer is None or not self.db.exists():
            return []
        with Store(self.db, audits=False) as store:
            return store.load_run(self._writer.token, known)

    @asynccontextmanager
    async def _serve(self, listener: socket.socket) -> AsyncIterator[None]:
        from ssetape.net.server import Server  # here its import overlaps with the writer's start

        self._loop = asyncio.get_running_loop()
        address = listener.getsockname()[:2]
        server = Server(listener, self._handler(address), as_list(self.settings.get("cors")))
        self._reach = Reach(
            self.url, address, server, self._proxy, self._recorded_requests, self.settings, self._keep_ca, self.log
        )
        if self._reach.is_asked_for:
            self._reach.intercept()
        async with AsyncExitStack() as stack:
            if self._proxy and self._writer:
                await stack.enter_async_context(self._proxy.recording(self._writer, self._on_saved))
            stack.callback(server.start(self.log).close)
            yield
