"""How an app's calls reach one running server: by base URL, and by interception.

Interception is on for whoever asks for the variables, and from the start only where it was asked for. A server
that is used by its URL alone pays nothing for it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ssetape.core.errors import TapeError
from ssetape.core.recording import Request
from ssetape.core.settings import as_list
from ssetape.net.listen import LOOPBACK, is_loopback

if TYPE_CHECKING:
    from ssetape.api.environment import AppSettings
    from ssetape.net.server import Server
    from ssetape.proxy.forward import Proxy
    from ssetape.proxy.intercept import Interceptor


def check_interception(settings: Mapping[str, Any]) -> None:
    if settings.get("https") and not is_loopback(settings.get("host", LOOPBACK)):
        raise TapeError("--https would be an open proxy beyond loopback, so it cannot go with that --host")
    if settings.get("intercept") and settings.get("https") is False:
        raise TapeError("--intercept cannot go with --no-https")


@dataclass
class Reach:
    url: str
    address: tuple[str, int]
    server: "Server"
    proxy: "Proxy | None"  # None where nothing is recorded
    recorded: Callable[[], Sequence[Request]]  # what a replay can answer
    settings: Mapping[str, Any]
    keep_ca: bool
    log: Callable[[str], None]
    interceptor: "Interceptor | None" = None

    @property
    def is_asked_for(self) -> bool:
        return bool(self.settings.get("https") or self.settings.get("intercept"))

    @property
    def _is_sealed(self) -> bool:
        return self.proxy is None and bool(self.settings.get("https"))

    @cached_property
    def _app(self) -> "AppSettings":
        from ssetape.api.environment import AppSettings

        return AppSettings()

    @cached_property
    def named_hosts(self) -> list[str]:
        """Those that are intercepted because the user or a recording names them."""
        by_url = {request.url: request for request in self.recorded()}
        replayed = {request.host for url, request in by_url.items() if url.startswith("https:")}
        return [*as_list(self.settings.get("intercept")), *sorted(replayed)]

    @cached_property
    def variables(self) -> dict[str, str]:
        """Worked out once, since the caller may well put them into the environment that they come from."""
        from ssetape.api import environment

        app, interceptor = self._app, self.intercept()
        if self.proxy:
            variables = environment.for_recording(self.url, self.proxy.routes, app)
            environment.warn_of_gateways(app, variables, interceptor is not None, self.log)
        else:
            variables = environment.for_replay(self.url, self.recorded(), app, interceptor is not None)
            if interceptor:
                matches_exactly = self.settings.get("match") in (None, "request")
                variables |= environment.stand_ins(self.recorded(), app, matches_exactly)
        if interceptor:
            variables |= environment.for_interception(self.url, interceptor.hosts, app, self._is_sealed)
            variables |= interceptor.authority.trust_variables(app.network)
        else:
            variables |= environment.for_plain_http(self.url, app)
        return variables | {"SSETAPE_URL": self.url}

    def intercept(self) -> "Interceptor | None":
        """Begin to serve as an HTTPS proxy, unless that is turned off."""
        if self.interceptor is None and self.settings.get("https") is not False:
            self.interceptor = self._new_interceptor()
            if self.interceptor:
                self.server.as_proxy = self.interceptor.handle
                self.server.tls_for = self.interceptor.authority.context
        return self.interceptor

    def _new_interceptor(self) -> "Interceptor | None":
        from ssetape.proxy.authority import Authority
        from ssetape.proxy.hosts import Hosts
        from ssetape.proxy.intercept import Interceptor, Mode
        from ssetape.proxy.outbound import Outbound
        from ssetape.proxy.pool import Pool

        outbound = Outbound(self._app.network)
        if self.proxy and outbound.is_socks and not self.is_asked_for:
            self.log("your proxy is SOCKS, which ssetape cannot use, so only calls by --upstream are recorded")
            return None
        if self.proxy:
            pool, mode = self.proxy.pool, Mode.RECORD
            pool.outbound = outbound
        elif self._is_sealed:
            pool, mode = Pool(self.address, outbound), Mode.SEALED
        else:
            pool, mode = Pool(self.address, outbound), Mode.REPLAY
        hosts = Hosts(self.named_hosts, (upstream for _, _, upstream in self._app.base_urls()))
        authority = Authority.kept() if self.keep_ca else Authority.passing()
        return Interceptor(self.server, authority, hosts, pool, mode, self.log)
