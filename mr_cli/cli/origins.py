"""`mrun show --mapped` and `--raw`: where a key came from, as JSON Lines."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from mr_cli.cli.typed_keys import candidates, result_of, unknown_key
from mr_cli.engine.inspector import Inspector
from mr_cli.engine.link import Link
from mr_cli.engine.lookup import RecordsStep, ValuesStep, Wanted
from mr_cli.engine.tasks import Step, Task, drive
from mr_cli.errors import ChangedError, MrunError
from mr_cli.outputs.json_text import dumps
from mr_cli.outputs.lines import key_text
from mr_cli.store.records import SplitName

_Values = Iterable[tuple[SplitName, str]]


def origins(inspector: Inspector, link: Link, word: str, raw: bool) -> Iterator[bytes]:
    """A key that has values but no result is found too."""
    inspector.load(link)
    table = link.table()
    result = result_of(table, word)
    wanted = Wanted(table, [result[0]] if result else candidates(word))
    batches = _in_order(link, ValuesStep(wanted), link.store.committed())
    found = chain.from_iterable(outcome for _, outcome in batches)
    first = next(found, None)
    if first is None:
        raise unknown_key(table, word)
    values = chain([first], found)
    if link.after:
        return _from_results(inspector, link, values, raw)
    if raw:
        return _records(link, wanted, values)
    return (_line(name, value=value) for (name, _), value in values)


def _from_results(inspector: Inspector, link: Link, values: _Values, raw: bool) -> Iterator[bytes]:
    tables = {earlier.stem: inspector.table(earlier) for earlier in link.after}
    for (job, token), value in dict(values).items() if raw else values:
        line = tables[job].line(token) if job in tables else None
        if line is None:
            raise MrunError(f"the results of {job} have changed. Run {link.name} again.")
        if raw:
            yield _line(job, record=line.decode().rstrip())
        else:
            yield _line(job, key=key_text(line), value=value)


def _records(link: Link, wanted: Wanted, values: _Values) -> Iterator[bytes]:
    names = list(dict.fromkeys(name for (name, _), _ in values))
    step = RecordsStep(wanted, link.options.input, link.setup.shape)
    try:
        for name, records in _in_order(link, step, names):
            for number, record in records:
                yield _line(name, line=str(number or "null"), record=record)
    except ChangedError as error:
        raise MrunError(f"{error} has changed or is gone. Run {link.name} again.") from None


def _line(input: str, **fields: str) -> bytes:
    """The fields are JSON already."""
    rest = ",".join(f'"{name}":{text}' for name, text in fields.items())
    return b'{"input":%b,%b}\n' % (dumps(input, True), rest.encode())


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
            unit = waiting.popleft()
            yield unit, early.pop(id(unit))
