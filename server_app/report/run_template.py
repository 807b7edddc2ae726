"""The body of report.html."""

TEMPLATE = """
{% macro pictures(section) %}
<div class="charts {{ section }}">
{% for name, source in charts.get(section, {}).items() %}
<img alt="{{ name }}" src="{{ source }}">
{% endfor %}
</div>
{% endmacro %}
{% macro number(value, pattern) %}
<td class="n" data-value="{{ -1 if value is none else value }}">
{{- "–" if value is none else pattern.format(value) }}</td>
{% endmacro %}
{% set last = books.rounds[-1] %}
<p class="quiet">{{ "A simulation" if simulated else "A deployment" }},
round {{ summary.rounds }} of {{ settings.rounds }}. {{ summary.stopped or "" }}
{% for key, value in changed.items() if key != "policy" %}
{{ key }} = {{ value }}{{ "." if loop.last else "," }}
{% endfor %}</p>

<div class="tiles">
{% if summary.metrics.rmse is not none %}
<div>R²<b>{{ summary.metrics.shown("r2") }}</b>
<small>Mean error: {{ summary.metrics.shown("mae") }}</small></div>
{% else %}
<div>Accuracy
<b>{{ "–" if summary.accuracy is none else "{:.1%}".format(summary.accuracy) }}</b>
{% if summary.baseline.accuracy is not none %}
<small>Guessing: {{ summary.baseline.shown("accuracy") }}</small>{% endif %}</div>
{% endif %}
<div>Spent{% if budget is not none %} of {{ budget | money }}{% endif %}
<b>{{ "{:,.2f}".format(summary.total_paid) }}</b></div>
<div>Clients paid<b>{{ books.clients | selectattr("paid") | list | length }}
of {{ books.clients | length }}</b></div>
<div>Rows in the model<b>{{ "{:,}".format(summary.rows_used) }}</b>
<small>Offered: {{ "{:,}".format(books.clients | selectattr("rows") | sum(attribute="rows")) }}
</small></div>
<div>{{ "Clients appraised under 0.5" if books.appraised else "Clients that look noisy" }}
<b>{{ noisy | length }}</b></div>
<div>Failed awards<b>{{ books.clients | sum(attribute="failures") }}
of {{ books.lines | length }}</b></div>
{% if summary.absences %}
<div class="bad">Clients that missed bids
<b>{{ summary.absences | map(attribute="account") | unique | list | length }}</b></div>
{% endif %}
</div>

{% if summary.beats_guessing is false %}
<p class="bad"><b>{{ no_better }}</b></p>
{% endif %}
{% for line in summary.data.lines() %}
<div class="{{ "bad" if line.startswith("Notice") else "quiet" }}">{{ line }}</div>
{% endfor %}
{% for notice in summary.notices %}
<div class="bad">Notice: {{ notice }}</div>
{% endfor %}

{% if not summary.rounds %}
<p>No round has been committed yet.</p>
{% else %}
<h2>What was spent, and what it bought</h2>
{% if no_charts %}
<p class="bad">{{ no_charts }} Then run <code>fpin report DIR</code> for the charts.</p>
{% endif %}
{{ pictures("spend") }}

{% if summary.metrics.recall or summary.metrics.rmse is not none %}
<h2>How good the model is</h2>
<table id="metrics">
<thead><tr><th>
{% for title in titles.values() %}<th class="n">{{ title }}{% endfor %}
</thead>
{% for name, scores in [("The model", summary.metrics), ("The earlier model", summary.earlier),
  ("Always guessing " ~ summary.guess, summary.baseline)] if scores %}
<tr><td>{{ name }}{% for key in titles %}<td class="n">{{ scores.shown(key) }}{% endfor %}
{% endfor %}
</table>
{% endif %}
{% if summary.metrics.recall %}
<p class="quiet">Recall is the share of a class's test samples that the model gets right.
{% if confusion %}The other columns count what it predicted for them.{% endif %}</p>
<div class="scroll"><table id="classes">
<thead><tr><th>True class<th class="n">Samples<th class="n">Recall
{% for name in confusion %}<th class="n wraps">{{ name }}
{% else %}<th>Most often mistaken for{% endfor %}
</thead>
{% for name, recall in recalls %}
{% set row = summary.metrics.confusion[name] %}
<tr><td>{{ name }}<td class="n">{{ row.values() | sum }}
<td class="n">{{ "{:.1%}".format(recall) }}
{% for guess in confusion %}
<td class="n{{ " right" if guess == name }}">{{ row.get(guess, 0) }}
{% else %}
<td>{% for guess, count in (row | dictsort(by="value", reverse=true)
  | rejectattr("0", "eq", name) | list)[:3] %}
{{ guess }} ({{ count }}){{ "" if loop.last else "," }}
{% endfor %}
{% endfor %}
{% endfor %}
</table></div>
{% endif %}

{% if diagnostics %}
{% if diagnostics.threshold %}
{% set cut = diagnostics.threshold %}
<p id="threshold">The tables above take the likeliest class. As <b>{{ cut.rare }}</b> is rare,
<code>fpin predict</code> names it from a probability of {{ cut.probability }}, which the validation
samples chose. {% if cut.recall is not none and cut.precision is not none %}On the test samples that
finds {{ "{:.1%}".format(cut.recall) }} of them, {{ "{:.1%}".format(cut.precision) }} of those named
are right, and the accuracy is {{ "{:.1%}".format(cut.accuracy) }}.{% endif %}</p>
{% endif %}
{% if diagnostics.reliability %}
<p id="calibration">On average, the model's probabilities lie
{{ "{:.1f}".format(100 * diagnostics.calibration_error) }} points from the share that came true,
where chance alone would give {{ "{:.1f}".format(100 * diagnostics.chance_error) }}.
That is for {{ "the rarer" if summary.data.classes | length == 2 else "the likeliest" }} class.</p>
{% endif %}
{% if diagnostics.importance %}
<p id="columns">The columns that matter most are
{% for name in (diagnostics.importance | list)[:3] %}
<b>{{ name }}</b>{{ "." if loop.last else "," }}
{% endfor %}Columns that say the same thing share their weight, and none of this shows a cause.</p>
{% endif %}
{{ pictures("model") }}
{% endif %}

{% if alternatives %}
<h2>Was it worth paying for?</h2>
<p>{{ alternatives.verdict(summary.metrics) }}</p>
{% if alternatives.rows %}
<div class="scroll"><table id="alternatives">
<thead><tr><th>Trained on<th class="n">Samples
{% for title in titles.values() %}<th class="n">{{ title }}{% endfor %}
<th class="n wraps">The federation's lead in {{ alternatives.measure }}
</thead>
<tr><td><b>The federation</b><td class="n">{{ "{:,}".format(summary.rows_used) }}
{% for key in titles %}<td class="n"><b>{{ summary.metrics.shown(key) }}</b>{% endfor %}<td>
{% for row in alternatives.ranked() %}
<tr><td>{{ row.title }}<td class="n">{{ "{:,}".format(row.samples) if row.samples else "–" }}
{% for key in titles %}<td class="n">{{ row.metrics.shown(key) }}{% endfor %}
{% set lead = alternatives.lead(row, summary.metrics) %}
<td class="n{{ " bad" if lead.startswith("-") }}">{{ lead }}
{% endfor %}
</table></div>
<p class="quiet">{% if alternatives.trees %}Each is scikit-learn's gradient boosting, with its
default settings.{% else %}Each is the run's own kind of model, and is shown at its best round on
the test samples, which flatters it.{% endif %}

{% if alternatives.rows | selectattr("federation") | list %}A node is scored on the samples that it
holds out, and so is the federation for its lead over that node.{% endif %}</p>
{% endif %}
{% if alternatives.left_out %}
<p class="quiet">To save time, {{ alternatives.left_out }} more were not trained.
For all of them, run <code>fpin resume DIR --set alternatives=all</code></p>
{% endif %}
{% if alternatives.sites %}
<h2>What each site gained</h2>
<p class="quiet">This is the {{ alternatives.measure }} on the site's own held-out samples, with its
95% interval. Where two intervals overlap much, the gain may be luck.</p>
<div class="scroll"><table id="sites">
<thead><tr><th>Site<th class="n">Samples<th class="n">The federation<th class="n">The site alone
<th class="n">Gain</thead>
{% for site in alternatives.sites %}
<tr><td>{{ site.name }}<td class="n">{{ "{:,}".format(site.samples) }}
<td class="n">{{ alternatives.interval(site.federation) }}
<td class="n">{{ alternatives.interval(site.alone) }}
<td class="n{{ " bad" if alternatives.gain(site).startswith("-") }}">{{ alternatives.gain(site) }}
{% endfor %}
</table></div>
{% endif %}
{% endif %}

<h2>{{ "What each client's data is worth" if books.appraised else "Whose data looks noisy" }}</h2>
<p>{% if books.appraised %}An appraisal is how well a client's first model did on the server's
samples, beside a clean site of its size. Wrong labels lower it, and so do unusual rows.
Under one half:
{% elif books.estimates %}The estimate is the share of a client's labels that look wrong.
Above one half:
{% else %}A noise score grows with a client's loss and with its model's distance from the average.
It also grows with a client's size, so read it as a hint.
Over one standard deviation above the mean:
{% endif %}
{% for account in noisy[:8] %}<b>{{ labels[account] }}</b>{{ "" if loop.last else ", " }}
{%- else %}none{% endfor %}{% if noisy | length > 8 %} and {{ noisy | length - 8 }} more{% endif %}.
{% if correlation is not none %}
Its rank correlation with the true noise is
{{ "%.2f" % (-correlation if books.appraised else correlation) }}.{% endif %}</p>
{{ pictures("noise") }}

<h2>Who won, and what they were paid</h2>
{{ pictures("selection") }}
{{ pictures("pay") }}

<h2>Who failed, and why</h2>
{% if failures %}
<div class="scroll"><table id="failures">
<thead><tr><th>Client<th>Reason<th class="n">Times<th>Latest rounds</thead>
{% for (account, reason), rounds in failures.items() %}
<tr><td>{{ labels[account] }}<td>{{ reason }}<td class="n">{{ rounds | length }}
<td>{{ rounds[-10:] | join(", ") }}
{% endfor %}
</table></div>
{% else %}
<p>Every winner delivered a usable model.</p>
{% endif %}

{% if summary.absences %}
<h2>Who did not bid, and why</h2>
<div class="scroll"><table id="absences">
<thead><tr><th>Client<th>Cause<th class="n">Times<th>Latest rounds</thead>
{% for each in summary.absences %}
<tr><td>{{ each.label }}<td>{{ each.cause }}<td class="n">{{ each.rounds | length }}
<td>{{ each.rounds[-10:] | join(", ") }}
{% endfor %}
</table></div>
{% endif %}

<h2>Clients</h2>
<p class="quiet">{% if summary.valued %}Worth is rows × quality ÷ overlap. It is shown as a share of
all members', and so is the weight in the model.{% endif %}

Open a client to see why it was paid what it was; press a heading to sort.
For a statement: <code>fpin ledger DIR --account NAME --format csv</code></p>
<input id="find" type="search" placeholder="Find a client" aria-label="Find a client">
<div class="scroll"><table id="clients">
<thead><tr><th>Client
{% for heading in ["True noise"] * simulated + ["Estimated noise"] * books.estimates
  + ["Appraisal" if books.appraised else "Noise score", "Rows"]
  + ["Quality", "Overlap", "Worth"] * summary.valued + ["Weight", "Selected", "Failed", "Paid"] %}
<th class="n"><button>{{ heading }}</button>
{% endfor %}
</thead>
<tbody>
{% for client in summary.clients %}
{% set lines = statements.get(client.account, []) %}
<tr><td><details><summary>{{ client.label }}
{% if client.label != client.account %}<small>{{ client.account }}</small>{% endif %}</summary>
{% if lines | length > latest %}<p>Its latest {{ latest }} awards:</p>{% endif %}
{% for line in lines[-latest:] %}
<div{% if line.failure %} class="bad"{% endif %}>Round {{ line.round }}: bid {{ line.bid | money }},
paid <b>{{ line.payment | money }}</b>. {{ line.reason }}</div>
{% else %}
<div>It won no round.</div>
{% endfor %}
</details></td>
{% if simulated %}{{ number(client.true_noise, "{:.0%}") }}{% endif %}
{% if books.estimates %}{{ number(client.estimated_noise, "{:.0%}") }}{% endif %}
{% if books.appraised %}{{ number(client.appraisal, "{:.2f}") }}{% else %}
{{ number(client.noise_score, "{:,.3g}" if (client.noise_score or 0) < 100 else "{:,.0f}") }}
{% endif %}
{{ number(client.rows, "{:,}") }}
{% if summary.valued %}
{{ number(client.quality, "{:.2f}") }}
{{ number(client.overlap, "{:.2f}") }}
{{ number(client.worth, "{:.1%}") }}
{% endif %}
{{ number(client.weight, "{:.1%}") }}
{{ number(client.times_selected, "{}") }}
{{ number(client.failures, "{}") }}
{{ number(client.paid, "{:,.2f}") }}
{% endfor %}
</tbody></table></div>
<script>
const body = document.querySelector("#clients tbody"), rows = [...body.rows];
document.querySelector("#find").oninput = event => rows.forEach(row => {
  const name = row.querySelector("summary").textContent.toLowerCase();
  row.hidden = !name.includes(event.target.value.toLowerCase());
});
document.querySelectorAll("#clients th button").forEach((button, index) => {
  const value = row => Number(row.cells[index + 1].dataset.value);
  let sign = 1;
  button.onclick = () => {
    sign = -sign;
    body.append(...rows.sort((a, b) => sign * (value(a) - value(b))));
  };
});
</script>
{% endif %}
<p><small>Exactly {{ spent | money }} {{ settings.currency }} was earned.
Model SHA-256: {{ last.model_sha256 }}</small></p>
"""
