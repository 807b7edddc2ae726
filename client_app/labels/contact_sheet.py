"""labels.html: the doubtful samples, for their owner's eyes."""

from collections.abc import Sequence
from typing import NamedTuple

from client_app.labels.previews import Preview
from fpin_core.base.page import render

_TEMPLATE = """
<p>About {{ "{:.0%}".format(rate) }} of the {{ count }} labels look wrong. These are the
{{ cards | length }} most doubtful. The suggestions come from the model, so check each.</p>
<p class="quiet">To fix one, type the right label in the <b>correction</b> column of labels.csv, in
this folder, and save it as CSV. It counts from the next round. Nothing leaves this machine.</p>
<div class="cards">
{% for row, picture, values in cards %}
<div>{% if picture %}<img alt="" src="{{ picture }}">{% endif %}
<small>{{ row.sample }}</small><br>
{% if values %}<small>{{ values }}</small><br>{% endif %}
Labelled <b class="bad">{{ row.label if row.correction == "" else row.correction }}</b><br>
Suggested <b>{{ row.suggested }}</b><br>
<small>{{ "{:.0%}".format(row.chance_wrong) }} likely wrong</small></div>
{% endfor %}
</div>
"""


class Row(NamedTuple):
    """A line of labels.csv."""

    sample: str
    label: str | float
    suggested: str | float
    chance_wrong: float
    correction: str | float


def contact_sheet(rows: Sequence[Row], previews: Sequence[Preview], rate: float) -> str:
    """`previews` belong to the first of `rows`, which are the ones shown."""
    cards = [(row, *preview) for row, preview in zip(rows, previews, strict=False)]
    return render(_TEMPLATE, title="Labels worth checking", cards=cards, rate=rate, count=len(rows))
