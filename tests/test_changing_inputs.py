"""An input that changes during a run is never recorded as done with the wrong bytes."""

import os

import pytest
from supervised import finish, first_run, job, release, start_held, words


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
