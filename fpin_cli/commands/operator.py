"""The operator's link, and keys for Flower's own commands."""

import shlex
import time
from argparse import Namespace
from pathlib import Path

from fpin_cli.given import assignments
from fpin_cli.output import warn
from fpin_cli.serving import systemd_unit, until_stopped
from fpin_core.base.errors import FpinError, printable
from fpin_core.config.settings_file import read_values
from fpin_core.protocol.invitation import FILE_NAME, is_link_folder
from fpin_core.protocol.member_file import MEMBERS
from server_app.link.backup import back_up
from server_app.link.credentials import link_files, node_files, write_files
from server_app.link.folder import prepare
from server_app.link.supervisor import supervise


def link(args: Namespace) -> None:
    folder: Path = args.home.resolve()
    values = {**(read_values(args.file) if args.file else {}), **assignments(args.set)}
    invitation = prepare(folder, args.address, args.port, args.link_port, values)
    if args.systemd:
        print(systemd_unit("link", folder))
        return
    ready = [
        f"The link is up, at {invitation.address}.",
        f"Send every owner {args.home / FILE_NAME}.",
        f"Put the .pub file that each sends back in {args.home / MEMBERS}.",
        f"Then: fpin run --link {shlex.quote(str(args.home))} --out DIR",
    ]
    with until_stopped():
        supervise(folder, invitation.port, ready, _say)


def _say(line: str) -> None:
    print(time.strftime("%Y-%m-%d %H:%M:%S"), line, flush=True)


def backup(args: Namespace) -> None:
    if not is_link_folder(args.home):
        raise FpinError(f"{args.home} is not the folder of an fpin link.")
    if args.out.exists() or not args.out.parent.is_dir():
        raise FpinError(f"--out {args.out} must be a new file, in a folder that exists.")
    done = back_up(args.home.resolve(), args.runs, args.out)
    for notice in done.notices:
        warn(f"Notice: {notice}")
    print(f"Wrote {args.out}. It has the link's private keys, so keep it secret.")
    for name, round in done.rounds.items():
        print(printable(f"  {name}, up to round {round}"))
    print(f"To restore it, in an empty folder: tar xzf {shlex.quote(str(args.out.absolute()))}")


def keys(args: Namespace) -> None:
    if not (args.address or args.node):
        raise FpinError("Give --address HOST for a SuperLink's files, or --node NAME for a node's.")
    files = link_files(args.folder, args.address, args.port, args.link_port) if args.address else {}
    for name in args.node:
        if (pair := node_files(name)).keys() & files.keys():
            raise FpinError(f"--node {name!r} would write {name}.key twice. Choose another name.")
        files |= pair
    if taken := [name for name in files if (args.folder / name).exists()]:
        raise FpinError(
            f"{args.folder / taken[0]} exists. An account is its key, so none is replaced."
        )
    write_files(args.folder, files)
    for name in files:
        print(f"{args.folder / name}{' (keep it secret)' * name.endswith('.key')}")
