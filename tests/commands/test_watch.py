"""`mrun watch`, with the real daemon and real events."""

import fcntl
import os
import pty
import re
import shutil
import signal
from contextlib import suppress

import psutil
import pytest
from daemon import SUMS, Daemon
from harness import eventually


def watch(project, *options, **settings):
    return Daemon(project, "watch", "jobs/job.py", *options, **settings)


@pytest.fixture
def sums(project):
    project.job(SUMS)
    project.input("a/1.json", "1")
    return project


@pytest.fixture
def daemon(sums):
    started = watch(sums, "--json", "-j", "1")
    started.gives({"a": 1})
    return started


def test_inputs_come_change_and_go_under_warm_workers(project, daemon):
    workers = daemon.workers()
    project.input("b/deep/1.json", "5")
    daemon.gives({"a": 1, "b": 5})
    project.input("b/deep/1.json", "6")
    daemon.gives({"a": 1, "b": 6})
    (project.root / "fs_map/b").rename(project.root / "fs_map/c")
    daemon.gives({"a": 1, "c": 6})
    (project.root / "fs_map/c/deep/1.json").unlink()
    daemon.gives({"a": 1})
    daemon.says("c/deep/1.json removed")
    assert daemon.workers() == workers
    assert all(report["mapped"] <= 1 for report in daemon.lines())
    for line in daemon.said.splitlines():
        assert re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d job: ", line)


def test_reloads_for_the_job_a_helper_side_files_and_the_configuration(project):
    source = """
        import os, helper
        from mr_cli import param
        DEPENDS = ["native/*.bin"]
        EXTRA = param("extra", 0)
        def map(name, data):
            native = int(os.popen("cat native/*.bin").read())
            return "k", [0, helper.N, int(open("rate").read()), native, EXTRA, os.listdir("tags")]
    """
    project.job(source)
    project.job("N = 0", "helper")
    for name in ("fs_map/a", "rate", "native/a.bin", "tags/x"):
        project.write(name, "0")
    daemon = Daemon(project, "jobs/job.py", "--watch", "-j", "1")
    daemon.gives({"k": [0, 0, 0, 0, 0, ["x"]]})
    project.job(source.replace("[0,", "[1,"))
    daemon.gives({"k": [1, 0, 0, 0, 0, ["x"]]})
    project.job("N = 2", "helper")
    daemon.gives({"k": [1, 2, 0, 0, 0, ["x"]]})
    project.write("rate", "3")
    daemon.gives({"k": [1, 2, 3, 0, 0, ["x"]]})
    project.write("native/a.bin", "4")
    daemon.gives({"k": [1, 2, 3, 4, 0, ["x"]]})
    project.write("mrun.toml", "[set]\nextra = 5")
    daemon.gives({"k": [1, 2, 3, 4, 5, ["x"]]})
    (project.root / "tags/x").rename(project.root / "tags/y")
    daemon.gives({"k": [1, 2, 3, 4, 5, ["y"]]})


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("fs_map/a/2.json", "{", "a/2.json"),
        ("jobs/job.py", "def map(:", "SyntaxError"),
        ("mrun.toml", "workers = ", "cannot read mrun.toml"),
    ],
)
def test_an_error_is_told_once_and_ends_with_its_cause(project, daemon, path, content, message):
    project.write(path, content)
    daemon.says(message)
    project.input("b/1.json", "2")
    assert project.results() == {"a": 1}
    project.job(SUMS) if path == "jobs/job.py" else (project.root / path).unlink()
    daemon.gives({"a": 1, "b": 2})
    assert daemon.said.count("error:") == 1
    assert [report["ok"] for report in daemon.lines()].count(False) == 1


def test_a_cause_that_makes_no_event_is_found_by_trying_again(sums):
    sums.job(SUMS + "    open('later/rate').close()")
    daemon = watch(sums, rescans=True)
    daemon.says("FileNotFoundError")
    sums.write("later/rate", "")
    daemon.gives({"a": 1})
    assert daemon.said.count("error:") == 1


