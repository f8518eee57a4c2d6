"""The commands that only read."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from ssetape.cli import options
from ssetape.core.errors import TapeError

if TYPE_CHECKING:
    from ssetape.audit.conduct import Lapse
    from ssetape.audit.outline import Attempt
    from ssetape.core.recording import Recording
    from ssetape.store import Store
    from ssetape.store.filters import Filter
    from ssetape.store.shelf import Shelf


@click.command("list")
@options.db
@options.filters
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True, help="At most this many; 0 for all.")
@click.option("--follow", "-f", is_flag=True, help="Go on printing recordings as they end.")
@click.option("--check", is_flag=True, help="Exit 1 if any that match are broken, listed or not.")
@options.as_json
def list_(db: str | None, limit: int, follow: bool, check: bool, as_json: bool, **filters: Any) -> int:
    """List recordings, newest first."""
    from msgspec.structs import replace

    from ssetape.cli import render, terminal
    from ssetape.store import Store, cut_tools, queries

    if check and follow:
        raise TapeError("--follow never ends, so it cannot go with --check")
    wanted = queries.Filter(**filters)
    with Store(db) as store:
        if follow:
            _follow(store, wanted, limit, as_json)
            return 0
        rows = queries.listing(store, wanted, limit and limit + 1)
        cut_tools.mark(store, rows)
        any_broken = check and queries.listing(store, replace(wanted, broken=True), 1)
    terminal.echo_rows(rows, "recordings", render.listing, as_json, limit)
    return 1 if any_broken else 0


def _follow(store: "Store", wanted: "Filter", limit: int, as_json: bool) -> None:
    import time

    from ssetape.cli import render, terminal
    from ssetape.store import cut_tools, queries

    follower = queries.Follower(store, wanted)
    rows = [row for row in reversed(queries.listing(store, wanted, limit)) if follower.had_ended(row["id"])]
    with suppress(KeyboardInterrupt):
        while True:
            cut_tools.mark(store, rows)
            for row in rows:
                if as_json:
                    terminal.echo_json(row, one_line=True)
                else:
                    terminal.echo(render.listed_line(row))
            time.sleep(0.2)
            rows = follower.poll()


@click.command()
@click.argument("source")
@options.db
@options.at
@options.dialect
@click.option("--outline", is_flag=True, help="Show a file of several recordings as a run.")
@click.option("--events", is_flag=True, help="List the events.")
@click.option("--chunks", is_flag=True, help="List the chunks as they arrived.")
@click.option("--raw", is_flag=True, help="Print the decoded body, exactly.")
@click.option("--check", is_flag=True, help="Exit 1 unless the outcome is complete or unverified.")
@options.as_json
def show(
    source: str,
    db: str | None,
    at: int | None,
    dialect: str | None,
    outline: bool,
    events: bool,
    chunks: bool,
    raw: bool,
    check: bool,
    as_json: bool,
) -> int:
    """Say what went wrong with a stream, and what arrived. Of a run, outline its calls."""
    import msgspec

    from ssetape.api import sources
    from ssetape.api.repeat import replay_command
    from ssetape.audit.judge import SOUND, judge
    from ssetape.audit.report import report
    from ssetape.audit.stream import Stream
    from ssetape.cli import page, runs, terminal

    if raw and (events or chunks or as_json):
        raise TapeError("--raw prints the body alone, so it cannot go with --events, --chunks or --json")
    of_one = at is not None or raw or events or chunks
    if outline and of_one:
        raise TapeError("--outline is of all the recordings, so it cannot go with --at, --raw, --events or --chunks")
    recordings = click.get_current_context().with_resource(sources.opened(source, db, dialect))
    if outline or (sources.is_run(source) and not of_one):
        is_sound = runs.show_outline(source, recordings, db, as_json)
        return int(check and not is_sound)

    place = sources.most_telling(recordings) if at is None else at
    index = sources.index_of(recordings, place)
    needs_all_data = raw or events or chunks
    recording = recordings[index] if needs_all_data else recordings.to_audit(index)
    if len(recordings) > 1 and at is None:
        advice = "--at N shows another, and --outline all"
        click.echo(f"This is recording {place} of {len(recordings)}; {advice}.", err=True)
    stream = Stream(recording, lean=not needs_all_data)
    result = judge(stream)
    if raw:
        click.echo(stream.body.data, nl=False)
    elif as_json:
        attempts, conduct = _context(source, recordings, recording, place, db)
        found = report(recording, result, msgspec.to_builtins(attempts)) | {"conduct": conduct}
        if events:
            found["events"] = list(stream.rows())
        if chunks:
            found["chunks"] = page.chunks(recording)
        terminal.echo_json(found)
    elif events or chunks:
        terminal.echo(page.headline(result))
        if events:
            terminal.echo(page.event_table(stream))
        if chunks:
            terminal.echo(page.chunk_table(recording))
    else:
        served = {"db": db}
        if len(recordings) > 1 and sources.is_file(source):
            served["match"] = "order"
        name = sources.lasting_name(source, [recording])
        if recording.run and recording.turn and recording.turn.answers:
            name = f"run:{recording.run}"  # a socket is nothing without its answers
        elif recording.run and recording.injected and recording.status is None:
            name = f"run:{recording.run}"  # nor is there anything to serve where upstream was never asked
        repeat = replay_command([name], served)
        terminal.echo(page.page(stream, result, *_context(source, recordings, recording, place, db), repeat))
    return int(check and result.outcome not in SOUND)


def _context(
    source: str, recordings: "Shelf", recording: "Recording", place: int, db: str | None
) -> "tuple[list[Attempt], list[Lapse]]":
    """The other attempts at a recording's request, and the lapses that its request shows."""
    from ssetape.api import sources
    from ssetape.audit.outline import lapses_at
    from ssetape.store import Store, hops, run_conduct

    if sources.is_file(source) or recording.id is None:
        return [], lapses_at(place, recordings.judged_at)
    with Store(db) as store:
        lapses = run_conduct.lapses_of(store, recording) + hops.lapses_of(store, recording)
        return run_conduct.attempts(store, recording.id), lapses


