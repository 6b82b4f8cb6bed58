import random

import networkx
import pytest
from graph_cases import alignment, benchmark, compare, compared, dot, reordered

# isort: split
from graphs import anchors, jaccard, relaxation
from graphs.cases import READERS
from graphs.diff import diff_graphs
from graphs.generate import generate
from graphs.golden import Golden, read_golden
from graphs.metrics import measure, misfits, true_diff
from graphs.model import CHANGES, SIDES, Changes
from graphs.outline import outline_of

NOTHING = Changes([], [], [])


def case(size, seed, edges_per_node=2, change=0.06, format_="dot"):
    files = generate(size, seed, edges_per_node, change, format_)
    old, new = (READERS[format_](s, files[f"{s}.{format_}"].encode()) for s in SIDES)
    return old, reordered(new), read_golden("golden", files["golden.yaml"].encode())


def scored(original, perturbed, golden):
    truth = true_diff(original, perturbed, golden)
    assert misfits(original, perturbed, truth) == 0
    return measure(compare(original, perturbed), truth) | {"survivors": len(truth.matches)}


def weighted(edges, dice):
    return [f"{tail} -> {head} [weight={dice.randrange(9)}];" for tail, head in edges]


def test_generated_ngs_is_exact_even_when_sparse_and_much_changed():
    for seed in range(20):
        metrics = scored(*case(80, seed, edges_per_node=1.15, change=0.2, format_="ngs"))
        assert metrics["BTL"] == 0
        assert {metrics[part][c]["F1"] for part in ("nodes", "edges") for c in CHANGES} == {1}


@pytest.mark.parametrize(("edges_per_node", "least"), [(1.15, 0.98), (2, 0.995), (4, 0.999)])
def test_generated_dot(edges_per_node, least):
    pool = [scored(*case(200, seed, edges_per_node)) for seed in range(100, 115)]
    assert benchmark.matched(pool) >= least
    for part, change in [(p, c) for p in ("nodes", "edges") for c in ("added", "removed")]:
        assert benchmark.f1(pool, part, change) >= 0.95
    assert benchmark.f1(pool, "edges", "modified") >= 0.85


def test_real_cases_in_another_order(data):
    def pool(format_):
        for files in benchmark.read_cases(data / "graphs").values():
            if f"original.{format_}" in files:
                old, new = (READERS[format_](s, files[f"{s}.{format_}"]) for s in SIDES)
                truth = true_diff(old, new, read_golden("golden", files["golden.yaml"]))
                found = compared(old, reordered(new))
                assert (found.plan.method, found.like_chance) == ("structure", False)
                yield measure(found.diff, truth) | {"survivors": len(truth.matches)}

    exact, drawn = list(pool("ngs")), list(pool("dot"))
    assert (len(exact), len(drawn)) == (7, 6)
    assert benchmark.matched(exact) == 1
    assert benchmark.matched(drawn) >= 0.997
    for part, least in (("nodes", 0.95), ("edges", 0.98)):
        assert all(benchmark.f1(drawn, part, c) >= least for c in ("added", "removed"))
        assert all(benchmark.f1(exact, part, change) == 1 for change in CHANGES)
    assert benchmark.f1(drawn, "edges", "modified") >= 0.85


def test_cliques_are_told_apart_by_the_edges_between_them():
    before = list(networkx.relaxed_caveman_graph(16, 9, 0.25, seed=2).edges)
    after, old_ids = alignment.shuffled(alignment.changed(before, 0.15, 0))
    diff = compare(*(dot("".join(f"{a}--{b};" for a, b in x), "graph") for x in (before, after)))
    assert sum(old == old_ids[new] for old, new in diff.matches) >= 125


def test_a_detached_part_is_found_again():
    core = "a->b[weight=1]; b->c[weight=2]; c->a[weight=3];"
    tail = "x->y[weight=4]; y->z[weight=5];"
    diff = compare(
        dot(f"{core} c->cut->x; {tail}"), dot(f"{core} {tail}".upper().replace("WEIGHT", "weight"))
    )
    assert diff.matches == [(name, name.upper()) for name in "abcxyz"]
    assert diff.nodes == Changes([], ["cut"], [])


def test_edges_that_come_and_go_between_survivors():
    dice = random.Random(3)
    ends = dice.sample([(a, b) for a in range(200) for b in range(200) if a != b], 720)
    lines = weighted(ends, dice)
    diff = compare(dot("".join(lines[:700])), reordered(dot("".join(lines[20:]))))
    assert diff.edges == Changes(sorted(ends[700:]), sorted(ends[:20]), [])


def test_loops_and_undirected_edges():
    original = dot("1--2[w=a]; 2--3[w=b]; 3--4[w=c]; 4--4[w=d]; 4--5[w=e]", "graph")
    perturbed = dot("q--p[w=a]; r--q[w=new]; s--r[w=c]; t--s[w=e]; p--p", "graph")
    diff = compare(original, perturbed)
    assert diff.matches == list(zip(range(1, 6), "pqrst"))
    assert diff.edges == Changes(added=[("p", "p")], removed=[(4, 4)], modified=[(2, 3)])


