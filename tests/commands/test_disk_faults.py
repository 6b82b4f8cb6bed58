"""Real faults of the disk: a clear error, whole results, and a next run that needs no help."""

import resource
import shutil
import subprocess

import pytest
from harness import MRUN, visible_files
from supervised import (
    fail_unprivileged,
    finish,
    first_run,
    job,
    release,
    require,
    start_held,
    store,
    words,
)


@pytest.fixture
def before(project):
    """What a run published, after which an input has changed."""
    words(project, a="x y", b="y z")
    project.run()
    project.input("a", "x x new")
    return project.published()


@pytest.mark.parametrize("limit", [0, 100_000])
def test_no_room_to_write(project, before, limit):
    project.input("c", "w " * 300_000)
    done = project.mrun(
        "jobs/job.py",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert "fs/" in done.stderr and "Traceback" not in done.stderr
    assert project.published() == before
    project.run()
    assert project.published() == first_run(project)


def test_a_disk_that_is_really_full(project):
    words(project, a="x y")
    (project.root / "fs").mkdir()
    unshare = ["unshare", "--map-root-user", "--mount"]
    require([*unshare, "mount", "-t", "tmpfs", "none", project.root / "fs"], "cannot mount here")
    script = f"""
        mount -t tmpfs -o size=1m none fs && {MRUN} jobs/job.py && cp -r fs before
        echo z > fs_map/a
        cat /dev/zero > fs/ballast 2> /dev/null
        {MRUN} jobs/job.py 2> message; echo $?
        rm fs/ballast && cp -r fs during && {MRUN} jobs/job.py && cp -r fs after
    """
    options = {"cwd": project.root, "env": project.env, "capture_output": True, "text": True}
    assert subprocess.run([*unshare, "sh", "-c", script], **options).stdout == "1\n"
    assert "No space left" in (project.root / "message").read_text()
    assert visible_files(project.root / "during") == visible_files(project.root / "before")
    assert visible_files(project.root / "after") == first_run(project)


@pytest.mark.parametrize(
    ("path", "mode"),
    [
        ("fs/result", 0o555),
        ("fs/result/job", 0o555),
        ("fs/reduce/job", 0o555),
        ("fs/reduce/job/.store", 0o500),
        ("fs/reduce/job/.store/segments", 0o500),
        ("fs_map/a", 0),
        ("fs_map", 0o111),
    ],
)
def test_no_permission(project, before, path, mode):
    target = project.root / path
    usual = target.stat().st_mode
    target.chmod(mode)
    try:
        message = fail_unprivileged(project)
    finally:
        target.chmod(usual)
    assert path in message and "Permission denied" in message
    assert project.published() == before
    project.run()
    assert project.results() == {"x": 2, "new": 1, "y": 1, "z": 1}


@pytest.mark.parametrize("path", ["fs/result/job/new.json", "fs/reduce/job/new.jsonl"])
def test_a_folder_in_a_results_way(project, before, path):
    (project.root / path).mkdir()
    assert f"{path} is in the way" in project.fail()
    assert project.published() == before
    (project.root / path).rmdir()
    assert project.run()["mapped"] == 0


@pytest.mark.parametrize("path", ["fs", "fs/result", "fs/result/job", "fs/reduce/job"])
def test_a_file_in_a_folders_way(project, path):
    words(project, a="x")
    mine = project.write(path, "mine")
    message = project.fail()
    assert path in message and "Traceback" not in message
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("gate", ["a", "new"])
def test_fs_deleted_midway(project, before, gate):
    run = start_held(project, gate, "-j1")
    shutil.rmtree(project.root / "fs")
    release(project, gate)
    assert "was deleted during the run" in finish(run, 1)
    assert project.published() == {}
    project.run()
    assert project.published() == first_run(project)


def test_a_run_on_a_deleted_store_leaves_its_successor_alone(project, before):
    stale = start_held(project, "new", "-j1")
    shutil.rmtree(project.root / "fs")
    project.input("a", "latest")
    project.run()
    latest = project.published()
    release(project, "new")
    finish(stale, 1)
    assert project.published() == latest
    assert project.run()["mapped"] == 0


@pytest.mark.parametrize("gate", ["a", "new"])
@pytest.mark.parametrize("loss", ["deleted", "emptied", "folder"])
def test_segments_lost_midway_are_rebuilt_in_the_same_run(project, before, gate, loss):
    run = start_held(project, gate, "-j1")
    segments = store(project) / "segments"
    for path in segments.iterdir():
        path.write_bytes(b"") if loss == "emptied" else path.unlink()
    if loss == "folder":
        segments.rmdir()
    release(project, gate)
    assert "Rebuilding job" in finish(run)
    assert project.results() == {"x": 2, "new": 1, "y": 1, "z": 1}


def test_a_segment_that_the_update_does_not_read_is_deleted_midway(project):
    totals = """
        FORMAT, OUTPUT = "text", "jsonl"
        def map(name, text): return text, 1
        def combine(key, values): return sum(values)
        def unreduce(key, total, value): return total - value
        def reduce(key, values):
            gate(key)
            return values[0]
    """
    job(project, totals)
    for number in range(1000, 2000):
        project.input(str(number), "a")
    project.run("-j1")
    largest = max(store(project).glob("segments/*"), key=lambda path: path.stat().st_size)
    project.input("z", "slow")
    run = start_held(project, "slow", "-j1")
    largest.unlink()
    release(project, "slow")
    assert "Rebuilding job" in finish(run)
    assert project.results() == {"a": 1000, "slow": 1}


def flipped(data):
    return bytes(byte ^ 1 for byte in data)


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("segments/*", flipped),
        ("segments/*", lambda data: data[:9]),
        ("segments/*", None),
        ("catalog.sqlite", flipped),
        ("catalog.sqlite", lambda data: b""),
        ("catalog.sqlite", lambda data: data[:5000]),
        ("catalog.sqlite", lambda data: data[:18] + b"\x09" + data[19:]),
        ("catalog.sqlite", lambda data: data.replace(b"jobs/job.py", b"jobs/bob.py")),
    ],
)
def test_damage_is_reported_and_rebuilt_in_the_same_run(project, before, pattern, damage):
    for path in store(project).glob(pattern):
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    project.input("b", "z")
    assert "Rebuilding job" in project.mrun("jobs/job.py", "-q").stderr
    assert project.results() == {"x": 2, "new": 1, "z": 1}


def test_damage_that_a_later_job_meets_is_rebuilt(project):
    words(project, a="x y")
    project.run()
    for path in store(project).glob("segments/*"):
        path.write_bytes(flipped(path.read_bytes()))
    project.job('AFTER = "job.py"\ndef map(word, total): yield word, -total', "later")
    assert "Rebuilding job" in project.mrun("jobs/later.py").stderr
    assert project.results("later") == {"x": -1, "y": -1}
