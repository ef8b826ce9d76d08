"""The report's markup and style, as a Jinja template. `page.py` fills it, and escapes every value."""

_STYLE = """
* { box-sizing: border-box; }
body { margin: 0; background: #f4f6f9; color: #1c2733; overflow-wrap: anywhere;
  font: 16px/1.55 system-ui, -apple-system, "Segoe UI", Roboto, "Helvetica Neue", Arial, sans-serif; }
main { max-width: 62rem; margin: 0 auto; padding: 2rem 1rem 3rem; }
h1 { font-size: clamp(1.4rem, 4vw, 2rem); line-height: 1.2; margin: .2rem 0 .8rem; }
h2 { font-size: 1.25rem; margin: 2.2rem 0 .6rem; }
h3 { font-size: 1.02rem; margin: 0 0 .5rem; }
p, ul { margin: .6rem 0; }
.soft, figcaption, th, footer { color: #55616e; font-size: .9rem; }
.verdict { font-size: 1.12rem; }
.card, figure, .tile { background: #fff; border: 1px solid #dde3ea; border-radius: 8px;
  padding: 1rem; margin: 0; }
.caution { background: #fff6e5; border-left: 4px solid #c9560c; border-radius: 4px; padding: .7rem 1rem; }
.tiles { display: grid; gap: .8rem; grid-template-columns: repeat(auto-fit, minmax(9.5rem, 1fr));
  margin: 1rem 0; }
.tile b { display: block; font-size: 1.9rem; line-height: 1.25; }
.tile span { display: block; line-height: 1.35; }
.tile:first-child { border-color: #1f63a8; box-shadow: inset 0 0 0 1px #1f63a8; }
.tile:first-child b { color: #1f63a8; }
.plots { display: grid; gap: .8rem; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr)); }
img { display: block; width: 100%; height: auto; margin-bottom: .5rem; }
table { width: 100%; border-collapse: collapse; table-layout: fixed; }
th, td { text-align: left; padding: .3rem .5rem; border-bottom: 1px solid #e9edf2; }
th { font-weight: 600; }
tbody tr:last-child td { border: 0; }
.rank { width: 3.6rem; }
.often { width: 38%; }
.bar { display: inline-block; width: calc(100% - 3.4rem); height: .55rem; margin-right: .4rem;
  background: #e9edf2; }
.bar i { display: block; height: 100%; background: #1f63a8; }
summary { cursor: pointer; color: #1f63a8; padding: .5rem; }
@media (max-width: 30rem) { .tile, td { font-size: .9rem; } .card, figure, .tile { padding: .7rem; } }
#methods { user-select: all; }
footer { margin-top: 2rem; }
@media print { body { background: none; } figure, .tile, tr { break-inside: avoid; }
  h2 { break-after: avoid; } .plots { grid-template-columns: 1fr 1fr; } .bar { print-color-adjust: exact; } }
"""

_COLUMNS = """
{% macro column_table(columns) %}
<table>
<thead><tr>
{% if findings.ranked_by %}<th class="rank">Rank</th>{% endif %}
<th>Column</th>
{% if findings.has_frequencies %}<th class="often">Frequency</th>{% endif %}
</tr></thead>
<tbody>
{% for column in columns %}
<tr>
{% if findings.ranked_by %}<td>{{ column.rank }}</td>{% endif %}
<td class="name"><bdi>{{ column.name }}</bdi></td>
{% if findings.has_frequencies %}
{% set percent = "{:.0%}".format(column.frequency) %}
<td><span class="bar"><i style="width: {{ percent }}"></i></span>{{ percent }}</td>
{% endif %}
</tr>
{% endfor %}
</tbody>
</table>
{% endmacro %}
"""

_HEAD = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Feature selection on {{ source }}</title>
"""

_BODY = """
<body><main>
<header>
<div class="soft">Feature selection on {{ source }}, {{ "{:,}".format(result.n_rows) }} rows</div>
<h1>{{ headline }} <bdi>&lsquo;{{ result.target }}&rsquo;</bdi></h1>
{% if result.stopped == "interrupted" %}
<p class="caution"><b>Incomplete.</b> The search was interrupted.
These are the best columns found until then.</p>
{% endif %}
{% if findings.report %}
<p class="verdict">{{ findings.report.verdict }}</p>
<div class="tiles">
{% for tile in tiles %}
<div class="tile">{{ tile.label }}<b>{{ tile.value }}</b><span class="soft">{{ tile.remark }}</span></div>
{% endfor %}
</div>
<p class="soft">These are the figures to report. Some rows were held out, the whole selection was repeated
without them, and the model then had to predict them.
The score is {{ score }}: {{ meaning }}.</p>
{% else %}
<p class="caution"><b>There is no score to report.</b> {{ findings.why_no_held_out }}
So nothing here shows how well these columns will predict new rows.</p>
{% endif %}
{% for doubt in findings.doubts %}
<p class="caution"><b>Check this.</b> {{ doubt }}</p>
{% endfor %}
</header>

<h2>The selected columns</h2>
<div class="card">
{{ column_table(first_columns) }}
{% if more_columns %}
<details><summary>Show {{ more_columns | length }} more</summary>{{ column_table(more_columns) }}</details>
{% endif %}
</div>
<p class="soft">
{% if n_unlisted %}Another {{ "{:,}".format(n_unlisted) }} are listed in selected.csv. {% endif %}
{% if findings.has_frequencies %}
Frequency is how often a column was chosen again when the selection was repeated on part of the rows.
{% endif %}
{% if findings.ranked_by == "frequency" %}
This search gives no ranking of its own, so the ranks follow the frequency.
{% endif %}
A selected column helps to predict; that does not make it a cause.</p>

<h2>The evidence</h2>
<div class="plots">
{% for plot in plots %}
<figure>
<h3>{{ plot.title }}</h3>
<img src="data:image/svg+xml;base64,{{ plot.image }}"
  alt="Plot: {{ plot.title }}" width="480" height="320">
<figcaption>{{ plot.caption }}</figcaption>
</figure>
{% endfor %}
<div class="card">
<h3>Which score should be reported?</h3>
<p>Only the held-out score.</p>
<p>The search's own score was {{ search_score }}. It is <b>optimistic</b>: it was measured on the rows that
chose the columns,
and among {{ "{:,}".format(result.n_evaluations) }} subsets some fit those rows by luck.</p>
</div>
</div>

<h2>Methods, to paste into a paper</h2>
<p class="card" id="methods">{{ result.methods }}</p>

<h2>What was read</h2>
<div class="card"><ul>
{% for fact in findings.facts %}
<li>{{ fact }}</li>
{% endfor %}
</ul></div>

<footer>Made with {{ result.versions.items() | map("join", " ") | join(", ") }}.
Back end: {{ result.backend }}. Seed: {{ result.seed }}. All settings are in result.json.</footer>
</main></body>
</html>
"""

PAGE = f"{_COLUMNS.strip()}\n{_HEAD}<style>{_STYLE}</style>\n</head>{_BODY}"