def test_a_file_that_is_still_being_copied(project, daemon):
    with open(project.root / "fs_map/a/2.json", "wb", buffering=0) as file:
        file.write(b"1e")
        daemon.says("error")
        file.write(b"2")
        daemon.gives({"a": 101})


def test_a_burst_of_files(project, daemon):
    for number in range(3000):
        project.input(f"b/{number % 30}/{number}.json", "1")
    daemon.gives({"a": 1, "b": 3000})
    shutil.rmtree(project.root / "fs_map/b")
    daemon.gives({"a": 1})


@pytest.mark.skipif(not os.path.exists("/proc/sys/fs/inotify"), reason="needs inotify")
def test_lost_events_bring_a_rescan(project, daemon):
    with open("/proc/sys/fs/inotify/max_queued_events") as file:
        room = int(file.read())
    noise = [project.input(f".noise{number}", "") for number in range(2)]
    daemon.process.send_signal(signal.SIGSTOP)
    for number in range(room + 1000):
        os.utime(noise[number % 2])
    project.input("b/1.json", "2")
    daemon.process.send_signal(signal.SIGCONT)
    daemon.gives({"a": 1, "b": 2})
    project.input("b/1.json", "3")
    daemon.gives({"a": 1, "b": 3})


def test_a_steady_stream_does_not_starve_it(sums):
    daemon = watch(sums, "--interval", "100")
    daemon.gives({"a": 1})
    numbers = iter(range(2, 1 << 30))

    def change_and_look():
        sums.write("staged", str(next(numbers))).rename(sums.root / "fs_map/a/1.json")
        return daemon.said.count("a/1.json changed") >= 3

    daemon.until(change_and_look)


def test_an_interval_gathers_changes(sums):
    daemon = watch(sums, "--interval", "3600000")
    daemon.gives({"a": 1})
    sums.input("a/1.json", "2")
    assert sums.run("--wait")["mapped"] == 1


def test_the_input_folder_is_replaced_or_missing(project, daemon):
    inputs = project.root / "fs_map"
    project.write("mrun.toml", "")  # Which marks the root while fs_map/ is away.
    project.write("next/b/1.json", "2")
    inputs.rename(project.root / "old")
    (project.root / "next").rename(inputs)
    daemon.gives({"b": 2})
    project.input("b/1.json", "3")
    daemon.gives({"b": 3})
    shutil.rmtree(inputs)
    daemon.says("is missing")
    assert project.results() == {"b": 3}
    for number in (4, 5):
        project.input("c/1.json", str(number))
        daemon.gives({"c": number})


def test_it_waits_for_a_first_input(project):
    project.job(SUMS + '    INPUT = "a/b/*.json"')
    daemon = watch(project)
    daemon.says("--allow-empty")
    for number in (1, 2):
        project.input("a/b/1.json", str(number))
        daemon.gives({"a": number})


def test_deleting_fs_rebuilds_it(project, daemon):
    def deleted():
        with suppress(OSError):  # The daemon may still be writing there.
            shutil.rmtree(project.root / "fs")
            return True

    eventually(deleted)
    daemon.gives({"a": 1})


def test_links_are_followed_and_loops_are_not(project, daemon):
    inputs = project.root / "fs_map"
    for name in ("loop", "another"):
        (inputs / name).symlink_to(".")
    daemon.says("makes a loop", 2)
    project.write("elsewhere/1.json", "2")
    project.write("single/1.json", "3")
    (inputs / "b").symlink_to("../elsewhere")
    (inputs / "c").symlink_to("../single/1.json")
    daemon.gives({"a": 1, "b": 2, "c": 3})
    project.write("elsewhere/1.json", "4")
    daemon.gives({"a": 1, "b": 4, "c": 3})
    project.write("single/1.json", "5")
    daemon.gives({"a": 1, "b": 4, "c": 5})
    shutil.rmtree(project.root / "single")
    daemon.says("leads nowhere")
    project.write("single/1.json", "6")
    daemon.gives({"a": 1, "b": 4, "c": 6})
    (inputs / "b").unlink()
    daemon.gives({"a": 1, "c": 6})
    assert daemon.said.count("makes a loop") == 2