def test_a_unique_label_outweighs_the_edges():
    people = "1[label=Ann]; 2[label=Bo]; 3[label=Cy];"
    diff = compare(dot(f"{people} 1->2->3"), dot(f"{people} 3->2->1"))
    assert diff.matches == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.parametrize(
    "edges",
    [
        [],
        [(n, (n + 1) % 30) for n in range(30)],
        [(n // 2, n) for n in range(1, 31)],
        [(n, n + 1) for n in range(64) if n % 8 < 7] + [(n, n + 8) for n in range(56)],
    ],
    ids=["empty", "ring", "tree", "grid"],
)
def test_a_symmetric_graph_equals_itself_in_any_order(edges):
    graph = dot("".join(f"{tail}->{head};" for tail, head in edges))
    diff = compare(graph, reordered(graph))
    assert (diff.nodes, diff.edges, diff.similarity) == (NOTHING, NOTHING, 1)


def test_a_hub_with_alike_leaves():
    lines = weighted([("hub", leaf) for leaf in range(500)], random.Random(1))
    diff = compare(dot("".join(lines)), reordered(dot("".join(lines[5:]))))
    assert (len(diff.nodes.removed), diff.nodes.added, diff.edges.modified) == (5, [], [])


@pytest.mark.parametrize(
    ("kind", "core"), [("graph", 150), ("digraph", 150), ("graph", 100)], ids=str
)
def test_a_graph_that_lost_a_fifth_of_its_edges(kind, core, monkeypatch):
    monkeypatch.setattr(relaxation, "MOST_NODES", core)
    before = list(networkx.powerlaw_cluster_graph(150, 5, 0.3, seed=1).edges)
    after, old_ids = alignment.shuffled(alignment.changed(before, 0.2, 0.02))
    line = "{} -- {};" if kind == "graph" else "{} -> {};"
    found = compared(*(dot("".join(line.format(*e) for e in x), kind) for x in (before, after)))
    assert sum(old == old_ids[new] for old, new in found.diff.matches) >= 145
    assert (found.plan.method, found.like_chance) == ("structure", False)


def test_anchors_do_not_depend_on_the_pieces():
    old, new = map(outline_of, case(300, 1)[:2])

    def found(pieces):
        shards = zip(anchors.cut(old, pieces), anchors.cut(new, pieces))
        return sorted(anchor for shard in shards for anchor in anchors.score(*shard))

    assert found(1) == found(7)
    assert len(found(1)) > 100


def all_pairs(original, perturbed, depth, threshold):
    def neighbourhoods(graph):
        edges = graph.edge_labels()
        reached = {tail: {tail} for tail, _ in edges}
        for _ in range(depth):
            reached = {n: ids | {b for a, b in edges if a in ids} for n, ids in reached.items()}
        return reached.items()

    new = neighbourhoods(perturbed)
    pairs = [(a, b, len(x & y) / len(x | y)) for a, x in neighbourhoods(original) for b, y in new]
    return sorted(pair for pair in pairs if pair[2] >= threshold)


@pytest.mark.parametrize("threshold", [0, 0.1, 0.3, 0.7, 0.95, 1])
@pytest.mark.parametrize(("depth", "pieces"), [(0, 2), (1, 1), (2, 70), (3, 3)])
def test_jaccard_equals_all_pairs(depth, pieces, threshold):
    original, perturbed, _ = case(60, 2)
    rows, columns = jaccard.cut(original, depth, pieces), jaccard.cut(perturbed, depth, pieces)
    scores = [
        s for row in rows for column in columns for s in jaccard.score(row, column, threshold)
    ]
    assert sorted(scores) == all_pairs(original, perturbed, depth, threshold)


def test_jaccard_prunes_nearly_all_pairs():
    (old,), (new,) = (jaccard.cut(graph, 3, 1) for graph in case(1000, 1)[:2])
    assert sum(len(others) for _, others in jaccard.candidates(old, new, 0.95)) < 2 * len(old)


def test_jaccard_gives_each_node_its_best_partner():
    scores = [(1, 2, 1.0), (1, 1, 1.0), (2, 1, 0.99), (2, 2, 0.96), (3, 4, 1.0)]
    assert jaccard.assign(scores) == ({1: 1, 2: 2, 3: 4}, {2, 3})


def test_metrics_count_each_original_node_once():
    original, perturbed = dot("1->2->3->4->5; 6"), dot("1->2->3->4; 1->6; 5")
    # Node 6 was removed and its id used again; the edge 2->3 was replaced.
    edges = Changes(added=[(1, 6), (2, 3), (8, 9)], removed=[(2, 3), (4, 5)], modified=[(2, 3)])
    truth = true_diff(original, perturbed, Golden("", Changes([6], [6], [6]), edges))
    assert truth.nodes == Changes([6], [6], [])
    assert truth.edges == Changes([(1, 6)], [(4, 5)], [(2, 3)])

    metrics = measure(diff_graphs(original, perturbed, {1: 1, 2: 2, 3: 4}), truth)
    expected = {"ATL": 2, "DTL": 1, "CTL": 2, "WTL": 1, "GTL": 3, "BTL": 3, "RTL": 6}
    expected |= {"ACC": 2 / 6, "VPR": 0.5, "BTLR": 1 / 6}
    expected |= {"precision": 2 / 3, "recall": 2 / 5, "F1": 0.5}
    assert {name: metrics[name] for name in expected} == expected
