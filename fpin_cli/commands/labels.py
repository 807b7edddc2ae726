from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from client_app.labels.contact_sheet import Row, contact_sheet
from client_app.labels.corrections import FILE_NAME, key_of, read_corrections
from client_app.labels.previews import previews
from client_app.node.last_model import load_model, node_model
from client_app.simulation.site import SimulatedSite
from client_app.simulation.world import world_for
from client_app.sites import Site
from fpin.engines.trained import trained_model
from fpin_cli.output import table
from fpin_core.base.errors import FpinError, unknown
from fpin_core.base.files import write_whole
from fpin_core.data.readers.sheets import to_csv
from fpin_core.learning.batches import suspects_in
from fpin_core.learning.learner import Learner
from fpin_core.ledger.ledger import FILE_NAME as LEDGER


def labels(args: Namespace) -> None:
    if args.top < 0:
        raise FpinError("--top must be zero or more.")
    is_run = args.folder and (args.folder / LEDGER).exists()
    if args.account and not is_run:
        raise FpinError("--account is for a simulation: give its run folder too.")
    if is_run:
        site, learner, round = _simulated(args.folder, args.account)
        if args.model:
            load_model(learner, args.model)
    else:
        (site, learner), round = node_model(args.folder, args.model, "judge labels"), 0
    schema, stored = learner.schema, site.stored(learner.schema, round)
    if not len(stored):
        raise FpinError("This client holds no samples.")
    ids, (corrections, slips) = site.ids(stored), read_corrections(site.folder, schema)
    if slips:
        raise FpinError(f"{slips[0]} Put that right first, as the file is about to be rewritten.")
    samples = site.training(learner, round)
    found, _ = suspects_in(learner, samples)
    order = np.argsort(-found.chances, kind="stable")

    def written(label: Any, digits: int = 7) -> str | float:
        return float(f"{label:.{digits}g}") if schema.amount else schema.classes[label]

    fixes = {sample: written(label, 15) for sample, label in corrections.items()}
    rows = [
        Row(
            ids[at],
            written(stored.labels[at]),
            written(found.suggestions[at], 4),
            float(found.chances[at].round(4)),
            fixes.pop(key_of(ids[at]), ""),
        )
        for at in order.tolist()
    ]
    absent = [(sample, "", "", "", name) for sample, name in fixes.items()]  # they may come back
    top = samples.take(order[: args.top])
    page = contact_sheet(rows, previews(top, schema), found.noise_rate)
    site.folder.mkdir(parents=True, exist_ok=True)
    # The mark tells a spreadsheet that the file is UTF-8.
    write_whole(site.folder / FILE_NAME, "\ufeff" + to_csv(Row._fields, [*rows, *absent]))
    write_whole(site.folder / "labels.html", page)
    print(f"About {found.noise_rate:.0%} of {len(rows)} labels look wrong.")
    if classes := schema.classes:
        doubted = samples.take(found.chances > 0.5).counts(len(classes))
        by_class = zip(classes, samples.counts(len(classes)), doubted, strict=True)
        worst = sorted((row for row in by_class if row[1]), key=lambda row: -row[2] / row[1])
        print(table(["label", "samples", "more likely wrong than right"], worst[:10]))
    print(f"Look at {site.folder / 'labels.html'}\nCorrect in {site.folder / FILE_NAME}")


def _simulated(folder: Path, account: str | None) -> tuple[Site, Learner, int]:
    run = trained_model(folder)
    if not run.simulated:
        raise FpinError(
            f"{folder} is a deployment's run folder. Run this on a node, where the data is."
        )
    accounts = world_for(run.settings, folder.absolute()).accounts
    if account is None:
        raise FpinError(f"Say whose labels to check, such as: --account {accounts[0]}")
    if account not in accounts:
        raise unknown("account", account, accounts)
    return SimulatedSite(run.settings, accounts.index(account), folder), run.learner, run.round
