import math
from argparse import Namespace
from collections.abc import Sequence

from fpin.studies.comparison import OTHERS, compare, other_metrics
from fpin.studies.result import spread
from fpin_cli.given import given_values, study_options, unquoted
from fpin_cli.output import print_tables
from fpin_core.base.errors import FpinError, printable
from fpin_core.config.settings import names_in


def main(args: Namespace) -> None:
    policies = [name for listing in args.policy or [] for name in names_in(listing)]
    options = {**given_values(args), **study_options(args)}
    race = compare(policies, vary=_varied(args.vary), target=args.target, **options)
    print_tables(race.study.tables)
    every = [run.summary for runs in race.results.values() for run in runs]
    guessing = [summary.baseline for summary in every]
    accuracy = spread(100 * (baseline.accuracy or math.nan) for baseline in guessing)
    scores = zip(OTHERS.values(), other_metrics(guessing), strict=False)
    others = ", ".join(f"{name} {value}" for name, value in scores)
    print(f"\nAlways guessing the commonest class: accuracy {accuracy}%, {others}.")
    for notice in dict.fromkeys(n for each in every if each.data for n in each.data.notices):
        print(printable(f"Notice: {notice}"))
    print(
        f"\nMean ± standard deviation over {len(race.study.seeds)} seeds. Each run is in runs.csv;"
    )
    print(f"the curves are in {args.out / 'compare.png'}")


def _varied(items: Sequence[str]) -> dict[str, list[str]]:
    varied = {}
    for item in items:
        key, _, listing = item.partition("=")
        if not names_in(listing):
            raise FpinError(f"--vary {item!r} must have the form KEY=A,B,C.")
        varied[key] = [unquoted(value) for value in names_in(listing)]
    return varied
