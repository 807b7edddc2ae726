from argparse import Namespace

from fpin.errors import look_up
from fpin_cli.given import assignments
from fpin_cli.studies import detection_figures, poster_figures, price_figures, selection_figures
from fpin_cli.studies.plan import Plan
from fpin_cli.studies.plus_figures import plus
from fpin_cli.studies.study import Study

FIGURES = {
    "table1": price_figures.table1,
    "fig2": detection_figures.fig2,
    "fig4": selection_figures.fig4,
    "fig5": selection_figures.fig5,
    "fig6": detection_figures.fig6,
    "fig7": price_figures.fig7,
    "fig8": price_figures.fig8,
    "regret": selection_figures.regret_figure,
    "variations": selection_figures.variations,
    "poster": poster_figures.poster,
    "overhead": poster_figures.overhead,
    "plus": plus,
}


def main(args: Namespace) -> None:
    wanted = [look_up("figure", name.lower(), FIGURES) for name in args.figures or FIGURES]
    changes = assignments(args.set)
    named = args.datasets or (
        [changes["dataset"]] if "dataset" in changes else ["mnist", "cifar10"]
    )
    datasets = [assignments([f"dataset={name}"])["dataset"] for name in dict.fromkeys(named)]
    plan = Plan(Study.of(args, changes.get("seed")), args.scale, datasets, changes)
    for draw in wanted:
        draw(plan)
    print(f"\nEach table's plot, where it has one, is beside it in {args.out}")
