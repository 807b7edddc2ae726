from argparse import Namespace

from fpin.api.runs import open_run
from fpin_cli.output import table
from fpin_core.base.errors import listed, printable

MOST_ROWS = 40


def main(args: Namespace) -> None:
    description = open_run(args.folder).export(args.out)
    rows = [
        [
            each["name"],
            each["type"],
            " × ".join(map(str, each["shape"])),
            listed(each.get("categories", ()), 5) or each["meaning"],
        ]
        for each in description["inputs"]
    ]
    print(table(["input", "type", "shape", "holds"], rows[:MOST_ROWS]))
    if len(rows) > MOST_ROWS:
        print(f"and {len(rows) - MOST_ROWS} more")
    print(printable(f"Outputs: prediction, and probabilities of {listed(description['classes'])}."))
    print(f"Wrote {args.out}. Its metadata has the whole description, under the key fpin.")
