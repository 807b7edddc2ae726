"""FedTrans's discriminator: an MLP, 128-64, from a client's top-layer change to P(clean)."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from mechanism.arrays import Floats

WIDTHS, START_SPREAD, RATE, OUTPUT_DECAY = (128, 64, 1), 0.03, 0.001, 1.0
BLOCK, MOST_BLOCKS, SETTLED = 10, 50, 1e-3
KNOWN = (1.0, 0.0)  # the first two inputs are the synthetic clean and noisy clients


class Discriminator:
    """Trained by full-batch gradient descent on one round's `inputs`.

    The first layer is huge and the inputs are few, so its change is kept as a mix of the inputs,
    and a step needs only their inner products. The result is that of the plain method.
    """

    def __init__(
        self, inputs: Floats, saved: Mapping[str, np.ndarray], rng: np.random.Generator
    ) -> None:
        sizes = list(zip((inputs.shape[1], *WIDTHS), WIDTHS, strict=False))
        self.weights = [
            saved[f"weight{n}"].astype(np.float64) if saved else rng.normal(0, START_SPREAD, size)
            for n, size in enumerate(sizes)
        ]
        self.biases = [np.array(saved.get(f"bias{n}", np.zeros(w))) for n, w in enumerate(WIDTHS)]
        self.steps = 0
        self._inputs, self._products = inputs, inputs @ inputs.T
        self._first, self._mix = inputs @ self.weights[0], np.zeros((len(inputs), WIDTHS[0]))

    def fit(self, clean: Floats | None) -> Floats:
        targets = np.concatenate([KNOWN, [] if clean is None else clean])
        theta = self._forward()[-1]
        for _ in range(MOST_BLOCKS):
            for _ in range(BLOCK):
                self._step(targets)
            before, theta = theta, self._forward()[-1]
            if np.linalg.norm((theta - before)[: len(targets)]) < SETTLED:
                break
        return np.asarray(theta[len(KNOWN) :, 0].clip(1e-6, 1 - 1e-6))

    def arrays(self) -> dict[str, np.ndarray]:
        weights = [self.weights[0] + self._inputs.T @ self._mix, *self.weights[1:]]
        saved = {f"weight{n}": each.astype(np.float32) for n, each in enumerate(weights)}
        return {**saved, **{f"bias{n}": each for n, each in enumerate(self.biases)}}

    def _forward(self) -> list[Floats]:
        first = np.maximum(self._first + self._products @ self._mix + self.biases[0], 0)
        second = np.maximum(first @ self.weights[1] + self.biases[1], 0)
        return [first, second, expit(second @ self.weights[2] + self.biases[2])]

    def _step(self, targets: Floats) -> None:
        first, second, theta = self._forward()
        at_output = np.zeros_like(theta)
        at_output[: len(targets), 0] = (theta[: len(targets), 0] - targets) / len(targets)
        at_second = at_output @ self.weights[2].T * (second > 0)
        at_first = at_second @ self.weights[1].T * (first > 0)
        self.weights[2] -= RATE * (second.T @ at_output + OUTPUT_DECAY * self.weights[2])
        self.weights[1] -= RATE * first.T @ at_second
        self._mix -= RATE * at_first
        for bias, slope in zip(self.biases, (at_first, at_second, at_output), strict=True):
            bias -= RATE * slope.sum(axis=0)
        self.steps += 1
