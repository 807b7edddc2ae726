"""The default model for tables. docs/models.md says why it is built and trained as it is."""

import torch
from torch import Tensor, nn

from fpin_core.data.schema import Schema, TablePlan
from fpin_core.learning.weights import Weights

MOST_GAIN, ROWS_FOR_IT = 10.0, 20_000  # Under Adam, a larger input learns that many times as fast
NUMBERS_SHARE = 0.2  # of that gain. A number is in every row, and a category in few
DROPOUT = 0.1
_SAME = 2e-5  # float32's rounding, on any machine, for a code to meet its value


class TableModel(nn.Module):
    """A network on piecewise-linear inputs, and a linear path on categories and exact values.

    Both end in one linear layer, as the server's checks and corrections expect. The bins are frozen
    parameters: they do not travel, but model.pt holds them.
    """

    def __init__(self, schema: Schema, plan: TablePlan) -> None:
        super().__init__()
        self.plan, [inputs] = plan, schema.shape
        self.ramps = nn.Parameter(torch.tensor(plan.ramps).reshape(-1, 4).T.contiguous(), False)
        self.codes = nn.Parameter(torch.tensor(plan.codes).reshape(-1, 2).T.contiguous(), False)
        is_number = torch.tensor(
            [pair != (0, 1) for pair in zip(schema.mean, schema.scale, strict=True)]
        )
        gains = torch.full(
            [inputs + len(plan.codes)], MOST_GAIN * min(plan.rows / ROWS_FOR_IT, 1) ** 0.5
        )
        gains[:inputs][is_number] *= NUMBERS_SHARE
        self.gains = nn.Parameter(gains.clamp(min=1), False)
        self.network = nn.Sequential(
            nn.Linear(inputs + len(plan.ramps), plan.width),
            nn.ReLU(inplace=True),
            nn.Dropout(DROPOUT),
            nn.Linear(plan.width, plan.width),
            nn.ReLU(inplace=True),
            nn.Dropout(DROPOUT),
        )
        self.head = nn.Linear(plan.width + inputs + len(plan.codes), schema.outputs)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, inputs: Tensor) -> Tensor:
        deep, wide = [inputs], [inputs]
        if self.plan.ramps:
            places, low, high, mean = self.ramps.unbind()
            risen = (inputs.index_select(1, places.long()) - low) / (high - low)
            deep.append(risen.clamp(0, 1) - mean)
        if self.plan.codes:
            places, values = self.codes.unbind()
            gaps = (inputs.index_select(1, places.long()) - values).abs()
            wide.append((gaps < _SAME).to(inputs.dtype))
        paths = self.network(torch.cat(deep, 1)), self.gains * torch.cat(wide, 1)
        outputs: Tensor = self.head(torch.cat(paths, 1))
        return outputs

    def balance(self) -> None:
        """Take out what all classes share, which Adam's steps leave. No probability changes."""
        for parameter in self.head.parameters() if self.head.out_features > 1 else ():
            parameter.data -= parameter.data.mean(dim=0)


def plan_in(weights: Weights, own: TablePlan) -> TablePlan | None:
    """A starting model brings its bins and its width. None if it is no table model."""
    if not {"ramps", "codes", "network.0.bias"} <= weights.keys():
        return None
    bins = {name: weights[name].T.tolist() for name in ("ramps", "codes")}
    return TablePlan.model_validate({**dict(own), **bins, "width": len(weights["network.0.bias"])})
