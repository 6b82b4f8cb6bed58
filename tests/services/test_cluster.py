"""`--cluster`, on a real Dask scheduler whose workers run in other folders."""

import shutil
import signal
import subprocess
import sys

import pytest
from harness import eventually
from servers import HOST, Dask, environment, free_ports

# One process runs all of these, so that the shared cluster starts once.
pytestmark = pytest.mark.xdist_group("cluster")

WORDS = """
    from mr_cli import count
    FORMAT, OUTPUT = "lines", "jsonl"
    def map(name, line):
        count("lines")
        for place, word in enumerate(set(line.split())):  # The order depends on the hash seed.
            yield word, place
    def reduce(word, places):
        return places
"""

# Each call says which Dask worker it is under, then waits for the gate to open.
GATED = """
    import os, psutil, time
    FORMAT, OUTPUT, DEPENDS = "text", "jsonl", ["!{signs}", "!{gate}"]
    def map(name, text):
        os.system(f"mkdir -p {signs}/{{psutil.Process(os.getpgrp()).ppid()}}")
        while os.system("test -e {gate}"):
            time.sleep(0.05)
        yield name, text
"""


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with Dask(tmp_path_factory.mktemp("dask"), environment()) as servers:
        yield servers.start(workers=2)


@pytest.fixture
def flag(dask):
    return f"--cluster={dask.address}"


def fill(project, inputs=20):
    for number in range(inputs):
        project.input(f"{number}.txt", f"a b c d e w{number}\nw{number % 3} f g\n")


def start_gated(project, flag):
    """The run, the gate, and a function that gives the ids of the workers that have had a call."""
    gate, signs = project.root.parent / "gate", project.root.parent / "signs"
    signs.mkdir()
    fill(project)
    project.job(GATED.format(gate=gate, signs=signs))
    run = project.start("jobs/job.py", flag, stderr=subprocess.PIPE)
    return run, gate, lambda: {int(sign.name) for sign in signs.iterdir()}


def test_a_store_goes_from_local_to_cluster_and_back(project, flag):
    fill(project)
    project.job(WORDS)
    project.run()
    project.input("3.txt", "a x y z\n")
    assert project.run(flag)["mapped"] == 1
    assert project.run()["mapped"] == 0
    project.input("4.txt", "b x\n")
    local, published = project.run(), project.published()
    assert local["mapped"] == 1
    shutil.rmtree(project.root / "fs")
    assert project.run(flag)["counters"] == local["counters"] == {"lines": 38}
    assert project.published() == published


def test_a_table_job_updates_on_the_cluster_what_it_began_here(project, flag):
    project.mrun("init", "-q", "--example", "daily_sales")
    project.run(job="daily_sales")
    with open(project.root / "fs_map/sales/2024-02.csv", "a") as file:
        file.write("2024-01-30 20:00:00,DAIRY,201,WHOLE MILK,1,1.19\n")
    report = project.run(flag, job="daily_sales")
    assert (report["mapped"], report["changed"]) == (1, 1)
    assert b"2024-01-30,Chilled,4,4.76\n" in project.published()["result/daily_sales.csv"]


def test_parts_made_on_the_cluster_are_those_made_here(project, flag):
    project.job("""
        FORMAT, KEY_COLUMNS = "csv", ["day"]
        def reduce_table(day, rows): return rows.reverse()
    """)
    project.job(
        'AFTER, KEY_COLUMNS = "job.py", []\ndef reduce_table(k, rows): return rows', "later"
    )
    project.input("a.csv", "day,n\nmon,1\ntue,2\n")
    project.run(job="later")
    project.input("b.csv", "day,n\ntue,3\n")
    assert project.reports(flag, job="later")["job"]["reduced"] == 1
    assert len(project.published()) == 3
    project.mrun("verify", "later")


