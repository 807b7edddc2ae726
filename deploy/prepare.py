"""Give the demo's services their keys and data: python -m deploy.prepare ROOT [LINK OPTION]...

Real owners make their own keys and bring their own data; docs/deployment.md shows how.
"""

import shutil
import sys
from pathlib import Path

import tomli_w

from examples.sample_data import OWNERS, write_owners
from fpin_cli.arguments import parser
from fpin_core.protocol.invitation import FILE_NAME as INVITATION
from fpin_core.protocol.member_file import MEMBERS
from server_app.link import folder as link_folder
from server_app.link.credentials import node_files, write_files

PRICES = {
    "a": {"cost": 3.0},
    "b": {"cost": 2.0},
    "c": {"cost": 0.5, "cost-per-sample": 0.003},
    "d": {"cost": 1.0},
}


def prepare(root: Path, link_options: list[str]) -> None:
    """It keeps whatever keys and data it finds, so volumes of an earlier demo go on."""
    args = parser().parse_args(["link", str(link := root / "link"), *link_options])
    link_folder.prepare(link, args.address, args.port, args.link_port, {"label-column": "label"})
    if not (link / "prepared").exists():
        write_owners(link)
    for name in OWNERS:
        node = root / f"node-{name}"
        if not (node / "node.pub").exists():
            write_files(node, node_files("node"))
        if (data := link / f"{name}.npz").exists():
            shutil.move(data, node / "data.npz")
        own = {"data": "data.npz", "key": "node.key", "state-dir": "state", "epsilon": "none"}
        if not (file := node / f"owner-{name}.toml").exists():
            file.write_text(tomli_w.dumps(own | PRICES[name]))
        shutil.copy(node / "node.pub", link / MEMBERS / f"owner-{name}.pub")
        shutil.copy(link / INVITATION, node)
    (link / "prepared").touch()


if __name__ == "__main__":
    prepare(Path(sys.argv[1]), sys.argv[2:])
