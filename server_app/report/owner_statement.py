"""One owner's statement for a period, as a page to print."""

import hashlib
import json
from collections.abc import Sequence
from datetime import UTC, date, datetime

from fpin_core.base.money import exact
from fpin_core.base.page import render
from fpin_core.ledger.debts import UNDATED, Books, Debt
from server_app.report.alternatives import read_alternatives

_TEMPLATE = """
<style>
body { max-width: 46rem } #totals td:last-child, #totals tr:last-child { font-weight: 600 }
@media print { body { margin: 0; font-size: 11pt } tr { break-inside: avoid }
  h2 { break-after: avoid } thead th { position: static } }
</style>
<table id="heading">
<tr><td>Statement number<td>{{ number }}
<tr><td>Date<td>{{ today }}
<tr><td>Period<td>{{ "From %s" % since if since else "From the start" }} to {{ until }}, in UTC
<tr><td>Payer<td class="wraps">{{ payer }}
<tr><td>Payee<td class="wraps">{{ debt.name }}
{{ "(account %s)" % debt.account if debt.account != debt.name }}
<tr><td>Currency<td>{{ debt.currency.code or "None is named" }}
</table>
{% if runs[0].simulated %}<p class="quiet">These runs are simulations.</p>{% endif %}

<h2>Balance</h2>
<table id="totals">
{% if since %}<tr><td>Owed before {{ since }}<td class="n">{{ show(balance.opening) }}{% endif %}
<tr><td>Earned<td class="n">{{ show(balance.earned) }}
<tr><td>Settled<td class="n">{{ show(balance.settled) }}
<tr><td>Owed<td class="n">{{ show(balance.owed) }}
</table>
{% if debt.currency.code %}
<p class="quiet">Running totals are rounded down to {{ show(debt.currency.unit) }}. The remainder
is not lost: it is carried forward, and paid once it adds up.</p>
{% endif %}

<h2>Settlements</h2>
{% if transfers %}
<table id="settlements">
<thead><tr><th>Date<th>Reference<th class="n">Amount for these runs</thead>
{% for each in transfers %}
<tr><td>{{ each.day }}<td>{{ "Reversal of " if each.amount < 0 }}{{ each.reference }}
<td class="n">{{ each.amount | money }}
{% endfor %}
</table>
{% else %}
<p>None in this period.</p>
{% endif %}

<h2>Earnings</h2>
{% if earnings %}
<table id="earnings">
<thead><tr><th>Date<th>Run<th class="n">Round<th class="n">Exact amount</thead>
{% for each in earnings %}
<tr><td>{{ "Not recorded" if each.day == undated else each.day }}<td>{{ names[each.run] }}
<td class="n">{{ each.round }}<td class="n">{{ exact(each.amount, true) }}
{% endfor %}
<tr><td colspan="3"><b>Total</b>
<td class="n"><b>{{ exact(earnings | sum(attribute="amount"), true) }}</b>
</table>
{% else %}
<p>None in this period.</p>
{% endif %}

{% if gains %}
<h2>What the model gives you</h2>
<table id="gains">
<thead><tr><th>Run<th>Score<th class="n">Your samples<th class="n">The federation
<th class="n">Your data alone<th class="n">Gain</thead>
{% for run, found, site in gains %}
<tr><td>{{ names[run] }}, round {{ found.round }}<td>{{ found.measure }}
<td class="n">{{ "{:,}".format(site.samples) }}
<td class="n wraps">{{ found.interval(site.federation) }}
<td class="n wraps">{{ found.interval(site.alone) }}<td class="n">{{ found.gain(site) }}
{% endfor %}
</table>
<p class="quiet">Both are scored on your own held-out samples. The brackets hold 95% intervals.</p>
{% endif %}

<h2>The books</h2>
{% for books in runs if debt.account in books.labels %}
<p><small><b>{{ names[books.identity] }}</b>:
{% if books.checkpoint %}{{ books.checkpoint.size }} entries, with the root
{{ books.checkpoint.root }}, signed with the key {{ books.checkpoint.key }}.
{% else %}written by fpin's first release, and unsigned.{% endif %}</small></p>
{% endfor %}
"""


def owner_statement(
    debt: Debt, runs: Sequence[Books], since: date | None, until: date, payer: str = ""
) -> str:
    """It names no other account. Its number stays the same for as long as its content does."""
    first, today = since or UNDATED, datetime.now(UTC).date()
    names = {each.identity: each.folder.resolve().name for each in runs}
    names |= {a.identity: f"{names[a.identity]} ({a.identity})" for a in runs if not a.simulated}
    within = [each for each in debt.transfers if first <= each.day <= until]
    transfers = sorted(within, key=lambda each: (each.day, each.reference, -each.amount))
    earnings = sorted(each for each in debt.earnings if first <= each.day <= until)
    gains = [
        (books.identity, found, site)
        for books in runs
        if any(each.run == books.identity for each in earnings)
        if (found := read_alternatives(books.folder, None))
        for site in found.sites
        if site.account == debt.account
    ]
    balance, last = debt.balance(since, until), today if until == date.max else until
    content = [debt.account, debt.currency.code, first, last, balance, earnings, transfers]
    digest = hashlib.sha256(json.dumps(content, default=str).encode()).hexdigest()
    return render(
        _TEMPLATE,
        title=f"Statement for {debt.name}",
        debt=debt,
        runs=runs,
        names=names,
        since=since,
        until=last,
        today=today,
        number=f"{last:%Y%m%d}-{digest[:10].upper()}",
        payer=payer or _payer(runs),
        balance=balance,
        earnings=earnings,
        gains=gains,
        transfers=transfers,
        show=debt.currency.show,
        exact=exact,
        undated=UNDATED,
    )


def _payer(runs: Sequence[Books]) -> str:
    """As the latest run that names one has it, or else by the key that signs the books."""
    named = [books.payer for books in runs if books.payer]
    keys = [f"The operator with the key {b.checkpoint.key[:16]}…" for b in runs if b.checkpoint]
    return (named or keys or ["The operator"])[-1]
