from argparse import Namespace

from fpin.figures import FIGURES
from fpin.figures.plan import Plan
from fpin.studies.study import Study
from fpin_cli.given import assignments
from fpin_cli.output import print_tables
from fpin_core.base.errors import look_up
from fpin_core.base.plugins import load_object


def main(args: Namespace) -> None:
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
