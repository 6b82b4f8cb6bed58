"""`mrun collect` follows a log by what it is: through links, odd names, archives and deletions."""

import gzip
import os
import shutil
import sys
import tarfile
import time
import zipfile

import pytest
from rotations import Clock, append, collect, copies, pack, point

from mr_cli.collect.birth import born_ns


@pytest.fixture
def logs(project):
    (project.root / "log").mkdir()
    return project.root / "log"


def age(path):
    os.utime(path, (time.time() - 7200,) * 2)


def taken(logs, *paths, warned=0):
    outcome, warnings = collect(logs.with_name("copies"), *paths)
    assert (outcome.problems, len(warnings)) == ([], warned)
    return list(copies(logs.with_name("copies")).values())


def by_command(project, *words):
    assert project.mrun("collect", "-q", "logs", *words).stderr == ""
    return list(copies(project.root / "fs_map/logs").values())


@pytest.mark.parametrize("name", ["access.log", "access-2026-03-{}.log"])
@pytest.mark.parametrize("first", [b"", b"1\n"])
@pytest.mark.parametrize("packed", [False, True])
def test_a_log_that_a_link_has_left_is_taken_to_its_end(logs, name, first, packed):
    old, new = (logs / day / name.format(day) for day in ("14", "15"))
    point(link := logs / "current", append(old, first))
    taken(logs, link)
    append(old, b"2\nunended")
    point(link, append(new, b"3\n"))
    if packed:
        pack(old, old.with_name(f"{old.name}.gz"))
    else:
        assert sorted(taken(logs, link)) == [first + b"2\n", b"3\n"]
        age(old)
    for _ in range(2):
        assert sorted(taken(logs, link)) == [first + b"2\nunended", b"3\n"]
    shutil.rmtree(old.parent)
    append(new, b"4\n")
    assert sorted(taken(logs, link)) == [first + b"2\nunended", b"3\n4\n"]


def test_a_link_to_a_folder_may_move_and_come_back(project, logs):
    for number, colour in enumerate(["blue", "green", "blue"]):
        append(logs / colour / "app.log", b"%d\n" % number)
        point(logs / "now", colour)
        by_command(project, "log/now/app.log")
        append(logs / colour / "app.log", b"late\n")
    assert by_command(project, "log/now/app.log") == [b"0\nlate\n2\nlate\n", b"1\nlate\n"]


def test_a_log_that_is_no_longer_named_is_left_alone(logs):
    one, other = append(logs / "a/app.log", b"1\n"), append(logs / "b/app.log", b"2\n")
    point(logs / "current", other)
    taken(logs, one)
    append(one, b"not wanted\n")
    assert taken(logs, logs / "current") == [b"1\n", b"2\n"]


def test_a_log_that_leaves_its_glob_is_taken_to_its_end(project, logs):
    append(logs / "other.log", b"other\n")
    task = append(logs / "task.log", b"1\n")
    by_command(project, "log/*.log")
    append(task, b"2\n").rename(logs / "task.done")
    assert by_command(project, "log/*.log") == [b"other\n", b"1\n2\n"]


@pytest.mark.parametrize(
    "name",
    [
        "app.log-2026{}",
        "app_week{}.txt",
        "@4000000065f2c1{}.s",
        "old/app.log.{}",
        "app.log_{}.gz",
        "2026-03/app-03-{}-2026-1.log.gz",
        "app.log.{}-x.zip",
    ],
)
def test_a_rotation_is_found_whatever_its_name(logs, monkeypatch, name):
    clock, live, texts = Clock(monkeypatch), logs / "app.log", []
    append(logs / "app-errors.log", b"header\nnot wanted\n")
    for week in range(13, 19):
        texts.append(b"header\n%d\n" % week)
        clock.touch(append(live, b"header\n"))
        if week not in (15, 16):
            assert taken(logs, live) == [*texts[:-1], b"header\n"]
        clock.touch(append(live, b"%d\n" % week))
        (target := logs / name.format(week)).parent.mkdir(exist_ok=True)
        if target.suffix in (".gz", ".zip"):
            live.rename(moved := logs / "moved")
            live.touch()  # While the old inode is still in use.
            pack(moved, target)
            clock.touch(target)
        else:
            live.rename(target)
    assert taken(logs, live) == texts


def test_a_rotation_is_found_without_the_index(logs):
    taken(logs, live := append(logs / "app.log", b"1\n"))
    shutil.rmtree(logs.with_name("copies") / ".collect")
    append(live, b"2\n").rename(logs / "app.log-202613")
    assert taken(logs, append(live, b"3\n")) == [b"1\n2\n", b"3\n"]


def test_neither_a_neighbour_nor_a_backup_is_taken_for_a_rotation(logs):
    live = append(logs / "app.log", b"header\n")
    taken(logs, live)
    append(logs / "app2.log", b"header\nanother program\n")
    live.write_bytes(b"1\n")
    assert taken(logs, live, warned=1) == [b"header\n", b"1\n"]
    live.rename(logs / "app.log~")  # As `rsync --backup` does.
    live.write_bytes(b"1\n2\n")
    assert taken(logs, live) == [b"header\n", b"1\n2\n"]


