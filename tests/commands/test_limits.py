"""The limits of containers and laptops: cgroups, open files, and the ways of macOS."""

import importlib
import os
import resource
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from daemon import SUMS, Daemon
from harness import MRUN

from mr_cli.base import config, machine
from mr_cli.executors.pool import Pool
from mr_cli.watch import events
from mr_cli.watch.interests import Interests

GB = 10**9
V2 = "0::/pod/app", ["/ {}/a\\040b rw - cgroup2 cgroup2 rw"]
# Docker mounts only the container's own part of each tree.
V1 = (
    "4:memory:/docker/c\n3:cpuset:/x\n2:cpu,cpuacct:/docker/c\n0::/",
    [
        "/docker/c {}/cpu rw shared:1 - cgroup cgroup rw,cpu,cpuacct",
        "/docker/c {}/memory rw - cgroup cgroup rw,memory",
        "/ {}/unified rw - cgroup2 cgroup2 rw",
    ],
)
PERIOD = {"cpu/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("groups", "files", "flags", "workers", "each"),
    [
        (("", []), {}, {}, 64, None),
        (V2, {"a b/pod/app/cpu.max": "max 100000", "a b/pod/app/memory.max": "max"}, {}, 64, None),
        (V2, {"a b/pod/app/cpu.max": "200000 100000"}, {}, 2, None),
        (V2, {"a b/pod/app/cpu.max": "8000 1000", "a b/pod/cpu.max": "2500 1000"}, {}, 3, None),
        (V2, {"a b/cpu.max": "10000 100000"}, {}, 1, None),
        (V2, {"a b/cpu.max": "10000 100000"}, {"workers": 5}, 5, None),
        (V2, {"a b/pod/memory.max": 2_100_000_000}, {}, 5, 400_000_000),
        (V2, {"a b/pod/memory.max": 2_100_000_000}, {"memory": "1GB"}, 2, GB),
        (V2, {"a b/pod/memory.max": 300_000_000}, {}, 1, 200_000_000),
        (V1, {"cpu/cpu.cfs_quota_us": 400_000, **PERIOD}, {}, 4, None),
        (V1, {"cpu/cpu.cfs_quota_us": -1, **PERIOD}, {}, 64, None),
        (V1, {"memory/memory.limit_in_bytes": 2**63 - 4096}, {}, 64, None),
        (V1, {"memory/memory.limit_in_bytes": GB}, {}, 2, 450_000_000),
    ],
)
def test_workers_fit_the_cgroup(tmp_path, monkeypatch, groups, files, flags, workers, each):
    mounts = "".join(f"36 27 0:32 {line.format(tmp_path)}\n" for line in groups[1])
    for name, text in {**files, "cgroup": groups[0], "mountinfo": mounts}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(text))
    monkeypatch.setattr(machine, "_PROC", str(tmp_path))
    monkeypatch.setattr(machine, "_physical_memory", lambda: 256 * GB)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in ("_cpu_quotas", "_memory_limit"):
        monkeypatch.setattr(machine, name, getattr(machine, name).__wrapped__)
    options = config.resolve(None, {"root": str(tmp_path), **flags})
    assert (options.workers, Pool(options.workers, print).memory) == (workers, each)


@pytest.mark.parametrize(("soft", "hard", "workers"), [(32, 1024, 6), (32, 32, 2)])
def test_a_watch_raises_the_limit_on_open_files_or_keeps_within_it(project, soft, hard, workers):
    project.input("a/1", "1")
    # Workers start on demand, so a quick job on an idle machine would get only one.
    slow = SUMS.replace("return name", '__import__("time").sleep(0.2)\n        return name')
    for name in ("job", "other"):
        project.job(slow, name)
    start = project.start

    def limited(*arguments, **options):
        def limit():
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))

        return start(*arguments, preexec_fn=limit, **options)

    project.start = limited
    daemon = Daemon(project, "watch", "job", "other", "-j3")
    daemon.gives({"a": 1}, "other")
    assert len(daemon.workers()) == workers and "error" not in daemon.said


def test_a_new_subfolder_wakes_a_watch_through_watchdogs_macos_code(tmp_path, monkeypatch):
    native = MagicMock()
    native.Stream.return_value.run = lambda callback, started: started()
    monkeypatch.setitem(sys.modules, "_watchdog_fsevents", native)
    fsevents = importlib.import_module("watchdog.observers.fsevents")
    monkeypatch.setattr(events, "Observer", fsevents.FSEventsObserver)
    watcher = events.Events(pytest.fail, None)
    try:
        nothing = Interests(*(set() for _ in Interests._fields))
        watcher.follow(nothing._replace(globs={(f"{tmp_path}/logs", "*")}, roots={str(tmp_path)}))
        (tmp_path / "logs").mkdir()
        flags = "removed modified renamed root_changed inode_meta_mod xattr_mod owner_change"
        made = SimpleNamespace(**{f"is_{flag}": False for flag in flags.split()}, is_created=True)
        vars(made).update(path=f"{tmp_path}/logs", inode=1, is_directory=True)
        for emitter in watcher._observer.emitters:
            emitter.queue_events(0, [made])
        assert watcher.wait(10)
    finally:
        watcher.close()


PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count the peak in other units")
def test_a_large_value_is_held_only_a_few_times(project):
    size = 50 << 20
    project.job(f'def map(name, text): return "k", "x" * {size}')
    project.job('AFTER = "job.py"\ndef map(key, text): return key, (len(text), text[-1])', "next")
    project.input("a.txt", "a")
    command = [sys.executable, "-c", PEAK, MRUN, "-q", "job"]
    peak = subprocess.check_output(command, cwd=project.root, env=project.env)
    assert int(peak) < 6 * size
    assert sum(file.stat().st_size for file in (project.root / "fs").rglob("*")) < 3 * size
    project.mrun("next")
    assert project.results("next") == {"k": [size, "x"]}
