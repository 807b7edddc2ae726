"""Accuracy curves, averaged over seeds."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fpin.studies.result import Result
from fpin_core.base.money import UNIT


def draw_curves(axes: Axes, cases: Mapping[str, Sequence[Result]], by_spend: bool = False) -> None:
    """The band is one standard deviation. A curve ends where its shortest run does."""
    for place, (name, results), marker in zip(range(len(cases)), cases.items(), cycle("os^vDx+")):
        common = sorted(set.intersection(*({entry.round for entry in r.scored} for r in results)))
        rows = [[entry for entry in result.scored if entry.round in common] for result in results]
        accuracy = 100 * np.array([[entry.accuracy for entry in row] for row in rows])
        along = np.mean([[e.spent / UNIT if by_spend else e.round for e in row] for row in rows], 0)
        mean, deviation, colour = accuracy.mean(0), accuracy.std(0), colormaps["tab10"](place % 10)
        every = max(len(common) // 8, 1)
        axes.plot(along, mean, label=name, color=colour, marker=marker, markevery=every, ms=4)
        axes.fill_between(along, mean - deviation, mean + deviation, color=colour, alpha=0.1, lw=0)
    axes.set(xlabel="Spent" if by_spend else "Round", ylabel="Accuracy (%)")


def one_legend(drawing: Figure) -> None:
    """Of the first panel, for all."""
    drawing.legend(*drawing.axes[0].get_legend_handles_labels(), loc="outside right center")
