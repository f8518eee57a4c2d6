"""Catches the Python clients that ignore HTTPS_PROXY.

aiohttp does so by default, and is sent through the proxy. Any other shows itself by looking up its host, and the
proxy is asked about that: a replay forbids a model's.

It also keeps a replay's base URLs from LangChain, which takes one for a gateway, and then stops checking that a stream
is whole. Without them it calls the provider's host, as it does in production, and is intercepted.

requests, and so pip, lets a variable override a session's own roots and proxies. Ours must not do that.

Every Python that a command starts loads this, so it imports nothing, and changes a module only once the app has
imported it.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any

DIRECT_HEADER = "x-ssetape-direct"
HOSTS_VARIABLE = "SSETAPE_INTERCEPT"  # a regular expression for the `host:port` that the proxy opens
STAND_INS_VARIABLE = "SSETAPE_STAND_INS"  # the names of the base-URL variables that the app would not have had
ADDED_VARIABLE = "SSETAPE_ADDED"  # which of `roots` and `proxy` the environment names only because of ssetape
REQUESTS_SESSIONS = "requests.sessions"
LANGCHAIN_MODELS = "langchain_core.language_models.chat_models"
_ANSWER_S = 5
_AI_PASSIVE = 1  # on every system: the address is one to listen on


def watch_this_process() -> None:
    if os.environ.get(HOSTS_VARIABLE):
        changes = {
            "socket": _watch_lookups,
            "aiohttp": _route_aiohttp,
            LANGCHAIN_MODELS: _route_langchain,
            REQUESTS_SESSIONS: _spare_sessions,
            f"pip._vendor.{REQUESTS_SESSIONS}": _spare_sessions,
        }
        sys.meta_path.insert(0, AfterImport(changes))


def address_of(host: "Any", port: "Any", family: int = 0, type: int = 0, proto: int = 0, flags: int = 0) -> str:
    """`host:port` for the arguments of `getaddrinfo`, or nothing where no connection can follow."""
    if not (host and port) or flags & _AI_PASSIVE:
        return ""
    name = host.decode("latin-1") if isinstance(host, bytes) else str(host)
    name = name.lower().rstrip(".")
    if ":" in name:
        name = f"[{name}]"
    ports = {"http": 80, "https": 443}
    return f"{name}:{ports.get(port, port)}"


def through_proxy(request: "Callable[..., Any]") -> "Callable[..., Any]":
    """Wraps aiohttp's `ClientSession._request`, which all of its calls pass."""

    async def proxied(session: "Any", method: str, url: "Any", **options: "Any") -> "Any":
        import re

        target = session._build_url(url)
        is_opened = re.match(os.environ.get(HOSTS_VARIABLE, "$"), f"{target.raw_host}:{target.port}")
        has_own_proxy = options.get("proxy") or getattr(session, "_default_proxy", None)
        if is_opened and target.scheme in ("https", "wss") and not has_own_proxy:
            # aiohttp loaded its roots when it was imported, which in a test run is before ours was added.
            options.update(proxy=os.environ["SSETAPE_URL"], ssl=_trusting(os.environ["SSL_CERT_FILE"]))
        return await request(session, method, url, **options)

    return proxied


_contexts: "dict[str, Any]" = {}


def _trusting(bundle: str) -> "Any":
    import ssl

    if bundle not in _contexts:
        _contexts[bundle] = ssl.create_default_context(cafile=bundle)
    return _contexts[bundle]


def _route_aiohttp(aiohttp: "Any") -> None:
    aiohttp.ClientSession._request = through_proxy(aiohttp.ClientSession._request)


def with_own_settings(merge: "Callable[..., Any]") -> "Callable[..., Any]":
    """Wraps requests' `Session.merge_environment_settings`. A host that is intercepted still needs our settings."""

    def merged(session: "Any", url: str, proxies: "Any", stream: "Any", verify: "Any", cert: "Any") -> "Any":
        if _is_intercepted(url):
            return merge(session, url, proxies, stream, verify, cert)
        added = os.environ.get(ADDED_VARIABLE, "").split()
        chosen = {**(session.proxies or {}), **(proxies or {})}
        settings = merge(session, url, proxies, stream, verify, cert)
        if "roots" in added and verify is None and session.verify is not True:
            settings["verify"] = session.verify
        if "proxy" in added and ("https" in chosen or "all" in chosen):
            settings["proxies"]["https"] = chosen.get("https", chosen.get("all"))
        return settings

    return merged


