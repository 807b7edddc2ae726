from argparse import Namespace

from fpin.base.errors import look_up
from fpin.base.plugins import load_object
from fpin_cli.given import assignments
from fpin_cli.output import print_tables
from fpin_lab.figures import FIGURES
from fpin_lab.figures.plan import Plan
from fpin_lab.studies.study import Study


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
        load_object(f"fpin_lab.figures.{reference}")(plan)
        print_tables(plan.study.tables)
    print(f"\nEach table's plot, where it has one, is beside it in {args.out}")
