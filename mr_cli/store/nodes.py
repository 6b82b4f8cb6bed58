"""Writing and reading nodes, each of which is stored as one block for each range of key hashes."""

from collections.abc import Iterator

from mr_cli.store.blocks import Block
from mr_cli.store.records import Node, SplitName
from mr_cli.store.segments import Directory, Pack, Segments, SegmentWriter

_COMPACT_BYTES = 40  # Blocks with no more bytes than this for each key are not compressed.


def write_node(writer: SegmentWriter, first: SplitName, parts: list[Block]) -> Node:
    """Store a block for each range of hashes. The caller gives the node its id."""
    pack, sizes = write_blocks(writer, parts)
    weight = sum(part.weight(size) for part, size in zip(parts, sizes))
    frozen = any(part.frozen is not False for part in parts if part)
    depth, keys = len(parts).bit_length() - 1, sum(map(len, parts))
    return Node(b"", first, depth, keys, weight, pack, frozen, parts[0].schema())


def write_blocks(writer: SegmentWriter, blocks: list[Block]) -> tuple[Pack, list[int]]:
    """Store the blocks. Return their pack, and their sizes before any compression."""
    blobs = [block.encode() for block in blocks]
    sizes = list(map(len, blobs))
    # Every update reads blocks, and those of short keys and numbers would shrink little.
    return writer.add(blobs, compress=sum(sizes) > _COMPACT_BYTES * sum(map(len, blocks))), sizes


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

    def parts(self, node: Node) -> list[Block]:
        """The node's blocks, one for each range of hashes."""
        return [Block.decode(blob, node.frozen) for blob in self._segments.read(node.pack)]

    def weight(self, node: Node, depth: int, prefix: int) -> int:
        """The memory that the blocks which cover a range of hashes take, roughly."""
        starts = self._directory(node).starts
        first, stop = _span(node, depth, prefix)
        return node.weight * (starts[stop] - starts[first]) // max(starts[-1], 1)

    def signature(self, node: Node, depth: int, prefix: int) -> tuple[int, bytes]:
        """A value that is equal for two nodes only if they hold the same pairs in the range."""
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
