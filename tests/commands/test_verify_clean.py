import json
import shutil

import pytest
from harness import visible_files

JOB = """
    FORMAT = "text"

    def map(name, text):
        return name, text
"""


@pytest.fixture
def ran(project):
    project.input("a", "one")
    project.input("b", "two")
    project.job(JOB)
    project.run()
    return project


def test_verify_agrees_with_a_run_and_changes_nothing(ran):
    before = ran.published()
    report = json.loads(ran.mrun("verify", "job", "--json").stdout)
    assert (report["ok"], report["mapped"], report["differences"]) == (True, 2, [])
    assert ran.published() == before


def test_verify_finds_an_edited_result_and_a_stale_one(ran):
    ran.write("fs/result/job/a.json", "0\n")
    assert "job/a.json" in ran.mrun("verify", "job", status=1).stderr
    ran.input("b", "three")
    message = ran.mrun("verify", "job", status=1).stderr
    assert 'the key "b" has "two", but a first run gives "three"' in message
    assert "A run has work to do: b changed" in message


def test_verify_finds_a_job_that_does_not_repeat(ran):
    ran.job("import os\ndef map(name, data): return name, os.urandom(16).hex()")
    ran.run()
    assert "mrun cannot see" in ran.mrun("verify", "job", status=1).stderr


def test_clean_removes_only_what_mrun_wrote_for_the_job(ran):
    ran.run("a")
    ran.run("--name", "other")
    ran.write("fs/result/job/notes.txt", "mine")
    ran.mrun("clean", "job")
    assert set(visible_files(ran.root / "fs/result")) == {
        "job/notes.txt",
        "other/a.json",
        "other/b.json",
    }
    assert not list(ran.root.glob("fs/reduce/job*"))
    assert "nothing to remove" in ran.mrun("clean", "job").stderr
    assert ran.run()["mapped"] == 2


def test_clean_works_without_the_store_or_without_the_job(ran):
    ran.run("--name", "other")
    shutil.rmtree(ran.root / "fs/reduce/job")
    ran.mrun("clean", "job")
    (ran.root / "jobs/job.py").unlink()
    ran.mrun("clean", "other")
    assert not [path for path in (ran.root / "fs").rglob("*") if path.is_file()]


def test_clean_tells_of_results_that_lie_elsewhere(ran):
    ran.run("--output", "out")
    assert "wrote to out stays" in ran.mrun("clean", "job").stderr
    ran.mrun("clean", "job", "--output", "out")
    assert not visible_files(ran.root / "out")
