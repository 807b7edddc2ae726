"""Rows on the terminal, as a table, CSV or JSON."""

import io
import json
import sys
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fpin_core.base.errors import printable

Row = Sequence[object]


def print_rows(header: Sequence[str], rows: Sequence[Row], format: str = "table") -> None:
    """Amounts come as `Decimal`, so that tables and CSV show them exactly."""
    if format == "json":
        print(json.dumps([dict(zip(header, row, strict=True)) for row in rows], default=float))
    elif format == "csv":
        from fpin_core.data.readers.sheets import to_csv

        print(to_csv(header, rows), end="")
    else:
        print(table(header, rows))


def print_tables(tables: list[tuple[Path, Sequence[str], list[Row]]]) -> None:
    """A study's new ones."""
    while tables:
        file, header, rows = tables.pop(0)
        print(f"\n{file}\n{table(header, rows)}")


def table(header: Sequence[str], rows: Sequence[Row]) -> str:
    """A column is one cell of many lines, which rich lays out twice as fast as many cells."""
    grid, columns = Table.grid(padding=(0, 2)), list(zip(header, *rows, strict=True))
    for column in columns:
        numeric = any(type(value) in (int, float, Decimal) for value in column)
        grid.add_column(justify="right" if numeric else "left", no_wrap=True)
    grid.add_row(*(Text("\n".join(map(_cell, column))) for column in columns))
    Console(
        file=(text := io.StringIO()), width=10**7, color_system=None, force_jupyter=False
    ).print(grid)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}" if 0.001 <= abs(value) < 1e6 or not value else f"{value:.2e}"
    return "-" if value is None else printable(str(value))
