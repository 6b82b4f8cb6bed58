"""What a later run redoes, and what it leaves."""

import json
import os
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

import pytest

from mr_cli.base.disk import Disk
from mr_cli.base.layout import Layout
from mr_cli.base.worker_environment import ENVIRONMENT
from mr_cli.store.store import Store

WORDS = """
    FORMAT = "lines"

    def log(call):
        with open("calls.log", "a") as file:
            print(call, file=file)

    def map(name, line):
        log(f"map {name}")
        yield line, 1

    def reduce(key, values):
        log(f"reduce {key}")
        return sum(values)
"""


def calls(project):
    """Those since the last look."""
    log = project.root / "calls.log"
    found = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return found


@pytest.fixture
def words(project):
    project.input("a.txt", "x\ny\n")
    project.input("b.txt", "y\nz\n")
    project.job(WORDS)
    project.run()
    calls(project)
    return project


def test_no_change_and_touch_call_nothing_and_rewrite_nothing(words):
    result = words.root / "fs/result/job/x.json"
    before = result.stat()
    for _ in range(2):
        report = words.run()
        assert (report["mapped"], report["reduced"], report["changed"]) == (0, 0, 0)
        (words.root / "fs_map/a.txt").touch()
    assert calls(words) == []
    assert (result.stat().st_ino, result.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_an_edit_that_keeps_size_and_mtime_is_seen(words):
    path = words.root / "fs_map/a.txt"
    before = path.stat()
    path.write_text("w\ny\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    report = words.run()
    assert set(calls(words)) == {"map a.txt", "reduce w"}
    assert (report["changed"], report["reason"]) == (2, "a.txt changed")
    assert words.results() == {"w": 1, "y": 2, "z": 1}


def test_a_key_whose_last_value_goes_goes(words):
    (words.root / "fs_map/b.txt").unlink()
    assert words.run()["reason"] == "b.txt removed"
    assert calls(words) == ["reduce y"]
    assert sorted(words.published()) == [
        *("reduce/job/x.jsonl", "reduce/job/y.jsonl", "result/job/x.json", "result/job/y.json")
    ]


def test_an_append_maps_only_the_tail(project):
    path = project.input("big.log", f"{'x' * 999}\n" * 9000)
    project.job("""
        FORMAT = "lines"

        def map(name, line):
            print()
            yield len(line), 1

        def combine(key, values):
            return sum(values)
    """)
    assert project.mrun("jobs/job.py", "-q").stderr.count("\n") == 9000
    with path.open("a") as file:
        file.write("tail\n")
    assert project.mrun("jobs/job.py", "-q").stderr.count("\n") < 3000
    assert project.results() == {"999": 9000, "4": 1}


def test_other_workers_or_memory_map_nothing_and_change_no_byte(words):
    before = words.published()
    for options in (["-j", "1"], ["-j", "5", "--memory", "1MB"]):
        assert words.run(*options)["changed"] == 0
    assert (calls(words), words.published()) == ([], before)


def test_full_maps_everything(words):
    report = words.run("--full")
    assert (report["mapped"], report["reduced"], report["changed"]) == (2, 3, 0)


def test_counters_stay_right(project):
    project.job("""
        from mr_cli import count
        FORMAT = "lines"

        def map(name, line):
            count("lines")
            yield line, 1

        def reduce(key, values):
            count("repeats", len(values) - 1)
            return 1
    """)
    project.input("a.txt", "x\ny\n")
    project.input("b.txt", "x\ny\nz\n")
    assert project.run()["counters"] == {"lines": 5, "repeats": 2}
    project.input("b.txt", "y\n")
    assert project.run()["counters"] == {"lines": 3, "repeats": 1}
    assert project.run()["counters"] == {"lines": 3, "repeats": 1}


SUM = """
    OUTPUT = "jsonl"

    def map(name, data):
        yield "total", int(data)
        yield name, 1

    def combine(key, values):
        print("combine", key, len(values))
        return sum(values)
"""
UNREDUCE = """
    def unreduce(key, total, value):
        print("unreduce", key, 1)
        return total - value
"""


def test_an_update_costs_few_calls_however_many_inputs_there_are(project):
    project.job(SUM, "tree")
    project.job(SUM + UNREDUCE, "inverse")
    costs = {}
    for start, size in ((0, 100), (100, 1000), (1000, 20_000)):
        for number in range(start, size):
            project.input(f"{number:05}", "1")
        for job in ("tree", "inverse"):
            project.input("00042", "1")
            project.run(job=job)
            project.input("00042", "5")
            rows = [line.split() for line in project.fail("-q", job=job, status=0).splitlines()]
            assert {key for _, key, _ in rows} == {"total"}
            assert sum(int(values) for _, _, values in rows) < 1100
            assert project.results(job)["total"] == size + 4
            costs[job, size] = Counter(function for function, _, _ in rows)
    assert [costs["tree", size]["combine"] for size in (100, 1000, 20_000)] == [2, 2, 3]
    for size in (100, 1000, 20_000):
        assert costs["inverse", size] == {"combine": 2, "unreduce": 1}


LINE_COUNT = """
    FORMAT = "lines"
    OUTPUT = "jsonl"

    def map(name, line):
        yield line, 1

    def combine(key, values):
        return sum(values)
"""


def partitions(project):
    with Store(Layout.of(str(project.root)).store("job"), None, Disk()).reading() as store:
        return {partition[:2]: partition.blocks for partition in store.state.partitions}


def hashes_in_workers(keys):
    script = "import sys; print(*map(hash, sys.stdin.read().splitlines()))"
    options = {"input": "\n".join(keys), "text": True, "env": os.environ | ENVIRONMENT}
    return map(int, subprocess.check_output([sys.executable, "-c", script], **options).split())


def test_only_a_partition_that_outgrows_its_budget_splits(project):
    project.job(LINE_COUNT)
    keys = [f"key {number}" for number in range(60_000)]
    project.input("few.txt", "\n".join(keys[:500]))
    project.run("--memory", "500kB", "-j", 2)
    before = partitions(project)
    crowded = [key for key, code in zip(keys, hashes_in_workers(keys)) if 0 <= code < 1 << 59]
    project.input("many.txt", "\n".join(crowded))
    assert project.run("--memory", "500kB", "-j", 2)["reduced"] == len(crowded)
    after = partitions(project)
    assert before.keys() - after.keys() == {(5, 0)}
    assert all(prefix >> depth - 5 == 0 for depth, prefix in after.keys() - before.keys())
    assert all(after[name] == before[name] for name in before.keys() & after.keys())
    project.mrun("verify", "jobs/job.py")


def test_one_key_past_the_budget_is_named(project):
    for number in range(4):
        project.input(str(number), "")
    project.job("""
        def map(name, data):
            for number in range(20_000):
                yield "hot", f"{number:>500}"

        def reduce(key, values):
            return len(values)
    """)
    message = project.fail("--memory", "32MB")
    assert "'hot'" in message
    assert "combine" in message


@pytest.mark.parametrize("setting", ["", "CONCURRENCY = 4"])
def test_short_and_long_leaves_keep_their_order_through_updates(project, setting):
    project.job(f"""
        from mr_cli import count
        FORMAT = "json"
        OUTPUT = "jsonl"
        {setting}

        def map(name, number):
            if number % 7 == 0:
                count("sevens")
            for _ in range(70 if number % 5 == 0 else number % 3):
                yield "all", f"{{number}} "

        def combine(key, texts):
            return "".join(texts)
    """)
    numbers, changed = {}, {f"{at:03}": at for at in range(300)}
    for step in (1, 2, 3):
        numbers |= changed
        for name, number in changed.items():
            project.input(name, str(number))
        report = project.run()
        each = (f"{n} " * (70 if n % 5 == 0 else n % 3) for n in numbers.values())
        assert project.results() == {"all": "".join(each)}
        assert report["counters"] == {"sevens": sum(n % 7 == 0 for n in numbers.values())}
        assert report["mapped"] == len(changed)
        changed = {f"{at:03}": 1001 * step + at for at in range(step, 300, 31)}


def test_a_store_of_another_format_is_rebuilt_with_a_message(words):
    with closing(sqlite3.connect(words.root / "fs/reduce/job/.store/catalog.sqlite")) as catalog:
        catalog.execute("PRAGMA user_version = 999")
    done = words.mrun("jobs/job.py", "--json", "-q")
    assert "format version 999" in done.stderr
    assert json.loads(done.stdout)["mapped"] == 2
    assert words.results() == {"x": 1, "y": 2, "z": 1}


@pytest.mark.parametrize("function", ["reduce", "combine"])
def test_an_edit_to_an_equal_key_or_value_shows(project, function):
    project.job(f"""
        FORMAT = "json"
        OUTPUT = "jsonl"

        def map(name, pair):
            yield pair

        def {function}(key, values):
            return values[0]
    """)
    for key, value in (("1", "0"), ("1.0", "0"), ("1.0", "0.0"), ("1.0", "-0.0"), ("true", "-0.0")):
        project.input("a.json", f"[{key}, {value}]")
        project.run()
        assert (
            project.published()["result/job.jsonl"].decode() == f'{{"key":{key},"value":{value}}}\n'
        )


def test_unreduce_gives_way_to_floats_and_lets_a_key_vanish(project):
    project.job("""
        FORMAT = "json"

        def map(name, number):
            yield name[0], number

        def combine(key, values):
            return sum(values)

        def unreduce(key, total, value):
            return total - value
    """)
    project.input("b", "0")
    # Taking 10**17 back out of a float total would lose the 0.5.
    for number in (10**17, 0.5, 3):
        project.input("a", str(number))
        project.run()
        assert repr(project.results()["a"]) == repr(number)
    (project.root / "fs_map/b").unlink()
    project.run()
    assert project.results() == {"a": 3}


def test_an_update_that_workers_sort_in_ranges_leaves_the_pages_of_a_first_run(project):
    project.job("""
        FORMAT, OUTPUT = "lines", "jsonl"
        def map(name, line): yield line, 1
        def combine(key, counts): return sum(counts)
    """)
    # The second text changes and adds a few results in every page, and the last deletes most pages.
    texts = {"a": range(0, 40_000, 2), "b": range(0, 40_000, 197)}
    for name, numbers in [*texts.items(), ("a", range(0, 40_000, 50))]:
        project.input(name, "".join(f"{number}\n" for number in numbers))
        updated = project.run("-j", "4")
        assert project.run("--full", "-j", "1")["digest"] == updated["digest"]
