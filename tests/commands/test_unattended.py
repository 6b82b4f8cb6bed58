"""What an operator relies on: `--all`, `status --check`, `--state`, and hosts that change name."""

import json
import os
import stat
import subprocess
import time

import pytest
import supervised
from daemon import SUMS, Daemon
from harness import MRUN, PYTHON
from supervised import finish, release, start_held, store, words

from mr_cli import results, run
from mr_cli.base import config
from mr_cli.base.errors import UsageError
from mr_cli.cli.check import parse_age
from mr_cli.engine.discovery import jobs_in

READER = """
    AFTER, OUTPUT = {!r}, "jsonl"
    def map(key, value): return key, value
"""


def test_which_files_are_jobs_and_readers_come_first(project):
    jobs = {
        "a": "def map(name, data): ...",
        "b": "\ufeffasync def map(name, data): '\\d'",
        "c": "from a import (\n    FORMAT,\n    map,\n)",
        "d": "from a import *\nfrom d import *",
        "e": "if True:\n    map: object = print",
        "f": "def map_table(name, rows): ...",
        "g": "def map(name, data",
        "y": "AFTER = ['c.py']\nmap = print",
        "z": "import mr_cli\nSIDE = dict(mr_cli.results('y'))\nmap = print",
    }
    others = {
        "_base": jobs["a"],
        ".hidden": jobs["a"],
        "helper": "'''\ndef map\n'''\nclass A:\n    def map(self): ...\nX = map(str, [])",
        "starred": "from helper import *\nfrom starred import *",
        "broken": "def (",
    }
    for name, source in (jobs | others).items():
        project.job(source, name)
    (project.root / "jobs/folder.py").mkdir()
    found = "".join(map(config.job_stem, jobs_in(str(project.root))))
    assert sorted(found) == sorted(jobs) and "zyc" in found


def test_all_runs_each_job_once_and_a_failure_stops_only_its_readers(project):
    assert "no jobs" in project.mrun("run", "--all", status=2).stderr
    project.input("a/1", "1")
    project.write("other/a/1", "7")
    project.write("mrun.toml", "[job.top]\ninput = 'other'\n")
    project.job(SUMS, "base")
    project.job(READER.format("base"), "top")
    project.job("def map(name, data): return 1 / 0", "bad")
    project.job(READER.format("bad"), "after_bad")
    project.job("def map(name, data", "broken")
    done = project.mrun("--all", "--json", "--full", status=1)
    reports = [(one["job"], one["ok"]) for one in map(json.loads, done.stdout.splitlines())]
    failed = [("after_bad", False), ("bad", False), ("broken", False)]
    assert sorted(reports) == sorted([*failed, ("base", True), ("top", True)])
    assert done.stderr.count("ZeroDivisionError") == 1 and "3 of 5 jobs failed" in done.stderr
    assert project.results("top") == {"a": 7}  # As when it runs alone.

    alarms = project.mrun("status", "--check", "-q", status=1)
    assert all(f"{name}: " in alarms.stderr for name, _ in failed) and not alarms.stdout
    assert "top: " not in alarms.stderr

    for name, _ in failed:
        (project.root / f"jobs/{name}.py").unlink()
    assert project.mrun("run", "--all").stderr.count("up to date") == 2
    project.mrun("status", "--max-age", "1h")
    for wrong in (["--set", "x=1"], ["top"], ["--name", "x"], ["--changes"]):
        project.mrun("run", "--all", *wrong, status=2)


def test_watching_all_follows_jobs_that_come_and_go_and_counts_as_success(project):
    project.input("a/1", "1")
    project.job(SUMS)
    daemon = Daemon(project, "--all", "--watch", "-j1")
    daemon.gives({"a": 1})
    succeeded = store(project) / "succeeded"
    daemon.until(succeeded.exists)
    os.utime(succeeded, (0, 0))
    top = project.job(READER.format("job"), "top")
    daemon.gives({"a": 1}, "top")
    project.mrun("status", "job", "--max-age", "1h")  # Though its round changed nothing.
    top.unlink()
    daemon.until(lambda: len(daemon.workers()) == 1)
    assert "error" not in daemon.said


def test_check_tells_of_failures_kills_and_age(project):
    def check(*arguments, status):
        return project.mrun("status", "job", "--check", *arguments, status=status).stderr

    words(project, a="x")
    assert "never succeeded" in check("--max-age", "26h", status=1)
    project.run()
    os.utime(store(project) / "succeeded", (time.time() - 25 * 3600,) * 2)
    check("--max-age", "26h", status=0)
    assert "last success" in check("--max-age", "1d", status=1)

    project.job("def map(")
    project.fail(status=2)
    supervised.job(project)
    assert "SyntaxError" in check(status=1)
    project.run()

    project.input("b", "y")
    held = start_held(project, "b")
    project.fail(status=75)
    check(status=0)
    held.kill()
    held.wait()
    assert "killed" in check(status=1)
    held = start_held(project, "b")
    assert "killed" in check(status=1)
    release(project, "b")
    finish(held)
    check("--max-age", "1h", status=0)


