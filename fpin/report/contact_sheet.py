"""labels.html: the doubtful samples, for their owner's eyes."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from fpin.report.page import data_uri, render

_TEMPLATE = """
<p>About {{ "{:.0%}".format(rate) }} of the {{ count }} labels look wrong. These are the
{{ cards | length }} most doubtful. The suggestions come from the model, so check each.</p>
<p class="quiet">To fix one, type the right class in the <b>correction</b> column of labels.csv, in
this folder, and save it as CSV. It counts from the next round. Nothing leaves this machine.</p>
<div class="cards">
{% for row, picture, values in cards %}
<div>{% if picture %}<img alt="" src="{{ picture }}">{% endif %}
<small>{{ row.sample }}</small><br>
{% if values %}<small>{{ values }}</small><br>{% endif %}
Labelled <b class="bad">{{ row.correction or row.label }}</b><br>
Suggested <b>{{ row.suggested }}</b><br>
<small>{{ "{:.0%}".format(row.chance_wrong) }} likely wrong</small></div>
{% endfor %}
</div>
"""


class Row(NamedTuple):
    """A line of labels.csv."""

    sample: str
    label: str
    suggested: str
    chance_wrong: float
    correction: str


def contact_sheet(
    rows: Sequence[Row], inputs: np.ndarray, features: Sequence[str], rate: float
) -> str:
    """`inputs` belong to the first of `rows`, which are the ones shown."""
    is_picture = inputs.ndim == 4 and inputs.shape[3] in (1, 3)
    cards = [
        (row, _picture(sample), "") if is_picture else (row, "", _values(sample, features))
        for row, sample in zip(rows, inputs, strict=False)
    ]
    return render(_TEMPLATE, title="Labels worth checking", cards=cards, rate=rate, count=len(rows))


def _picture(sample: np.ndarray) -> str:
    if sample.dtype != np.uint8:
        sample = ((sample - sample.min()) / (np.ptp(sample) or 1) * 255).astype(np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(sample[..., 0] if sample.shape[2] == 1 else sample).save(buffer, "png")
    return data_uri(buffer.getvalue(), "image/png")


def _values(sample: np.ndarray, features: Sequence[str]) -> str:
    first = sample.ravel()[:6].tolist()
    names = features or [""] * len(first)
    listed = ", ".join(f"{name} {x:.4g}".strip() for name, x in zip(names, first, strict=False))
    return listed + ", …" * (sample.size > len(first))
