from argparse import Namespace
from pathlib import Path

from client_app.corrections import FILE_NAME, key_of, read_corrections
from client_app.sites import LAST_MODEL, LAST_RUN, OwnSite, Site
from fpin.base.errors import FpinError, unknown
from fpin.base.files import write_whole
from fpin.data.readers.sheets import to_csv
from fpin.learning.learner import Learner
from fpin.learning.model_file import read_model
from fpin.learning.suspects import rank_suspects
from fpin.ledger.ledger import FILE_NAME as LEDGER
from fpin.report.contact_sheet import Row, contact_sheet
from fpin.report.previews import previews
from fpin_cli.deploy.node_folders import node_folders
from fpin_cli.output import table
from fpin_lab.engines.trained import trained_model
from fpin_lab.simulation.site import SimulatedSite
from fpin_lab.simulation.world import world_for


def main(args: Namespace) -> None:
    if args.top < 0:
        raise FpinError("--top must be zero or more.")
    is_run = args.folder and (args.folder / LEDGER).exists()
    if args.account and not is_run:
        raise FpinError("--account is for a simulation: give its run folder too.")
    site, learner, round = _simulated(args.folder, args.account) if is_run else _own(args)
    if args.model:
        _load(learner, args.model)
    schema, stored = learner.schema, site.stored(learner.schema, round)
    if not len(stored):
        raise FpinError("This client holds no samples.")
    ids, (corrections, slips) = site.ids(stored), read_corrections(site.folder, schema)
    if slips:
        raise FpinError(f"{slips[0]} Put that right first, as the file is about to be rewritten.")
    samples = site.training(learner, round)
    found = rank_suspects(learner.logits(samples), samples.labels, schema.uneven)
    fixes = {sample: schema.classes[index] for sample, index in corrections.items()}
    ranked = zip(found.positions, found.suggestions, found.chances.round(4).tolist(), strict=True)
    rows = [
        Row(
            ids[at],
            schema.classes[stored.labels[at]],
            schema.classes[to],
            chance,
            fixes.pop(key_of(ids[at]), ""),
        )
        for at, to, chance in ranked
    ]
    absent = [(sample, "", "", "", name) for sample, name in fixes.items()]  # they may come back
    top = samples.take(found.positions[: args.top])
    page = contact_sheet(rows, previews(site.store, top, schema), found.noise_rate)
    site.folder.mkdir(parents=True, exist_ok=True)
    # The mark tells a spreadsheet that the file is UTF-8.
    write_whole(site.folder / FILE_NAME, "\ufeff" + to_csv(Row._fields, [*rows, *absent]))
    write_whole(site.folder / "labels.html", page)
    print(f"About {found.noise_rate:.0%} of {len(rows)} labels look wrong.")
    doubted = samples.take(found.positions[found.chances > 0.5]).counts(len(schema.classes))
    by_class = zip(schema.classes, samples.counts(len(doubted)), doubted, strict=True)
    worst = sorted((row for row in by_class if row[1]), key=lambda row: -row[2] / row[1])
    print(table(["label", "samples", "more likely wrong than right"], worst[:10]))
    print(f"Look at {site.folder / 'labels.html'}\nCorrect in {site.folder / FILE_NAME}")


def _load(learner: Learner, file: Path) -> None:
    weights = read_model(file)
    if any(n not in weights or weights[n].shape != a.shape for n, a in learner.weights().items()):
        raise FpinError(f"{file} is not a model of the run that this data took part in.")
    learner.load(weights)


def _own(args: Namespace) -> tuple[Site, Learner, int]:
    given: Path | None = args.folder
    folder, *others = node_folders(given, LAST_RUN, "no global model has reached the node yet")
    if others and given is None:
        raise FpinError(
            f"Name one of this machine's nodes: {', '.join(map(str, [folder, *others]))}."
        )
    site, schema = OwnSite.recall(folder)
    learner = Learner(site.settings, schema)
    last, head = read_model(folder / LAST_MODEL), learner.trainable[-1]
    if not args.model and (last[head] == learner.weights()[head]).all():
        raise FpinError(
            "This node has been sent only the untrained model, which cannot judge labels. "
            "Ask the operator for the run's model.pt, and pass it as --model."
        )
    learner.load(last)
    return site, learner, 0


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
