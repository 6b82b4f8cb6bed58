"""What keeping track of dependencies may cost, and how it behaves under watch and at its limits."""

import os
import sqlite3
import sys
import time
from contextlib import closing

import pytest
from daemon import Daemon

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc or seccomp")

COMMAND = """
    import subprocess
    def map(name, data):
        return name, int(subprocess.getoutput("cat rates/" + name + "-rate"))
"""


def bytes_moved(project, field):
    """How much a run's processes read or write. A parent's counts include its ended children's."""

    def counted():
        with open("/proc/self/io") as file:
            return int(dict(line.split(": ") for line in file)[field])

    before = counted()
    report = project.run()
    return report, counted() - before


@linux_only
def test_a_large_side_file_is_not_read_again_while_its_stamp_stands(project):
    project.input("a", "")
    project.job("MODEL = open('model', 'rb').read(1)\ndef map(name, data): return name, MODEL[0]")
    os.truncate(project.write("model", "a"), 100 << 20)
    time.sleep(0.05)  # A younger file's stamp is not trusted.
    project.run()
    report, read = bytes_moved(project, "rchar")
    assert (report["mapped"], read < 50 << 20) == (0, True)
    with open(project.root / "model", "r+") as model:
        model.write("b")
    project.run()
    assert project.results() == {"a": ord("b")}


@linux_only
def test_the_cost_of_many_side_files_grows_as_their_number_does(project):
    project.job("""
        import time
        INPUT, FORMAT, OUTPUT = "*.txt", "path", "none"
        def map(name, path):
            time.sleep(0.001)
            return name, path.with_suffix(".caption").read_text()
    """)
    written = []
    for count in (600, 2400):
        for number in range(count):
            project.input(f"{number}.txt", "")
            project.input(f"{number}.caption", "")
        project.mrun("clean", "job")
        written.append(bytes_moved(project, "wchar")[1])
    assert written[1] < 5.5 * written[0]


def test_a_glob_of_depends_that_matches_nothing_is_pointed_out(project):
    project.input("a", "")
    project.job("DEPENDS = ['rates.csv', 'jobs/*.py']\ndef map(name, data): return name, 1")
    warnings = project.mrun("job", "-q").stderr.splitlines()
    assert len(warnings) == 1
    assert "DEPENDS has rates.csv, which matches no file" in warnings[0]


def test_depends_leaves_out_a_database_with_its_log_and_a_file_beside_the_project(project):
    project.input("a", "")
    project.job("""
        import sqlite3
        DEPENDS = ["!./log.db", "!../notes"]
        def map(name, data):
            sqlite3.connect("log.db").execute("select * from calls").fetchall()
            return name, open("../notes").read() and open("log.db-2").read()
    """)
    project.write("log.db-2", "1")
    with closing(sqlite3.connect(project.root / "log.db", isolation_level=None)) as log:
        log.executescript("pragma journal_mode = wal; create table calls(name)")
        for notes, mapped in (("first", 1), ("second", 0)):
            log.execute("insert into calls values ('another job')")
            project.write("../notes", notes)
            assert project.run()["mapped"] == mapped
    project.write("log.db-2", "2")
    project.run()
    assert project.results() == {"a": "2"}


def test_two_jobs_that_log_to_one_database_leave_each_other_at_rest(project):
    project.input("a", "")
    for job in ("one", "two"):
        source = """
            import sqlite3
            DEPENDS = "!log.db"
            LOG = sqlite3.connect("log.db", isolation_level=None)
            def map(name, data):
                LOG.execute("create table if not exists calls(name)")
                LOG.execute("insert into calls values(?)", [name])
                return name, 1
        """
        project.job(source, job)
    assert [project.run(job=job)["mapped"] for job in ("one", "two") * 2] == [1, 1, 0, 0]
    with closing(sqlite3.connect(project.root / "log.db")) as log:
        assert log.execute("select count(*) from calls").fetchall() == [(2,)]


@linux_only
def test_a_file_that_a_command_writes_and_the_job_reads_back_causes_no_work(project):
    project.job("""
        import subprocess
        def map(name, data):
            subprocess.run(["sh", "-c", "cat > work.txt"], input=data, check=True)
            return name, open("work.txt").read()
    """)
    for number, name in enumerate("abc"):
        project.input(name, str(number))
        assert project.run("-j", 1)["mapped"] == 1
    assert project.results() == {"a": "0", "b": "1", "c": "2"}


@linux_only
def test_a_native_side_file_that_changes_after_it_was_read_is_read_again(project):
    project.input("a", "")
    project.write("rate", "1")
    project.job("""
        import os, subprocess, time
        DEPENDS = "!go"
        def map(name, data):
            rate = subprocess.getoutput("cat ra" + "te")
            print("read", flush=True)
            while rate == "1" and not os.path.exists("go"):
                time.sleep(0.01)
            return name, rate
    """)
    run = project.start("job", "-q", stderr=-1)
    assert run.stderr.readline() == "read\n"
    project.write("rate", "2")
    project.write("go", "")
    assert run.wait() == 0
    assert project.results() == {"a": "2"}


@linux_only
def test_a_log_that_a_command_began_does_not_keep_a_run_from_resuming(project):
    project.job("""
        import subprocess
        def map(name, data):
            subprocess.run("echo mapped >> calls.log", shell=True)
            return name, int(data)
    """)
    project.input("a", "1")
    project.input("b", "not a number")
    assert project.start("job", "-q", "-j", 1).wait() == 1
    project.input("b", "2")
    assert "calls.log" not in project.run("-j", 1)["reason"]


@linux_only
def test_watch_follows_native_reads_into_new_folders(project):
    project.input("a", "")
    project.write("rates/a-rate", "1")
    project.job(COMMAND)
    daemon = Daemon(project, "watch", "job", "-j", 1)
    daemon.gives({"a": 1})
    project.write("rates/new/b-rate", "2")
    project.input("new/b", "")
    daemon.gives({"a": 1, "new%2Fb": 2})
    project.write("rates/new/b-rate", "3")
    daemon.gives({"a": 1, "new%2Fb": 3})


def test_the_time_of_day_redoes_each_run_and_each_update_but_no_idle_round(project):
    project.input("a", "")
    project.job("""
        import time
        def map(name, data):
            import click
            print("called")
            return name, time.time() > 0
    """)
    project.run()
    report = project.run()
    assert report["mapped"] == 1
    assert report["reason"].startswith("the time of day, which jobs/job.py:6 reads, changed")

    daemon = Daemon(project, "watch", "job", "--poll", 0.02)
    daemon.says("mapped 1 of 1")
    project.input("b", "")
    daemon.says("mapped 2 of 2")
    (project.root / "fs/result/job/a.json").unlink()
    daemon.gives({"a": True, "b": True})  # So a later round has run.
    assert daemon.said.count("called") == 3
