import json
import pickle

import pytest
from graph_cases import benchmark, dot, result_for

# isort: split
from graphs.cases import case_of, choose, parse
from graphs.dot import read_dot
from graphs.golden import read_golden
from graphs.model import CaseError, Changes, Side, attributes_of, unpack
from graphs.ngs import read_ngs, weights_only

DOT = benchmark.generated(20)
NGS = benchmark.generated(20, format_="ngs")


def chosen(files):
    packed = choose("case", [parse(f"graphs/case/{name}", data) for name, data in files.items()])
    return unpack(packed["original"], Side).graph, unpack(packed["perturbed"], Side).graph


def edge_attributes(graph):
    return {edge: attributes_of(label) for edge, label in graph.edge_labels().items()}


def test_dot_with_subgraphs_defaults_ports_and_comments():
    graph = dot(
        """
        /* a -> z */ edge [weight=2]
        subgraph cluster { a -> {b "c d"} }  // b -> z
        b:port -> b [weight="3.0", label=<<i>x</i>>]
        7; "007"; "日本" [color=red, pos="1,2", label="\\N"]
        """
    )
    assert graph.ids == ["a", "b", "c d", 7, "007", "日本"]
    assert attributes_of(graph.node_labels()["日本"]) == {"color": "red"}
    assert edge_attributes(graph) == {
        ("a", "b"): {"weight": 2},
        ("a", "c d"): {"weight": 2},
        ("b", "b"): {"weight": 3, "label": "<i>x</i>", "tailport": "port"},
    }


def test_a_nodes_clusters_are_one_of_its_attributes():
    graph = dot(
        """
        label=Title
        subgraph cluster_0 { label=Front; a; { rank=same; subgraph cluster_in { b } } }
        subgraph back { cluster=true; c [cluster=own] }
        subgraph plain { d }
        """
    )
    assert [attributes_of(label).get("cluster") for label in graph.labels] == [
        "cluster_0 (Front)",
        "cluster_0 (Front) / cluster_in",
        "own / back",
        None,
    ]


def test_a_graphml_group_goes_by_its_label_where_ids_are_dealt_anew():
    text = """<graphml><key id="l" for="node" attr.name="label"/><graph><node id="n{0}">
        <data key="l">Front</data><graph><node id="n{0}::n0"><data key="l">web</data></node></graph>
        </node></graph></graphml>"""
    result = result_for("graphml", text.format(0), text.format(1))
    assert (result["node_changes"], result["similarity"]) == ("+0 -0 ~0", 1)


GML = 'graph [ directed 1 node [ id 1 label "a" ] node [ id 2 label "key" ] {} ]'
LINKS = '{{"directed": true, "nodes": [{{"id": "a"}}, {{"id": "b"}}], "links": [{}]}}'
LINK = '{"source": "a", "target": "b", "key": "k", "w": %s}'
KEYED = """<graphml><key id="k" for="edge" attr.name="key"/><graph><node id="a"/><node id="b"/>
    <edge source="a" target="b"><data key="k">%s</data></edge>
    <edge source="a" target="b"><data key="k">1</data></edge></graph></graphml>"""


@pytest.mark.parametrize(
    ("suffix", "text", "changed"),
    [
        ("gml", GML.format("edge [ source 1 target 2 key %s ]"), {"key": ("1", "9")}),
        ("json", LINKS.format(f"{LINK}, {LINK % 2}"), {"w": ("['1', '2']", "['2', '9']")}),
        ("graphml", KEYED, {"key": ("1", "['1', '9']")}),
        ("dot", "digraph { a -> b [key=%s] }", {"key": ("1", "9")}),
    ],
    ids=lambda value: value if value in ("gml", "json", "graphml", "dot") else "",
)
def test_an_edges_key_is_an_attribute(suffix, text, changed):
    ((*_, found),) = result_for(suffix, text % 1, text % 9)["modifications"]["edges"]
    assert found == changed


def test_keys_that_only_count_parallel_edges_are_no_attribute():
    one, other = (dot(f"a->b [key=0, w={x}]; a->b [key=1, w={y}]") for x, y in ("12", "21"))
    assert one.edge_labels() == other.edge_labels()


@pytest.mark.parametrize(
    ("scope", "nodes", "edges"),
    [('for="all"', 1, 1), ("", 1, 1), ('for="node"', 1, 0), ('for="edge"', 0, 1)],
)
def test_graphml_defaults(scope, nodes, edges):
    text = f"""<graphml><key id="c" {scope} attr.name="color"><default>%s</default></key><graph>
        <node id="a"/><node id="b"><data key="c">blue</data></node><edge source="a" target="b"/>
        </graph></graphml>"""
    found = result_for("graphml", text % "red", text % "green")["modifications"]
    assert found["nodes"] == [("a", {"color": ("red", "green")})] * nodes
    assert found["edges"] == [("a", "b", {"color": ("red", "green")})] * edges


