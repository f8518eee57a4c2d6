"""Where a request goes.

Only the user's configuration names a host; a request picks among those. A route that stands for a base-URL
variable sends each request to the very URL that it would have gone to without us.
"""

import re
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from ssetape import dialects
from ssetape.core.errors import TapeError
from ssetape.core.providers import ANTHROPIC, OLLAMA, PROVIDERS, VERSION, Provider
from ssetape.core.recording import Headers, header
from ssetape.core.redact import redact_url
from ssetape.core.settings import Upstreams, as_list

_PORTS = {"http": 80, "https": 443}
_OLLAMA_PORT = 11434
_URL_PUNCTUATION = "%/:@!$&'()*+,;=?"
_NAMED = re.compile(r"/?([\w.-]+)=(.*)", re.DOTALL)
# What the providers keep under their version. Their other paths, such as /upload/v1beta/files, are left as they are.
_RESOURCE = re.compile(
    r"/(audio|batches|cachedContents|chat|completions|embeddings|files|images|interactions|messages|models|responses"
    r"|skills|tunedModels)(?=[/?]|$)"
)


@dataclass(frozen=True)
class Upstream:
    tls: bool
    host: str
    port: int
    prefix: str = ""
    query: str = ""
    credentials: str | None = None  # from the URL's userinfo, as the value of a Basic header

    @classmethod
    def parse(cls, url: str) -> "Upstream":
        with suppress(ValueError):
            return cls._parse(url.strip())
        shown = redact_url(url if "://" in url else f"://{url}").removeprefix("://")
        raise TapeError(f"{shown!r} is not an http:// or https:// URL")

    @classmethod
    @lru_cache(maxsize=256)  # each intercepted request names its origin
    def _parse(cls, url: str) -> "Upstream":
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna").decode()
        if parts.scheme not in _PORTS or not host or " " in host:
            raise ValueError
        credentials = None
        if parts.username or parts.password:
            userinfo = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
            credentials = f"Basic {b64encode(userinfo.encode()).decode()}"
        return cls(
            tls=parts.scheme == "https",
            host=host,
            port=parts.port or _PORTS[parts.scheme],
            prefix=quote(parts.path.rstrip("/"), safe=_URL_PUNCTUATION),
            query=quote(parts.query, safe=_URL_PUNCTUATION),
            credentials=credentials,
        )

    @classmethod
    def of_variable(cls, name: str, value: str) -> "Upstream":
        """A base-URL variable's value, as its SDK reads it."""
        try:
            return cls.parse(_ollama_url(value) if name == OLLAMA.variable else value)
        except TapeError as error:
            raise TapeError(f"{name}: {error}") from None

    @property
    def scheme(self) -> str:
        return "https" if self.tls else "http"

    @cached_property
    def address(self) -> str:
        if ":" in self.host:
            return f"[{self.host}]:{self.port}"
        return f"{self.host}:{self.port}"

    @cached_property
    def authority(self) -> str:
        return self.address.removesuffix(f":{_PORTS[self.scheme]}")

    @cached_property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @cached_property
    def versioned_part(self) -> str:
        """The path from its version on. Where there is one, the URL is a whole base URL, as `/api/v1` is."""
        if version := VERSION.search(self.prefix):
            return self.prefix[version.start() :]
        return ""

    @cached_property
    def ends_in_version(self) -> bool:
        return bool(VERSION.fullmatch("/" + self.prefix.rpartition("/")[2]))

    def target(self, rest: str) -> str:
        """The request target for what follows the route in the app's."""
        target = self.prefix + rest
        if self.query:
            separator = "&" if "?" in target else "?"
            target += separator + self.query
        if target.startswith(("/", "*")):
            return target
        return f"/{target}"

    def __str__(self) -> str:
        return self.origin + self.prefix


def _ollama_url(value: str) -> str:
    """OLLAMA_HOST may leave out the scheme, and then the host or the port too."""
    if "://" in value:
        return value
    authority, slash, path = value.strip().partition("/")
    if authority.startswith(":"):
        authority = f"127.0.0.1{authority}"
    if not re.search(r":\d+$", authority):
        authority += f":{_OLLAMA_PORT}"
    return f"http://{authority}{slash}{path}"


class _Route(NamedTuple):
    upstream: Upstream
    # Clients disagree on whether a base URL holds the API's version. Given one, the route serves both kinds.
    version: str = ""

    def resolve(self, rest: str) -> tuple[Upstream, str]:
        if self.version and self.upstream.ends_in_version:
            if repeated := VERSION.match(rest):
                rest = rest[repeated.end() :]
        elif _RESOURCE.match(rest):
            rest = self.version + rest
        return self.upstream, self.upstream.target(rest)


