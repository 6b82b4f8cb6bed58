"""`mrun show`: results, and what lies behind one of them."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from heapq import nlargest
from itertools import chain, islice
from typing import Any, NamedTuple

from mr_cli import config
from mr_cli.cli.console import Console, write
from mr_cli.engine.inspector import Inspector, locate, repeatable
from mr_cli.engine.link import Link, Setup
from mr_cli.engine.tasks import Step, Task, drive
from mr_cli.errors import MrunError, UsageError, suggestion
from mr_cli.outputs import lines
from mr_cli.store.results import Table
from mr_cli.text import counted, listed

_SCREEN_ROWS = 200
_NEAR_PAGES = 20


class View(NamedTuple):
    key: str | None
    top: int | None
    by: str | None
    mapped: bool
    raw: bool
    as_json: bool


def show(job: str, view: View, flags: dict[str, Any]) -> None:
    _check(view)
    path, flags = locate(job, flags)
    console = Console(config.resolve(path, flags))
    console.live = False
    as_table = sys.stdout.isatty() and not view.as_json
    with closing(Inspector(flags, Setup(console))) as inspector:
        link = inspector.target(path)
        table = inspector.table(link)
        if view.mapped or view.raw:
            found = _behind(inspector, link, view)
            _print_origins(found) if as_table else write(found)
        elif view.key is not None:
            line = _line_of(table, view.key)
            _print_one(line) if as_table else write([line])
        elif view.top:
            top, sizes = _top(table, view.top, view.by)
            _print_results(link, top, len(top), sizes) if as_table else write(top)
        elif as_table:
            first = list(islice(chain.from_iterable(table.lines()), _SCREEN_ROWS))
            _print_results(link, first, table.rows)
        else:
            write(map(b"".join, table.lines()))
        if repeatable(link):
            try:
                if reasons := inspector.reasons(link):
                    console.warn(f"these results are out of date: {'; '.join(reasons)}")
            except MrunError as error:
                console.warn(f"these results may be out of date: {error}")


def _check(view: View) -> None:
    if view.key and view.key.startswith("--"):
        raise UsageError(f"show has no option {view.key}. For such a key, type '\"{view.key}\"'.")
    if (view.mapped or view.raw) and (view.key is None or view.mapped == view.raw):
        raise UsageError("give a KEY, and one of --mapped and --raw")
    if view.by and not view.top:
        raise UsageError("--by goes with --top")
    if view.top and view.key is not None:
        raise UsageError("give a KEY or --top, not both")


def _matching(table: Table, word: str) -> Iterator[tuple[Any, bytes]]:
    from mr_cli.cli.typed_keys import candidates
    from mr_cli.keys import token

    return ((key, line) for key in candidates(word) if (line := table.line(token(key))))


def _line_of(table: Table, word: str) -> bytes:
    for _, line in _matching(table, word):
        return line
    raise _unknown(table, word)


def _unknown(table: Table, word: str) -> MrunError:
    page = table.page_of(word)
    at = table.pages.index(page) if page else len(table.pages)
    near = table._replace(pages=table.pages[max(at - _NEAR_PAGES // 2, 0) :][:_NEAR_PAGES])
    keys = [row["key"] for page_lines in near.lines() for row in lines.parse(page_lines)]
    names = [",".join(map(lines.cell, k)) if type(k) is list else lines.cell(k) for k in keys]
    hint = suggestion(word, names) or (f" Its keys are like {listed(names[:3])}." if names else "")
    return MrunError(f"{table.job} has no key {word}.{hint}")


def _top(table: Table, count: int, field: str | None) -> tuple[list[bytes], list[Any]]:
    from decimal import Decimal

    numbers = (int, Decimal)
    first = lines.parse(next(table.lines(), []))
    samples = [row["value"] for row in first if type(row["value"]) is dict]
    fields = list(dict.fromkeys(f for s in samples for f in s if type(s[f]) in numbers))
    if samples and field is None:
        if len(fields) != 1:
            raise UsageError(
                f"choose a field with --by: {listed(fields, 10) or 'none is a number'}"
            )
        (field,) = fields

    def sized() -> Iterator[tuple[Any, bytes]]:
        for page_lines in table.lines():
            for row, line in zip(lines.parse(page_lines), page_lines):
                size = row["value"]
                if field is not None:
                    size = size.get(field) if type(size) is dict else None
                if type(size) in numbers:
                    yield size, line

    top = nlargest(count, sized(), key=lambda pair: pair[0])
    if first and not top:
        what = (
            f"a number in {field}.{suggestion(field, fields)}" if field else "a number to rank by"
        )
        raise UsageError(f"no result has {what}")
    return [line for _, line in top], [size for size, _ in top]


def _behind(inspector: Inspector, link: Link, view: View) -> Iterator[bytes]:
    from mr_cli.cli.typed_keys import candidates
    from mr_cli.engine.lookup import RecordsStep, ValuesStep, Wanted
    from mr_cli.outputs.json_text import dumps

    inspector.load(link)
    table, word = link.table(), str(view.key)
    wanted = Wanted(
        table, [key for key, _ in islice(_matching(table, word), 1)] or candidates(word)
    )
    found = _in_order(link, ValuesStep(wanted), link.store.committed())
    values = chain.from_iterable(outcome for _, outcome in found)
    first = next(values, None)
    if first is None:
        raise _unknown(table, word)
    values = chain([first], values)
    if link.after:
        earlier = {other.stem: inspector.table(other) for other in link.after}
        pairs = ((name, None) for name in dict(values)) if view.raw else values
        for (job, token), value in pairs:
            line = earlier[job].line(token) or b'{"key":null,"value":null}\n'
            rest = f'"key":{lines.key_text(line)},"value":{value}'.encode() if value else None
            yield b'{"input":%b,%b}\n' % (dumps(job, True), rest or b'"record":' + line.rstrip())
    elif view.mapped:
        for (name, _), value in values:
            yield b'{"input":%b,"value":%b}\n' % (dumps(name, True), value.encode())
    else:
        names = list(dict.fromkeys(name for (name, _), _ in values))
        step = RecordsStep(wanted, link.options.input, link.setup.shape)
        for name, records in _in_order(link, step, names):
            for number, record in records:
                fields = (dumps(name, True), dumps(number, True), record.encode())
                yield b'{"input":%b,"line":%b,"record":%b}\n' % fields


def _in_order(link: Link, step: Step, units: list[Any]) -> Iterator[tuple[Any, Any]]:
    """Each unit with its outcome, as soon as those before it are done."""
    waiting = deque(units)
    early: dict[int, Any] = {}
    template = Task("show", link.store.segments, link.modules(), step, [])
    for finished, done in drive(link.executor, template, deque(units)):
        if done.error:
            raise done.error
        early.update(zip(map(id, finished), done.outcomes))
        while waiting and id(waiting[0]) in early:
            yield waiting[0], early.pop(id(waiting.popleft()))


def _print_results(
    link: Link, some: list[bytes], total: int, sizes: list[Any] | None = None
) -> None:
    from mr_cli.cli import tables
    from mr_cli.outputs import csv_text

    rows = lines.parse(some)
    layout = csv_text.layout_of(rows)
    key_columns = link.store.state.key_columns
    fitting = key_columns if len(key_columns or ()) == max(layout[0], 1) else None
    names, columns = csv_text.column_names(layout, fitting), csv_text.table_columns(rows, layout)
    if sizes:
        names, columns = [*names, ""], [*columns, tables.bars(sizes)]
    screen = tables.output()
    screen.print(tables.table(names, columns) if rows else f"{link.name} has no results.")
    if total > len(rows):
        more = counted(total - len(rows), "more result")
        screen.print(f"{more}. Use --top, give a KEY, or pipe to see all.", style="dim")


def _print_one(line: bytes) -> None:
    from mr_cli.cli import tables

    value = lines.parse([line])[0]["value"]
    if type(value) is dict and value:
        columns = [list(map(tables.plain, value)), list(value.values())]
        tables.output().print(tables.table(["field", "value"], columns, whole=True))
    else:
        tables.output().print(tables.plain(lines.cell(value)), soft_wrap=True)


def _print_origins(found: Iterable[bytes]) -> None:
    from mr_cli.cli import tables

    rows = lines.parse(list(islice(found, _SCREEN_ROWS + 1)))
    shown = rows[:_SCREEN_ROWS]
    names = [name for name in (rows[0] if rows else ()) if any(r[name] is not None for r in rows)]
    screen = tables.output()
    screen.print(tables.table(names, [[row[name] for row in shown] for name in names]))
    if len(rows) > len(shown):
        screen.print("There are more. Pipe to see all.", style="dim")
