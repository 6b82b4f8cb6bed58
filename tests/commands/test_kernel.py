"""What Linux tells of the job's own processes, and what happens when it cannot."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress

import pytest
from harness import MRUN, Project, eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs seccomp")

COMMIT = "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m"
# The first call for each line of `held` says so, and waits until the test lets it go on.
GATED = """
    import os, subprocess, time
    FORMAT, OUTPUT, DEPENDS = "lines", "jsonl", "!gates"
    def map(name, line):
        open(f"gates/in-{{line}}", "w").close()
        while line in {held!r} and not os.path.exists(f"gates/go-{{line}}"):
            time.sleep(0.01)
        return line, {value}
"""


def command_job(project, command, top=""):
    """`{name}` in the command is `a`, so a path with it is one that no string names."""
    project.input("a", "")
    project.job(
        f"import subprocess\n{top}\n"
        f"def map(name, data): return name, subprocess.getoutput(f{command!r})"
    )


def result(project, *arguments):
    project.run(*arguments)
    return project.results()["a"]


def status(project, *arguments):
    return json.loads(project.mrun("status", "job", "--json", *arguments).stdout)


def start_gated(project, held, value):
    project.input("lines", "a\nb\n")
    project.job(GATED.format(held=held, value=value))
    (project.root / "gates").mkdir()
    return project.start("job", "-q", "-j", 1)


@contextmanager
def during_call(project, line):
    eventually((project.root / f"gates/in-{line}").exists)
    yield
    project.write(f"gates/go-{line}", "")


@pytest.mark.parametrize(
    ("command", "before", "after"),
    [
        ("cat {name}-journal", "echo 1 > a-journal", "echo 2 > a-journal"),
        ("cat ../{name}.csv", "echo 1 > ../a.csv", "echo 2 > ../a.csv"),
        ("cat {name}.csv 2> /dev/null || echo 1", "", "echo 2 > a.csv"),
        ("./{name} 2> /dev/null || echo 1", "echo 'echo 2' > a", "chmod +x a"),
        ("readlink {name}", "ln -s 1 a", "ln -sfn 2 a"),
        ("cd {name} && cat n", "mkdir 1 2; echo 1 > 1/n; echo 2 > 2/n; ln -s 1 a", "ln -sfn 2 a"),
        ("git log -1 --format=%s", f"git init -q . && {COMMIT} 1", f"{COMMIT} 2"),
    ],
)
def test_what_a_command_reads_seeks_or_runs_counts(project, command, before, after):
    if command.startswith("git") and not shutil.which("git"):
        pytest.skip("it needs git")
    command_job(project, command)
    for change, expected in ((before, "1"), (after, "2")):
        subprocess.run(change, shell=True, cwd=project.root, check=True)
        assert result(project) == expected
    assert project.run()["mapped"] == 0


def test_what_other_programs_read_and_write_during_a_run_never_counts(project):
    def use_the_project():
        with closing(sqlite3.connect(project.root / "app.db", isolation_level=None)) as database:
            database.executescript("create table if not exists t(x); insert into t values (1)")
        project.write("mrun.log", log.read_text() + "more\n")

    log = project.write("mrun.log", "")
    use_the_project()
    run = start_gated(project, "ab", "subprocess.getoutput('echo 1')")
    for line in "ab":
        with during_call(project, line):
            use_the_project()
    assert run.wait() == 0
    use_the_project()
    assert project.run()["mapped"] == 0
    assert not {"app.db", "mrun.log"} & {d["dependency"] for d in status(project)["dependencies"]}


def test_a_save_during_a_call_is_not_taken_for_the_jobs_own_write(project):
    project.write("rate", "1")
    run = start_gated(project, "ab", "subprocess.getoutput('true') + open('rate').read()")
    for line, rate in (("a", "2"), ("b", "3")):
        with during_call(project, line):
            project.write("rate", rate)
    assert run.wait() == 0
    assert project.results() == {"a": "3", "b": "3"}


def test_a_file_that_appears_during_a_run_reaches_every_result(project):
    run = start_gated(project, "b", "subprocess.getoutput('cat override')")
    with during_call(project, "b"):
        project.write("override", "2")
    assert run.wait() == 0
    assert project.results() == {"a": "2", "b": "2"}


def test_a_child_that_ends_does_not_fail_a_call_of_its_shell(project):
    project.write("there", "")
    command_job(project, "for i in $(seq 1500); do true & [ -f there ] || echo lost; done")
    assert result(project) == ""


def test_commands_of_overlapping_calls_are_all_seen(project):
    command_job(project, "cat rates/{name} | cat", "CONCURRENCY = 4")
    rates = dict.fromkeys("abcdefgh", "1")
    for name in rates:
        project.input(name, "")
        project.write(f"rates/{name}", "1")
    project.run("-j", 1)
    project.write("rates/f", "2")
    project.run("-j", 1)
    assert project.results() == rates | {"f": "2"}


@pytest.mark.parametrize("killed", [False, True])
def test_a_daemon_that_the_job_leaves_behind_can_still_open_files(project, killed):
    project.input("a", "")
    project.write("daemon.sh", "until [ -e go ]; do sleep 0.02; done; cat go > copy")
    project.job(f"""
        import subprocess, time
        from subprocess import DEVNULL
        DEPENDS = "!go"
        def map(name, data):
            apart = dict(start_new_session=True, stdout=DEVNULL, stderr=DEVNULL)
            print(subprocess.Popen(["sh", "daemon.sh"], **apart).pid, flush=True)
            time.sleep({60 * killed})
            return name, 1
    """)
    run = project.start("job", "-q", "-j", 1, stderr=subprocess.PIPE)
    daemon = int(run.stderr.readline())
    try:
        if killed:
            run.kill()
        assert run.wait() == -signal.SIGKILL * killed
        run.stderr.read()  # It ends with the last of mrun's processes.
        project.write("go", "still here")
        copy = project.root / "copy"
        eventually(lambda: copy.exists() and copy.read_text() == "still here")
    finally:
        with suppress(ProcessLookupError):
            os.kill(daemon, signal.SIGKILL)


def test_a_job_that_runs_mrun_has_taken_the_listener(project, tmp_path):
    inner = Project(tmp_path / "inner")
    command_job(inner, "cat rate.txt")
    command_job(project, f"cd ../inner && {MRUN} job -q && {MRUN} status job --json")
    for rate in ("1", "2"):
        inner.write("rate.txt", rate)
        told = json.loads(result(project))
        assert inner.results() == {"a": rate}
    assert told["observer"] == "python"
    assert told["observer_reason"] == "another program listens already"


def test_a_run_without_the_kernel_keeps_what_an_earlier_one_saw(project):
    command_job(project, "cat rates/{name}")
    project.write("rates/a", "1")
    assert result(project) == "1"
    for rate in ("2", "3"):
        project.write("rates/a", rate)
        assert result(project, "--no-kernel") == rate
    assert project.run()["mapped"] == 0


def test_status_says_how_reads_are_seen_and_lists_them(project):
    command_job(project, "cat rates/{name} extra/{name}")
    project.write("rates/a", "1")
    project.run()
    told = status(project)
    listed = {row["dependency"]: row["side"] for row in told["dependencies"]}
    assert told["observer"] == "kernel"
    assert listed["rates/a"] == listed["extra/a (missing)"] == "map"
    assert f"the program {shutil.which('cat')}" in listed
    screen = project.mrun("status", "job").stdout
    assert "The kernel tells" in screen and "rates/a" in screen
    project.env["MRUN_NO_KERNEL"] = "1"
    assert "The kernel cannot tell" in project.mrun("status", "job").stdout


def test_a_job_of_the_standard_library_gets_no_filter(project):
    project.input("a", "")
    filters = "re.search('Seccomp_filters.*', open('/proc/self/status').read())[0]"
    found = []
    for imports, arguments in (("re", ["--no-kernel"]), ("re", []), ("re, orjson", [])):
        project.job(f"import {imports}\ndef map(name, data): return name, {filters}")
        found.append(result(project, "--full", *arguments))
    assert found[0] == found[1] != found[2]


def test_a_memo_that_try_fills_rests_on_what_its_command_read(project):
    project.input("a", "")
    project.job("""
        import subprocess
        from mr_cli import memo
        @memo
        def rate(name): return subprocess.getoutput(f"cat rates/{name}")
        def map(name, data): return name, rate(name)
    """)
    project.write("rates/a", "1")
    project.mrun("try", "job")
    project.write("rates/a", "2")
    assert result(project) == "2"