def test_a_warning_is_not_repeated(sums):
    sums.job(SUMS + "    MAX_BAD_RECORDS = 5")
    sums.input("a/bad.json", "{")
    daemon = watch(sums)
    for number in (1, 2, 3):
        sums.write("staged", str(number)).rename(sums.root / "fs_map/a/1.json")
        daemon.gives({"a": number})
    assert daemon.said.count("warning") == 1


def test_polling(sums):
    daemon = watch(sums, "--poll", "0.05", rescans=True)
    daemon.gives({"a": 1})
    sums.input("b/1.json", "2")
    daemon.gives({"a": 1, "b": 2})


def test_full_holds_for_the_first_run_only(sums):
    sums.input("b/1.json", "2")
    sums.run()
    sums.write("mrun.toml", "full = true")
    daemon = watch(sums, "--json")
    daemon.until(daemon.lines)
    sums.write("mrun.toml", "full = true\nworkers = 1")
    sums.write("staged", "3").rename(sums.root / "fs_map/b/1.json")
    daemon.until(lambda: daemon.lines()[-1]["changed"])
    assert [report["mapped"] for report in daemon.lines()] == [2, 1]


def test_one_failing_job_does_not_stop_another(sums):
    sums.job("def map(name, data): raise KeyError", "broken")
    daemon = Daemon(sums, "watch", "jobs/broken.py", "jobs/job.py")
    daemon.says("broken: error")
    sums.input("a/1.json", "2")
    daemon.gives({"a": 2})
    assert daemon.said.count("error:") == 1


def test_a_selection(sums):
    sums.input("b/1.json", "2")
    daemon = Daemon(sums, "jobs/job.py", "b", "--watch")
    daemon.gives({"b": 2}, "job.selected")
    sums.input("b/2.json", "3")
    daemon.gives({"b": 5}, "job.selected")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "typo=1"], "no job reads the parameter typo"),
        (["jobs/other.py", "--name", "one"], "one name"),
        (["jobs/other.py", "--changes"], "one job's results"),
    ],
)
def test_wrong_usage_ends_it(sums, options, message):
    sums.job(SUMS, "other")
    assert message in sums.mrun("watch", "jobs/job.py", *options, status=2).stderr


def test_it_queues_for_the_job_and_holds_it_only_while_it_runs(project, daemon):
    with open(project.root / "fs/reduce/job/.store/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        project.input("a/1.json", "2")
        daemon.says("another run holds job")
    daemon.gives({"a": 2})


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_cleanly(project, daemon, number):
    workers = daemon.workers()
    daemon.process.send_signal(number)
    assert daemon.process.wait(30) == 128 + number
    assert not any(map(psutil.pid_exists, workers))
    assert "Traceback" not in daemon.said
    assert project.run()["mapped"] == 0


def test_updates_leave_no_files_behind(project, daemon):
    def usage():
        with open(project.root / "fs/reduce/job/.store/lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            segments = os.listdir(project.root / "fs/reduce/job/.store/segments")
            return psutil.Process(daemon.process.pid).num_fds() + len(segments)

    before = usage()
    for number in range(2, 32):
        project.input("a/1.json", str(number))
        daemon.gives({"a": number})
    assert usage() < before + 15


def test_the_live_view(sums):
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    env = sums.env | {"TERM": "xterm", "COLUMNS": "80", "NO_COLOR": "1"}
    process = sums.start("watch", "jobs/job.py", stderr=theirs, env=env)
    screen = bytearray()

    def shows(text):
        with suppress(BlockingIOError):
            screen.extend(os.read(ours, 1 << 16))
        return text in screen

    eventually(lambda: shows(b'"a": 1') and shows(b"current"))
    sums.input("b/1.json", "{")
    eventually(lambda: shows(b"failed") and shows(b"b/1.json"))
    sums.input("b/1.json", "2")
    eventually(lambda: shows(b'"b": 2'))
    process.terminate()
    eventually(lambda: shows(b"\x1b[?25h"))  # The cursor is back.
    assert process.wait(30) == 143
    os.close(ours)
    os.close(theirs)