@pytest.mark.parametrize("names", ["mon tue wed", "task task task"])
def test_a_new_log_that_repeats_one_that_was_seen_to_go(project, logs, names):
    append(logs / "zother.log", b"other\n")
    for name in names.split():
        task = append(logs / f"{name}.log", b"backup ok\n")
        project.mrun("collect", "logs", "log/*.log")
        task.unlink()
        found = by_command(project, "log/*.log")
    assert found == [b"backup ok\n"] * 3 + [b"other\n"]


@pytest.mark.parametrize("back", ["a", "b"])
def test_a_log_that_was_seen_to_go_may_come_back(logs, back):
    live = append(logs / "a/app.log", b"1\n")
    assert born_ns(str(live)) <= live.stat().st_mtime_ns
    taken(logs, live)
    live.parent.rename(away := logs.with_name("away"))
    assert collect(logs.with_name("copies"), live)[0].problems
    away.rename(logs / back)
    assert taken(logs, append(logs / back / "app.log", b"2\n")) == [b"1\n2\n"]


@pytest.mark.parametrize("ending", [".tmp", ".gz.part"])
def test_a_rotation_is_compressed_by_way_of_another_name(project, logs, ending):
    rotated = append(logs / "0.log.20260314-092653", b"1\n")
    append(logs / "0.log", b"2\n")
    by_command(project, "log/0.log*")
    data, draft = gzip.compress(b"1\n"), rotated.with_name(rotated.name + ending)
    for size in (12, len(data)):
        draft.write_bytes(data[:size])
        assert by_command(project, "log/0.log*") == [b"1\n", b"2\n"]
    draft.rename(f"{rotated}.gz")
    rotated.unlink()
    assert by_command(project, "log/0.log*") == [b"1\n", b"2\n"]


def test_a_zipped_rotation(project, logs):
    text = b"".join(b"%d\n" % number for number in range(40_000))
    day = append(logs / "app_2026-03-14.log", text[:100_000])
    by_command(project, "log/app*")
    pack(append(day, text[100_000:]), logs / f"{day.name}.zip")
    append(logs / "app_2026-03-15.log", b"new\n")
    assert by_command(project, "log/app*") == [text, b"new\n"]


def test_what_is_not_the_text_of_one_log_is_refused(logs):
    live = append(logs / "app.log", b"1\n")
    with zipfile.ZipFile(logs / "app.log.1.zip", "w") as archive:
        for name in "ab":
            archive.writestr(name, "line\n")
    with tarfile.open(logs / "app.log.2.gz", "w:gz") as archive:
        archive.add(live, "app.log")
    append(logs / "app.log.3", b"\x04\x22\x4d\x18\n")
    append(logs / "app.log.4.zip", (logs / "app.log.1.zip").read_bytes()[:-30])
    for path in logs.iterdir():
        age(path)
    problems = sorted(collect(logs.with_name("copies"), live)[0].problems)
    reasons = ["holds 2 files", "is tar data", "is lz4 data", "is damaged"]
    assert [why in problem for why, problem in zip(reasons, problems, strict=True)] == [True] * 4
    assert copies(logs.with_name("copies")) == {"app.log.0000001": b"1\n"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_lines_that_end_in_cr(logs, encoding):
    mark, folder = "\ufeff" * (encoding != "utf-8"), logs.with_name("copies")
    live = append(logs / "app.log", mark.encode(encoding))
    for more, lines, text in [
        ("a\rb\rc", 2, "a\rb\r"),
        ("\r", 0, "a\rb\r"),
        ("\nd\r", 1, "a\rb\rc\r\n"),
    ]:
        assert collect(folder, append(live, more.encode(encoding)))[0].lines == lines
        assert list(copies(folder).values()) == [(mark + text).encode(encoding)]


@pytest.mark.parametrize("text", ["{age} {number}\n", "started\n"])
@pytest.mark.parametrize(
    "name", ["{age}{number}-json.log", "{age}{number}/0.log", "app.log-1{age}{number:08}"]
)
def test_the_work_is_in_proportion_to_the_number_of_logs(logs, monkeypatch, name, text):
    # A folder that has only just changed is listed again and again, until the clock has moved on.
    monkeypatch.setattr("mr_cli.base.stamps.cautious", lambda stamp, now_ns: stamp)

    def calls(size):
        count = 0

        def profile(*_):
            nonlocal count
            count += 1

        for age in (1, 2):
            shutil.rmtree(logs)
            paths = [logs / name.format(age=age, number=number) for number in range(size)]
            for number, path in enumerate(paths):
                append(path, text.format(age=age, number=number).encode())
                os.utime(path, (age * size + number,) * 2)
            sys.setprofile(profile)
            try:
                collect(logs.with_name(f"copies{size}"), *paths)
            finally:
                sys.setprofile(None)
        return count

    assert calls(200) < 6 * calls(40)
