"""Values grouped by key, and the blocks and nodes that hold them.

A *block* is a list of keys and a list of entries. With `combine`, an entry is one stored value;
without, it is a list of them.
"""

import pickle
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from itertools import compress
from typing import Any

from mr_cli.keys import HASH_BITS, Key, hashes, plain
from mr_cli.pickles import quickly
from mr_cli.store.records import Node, SplitName
from mr_cli.store.segments import Directory, Segments, SegmentWriter
from mr_cli.values import Stored, any_frozen

Block = tuple[list[Key], list[Any]]

MAX_NODE_DEPTH = 10
_BLOCK_KEYS = 4096
# Estimates of what Python's objects take beyond their pickles.
_KEY_BYTES = 120
_VALUE_BYTES = 40
_MISSING = object()


class Groups:
    """The values of each key in the order added. A key keeps its first spelling."""

    def __init__(self, only: Set[Key] | None = None) -> None:
        self.values: defaultdict[Key, list[Stored]] = defaultdict(list)
        self.frozen = False
        self._only = only

    def add(self, block: Block, frozen: bool | None = None) -> None:
        """Add a block of single values. `frozen` tells, if known, whether any of them is."""
        keys, values = self._wanted(block)
        self.frozen = self.frozen or (any_frozen(values) if frozen is None else frozen)
        groups = self.values
        for key, value in zip(keys, values):
            groups[key].append(value)

    def extend(self, block: Block) -> None:
        """Add a block of lists, which it takes over."""
        first = self.values.setdefault
        for key, values in zip(*self._wanted(block)):
            group = first(key, values)
            if group is not values:
                group += values

    def _wanted(self, block: Block) -> Block:
        if (only := self._only) is None:
            return block
        keys, entries = [], []
        for key, entry in zip(*block):
            if key in only:
                keys.append(key)
                entries.append(entry)
        return keys, entries


def differing(old: Mapping[Key, Any], new: Mapping[Key, Any]) -> set[Key]:
    """The keys whose entries differ in any way that a job could see, their own spelling too."""
    if old and new and not all(map(_exact, (old, new))):
        old, new = ({item[0]: repr(item) for item in side.items()} for side in (old, new))
    changed = {key for key, entry in new.items() if old.get(key, _MISSING) != entry}
    return changed | (old.keys() - new.keys())


def _exact(entries: Mapping[Key, Any]) -> bool:
    return plain(entries.keys()) and plain(entries.values(), (tuple, list))


def encode(entries: Mapping[Key, Any]) -> bytes:
    return _encode(list(entries), list(entries.values()))


def _encode(keys: list[Key], entries: list[Any]) -> bytes:
    return pickle.dumps((quickly(keys), entries), 5) if keys else b""


def scatter(block: Block, skip: int, depth: int) -> list[Block]:
    """Cut a block by `depth` bits of its keys' hashes, after the first `skip` bits."""
    if depth == 0:
        return [block]
    keys: list[list[Key]] = [[] for _ in range(1 << depth)]
    entries: list[list[Any]] = [[] for _ in range(1 << depth)]
    shift, mask = HASH_BITS - skip - depth, (1 << depth) - 1
    for code, key, entry in zip(hashes(block[0]), *block):
        part = code >> shift & mask
        keys[part].append(key)
        entries[part].append(entry)
    return list(zip(keys, entries))


def write_node(
    writer: SegmentWriter, first: SplitName, block: Block, values: int, depth: int
) -> Node:
    """A node without its id. `depth` is that of its readers, but a large node is cut finer."""
    size = max(len(block[0]), values // 16) // _BLOCK_KEYS
    depth = min(max(depth, size.bit_length()), MAX_NODE_DEPTH)
    blobs = [_encode(*part) for part in scatter(block, 0, depth)]
    weight = 2 * sum(map(len, blobs)) + _KEY_BYTES * len(block[0]) + _VALUE_BYTES * values
    return Node(b"", first, depth, len(block[0]), weight, writer.add(blobs))


def weight_of(values: list[Stored]) -> int:
    """About the bytes that one key's values take in memory."""
    sample = values[:: len(values) // 64 + 1]
    return len(values) * (2 * len(pickle.dumps(sample, 5)) // len(sample) + _VALUE_BYTES)


class NodeReader:
    """Reads one hash range at a time from nodes, keeping their directories."""

    def __init__(self, segments: Segments) -> None:
        self._segments = segments
        self._directories: dict[bytes, Directory] = {}

    def blocks(self, node: Node, depth: int = 0, prefix: int = 0) -> Iterator[Block]:
        first, stop = _span(node, depth, prefix)
        directory = self._directory(node)
        if directory.starts[first] == directory.starts[stop]:
            return
        for blob in filter(None, self._segments.read(node.pack, first, stop, directory)):
            keys, entries = pickle.loads(blob)
            if depth > node.depth:
                inside = [code >> HASH_BITS - depth == prefix for code in hashes(keys)]
                keys, entries = list(compress(keys, inside)), list(compress(entries, inside))
            yield keys, entries

    def weight(self, node: Node, depth: int, prefix: int) -> int:
        """Of the blocks that cover the range, which may hold more than the range."""
        starts = self._directory(node).starts
        first, stop = _span(node, depth, prefix)
        return node.weight * (starts[stop] - starts[first]) // max(starts[-1], 1)

    def signature(self, node: Node, depth: int, prefix: int) -> tuple[int, bytes]:
        """Equal for two nodes only if they hold the same in the range."""
        first, stop = _span(node, depth, prefix)
        size = self._segments.digest_size
        return node.depth, self._directory(node).digests[first * size : stop * size]

    def _directory(self, node: Node) -> Directory:
        if node.id not in self._directories:
            self._directories[node.id] = self._segments.directory(node.pack)
        return self._directories[node.id]


def _span(node: Node, depth: int, prefix: int) -> tuple[int, int]:
    """The blocks of the node that cover a hash range."""
    if depth > node.depth:
        first = prefix >> depth - node.depth
        return first, first + 1
    return prefix << node.depth - depth, prefix + 1 << node.depth - depth