@click.command(context_settings={"ignore_unknown_options": True})  # a query may open with a -- comment
@click.argument("query")
@options.db
@options.as_json
def sql(query: str, db: str | None, as_json: bool) -> None:
    """Run read-only SQL over recordings, chunks and events."""
    from ssetape.cli import terminal
    from ssetape.store import Store
    from ssetape.store.sql import run

    with Store(db) as store:
        names, rows = run(store, query)
    # A chunk may end inside a character, so bytes that are not UTF-8 are spelled out.
    rows = [tuple(v.decode(errors="backslashreplace") if isinstance(v, bytes) else v for v in row) for row in rows]
    if as_json:
        keys = [f"{name}_{n + 1}" if name in names[:n] else name for n, name in enumerate(names)]
        terminal.echo_json([dict(zip(keys, row, strict=True)) for row in rows])
    elif names:
        terminal.echo(terminal.table(names, rows))


@click.command()
@options.db
@options.filters
@options.as_json
def stats(db: str | None, as_json: bool, **filters: Any) -> None:
    """Outcomes and latency percentiles, by model and host."""
    from ssetape.cli import stats_page, terminal
    from ssetape.store import Store, queries

    with Store(db) as store:
        groups = queries.stats(store, queries.Filter(**filters))
    if as_json:
        terminal.echo_json(groups)
    elif groups:
        terminal.echo(stats_page.page(groups))
    else:
        click.echo("No recordings match.", err=True)


@click.command()
@click.argument("a")
@click.argument("b", required=False)
@options.db
@options.dialect
@click.option("--pieces", is_flag=True, help="List every piece that a server passed on, and how long it was held.")
@click.option("--check", is_flag=True, help="Exit 1 unless bytes, status and ending are the same.")
@options.as_json
def diff(a: str, b: str | None, db: str | None, dialect: str | None, pieces: bool, check: bool, as_json: bool) -> int:
    """Show where two recordings part.

    Without B, compare A with its recording from the other side of a server: what was lost, added and held.
    """
    from ssetape.api.pairs import pair
    from ssetape.audit import diff
    from ssetape.cli import render, terminal

    first, second, was_searched = pair(a, b, db, dialect)
    if was_searched:
        click.echo(terminal.line(f"A is {first.label}, and B is {second.label}."), err=True)
    found = diff.diff(first, second)
    if as_json:
        terminal.echo_json(found)
    else:
        terminal.echo(render.differences(found, pieces))
    return int(check and not found.same)
