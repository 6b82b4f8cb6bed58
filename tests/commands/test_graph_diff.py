import gzip
import random
import shutil

import pytest
from graph_cases import alignment, benchmark
from graph_pages import Page
from harness import REPOSITORY
from terminal import screen

JOB = "graph_diff"


@pytest.fixture
def graphs(project):
    project.copy_examples()
    project.env["MRUN_WORKERS"] = "1"  # Each worker pays for loading the jobs.
    return project


def add_case(project, case, files):
    for name, data in files.items():
        project.input(f"graphs/{case}/{name}", data)


def page_of(project, case):
    return Page((project.root / "fs/result" / JOB / f"{case}.html").read_text())


def test_a_folder_of_cases(graphs):
    """A run is costly, so one holds them all."""
    shutil.copytree(REPOSITORY / "fs_map/graphs", graphs.root / "fs_map/graphs")
    files = benchmark.generated(30, format_="ngs")
    for folder in ("graphs", "graphs/folder"):
        graphs.input(f"{folder}/Net.ngs", files["original.ngs"])
        graphs.input(f"{folder}/Net.ngs.perturbed.gz", gzip.compress(files["perturbed.ngs"]))
        graphs.input(f"{folder}/Net.ngs.yaml", files["golden.yaml"])
        graphs.input(f"{folder}/README.md", "Notes")
    name, note = "<script>alert(1)</script>", "<img src=x>"
    after = f'digraph {{ a->b->c; b["{note}"="{note}"] }}'
    add_case(graphs, "a&amp;b", {"before.csv": f"from,to\na,b\nb,c\nc,{name}", "after.gv": after})
    dice = random.Random(1)
    for side in ("before", "after"):
        edges = [dice.sample(range(40), 2) for _ in range(120)]
        graphs.input(f"graphs/strangers/{side}.txt", alignment.edge_list(edges))
    add_case(graphs, "bad", {"original.dot": "digraph { a }"})

    failure = graphs.fail(job=JOB)
    assert "graphs/bad has no perturbed graph" in failure and "Traceback" not in failure
    skipping = "--set", "max_bad_cases=1"
    assert graphs.run(*skipping, job=JOB)["skipped"] == 1
    assert [report["reduced"] for report in graphs.reports(*skipping, job=JOB).values()] == [0] * 4
    results = graphs.results(JOB)

    assert results["sample"]["metrics"]["VPR"] == 1
    assert all(results["sample"]["edges"].values()) and "warning" not in results["sample"]
    page = page_of(graphs, "sample")
    assert "38 of the original's 40 nodes were matched" in page.text
    assert "rect" in page.tags and "src" not in page.attributes
    assert all(link.startswith("#") for link in page.links)
    assert page.text.index("Group 1") < page.text.index("Added nodes") < page.text.rindex("Metrics")

    assert results["Net"] == results["folder"]
    assert results["Net"]["metrics"]["nodes"]["modified"]["F1"] == 1

    (path,) = (graphs.root / "fs/result" / JOB).glob("a*.html")
    page = page_of(graphs, path.stem)
    assert (results[path.stem]["method"], results[path.stem]["nodes"]["removed"]) == (
        "names",
        [name],
    )
    assert not page.tags & {"script", "img"}
    assert all(text in page.text for text in (name, f"{note} was unset, is {note}", "a&amp;b"))

    assert "little better than chance" in results["strangers"]["warning"]
    assert "little better than chance" in page_of(graphs, "strangers").text

    published = graphs.published()
    shutil.rmtree(graphs.root / "fs")
    graphs.run(*skipping, "--set", "pieces=1", job=JOB)
    assert graphs.published() == published


def test_a_change_redoes_only_what_depends_on_it(graphs):
    def reduced():
        reports = graphs.reports(job=JOB)
        return [reports[f"graph_{step}"]["reduced"] for step in ("assign", "diff")]

    for seed in range(3):
        add_case(graphs, seed, benchmark.generated(20, seed))
    assert reduced() == [3, 3]
    before = graphs.results(JOB)["1"]
    add_case(graphs, 0, benchmark.generated(20, 9))
    graphs.input("graphs/1/golden.yaml", benchmark.generated(20, 9)["golden.yaml"])
    assert reduced() == [1, 2]
    after = graphs.results(JOB)["1"]
    assert after["matches"] == before["matches"]
    assert "does not fit" in after["warning"] and "warning" not in before


def test_jaccard_classes_nodes_by_score(graphs):
    add_case(
        graphs, "c", {"original.dot": "digraph{1->2->3}", "perturbed.dot": "digraph{1->2->3 1->4}"}
    )
    assert "structure or jaccard" in graphs.fail("--set", "method=jacard", job=JOB, status=2)
    graphs.run("--set", "method=jaccard", "--set", "threshold=0.7", job=JOB)
    result = graphs.results(JOB)["c"]
    assert result["scores"] == [[1, 1, 0.75], [2, 2, 1]]
    assert (result["nodes"]["same"], result["nodes"]["modified"]) == ([2], [1])


def test_a_loose_pair_is_a_case_and_each_case_is_one_row(graphs):
    graphs.input("graphs/old.dot", "digraph { a -> b }")
    assert "Not compared: 'graphs/old.dot'" in graphs.mrun(JOB).stderr
    graphs.input("graphs/before.dot", "digraph { a -> b }")
    assert "graphs/ has no perturbed graph" in graphs.fail(job=JOB)
    graphs.input("graphs/after.dot", "digraph { a -> b -> c }")
    graphs.run(job=JOB)
    _, _, row, *notes = screen(graphs, f"mrun show {JOB}").splitlines()
    assert " ".join(row.split()).startswith("graphs +1 -0 ~0 +1 -0 ~0 0.75 1.0 names")
    assert notes[-1] == 'Left out, as bytes: "graphs.html".'
    assert not any(note.startswith("graphs") for note in notes)


def test_modules_are_loaded_only_for_work_and_an_edit_to_one_is_seen(graphs):
    add_case(graphs, "c", {"before.dot": "digraph{a->b}", "after.dot": "digraph{a->c}"})
    model, report = (graphs.root / "jobs/graphs" / name for name in ("model.py", "report.py"))
    model.write_text(model.read_text() + "\nprint('model loaded')\n")
    assert "model loaded" in graphs.mrun(JOB).stderr
    assert "model loaded" not in graphs.mrun(JOB).stderr
    report.write_text(report.read_text().replace(">Lists<", ">Index<"))
    assert [report["reduced"] for report in graphs.reports(job=JOB).values()] == [0, 0, 0, 1]
    assert "Index" in page_of(graphs, "c").text


def test_a_missing_library_is_named(graphs):
    add_case(graphs, "c", {"before.gml": "graph [ ]", "after.gml": "graph [ ]"})
    (graphs.root / "jobs/networkx.py").write_text("raise ModuleNotFoundError(name='networkx')")
    failure = graphs.fail(job=JOB)
    assert "networkx is missing" in failure and "pip install" in failure
