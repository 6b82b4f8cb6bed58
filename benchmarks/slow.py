"""Slow and paid work: a memo's hit, overlapping calls, and the recipe for a search index."""

import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson

from benchmarks.processes import Command, background, program, timed
from benchmarks.real import REPOSITORY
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
STRAGGLING = """
import asyncio

FORMAT, OUTPUT, CONCURRENCY = "lines", "jsonl", 32

async def map(name, line):
    await asyncio.sleep(5 if int(line) % 100 == 50 else 0.2)
    return line, 1

if __name__ == "__main__":
    slots = asyncio.Semaphore(CONCURRENCY)
    async def one(line):
        async with slots:
            return await map("", line)
    async def every():
        await asyncio.gather(*(one(line) for line in open("fs_map/0.txt")))
    asyncio.run(every())
"""
# Outside a run, the recipe's memo is a plain function that takes its list in batches.
EMBEDDING = """
import json, pathlib, re
from jobs.embedding import embed

paths = sorted(pathlib.Path("fs_map/docs").iterdir())
texts = [text for path in paths for text in re.split(r"\\n\\s*\\n", path.read_text())]
with open("plain.jsonl", "w") as file:
    for text, vector in zip(texts, embed(texts)):
        print(json.dumps({"text": text, "vector": vector.tolist()}), file=file)
"""
BOOK = Path(os.environ.get("TEST_DATA", "."), "books/devils-dictionary.en.txt")
PARAGRAPHS, DOCUMENTS = 977, 400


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
            timed([program("mrun"), "job.py", "-j1", "--keep-answers"], root)
        first, each = orjson.loads((root / "fs/result/job/seconds.json").read_bytes())
    table.add(f"{answers:,}", duration(first), f"{each * 1e6:.1f} µs", f"{each / HIT_GOAL:.2f}")
    return table


def overlapped(source: str, files: int) -> tuple[float, float]:
    """The seconds of a first run, and the most memory that its processes held together."""
    lines = [f"{number}\n" for number in range(CALLS)]
    with project(["".join(lines[start::files]) for start in range(files)]) as root:
        (root / "job.py").write_text(source)
        seconds, _ = timed([program("mrun"), "job.py"], root)
        return seconds, memory([program("mrun"), "job.py", "--full"], root)


def memory(command: Command, root: Path) -> float:
    """The most that its processes hold together. Looking takes time, so this run is not timed."""
    most = 0.0
    with background(command, root) as run:
        while run.process.poll() is None:
            most = max(most, sum(run.measure(lambda process: process.memory_info().rss)))
            time.sleep(0.05)
    return most


def concurrency() -> Table:
    title = f"{CALLS:,} calls of {CALL_SECONDS} s, {AT_ONCE} at a time"
    table = Table(title, ["Calls on", "Inputs", "Time", "Time / ideal", "Memory"])
    kinds = {"threads": ("time", "", ""), "tasks": ("asyncio", "async ", "await ")}
    for kind, (module, prefix, wait) in kinds.items():
        source = WAITING.format(
            module=module, prefix=prefix, wait=wait, at_once=AT_ONCE, seconds=CALL_SECONDS
        )
        for files in (1, CALLS):
            seconds, most = overlapped(source, files)
            ratio = seconds / (CALLS / AT_ONCE * CALL_SECONDS)
            table.add(kind, f"{files:,}", duration(seconds), f"{ratio:.2f}", megabytes(most))
    return table


def stragglers() -> Table:
    table = Table("One call in a hundred is slow", ["mrun", "Semaphore", "Ratio"])
    with project(["".join(f"{number}\n" for number in range(CALLS))]) as root:
        (root / "job.py").write_text(STRAGGLING)
        ours, theirs = (
            timed([one, "job.py"], root)[0] for one in (program("mrun"), sys.executable)
        )
    table.add(duration(ours), duration(theirs), f"{ours / theirs:.2f}")
    return table


def write_index_recipe(root: Path) -> None:
    from huggingface_hub import hf_hub_download

    for folder in ("jobs", "model/onnx", "fs_map/docs"):
        (root / folder).mkdir(parents=True)
    page = (REPOSITORY / "docs/models.md").read_text()
    for block, path in re.findall(r"^```python\n(# (\S+).*?)^```", page, re.M | re.S):
        (root / path).write_text(block)
    for name in ("tokenizer.json", "onnx/model.onnx"):
        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", name), root / "model" / name)
    parts = (part.strip() for part in re.split(r"\n\s*\n", BOOK.read_text("utf-8")))
    paragraphs = list(dict.fromkeys(part for part in parts if len(part) > 100))[:PARAGRAPHS]
    for number in range(DOCUMENTS):
        text = "\n\n".join(paragraphs[number::DOCUMENTS])
        (root / f"fs_map/docs/{number:03}.md").write_text(text)


def search_index(options: Options) -> Table:
    table = Table("The search index", ["Measure", "mrun", "Script", "Ratio"])
    ours: Command = [program("mrun"), "index"]
    theirs: Command = [sys.executable, "-c", EMBEDDING]
    with project([]) as root:
        write_index_recipe(root)

        def first_run() -> float:
            shutil.rmtree(root / "fs", ignore_errors=True)
            return timed(ours, root)[0]

        seconds = options.medians(first_run, lambda: timed(theirs, root)[0])
        shutil.rmtree(root / "fs")
        sizes = [memory(ours, root), memory(theirs, root)]
    table.add("First run", *map(duration, seconds), f"{seconds[0] / seconds[1]:.2f}")
    table.add("Memory", *map(megabytes, sizes), f"{sizes[0] / sizes[1]:.2f}")
    return table


def run(options: Options) -> Iterator[Table]:
    if options.wants("hits"):
        yield hits(options)
    if options.wants("concurrency"):
        yield concurrency()
    if options.wants("stragglers"):
        yield stragglers()
    if options.wants("index") and BOOK.exists():
        yield search_index(options)
