"""Random histories of edits, after each of which a run must equal a first run."""

import json
import runpy
import shutil
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from types import GeneratorType
from unittest.mock import patch

import pytest
from harness import Project, visible_files
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from mr_cli.engine.link import Setup
from mr_cli.engine.session import Session
from mr_cli.engine.shape import Shape
from mr_cli.executors.inline import Inline
from mr_cli.report import Listener
from mr_cli.store.results import Results

TINY = Shape(
    split_bytes=24,
    batch_bytes=64,
    batch_splits=2,
    node_values=4,
    fan_out=4,
    page_rows=3,
    page_bytes=200,
)

JOB = """
from decimal import Decimal
from mr_cli import count

FORMAT = "jsonl"
OUTPUT = "{output}"
KEYS = ["a", "A", "b/c", "", 1, 1.0, True, Decimal("1.00"), 2.5, None, (1, "x"), (1.0, "x")]

def map(name, record):  # {comment}
    key, number = KEYS[record[0]] if record[0] < len(KEYS) else f"k{{record[0]}}", record[1]
    count("records")
    number += {map_salt}
{body}
"""

# Each has the rest of `map`, then the other functions.
STRATEGIES = {
    "naive, mutating": """
    value = [name, number]
    yield key, value
    value.append("too late")

def reduce(key, values):
    count("values", len(values))
    values[0].append({reduce_salt})
    return None if len(values) == 3 else [repr(key), *values]
""",
    "naive, yielding": """
    yield key, number

def reduce(key, values):
    if len(values) % 4:
        yield ("size", repr(key), len(values)), values[-1] + {reduce_salt}
        yield ("first", repr(key)), values[0]
""",
    "tree, in order": """
    yield key, f"{{name}}={{number}};"

def combine(key, values):
    return "".join(values)

def reduce(key, values):
    return values[0] + "{reduce_salt}"
""",
    "tree, floats": """
    yield key, number / 7 * 10 ** (number % 9)

def combine(key, values):
    return sum(values)
""",
    "tree, sets": """
    yield key, {{number % 11, name[0]}}

def combine(key, values):
    values[0].update(*values[1:])
    return values[0]

def reduce(key, values):
    values[0].add({reduce_salt})
    return values[0]
""",
    "unreduce": """
    yield key, number / 3 if number % 17 == 0 else number

def combine(key, values):
    return sum(values)

def unreduce(key, total, value):
    return total - value
""",
}

LATER = """
AFTER = "job.py"
OUTPUT = "jsonl"

def map(key, value):
    yield len(repr(key)) % 3, (len(value) if hasattr(value, "__len__") else value) / 3

def combine(key, values):
    return sum(values)
"""


def oracle(job, sources):
    groups = defaultdict(list)
    for name, record in sources:
        for key, value in job["map"](name, record):
            groups[key].append(value.copy() if hasattr(value, "copy") else value)
    results = {}
    for key, values in groups.items():
        values = [job["combine"](key, values)] if "combine" in job else values
        result = job["reduce"](key, values) if "reduce" in job else values[0]
        results.update(result if isinstance(result, GeneratorType) else [(key, result)])
    return {key: value for key, value in results.items() if value is not None}


def assert_alike(actual, expected):
    assert sorted(map(repr, actual)) == sorted(map(repr, expected))
    for key, value in expected.items():
        assert actual[key] == (pytest.approx(value) if isinstance(value, float) else value)


class Engine(Session):
    """In this process, for speed, but dividing its work as for several workers."""

    def executor(self, link):
        executor = Inline()
        executor.slots = link.options.workers
        return executor


class Recorder(Listener):
    def __init__(self):
        self.reports, self.changes = {}, {}

    def finished(self, report, delta):
        self.reports[report.job] = report
        self.changes[report.job] = list(delta.changes())

    def warn(self, text):
        raise AssertionError(text)


names = st.integers(0, 60).map(lambda number: f"{'abc'[number % 3]}{number}.jsonl")
records = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 99)), max_size=8)
outputs = st.sampled_from(["files", "jsonl", "csv", "none"])


