"""Rows on the terminal, as a table, CSV or JSON."""

import json
import sys
from collections.abc import Sequence
from decimal import Decimal

from fpin.errors import printable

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


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}" if 0.001 <= abs(value) < 1e6 or not value else f"{value:.2e}"
    return "-" if value is None else printable(str(value))
