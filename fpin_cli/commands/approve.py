import shlex
from argparse import Namespace

from client_app.node.approvals import Approvals
from client_app.node.folders import one_node_folder
from client_app.node.presence import FILE_NAME


def main(args: Namespace) -> None:
    folder = one_node_folder(args.folder, [FILE_NAME], "fpin node has not run there")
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