def test_ages():
    assert [parse_age(age) for age in ("90s", "1h 30m", "1.5D")] == [90, 5400, 129_600]
    for wrong in ("", "26", "-1h", "h", "1y", "1ms"):
        with pytest.raises(UsageError, match="such as"):
            parse_age(wrong)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_user_who_may_not_read_the_store_is_told_so(project):
    unprivileged = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]
    supervised.require([*unprivileged, "true"], "root cannot give up its rights here")
    words(project, a="x")
    project.run()
    os.chown(store(project), 12345, -1)
    for command in (["show", "job"], ["status", "--check"], ["job"]):
        done = subprocess.run(
            [*unprivileged, MRUN, *command], cwd=project.root, capture_output=True, text=True
        )
        assert done.returncode == 1, done
        assert "you may not read it. Run mrun as its owner, user 12345" in done.stderr


def test_state_stands_in_for_fs_everywhere(project, tmp_path):
    project.input("a/1", "1")
    project.job(SUMS)
    top = project.job(READER.format("job"), "top")
    before, state = set(project.root.rglob("*")), tmp_path / "state"
    project.run("--state", state, "--name", "mine", job="top")
    assert run(top, state=state).results == 1
    assert dict(results(top, state=state)) == {"a": 1}
    project.env["MRUN_STATE"] = str(state)
    assert json.loads(project.mrun("show", "mine").stdout)["value"] == 1
    project.mrun("verify", "top")
    del project.env["MRUN_STATE"]
    before.add(project.write("mrun.toml", "state = '../state'"))
    project.mrun("status", "--max-age", "1h")
    project.mrun("clean", "mine")
    assert sorted(os.listdir(state / "reduce")) == ["job", "top"]
    assert set(project.root.rglob("*")) == before
    for wrong in ("s3://bucket/state", project.root, project.root / "fs_map/state"):
        with pytest.raises(UsageError, match="the state"):
            config.resolve(str(top), {"state": wrong})


def test_a_read_only_project_is_told_of_state(project):
    words(project, a="x")
    project.root.chmod(0o555)
    assert "with --state" in supervised.fail_unprivileged(project)


def mount(volume, policy):
    """What the kubelet does to a volume under `fsGroup`, each time that a pod starts."""
    if policy == "Always" or volume.stat().st_mode & 0o2770 != 0o2770:
        for path in (volume, *volume.rglob("*")):
            path.chmod(stat.S_IMODE(path.stat().st_mode) | (0o2770 if path.is_dir() else 0o660))


def test_pods_keep_their_store_under_the_recipes_policy(project, tmp_path):
    def pod(name, policy, *command):
        mount(volume, policy)
        rename = f"import os; u = os.uname(); os.uname = lambda: type(u)((u[0], {name!r}, *u[2:]))"
        places = ["--state", volume, "--store", segments]
        program = f"{rename}; import mr_cli.__main__ as m; m.main()"
        arguments = [PYTHON, "-c", program, *command, "job", *places]
        return subprocess.run(
            arguments, cwd=project.root, check=True, capture_output=True, text=True
        ).stderr

    volume, segments = tmp_path / "volume", tmp_path / "segments"
    volume.mkdir()
    project.input("a/1", "1")
    project.job(SUMS)
    pod("a", "OnRootMismatch")
    assert "up to date" in pod("b", "OnRootMismatch")
    message = pod("c", "Always")
    assert "not trusted" in message and "OnRootMismatch" in message
    pod("d", "OnRootMismatch", "clean")
    assert list(segments.iterdir()) == []


def test_memos_that_a_pod_has_opened_are_kept_but_not_loaded(project, tmp_path):
    project.input("a", "1\n2\n")
    project.job("""
        from mr_cli import memo

        FORMAT = "lines"
        MAX_BAD_RECORDS = 10

        @memo
        def ask(line):
            return line

        def map(name, line):
            return line, ask(line)
    """)
    volume = tmp_path / "volume"
    assert "0 hits, 2 calls" in project.mrun("job", "--state", volume).stderr
    mount(volume, "Always")
    message = project.mrun("job", "--state", volume, status=2).stderr
    assert "OnRootMismatch" in message and "chmod 700" in message and "Traceback" not in message
    (volume / "memo/v2").chmod(0o700)
    assert "2 hits, 0 calls" in project.mrun("job", "--state", volume).stderr
