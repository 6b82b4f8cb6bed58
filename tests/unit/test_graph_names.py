"""Which method a pair gets, and what matching by names reports."""

import random

import pytest
from graph_cases import compared, dot, reordered, result_for

# isort: split
from graphs.diff import ranking
from graphs.dot import read_dot
from graphs.model import SIDES, Changes, Sweep
from graphs.planning import plan_for

NOTHING = Changes([], [], [])


def network(rename=str, size=40, without=None, attributes=lambda dice: ""):
    dice = random.Random(1)
    edges = [dice.sample(range(size), 2) for _ in range(4 * size)]
    lines = [f'"{rename(a)}" -> "{rename(b)}" [{attributes(dice)}];' for a, b in edges]
    return dot("".join(line for line, ends in zip(lines, edges) if without not in ends))


@pytest.mark.parametrize(
    ("case", "nodes", "edges", "renames", "swept"),
    [
        ("unix", (6, 0, 0), (6, 0, 0), [], ["color", "style"]),
        ("pipdeptree", (2, 1, 7), (3, 1, 16), [("chardet", "charset-normalizer")], []),
        ("tiny", (1, 1, 0), (1, 1, 0), [("requests", "httpx")], []),
        ("swap", (0, 0, 0), (2, 2, 0), [], []),
    ],
)
def test_real_pairs(data, case, nodes, edges, renames, swept):
    paths = (data / "named-graphs" / case / f"{side}.dot" for side in SIDES)
    found = compared(*(read_dot("x", path.read_bytes()) for path in paths))
    for part, counts in ((found.diff.nodes, nodes), (found.diff.edges, edges)):
        assert (len(part.added), len(part.removed), len(part.modified)) == counts
    assert [rename[:2] for rename in found.renames] == renames
    assert [sweep.attribute for sweep in found.diff.sweeps] == swept
    assert (found.plan.method, found.like_chance) == ("names", False)


def test_labels_are_names_where_ids_are_numbered_and_edges_settle_repeats():
    def graph(labels, edges):
        return dot("".join(f"n{n} [label={label}];" for n, label in enumerate(labels)) + edges)

    old = graph(["main", "init", "init", "read", "save"], "n0->n1; n3->n2; n0->n4")
    new = graph(["read", "init", "init", "main", "saves"], "n0->n1; n3->n2; n3->n4")
    found = compared(old, new)
    assert found.diff.matches[:4] == [("n0", "n3"), ("n1", "n2"), ("n2", "n1"), ("n3", "n0")]
    assert (found.diff.nodes, found.diff.edges) == (Changes([], [], ["n4"]), NOTHING)


def test_a_number_alone_does_not_make_partners():
    core = "1 [label=main]; 2 [label=read]; 3 [label=parse]; 1->2->3;"
    found = compared(dot(f"{core} 4 [label=save]; 1->4"), dot(f"{core} 4 [label=lex]; 3->4"))
    assert found.diff.nodes == Changes([4], [4], [])


@pytest.mark.parametrize("label", ["{}\\n{:.2f}%", "libc\\n{}\\n{:.2f}%", "{} ({:.2f} ms)"])
def test_labels_hold_a_name_and_a_timing(label):
    def profile(shift, slower):
        names = [
            "main",
            "load",
            "parse",
            "lex",
            "scan",
            "eval",
            "call",
            "emit",
            "write",
            "flush",
            "close",
            "exit",
        ]
        nodes = [
            f'{n + shift} [label="{label.format(x, n * slower)}"];' for n, x in enumerate(names)
        ]
        return dot("".join(nodes + [f"{(n - 1) // 2 + shift}->{n + shift};" for n in range(1, 12)]))

    diff = compared(profile(0, 1), profile(100, 1.37)).diff
    assert diff.matches == [(n, n + 100) for n in range(12)]
    assert (diff.nodes, diff.edges) == (Changes([], [], list(range(1, 12))), NOTHING)


def test_a_node_with_its_label_and_place_is_found_under_a_new_id():
    text = 'digraph { app -> db; app -> "%s.Log" -> disk; "%s.Log" [label=Log] }'
    result = result_for("dot", text % ("util", "util"), text % ("core", "core"))
    assert result["modifications"]["nodes"] == [("util.Log", {"id": ("util.Log", "core.Log")})]
    assert (result["node_changes"], result["edge_changes"]) == ("+0 -0 ~1", "+0 -0 ~0")


