"""Colour, tables, wrapping and progress bars, on rich.

Recorded text passes through `printable` or `line` before it gets a style, and is never read as markup.
A pipe gets no colour and no wrapping, so that a row is a line.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from textwrap import indent
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

import click
import msgspec
from rich.cells import cell_len
from rich.style import Style

from ssetape.core.words import printable

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.progress import Progress

T = TypeVar("T")
_GAP = 2
_WIDEST_COLUMN = 60
_NARROWEST_PROSE = 30
_MOST_LAID_OUT = 500  # rich takes about a millisecond for a row, so longer tables are only padded
_FEWEST_FOR_A_BAR = 20
# JSON escapes the C0 controls by itself, but a terminal obeys these too.
_UNESCAPED_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]")


class Styled(str):
    """Text that is safe to print already."""


@cache
def _console(stream: TextIO) -> "Console":
    from rich.console import Console

    return Console(file=stream, markup=False, emoji=False, highlight=False)


def has_colour(stream: TextIO) -> bool:
    if not stream.isatty():
        return False
    console = _console(stream)
    return not (console.no_color or console.legacy_windows or console.is_dumb_terminal)


def line(text: str) -> str:
    """Recorded text, made safe, on one line."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def styled(text: str, style: str) -> Styled:
    return Styled(Style.parse(style).render(text))


def dim(text: str) -> Styled:
    return styled(text, "dim")


def bold(text: str) -> Styled:
    return styled(text, "bold")


def echo(*blocks: str) -> None:
    for block in filter(None, blocks):
        click.echo(block, color=has_colour(sys.stdout))


def echo_json(value: Any, one_line: bool = False) -> None:
    data = msgspec.json.encode(value)
    if not one_line:
        data = msgspec.json.format(data)
    if not data.isascii() or b"\x7f" in data:
        data = _UNESCAPED_CONTROLS.sub(lambda match: b"\\u%04x" % ord(match[0].decode()), data)
    click.echo(data)


def echo_rows(rows: list[T], of: str, as_text: Callable[[list[T]], str], as_json: bool, limit: int = 0) -> None:
    """A listing. With a `limit`, one row more than that says that there are others."""
    shown = rows[: limit or None]
    if as_json:
        echo_json(shown)
    elif shown:
        echo(as_text(shown))
    else:
        click.echo(f"No {of} match.", err=True)
    if len(shown) < len(rows):
        click.echo(f"The newest {limit}; --limit shows more.", err=True)


def _laid_out(content: "RenderableType", width: int | None = None) -> str:
    console = _console(sys.stdout)
    with console.capture() as captured:
        console.print(content, width=width)
    return "\n".join(row.rstrip() for row in captured.get().splitlines())


def wrapped(text: str, margin: int = 0) -> str:
    """Safe text, indented, and in a terminal broken between words. It is not for commands, which people copy."""
    if sys.stdout.isatty() and not _is_one_row(text, width := _console(sys.stdout).width - margin):
        from rich.text import Text

        text = _laid_out(Text.from_ansi(text), width)
    return indent(text, " " * margin)


def _is_one_row(text: str, width: int) -> bool:
    return "\n" not in text and "\t" not in text and _width(text) <= width


def table(names: Sequence[str], rows: Iterable[Sequence[Any]], fit: bool = False) -> str:
    """Aligned columns. With `fit`, the last one is prose, which wraps in a terminal."""
    cells: list[list[str]] = [[dim(line(name)) for name in names]]
    cells += [list(map(_cell, row)) for row in rows]
    columns = list(zip(*cells, strict=True))
    widths = [min(_WIDEST_COLUMN, max(map(_width, column))) for column in columns[:-1]]
    if not (fit and sys.stdout.isatty()) or len(cells) > _MOST_LAID_OUT:
        return "\n".join(_padded(row, widths) for row in cells)
    if _console(sys.stdout).width - sum(widths) - _GAP * len(widths) >= _NARROWEST_PROSE:
        return _beside(cells, widths)
    return _beneath(cells, widths)


def _cell(value: Any) -> str:
    if isinstance(value, Styled):
        return value
    return "" if value is None else line(str(value))


def _width(cell: str) -> int:
    if "\x1b" in cell:
        cell = click.unstyle(cell)
    return len(cell) if cell.isascii() else cell_len(cell)


def _padded(row: Sequence[str], widths: list[int]) -> str:
    padded = [cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=False)]
    return (" " * _GAP).join([*padded, *row[len(widths) :]]).rstrip()


def _beside(cells: Sequence[Sequence[str]], widths: list[int]) -> str:
    from rich.table import Column, Table
    from rich.text import Text

    fixed = [Column(width=width, overflow="fold") for width in widths]
    grid = Table.grid(*fixed, Column(overflow="fold"), padding=(0, _GAP, 0, 0))
    for row in cells:
        grid.add_row(*map(Text.from_ansi, row))
    return _laid_out(grid)


def _beneath(cells: Sequence[Sequence[str]], widths: list[int]) -> str:
    """In a narrow terminal, the prose goes under its row."""
    lines = [_padded(cells[0][:-1], widths)]
    for row in cells[1:]:
        lines += [_padded(row[:-1], widths), wrapped(row[-1], widths[0] + _GAP)]
    return "\n".join(lines)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """A function that takes how much is done, and of how much. A terminal sees a bar until all is."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    bar = _Bar(label)
    try:
        yield bar.show
    finally:
        bar.hide()


class _Bar:
    """Most commands have nothing to wait for, so it is made only when it is shown."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._progress: Progress | None = None

    def show(self, done: int, total: int) -> None:
        if done >= total or total < _FEWEST_FOR_A_BAR:
            return self.hide()
        if self._progress is None:
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

            columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
            self._progress = Progress(
                *columns, TimeRemainingColumn(), console=_console(sys.stderr), transient=True, redirect_stdout=False
            )
            self._progress.add_task(line(self._label))
            self._progress.start()
        self._progress.update(self._progress.task_ids[0], completed=done, total=total)

    def hide(self) -> None:
        if self._progress:
            self._progress.stop()
            self._progress = None


@contextmanager
def progress(items: Iterable[T], total: int, label: str) -> Iterator[Iterator[T]]:
    """The items, with a bar that follows their use."""

    def counted(show: Callable[[int, int], None]) -> Iterator[T]:
        show(0, total)
        for done, item in enumerate(items, 1):
            yield item
            show(done, total)

    with progress_bar(label) as show:
        yield counted(show)
