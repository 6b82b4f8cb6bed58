"""Step 2 of graph_diff: cuts each graph into pieces, and scores each shard of the pair."""

from collections.abc import Iterator

from mr_cli import MrunError, param

AFTER = "graph_parse.py"
OUTPUT = "none"

PIECES = param("pieces", 4)
DEPTH = param("depth", 3)
THRESHOLD = param("threshold", 0.95)

if PIECES < 1 or DEPTH < 0 or not 0 <= THRESHOLD <= 1:
    raise MrunError("pieces must be at least 1, depth at least 0, and threshold from 0 to 1.")

# (case, method, number) is a shard, with a piece of each graph.
# (case, "graph" or "outline", side) passes by.
Key = tuple[str, str, int | str]


def map(key: tuple[str, str], packed: bytes) -> Iterator[tuple[Key, tuple[str, bytes]]]:
    from graphs import anchors, jaccard
    from graphs.attributes import without
    from graphs.model import SIDES, Side, pack, unpack
    from graphs.outline import outline_of
    from msgspec.structs import astuple

    case, side = key
    if side not in SIDES:
        return
    graph, plan = astuple(unpack(packed, Side))
    yield (case, "graph", side), (side, packed)
    pieces = []
    if plan.method == "structure":
        outline = outline_of(without(graph, plan.ignored))
        yield (case, "outline", side), (side, pack(outline))
        # Only like pieces can hold an anchor, so each shard gets a smaller piece of its own.
        pieces = [pack(piece) for piece in anchors.cut(outline, PIECES * PIECES)]
    elif plan.method == "jaccard":
        # Row by column: every piece of one graph meets every piece of the other.
        own = [pack(piece) for piece in jaccard.cut(graph, DEPTH, PIECES)]
        pieces = [row if side == "original" else column for row in own for column in own]
    for number, piece in enumerate(pieces):
        yield (case, plan.method, number), (side, piece)


def reduce(key: Key, values: list[tuple[str, bytes]]) -> bytes:
    from graphs import anchors, jaccard
    from graphs.model import pack, unpack

    if key[1] in ("graph", "outline"):
        return values[0][1]
    old, new = dict(values)["original"], dict(values)["perturbed"]
    if key[1] == "structure":
        return pack(anchors.score(unpack(old, anchors.Piece), unpack(new, anchors.Piece)))
    return pack(jaccard.score(unpack(old, jaccard.Piece), unpack(new, jaccard.Piece), THRESHOLD))
