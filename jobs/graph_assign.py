"""Step 3 of graph_diff: gives each node at most one partner. One pair of graphs, one core."""

from graphs import extra

AFTER = "graph_score.py"
OUTPUT = "none"

Part = tuple[tuple[str, int | str], bytes]


def map(key: tuple[str, str, int | str], packed: bytes) -> tuple[str, Part]:
    case, kind, which = key
    return case, ((kind, which), packed)


def reduce(case: str, values: list[Part]) -> bytes:
    from graphs import comparing, jaccard
    from graphs.anchors import Anchor
    from graphs.model import SIDES, Side, pack, unpack
    from graphs.outline import Outline

    parts = dict(values)
    before, after = (unpack(parts["graph", side], Side) for side in SIDES)
    pair, method = (before.graph, after.graph, before.plan), before.plan.method
    shards = [packed for (kind, _), packed in values if kind == method]
    if method == "jaccard":
        scores = [score for shard in shards for score in unpack(shard, list[jaccard.Score])]
        return pack(comparing.by_jaccard(*pair, scores))
    if method == "structure":
        old, new = (unpack(parts["outline", side], Outline) for side in SIDES)
        anchors = [anchor for shard in shards for anchor in unpack(shard, list[Anchor])]
        with extra.needed():
            return pack(comparing.by_structure(*pair, old, new, anchors))
    return pack(comparing.by_names(*pair))
