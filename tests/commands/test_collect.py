"""`mrun collect` with the real logrotate, beside jobs, and on logs that are not tidy."""

import bz2
import gzip
import lzma
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import eventually
from rotations import Clock, Log, append, collect, copies

from mr_cli.base.compression import zstd
from mr_cli.base.errors import MrunError
from mr_cli.collect import index, log_files
from mr_cli.collect.copies import locked
from mr_cli.collect.names import rotation_of

LOGROTATE = shutil.which("logrotate", path=f"{os.environ['PATH']}:/usr/sbin")
COUNT = """
INPUT = "logs/app.log*"
FORMAT = "lines"
OUTPUT = "jsonl"

def map(name, line):
    return line, 1

def combine(line, counts):
    return sum(counts)
"""


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def log(project, clock):
    return Log(project.root / "log", clock)


def taken(log, *paths):
    """Collect, and return the text of each copy."""
    folder = log.path.parent.with_name("copies")
    outcome, _ = collect(folder, *(paths or [log.path]))
    assert outcome.problems == []
    return list(copies(folder).values())


@pytest.mark.skipif(not LOGROTATE, reason="logrotate is not installed")
@pytest.mark.parametrize(
    "directives",
    [
        "create",
        "nocreate,compress",
        "create,compress,delaycompress",
        "copytruncate",
        "copytruncate,compress,delaycompress",
        "create,compress,dateext,dateformat -%Y%m%d{day}",
        "create,compress,delaycompress,extension .log",
        "create,compress,olddir old,createolddir",
        "create,dateext,dateformat -%Y{day}",
        "copytruncate,compress,dateext,dateformat _week{day}-%Y",
        "nocreate,compress,olddir old,createolddir",
    ],
)
def test_real_logrotate(project, directives):
    live, folder, texts = project.write("log/app.log", ""), project.root / "fs_map/logs", []
    for day in range(10, 18):
        texts.append(b"header\n%d am\n%d pm%b" % (day, day, b"\n" * (day % 2)))
        for part in (texts[-1][:7], texts[-1][7:15], texts[-1][15:]):
            append(live, part)
            if day not in (12, 15):
                assert not collect(folder, live, *live.parent.glob("old/*"))[0].problems
        lines = "\n".join([*directives.format(day=day).split(","), "rotate 3"])
        settings = project.write("rotate.conf", f"{live} {{\n{lines}\n}}\n")
        settings.chmod(0o600)
        subprocess.run([LOGROTATE, "-f", "-s", project.root / "state", settings], check=True)
    append(live, b"header\n")
    collect(folder, live, *live.parent.glob("old/*"))
    assert list(copies(folder).values()) == [*texts, b"header\n"]
    assert [path.read_bytes()[0] for path in sorted(folder.glob("app*"))] == [0x1F] * 8 + [ord("h")]


def test_a_report_keeps_its_history(project):
    project.job(COUNT)
    project.write("log/app.log.2.gz", gzip.compress(b"a\n"))
    project.write("log/app.log.1", "b\nunended")
    live = project.write("log/app.log", "c\nha")
    before = {path: (path.stat().st_ctime_ns, path.read_bytes()) for path in live.parent.iterdir()}
    told = project.mrun("collect", "logs", "log/app.*").stderr
    assert told.startswith("fs_map/logs/: 4 new lines in app.log.0000001, ")
    assert {p: (p.stat().st_ctime_ns, p.read_bytes()) for p in live.parent.iterdir()} == before
    # The run needs no second attempt, though no name says that its file is compressed.
    assert project.mrun("jobs/job.py").stderr.count("\n") == 1
    assert project.results() == dict.fromkeys(["a", "b", "unended", "c"], 1)

    append(live, b"lf\n")
    (live.parent / "app.log.2.gz").unlink()
    live.rename(live.parent / "app.log.1")
    live.write_text("d\n")
    shutil.rmtree(project.root / "fs")
    assert project.mrun("collect", "-q", "--state", "volume", "logs", live).stderr == ""
    project.run()
    assert project.results() == dict.fromkeys(["a", "b", "unended", "c", "half", "d"], 1)


def test_wrong_usage_and_missing_logs(project):
    live = project.write("log/app.log", "a\n")
    project.input("logs/old.log", "b\n")
    for folder, file, message in [
        ("../jobs", live, "must lie inside"),
        ("logs", live.parent, "not a regular file"),
        ("logs", "fs_map/logs/old.log", "would read its lines twice"),
    ]:
        assert message in project.mrun("collect", folder, file, status=2).stderr
    told = project.mrun("collect", "logs", "log/typo.log", live, status=1).stderr
    assert "error: log/typo.log: there is no such log" in told
    assert copies(project.root / "fs_map/logs") == {"app.log.0000001": b"a\n", "old.log": b"b\n"}


def test_collectors_queue(project):
    live, folder = project.write("log/app.log", "a\n"), project.root / "fs_map/logs"
    folder.mkdir()
    with locked(str(folder), pytest.fail):
        both = [project.start("collect", "logs", live, stderr=subprocess.PIPE) for _ in range(2)]
        assert all("waiting" in process.stderr.readline() for process in both)
    assert [process.wait() for process in both] == [0, 0]
    assert copies(folder) == {"app.log.0000001": b"a\n"}


