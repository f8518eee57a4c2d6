"""The viewer's HTTP server: its guards, its files, and the threads in which questions are answered."""

import asyncio
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Self

import msgspec
from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from aiohttp.typedefs import Handler

from ssetape.core.errors import TapeError
from ssetape.net.listen import LOOPBACK, is_loopback, listen, url_of
from ssetape.store.files import PathLike, locate
from ssetape.system import loop
from ssetape.viewer.api import ROUTES, Api, Route
from ssetape.viewer.opening import ShownStore
from ssetape.viewer.questions import Missing

_PAGES = ("/", "/stats", "/compare", "/runs", "/runs/{name}", "/recordings/{name}")
_STATIC = Path(__file__).parent / "static"
# `mimetypes` is no use here: on Windows it asks the registry, which may call a script plain text.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_GUARDS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
# A browser makes six requests at a time, so with this many threads a long audit holds up no other.
_THREADS = 32


def _without_request_text(record: logging.LogRecord) -> bool:
    """aiohttp quotes the line that it could not parse, which may hold a cookie."""
    if record.exc_info and isinstance(error := record.exc_info[1], HttpProcessingError):
        record.msg, record.args, record.exc_info = (f"ssetape: refused bad HTTP ({type(error).__name__})", (), None)
    return True


_logger = logging.getLogger("ssetape.viewer")
_logger.addFilter(_without_request_text)


def _refusal(status: int, message: str) -> web.Response:
    return web.Response(status=status, body=msgspec.json.encode({"error": message}), content_type="application/json")


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    if not is_loopback(request.headers.get("Host", "")):
        return _refusal(403, "the viewer answers only to this machine's own names")
    if request.method not in ("GET", "HEAD"):
        return _refusal(405, "the viewer is read-only")
    is_foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    if is_foreign and request.path.startswith("/api/"):
        return _refusal(403, "the viewer gives no cross-origin access")
    try:
        return await handler(request)
    except web.HTTPNotFound:
        return _refusal(404, "there is no such page")
    except Missing as error:
        return _refusal(404, str(error))
    except TapeError as error:
        return _refusal(400, str(error))


async def _add_guards(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_GUARDS)


def _file(path: Path) -> Handler:
    body, kind = path.read_bytes(), _TYPES.get(path.suffix, "text/plain")

    async def send(request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=kind, charset="utf-8")

    return send


async def _ask(api: Api, route: Route, request: web.Request) -> web.Response:
    return await asyncio.to_thread(api.answer, route, request)


def _application(api: Api) -> web.Application:
    app = web.Application(middlewares=[_guard])
    app.on_response_prepare.append(_add_guards)
    index = _file(_STATIC / "index.html")
    for page in _PAGES:
        app.router.add_get(page, index)
    for path in filter(Path.is_file, _STATIC.rglob("*")):
        app.router.add_get(f"/static/{path.relative_to(_STATIC).as_posix()}", _file(path))
    for pattern, route in ROUTES.items():
        app.router.add_get(f"/api/{pattern}", partial(_ask, api, route))
    return app


class Viewer:
    """Serves from a thread of its own while it is entered. The store need not exist yet."""

    def __init__(self, db: ShownStore | PathLike | None = None, port: int = 0) -> None:
        shown = db if isinstance(db, ShownStore) else ShownStore(locate(db).absolute())
        if shown.path.exists():
            with shown.open():  # which refuses a file that is no store
                pass
        self._app = _application(Api(shown))
        self._listener = listen(LOOPBACK, port)
        self.url = url_of(self._listener)

    def __enter__(self) -> Self:
        self._loop = loop.new()
        self._loop.set_default_executor(ThreadPoolExecutor(_THREADS))
        self._runner = web.AppRunner(self._app, access_log=None, logger=_logger, shutdown_timeout=0.1)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def _run(self) -> None:
        self._loop.run_forever()
        self._loop.close()  # which on Windows runs it once more, and the caller's thread may be running another

    async def _start(self) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, self._listener).start()

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
