"""Calling `reduce`, and turning what it gives into changes to the results."""

from collections.abc import Iterator
from types import GeneratorType
from typing import Any

from mr_cli.base.errors import MrunError
from mr_cli.job.loader import Job
from mr_cli.outputs import json_text, output_named
from mr_cli.protocol.shape import Schemas
from mr_cli.protocol.steps import RowChanges
from mr_cli.store.blocks import Block, Keys
from mr_cli.store.keys import Key, all_of, label, token, tokens
from mr_cli.store.pages import IN_LINE, RAW, Rows, page_ends
from mr_cli.store.records import Counters, ResultColumns
from mr_cli.store.segments import SegmentWriter
from mr_cli.store.values import ATOMS, Stored, freeze, thaw_all
from mr_cli.worker.map.call import checked
from mr_cli.worker.reduce.spills import write_spill
from mr_cli.worker.reduce.state import COUNTERS, YIELDS, PartitionState

_LONG_LINE = 1 << 12  # Text in a line this long is not stored a second time as a value.


class Reducer:
    def __init__(
        self, job: Job, writer: SegmentWriter, state: PartitionState, page_rows: int
    ) -> None:
        self._page_rows = page_rows
        self._job, self._writer, self._state = job, writer, state
        self._output = output_named(job.settings.output, job.settings.parts)
        self._results, self._groups = Rows.empty(), Rows.empty()
        self._yields: dict[Key, list[str]] = {}
        self._counted: dict[Key, Counters] = {}
        self._returned = self._lookalikes = 0

    def run(self, groups: Block, dirty: Keys) -> tuple[int, RowChanges, RowChanges, int, int]:
        """Reduce the groups.

        `dirty` is the keys whose values have changed or gone, or None if all results start afresh.
        """
        if dirty == set():
            return 0, RowChanges([], [], [], 0), RowChanges([], [], [], 0), 0, 0
        self._reduce(groups)
        groups.entries.clear()  # Large values must not stay in memory beside their spills.
        old_yields = self._replace(YIELDS, self._yields, dirty)
        self._replace(COUNTERS, self._counted, dirty)
        stale_results, stale_groups = Rows.empty(), Rows.empty()
        if dirty:
            returned = {
                key for key, by in zip(self._results.keys, self._results.yielded_by) if not by
            }
            for key in set(dirty) - returned - old_yields.keys():
                _delete(stale_results, token(key), None)
            for key, yielded in old_yields.items():
                for result in yielded:
                    _delete(stale_results, result, (key,))
            for key in dirty - set(groups.keys) if self._output.keeps_groups else ():
                _delete(stale_groups, token(key), None)
        results = self._changes(stale_results, self._results)
        changed_groups = self._changes(stale_groups, self._groups)
        return len(groups), results, changed_groups, self._returned, self._lookalikes

    def columns(self, schemas: Schemas) -> ResultColumns | None:
        """Those of the results, if the `schemas` of the nodes settle them."""
        return None

    def _reduce(self, groups: Block) -> None:
        job, add, frozen = self._job, self._add, groups.frozen
        keeps_groups = self._output.keeps_groups
        reduce = job.reduce or _only_value
        counters: Counters = {}
        numbered, numbers = list[Key](), list[Any]()  # These cannot change, so they are added last.
        try:
            with job.calling(counters):
                for key, values in zip(groups.keys, groups.entries):
                    if frozen:
                        values = thaw_all(values)
                    if keeps_groups:
                        self._add_group(key, values)
                    result = reduce(key, values)
                    if type(result) is int or type(result) is float:
                        numbered.append(key)
                        numbers.append(result)
                    elif type(result) is GeneratorType:
                        self._add_all(key, result)
                    elif result is not None:
                        self._returned += 1
                        if type(result) is tuple and len(result) == 2 and job.reduce:
                            self._add_pair(key, result)
                        else:
                            add(key, result, None)
                    if counters:
                        self._counted[key] = dict(counters)
                        counters.clear()
                if numbers and not self._add_numbers(numbered, numbers):
                    for key, result in zip(numbered, numbers):
                        add(key, result, None)
                self._returned += len(numbers)
        except _SecondValueError:
            raise MrunError(
                f"the key {label(key)} has {len(values):,} values, and the job has no reduce."
                " Add `def reduce(key, values):`."
            ) from None
        except BaseException as error:
            raise job.failure(error, "reduce", f"the key {label(key)}") from error
        for rows in (self._results, self._groups):
            rows.tokens.extend(tokens(rows.keys))

    def _add_numbers(self, keys: list[Key], numbers: list[Any]) -> bool:
        """Add them all at once, if that is sure to give what adding each would."""
        if lines := json_text.number_lines(keys, numbers):
            self._results.extend(Rows([], lines, keys, numbers, [None] * len(keys)))
        return bool(lines)

    def _add_pair(self, key: Key, pair: tuple[Any, Any]) -> None:
        """Add a returned pair as one result, and count it if it looks like a key and its value."""
        lookalike = type(pair[0]) is type(key) and pair[0] == key
        self._lookalikes += lookalike
        try:
            self._add(key, pair, None)
        except json_text.NotJsonError as error:
            if lookalike or isinstance(pair[1], bytes):
                hint = (
                    "The returned pair is one result. Return just the value, or `yield key, value`"
                )
                raise json_text.NotJsonError(f"{error}. {hint}.") from None
            raise

    def _add_all(self, yielder: Key, results: Iterator[Any]) -> None:
        yielded = self._yields[yielder] = []
        for pair in results:
            key, value = checked(pair)
            yielded.append(token(key))
            if value is not None:
                self._add(key, value, (yielder,))

    def _add(self, key: Key, value: Any, yielder: tuple[Key] | None) -> None:
        rows, output = self._results, self._output
        raw = output.takes_bytes and isinstance(value, bytes)
        rows.lines.append(line := json_text.line(key, value, raw or output.lenient))
        if raw:
            value = b"".join((RAW, value))
        elif type(value) not in ATOMS:
            value = _stored(value)
        elif len(line) > _LONG_LINE and type(value) is str and value.isascii():
            value = IN_LINE
        rows.values.append(value)
        rows.keys.append(key)
        rows.yielded_by.append(yielder)

    def _add_group(self, key: Key, values: list[Any]) -> None:
        """A group is a row whose value is the content of its file."""
        line = b'{"key":%b,"value":null}\n' % json_text.dumps(key, True)
        row = (line, key, RAW + json_text.lines(values), None)
        for column, cell in zip(self._groups[1:], row):
            column.append(cell)

    def _replace(self, name: bytes, new: dict[Key, Any], dirty: Keys) -> dict[Key, Any]:
        """Replace the reduced keys' entries in a block of the partition. Return the old ones."""
        notes = self._state.load(name).as_dict() if dirty else {}
        old = {key: notes.pop(key) for key in notes.keys() & (dirty or ())}
        if old or new or dirty is None:
            self._state.save(name, Block.of(notes | new))
        return old

    def _changes(self, deleted: Rows, inserted: Rows) -> RowChanges:
        inserted = inserted.in_order()
        for at in range(1, len(inserted.tokens) if self._yields else 0):
            if inserted.tokens[at - 1] == inserted.tokens[at]:
                raise clash(inserted.keys[at], *inserted.yielded_by[at - 1 : at + 1])
        ends = page_ends(inserted.tokens, self._page_rows)
        deletions = write_spill(self._writer, deleted.in_order(), [0] * len(deleted.tokens))
        insertions = write_spill(self._writer, inserted, self._output.sizes(inserted))
        return RowChanges(deletions, insertions, ends, len(inserted.tokens))


def clash(key: Key, *yielders: tuple[Key] | None) -> MrunError:
    one, other = sorted(label(yielder[0] if yielder else key) for yielder in yielders)
    return MrunError(
        f"two results have the key {label(key)}: reduce gave one for the key {one}, and one for"
        f" the key {other}. Result keys must differ."
    )


def _stored(value: Any) -> Stored:
    """The stored form of a result. A list of strings, as in an index, is kept in its line only."""
    if type(value) is list and (not value or all_of(str, value)):
        return IN_LINE
    return freeze(value, stable=True)


class _SecondValueError(Exception):
    pass


def _only_value(key: Key, values: list[Any]) -> Any:
    if len(values) > 1:
        raise _SecondValueError
    return values[0]


def _delete(rows: Rows, result: str, yielder: tuple[Key] | None) -> None:
    for column, cell in zip(rows, (result, None, None, None, yielder)):
        column.append(cell)
