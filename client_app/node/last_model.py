"""The last model that a node was sent, for its owner's use."""

from pathlib import Path

from client_app.node.folders import one_node_folder
from client_app.own_site import LAST_MODEL, LAST_RUN, OwnSite
from fpin_core.base.errors import FpinError
from fpin_core.learning.learner import Learner
from fpin_core.learning.model_file import read_model


def node_model(given: Path | None, instead: Path | None, use: str) -> tuple[OwnSite, Learner]:
    """The model in the file `instead` comes first. An untrained one is refused for the `use`."""
    folder = one_node_folder(given, [LAST_RUN], "no global model has reached the node yet")
    site, schema, is_start = OwnSite.recall(folder)
    learner = Learner(site.settings, schema)
    last, head = read_model(folder / LAST_MODEL), learner.trainable[-1]
    if not instead and (is_start or (last[head] == learner.weights()[head]).all()):
        raise FpinError(
            f"This node has been sent only the untrained model that the run began with, which "
            f"cannot {use}. Ask the operator for the run's model.pt, and pass it as --model."
        )
    learner.load(last)
    if instead:
        load_model(learner, instead)
    return site, learner


def load_model(learner: Learner, file: Path) -> None:
    weights = read_model(file)
    if any(n not in weights or weights[n].shape != a.shape for n, a in learner.weights().items()):
        raise FpinError(f"{file} is not a model of the run that this data took part in.")
    learner.load(weights)