def test_a_watch_sees_each_line_arrive_once_and_stay(project, clock):
    project.job(COUNT)
    log, folder = Log(project.root / "log", clock, ["compress"]), project.root / "fs_map/logs"
    log.write(b"0\n")
    collect(folder, log.path)
    watch = project.start("watch", "jobs/job.py", "--changes", "-j1", stdout=subprocess.PIPE)
    assert "reset" in watch.stdout.readline()
    with ThreadPoolExecutor() as pool:
        output = pool.submit(watch.stdout.read)
        try:
            for number in range(1, 60):
                log.write(b"%d\n" % number)
                collect(folder, log.path)
                if number % 7 == 0:
                    log.rotate()
            eventually(lambda: len(project.results()) == 60)
        finally:
            watch.terminate()
    changes = [line for line in output.result().splitlines() if "key" in line]
    assert len(changes) == len(set(changes))
    assert all(line.endswith('"value":1}') for line in changes)


def test_a_run_reads_little_more_than_what_is_new(log, monkeypatch):
    log.style = {"compress"}
    for _ in range(3):
        log.rotate()
        log.write(os.urandom(200_000).hex().encode() + b"\n")
    for number in range(2):
        taken(log)
        log.write(b"%d\n" % number)
    sizes, pread = [], os.pread
    monkeypatch.setattr(log_files.os, "pread", lambda *how: sizes.append(how[1]) or pread(*how))
    assert taken(log) == log.texts[1:]
    assert 0 < sum(sizes) < 100_000
    sizes.clear()
    taken(log)
    assert sum(sizes) < 2000


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="only Linux tells who has a file open")
def test_a_file_that_a_reader_holds_is_never_appended_to(log):
    log.write(b"a\n")
    taken(log)
    with log.path.parent.with_name("copies").joinpath("app.log.0000001").open("rb") as reader:
        for line in (b"b\n", b"c\n", b"d\n"):
            log.write(line)
            assert taken(log) == log.texts
        assert reader.read() == b"a\n"


def test_a_writer_may_go_on_after_the_rename(log, clock):
    log.write(b"a\nb")
    log.rotate()
    assert taken(log) == [b"a\n"]
    log.write(b"b\nc", late=True)
    assert taken(log) == [b"a\nbb\n"]
    clock.sleep(4000)
    assert taken(log) == [b"a\nbb\nc"]
    log.write(b"c\n", late=True)
    log.write(b"d\n")
    assert taken(log) == [b"a\nbb\ncc\n", b"d\n"]


def test_an_unended_line_is_taken_before_empty_rotations_push_it_out(log):
    log.write(b"a")
    log.rotate()
    log.rotate()
    assert taken(log) == [b"a"]


def test_truncation(log):
    log.write(b"a\nb\ngap\n")
    taken(log)
    # copytruncate lost the last line, and the writer does not append.
    log.path.with_name("app.log.1").write_bytes(b"a\nb\n")
    log.path.write_bytes(b"\0" * 8 + b"c\n")
    assert taken(log) == [b"a\nb\ngap\n", b"c\n"]
    log.path.with_name("app.log.1").unlink()
    log.path.with_name("app.log.1.gz").write_bytes(gzip.compress(b"\0" * 8 + b"c\nd\n"))
    log.path.write_bytes(b"e\n")
    assert taken(log)[1:] == [b"c\nd\n", b"e\n"]
    for text in (b"f\n", b"", b"f\n"):  # As with `> app.log`, which keeps the inode.
        log.path.write_bytes(b"")
        log.write(text)
        found = taken(log)
    assert found[2:] == [b"e\n", b"f\n", b"f\n"]


def test_a_reused_inode_with_the_same_first_and_last_lines(log):
    ends = b"same\n" * 2000
    log.style = {"copytruncate"}
    log.write(ends + b"one\n" + ends)
    taken(log)
    log.rotate()
    log.write(ends + b"two\n" + ends)
    assert taken(log) == log.texts


def test_logs_that_are_moved_restored_or_packed_anew(log, clock):
    for text in (b"a\n", b"b\n", b"c\n", b"d\n"):
        log.write(text)
        log.rotate()
    log.write(b"e\n")
    taken(log)
    for path, extension, pack in zip(log.rotated, ["bz2", "xz", "zst"], [bz2, lzma, zstd]):
        path.with_name(f"{path.name}.{extension}").write_bytes(pack.compress(path.read_bytes()))
        path.unlink()
    assert taken(log) == log.texts
    moved = shutil.copytree(
        log.path.parent, log.path.parent.with_name("moved"), copy_function=shutil.copy
    )
    shutil.rmtree(log.path.parent)
    append(moved / "app.log", b"f\n")
    assert taken(log, moved / "app.log") == [*log.texts[:4], b"e\nf\n"]
    (moved / "app.log").rename(moved / "yesterday")
    (moved / "app.log").write_bytes(b"e\n")
    assert taken(log, *moved.iterdir()) == [*log.texts[:4], b"e\nf\n", b"e\n"]


