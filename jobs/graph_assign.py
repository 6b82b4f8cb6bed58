"""Step 3 of graph_diff: gives each node at most one partner. One pair of graphs, one core."""

from graphs import jaccard, structure
from graphs.anchors import Anchor
from graphs.diff import diff_graphs
from graphs.model import SIDES, Comparison, Graph, edge_order, pack, unpack
from graphs.outline import Outline

from mr_cli import param

AFTER = "graph_score.py"
OUTPUT = "none"

METHOD = param("method", "structure")

Part = tuple[tuple[str, int | str], bytes]


def map(key: tuple[str, str, int | str], packed: bytes) -> tuple[str, Part]:
    case, kind, which = key
    return case, ((kind, which), packed)


def reduce(case: str, values: list[Part]) -> bytes:
    parts = dict(values)
    original, perturbed = (unpack(parts["graph", side], Graph) for side in SIDES)
    shards = [packed for (kind, _), packed in values if kind == "shard"]
    if METHOD == "jaccard":
        scores = [score for shard in shards for score in unpack(shard, list[jaccard.Score])]
        scores.sort(key=lambda score: edge_order(score[:2]))
        diff = diff_graphs(original, perturbed, *jaccard.assign(scores))
        return pack(Comparison(METHOD, original, perturbed, diff, scores))
    old, new = (unpack(parts["outline", side], Outline) for side in SIDES)
    anchors = [anchor for shard in shards for anchor in unpack(shard, list[Anchor])]
    partners = {original.ids[o]: perturbed.ids[n] for o, n in structure.assign(old, new, anchors)}
    return pack(Comparison(METHOD, original, perturbed, diff_graphs(original, perturbed, partners)))
