"""An owner's node: running it, and approving what it may run."""

import shlex
from argparse import Namespace

from client_app.node.approvals import Approvals
from client_app.node.folders import one_node_folder
from client_app.node.loop import run_node
from client_app.node.owner_file import OwnerFile
from client_app.node.presence import FILE_NAME as PRESENCE
from client_app.node.serve import log_with_times
from fpin_cli.serving import systemd_unit, until_stopped
from fpin_core.protocol.invitation import Invitation


def node(args: Namespace) -> None:
    invitation, owner = Invitation.read(args.invitation), OwnerFile.read(args.file)
    owner.check_privacy_is_chosen()
    if args.systemd:
        print(systemd_unit("node", args.invitation.absolute(), owner.path))
        return
    log_with_times()
    with until_stopped():
        run_node(owner, invitation)


def approve(args: Namespace) -> None:
    folder = one_node_folder(args.folder, [PRESENCE], "fpin node has not run there")
    approvals = Approvals(folder)
    for hash in args.hash:
        print(f"Approved: {approvals.approve(hash)}.")
    if args.hash:
        return
    for hash, text in (waiting := approvals.waiting()).items():
        command = shlex.join(["fpin", "approve", str(args.folder or folder), "--hash", hash])
        print(f"{text}\nTo allow it: {command}\n")
    if waiting:
        print("Approved code can read all that the node's user can, and can ignore epsilon.")
    else:
        print("Nothing waits for your approval.")
