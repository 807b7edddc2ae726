import json
from argparse import Namespace

from fpin.api.check import check_data
from fpin_cli.given import given_values
from fpin_cli.output import Row, print_rows, table
from fpin_core.base.errors import FpinError, listed, printable
from fpin_core.config.settings import Settings
from fpin_core.data.overview import Overview
from fpin_core.data.reading import Reading
from fpin_core.data.schema import Column, Schema
from fpin_core.ledger.scores import shown_amount

MOST_ROWS = 100  # of a table on the terminal


def check(args: Namespace) -> None:
    overview = check_data(Settings.parse(given_values(args)))
    problems = overview.texts(stops=True)
    if args.reading and overview.schema:
        if args.reading.exists():
            raise FpinError(f"{args.reading} exists. Choose another file for the reading.")
        args.reading.write_text(Reading.of(overview.schema).to_toml(), "utf-8")
    if args.format == "json":
        print(json.dumps(_document(overview)))
    elif args.format == "csv":
        print_rows(["what", "name", "where", "value"], _rows(overview), "csv")
    else:
        print("\n\n".join(_paragraphs(overview)))
    if len(problems) > 1:
        raise FpinError(f"A run would stop on these {len(problems)} problems.")
    if problems:
        raise FpinError(f"A run would stop: {problems[0]}")


def _document(overview: Overview) -> dict[str, object]:
    schema = overview.schema
    classes = schema.classes if schema else ()

    def by_class(parts: dict[str, list[int]]) -> dict[str, dict[str, int]]:
        return {
            name: dict(zip(_names(schema), counts, strict=True)) for name, counts in parts.items()
        }

    return {
        "samples": sum(map(sum, overview.splits.values())),
        "shape": schema and schema.shape,
        "objective": schema and schema.objective,
        "classes": classes,
        "splits": by_class(overview.splits),
        "sites": by_class(overview.sites),
        "columns": [
            {"name": each.name, "kind": each.kind, "used": each.width > 0, "as": _use(each)}
            for each in (schema.columns if schema else ())
        ],
        "notices": overview.texts(stops=False),
        "problems": overview.texts(stops=True),
    }


def _names(schema: Schema | None) -> tuple[str, ...]:
    """Of the counts: the classes, or the one amount."""
    return () if not schema else (schema.amount.name,) if schema.amount else schema.classes


def _rows(overview: Overview) -> list[Row]:
    rows: list[Row] = []
    if schema := overview.schema:
        for what, parts in (("split", overview.splits), ("site", overview.sites)):
            for where, counts in parts.items():
                rows += [(what, c, where, n) for c, n in zip(_names(schema), counts, strict=True)]
        rows += [("column", each.name, _use(each), each.kind) for each in schema.columns]
    for what, stops in (("notice", False), ("problem", True)):
        rows += [(what, "", "", text) for text in overview.texts(stops)]
    return rows


def _paragraphs(overview: Overview) -> list[str]:
    paragraphs = _read(overview, overview.schema) if overview.schema else []
    for what, stops in (("Notice", False), ("Problem", True)):
        if texts := overview.texts(stops):
            paragraphs.append("\n".join(f"{what}: {printable(text)}" for text in texts))
    return paragraphs + ["A run can start."] * (not overview.texts(stops=True))


def _read(overview: Overview, schema: Schema) -> list[str]:
    parts = [*overview.splits.items(), *overview.sites.items()]
    total = sum(map(sum, overview.splits.values()))
    shape = "" if schema.columns else f" of shape {' × '.join(map(str, schema.shape))}"
    paragraphs = [f"{total:,} samples{shape}, in {len(schema.classes)} classes."]
    if amount := schema.amount:
        about = f"a mean of {shown_amount(amount.mean)}{', and is skewed' * amount.skewed}"
        paragraphs = [printable(f"{total:,} samples{shape}. The amount {amount.name} has {about}.")]
        paragraphs.append(_table(["samples in", "all"], [[name, *own] for name, own in parts]))
    elif len(schema.classes) <= 8:
        rows = [[name, sum(counts), *counts] for name, counts in parts]
        paragraphs.append(_table(["samples in", "all", *schema.classes], rows))
    elif parts:
        by_class = zip(schema.classes, *(counts for _, counts in parts[:10]), strict=True)
        rows = [["all", *(sum(counts) for _, counts in parts[:10])], *map(list, by_class)]
        paragraphs.append(_table(["class", *(name for name, _ in parts[:10])], rows))
        paragraphs += ["--format csv lists every site."] * (len(parts) > 10)
    if schema.columns:
        columns: list[list[object]] = [[c.name, c.kind, _use(c)] for c in schema.columns]
        paragraphs.append(_table(["column", "kind", "used as"], columns))
    return paragraphs


def _table(header: list[str], rows: list[list[object]]) -> str:
    more = f"\nand {len(rows) - MOST_ROWS} more, which --format csv lists"
    return table(header, rows[:MOST_ROWS]) + more * (len(rows) > MOST_ROWS)


def _use(column: Column) -> str:
    if not column.width:
        return "left out"
    if column.kind == "category":
        return listed(column.categories, 5)
    if column.kind in ("text", "picture"):
        return f"{column.width} numbers from the encoder"
    ways = {
        "days since 1970": column.kind == "date",
        "a number": column.kind != "date",
        "on a log scale": column.knee,
        "its weekday": column.has_weekday,
        "its hour": column.has_hours,
        "whether it is blank": column.marks_blanks,
    }
    return ", ".join(way for way, used in ways.items() if used)
