"""An input that changes during a run is never recorded as done with the wrong bytes."""

import os

import pytest
from harness import eventually
from supervised import finish, first_run, job, logged, release, start_held, words


def rewritten(path):
    """With its old size and time."""
    status = path.stat()
    path.write_text("new")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def replaced(path):
    path.with_name(".draft").write_text("new and longer")
    path.with_name(".draft").rename(path)


@pytest.mark.parametrize("change", [rewritten, replaced, os.unlink])
@pytest.mark.parametrize("name", ["a", "b"], ids=["already read", "not yet read"])
def test_the_next_run_has_the_latest_bytes(project, change, name):
    words(project, a="one", b="two")
    run = start_held(project, "a", "-j1")
    change(project.root / "fs_map" / name)
    release(project, "a")
    finish(run)
    project.run()
    assert project.published() == first_run(project)


def test_an_edit_that_is_undone_after_the_run(project):
    words(project, a="one", b="two")
    run = start_held(project, "a", "-j1")
    rewritten(project.root / "fs_map/b")
    release(project, "a")
    finish(run)
    project.input("b", "two")
    project.run()
    assert project.results() == {"one": 1, "two": 1}


def test_a_link_that_is_turned_and_later_turned_back(project):
    words(project, a="one")
    old, new = project.write("v1/b", "old").parent, project.write("v2/b", "new").parent
    link = project.root / "fs_map/current"
    link.symlink_to(old)
    project.run()
    run = start_held(project, "a", "-j1", "--full")
    link.unlink()
    link.symlink_to(new)
    release(project, "a")
    finish(run)
    link.unlink()
    link.symlink_to(old)
    project.run()
    assert project.results() == {"one": 1, "old": 1}


def test_a_folder_that_is_swapped_and_later_swapped_back(project):
    words(project, a="one")
    current = project.input("current/b", "old").parent
    other, aside = project.write("other/b", "new").parent, project.root / "aside"
    project.run()
    run = start_held(project, "a", "-j1", "--full")
    current.rename(aside)
    other.rename(current)
    release(project, "a")
    finish(run)
    current.rename(other)
    aside.rename(current)
    project.run()
    assert project.results() == {"one": 1, "old": 1}


@pytest.mark.parametrize("setting", ["", "CONCURRENCY = 2"])
def test_a_path_input_that_changes_under_map(project, setting):
    source = f"""
        FORMAT = "path"
        {setting}
        def map(name, path):
            first = path.read_text()
            gate(name)
            time.sleep(0.15)  # Earlier work is kept only if it was slow.
            yield name, [first, path.read_text()]
        """
    job(project, source)
    path = project.input("a", "old")
    run = start_held(project, "a")
    rewritten(path)
    release(project, "a")
    finish(run)
    assert project.results() == {"a": ["new", "new"]}
    # What `map` made of two versions must not have been kept as the old one's work.
    path.write_text("old")
    project.run()
    assert project.results() == {"a": ["old", "old"]}


def test_a_large_file_that_is_rewritten_between_its_pieces(project):
    source = """
        FORMAT = "lines"
        def map(name, line):
            gate(name)
            yield line[0], 1
        def combine(key, values): return sum(values)
        """
    job(project, source)
    project.input("log", ("o" * 9999 + "\n") * 500)
    run = start_held(project, "log", "-j1")
    project.input("log", ("n" * 9999 + "\n") * 400)
    release(project, "log")
    finish(run)
    assert project.results() == {"n": 400}


RATED = """
    FORMAT, OUTPUT = "text", "jsonl"
    def map(name, text):
        gate(name)
        time.sleep(0.11)  # So that each input is handed in by itself, and is worth keeping.
        return name, open("rate.txt").read()
"""


@pytest.mark.parametrize("then", ["finish", "kill", "revert"])
def test_a_side_file_that_is_edited_during_a_run_and_reverted(project, then):
    job(project, RATED)
    for name in "abcd":
        project.input(name, "")
    project.write("rate.txt", "old"), project.write("hold-d", "")
    run = start_held(project, "b", "-j1")
    project.write("rate.txt", "new")
    release(project, "b")
    eventually(lambda: "held d" in logged(project))
    if then == "kill":
        run.kill()
        run.wait()
    elif then == "revert":
        project.write("rate.txt", "old")
    release(project, "d")
    if then != "kill":
        finish(run)
    project.write("rate.txt", "old")
    project.run()
    assert project.results() == dict.fromkeys("abcd", "old")


def test_a_link_on_the_way_to_an_input_that_is_turned_and_turned_back(project):
    def turn(version):
        (project.root / "turned").symlink_to(version)
        (project.root / "turned").replace(project.root / "current")

    words(project, a="x")
    for version, word in (("one", "old"), ("two", "new")):
        project.write(f"{version}/data", word.ljust(40_000))  # Too large to be read ahead.
    turn("one")
    (project.root / "fs_map/b").symlink_to("../current/data")
    run = start_held(project, "a", "-j1")
    turn("two")
    release(project, "a")
    finish(run)
    turn("one")
    project.run()
    assert project.results() == {"old": 1, "x": 1}


def test_a_slow_input_that_is_always_replaced_before_it_is_done(project):
    project.input("a", "0\n" * 150)
    project.job("""
        import os, time
        FORMAT, OUTPUT = "lines", "jsonl"
        def map(name, line):
            time.sleep(0.002)
            if not __import__("posix").access(f"fs_map/.{line}", os.F_OK):
                open(f"fs_map/.{line}", "w").close()
                with open("fs_map/.next", "w") as file:
                    file.write(f"{int(line) + 1}\\n" * 150)
                os.rename("fs_map/.next", "fs_map/a")
            return "lines", 1
        def reduce(key, ones):
            return len(ones)
    """)
    project.run("-j1")
    assert project.results() == {"lines": 150}