def test_numpy_sums_alike_whatever_the_thread_variables(project, flag):
    project.input("a", "")
    project.job("""
        import os, numpy
        OUTPUT = "jsonl"
        threads = dict(os.environ)["OPENBLAS_NUM_THREADS"]
        def map(name, data):
            numbers = numpy.random.default_rng(0).random(1_000_000)
            yield "sum", f"{(numbers @ numbers).hex()} in {threads} thread"
    """)
    project.run()
    alone = project.results()
    assert alone["sum"].endswith(" in 1 thread")
    project.env |= {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    assert alone["sum"] in project.mrun("try", "job").stdout
    for flags in ([], [flag]):
        project.run("--full", *flags)
        assert project.results() == alone


def test_what_the_job_needs_travels_and_is_never_stale(project, flag):
    fill(project, 300)
    project.job("""
        import functools, os, pathlib
        import early
        FORMAT, OUTPUT = "text", "jsonl"
        TOP = pathlib.Path(__file__).with_name("top.txt").read_text()
        ABOVE = open("../above.txt").read()

        @functools.cache
        def side(path):
            try:
                return open(path).read()
            except FileNotFoundError:
                return "none"

        def map(name, text):
            from helpers import late
            print("mapping", name)
            sides = side("side/a.txt"), side("../outside.txt"), side("absent.txt")
            words = early.WORD, late.WORD, TOP, ABOVE, os.getenv("WORD", "none"), *sides
            yield " ".join(words), 1

        def combine(key, counts):
            return sum(counts)
    """)
    for word in ("old", "new"):
        for path in ("jobs/early.py", "jobs/helpers/late.py"):
            project.write(path, f"WORD = {word!r}")
        for path in ("jobs/top.txt", "side/a.txt", "../above.txt", "../outside.txt"):
            project.write(path, word)
        project.env["WORD"] = word
        printed = project.mrun("jobs/job.py", flag).stderr
        assert project.results() == {f"{word} " * 7 + "none": 300}
        assert printed.count("mapping 7.txt\n") == 1
    assert project.run()["mapped"] == 0
    project.write("../outside.txt", "newest")
    assert project.run()["mapped"] == 300


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows what a command opens")
def test_a_folder_in_which_a_command_reads_by_a_computed_path_travels(project, flag):
    project.input("a", "")
    project.job("""
        import subprocess
        def map(name, data): return name, subprocess.getoutput(f"cat rates/{name}")
    """)
    for rate in ("1", "2"):
        project.write("rates/a", rate)
        project.run(flag)
        assert project.results() == {"a": rate}
    assert project.run(flag)["mapped"] == 0


def test_a_script_in_the_project_travels_and_can_be_run(project, flag):
    project.input("a", "")
    project.job("import os\ndef map(name, data): return name, os.popen('./rate').read()")
    for rate in ("1", "2"):
        project.write("rate", f"#!/bin/sh\nprintf {rate}").chmod(0o755)
        project.run(flag)
        assert project.results() == {"a": rate}
    assert project.run(flag)["mapped"] == project.run()["mapped"] == 0


def test_polars_reads_by_a_computed_glob_on_the_workers(project, flag):
    project.input("a", "")
    project.job("""
        import polars as pl
        def map(name, data):
            return name, pl.scan_csv("rates/" + name + "*.csv").collect()["n"].sum()
    """)
    for number, total in ((1, 1), (2, 3)):
        project.write(f"rates/a{number}.csv", f"n\n{number}\n")
        project.run(flag)
        assert project.results() == {"a": total}
    assert project.run(flag)["mapped"] == 0


def test_a_chain_with_a_side_input(project, flag):
    fill(project, 3)
    project.job(WORDS, "words")
    project.job(
        """
        from dataclasses import dataclass
        @dataclass
        class Size:
            letters: int
        def map(name, data):
            yield name, Size(len(data))
        """,
        "sizes",
    )
    project.job("""
        from mr_cli import results
        AFTER = "sizes.py"
        WORDS = results("words.py")
        def map(name, size):
            yield name, size.letters + len(WORDS["a"])
    """)
    project.run(flag)
    assert project.results() == {f"{number}.txt": 23 for number in range(3)}
    assert [report["mapped"] for report in project.reports().values()] == [0, 0, 0]


@pytest.mark.parametrize(
    ("setting", "body", "status", "words"),
    [
        ("", "open(__file__ + '.absent')", 1, "FileNotFoundError"),
        ("TIMEOUT = 0.3", "while True: pass", 1, "longer than the TIMEOUT"),
        ("", "os._exit(3)", 1, "killed its worker 3 times"),
        ("MAX_BAD_RECORDS = 1", "1 / 0", 0, "skipped 1 bad record"),
    ],
)
def test_failures_read_as_in_a_local_run(project, flag, setting, body, status, words):
    fill(project, 2)
    project.job(f"""
        import os
        {setting}
        def map(name, data):
            if name == "1.txt":
                {body}
            yield name, 1
    """)
    local = project.fail("-q", status=status)
    shutil.rmtree(project.root / "fs")
    assert words in local
    assert project.fail("-q", flag, status=status) == local


def test_one_worker_is_killed_midway_and_another_joins(project, dask, flag):
    run, gate, reached = start_gated(project, flag)
    victim, survivor = dask.workers
    eventually(lambda: reached() == {victim.process.pid, survivor.process.pid})
    victim.kill()
    (newcomer,) = dask.add_workers(1)
    eventually(lambda: newcomer.process.pid in reached())
    gate.touch()
    assert run.wait(60) == 0, run.stderr.read()
    assert len(project.results()) == 20
    assert project.run()["mapped"] == 0


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_no_job_process_outlives_the_coordinator(project, dask, flag, number, status):
    run, _, reached = start_gated(project, flag)
    eventually(reached)
    run.send_signal(number)
    assert run.wait(60) == status
    eventually(lambda: not dask.job_processes())


def test_watch_follows_inputs_and_edits_then_frees_the_workers(project, dask, flag):
    project.input("a.txt", "a")
    project.job("def map(name, data): yield name, 1")
    watch = project.start("watch", "jobs/job.py", flag)
    eventually(lambda: project.results() == {"a.txt": 1})
    project.input("b.txt", "b")
    eventually(lambda: project.results() == {"a.txt": 1, "b.txt": 1})
    project.job("def map(name, data): yield name, 2")
    eventually(lambda: project.results() == {"a.txt": 2, "b.txt": 2})
    watch.kill()
    eventually(lambda: not dask.job_processes())


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that differs by process")
def test_a_worker_that_cannot_see_the_inputs_is_named(project, flag):
    fill(project, 1)
    project.job(WORDS)
    only_here = "/proc/self/cwd/fs_map"
    assert f"cannot see {only_here}" in project.fail(flag, "--input", only_here)


def test_no_worker_another_version_and_a_lost_scheduler(project, tmp_path):
    with Dask(tmp_path, environment()) as dask:
        flag = f"--cluster={dask.start(workers=0).address}"
        run, _, reached = start_gated(project, flag)
        assert "waiting for a worker" in run.stderr.readline()
        (old,) = dask.add_workers(
            1, "--preload", "import mr_cli.base.version as v; v.__version__ = '0'"
        )
        assert run.wait(60) == 1
        for message in (run.stderr.read(), project.fail(flag)):  # It joined, then it was there.
            assert "and mrun 0, but this machine has" in message
        assert not reached()

        old.kill()
        dask.add_workers(1)
        run = project.start("jobs/job.py", flag, stderr=subprocess.PIPE)
        eventually(reached)
        dask.scheduler.kill()
        assert run.wait(60) == 1
        message = run.stderr.read()
        assert "lost the scheduler" in message
        assert "Traceback" not in message


def test_a_workers_memory_limit_is_shared_by_its_threads(project, tmp_path):
    project.input("a", "")
    project.job("""
        def map(name, data):
            yield from (("hot", f"{number:>500}") for number in range(160_000))
        def reduce(key, values): return len(values)
    """)
    never_pause = {"DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False"}
    with Dask(tmp_path, environment() | never_pause) as dask:
        dask.start(workers=0).add_workers(1, "--nthreads", "2", "--memory-limit", "80MB")
        assert "need more than 40 MB" in project.fail("--cluster", dask.address)


def test_an_unreachable_scheduler(project):
    fill(project, 1)
    project.job(WORDS)
    address = f"tcp://{HOST}:{free_ports(1)[0]}"
    message = project.fail("--cluster", address)
    assert f"cannot reach the scheduler at {address}" in message
    assert "Traceback" not in message


def test_the_client_reaches_only_for_the_scheduler(project, flag):
    fill(project, 1)
    project.job(WORDS)
    project.write(
        "site/sitecustomize.py",
        "import sys\n"
        "EVENTS = ('socket.connect', 'socket.bind', 'socket.sendto')\n"
        "sys.addaudithook(lambda e, a: e in EVENTS and print('socket', a[1][0], file=sys.stderr))",
    )
    project.env["PYTHONPATH"] = str(project.root / "site")
    lines = project.mrun("jobs/job.py", "-q", flag).stderr.splitlines()
    assert set(lines) == {f"socket {HOST}"}


def test_a_local_run_imports_none_of_this(project):
    fill(project, 1)
    project.job(WORDS)
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imports = project.mrun("jobs/job.py").stderr
    assert "mr_cli.worker.map.mapper" in imports
    for name in (
        "dask",
        "distributed",
        "fsspec",
        "s3fs",
        "mr_cli.base.remote",
        "executors.cluster",
    ):
        assert name not in imports


@pytest.mark.parametrize("relayed", [False, True])
def test_memos_and_secrets_reach_the_workers(project, flag, tmp_path, relayed):
    fill(project, 6)
    log = tmp_path / "calls"
    project.env |= {"API_KEY": "s3cr3t-value", "TONE": "!"}
    project.job(f"""
        import asyncio, os
        from mr_cli import memo, secret
        FORMAT, OUTPUT, CONCURRENCY = "text", "jsonl", 4
        @memo(version=1)
        async def ask(word):
            print("using", key := secret("API_" + "KEY"))
            with open({str(log)!r}, "a") as log:
                print(word, file=log)
            if word == "e" and os.system("mkdir {tmp_path}/once 2> /dev/null") == 0:
                os._exit(1)  # Its claim must not outlive it.
            return word + os.environ.get("TONE", "") + key[-1]
        async def map(name, text):
            for word in text.split():
                yield word, await ask(word)
        def reduce(word, answers):
            return answers[0]
    """)
    store = ["--store", tmp_path / "segments"] * relayed
    printed = project.mrun("job", flag, *store).stderr
    assert "using [secret API_KEY]" in printed and "s3cr3t" not in printed
    results = project.results()
    assert results == {word: f"{word}!e" for word in results}
    calls = log.read_text().split()
    # The death also ends the one other call that the process may have had in flight.
    assert calls.count("e") == 2 and len(results) < len(calls) <= len(results) + 2
    assert project.run("--full", *store)["memos"]["jobs.job.ask"]["calls"] == 0


@pytest.mark.parametrize("relayed", [False, True])
def test_paid_calls_are_bounded_and_accepted_as_at_home(project, flag, tmp_path, calls, relayed):
    fill(project, 6)
    project.job("""
        from mr_cli import memo
        from till import paid
        @memo(version=1)
        def ask(name): return paid(name) or "old"
        def map(name, data): return name, ask(name)
    """)
    flags = [flag, *["--store", tmp_path / "segments"] * relayed]
    assert "--max-calls allows 3 calls" in project.fail(*flags, "--max-calls=3")
    assert 0 < len(calls()) <= 3  # A failure on a cluster ends the calls in flight.
    project.run(*flags), project.edit("old", "new")
    assert "6 answers from before ask" in project.fail(*flags, status=2)
    project.run(*flags, "--keep-answers", "--max-calls=0")
    assert set(project.results().values()) == {"old"}


def test_a_memo_that_reads_a_file_has_the_same_answers_here_and_there(project, flag):
    project.input("a", "x"), project.write("model.txt", "1")
    project.job("""
        from functools import cache
        from pathlib import Path
        from mr_cli import memo
        FORMAT = "text"
        model = cache(lambda: (Path(__file__).parent.parent / "model.txt").read_text())
        @memo
        def ask(text):
            return text + model()
        def map(name, text):
            return name, ask(text)
    """)

    def calls(*flags):
        return project.run(*flags)["memos"]["jobs.job.ask"]["calls"]

    assert (calls(), calls(flag, "--full")) == (1, 0)
    project.write("model.txt", "2")
    assert (calls(flag), calls("--full")) == (1, 0)
    assert project.results() == {"a": "x2"}
