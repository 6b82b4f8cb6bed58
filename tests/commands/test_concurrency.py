"""`CONCURRENCY` and `async def map`."""

import re
import sys

import pytest
from harness import eventually
from supervised import job, logged
from terminal import screen

# Each call logs its start and its end. It waits longer for an early record, to upset the order.
JOB = """
    import asyncio
    from mr_cli import count
    FORMAT, OUTPUT, MAX_BAD_RECORDS = "jsonl", "jsonl", 2
    {setting}
    {define} map(name, number):
        log("+")
        {wait}({seconds} * (2 - number % 10 / 10))
        log("-")
        count("calls")
        if number == 13:
            raise ValueError("unlucky")
        value = [number]
        yield number % 2, value
        value.append(open("side").read())
        yield 2, value
    def reduce(key, values):
        return values
"""
THREADS = {"define": "def", "wait": "time.sleep"}
TASKS = {"define": "async def", "wait": "await asyncio.sleep"}


def most_in_flight(project):
    running = most = 0
    for mark in logged(project):
        running += 1 if mark == "+" else -1
        most = max(most, running)
    (project.root / "log").unlink()
    return most


@pytest.mark.parametrize("style", [THREADS, TASKS], ids=["threads", "tasks"])
@pytest.mark.parametrize("files", [1, 70])
def test_calls_overlap_up_to_the_limit_and_give_the_same_results(project, style, files):
    project.write("side", "a")
    for file in range(files):
        numbers = range(file * 70 // files, (file + 1) * 70 // files)
        project.input(f"{file:02}", "".join(f"{number}\n" for number in numbers))
    job(project, JOB.format(setting="", seconds=0, **style))
    plain = project.run("-j", 1)
    assert most_in_flight(project) == 1

    job(project, JOB.format(setting="CONCURRENCY = 7", seconds=0.03, **style))
    report = project.run("-j", 3)
    assert most_in_flight(project) == 7
    assert (report["counters"], report["skipped"]) == ({"calls": 69}, 1)
    assert report["digest"] == plain["digest"]
    assert project.results()[2][:2] == [[0, "a"], [1, "a"]]
    project.write("side", "b")
    assert "side changed" in project.mrun("status", "job").stdout


@pytest.mark.parametrize("style", [THREADS, TASKS], ids=["threads", "tasks"])
def test_a_failure_keeps_the_calls_in_flight_and_a_timeout_names_its_record(project, style):
    source = """
        import asyncio
        FORMAT, CONCURRENCY, TIMEOUT = "jsonl", 5, 1.5
        {define} map(name, number):
            log(number)
            if number == 7 and flag("down"):
                raise RuntimeError("503")
            {wait}(60 if number == 99 else 0.05)
            return number, 1
    """
    job(project, source.format(**style))
    project.input("q", "".join(f"{number}\n" for number in range(20)))
    down = project.write("down", "")
    assert "map failed on q:8" in project.fail()
    down.unlink()
    project.run()
    assert sorted(map(int, logged(project))) == sorted([*range(20), 7])
    assert "1 result" in project.mrun("try", "job", project.input("one", "5\n")).stdout
    project.input("r", "98\n99\n100\n")
    assert "map on r:2 took longer than the TIMEOUT" in project.fail()


STRAGGLER = """
    import asyncio
    FORMAT, OUTPUT, CONCURRENCY = "jsonl", "jsonl", 4
    {define} map(name, number):
        log(number)
        while number == 2 and flag("stuck"):
            {wait}(0.01)
        {wait}(0.012)
        if number == 250 and flag("crash"):
            os.system("rm crash")
            os._exit(1)
        return number % 3, number / 7
    def combine(key, values):
        return sum(values)
"""


def numbers(project, files):
    for file in range(files):
        some = range(file * 300 // files, (file + 1) * 300 // files)
        project.input(f"{file:03}", "".join(f"{number}\n" for number in some))


@pytest.mark.parametrize(("style", "files"), [(THREADS, 1), (TASKS, 300)], ids=["threads", "tasks"])
def test_calls_flow_and_are_handed_in_while_one_is_stuck(project, style, files):
    job(project, STRAGGLER.format(**style))
    numbers(project, files)
    stuck = project.write("stuck", "")
    run = project.start("job", "-q", "-j", 1)
    eventually(lambda: len(logged(project)) == 300)
    run.kill(), run.wait(), stuck.unlink()
    digest = project.run()["digest"]
    assert "2" in logged(project)[300:] and len(logged(project)) < 300 + 200
    job(project, STRAGGLER.format(**THREADS).replace("CONCURRENCY", "_").replace("0.012", "0"))
    assert project.run()["digest"] == digest


def test_a_worker_that_dies_loses_only_what_it_had_not_handed_in(project):
    job(project, STRAGGLER.format(**THREADS).replace("0.012", "0.02"))
    numbers(project, 1)
    project.write("crash", "")
    project.run("-j", 1)
    assert 300 < len(logged(project)) < 300 + 200
    assert sorted(project.results()) == [0, 1, 2]


def test_path_inputs_in_flight_are_no_side_files(project):
    project.job("""
        import time
        FORMAT, CONCURRENCY = "path", 4
        def map(name, path):
            time.sleep(0.02)
            return name, path.read_text()
    """)
    for name in "abcdef":
        project.input(name, name)
    project.run()
    project.input("c", "changed")
    assert project.run()["mapped"] == 1
    assert project.results()["c"] == "changed"


@pytest.mark.parametrize("setting", ["CONCURRENCY = 4", "MAX_BAD_RECORDS = 2"])
def test_another_calls_input_is_a_side_file(project, setting):
    source = f"""
        FORMAT = "path"
        {setting}
        def map(name, path):
            if flag("down") and name != "z.jpg":
                raise RuntimeError("503")
            return name, path.with_name("x.caption").read_text() if name == "x.jpg" else ""
    """
    job(project, source)
    for name in ("x.caption", "x.jpg", "z.jpg"):
        project.input(name, "old")
    if "BAD" in setting:
        down = project.write("down", "")
        project.run()
        down.unlink()
    project.run("--retry-skipped")
    project.input("x.caption", "new")
    project.run()
    assert project.results()["x.jpg"] == "new"


@pytest.mark.parametrize("setting", ["", "CONCURRENCY = 4"])
def test_what_a_calls_own_thread_pool_counts_stays_with_its_record(project, setting):
    project.job(f"""
        import time
        from concurrent.futures import ThreadPoolExecutor
        from mr_cli import count
        FORMAT = "lines"
        {setting}
        POOL = ThreadPoolExecutor(2)
        def map(name, line):
            time.sleep(0.002)
            return line, len(list(POOL.map(count, ["parts", "parts"])))
    """)
    project.input("q", "".join(f"{number}\n" for number in range(30)))
    assert project.run()["counters"] == {"parts": 60}
    project.input("q", "".join(f"{number}\n" for number in range(20)))
    assert project.run()["counters"] == {"parts": 40}


def test_progress_counts_records_and_its_clock_moves_during_a_long_call(project):
    project.job("""
        import time
        FORMAT = "jsonl"
        def map(name, number):
            time.sleep(2.2 if number == 39 else 0.02)
            return number, 1
    """)
    project.input("q", "".join(f"{number}\n" for number in range(40)))
    shown = screen(project, "mrun job -j 1", both=True)
    clocks = set(re.findall(r"0 of 1 input, 3\d of 40 records +(\S+?:\d\d:\d\d)", shown))
    assert len(clocks) >= 2
    assert "40 of 40 keys" in shown


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs subinterpreters")
def test_a_pool_of_interpreters(project):
    project.input("a", "abc")
    project.job("""
        from concurrent.futures import InterpreterPoolExecutor
        CONCURRENCY, OUTPUT = 2, "jsonl"
        def map(name, data):
            with InterpreterPoolExecutor(1) as pool:
                return name, pool.submit(len, data).result()
    """)
    project.run()
    assert project.results() == {"a": 3}