def _is_intercepted(url: str) -> bool:
    import re
    from urllib.parse import urlsplit

    parts = urlsplit(url)
    address = address_of(parts.hostname, parts.port or parts.scheme)
    return bool(re.match(os.environ.get(HOSTS_VARIABLE, "$"), address))


def _spare_sessions(sessions: "Any") -> None:
    sessions.Session.merge_environment_settings = with_own_settings(sessions.Session.merge_environment_settings)


def without_stand_ins(initialise: "Callable[..., None]") -> "Callable[..., None]":
    """Wraps the `__init__` of LangChain's chat models, where they read the environment. The app still has it all."""
    from functools import wraps

    @wraps(initialise)
    def unaware(*args: "Any", **options: "Any") -> None:
        hidden = {name: os.environ.pop(name, None) for name in _stand_ins()}
        try:
            initialise(*args, **options)
        finally:
            os.environ.update({name: value for name, value in hidden.items() if value})

    return unaware


def _stand_ins() -> "list[str]":
    """None, once the app has chosen another proxy or none, as interception would then miss its calls."""
    url = os.environ.get("SSETAPE_URL", "")
    if not url or os.environ.get("https_proxy") != url:
        return []
    names = os.environ.get(STAND_INS_VARIABLE, "").split()
    return [name for name in names if os.environ.get(name, "").startswith(url + "/")]


def _route_langchain(models: "Any") -> None:
    models.BaseChatModel.__init__ = without_stand_ins(models.BaseChatModel.__init__)


def _watch_lookups(socket: "Any") -> None:
    lookup, proxy = socket.getaddrinfo, os.environ.get("SSETAPE_URL", "").partition("://")[2]
    allowed = {"", proxy}

    def getaddrinfo(host: "Any", port: "Any", *args: "Any", **options: "Any") -> "Any":
        address = address_of(host, port, *args, **options)
        if address not in allowed:
            objection = _ask(socket, proxy, address)
            if objection:
                raise socket.gaierror(socket.EAI_NONAME, f"ssetape: {objection}")
            allowed.add(address)
        return lookup(host, port, *args, **options)

    socket.getaddrinfo = getaddrinfo


def _ask(socket: "Any", proxy: str, address: str) -> str:
    """The proxy's objection to a direct connection. One that has stopped has none."""
    from contextlib import closing

    host, _, port = proxy.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        # A test with a tape of its own guards `socket.socket`, and would take this for a call to a model.
        with closing(socket.SocketType(family)) as connection:
            connection.settimeout(_ANSWER_S)
            connection.connect((host.strip("[]"), int(port)))
            connection.sendall(f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n{DIRECT_HEADER}: 1\r\n\r\n".encode())
            status_line: str = connection.recv(4096).decode("latin-1").partition("\r\n")[0]
    except (OSError, ValueError):
        return ""
    return status_line.partition("HTTP/1.1 403 ")[2]


class AfterImport:
    """A finder that leaves the finding to the others, and changes each of these modules once it has run."""

    def __init__(self, changes: "dict[str, Callable[[Any], None]]") -> None:
        self._changes = changes
        for name in changes.keys() & sys.modules.keys():
            changes.pop(name)(sys.modules[name])

    def find_spec(self, name: str, path: "Any", target: "Any" = None) -> "ModuleSpec | None":
        if name not in self._changes:
            return None
        # Only those that come after it: pytest under `ssetape replay` has two of these, which would ask each other.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec and spec.loader:
                    spec.loader = _ThenChange(spec.loader, self._changes[name])  # type: ignore[assignment]
                    return spec
        return None


class _ThenChange:
    def __init__(self, loader: "Any", change: "Callable[[Any], None]") -> None:
        self._loader, self._change = loader, change

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._change(module)