class Routes:
    def __init__(self, upstreams: Upstreams, environ: Mapping[str, str]) -> None:
        """A base-URL variable in `environ` is its route's upstream, unless `upstreams` names another."""
        given = _parse(upstreams)
        self.default = given.pop("", None)
        self.named: dict[str, Upstream] = {}
        # The variables whose upstream is known, each with the path on the proxy that it may be set to.
        self.redirects: dict[str, str] = {}
        self._environ = environ
        self._routes: dict[str, _Route] = {}
        for provider in PROVIDERS:
            if provider.route in given:
                self._add_chosen(provider, given.pop(provider.route))
            else:
                self._add_usual(provider)
        for name, upstream in given.items():
            self._add(name, _Route(upstream))

    def _add_chosen(self, provider: Provider, upstream: Upstream) -> None:
        if not provider.base or str(upstream) == provider.url:
            self._add(provider.route, _Route(upstream, provider.version))
        elif upstream.versioned_part:
            self._add(provider.route, _Route(upstream), stands_for=provider.base)
        else:
            self._add(provider.route, _Route(upstream))
        self.redirects |= dict.fromkeys(provider.variables, f"/{provider.route}{provider.base}")

    def _add_usual(self, provider: Provider) -> None:
        if provider.url and self._needs_own_route(provider):
            self._add(provider.route, _Route(Upstream.parse(provider.url), provider.version))
        for variable in provider.variables:
            if value := self._environ.get(variable):
                self._add_inherited(provider, variable, Upstream.of_variable(variable, value))

    def _add_inherited(self, provider: Provider, variable: str, upstream: Upstream) -> None:
        name = provider.route_of(variable)
        # Clients look at the end of a base URL to see what to add, so ours ends as the real one does.
        ending = provider.base or upstream.versioned_part
        # The Vercel AI SDK adds the version to the provider's own URL, and to no other.
        version = provider.version if str(upstream) == provider.url else ""
        self._add(name, _Route(upstream, version), stands_for=ending)
        self.redirects[variable] = f"/{name}{ending}"

    def _needs_own_route(self, provider: Provider) -> bool:
        """One upstream serves every SDK, unless it is another provider, who must not get this one's key."""
        default = self.default
        return default is None or any(other.url == default.origin for other in PROVIDERS if other != provider)

    def _add(self, name: str, route: _Route, stands_for: str = "") -> None:
        """`stands_for` is a path under the route that the upstream's URL holds already, and so is not repeated."""
        self.named[name] = route.upstream
        self._routes[f"/{name}"] = route
        if stands_for:
            self._routes = {f"/{name}{stands_for}": route} | self._routes  # the longer prefix is tried first

    def resolve(self, target: str, headers: Headers | None = None) -> tuple[Upstream, str] | None:
        for prefix, route in self._routes.items():
            if target.startswith(prefix) and target[len(prefix) : len(prefix) + 1] in ("", "/", "?"):
                return route.resolve(target[len(prefix) :])
        if self.default is None:
            return None
        version = ""
        # With no route to say whose a call is, only this header tells Anthropic's /messages from another's.
        if (self.default.ends_in_version or not self.default.prefix) and header(headers or [], "anthropic-version"):
            version = ANTHROPIC.version
        return _Route(self.default, version).resolve(target)

    def infer(self, target: str, headers: Headers) -> tuple[Upstream, str] | None:
        """The route for a provider's path that came with none, if the key is sure to be meant for it."""
        dialect = dialects.by_path(target)
        for provider in PROVIDERS:
            if dialect and dialect.name in provider.dialects and (path := self._sure_path(provider, headers)):
                return self.resolve(path + _below(path, target))
        return None

    def _sure_path(self, provider: Provider, headers: Headers) -> str | None:
        for variable in provider.variables:
            if variable in self.redirects:
                return self.redirects[variable]
        sent = {value.removeprefix("Bearer ") for _, value in headers if value}
        if any(self._environ.get(name) in sent for name in provider.keys):
            return f"/{provider.route}{provider.base}"
        return None

    def default_path(self, provider: Provider) -> str | None:
        """The base path for this provider's SDK, if the one upstream that takes every path is meant for it."""
        if self.default is None or provider.url is None or provider.route in self.named:
            return None
        if self.default.versioned_part:
            return ""
        return provider.base

    def listed(self) -> dict[str, Upstream]:
        listed = {f"/{name}": upstream for name, upstream in self.named.items()}
        if self.default:
            listed["/"] = self.default
        return listed


def _below(base_path: str, target: str) -> str:
    """A target without its version, if the base path has one."""
    version = VERSION.match(target)
    if version and VERSION.search(base_path):
        return target[version.end() :]
    return target


def _parse(upstreams: Upstreams) -> dict[str, Upstream]:
    """Each upstream by its route's name, which is empty for one that takes every path."""
    if isinstance(upstreams, Mapping):
        upstreams = [f"{name}={url}" for name, url in upstreams.items()]
    parsed: dict[str, Upstream] = {}
    for text in as_list(upstreams):
        name, url = "", text
        if named := _NAMED.fullmatch(text):
            name, url = named.groups()
        if name in parsed:
            raise TapeError(f"two upstreams are given for /{name}; name each, as in --upstream NAME=URL")
        parsed[name] = Upstream.parse(url)
    return parsed