def test_a_gml_label_that_repeats_in_one_file_changes_no_other_node():
    result = result_for("gml", GML.format(""), GML.format('node [ id 3 label "a" ]'))
    assert result["nodes"] == {"added": [3], "removed": [], "modified": []}


def test_dot_ids_that_graphviz_treats_specially():
    assert dot('"%1" -> ""; "%a" -> "%1"').edge_labels().keys() == {("%1", ""), ("%a", "%1")}


@pytest.mark.parametrize("comment", ["/* digraph {\nb\n} */", "// }", "\n# }\n"])
def test_a_brace_in_a_closing_comment_is_harmless(comment):
    assert read_dot("x", f"digraph {{ a }} {comment}".encode()).ids == ["a"]


def test_parallel_edges_are_one_edge_whatever_their_order():
    one, other = dot("a--b [w=1]; b--a [w=2]", "graph"), dot("b--a [w=2]; b--a [w=1]", "graph")
    assert edge_attributes(one) == {("a", "b"): {"parallel edges": [{"w": "1"}, {"w": "2"}]}}
    assert one.edge_labels() == other.edge_labels()


@pytest.mark.parametrize(
    "data",
    [
        "digraph { é }".encode("utf-8-sig"),
        "digraph { é }".encode("utf-16"),
        "digraph { charset=latin1; é }".encode("latin-1"),
    ],
)
def test_dot_encodings(data):
    assert read_dot("x", data).ids == ["é"]


def test_ngs_ends_and_attributes_come_from_the_right_fields():
    stem = dict.fromkeys(["children", "props", "currentDepth", "maxDepth", "maxProperties"], 1)
    node = stem | {"propValueRange": 2, "maxBranchingFactor": 3, "storedValue": 0.5}
    stale = node | {"id": 8, "storedValue": 0.9}
    edge = {"actionType": 1, "fromId": 9, "toId": 8, "resultingValue": None, "cost": 0.25}
    nodes, edges = [node | {"id": 8}, node | {"id": 9}], [{"fromNode": stale, "toNode": {"id": 9}}]
    graph = read_ngs("x", f"{json.dumps(nodes)}\r\n{json.dumps([edges[0] | edge])}".encode())
    assert edge_attributes(graph) == {(8, 9): edge}
    assert attributes_of(graph.labels[0]) == node | {"valuableData": False}
    assert attributes_of(graph.stems[0]) == stem | {"valuableData": False}


@pytest.mark.parametrize("case", ["n061", "n081-json", "n201-idreuse"])
def test_real_ngs_agrees_with_its_dot(data, case):
    folder = data / "graphs" / case
    ngs = weights_only(read_ngs("x", (folder / "perturbed.ngs").read_bytes()))
    drawn = weights_only(read_dot("x", (folder / "perturbed.dot").read_bytes()))
    assert set(ngs.ids) == set(drawn.ids)
    assert ngs.edge_labels() == drawn.edge_labels()


