"""The frame that every page shares. Templates are Python strings: Flower's bundle omits .html."""

import base64
from typing import Any

from jinja2 import Environment, StrictUndefined

from fpin_core.base.money import show

_FRAME = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:;
    style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<title>{{ title }}</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2733; background: #fff;
  max-width: 1120px; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { margin-bottom: 0 } h2 { margin: 2.2rem 0 .3rem; font-size: 1.2rem }
.quiet, small { color: #586574 } .bad { color: #b3341c }
.tiles, .charts, .cards { display: grid; gap: .8rem; margin: 1rem 0 }
.tiles { grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)) }
.charts { grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)) }
.cards { grid-template-columns: repeat(auto-fill, minmax(165px, 1fr)) }
.tiles div, .cards div { background: #f2f5f8; border-radius: 6px; padding: .6rem .8rem }
.tiles b { display: block; font-size: 1.6rem }
img { width: 100% } .charts.model img { max-width: 540px } .cards img { image-rendering: pixelated }
.scroll { max-height: 36rem; overflow: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .25rem .6rem;
  border-bottom: 1px solid #e1e6eb }
th, .n { white-space: nowrap } .n { text-align: right }
.wraps { white-space: normal } .right { background: #e3eef8; font-weight: 600 }
thead th { position: sticky; top: 0; background: #fff }
summary, th button { cursor: pointer }
th button { font: inherit; color: inherit; border: 0; background: none; padding: 0 }
input { font: inherit; padding: .3rem .5rem; margin: .4rem 0 }
</style>
<h1>{{ title }}</h1>
"""


def render(body: str, **values: Any) -> str:
    """Every value is escaped."""
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["money"] = show
    return environment.from_string(_FRAME + body + "\n</html>\n").render(values)


def data_uri(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
