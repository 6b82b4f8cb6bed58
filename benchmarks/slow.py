"""Slow and paid work: the cost of a memo's hit, and how well `CONCURRENCY` overlaps calls."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson

from benchmarks.processes import background, program, timed
from benchmarks.suite import Options, Table, duration, megabytes

ANSWERS, TIMED_HITS = 1_000_000, 100_000
HIT_GOAL = 50e-6
CALLS, AT_ONCE, CALL_SECONDS = 1280, 64, 0.1

# A batch's items have the keys of single calls, so it can fill the memo quickly.
FILLING = """
from mr_cli import memo

@memo(version=1, batch=10_000)
def ask(prompts):
    return [prompt.upper() for prompt in prompts]

def map(name, data):
    for start in range(0, {answers}, 10_000):
        ask([f"prompt {{n}}" for n in range(start, min(start + 10_000, {answers}))])
    return "answers", {answers}
"""
HITTING = """
import random, time
from mr_cli import memo

@memo(version=1)
def ask(prompt):
    raise AssertionError("a miss")

def map(name, data):
    prompts = [f"prompt {{random.randrange({answers})}}" for _ in range({hits})]
    start = time.process_time()
    ask(prompts[0])
    opened = time.process_time()
    for prompt in prompts:
        ask(prompt)
    return "seconds", [opened - start, (time.process_time() - opened) / {hits}]
"""
WAITING = """
import {module}

FORMAT, OUTPUT, CONCURRENCY = "lines", "jsonl", {at_once}

{prefix}def map(name, line):
    {wait}{module}.sleep({seconds})
    return line, 1
"""


@contextmanager
def project(inputs: list[str]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="mrun-benchmark-") as folder:
        (Path(folder) / "fs_map").mkdir()
        for number, text in enumerate(inputs):
            (Path(folder) / f"fs_map/{number}.txt").write_text(text)
        yield Path(folder)


def hits(options: Options) -> Table:
    table = Table("A memo's hit", ["Answers kept", "First hit", "CPU time of a hit", "Hit / goal"])
    answers = max(int(ANSWERS * options.scale), 1)
    with project(["one"]) as root:
        for source in (FILLING, HITTING):
            (root / "job.py").write_text(source.format(answers=answers, hits=TIMED_HITS))
            timed([program("mrun"), "job.py", "-j1"], root)
        first, each = orjson.loads((root / "fs/result/job/seconds.json").read_bytes())
    table.add(f"{answers:,}", duration(first), f"{each * 1e6:.1f} µs", f"{each / HIT_GOAL:.2f}")
    return table


def overlapped(source: str, files: int) -> tuple[float, float]:
    """The seconds of a first run, and the most memory that its processes held together."""
    lines = [f"{number}\n" for number in range(CALLS)]
    with project(["".join(lines[start::files]) for start in range(files)]) as root:
        (root / "job.py").write_text(source)
        seconds, _ = timed([program("mrun"), "job.py"], root)
        most = 0.0
        with background([program("mrun"), "job.py", "--full"], root) as run:  # Looking takes time.
            while run.process.poll() is None:
                most = max(most, sum(run.measure(lambda process: process.memory_info().rss)))
                time.sleep(0.05)
    return seconds, most


def concurrency() -> Table:
    title = f"{CALLS:,} calls of {CALL_SECONDS} s, {AT_ONCE} at a time"
    table = Table(title, ["Calls on", "Inputs", "Time", "Time / ideal", "Memory"])
    kinds = {"threads": ("time", "", ""), "tasks": ("asyncio", "async ", "await ")}
    for kind, (module, prefix, wait) in kinds.items():
        source = WAITING.format(
            module=module, prefix=prefix, wait=wait, at_once=AT_ONCE, seconds=CALL_SECONDS
        )
        for files in (1, CALLS):
            seconds, memory = overlapped(source, files)
            ratio = seconds / (CALLS / AT_ONCE * CALL_SECONDS)
            table.add(kind, f"{files:,}", duration(seconds), f"{ratio:.2f}", megabytes(memory))
    return table


def run(options: Options) -> Iterator[Table]:
    if options.wants("hits"):
        yield hits(options)
    if options.wants("concurrency"):
        yield concurrency()
