"""The steps behind `show --mapped` and `show --raw`: where a key's values came from."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

from mr_cli import formats
from mr_cli.engine import plan
from mr_cli.engine.cutting import CutStep, Uncut
from mr_cli.engine.shape import Shape
from mr_cli.inputs.folder import folder_at
from mr_cli.keys import HASH_BITS, Key, hashes, token
from mr_cli.outputs.json_text import dumps
from mr_cli.store.groups import NodeReader
from mr_cli.store.leaves import read_index, read_leaves
from mr_cli.store.pages import SOURCES, TOKENS, columns
from mr_cli.store.records import Batch, SplitName
from mr_cli.store.results import Table
from mr_cli.store.segments import Segments, SegmentWriter
from mr_cli.values import thaw

if TYPE_CHECKING:
    from mr_cli.job.loader import Job


class Wanted(NamedTuple):
    """The keys that a user may have meant."""

    table: Table
    keys: list[Key]

    def reduced_from(self) -> list[Key]:
        """A result that `reduce` yielded stands for the key that it was called with."""
        page = self.table.page_of(token(self.keys[0]))
        found = columns(self.table.segments, page, TOKENS, SOURCES) if page else [[], []]
        source = dict(zip(found[0], found[-1])).get(token(self.keys[0]))
        return list(source or self.keys)


class ValuesStep(NamedTuple):
    wanted: Wanted

    def start(
        self, job: Job, writer: SegmentWriter
    ) -> Callable[[Batch], list[tuple[SplitName, str]]]:
        segments = writer.segments
        keys = self.wanted.reduced_from()
        members = set(keys)

        def values(batch: Batch) -> list[tuple[SplitName, str]]:
            reader = NodeReader(segments)
            blocks = (
                block
                for node in batch.nodes
                for prefix in {code >> HASH_BITS - node.depth for code in hashes(keys)}
                for block in reader.blocks(node, node.depth, prefix)
            )
            if all(members.isdisjoint(block[0]) for block in blocks):
                return []
            return [
                (entry.name, dumps(thaw(value), True).decode())
                for entry, leaf in zip(read_index(segments, batch), read_leaves(segments, batch))
                for key, value in zip(*pickle.loads(leaf)[:2])
                if key in members
            ]

        return values


class RecordsStep(NamedTuple):
    """Maps inputs again, record by record."""

    wanted: Wanted
    place: str
    shape: Shape

    def start(self, job: Job, writer: SegmentWriter) -> Callable[[str], list[tuple[Any, str]]]:
        keys = set(self.wanted.reduced_from())

        def records(name: str) -> list[tuple[Any, str]]:
            with TemporaryDirectory(prefix="mrun-") as spool:
                return list(self._records(job, Segments(spool, writer.segments.disk), name, keys))

        return records

    def _records(
        self, job: Job, spool: Segments, name: str, keys: set[Key]
    ) -> Iterator[tuple[int | None, str]]:
        from mr_cli.engine.mapper import Pairs

        with folder_at(self.place).open(name) as file:
            stamp = (file.seek(0, 2),)
        cuts = {}
        if formats.needs_cutting(name, stamp[0], job.settings.format, self.shape.split_bytes):
            writer = SegmentWriter(spool)
            cut = CutStep(self.place, self.shape.split_bytes, None, True).start(job, writer)
            cuts[name] = cut(Uncut(name, stamp, []))
            writer.flush()
        for batch in plan.file_batches(self.place, {name: stamp}, cuts, self.shape, None):
            reader = batch.splits.reader(job, spool)
            for at in range(batch.length):
                reader.load(at)
                for record in reader.records(lambda line, reason: None)[1]:
                    text = dumps(record, True).decode()  # Before `map` can change it.
                    pairs = Pairs(job)
                    try:
                        pairs.emit(name, [record])
                        found = not keys.isdisjoint(pairs.keys)
                    except Exception:  # The run skipped this record.
                        found = False
                    if found:
                        yield reader.line(), text
                reader.unload()