def test_changes_that_differ_are_each_listed():
    text = "source,target,weight\nweb,api,{}\napi,db,{}\napi,cache,{}\n"
    result = result_for("csv", text.format(10, 20, 5), text.format(11, 90000, 6))
    assert (result["edge_changes"], result["attributes"]) == ("+0 -0 ~3", [])
    assert ("api", "db", {"weight": (20, 90000)}) in result["modifications"]["edges"]
    assert result["similarity"] == 0.571


def test_one_change_in_a_large_graph_is_not_rounded_away():
    edges = "".join(f"a{n} a{n + 1}\n" for n in range(3000))
    assert result_for("txt", edges, f"{edges}a1 a9\n")["similarity"] == 0.999


def test_labels_that_mostly_change_on_steady_ids_are_no_names():
    edges = "1->2->3->4->5; 1->3; 1 [label=app]; 2 [label=db];"
    old, new = (dot(f"{edges} 3 [label=a{v}]; 4 [label=b{v}]; 5 [label=c{v}]") for v in "12")
    assert compared(old, new).diff.nodes == Changes([], [], [3, 4, 5])


def test_a_rename_needs_more_than_a_removal_and_an_addition():
    assert compared(dot("a->b->c; a->old"), dot("a->b->c; new->c")).renames == []


@pytest.mark.parametrize("pattern", ["{}", "n{}", "Node0x{:x}"])
def test_numbers_are_trusted_only_where_the_edges_bear_them_out(pattern):
    old = network(pattern.format)
    assert compared(old, network(pattern.format, without=3)).plan.method == "ids"
    # The ids above a removed node close the gap, so most are still right.
    for rename in (lambda n: n - (n > 33), lambda n: n * 7 % 40):
        found = compared(old, network(lambda n, to=rename: pattern.format(to(n)), without=33))
        assert found.plan.method == "structure"
        assert (len(found.diff.nodes.removed), found.diff.edges.added) == (1, [])


def test_numbers_stand_though_one_node_is_rewired():
    core = "1->2->3->4->1; 1->3; 2->5->6->2;"
    found = compared(dot(f"{core} 7->4; 7->5"), dot(f"{core} 7->1; 7->6"))
    assert (found.plan.method, found.diff.nodes) == ("ids", NOTHING)


def test_hosts_that_swap_switches_have_moved():
    def racks(a, b):
        others = "".join(f"sw{n % 2}->host{n};" for n in range(4, 20))
        return dot(f"sw0->sw1; sw0->host{a}; sw1->host{b}; {others}")

    edges = compared(racks(2, 3), racks(3, 2)).diff.edges
    assert edges.removed == [("sw0", "host2"), ("sw1", "host3")]


def test_when_names_are_not_used():
    named, drawn = dot("a->b"), read_dot("x", b'digraph "Net Graph with 2 nodes" { 0->1 }')
    assert plan_for(named, named, "auto", has_golden=True).method == "structure"
    assert plan_for(named, named, "names", has_golden=True).method == "names"
    assert plan_for(drawn, drawn, "auto", has_golden=False).method == "structure"
    assert "no names in common" in plan_for(named, dot("x->y"), "auto", has_golden=False).reason


def test_an_attribute_that_changes_everywhere_is_reported_once():
    chain = "->".join("abcdefghijkl")
    diff = compared(dot(chain), dot(f"node [color=blue]; {chain}; c [color=red]; d [x=1]")).diff
    assert diff.sweeps == [Sweep("nodes", "color", 11, 12, None, "blue")]
    assert diff.nodes.modified == ["c", "d"]
    assert diff.similarity == 11 / 23  # Only the edges are unchanged.


@pytest.mark.parametrize("values", [range(9), range(100, 10_000)], ids=["alike", "disjoint"])
def test_weights_that_are_all_drawn_anew_do_not_mislead(values):
    old = network(attributes=lambda dice: f"weight={dice.randrange(9)}")
    new = reordered(network(attributes=lambda dice: f"weight={dice.choice(values)}; color=red"))
    diff = compared(old, new, "structure").diff
    assert diff.matches == [(node, node) for node in range(40)]
    assert "color" in [sweep.attribute for sweep in diff.sweeps]


def test_scores_rank_what_changed_first():
    ranked = ranking(compared(dot("a->b->c->d; a->e"), dot("a->b->c; c->d [w=1]")))
    assert ranked["nodes"] == [("d", "d", 0.75), ("a", "a", 0.8), ("c", "c", 0.8333), ("b", "b", 1)]
    assert ranked["edges"] == [("c", "d", 0.3958), ("a", "b", 0.9), ("b", "c", 0.9167)]
