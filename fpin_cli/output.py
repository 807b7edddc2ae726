"""Rows on the terminal, as a table, CSV or JSON."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

Row = Sequence[object]


def print_rows(header: Sequence[str], rows: Sequence[Row], format: str = "table") -> None:
    """Amounts come as `Decimal`, so that tables and CSV show them exactly."""
    if format == "json":
        print(json.dumps([dict(zip(header, row, strict=True)) for row in rows], default=float))
    elif format == "csv":
        from fpin.sheets import to_csv

        print(to_csv(header, rows), end="")
    else:
        print(table(header, rows))


def table(header: Sequence[str], rows: Sequence[Row]) -> str:
    cells = [[_cell(value) for value in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [
        any(type(row[place]) in (int, float, Decimal) for row in rows)
        for place in range(len(header))
    ]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        ).rstrip()
        for row in cells
    )


def printable(text: str) -> str:
    """Names come from files and nodes, and must not steer the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    from rich import progress
    from rich.console import Console

    columns = [
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    ]
    console = Console(stderr=True)
    # No refreshing thread: workers are forked while the bar is shown.
    with progress.Progress(
        *columns,
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        yield bar


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}" if 0.001 <= abs(value) < 1e6 or not value else f"{value:.2e}"
    return "-" if value is None else printable(str(value))
