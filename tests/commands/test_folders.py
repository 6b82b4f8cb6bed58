"""Finding the root, and finding inputs."""

import os
import shutil
import socket
from contextlib import chdir

import pytest

NAMES = 'OUTPUT = "jsonl"\ndef map(name, data): yield name, len(data)\n'


def found(project, pattern=None, *arguments):
    project.job(NAMES + (f"INPUT = {pattern!r}" if pattern else ""))
    project.run(*arguments)
    return set(project.results())


def test_the_root_is_found_from_any_folder(project, tmp_path):
    job = project.write("jobs/deep/job.py", NAMES)
    project.input("a", "")
    project.mrun(job, cwd=tmp_path)
    assert project.results() == {"a": 0}


def test_a_second_job_file_cannot_claim_a_name(project):
    project.input("a", "")
    found(project)
    project.write("jobs/more/job.py", NAMES)
    assert "belongs to jobs/job.py" in project.fail(job="more/job", status=2)
    assert project.run("--name", "mine", job="more/job")["job"] == "mine"


def test_any_name_at_any_depth(project):
    names = {"a/b/c/d", "sp ace", "new\nline", "-dash", "[x]*", "日本語", "%41", "n" * 255}
    for name in names:
        project.input(name, "")
    assert found(project) == names


def test_a_name_that_is_not_utf8(project):
    project.job('def map(name, data): yield "name", ascii(name)')
    try:
        project.input(os.fsdecode(b"caf\xe9"), "")
    except OSError:
        pytest.skip("this file system takes only UTF-8")
    project.env["LC_ALL"] = "C"
    project.run()
    assert project.results() == {"name": r"'caf\udce9'"}


def test_globs_and_what_they_pass_over(project):
    for name in ("a.csv", "B.CSV", "d/c.csv", ".h.csv", ".git/x.csv", "e.tmp", "e.part", "f~"):
        project.input(name, "")
    assert found(project) == {"a.csv", "B.CSV", "d/c.csv"}
    assert found(project, "*.csv") == {"a.csv", "B.CSV"}
    assert found(project, ["d/**", "*.tmp", ".*.csv"]) == {"d/c.csv", "e.tmp", ".h.csv"}


def test_pipes_and_sockets_are_passed_over(project):
    project.input("a", "")
    os.mkfifo(project.root / "fs_map/pipe")
    with socket.socket(socket.AF_UNIX) as server, chdir(project.root / "fs_map"):
        server.bind("socket")
    assert found(project) == {"a"}


def test_links_are_followed_and_loops_named(project):
    project.job(NAMES)
    target = project.write("elsewhere/b", "1")
    inputs = project.input("d/a", "").parent.parent
    links = {"file": target, "folder": target.parent, "d/self": ".", "d/top": "..", "up": ".."}
    for name, to in links.items():
        (inputs / name).symlink_to(to)
    message = project.mrun("jobs/job.py", "-q").stderr
    for name in ("d/self", "d/top", "up"):
        assert f"fs_map/{name}: the link makes a loop" in message
    assert project.results() == {"d/a": 0, "file": 1, "folder/b": 1}
    target.write_text("22")
    assert project.run()["mapped"] == 2


@pytest.mark.parametrize("target", ["nowhere", "link"])
def test_a_dead_link_is_an_error(project, target):
    project.job(NAMES)
    project.input("a", "").with_name("link").symlink_to(target)
    assert "fs_map/link leads nowhere" in project.fail()


def test_what_mrun_writes_is_never_its_input(project):
    project.job(NAMES)
    project.input("a", "").with_name("link").symlink_to("../fs/result/job.jsonl")
    for _ in range(2):
        assert "the link leads to what mrun writes" in project.mrun("jobs/job.py").stderr
    assert project.results() == {"a": 0}
    for _ in range(2):
        assert found(project, None, "--input", ".") == {"fs_map/a", "jobs/job.py"}


def test_no_input_wipes_nothing_unless_allowed(project):
    project.input("d/a", "")
    found(project, "d/*")
    (project.root / "fs_map/d/a").unlink()
    assert "--allow-empty" in project.fail()
    shutil.rmtree(project.root / "fs_map")
    assert "fs_map is missing" in project.fail("--allow-empty")
    assert project.results() == {"d/a": 0}
    (project.root / "fs_map").mkdir()
    assert found(project, "d/*", "--allow-empty") == set()


def test_one_of_two_folders_gone_is_an_error(project):
    project.input("d/a", "")
    project.input("e/a", "")
    found(project, ["d/*", "e/*"])
    shutil.rmtree(project.root / "fs_map/e")
    assert "fs_map/e is missing" in project.fail()


def test_a_folder_so_large_that_workers_survey_it(project):
    for number in range(31_000):
        project.input(f"{number % 3}/{number}", "")
    assert len(found(project)) == 31_000
    project.input("1/1", "new")
    (project.root / "fs_map/2/2").unlink()
    assert project.run()["mapped"] == 1
    results = project.results()
    assert (len(results), sum(results.values()), results["1/1"]) == (30_999, 3, 3)
    (project.root / "fs_map/2/2").symlink_to("nowhere")
    assert "fs_map/2/2 leads nowhere" in project.fail()
