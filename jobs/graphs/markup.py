"""The report's style sheet, tables and figures."""

from collections.abc import Iterable

from .overlay import MOST_EDGES, MOST_NODES

STYLE = """
:root { color-scheme: light dark; --line: #8884 }
body { font: 16px/1.5 system-ui, sans-serif; margin: 1rem 1.5rem 3rem; overflow-wrap: break-word }
h1 { margin: 0 } h2 { margin: 2rem 0 .5rem } p { margin: .5rem 0 }
table { border-collapse: collapse; margin: .5rem 0 }
th, td { padding: .3rem .6rem; border-bottom: 1px solid var(--line); text-align: right }
th:first-child, .words td:last-child, .words th:last-child { text-align: left }
summary { cursor: pointer; font-weight: 600 } .wide { overflow-x: auto }
.lists { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr));
  gap: .5rem 2rem; margin-top: 1rem }
.lists ul { margin: .2rem 0; padding-left: 1.2rem; max-height: 24rem; overflow-y: auto }
.warning { border-left: 4px solid #c77700; background: #c7770022; padding: .5rem 1rem }
.same { --tone: #8b929b } .added { --tone: #1a9e5c }
.removed { --tone: #e0443e; --dashes: 5 3 } .modified { --tone: #3b82f6; --thick: 3 }
.key { border: 2px solid var(--tone); border-radius: 6px; padding: 0 .6rem; white-space: nowrap }
.key.removed { border-style: dashed } .key.modified { border-width: 4px }
nav { position: sticky; top: 0; z-index: 1; background: Canvas; padding: .4rem 0 }
nav a { margin-left: 1rem } [id] { scroll-margin-top: 3rem }
.pictures { display: flex; flex-wrap: wrap; gap: 1rem; align-items: flex-start }
.lists a { color: inherit; text-decoration-color: var(--line) } .lists a:hover { color: LinkText }
figure { margin: 0; max-width: 100%; position: relative; border: 1px solid var(--line);
  border-radius: 6px; box-sizing: border-box }
figcaption { padding: .2rem .6rem; font-weight: 600 } figure i { position: absolute; top: 0 }
figure:has(:target) { border-color: #c77700 }
figure ul { margin: .3rem .6rem; padding-left: 1rem; font-size: 14px; contain: inline-size;
  max-height: 12rem; overflow-y: auto }
figure svg { display: block; margin: auto }
figure path, figure rect { fill: none; stroke: var(--tone); stroke-width: var(--thick, 2);
  stroke-dasharray: var(--dashes, none) }
figure .same { --thick: 1 }
figure rect { fill: color-mix(in srgb, var(--tone) 18%, Canvas) }
figure text { font: 13px monospace; dominant-baseline: central; fill: CanvasText }
marker path { fill: var(--tone) }
"""
# A link leads to an anchor at the top of a picture, which lights up the shape of the same class.
STYLE += ",".join(f".c{n}:target ~ div .c{n}" for n in range(MOST_NODES + MOST_EDGES))
STYLE += " { --thick: 5; filter: drop-shadow(0 0 4px #f5a300) }\n"


def table(headings: list[str], rows: Iterable[list[str]], style: str = "") -> str:
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join(
        f"<tr><th>{name}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
        for name, *cells in rows
    )
    return f'<div class="wide"><table class="{style}"><tr>{head}</tr>{body}</table></div>'


def percent(share: float) -> str:
    """Never rounds to 0% or 100%, which would claim too much."""
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"
