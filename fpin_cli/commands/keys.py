from argparse import Namespace

from fpin_core.base.errors import FpinError
from server_app.link.credentials import link_files, node_files, write_files


def main(args: Namespace) -> None:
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
