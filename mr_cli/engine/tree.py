"""How nodes gather into a tree. Like batches, its branches depend on today's inputs alone."""

from collections.abc import Iterable
from itertools import zip_longest

from xxhash import xxh3_64_intdigest, xxh3_128_digest

from mr_cli.base.hunks import hunks
from mr_cli.protocol.batches import gather
from mr_cli.protocol.shape import Branch, Schemas, TreeChange
from mr_cli.store.records import Batch, Node, SplitName


def tree_change(old: list[Node], new: list[Node], fan_out: int | None) -> TreeChange:
    """How the tree of the new nodes differs from the old. Without `fan_out` it has no branches."""
    before, after = (_levels(nodes, fan_out) if fan_out else [] for nodes in (old, new))
    levels = zip_longest(before, after, fillvalue=list[Branch]())
    return TreeChange(
        nodes={node.id: node for node in new},
        node_hunks=list(hunks(old, new, lambda node: node.id)),
        branch_hunks=[list(hunks(*level, lambda branch: branch.id)) for level in levels],
        top=[child.id for child in (after[-1] if after else new)],
        fresh=not old,
        schemas=_schemas(new),
    )


def retyped(before: list[Batch], after: list[Batch]) -> bool:
    """Whether a table job's column types may have changed, which affects every key."""
    old, new = (_schemas(n for b in side for n in b.merged.nodes) for side in (before, after))
    return bool(old) and list(dict(old)) != list(dict(new))


def _schemas(nodes: Iterable[Node]) -> Schemas:
    """A frame without rows may have guessed its types, so it counts only if all are like that."""
    typed = [node for node in nodes if node.schema]
    firsts: dict[bytes, SplitName] = {}
    for node in [node for node in typed if node.keys] or typed[:1]:
        firsts.setdefault(node.schema, node.first)
    return tuple(firsts.items())


def _levels(nodes: list[Node], fan_out: int) -> list[list[Branch]]:
    levels: list[list[Branch]] = []
    below = [(node.id, node.first) for node in nodes]
    while len(below) > 2 * fan_out:
        seed = len(levels) + 1
        codes = [xxh3_64_intdigest(ascii(first).encode(), seed) for _, first in below]
        level = []
        for span in gather(codes, [1 / fan_out] * len(below)):
            children = [identity for identity, _ in below[span]]
            level.append(Branch(xxh3_128_digest(b"".join(children)), below[span][0][1], children))
        levels.append(level)
        below = [(branch.id, branch.first) for branch in level]
    return levels
