"""Finding where a node keeps its state, from what its owner is likely to type."""

from pathlib import Path

from client_app.node_config import NODES_HOME, NodeConfig
from fpin.base.errors import FpinError


def node_folders(given: Path | None, marker: str, lack: str) -> list[Path]:
    """The state folders that hold the file `marker`. `given` is one, or a node's data."""
    if given is None:
        places = sorted(NODES_HOME.expanduser().glob("*"))
    else:
        places = [given, NodeConfig.parse({"data": given, "cost": 0}).folder]
    if not (found := [place for place in places if (place / marker).is_file()]):
        raise FpinError(f"{given or NODES_HOME} holds no {marker}: {lack}.")
    return found