def test_logs_with_one_name_and_one_text_stay_apart(log, clock):
    other = Log(log.path.parent.with_name("other"), clock)
    for each in (log, other):
        each.write(b"started\n")
        taken(each)
    other.write(b"b\n")
    log.write(b"a\n")
    assert taken(log, other.path, log.path) == [b"started\na\n", b"started\nb\n"]


def test_dated_files_and_utf16(log):
    first, second = (log.path.with_name(f"day-2026-01-0{day}.csv") for day in (1, 2))
    first.write_bytes("a\n\u0a0a\u0100".encode("utf-16"))
    assert taken(log, first) == ["a\n".encode("utf-16")]
    second.write_bytes(b"b\r\nc\r")
    assert taken(log, first) == [first.read_bytes(), b"b\r\n"]


def test_a_damaged_source_holds_up_no_other(log, clock):
    folder, packed = log.path.parent.with_name("copies"), log.path.with_name("app.log.1.gz")
    packed.write_bytes(gzip.compress(b"a\n")[:-4])
    clock.touch(packed)
    log.write(b"b\n")
    assert taken(log) == [b"b\n"]
    clock.sleep(100)
    (problem,) = collect(folder, log.path)[0].problems
    assert "app.log.1.gz: " in problem and "cut short" in problem
    packed.write_bytes(gzip.compress(b"a\n"))
    assert taken(log) == [b"b\n", b"a\n"]


def test_a_damaged_index_is_rebuilt_and_a_later_one_refused(log, monkeypatch):
    folder = log.path.parent.with_name("copies")
    log.write(b"a\n")
    taken(log)
    append(folder / ".collect/index", b" ")
    assert ["is damaged" in text for text in collect(folder, log.path)[1]] == [True]
    assert taken(log) == [b"a\n"]
    monkeypatch.setattr(index, "VERSION", 0)
    with pytest.raises(MrunError, match="later mrun"):
        taken(log)


def test_a_copy_is_no_more_readable_than_its_source(log):
    root, umask = log.path.parent.parent, os.umask(0o022)
    root.parent.chmod(0o755)
    public = all(folder.stat().st_mode & 0o011 == 0o011 for folder in root.parents)
    try:
        for file, folder, expected in [
            (0o666, 0o755, 0o644),
            (0o640, 0o755, 0o640),
            (0o604, 0o755, 0o600),
            (0o644, 0o750, 0o640),
            (0o644, 0o700, 0o600),
        ]:
            log.write(b"a\n")
            log.path.chmod(file)
            log.path.parent.chmod(folder)
            taken(log)
            mode = (root / "copies/app.log.0000001").stat().st_mode & 0o777
            assert mode == (expected if public else 0o600)
    finally:
        os.umask(umask)
    assert (root / "copies/.collect").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    "names",
    [
        "a.log.10.gz a.log.gz.3 a.log.2 a.log.0 a.log-20260131.XZ a.log-20260201 a.log",
        "a.2.log.gz a.1.log a-2026-01-01-9.log.gz a-2026-01-01-10.log a.log",
        "syslog.old syslog-1767225600 syslog-1767225601 syslog",
        "0.log.20260101-120000.gz 0.log.20260101-130000 0.log",
    ],
)
def test_the_names_of_rotations(names):
    names = names.split()
    found = [rotation_of(name, names) for name in names]
    assert {rotation.log for rotation in found} == {names[-1]}
    assert found == sorted(set(found))
    for name in ("worker-1.log", "node.1.log", "host-10.0.0.1", "job-12345678.out"):
        assert rotation_of(name, names).log == name


@pytest.mark.parametrize("style", ["", "compress", "delaycompress", "copytruncate dateext"])
def test_rotations_with_one_text_are_told_apart_after_their_mtimes_change(log, clock, style):
    log.style = set(style.split())
    for day, line in enumerate([b"a\n", b"", b"", b"b\n", b"", b"a\n", b"", b"", b"c\n", b""]):
        log.write(b"header\n" + line)
        log.rotate()
        for path in log.rotated:
            clock.touch(path)
        clock.sleep(4000)
        if day % 3:
            assert taken(log) == log.texts[:-1], day


@pytest.mark.parametrize(
    ("name", "rotated"),
    [
        ("app.8080.log", "app.8080.log.1"),
        ("app-2026-03-14.log", "app-2026-03-14.log.1"),
        ("web.log", "web.log-14-03-2026"),
    ],
)
def test_logs_and_rotations_with_unusual_names(log, name, rotated):
    append(log.path, b"other\n")
    append(live := log.path.with_name(name), b"1\n")
    taken(log, log.path, live)
    append(live, b"2\n")
    live.rename(live.with_name(rotated))
    append(live, b"3\n")
    assert sorted(taken(log, log.path, live)) == [b"1\n2\n", b"3\n", b"other\n"]


def test_a_rotation_that_is_not_found_is_warned_of(project):
    live = project.write("log/app.log", "1\n")
    project.mrun("collect", "logs", live)
    live.rename(project.root / "archived")
    live.write_text("2\n")
    assert "no rotation has its earlier lines" in project.mrun("collect", "logs", live).stderr
