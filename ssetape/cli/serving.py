"""The commands that run a server."""

import os
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Any

import click

from ssetape.cli import options
from ssetape.core.errors import TapeError
from ssetape.core.settings import RecorderSettings, ReplayerSettings, Routing
from ssetape.system import paths

if TYPE_CHECKING:
    from ssetape.api.service import Service
    from ssetape.cli.console import Console, Foreground

PORT = 7337
VIEW_PORT = 7338
_LOST = 3  # an exit status


@contextmanager
def _session(command: Sequence[str], given: dict[str, Any]) -> Iterator[tuple["Console", "Foreground"]]:
    """Set up the terminal, and fill in the options that depend on whether there is a command."""
    from ssetape.cli.console import Console, Foreground

    with closing(Console()) as console:
        port = given.get("port")
        if port is None:
            port = 0 if command else PORT
        given.update(port=port, keep_ca=not command, log=console.note)
        yield console, Foreground(command)


def _announce(console: "Console", doing: str, url: str, command: Sequence[str]) -> None:
    console.note(f"{doing} at {url}")
    if not command and not sys.stdout.isatty():
        click.echo(url)


def _announce_https(console: "Console", service: "Service", command: Sequence[str]) -> None:
    if service.certificate and not command:
        console.note(f"for the app, set HTTPS_PROXY={service.url} and have it trust {service.certificate}")


@click.command(cls=options.RunsCommand)
@options.of(Routing, RecorderSettings)
@click.option("--view", is_flag=True, help="Serve the web viewer too.")
@click.option("--check", is_flag=True, help="Exit 1 after a broken stream, an unfired fault, or bad conduct.")
def record(command: list[str], upstream: Sequence[str], view: bool, check: bool, **given: Any) -> int:
    """Forward an app's calls, and record them.

    With no --upstream, the routes are /anthropic, /openai, /gemini and /xai. With a COMMAND, it runs with
    its SDKs pointed at the proxy. Without one, the proxy listens on port 7337 until Ctrl-C.
    """
    from ssetape.api.recorder import Recorder
    from ssetape.cli.record_log import RecordLog

    if given["fault_rate"] is not None and not given["fault"]:
        raise TapeError("--fault-rate needs a --fault")
    with _session(command, given) as (console, foreground):
        log = RecordLog(console, has_command=bool(command))
        environ = _environment_for_routes(command, upstream, given["port"])
        program = os.path.basename(command[0]) if command else None
        recorder = Recorder(upstream, on_saved=log.on_saved, environ=environ, program=program, **given)
        with recorder, ExitStack() as stack:
            _announce(console, f"recording to {paths.shown(recorder.db)}", recorder.url, command)
            if not command:
                for route, target in recorder.routes.listed().items():
                    console.line(f"  {route:<10} -> {target}")
            _announce_https(console, recorder, command)
            if view:
                console.note(f"viewer at {stack.enter_context(_viewer_process(str(recorder.db)))}")
            status = foreground.wait(recorder.env if command else {})
        log.summarise(recorder)
    return _exit_status(status, recorder) or int(check and not log.passes_check)


def _exit_status(of_command: int, service: "Service") -> int:
    """A run that lost exchanges has failed, even if its command has not."""
    if service.lost and not of_command:
        return _LOST
    return of_command


@contextmanager
def _viewer_process(db: str) -> Iterator[str]:
    from ssetape.system import helper

    process, channel = helper.start(["-P", "-m", "ssetape.viewer", db])
    with process, channel, channel.makefile(encoding="utf-8") as lines:
        yield lines.readline().strip()


def _environment_for_routes(command: Sequence[str], upstream: Sequence[str], port: int) -> Mapping[str, str]:
    """The variables whose base URLs become upstreams."""
    if command:
        return os.environ
    if upstream:
        return {}
    # Those that were exported to point an app at this very proxy are left out.
    ours = (f"http://127.0.0.1:{port}", f"http://localhost:{port}")
    return {name: value for name, value in os.environ.items() if "/".join(value.split("/")[:3]) not in ours}


@click.command(cls=options.RunsCommand)
@options.sources()
@options.of(ReplayerSettings)
@click.option("--allow-misses", is_flag=True, help="Keep the COMMAND's status 0 after a miss or an unfired fault.")
def replay(command: list[str], source: Sequence[Any], allow_misses: bool, **given: Any) -> int:
    """Serve recordings as they were, or broken on purpose.

    With no SOURCE it serves the whole store. With a COMMAND, it runs with its SDKs pointed at the replayer.
    Without one, the replayer listens on port 7337 until Ctrl-C.
    """
    from ssetape.api.replayer import Replayer
    from ssetape.cli.console import MOST_SUMMARISED
    from ssetape.replay.server import Received

    for_the_end: deque[str] = deque(maxlen=MOST_SUMMARISED)

    def on_request(received: Received) -> None:
        # A command keeps its terminal to itself, unless something is amiss.
        is_amiss = received.miss or received.note or (received.served and received.served.absent)
        if is_amiss or not (command and sys.stderr.isatty()):
            console.note(str(received))
        elif received.differences or received.attempt > 1:
            for_the_end.append(str(received))
        for lapse in received.conduct:
            console.note(f"{lapse.severity}: {lapse}")

    with _session(command, given) as (console, foreground):
        with Replayer(*source, on_request=on_request, match_one="any", **given) as replayer:
            _announce(console, f"replaying (match: {replayer.match})", replayer.url, command)
            _announce_https(console, replayer, command)
            status = foreground.wait(replayer.env if command else {})
        status = _exit_status(status, replayer)
        for text in for_the_end:
            console.note(text)
        if replayer.played and (unplayed := replayer.never_played()):
            console.note(unplayed)
        if command and not replayer.played:
            console.note("nothing was played: the command used no base-URL variable, and no host that is intercepted")
        if command and status == 0 and not allow_misses and (problem := replayer.problem()):
            console.note(f"the command passed, but that proves nothing (--allow-misses accepts it): {problem}")
            return 1
    return status


@click.command()
@options.sources()
@options.db
@options.dialect
@options.filters
@options.port
def view(source: Sequence[str], db: str | None, dialect: str | None, port: int | None, **filters: Any) -> int:
    """Serve the web viewer, on port 7338.

    With no SOURCE it shows the whole store, live. Files are shown without being imported.
    """
    from ssetape.store.filters import Filter
    from ssetape.viewer import Viewer, opening

    with (
        _session((), {}) as (console, foreground),
        opening.opened(source, db, dialect, Filter(**filters)) as (shelf, page),
        Viewer(shelf, VIEW_PORT if port is None else port) as viewer,
    ):
        _announce(console, "viewer", viewer.url + page, ())
        return foreground.wait({})


@click.command()
def ca() -> None:
    """Print the path of the certificate for --https."""
    from ssetape.proxy.authority import Authority

    click.echo(Authority.kept().certificate)


@click.command()
def demo() -> None:
    """Record a failure, explain it and replay it, all offline."""
    from ssetape.cli.demo import run

    run()
