"""One HTML file that needs no network. All text is escaped; only the plots go in as markup."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from gridids_flwr.files import write_atomically
from gridids_flwr.report.plots import Plot
from gridids_flwr.report.tables import Table


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str] = ()
    plots: Sequence[Plot | None] = ()
    tables: Sequence[Table] = ()
    code: Sequence[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.text or any(self.plots) or self.tables or self.code)


# A string, because Flower's app bundle takes no .html files.
_TEMPLATE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>{{ title }}</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff; max-width: 80rem;
       margin: 0 auto; padding: 1rem 1rem 3rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin-bottom: .5rem }
h2 { font-size: 1.2rem; margin-top: 2rem; border-bottom: 1px solid #ddd }
.verdict { background: #eef5fa; border-left: 4px solid #0072b2; padding: .4rem 1rem }
.verdict p { margin: .3rem 0 } .verdict p:first-child { font-weight: 600 }
.synthetic { background: #fff3d6; border-left: 4px solid #e69f00; padding: .6rem 1rem }
.parts { display: flex; flex-wrap: wrap; gap: 1rem 2rem; align-items: flex-start }
.parts > div { max-width: 100% }
figure { margin: 0; flex: 1 1 28rem; max-width: min(100%, 36rem) }
figure svg { width: 100%; height: auto }
figcaption, .note { color: #555; font-size: .9rem }
.table { overflow-x: auto } h3 { font-size: 1rem; margin-bottom: .3rem }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums;
        overflow-wrap: normal }
th, td { padding: .25rem .6rem; border-bottom: 1px solid #e4e4e4;
         text-align: left; vertical-align: top }
td.short { white-space: nowrap }
pre { background: #f5f5f5; padding: .6rem; white-space: pre-wrap; font-size: .85rem }
</style></head><body>
<h1>{{ title }}</h1>
{% if synthetic %}
<p class="synthetic">Synthetic data: these scores say nothing about real traffic.</p>
{% endif %}
<div class="verdict">{% for line in verdict %}<p>{{ line }}</p>{% endfor %}</div>
{% for section in sections if section %}<section><h2>{{ section.title }}</h2>
{% for line in section.text %}<p>{{ line }}</p>{% endfor %}
<div class="parts">{% for plot in section.plots if plot %}
  <figure>{{ plot.inline | safe }}<figcaption>{{ plot.caption }}</figcaption></figure>
{% endfor %}
{% for table in section.tables %}<div>
  {% if table.title %}<h3>{{ table.title }}</h3>{% endif %}
  <div class="table"><table>
  <thead><tr>{% for name in table.header %}<th>{{ name }}</th>{% endfor %}</tr></thead>
  {% for row in table.rows %}<tr>{% for cell in row -%}
    <td{% if cell | length < 28 %} class="short"{% endif %}>{{ cell }}</td>
  {%- endfor %}</tr>{% endfor %}
  </table></div>
  {% if table.note %}<p class="note">{{ table.note }}</p>{% endif %}
</div>{% endfor %}</div>
{% if section.code %}<pre>{{ section.code | join("\\n") }}</pre>{% endif %}
</section>{% endfor %}
</body></html>
"""


def write(
    path: Path, title: str, verdict: Sequence[str], sections: Sequence[Section], *, synthetic: bool
) -> None:
    """Write the page, and each plot as an SVG file in a folder beside it."""
    for plot in filter(None, (plot for section in sections for plot in section.plots)):
        write_atomically(path.parent / "plots" / f"{plot.name}.svg", plot.svg)
    template = jinja2.Environment(autoescape=True).from_string(_TEMPLATE)
    write_atomically(
        path, template.render(title=title, verdict=verdict, sections=sections, synthetic=synthetic)
    )
