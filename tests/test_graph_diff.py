import gzip
import random
import shutil
import sys
from html.parser import HTMLParser

import pytest
from graph_cases import alignment, benchmark
from harness import REPOSITORY

# isort: split
from graphs import extra

from mr_cli import MrunError

JOB = "graph_diff"


@pytest.fixture
def graphs(project):
    project.copy_examples()
    return project


def add_case(project, case, files):
    for name, data in files.items():
        project.input(f"graphs/{case}/{name}", data)


class Page(HTMLParser):
    def __init__(self, project, case):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed((project.root / "fs/result" / JOB / f"{case}.html").read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_the_sample(graphs):
    shutil.copytree(REPOSITORY / "fs_map/graphs", graphs.root / "fs_map/graphs")
    assert graphs.mrun(f"jobs/{JOB}.py", "-q").stderr == ""
    result = graphs.results(JOB)["sample"]
    assert result["metrics"]["VPR"] == 1
    assert all(result["edges"].values())
    page = Page(graphs, "sample")
    assert f"{len(result['matches'])} of the original's 40 nodes were matched" in page.text
    assert "rect" in page.tags
    assert not page.attributes & {"src", "href"}
    assert page.text.index("Zoom") < page.text.index("Added nodes") < page.text.index("Metrics")
    assert [report["reduced"] for report in graphs.reports(job=JOB).values()] == [0] * 4


def test_a_change_redoes_only_what_depends_on_it(graphs):
    def reduced():
        reports = graphs.reports(job=JOB)
        return [reports[f"graph_{step}"]["reduced"] for step in ("score", "assign", "diff")]

    for seed in range(3):
        add_case(graphs, seed, benchmark.generated(60, seed))
    assert reduced()[1:] == [3, 3]
    add_case(graphs, 1, benchmark.generated(60, 9))
    assert reduced()[1:] == [1, 1]
    before = graphs.results(JOB)["1"]

    graphs.input("graphs/1/golden.yaml", benchmark.generated(60, 1)["golden.yaml"])
    assert reduced() == [0, 0, 1]
    after = graphs.results(JOB)["1"]
    assert after["matches"] == before["matches"]
    assert "does not fit" in after["warning"]
    assert "warning" not in before

    (graphs.root / "fs_map/graphs/1/golden.yaml").unlink()
    assert reduced()[1:] == [1, 1]
    assert "metrics" not in graphs.results(JOB)["1"]
    updated = graphs.published()
    shutil.rmtree(graphs.root / "fs")
    graphs.run("-j", "1", job=JOB)
    assert graphs.published() == updated


@pytest.mark.parametrize("method", ["structure", "jaccard"])
def test_results_do_not_depend_on_pieces(graphs, method):
    add_case(graphs, "case", benchmark.generated(120))
    graphs.run("--set", f"method={method}", "--set", "pieces=1", job=JOB)
    whole = graphs.results(JOB)
    graphs.run("--set", f"method={method}", "--set", "pieces=3", job=JOB)
    assert graphs.results(JOB) == whole
    assert len(whole["case"]["matches"]) > 20


def test_strangers_get_a_warning_and_the_same_bytes_each_time(graphs):
    dice = random.Random(1)
    for name in ("before.txt", "after.txt"):
        edges = [dice.sample(range(60), 2) for _ in range(200)]
        graphs.input(f"graphs/case/{name}", alignment.edge_list(edges))
    graphs.run(job=JOB)
    assert "little better than chance" in graphs.results(JOB)["case"]["warning"]
    assert "little better than chance" in Page(graphs, "case").text
    assert [report["reduced"] for report in graphs.reports(job=JOB).values()] == [0] * 4
    first = graphs.published()
    shutil.rmtree(graphs.root / "fs")
    graphs.run("-j", "1", job=JOB)
    assert graphs.published() == first


def test_jaccard_classes_nodes_by_score(graphs):
    add_case(
        graphs, "c", {"original.dot": "digraph{1->2->3}", "perturbed.dot": "digraph{1->2->3 1->4}"}
    )
    graphs.run("--set", "method=jaccard", "--set", "threshold=0.7", job=JOB)
    result = graphs.results(JOB)["c"]
    assert result["scores"] == [[1, 1, 0.75], [2, 2, 1]]
    assert (result["nodes"]["same"], result["nodes"]["modified"]) == ([2], [1])


def test_netgamesim_files_as_they_come(graphs):
    files = benchmark.generated(30, format_="ngs")
    for folder in ("graphs", "graphs/folder"):
        graphs.input(f"{folder}/Net.ngs", files["original.ngs"])
        graphs.input(f"{folder}/Net.ngs.perturbed.gz", gzip.compress(files["perturbed.ngs"]))
        graphs.input(f"{folder}/Net.ngs.yaml", files["golden.yaml"])
        graphs.input(f"{folder}/README.md", "Notes")
    graphs.run(job=JOB)
    results = graphs.results(JOB)
    assert results == {"Net": results["folder"], "folder": results["Net"]}
    assert results["Net"]["metrics"]["nodes"]["modified"]["F1"] == 1


def test_users_text_stays_text(graphs):
    name, note = "<script>alert(1)</script>", "<img src=x>"
    shared = "a->b[w=1]; b->c[w=2];"
    files = {
        "original.dot": f'digraph {{ {shared} c->"{name}"; c->a }}',
        "perturbed.dot": f'digraph {{ {shared} c->a; b["{note}"="{note}"] }}',
    }
    add_case(graphs, "a&amp;b", files)
    graphs.run(job=JOB)
    (path,) = (graphs.root / "fs/result" / JOB).glob("*.html")
    page = Page(graphs, path.stem)
    assert not page.tags & {"script", "img"}
    assert all(text in page.text for text in (name, f"{note} was unset, is {note}", "a&amp;b"))


def test_errors_say_what_to_do(graphs):
    add_case(graphs, "case", {"original.dot": "digraph { a }"})
    add_case(graphs, "good", {"before.csv": "from,to\na,b", "after.gv": "digraph { a -> b -> c }"})
    (line,) = graphs.mrun(f"jobs/{JOB}.py", "-q", status=1).stderr.splitlines()
    assert "graphs/case has no perturbed graph" in line
    assert graphs.run("--set", "max_bad_cases=1", job=JOB)["skipped"] == 1
    assert graphs.results(JOB)["good"]["nodes"]["added"] == ["c"]
    assert "structure or jaccard" in graphs.fail("--set", "method=jacard", job=JOB, status=2)


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    with pytest.raises(MrunError, match=r"scipy is missing.*pip install"):
        extra.require()


@pytest.mark.long
def test_real_cases_with_shuffled_ids(data):
    cases = benchmark.read_cases(data / "graphs")
    exact = list(benchmark.score(cases, "structure", "ngs", shuffle=True).values())
    drawn = list(benchmark.score(cases, "structure", "dot", shuffle=True).values())
    assert (len(exact), len(drawn)) == (7, 6)
    assert benchmark.matched(exact) == 1
    assert benchmark.matched(drawn) >= 0.997
    for part, least in (("nodes", 0.95), ("edges", 0.98)):
        for change in ("added", "removed"):
            assert benchmark.f1(drawn, part, change) >= least
        for change in ("added", "removed", "modified"):
            assert benchmark.f1(exact, part, change) == 1
    assert benchmark.f1(drawn, "edges", "modified") >= 0.85
