"""Writing and reading nodes, each of which is stored as one block for each range of key hashes."""

from collections.abc import Iterator

from mr_cli.store.blocks import Block
from mr_cli.store.records import Node, SplitName
from mr_cli.store.segments import Directory, Segments, SegmentWriter

_MOST_DEPTH = 10
_COMPACT_BYTES = 40  # For each key.


def write_node(
    writer: SegmentWriter, first: SplitName, block: Block, values: int, depth: int
) -> Node:
    """A node without its id. `depth` is that of the partitions, but a large node is cut finer."""
    blocks = max(len(block), values // 16) // block.STORED_KEYS
    depth = min(max(depth, blocks.bit_length()), _MOST_DEPTH)
    blobs = [part.encode() for part in block.scatter(0, depth)]
    size = sum(map(len, blobs))
    # Updates read nodes most of all, so those of short keys and numbers are left as they are.
    pack = writer.add(blobs, compress=size > _COMPACT_BYTES * len(block))
    weight = block.weight(size, values)
    return Node(b"", first, depth, len(block), weight, pack, bool(block.frozen), block.schema())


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
            block = Block.decode(blob, node.frozen)
            yield block.within(depth, prefix) if depth > node.depth else block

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
