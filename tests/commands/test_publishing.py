"""Which files are written, restored, removed and left alone."""

import shutil

import pytest
from supervised import first_run, store, words

PAIRS = """
from ast import literal_eval
from mr_cli import param
FORMAT = "text"
OUTPUT = param("output", "files")
def map(name, text): return literal_eval(text)
"""


def publish(project, pairs, *arguments):
    project.job(PAIRS)
    project.input("pairs", repr(pairs))
    return project.run(*arguments)


def test_results_and_groups(project):
    words(project, a="x y x")
    project.run()
    assert project.published() == {
        "result/job/x.json": b"2\n",
        "result/job/y.json": b"1\n",
        "reduce/job/x.jsonl": b"1\n1\n",
        "reduce/job/y.jsonl": b"1\n",
    }


def test_an_unchanged_result_is_not_rewritten(project):
    publish(project, {"x": 1, "y": 1})
    path = project.root / "fs/result/job/x.json"
    before = path.stat()
    publish(project, {"x": 1, "y": 2}, "--full")
    shutil.rmtree(store(project))
    project.run()
    assert (path.stat().st_ino, path.stat().st_ctime_ns) == (before.st_ino, before.st_ctime_ns)


def test_deleted_and_edited_results_are_restored(project):
    publish(project, {"x": 1, "y": 2, "z": 3})
    before = project.published()
    (project.root / "fs/result/job/x.json").unlink()
    project.write("fs/result/job/y.json", "9\n")
    project.write("fs/reduce/job/z.jsonl", "")
    assert project.run()["mapped"] == 0
    assert project.published() == before
    for folder in ("fs/result", "fs"):
        shutil.rmtree(project.root / folder)
        project.run()
        assert project.published() == before


@pytest.mark.parametrize("lost", [None, "fs/reduce/job/.store", "fs/result/.job.files"])
def test_only_our_files_are_removed(project, lost):
    publish(project, {("d", "x"): 1, ("e", "x"): 1, "y": 2})
    project.write("fs/result/job/d/notes.json", '"mine"')
    if lost:
        path = project.root / lost
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    publish(project, {"y": 2})
    assert project.results() == {"y": 2, "d/notes": "mine"}
    assert not (project.root / "fs/result/job/e").exists()


def test_a_users_file_is_not_overwritten(project):
    publish(project, {"x": 1})
    project.write("fs/result/job/y.json", '"mine"')
    project.input("pairs", repr({"x": 2, "y": 2}))
    assert "y.json is in a result's way" in project.fail()
    assert project.results() == {"x": 1, "y": "mine"}


def test_a_file_and_a_folder_change_places(project):
    for pairs in ({"x": b"raw"}, {("x", "y"): b"deep"}, {"x": b"raw"}):
        publish(project, pairs)
        assert project.published() == first_run(project)
    assert project.published()["result/job/x"] == b"raw"


def test_another_output_replaces_the_last(project):
    wanted = {name: [f"result/job.{name}"] for name in ("jsonl", "sqlite", "parquet", "csv")}
    publish(project, {"x": 1})
    for output, paths in (wanted | {"none": []}).items():
        assert project.run("--set", f"output={output}")["mapped"] == 0
        assert list(project.published()) == paths


def test_no_key_leaves_its_folder_or_meets_another(project):
    keys = ["..", "../x", "/etc", ("..", "x"), "", ".store", "a\nb", "é" * 300, "Key", "key", "鍵"]
    publish(project, dict(zip(keys, range(99))))
    results = project.results()
    assert sorted(results.values()) == list(range(len(keys))) and "鍵" in results
    assert len({name.lower() for name in results}) == len(keys)
    assert project.run()["changed"] == 0
    publish(project, {"x": 1})
    assert list(project.results()) == ["x"]


def test_two_keys_with_one_name_change_nothing(project):
    publish(project, {"x": 1})
    project.input("pairs", repr({"x": 2, 1: 0, "1": 0}))
    assert "both named 1.json" in project.fail()
    assert project.results() == {"x": 1}


def test_workers_write_many_files(project):
    pairs = {(n % 3, n): n for n in range(300)}
    for results in (pairs, {key: -n for key, n in pairs.items() if n}):
        publish(project, results, "-j2")
        assert project.results() == {f"{a}/{b}": n for (a, b), n in results.items()}
    assert project.published() == first_run(project)
    assert not list(project.root.glob("fs/*/.*.drafts"))


def test_returning_a_name_and_bytes_gets_the_hint_to_yield(project):
    project.input("a", "")
    project.job("def map(name, data): return name, 1\ndef reduce(key, values): return key, b'raw'")
    assert "`yield key, value`" in project.fail()
