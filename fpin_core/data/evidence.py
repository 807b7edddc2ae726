"""Signs that a run's score would mean nothing, though its data reads well."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from fpin_core.base.errors import listed
from fpin_core.config.settings import Settings, names_in
from fpin_core.data.findings import Finding, problem
from fpin_core.data.layout import Layout
from fpin_core.data.reading import other_units
from fpin_core.data.schema import NUMERIC, ColumnSummary, Format, Manifest, Schema
from fpin_core.data.spelling import column_places
from fpin_core.data.splits import SAMPLE
from fpin_core.data.store import Samples
from fpin_core.data.summaries import summarise_amounts, summarise_column

FEWEST_ROWS = 20  # of a site, to say where its values lie
# Two sites' means lie APART by so many times the sum of their spreads, or by fewer if one mean is
# also a multiple of the other, and its spread is larger too. Or one's values are TIMES as large.
# Real sites differ by less.
APART, (APART_IF_SCALED, SCALED, SPREAD_TOO), TIMES = 4, (1.5, 1.9, 1.3), 9

Summaries = Mapping[str, ColumnSummary]  # one holder's, by the schema's column


def summaries_of(manifest: Manifest, schema: Schema) -> dict[str, ColumnSummary]:
    names, own = [each.name for each in schema.columns or schema.used], manifest.columns
    places = column_places(names, [each.name for each in own])
    found = {name: own[place] for name, place in zip(names, places, strict=True) if place >= 0}
    if schema.amount and manifest.amount:
        found[schema.amount.name] = manifest.amount
    return found


def summaries_of_site(samples: Samples, schema: Schema) -> dict[str, ColumnSummary]:
    """What a simulation's site would say of its numbers, if it were a node."""
    if not isinstance(samples.layout, Layout):
        return {}
    rows, held = samples.inputs[samples.rows[:SAMPLE]], samples.layout.held
    names = [each.name for each in schema.used if each.kind in NUMERIC]
    places = zip(names, column_places(names, [each.name for each in held]), strict=True)
    found = {name: summarise_column(held[at], rows[:, at], rows[:, at]) for name, at in places}
    found = {
        name: each.model_copy(update={"filled": each.filled * len(samples) // len(rows)})
        for name, each in found.items()
    }
    if amount := schema.amount:
        found[amount.name] = summarise_amounts(
            Format(name=amount.name, kind="number"), samples.labels
        )
    return found


def suspect_columns(
    judges: Sequence[Summaries], sites: Mapping[str, Summaries], schema: Schema, settings: Settings
) -> Iterator[Finding]:
    """Most of the `judges` must see a column give the label away, so no one node decides that."""
    columns: list[Format] = [*schema.used, *filter(None, [schema.amount])]
    trusted = column_places(names_in(settings.trust_columns), [each.name for each in columns])
    terms = []
    for column in (each for place, each in enumerate(columns) if place not in trusted):
        name, unless = column.name, "If it is really so, list it in trust-columns."
        signs = [own[name].tells for own in judges if name in own]
        if 2 * signs.count("with others") > len(signs):
            terms.append(name)
        elif 2 * sum(map(bool, signs)) > len(signs):
            what = f"Whether {name} is blank" if "blanks" in signs else name
            yield problem(
                f"{what} gives the label away, so it is likely known only with the answer. "
                f"List it in ignore-columns. {unless}"
            )
        held = {site: own[name] for site, own in sites.items() if name in own}
        held = {site: own for site, own in held.items() if own.kind == column.kind}
        yield from other_units(held, column)
        if column.kind == "number" and (far := _far_sites(held)):
            yield problem(
                f"{name} lies far from the others' at {far}, as in another unit. Convert it. "
                f"{unless}"
            )
    if terms:
        yield problem(
            f"The label can be worked out exactly from {listed(terms, 20)}, which are likely known "
            "only with the answer. List them in ignore-columns. If it is really so, list them in "
            "trust-columns."
        )


def _far_sites(held: Mapping[str, ColumnSummary]) -> str:
    """Those that are far from most of the others. A site's constant is no measurement."""
    held = {s: c for s, c in held.items() if c.mean and c.variance[0] and c.sizes[0] >= FEWEST_ROWS}
    largest = sorted(held, key=lambda site: -held[site].filled)[:30]
    far = [
        site
        for site, own in held.items()
        if 2 * sum(_are_far(own, held[other]) for other in largest) > len({*largest} - {site})
    ]
    if not far:
        return ""
    rest = [own.mean[0] for site, own in held.items() if site not in far]
    means = listed([f"{site} (mean {held[site].mean[0]:.4g})" for site in far])
    return means + (f", where theirs is about {median(rest):.4g}" if rest else "")


def _are_far(one: ColumnSummary, other: ColumnSummary) -> bool:
    (a, b) = (one.mean[0], other.mean[0])
    (s, t) = (math.sqrt(one.variance[0]), math.sqrt(other.variance[0]))
    apart, scaled = abs(a - b) / (s + t), max(abs(a), abs(b)) > SCALED * min(abs(a), abs(b))
    logs = one.sizes[2] - other.sizes[2], math.log(s / t)
    larger = min(logs) > math.log(TIMES) or max(logs) < -math.log(TIMES)
    scaled &= a * b > 0 and (s / t if abs(a) > abs(b) else t / s) > SPREAD_TOO
    return larger or apart > (APART_IF_SCALED if scaled else APART)
