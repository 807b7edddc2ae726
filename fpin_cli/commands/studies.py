"""Many runs at once."""

import math
from argparse import Namespace
from collections.abc import Sequence

from fpin.figures import FIGURES
from fpin.figures.plan import Plan
from fpin.studies import auditing, comparison
from fpin.studies.comparison import OTHERS, other_metrics
from fpin.studies.result import spread
from fpin.studies.study import Study
from fpin_cli.given import assignments, given_values, study_options, unquoted
from fpin_cli.output import print_tables
from fpin_core.base.errors import FpinError, look_up, printable
from fpin_core.base.plugins import load_object
from fpin_core.config.settings import names_in


def compare(args: Namespace) -> None:
    policies = [name for listing in args.policy or [] for name in names_in(listing)]
    options = {**given_values(args), **study_options(args)}
    race = comparison.compare(policies, vary=_varied(args.vary), target=args.target, **options)
    print_tables(race.study.tables)
    every = [run.summary for runs in race.results.values() for run in runs]
    guessing = [summary.baseline for summary in every]
    measure = next(iter(race.results.values()))[0].measure
    scores = [*zip(OTHERS[measure].values(), other_metrics(guessing, measure), strict=False)]
    if measure == "accuracy":
        scores.insert(0, (measure, spread(100 * (b.accuracy or math.nan) for b in guessing) + "%"))
    print(f"\nAlways guessing {every[0].guess}: {', '.join(map(' '.join, scores))}.")
    if useless := sum(each.beats_guessing is False for each in every):
        print(f"Notice: {useless} of {len(every)} runs gave a model no better than guessing.")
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


def audit(args: Namespace) -> None:
    names = [name for listing in args.behaviour or [] for name in names_in(listing)]
    print_tables(
        auditing.audit(names, **{**given_values(args), **study_options(args)}).study.tables
    )
    print(
        "\nA deviator's profit, and its change on honesty. The gain is that change over the whole"
    )
    print(f"run, against the market's mean honest profit. Plot: {args.out / 'audit.png'}")


def reproduce(args: Namespace) -> None:
    wanted = [look_up("figure", name.lower(), FIGURES) for name in args.figures or FIGURES]
    changes = assignments(args.set)
    named = args.datasets or (
        [changes["dataset"]] if "dataset" in changes else ["mnist", "cifar10"]
    )
    datasets = [assignments([f"dataset={name}"])["dataset"] for name in dict.fromkeys(named)]
    plan = Plan(
        Study.of(args.out, args.seeds, args.jobs, changes.get("seed")),
        args.scale,
        datasets,
        changes,
    )
    for reference in wanted:
        load_object(f"fpin.figures.{reference}")(plan)
        print_tables(plan.study.tables)
    print(f"\nEach table's plot, where it has one, is beside it in {args.out}")
