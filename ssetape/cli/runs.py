"""The `runs` command, and `show` of a run."""

from typing import TYPE_CHECKING

import click

from ssetape.cli import options

if TYPE_CHECKING:
    from ssetape.store.shelf import Shelf


@click.command("runs")
@options.db
@click.option("--tag", metavar="TAG", help="Only the runs that `record --tag` gave this name.")
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True, help="At most this many; 0 for all.")
@options.as_json
def runs_(db: str | None, tag: str | None, limit: int, as_json: bool) -> None:
    """List runs, newest first.

    A run is the exchanges of one `record`, or of one imported file. Each is the SOURCE run:N.
    """
    from ssetape.cli import run_page, terminal
    from ssetape.store import Store, runs

    with Store(db) as store:
        rows = runs.listing(store, limit and limit + 1, tag=tag)
    terminal.echo_rows(rows, "runs", run_page.listing, as_json, limit)


def show_outline(source: str, recordings: "Shelf", db: str | None, as_json: bool) -> bool:
    """Returns whether every answer was sound, and the app did nothing that would fail a sweep."""
    from msgspec.structs import asdict

    from ssetape.api import sources
    from ssetape.api.repeat import replay_command
    from ssetape.audit.hops import kept_open_among
    from ssetape.audit.judge import SOUND
    from ssetape.audit.outline import outline_of_some
    from ssetape.cli import run_page, terminal
    from ssetape.core.settings import Reading, arguments
    from ssetape.store import Store, hops, runs
    from ssetape.system.shell import command_line

    first = recordings.to_audit(0)
    run, name = outline_of_some(enumerate(recordings.judged(), 1)), sources.lasting_name(source, [first])
    row, match = {}, None
    if sources.is_run(source):
        with Store(db) as store:
            row = runs.listing(store, run=first.run)[0]
            run.conduct += hops.lapses_in_run(store, row["id"])
    else:
        run.conduct += kept_open_among(list(recordings))
        match = "closest"
    if as_json:
        terminal.echo_json(row | asdict(run))
    else:
        title = ", ".join(filter(None, [name, *(row.get(fact) for fact in ("tag", "command", "file"))]))
        words = command_line([name, *arguments({"db": db}, Reading)])
        started_at = row.get("started_at") or first.started_at
        repeat = replay_command([name], {"db": db, "match": match})
        terminal.echo(run_page.page(title, started_at, run, words, repeat))
    is_sound = all(attempt.outcome in SOUND for attempt in run.attempts)
    return is_sound and not any(lapse.severity == "error" for lapse in run.conduct)