def history(strategy, session_class):
    class History(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.folder = Path(tempfile.mkdtemp())
            self.project = Project(self.folder / "project")
            self.project.job(LATER, "later")
            self.inputs, self.touched, self.mirror = {}, set(), set()
            self.code = {"comment": 0, "map_salt": 0, "reduce_salt": 0}
            self.options = {"workers": 1}
            self.remap = True

        def teardown(self):
            shutil.rmtree(self.folder)

        @initialize(
            random=st.randoms(use_true_random=True),
            size=st.sampled_from([2, 12, 40]),
            output=outputs,
        )
        def begin(self, random, size, output):
            for number in random.sample(range(60), size):
                rows = [
                    (random.randrange(20), random.randrange(99)) for _ in range(random.randrange(7))
                ]
                self.put(f"{'abc'[number % 3]}{number}.jsonl", rows)
            self.edit(output=output)
            self.check()

        def put(self, name, rows):
            self.inputs[name] = rows
            self.project.input(name, "".join(json.dumps(row) + "\n" for row in rows))
            self.touched.add(name)

        def edit(self, **code):
            self.code |= code
            body = STRATEGIES[strategy].format(**self.code)
            self.project.job(JOB.format(body=body, **self.code))

        @rule(files=st.dictionaries(names, records, min_size=1, max_size=4), check=st.booleans())
        def write(self, files, check):
            for name, rows in files.items():
                self.put(name, rows)
            if check:
                self.check()

        @rule(name=names, rows=records)
        def append(self, name, rows):
            self.put(name, self.inputs.get(name, []) + rows)
            self.check()

        @rule(start=st.integers(0, 40), count=st.sampled_from([1, 1, 3, 15]))
        def delete(self, start, count):
            for name in sorted(self.inputs)[start % (len(self.inputs) + 1) :][:count]:
                del self.inputs[name]
                (self.project.root / "fs_map" / name).unlink()
            self.check()

        @rule(at=st.integers(0, 60), name=names)
        def rename(self, at, name):
            for old in sorted(self.inputs)[at % (len(self.inputs) + 1) :][:1]:
                rows = self.inputs.pop(old)
                (self.project.root / "fs_map" / old).unlink()
                self.put(name, rows)
            self.check()

        @rule(
            part=st.sampled_from(["comment", "map_salt", "reduce_salt"]), output=st.none() | outputs
        )
        def edit_code(self, part, output):
            self.remap |= part == "map_salt"
            self.edit(**{part: self.code[part] + 1}, output=output or self.code["output"])
            self.check()

        @rule(
            workers=st.integers(1, 9),
            memory=st.sampled_from(["2kB", "20kB", "1GB"]),
            hasty=st.booleans(),
        )
        def change_options(self, workers, memory, hasty):
            self.options = {"workers": workers if session_class is Engine else 2, "memory": memory}
            self.hasty = hasty

        hasty = False

        def run(self, root, **options):
            """Return the recorder, and the typed results of both jobs."""
            recorder = Recorder()
            flags = {"allow_empty": True, **options}
            with closing(session_class(flags, Setup(recorder, shape=TINY))) as session:
                session.run(str(root / "jobs/later.py"))
                tables = {link.name: link.table() for link in session.links.values()}
            return recorder, {name: dict(Results(table).items()) for name, table in tables.items()}

        def check(self):
            # With no time for a task, every batch is handed in one split at a time.
            with patch("mr_cli.engine.phases.task_seconds", lambda _: -1 if self.hasty else 10):
                recorder, results = self.run(self.project.root, **self.options)
            report = recorder.reports["job"]
            assert self.remap or report.mapped <= len(self.touched)
            self.touched, self.remap = set(), False

            jobs = {n: runpy.run_path(str(self.project.root / f"jobs/{n}.py")) for n in results}
            sources = [(name, row) for name in sorted(self.inputs) for row in self.inputs[name]]
            assert_alike(results["job"], oracle(jobs["job"], sources))
            assert_alike(results["later"], oracle(jobs["later"], results["job"].items()))
            assert report.counters.get("records", 0) == len(sources)

            fresh = self.folder / "fresh"
            shutil.rmtree(fresh, ignore_errors=True)
            shutil.copytree(self.project.root, fresh, ignore=shutil.ignore_patterns("fs"))
            first, _ = self.run(fresh, workers=2)
            assert self.project.published() == visible_files(fresh / "fs")
            for name, expected in first.reports.items():
                for field in ("digest", "counters", "results", "inputs"):
                    assert recorder.reports[name][field] == expected[field]

            for old, new in recorder.changes["job"]:
                self.mirror = (self.mirror - {old} | {new}) - {None}
            assert self.mirror == {new for _, new in first.changes["job"]}
            assert report.changed == len(recorder.changes["job"])

    return History


def explore(machine, examples, steps):
    quick = settings(
        max_examples=examples,
        stateful_step_count=steps,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],  # Shrinking a history takes many minutes.
    )
    run_state_machine_as_test(machine, settings=quick)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_any_history_ends_as_a_first_run(strategy):
    explore(history(strategy, Engine), examples=8, steps=10)


def test_the_same_holds_on_worker_processes():
    explore(history("tree, floats", Session), examples=2, steps=6)
