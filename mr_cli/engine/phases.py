"""Running the phases of one run on the executor, and recording what they finish."""

import os
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Any

from mr_cli.config import DEFAULT_MEMORY
from mr_cli.engine import plan
from mr_cli.engine.ledger import Ledger
from mr_cli.engine.link import Link
from mr_cli.engine.shape import tree_change
from mr_cli.engine.steps import Changes, CollateStep, MapStep, Reduced, ReduceStep, Work
from mr_cli.engine.tasks import Step, Task, drive, task_seconds
from mr_cli.errors import ChangedError, MrunError
from mr_cli.store.leaves import Entry, read_index
from mr_cli.store.records import Batch, Node, Page, Partition, Skip, State
from mr_cli.text import counted, listed

_LEAST_DEPTH = 5  # 32 partitions, so that a few slow keys spread over the cores.
_PARTITIONS_PER_BUDGET = 6
_LEAST_KEY_WEIGHT = 32_000_000
_WEIGHT_PER_INPUT_BYTE = 8
_MUCH_BYTES = 16 << 20


class Phases:
    def __init__(self, link: Link, verdict: plan.Verdict, seconds: dict[str, float]) -> None:
        self.files: set[str] = set()  # Mapped now.
        self.results = 0  # Of earlier jobs, mapped now.
        self.reduced = 0
        self._indexes: dict[bytes, list[Entry]] = {}
        self._link = link
        self._store = link.store
        self._listener = link.setup.listener
        self._verdict = verdict
        self._seconds = seconds
        self._memory = link.options.memory or DEFAULT_MEMORY
        self._ledger = Ledger(link.options.root, verdict.map_side, verdict.reduce_side, link.met)

    def run(
        self,
        name: str,
        step: Step,
        queue: deque[Any],
        total: int,
        divide: Callable[[Any, int], list[Any]] | None = None,
        keep: Callable[[list[Any]], None] | None = None,
    ) -> Iterator[tuple[Any, Any]]:
        """Yield each unit with its outcome. `keep` gets those of each task, even one that fails."""
        link = self._link
        started = time.monotonic()
        self._listener.phase(link.name, name, total)
        mapping = name in ("split", "map")
        template = Task(
            os.urandom(8).hex(), self._store.segments, link.modules(), step, [], mapping
        )
        for units, done in drive(link.executor, template, queue, divide):
            self._ledger.note(done.observations, mapping)
            if keep:
                keep(done.outcomes)
            if done.error:
                raise done.error
            yield from zip(units, done.outcomes)
        self._seconds[name] = round(self._seconds.get(name, 0) + time.monotonic() - started, 4)

    def index(self, batch: Batch) -> list[Entry]:
        if batch.id not in self._indexes:
            self._indexes[batch.id] = read_index(self._store.segments, batch)
        return self._indexes[batch.id]

    def check_steady(self, strict: bool) -> None:
        """Raise if a side file has changed since the job read it, or else warn."""
        if self._ledger.reads_own_output() and not self._link.setup.watching:
            self._link.executor.close()  # The job may finish writing only as its process ends.
        self._ledger.settle()
        if self.files or self.results or self.reduced:
            if moved := self._ledger.changed():
                if strict:
                    raise ChangedError(listed(moved))
                self._listener.warn(f"{listed(moved)} keeps changing, so the next run starts over")

    def map(self, planned: list[plan.Planned]) -> None:
        bases = plan.bases_of(planned, self._store.batches)
        skips = [s for p in planned if p.id not in bases for s in self._store.get(p.id).skips]
        self._check_skips(skips)
        works = {}
        # The largest first, so that no core is left with a long one at the end.
        for batch in sorted((p for p in planned if p.id in bases), key=lambda p: -p.size):
            stale = plan.stale_positions(batch, list(map(self.index, bases[batch.id])))
            works[batch.id] = Work(batch.id, batch.splits, stale, bases[batch.id], True)
        if not works:
            return
        if sum(batch.size for batch in planned) > _MUCH_BYTES:
            self._link.executor.prepare()  # For the reduce phase too.
        queue = deque(works.values())
        left = Counter({name: len(work.stale) for name, work in works.items()})
        parts: dict[bytes, list[Batch]] = {name: [] for name in works}
        shape, slots = self._link.setup.shape, self._link.executor.slots
        step = MapStep(shape.node_values, self._foreseen_depth(planned), task_seconds(slots))
        for work, mapped in self.run("map", step, queue, left.total(), _divided, self._keep_mapped):
            done = len(work.stale) - len(mapped.rest)
            left[work.id] -= done
            self._listener.advance(done)
            if mapped.batch and mapped.batch.content:
                skips += mapped.batch.skips
                self._check_skips(skips)
                continue
            parts[work.id] += filter(None, [mapped.batch])
            if mapped.rest:
                queue.appendleft(work._replace(stale=mapped.rest, whole=False))
            elif not left[work.id]:
                all_bases = works[work.id].bases + parts[work.id]
                queue.appendleft(work._replace(stale=[], bases=all_bases, whole=True))

    def reduce(self, state: State, old: list[Node], new: list[Node]) -> State:
        """The state with its partitions and pages brought from the old nodes to the new."""
        link, settings = self._link, self._link.spec.settings
        everything = bool(self._verdict.rereduce)
        if self._verdict.refold:
            old, state = [], state._replace(partitions=[])
        fan_out = link.setup.shape.fan_out if settings.combines and not settings.unreduces else None
        tree = tree_change(old, new, fan_out)
        if not (everything or tree.node_hunks):
            return state
        budgets = (self._memory // _PARTITIONS_PER_BUDGET, self._key_weight())
        step = ReduceStep(tree, everything, *budgets, link.setup.shape.page_rows)
        depth = self._least_depth()
        afresh = [Partition(depth, prefix, None, {}, {}, []) for prefix in range(1 << depth)]
        queue = deque(state.partitions or afresh)
        done: list[Reduced] = []
        for partition, outcome in self.run("reduce", step, queue, 1 << 20):
            if isinstance(outcome, Reduced):
                done.append(outcome)
                self._listener.advance(1 << 20 >> partition.depth, outcome.keys)
            else:
                queue.extendleft(outcome)
        self.reduced = sum(outcome.keys for outcome in done)
        returned = sum(outcome.returned for outcome in done)
        if everything and returned and returned == sum(outcome.lookalikes for outcome in done):
            self._listener.warn(
                "every result of reduce looks like `return key, value`, so it repeats its key."
                " Return just the value, or `yield key, value`."
            )
        done.sort(key=lambda outcome: outcome.partition.prefix << 32 - outcome.partition.depth)
        results, groups = self._collate(
            ([] if everything else state.results, [outcome.results for outcome in done]),
            ([] if everything else state.groups, [outcome.groups for outcome in done]),
        )
        partitions = [outcome.partition for outcome in done]
        return state._replace(partitions=partitions, results=results, groups=groups)

    def _collate(self, *tables: tuple[list[Page], list[Changes]]) -> list[list[Page]]:
        slots = self._link.executor.slots
        units = [
            unit
            for number, (old, parts) in enumerate(tables)
            for unit in plan.collations(number, old, parts, slots)
        ]
        done: dict[int, dict[str, list[Page]]] = {unit.table: {} for unit in units}
        step = CollateStep(self._link.setup.shape)
        for unit, pages in self.run("sort", step, deque(units), len(units)) if units else ():
            done[unit.table][unit.span.after] = pages
            self._listener.advance(1)
        return [
            [page for _, pages in sorted(done[at].items()) for page in pages] if at in done else old
            for at, (old, _) in enumerate(tables)
        ]

    def _keep_mapped(self, outcomes: list[Any]) -> None:
        records: dict[Any, object] = {m.batch.id: m.batch for m in outcomes if m.batch}
        for mapped in outcomes:
            self.files.update(mapped.files)
            self.results += mapped.results
        self._store.record_progress(records, self._ledger.unsaved())

    def _check_skips(self, skips: list[Skip]) -> None:
        allowed = self._link.spec.settings.max_bad_records
        if len(skips) > allowed:
            raise too_many_skips(f"more than MAX_BAD_RECORDS = {allowed} records are bad", skips)

    def _least_depth(self) -> int:
        return max(_LEAST_DEPTH, (8 * self._link.executor.slots - 1).bit_length())

    def _foreseen_depth(self, planned: list[plan.Planned]) -> int:
        weight = _WEIGHT_PER_INPUT_BYTE * sum(batch.size for batch in planned)
        partitions = weight * _PARTITIONS_PER_BUDGET // self._memory
        return max(self._least_depth(), partitions.bit_length())

    def _key_weight(self) -> int:
        """Without --memory, one key may take what the machine can spare."""
        if self._link.options.memory:
            return max(self._memory, _LEAST_KEY_WEIGHT)
        machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        return max(machine // 4, self._memory)


def _divided(work: Work, parts: int) -> list[Work]:
    """In strides, since slow splits tend to be neighbours."""
    parts = min(parts, len(work.stale))
    if parts < 2:
        return [work]
    return [work._replace(stale=work.stale[at::parts], whole=False) for at in range(parts)]


def too_many_skips(headline: str, skips: list[Skip]) -> MrunError:
    lines = [f"  {where}: {reason}" for where, reason in skips[:10]]
    if len(skips) > 10:
        lines.append(f"  and {counted(len(skips) - 10, 'more record')}")
    return MrunError("\n".join([f"{headline}:", *lines]))
