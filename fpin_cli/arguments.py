"""Every command's arguments. Nothing heavy is imported here, so `--help` answers at once."""

from argparse import Action, ArgumentParser
from pathlib import Path

from fpin import __version__
from fpin.figures import FIGURES
from fpin_core.base.errors import unknown


class _Parser(ArgumentParser):
    def _check_value(self, action: Action, value: str) -> None:
        """argparse suggests nothing before Python 3.14."""
        if action.choices and value not in action.choices:
            self.exit(2, f"fpin: {unknown(action.dest, value, action.choices)}\n")


def parser() -> ArgumentParser:
    top = _Parser(prog="fpin", description="Run a paid federation on Flower.")
    top.add_argument("--version", action="version", version=f"fpin {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, add_arguments) in _COMMANDS.items():
        add_arguments(commands.add_parser(name, help=summary, description=summary))
    return top


def _run(command: ArgumentParser) -> None:
    _settings(command)
    _out(command, "the run folder; it must not hold a run already")
    _link(command)


def _check(command: ArgumentParser) -> None:
    _settings(command)
    _format(command)


def _resume(command: ArgumentParser) -> None:
    _folder(command)
    _set(command, "change a setting that leaves the past as it is, such as rounds or budget")
    _link(command)


def _auction(command: ArgumentParser) -> None:
    command.add_argument("bids", type=Path, metavar="BIDS.csv", help="client, score, bid[, noise]")
    command.add_argument("--winners", type=int, required=True, metavar="K")
    rules = "flexible (the default), critical or bid"
    command.add_argument("--pricing", default="flexible", metavar="RULE", help=rules)
    command.add_argument("--theta", type=float, metavar="X", help="the flexible step (default 0.5)")
    command.add_argument("--min-bid", type=float, metavar="X", help="default 0.01")
    command.add_argument("--max-bid", type=float, metavar="X", help="default 10")
    _format(command)


def _ledger(command: ArgumentParser) -> None:
    _folder(command)
    _format(command)
    command.add_argument(
        "--verify", action="store_true", help="check every signature, price and file"
    )
    command.add_argument("--account", help="one account's statement, failed awards included")


def _compare(command: ArgumentParser) -> None:
    _settings(command)
    command.add_argument("--policy", nargs="+", action="extend", metavar="NAME")
    vary = "try each value of a setting; several multiply"
    command.add_argument("--vary", action="append", default=[], metavar="KEY=A,B,C", help=vary)
    target = "report the spend at which accuracy first reaches this (0 to 1)"
    command.add_argument("--target", type=float, metavar="ACCURACY", help=target)
    _study(command)


def _reproduce(command: ArgumentParser) -> None:
    figures = f"any of {', '.join(FIGURES)}; all by default"
    command.add_argument("figures", nargs="*", metavar="FIGURE", help=figures)
    command.add_argument("--scale", choices=["laptop", "greedy", "paper"], default="laptop")
    datasets = "default: mnist cifar10"
    command.add_argument("--datasets", nargs="+", metavar="NAME", help=datasets)
    _set(command, "change a setting in every run, such as data-dir")
    _study(command)


def _audit(command: ArgumentParser) -> None:
    _settings(command)
    behaviours = "behaviours such as forge or markup=1.5; all by default"
    command.add_argument("--behaviour", nargs="+", action="extend", metavar="NAME", help=behaviours)
    _study(command)


def _init(command: ArgumentParser) -> None:
    command.add_argument("folder", type=Path, metavar="DIR")
    _set(command, "a setting for the new app, such as dataset=photos")


def _keys(command: ArgumentParser) -> None:
    command.add_argument("folder", type=Path, metavar="DIR")
    address = "make a SuperLink's certificates and proxy, for this host name or IP address"
    command.add_argument("--address", action="append", default=[], metavar="HOST", help=address)
    command.add_argument("--port", type=int, default=9443, help="where nodes connect (9443)")
    command.add_argument("--link-port", type=int, default=8000, help="the private port (8000)")
    node = "make a node's key pair, NAME.key and NAME.pub"
    command.add_argument("--node", action="append", default=[], metavar="NAME", help=node)


def _link_command(command: ArgumentParser) -> None:
    home = "for the link's keys, its invitation, and its members' .pub files"
    command.add_argument("home", type=Path, metavar="DIR", help=home)
    file = "a run's settings. Those that say how data is read go into the invitation"
    command.add_argument("file", type=Path, nargs="?", metavar="FILE.toml", help=file)
    _set(command, "one such setting; may be repeated")
    address = "the host name or IP address that nodes will use; needed only the first time"
    command.add_argument("--address", metavar="HOST", help=address)
    command.add_argument("--port", type=int, help="where nodes connect (9443)")
    command.add_argument("--link-port", type=int, help="the private port (8000)")


def _node(command: ArgumentParser) -> None:
    command.add_argument("invitation", type=Path, metavar="INVITATION", help="from the operator")
    file = "your data, price and privacy. The file's name is the one that the operator sees"
    command.add_argument("file", type=Path, metavar="NODE.toml", help=file)
    unit = "print a systemd unit that runs this node, and stop"
    command.add_argument("--systemd", action="store_true", help=unit)


def _status(command: ArgumentParser) -> None:
    _state(command)
    _format(command)


def _approve(command: ArgumentParser) -> None:
    _state(command)
    hash = "approve what has this hash; without it, show what waits"
    command.add_argument("--hash", action="append", default=[], metavar="SHA256", help=hash)


def _state(command: ArgumentParser) -> None:
    state = "the node's TOML file, state-dir or data; by default, the nodes under ~/.fpin"
    command.add_argument("folder", type=Path, nargs="?", metavar="NODE", help=state)


def _earnings(command: ArgumentParser) -> None:
    _state(command)
    against = "hold them against the operator's books in this run folder; status 1 if they differ"
    command.add_argument("--against", type=Path, metavar="RUN", help=against)
    _format(command)


def _owed(command: ArgumentParser) -> None:
    _runs(command)
    command.add_argument("--from", dest="since", metavar="DATE", help="the first day, in UTC")
    command.add_argument("--to", dest="until", metavar="DATE", help="the last day, in UTC")
    statements = "also write a page to print for each owner, in this folder"
    command.add_argument("--statements", type=Path, metavar="DIR", help=statements)
    _format(command)


def _settle(command: ArgumentParser) -> None:
    _runs(command)
    command.add_argument("--account", required=True, metavar="NAME", help="who was paid")
    command.add_argument("--amount", required=True, metavar="X", help="what was sent")
    reference = "the transfer's own; it is recorded only once for an account"
    command.add_argument("--reference", required=True, metavar="TEXT", help=reference)
    command.add_argument("--date", metavar="DATE", help="when it was sent; by default today")
    key = "the operator's key, if it has moved since the run"
    command.add_argument("--signing-key", type=Path, metavar="FILE", help=key)


def _runs(command: ArgumentParser) -> None:
    command.add_argument("folders", type=Path, nargs="+", metavar="RUN", help="run folders")
    currency = "such as EUR, for runs whose settings name none"
    command.add_argument("--currency", default="", metavar="CODE", help=currency)


def _labels(command: ArgumentParser) -> None:
    state = "the node's TOML file, state-dir or data, or a simulation's run folder with --account"
    command.add_argument("folder", type=Path, nargs="?", metavar="DIR", help=state)
    command.add_argument("--account", help="a simulated client")
    _model(command)
    command.add_argument("--top", type=int, default=200, help="samples on the page (200)")


def _model(command: ArgumentParser) -> None:
    model = "a model.pt from the operator, in place of the last one that the node was sent"
    command.add_argument("--model", type=Path, metavar="FILE", help=model)


def _predict(command: ArgumentParser) -> None:
    folder = "a run folder, or a node's TOML file or state-dir"
    command.add_argument("folder", type=Path, metavar="DIR", help=folder)
    inputs = "images, folders of them, tables or .npz files"
    command.add_argument("inputs", type=Path, nargs="+", metavar="PATH", help=inputs)
    _model(command)
    _format(command)


def _export(command: ArgumentParser) -> None:
    _folder(command)
    command.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")


def _folder(command: ArgumentParser) -> None:
    command.add_argument("folder", type=Path, metavar="DIR", help="a run folder")


def _settings(command: ArgumentParser) -> None:
    file = "settings; by default those of the app in this folder, or else the demo's"
    command.add_argument("file", type=Path, nargs="?", metavar="FILE.toml", help=file)
    _set(command, "change one setting; may be repeated")


def _set(command: ArgumentParser, help: str) -> None:
    command.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=help)