def test_golden_set_keeps_repeated_keys():
    text = (
        "Nodes:\n\tModified: [4, 9]\n\tRemoved: []\n\tAdded:\n\t\t6: 31\n\t\t6: 32\n"
        "Edges:\n\tModified:\n\tAdded:\n\t\t6: 31\n\t\t6: 32\n\tRemoved:\n"
    )
    for variant in (text, "\ufeff" + text.replace("\t", "  ").replace("\n", " # note\r\n")):
        golden = read_golden("x", variant.encode())
        assert golden.nodes == Changes(added=[31, 32], removed=[], modified=[4, 9])
        assert golden.edges == Changes(added=[(6, 31), (6, 32)], removed=[], modified=[])


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("perturbed.dot", b"", "no graph"),
        ("perturbed.dot", b"digraph {\na\nb -> ;\n}", "not valid DOT.* line 3 "),
        ("perturbed.dot", DOT["perturbed.dot"][:-30], "not valid DOT"),
        ("perturbed.dot", b"digraph { a } digraph { b }", "more than one graph"),
        ("perturbed.dot", b"digraph { a } digraph { b } /* end */", "more than one graph"),
        ("perturbed.dot", b"digraph { a } // one\ndigraph { b } // }", "more than one graph"),
        ("perturbed.dot", b"digraph { a -> b } b -> c }", "too early"),
        ("perturbed.dot", b"digraph { \xff }", "utf-8"),
        ("perturbed.dot", b"graph { a -- b }", "directed"),
        ("perturbed.ngs", b"", "neither"),
        ("perturbed.ngs", pickle.dumps([]), "neither"),
        ("perturbed.ngs", NGS["perturbed.ngs"].splitlines()[0], "edges is missing"),
        ("perturbed.ngs", NGS["perturbed.ngs"][:-30], "truncated"),
        ("perturbed.ngs", b'[{"id": 1}]\n[]', "children"),
        ("perturbed.ngs", b"[]\n" + NGS["perturbed.ngs"].splitlines()[1], "not among the nodes"),
        ("perturbed.ngs", b"\xac\xed\x00\x05sr\x00", "Java"),
        ("golden.yaml", b"", "needs both"),
        ("golden.yaml", b"Nodes:\n\tRemoved: [1\nEdges:", "line 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_named(name, data, words):
    with pytest.raises(CaseError, match=f"graphs/case/{name}.*{words}"):
        chosen((NGS if name.endswith(".ngs") else DOT) | {name: data})


GRAPHML = """<graphml><key id="w" for="edge" attr.name="weight" attr.type="int"><default>2</default>
    </key><graph edgedefault="directed"><node id="é"/>{}<edge source="é" target="b c"/>
    <edge source="b c" target="7"><data key="w">3</data></edge></graph></graphml>"""
NODES = '<node id="b c"/><node id="7"/>'
FORMATS = [
    ("graphml", GRAPHML.format(NODES)),
    (
        "gml",
        """graph [ directed 1 node [ id 0 label "é" ] node [ id 1 label "b c" ]
        node [ id 2 label "7" ] edge [ source 0 target 1 weight 2 ]
        edge [ source 1 target 2 weight 3.0 ] ]""",
    ),
    (
        "json",
        """{"nodes": [{"id": "é"}, {"id": "b c"}, {"id": 7}], "links": [
        {"source": "é", "target": "b c", "weight": 2}, {"source": "b c", "target": "7", "weight": 3}
        ]}""",
    ),
    ("csv", "\ufeffsep=;\r\nWeight;Source;Target\r\n2,0;é;b c\r\n;;\r\n3;b c;7\r\n"),
    ("tsv", "é\tb c\t2\nb c\t7\t3\né\tb c\t2\n"),
    ("csv", "id,source_id,target_id,weight\n1,é,b c,2\n2,b c,7,3\n"),
    ("csv", "é,b c,{'weight': 2}\nb c,7,{'weight': 3}\n"),
    ("txt", '# A note\né  "b c" 2\n"b c" 7 3.0 # Another\n'),
]


def test_nested_graphml_keeps_every_node_and_edge():
    nested = GRAPHML.format('<node id="b c"><graph><node id="7"/></graph></node>')
    result = result_for("graphml", GRAPHML.format(NODES), nested)
    assert (result["node_changes"], result["edge_changes"]) == ("+0 -0 ~1", "+0 -0 ~0")
    assert result["modifications"]["nodes"] == [(7, {"cluster": (None, "b c")})]


@pytest.mark.parametrize(("suffix", "text"), FORMATS, ids=[suffix for suffix, _ in FORMATS])
def test_every_format_gives_the_same_graph(suffix, text):
    drawn = 'digraph { é -> "b c" [weight=2]; "b c" -> 7 [weight=3] }'
    before, after = chosen({"before.dot": drawn.encode(), f"after.{suffix}": text.encode()})
    assert after.node_labels() == before.node_labels()
    assert after.edge_labels() == before.edge_labels()


@pytest.mark.parametrize(
    ("suffix", "text", "words"),
    [
        ("graphml", GRAPHML[:-20], "not valid GraphML"),
        ("graphml", GRAPHML.format('<node id="7"/>'), "b c, which is not among the nodes"),
        ("graphml", GRAPHML.format(NODES + NODES), "two nodes have the id"),
        ("graphml", "<graphml><graph/><graph/></graphml>", "more than one graph"),
        ("gml", "graph [ node [ id 0 ]", "not valid GML"),
        ("gml", "graph [ ? edge [ key 1 ] ]", r"edge \[ key 1"),
        ("gml", "graph [ ]\ngraph [ ]", "more than one graph"),
        ("json", "[]", "expected an object"),
        ("json", '{"nodes": [], "edges": [{"source": 1}]}', "target"),
        ("txt", "", "no edge"),
        ("txt", "a b\nc\n", "line 2.*two nodes"),
        ("txt", "New York Boston\n", "Quote names"),
        ("csv", "package,needs\napp,flask\n", "heading or an edge"),
        ("tsv", "manager\temployee\nann\tbob\n", "heading or an edge"),
        ("csv", ",caller,callee\n0,4,5\n1,5,6\n", "where the nodes are"),
        ("tsv", "a\tpp\tb\nb\tpp\tc\n", "not two nodes and a weight"),
        ("tsv", "#data\t#ml\nbob\t#ml\n", "comment or an edge"),
        ("txt", "(0, 0) (1, 0) {}\n", "not a valid edge list"),
    ],
)
def test_a_broken_file_of_another_format_is_named(suffix, text, words):
    with pytest.raises(CaseError, match=f"graphs/case/after.{suffix}: .*{words}"):
        chosen({"before.dot": b"digraph { a }", f"after.{suffix}": text.encode()})


@pytest.mark.parametrize(
    ("before", "after", "directed", "edges"),
    [
        ("a b,b c", "b a,c b", True, 2),
        ("1 2,2 1,2 3", "2 1,3 2", False, 2),
        ("a b,b c,c d,d e,e f", "b a,c b,d c,e d,f e", False, 5),
        ("a b,b a,b c,c b,c d,d c", "a b,b c,c d", False, 3),
        ("a b,b a,b c,c b,c d,d c", "a b,b a,b c,c b,c d", True, 6),
        ("a b {},b c {'weight': 2}", "a b {}", True, 2),
    ],
)
def test_the_direction_of_edge_lists(before, after, directed, edges):
    files = {"before.el": before, "after.el": after}
    graph, _ = chosen({name: text.replace(",", "\n").encode() for name, text in files.items()})
    assert (graph.directed, len(graph.edges)) == (directed, edges)


@pytest.mark.parametrize(
    ("suffix", "text", "directed", "edges"),
    [
        ("csv", "a,b,\nb,c,2\n", True, {("a", "b"): {}, ("b", "c"): {"weight": 2}}),
        ("csv", "from,to\n#dev-ops,a\n# A note, here\n", True, {("#dev-ops", "a"): {}}),
        ("txt", "# Directed graph: x\n2 1\n", True, {(2, 1): {}}),
        (
            "csv",
            "Source,Target,Type\na,b,Undirected\n",
            False,
            {("a", "b"): {"type": "Undirected"}},
        ),
        (
            "json",
            '{"nodes": [{"id": "a"}], "links": [{"source": "a", "target": "a", "key": "read"}]}',
            True,
            {("a", "a"): {"key": "read"}},
        ),
    ],
)
def test_no_edge_and_nothing_stated_is_lost(suffix, text, directed, edges):
    graph, _ = chosen({f"{side}.{suffix}": text.encode() for side in ("before", "after")})
    assert (graph.directed, edge_attributes(graph)) == (directed, edges)


def test_a_missing_or_doubled_graph_is_named():
    with pytest.raises(CaseError, match=r"graphs/case has no perturbed graph.*changed\.dot"):
        chosen({"original.dot": DOT["original.dot"], "changed.dot": DOT["perturbed.dot"]})
    with pytest.raises(CaseError, match=r"original\.ngs and graphs/case/run\.ngs are both"):
        chosen(NGS | {"run.ngs": NGS["original.ngs"]})


def test_ngs_is_preferred_if_both_graphs_have_it():
    assert chosen(DOT | NGS | {"original.dot": b"unused"})[0].file.endswith(".ngs")
    assert chosen(DOT | {"original.ngs": NGS["original.ngs"]})[0].file.endswith(".dot")


def test_a_mixed_pair_is_compared_by_weights():
    mixed = chosen({"original.ngs": NGS["original.ngs"], "perturbed.dot": DOT["original.dot"]})
    assert mixed[0].edge_labels() == mixed[1].edge_labels()
    assert mixed[0].node_labels() == mixed[1].node_labels()


@pytest.mark.parametrize(
    ("ending", "role"),
    [
        ("", "original"),
        (".dot", "original"),
        (".perturbed", "perturbed"),
        (".perturbed.dot", "perturbed"),
        (".perturbed.dot.gz", "perturbed"),
        (".yaml", "golden"),
        (".dot.png", ""),
    ],
)
def test_netgamesim_names(ending, role):
    assert parse(f"graphs/case/Net_1.ngs{ending}", b"").role == role
    assert case_of(f"graphs/case/Net_1.ngs{ending}") == "case"
    assert case_of(f"graphs/Net_1.ngs{ending}") == "Net_1"


@pytest.mark.parametrize("name", ["before.dot", "perturbed.ngs.gz", "golden.yaml", "notes.md"])
def test_other_files_directly_in_graphs_are_one_case(name):
    assert case_of(f"graphs/{name}") == "graphs"
