"""The points in a node's work where a simulated client may cheat. A real node passes them by."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from fpin_core.protocol.messages import Survey, TrainReply
from mechanism.arrays import Floats, Indices

if TYPE_CHECKING:
    from fpin_core.learning.recipes.recipe import Recipe


class Behaviour:
    def shown_labels(self, stored: Indices, global_logits: Callable[[], Floats]) -> Indices:
        """The labels that it lets the honest code see."""
        return stored

    def work(self, recipe: "Recipe") -> None:
        recipe.train()

    def tell_training(self, reply: TrainReply) -> TrainReply:
        return reply

    def tell_survey(self, survey: Survey) -> Survey:
        return survey
