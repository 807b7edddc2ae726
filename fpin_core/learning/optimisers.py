"""One round's steps, each from rest. Torch's optimiser classes would import its compiler."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

Step = Callable[[list[Tensor], float], None]  # given the gradients, and a share of the rate

ADAM_RATE = 0.3  # of learning-rate, whose default suits SGD
ADAM_FLOOR = 1e-3  # a smaller gradient takes a smaller step, so what a site lacks is not unlearnt
PRIOR, DECAY = 100.0, 5e3  # over the rows: a penalty in the gradient, and one outside it
MANY_ROWS = 15_000  # past these both fall faster, as a run has too few steps to learn all by heart
MOST_PENALTY, MOST_DECAY = 0.01, 10.0  # more would wipe a small table's network out


def sgd_steps(parameters: list[Tensor], rate: float, momentum: float) -> Step:
    velocities: list[Tensor | None] = [torch.zeros_like(each) for each in parameters]

    def step(slopes: list[Tensor], share: float) -> None:
        sgd(
            parameters,
            slopes,
            velocities,
            foreach=True,
            lr=share * rate,
            momentum=momentum,
            weight_decay=0,
            dampening=0,
            nesterov=False,
            maximize=False,
        )

    return step


def adamw_steps(
    parameters: list[Tensor], rate: float, momentum: float, rows: int, unexplained: float
) -> Step:
    """Weights shrink more where the federation has few `rows`, or the labels are `unexplained`.

    That share of guessing's loss is high for labels that are mostly chance, which a network would
    otherwise learn by heart.
    """
    means, squares = ([torch.zeros_like(each) for each in parameters] for _ in range(2))
    evidence = rows * max(rows / MANY_ROWS, 1)
    penalty = min(PRIOR * unexplained**1.5 / evidence, MOST_PENALTY)
    decay = min(DECAY * unexplained / evidence, MOST_DECAY)
    counts = [torch.zeros((), device=each.device) for each in parameters]

    def step(slopes: list[Tensor], share: float) -> None:
        for slope, parameter in zip(slopes, parameters, strict=True):
            if parameter.ndim > 1:
                slope.add_(parameter, alpha=penalty)
        adamw(
            parameters,
            slopes,
            means,
            squares,
            [],
            counts,
            fused=True,
            amsgrad=False,
            beta1=momentum,
            beta2=0.99,
            lr=share * ADAM_RATE * rate,
            weight_decay=decay,
            eps=ADAM_FLOOR,
            maximize=False,
        )

    return step
