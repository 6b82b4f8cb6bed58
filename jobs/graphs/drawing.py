"""Draws each group of neighbouring changes, in pictures that a laptop shows at full size."""

import textwrap
from collections.abc import Iterator
from html import escape
from itertools import islice, zip_longest
from typing import NamedTuple
from unicodedata import east_asian_width

from .layout import Layout, Point, lay_out
from .overlay import Item, Node, Overlay, parts_of
from .wording import Wording

# Nobody looks through more, and each takes time to lay out.
MOST_PARTS = 500
# Of the style sheet's monospace font.
LETTER_WIDTH, LINE_HEIGHT = 7.9, 16
LINE_LETTERS = 44
PADDING = 7
MOST_LINES = 12


class Picture(NamedTuple):
    """In `svg`, the n-th of the `changes` has the class `c` + n."""

    group: int
    changes: list[Item]
    svg: str


class Drawing:
    def __init__(self, overlay: Overlay, wording: Wording, directed: bool) -> None:
        self._overlay, self._wording, self._directed = overlay, wording, directed

    def pictures(self, groups: list[list[Item]]) -> list[Picture]:
        # The groups take turns, so that a vast one leaves room for the others.
        turns = zip_longest(*map(parts_of, groups[:MOST_PARTS]))
        parts = ((group, part) for turn in turns for group, part in enumerate(turn) if part)
        chosen = sorted(islice(parts, MOST_PARTS), key=lambda numbered: numbered[0])
        return [picture for group, part in chosen for picture in self._fitted(group, part)]

    def _fitted(self, group: int, changes: list[Item]) -> Iterator[Picture]:
        """Changes that outgrow the window are halved, since shrunken text cannot be read."""
        items = self._overlay.around(changes)
        texts = {item[0]: self._text(item[0], item in changes) for item in items if len(item) == 1}
        place = {node: number for number, node in enumerate(texts)}
        edges: list[Item] = [item for item in items if len(item) == 2]
        sizes = list(map(_size, texts.values()))
        layout = lay_out(sizes, [(place[a], place[b]) for a, b in edges], self._directed)
        if layout.excess() > 1 and (half := len(changes) // 2):
            yield from self._fitted(group, changes[:half])
            yield from self._fitted(group, changes[half:])
        else:
            yield Picture(group, changes, self._svg(changes, texts, edges, layout))

    def _text(self, node: Node, is_subject: bool) -> list[str]:
        """A node tells all only in its own picture."""
        lines = self._wording.brief(node)
        if is_subject:
            notes = self._wording.differences((node,))
            lines = lines + notes if notes else self._wording.lines(node)
        lines = [part for line in lines for part in textwrap.wrap(line, LINE_LETTERS)]
        return lines if len(lines) <= MOST_LINES else [*lines[: MOST_LINES - 1], "…"]

    def _svg(
        self, changes: list[Item], texts: dict[Node, list[str]], edges: list[Item], layout: Layout
    ) -> str:
        states, marks = self._overlay.states, {item: f" c{n}" for n, item in enumerate(changes)}

        def group(item: Item, shapes: str) -> str:
            title = f"<title>{escape(self._wording.text(item))} ({states[item]})</title>"
            return f'<g class="{states[item]}{marks.get(item, "")}">{title}{shapes}</g>'

        drawn = []
        for edge, curve in zip(edges, layout.curves):
            start, *rest = (f"{x:.0f} {y:.0f}" for x, y in curve)
            tip = f"L{rest.pop()}" if len(rest) % 3 else ""
            arrow = f' marker-end="url(#{states[edge]})"' if self._directed else ""
            drawn.append(group(edge, f'<path d="M{start}C{" ".join(rest)}{tip}"{arrow}/>'))
        for (node, lines), (x, y) in zip(texts.items(), layout.centres):
            width, height = _size(lines)
            left, top = x - width / 2, y - LINE_HEIGHT * (len(lines) - 1) / 2
            box = (
                f'<rect x="{left:.0f}" y="{y - height / 2:.0f}" width="{width}"'
                f' height="{height}" rx="6"/>'
            )
            indent = f"{left + PADDING:.0f}"
            rows = (
                f'<text x="{indent}" y="{top + LINE_HEIGHT * n:.0f}">{escape(line)}</text>'
                for n, line in enumerate(lines)
            )
            drawn.append(group((node,), box + "".join(rows)))
        size = f'width="{layout.width:.0f}" height="{layout.height:.0f}"'
        return f"<svg {size}>{''.join(drawn)}</svg>"


def _size(lines: list[str]) -> Point:
    widths = (sum(2 if east_asian_width(c) in "WF" else 1 for c in line) for line in lines)
    width = round(LETTER_WIDTH * max(widths, default=1)) + 2 * PADDING
    return width, LINE_HEIGHT * max(len(lines), 1) + 9
