"""Give the demo's services their keys and data: python -m deploy.prepare ROOT [KEYS OPTION]...

Real owners make their own keys and bring their own data; docs/deployment.md shows how.
"""

import shutil
import sys
from pathlib import Path

from examples.sample_data import OWNERS, write_owners
from fpin_cli.main import main as fpin


def prepare(root: Path, link_options: list[str]) -> int:
    link = root / "link"
    if (link / "prepared").exists():
        return 0
    if not (link / "ca.crt").exists() and (status := fpin(["keys", str(link), *link_options])):
        return status
    write_owners(link)
    for name in OWNERS:
        node = root / f"node-{name}"
        if not (node / "node.key").exists() and (
            status := fpin(["keys", str(node), "--node", "node"])
        ):
            return status
        shutil.copy(node / "node.pub", link / f"{name}.pub")
        shutil.copy(link / "ca.crt", node)
        shutil.move(link / f"{name}.npz", node / "data.npz")
    (link / "prepared").touch()
    return 0


if __name__ == "__main__":
    sys.exit(prepare(Path(sys.argv[1]), sys.argv[2:]))
