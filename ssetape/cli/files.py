"""The commands that move recordings into, out of and from the store."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ssetape.cli import options
from ssetape.core.errors import TapeError
from ssetape.system.shell import command_line


@click.command("import")
@options.sources("file", required=True)
@options.db
@options.dialect
@options.keep_prompts
def import_(file: Sequence[str], db: str | None, dialect: str | None, keep_prompts: bool) -> int:
    """Add captures, fixtures or other stores to the store.

    Each file goes in whole or not at all, and importing it again adds nothing.
    """
    from ssetape.api import importing
    from ssetape.cli.terminal import progress
    from ssetape.core.recording import Run
    from ssetape.core.words import printable
    from ssetape.store import Store

    status = 0
    for name in file:
        if sys.stderr.isatty() and os.path.isfile(name) and (size := os.path.getsize(name)) > 10**7:
            click.echo(printable(f"{name}: reading {size / 1e6:,.0f} MB"), err=True)
        try:
            with (
                importing.incoming(Path(name), keep_prompts, dialect) as (total, recordings),
                Store(db, create=True) as store,
                progress(recordings, total, name) as each,
            ):
                added = store.add_audited(each, Run(file=Path(name).name))
        except importing.Unreadable as error:
            click.echo(printable(f"ssetape: {error}"), err=True)
            status = 2
        else:
            click.echo(printable(f"{name}: {_imported(added, total)}"), err=True)
    return status


def _imported(added: list[int], total: int) -> str:
    from ssetape.core.words import count

    words = f"added {count(len(added), 'recording')}"
    if len(added) == 1:
        words += f" (id {added[0]})"
    elif added:
        words += f" (id {added[0]} to {added[-1]})"
    if len(added) < total:
        words += f", {total - len(added)} already there"
    return words


@click.command()
@options.sources()
@click.option(
    "--output",
    "-o",
    required=True,
    metavar="FILE",
    help="A .jsonl fixture, a .har, or one body as .sse, .ndjson, .json or .bin; - prints a fixture.",
)
@options.db
@options.at
@options.keep_prompts
@options.filters
def export(
    source: Sequence[str], output: str, db: str | None, at: int | None, keep_prompts: bool, **filters: Any
) -> None:
    """Write recordings to a fixture, a HAR or a raw body.

    Filters choose among the SOURCEs' recordings, or with no SOURCE among the store's.
    """
    from ssetape import formats
    from ssetape.api import selection, sources
    from ssetape.core.words import count, printable
    from ssetape.store.filters import Filter

    write = formats.writer(Path(output))
    recordings = selection.to_write(source, db, Filter(**filters), keep_prompts, at)
    if output == "-":
        click.echo(write(recordings), nl=False)
        return
    if Path(output).exists() and any(
        sources.is_file(name) and Path(name).resolve() == Path(output).resolve() for name in source
    ):
        raise TapeError(f"{output} is one of the sources: write to another file")
    formats.save(Path(output), write(recordings))
    click.echo(printable(f"{output}: wrote {count(len(recordings), 'recording')}"), err=True)


@click.command()
@click.argument("source")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@options.db
@options.at
@options.dialect
@click.option("--name", help="The name of the fixture and the test.  [default: the request id, or the run]")
@click.option("--node", is_flag=True, help="Write the test for `node --test`, and not for pytest.")
@options.keep_prompts
def pin(
    source: str,
    folder: Path,
    db: str | None,
    at: int | None,
    dialect: str | None,
    name: str | None,
    node: bool,
    keep_prompts: bool,
) -> None:
    """Turn a recording, or a whole run, into a fixture and a regression test."""
    from ssetape.api import selection, sources
    from ssetape.store.filters import Filter
    from ssetape.testing import pin

    recordings = selection.to_write([source], db, Filter(), keep_prompts, at, dialect)
    if at is None and sources.is_run(source):
        name = name or sources.lasting_name(source, recordings)
    fixture, test = pin.pin(recordings, folder, name, keep_prompts, node)
    runner = ["node", "--test"] if node else ["pytest"]
    run = command_line([*runner, str(test)])
    click.echo(f"{fixture}\n{test}")
    click.echo(f"Run it with `{run}`, then put your own client where it says YOUR CLIENT HERE.", err=True)


@click.command()
@options.db
@click.option("--older-than", metavar="WHEN", help="Delete what started before an age, such as 7d, or a date.")
@click.option("--keep", type=click.IntRange(0), metavar="N", help="Delete all but the newest N.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def prune(db: str | None, older_than: str | None, keep: int | None, yes: bool) -> int:
    """Delete old recordings. With both options, only those that both would delete."""
    from ssetape.core.words import count
    from ssetape.store import Store, queries

    if older_than is None and keep is None:
        raise TapeError("say what to delete, with --older-than 7d or --keep 1000")
    with Store(db) as store:
        numbers, size = queries.prunable(store, older_than, keep)
        if not numbers:
            click.echo("Nothing to delete.", err=True)
            return 0
        what = f"{count(len(numbers), 'recording')} (ids {min(numbers)} to {max(numbers)}, {count(size, 'byte')})"
        if not yes:
            click.echo(f"Delete {what} from {store.path}? [y/N] ", nl=False, err=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                click.echo("Nothing was deleted; --yes deletes without asking.", err=True)
                return 1
        store.delete(numbers)
    click.echo(f"Deleted {what}.", err=True)
    return 0