def _out(command: ArgumentParser, help: str) -> None:
    command.add_argument("--out", type=Path, required=True, metavar="DIR", help=help)


def _link(command: ArgumentParser) -> None:
    link = "run through Flower, on the link in this folder or of this name; 'local' simulates"
    command.add_argument("--link", metavar="NAME", help=link)


def _format(command: ArgumentParser) -> None:
    command.add_argument("--format", choices=["table", "csv", "json"], default="table")


def _study(command: ArgumentParser) -> None:
    command.add_argument("--seeds", type=int, nargs="+", metavar="N", help="default: 0 1 2")
    command.add_argument("--jobs", type=int, metavar="N", help="runs at once; default: one a core")
    _out(command, "for the results; finished runs found here are not run again")


_COMMANDS = {
    "check": ("Read the data as a run would, and list every problem.", _check),
    "run": ("Run one federation.", _run),
    "resume": ("Go on from a run's last committed round.", _resume),
    "auction": ("Select and price one round from a CSV file of bids.", _auction),
    "ledger": ("List a run's payments, or verify them.", _ledger),
    "owed": ("Total what runs owe each owner, and write statements.", _owed),
    "settle": ("Record that money was sent to an owner.", _settle),
    "report": ("Write a run's report.html again, even while it is going.", _folder),
    "predict": ("Apply a run's model to new files.", _predict),
    "export": ("Write a run's model as ONNX, for use without fpin.", _export),
    "compare": ("Run policies side by side.", _compare),
    "reproduce": ("Draw the papers' figures, and the leaderboard.", _reproduce),
    "audit": ("Measure what dishonest behaviours earn.", _audit),
    "init": ("Write a small Flower app for your own data and model.", _init),
    "link": ("Run the operator's SuperLink and proxy, and admit members.", _link_command),
    "node": ("Run a data owner's node.", _node),
    "status": ("Say whether a node is connected, and how its rounds went.", _status),
    "approve": ("Show or approve the code and downloads that a node has refused.", _approve),
    "keys": ("Make TLS certificates and node keys for Flower's own commands.", _keys),
    "earnings": ("Show a node's receipts, or check the operator's books by them.", _earnings),
    "labels": ("List the labels on a node that are most likely wrong.", _labels),
}
