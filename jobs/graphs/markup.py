"""The report's style sheet, tables and figures."""

from collections.abc import Iterable

# At 1, the drawing fits the window.
ZOOMS = (1, 2, 4, 8)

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
label { white-space: nowrap; cursor: pointer }
.picture { overflow: auto; max-height: 85vh; border: 1px solid var(--line); border-radius: 6px }
.picture svg { display: block; margin: auto;
  width: calc(var(--zoom) * min(100%, 2 * var(--width), 84vh * var(--shape))) }
.picture path, .picture rect { fill: none; stroke: var(--tone); stroke-width: var(--thick, 2);
  stroke-dasharray: var(--dashes, none) }
.picture .same { --thick: 1 }
.picture rect { fill: color-mix(in srgb, var(--tone) 18%, Canvas) }
.picture text { font: 12px monospace; text-anchor: middle; dominant-baseline: central;
  fill: CanvasText }
marker path { fill: var(--tone) }
""" + "".join(f"body:has(#zoom{n}:checked) {{ --zoom: {n} }}\n" for n in ZOOMS)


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
