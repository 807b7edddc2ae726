"""Finding where a node keeps its state, from what its owner is likely to type."""

from collections.abc import Sequence
from pathlib import Path

from client_app.node.owner_file import OwnerFile
from client_app.node_config import NodeConfig
from client_app.spending import NODES_HOME
from fpin_core.base.errors import FpinError


def node_folders(given: Path | None, markers: Sequence[str], lack: str) -> list[Path]:
    """The state folders that hold any of the files in `markers`."""
    places = places_of(given)
    if not (found := [p for p in places if any((p / name).is_file() for name in markers)]):
        where = places[0] if given else NODES_HOME
        raise FpinError(f"{where} holds no {markers[0]}: {lack}.")
    return found


def one_node_folder(given: Path | None, markers: Sequence[str], lack: str) -> Path:
    folder, *others = found = node_folders(given, markers, lack)
    if others and given is None:
        raise FpinError(f"Name one of this machine's nodes: {', '.join(map(str, found))}.")
    return folder


def places_of(given: Path | None) -> list[Path]:
    """`given` is a state folder, a node's TOML file, or its data."""
    if given is None:
        return sorted(NODES_HOME.expanduser().glob("*"))
    if given.suffix.lower() == ".toml":
        return [OwnerFile.read(given).config.folder]
    return [given, NodeConfig.parse({"data": given, "cost": 0}).folder]
