"""Batches that are gathered across records, and paid calls that outlive their record or run."""

import re
import signal
import subprocess

import pytest
from harness import eventually
from supervised import job, logged
from terminal import screen

import mr_cli

THREADS = {"define": "def", "wait": "time.sleep", "ask": ""}
TASKS = {"define": "async def", "wait": "await asyncio.sleep", "ask": "await"}
styles = pytest.mark.parametrize("style", [THREADS, TASKS], ids=["threads", "tasks"])

BATCHED = """
    import asyncio
    from mr_cli import memo
    FORMAT, OUTPUT, CONCURRENCY, MAX_BAD_RECORDS = "text", "jsonl", {width}, 1
    @memo(batch=8)
    {define} shout(words, end):
        log(f"{{os.getpid()}}:{{len(words)}}")
        {wait}(0.01)
        if "bad" in words:
            raise ValueError("refused")
        return [word.upper() + end for word in words]
    {define} map(name, text):
        return name, {ask} shout(text.split(), {end})
"""


def texts(project, number):
    words = {f"{n:03}": [f"w{n}x{k}" for k in range(1 + n % 3)] for n in range(number)}
    for name, some in words.items():
        project.input(name, " ".join(some))
    return words


def sizes(project):
    return [int(line.split(":")[1]) for line in logged(project)]


@styles
def test_batches_are_filled_from_many_files_in_one_process(project, style):
    words = texts(project, 120)
    project.input("twin", "w0x0 w1x1")
    job(project, BATCHED.format(width=16, end="'!'", **style))
    (use,) = project.run("-j2")["memos"].values()
    expected = {name: [f"{word.upper()}!" for word in some] for name, some in words.items()}
    assert project.results() == {**expected, "twin": ["W0X0!", "W1X1!"]}
    assert (use["calls"], use["hits"], sum(sizes(project))) == (240, 2, 240)
    assert max(sizes(project)) == 8 and len(sizes(project)) <= 1.2 * 240 / 8
    assert len({line.split(":")[0] for line in logged(project)}) == 1


@styles
def test_calls_whose_other_arguments_differ_share_no_batch(project, style):
    words = texts(project, 30)
    job(project, BATCHED.format(width=3, end="name[-1]", **style))
    project.run()
    expected = {name: [word.upper() + name[-1] for word in some] for name, some in words.items()}
    assert project.results() == expected


@styles
def test_only_the_owner_of_a_failing_item_is_bad(project, style):
    words = texts(project, 12)
    project.input("003", "fine bad")
    job(project, BATCHED.format(width=16, end="''", **style))
    assert project.run()["skipped"] == 1
    assert set(project.results()) == set(words) - {"003"}


def test_a_batch_goes_though_a_lock_keeps_the_other_calls_away(project):
    project.input("a", "".join(f"{number}\n" for number in range(40)))
    job(
        project,
        """
        import threading
        from mr_cli import memo
        FORMAT, OUTPUT, CONCURRENCY, LOCK = "jsonl", "jsonl", 8, threading.Lock()
        @memo(batch=8)
        def doubled(numbers):
            return [2 * number for number in numbers]
        def map(name, number):
            with LOCK:
                return number, doubled([number])[0]
        """,
    )
    project.run()
    assert project.results() == {number: 2 * number for number in range(40)}


@pytest.mark.parametrize("item", ["path", "str(path)"])
def test_an_input_in_a_batch_counts_for_its_own_item_alone(project, item):
    for name in "abcd":
        project.input(name, name)
    project.job(f"""
        from mr_cli import memo
        FORMAT, OUTPUT, CONCURRENCY = "path", "jsonl", 4
        @memo(batch=4)
        def read(paths):
            return [(open(path).read(), len(paths)) for path in paths]
        def map(name, path):
            return name, list(read([{item}])[0])
    """)
    project.run()
    project.input("b", "new")
    assert project.run()["mapped"] == 1
    (use,) = project.run("--full")["memos"].values()
    assert use["calls"] == 0
    assert project.results() == {"a": ["a", 4], "b": ["new", 1], "c": ["c", 4], "d": ["d", 4]}


@pytest.mark.parametrize("setting", ["", "CONCURRENCY = 4"])
@pytest.mark.parametrize("cancel", [False, True], ids=["left running", "cancelled"])
def test_a_paid_call_is_kept_though_its_record_has_failed(project, setting, cancel):
    project.input("a", "one two bad")
    project.input("b", "")
    job(
        project,
        f"""
        import asyncio
        from mr_cli import memo
        FORMAT, MAX_BAD_RECORDS = "text", 1
        {setting}
        @memo(version=1)
        async def ask(word):
            await asyncio.sleep(0.1)
            assert word != "bad"
            log(word)
            await asyncio.sleep(0.7)
        async def map(name, text):
            tasks = [asyncio.ensure_future(ask(word)) for word in text.split()]
            try:
                return name, await asyncio.gather(*tasks)
            finally:
                for task in tasks * {cancel}:
                    task.cancel()
        """,
    )
    assert project.run()["skipped"] == project.run("--retry-skipped")["skipped"] == 1
    assert sorted(logged(project)) == ["one", "two"]


STOPPED = """
    from mr_cli import memo
    FORMAT, OUTPUT, CONCURRENCY, DEPENDS = "lines", "jsonl", 3, "!go"
    @memo(version=1)
    def ask(line):
        log(line)
        while not os.path.exists("go"):
            time.sleep(0.01)
        return line
    def map(name, line):
        return line, ask(line)
"""


@pytest.mark.parametrize(
    ("signals", "billed"),
    [([signal.SIGINT], 5), ([signal.SIGTERM], 5), ([signal.SIGINT, signal.SIGTERM], 8)],
)
def test_the_first_signal_waits_for_paid_calls_and_the_second_does_not(project, signals, billed):
    project.input("a", "1\n2\n3\n4\n5\n")
    job(project, STOPPED)
    process = project.start("-q", "job", stderr=subprocess.PIPE)
    eventually(lambda: len(logged(project)) == 3)
    process.send_signal(signals[0])
    assert "waiting up to 60 s" in process.stderr.readline()
    for second in signals[1:]:
        process.send_signal(second)
        process.wait(20)
    project.write("go", "")
    assert process.wait(20) == 128 + signals[-1]
    assert len(logged(project)) == 3
    project.run()
    assert len(logged(project)) == billed


def test_the_bar_shows_calls_hits_and_the_time_left(project):
    project.input("a", "".join(f"{number // 2}\n" for number in range(60)))
    job(
        project,
        """
        from mr_cli import memo
        FORMAT, CONCURRENCY = "lines", 3
        @memo
        def ask(line):
            time.sleep(0.12)
        def map(name, line):
            ask(line)
        """,
    )
    shown = screen(project, "mrun job", both=True)
    assert re.search(r"\d:\d\d:\d\d left", shown)
    assert re.search(r"[1-9]\d* calls,\s.*?[1-9]\d* hits", shown, re.S)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mr_cli.run(None), "got None, but a job is a name"),
        (lambda: mr_cli.run("job", ["a", "b"]), r"got \['a', 'b'\], but an input is a path"),
        (lambda: mr_cli.run("job", {"top": 5}), "options by keyword"),
        (lambda: mr_cli.run("job", inputs=3), "got 3, but an input"),
        (lambda: mr_cli.results(len), "but a job is a name"),
        (lambda: mr_cli.simulate("job", ["a"]), "a dict from names to contents"),
    ],
)
def test_a_wrong_argument_from_python_gets_a_sentence(call, message):
    with pytest.raises(mr_cli.MrunError, match=message):
        call()
