"""A first run maps its first batches while later inputs are still being stamped and cut."""

import gzip
import io
import random
import zipfile
from collections import deque
from contextlib import closing
from copy import deepcopy
from itertools import islice

import pytest

from mr_cli.base.errors import MrunError
from mr_cli.engine.report import Listener
from mr_cli.engine.session import Session
from mr_cli.engine.stage import Setup
from mr_cli.executors.inline import Inline
from mr_cli.protocol.shape import Shape
from mr_cli.worker.tasks import run_task

# How its sums are rounded shows the order of the values, and how they were grouped.
JOB = """
from math import sin
FORMAT, OUTPUT = "lines", "jsonl"
def map(name, line):
    print(line)
    return [(key, sin(key * int(line))) for key in range(9)]
def combine(key, values): return sum(values)
"""


class Eager(Inline):
    """It passes on what a task hands in, as a pool does, and notes the kind of each answer."""

    slots, takes_early_answers = 2, True

    def __init__(self):
        super().__init__()
        self.steps, self._answers = [], deque()

    def wait(self):
        # Another worker would take a waiting task while the first goes on, so they take turns.
        if self._queue:
            task, early = self._queue.popleft(), []
            with self.entered():
                last = run_task(task, self.job, lambda done: early.append(copied(done)))
            self._answers += [(task, done) for done in (*early, last)]
            self._answers.rotate(1 if not early and self.is_mapping(task) else 0)
        task, done = self._answers.popleft()
        self.steps.append(type(task.step).__name__)
        return task, done

    @staticmethod
    def is_mapping(task):
        return type(task.step).__name__ == "MapStep"


def copied(done):
    return done._replace(outcomes=deepcopy(done.outcomes))


@pytest.fixture
def run(project, monkeypatch):
    monkeypatch.setattr("mr_cli.engine.dispatch.task_seconds", lambda slots: -1)
    monkeypatch.setattr("mr_cli.worker.cutting._FIRST_TELLING_SECONDS", -1)
    job = project.job(JOB)

    def run(executor):
        shape = Shape(split_bytes=60, batch_bytes=200, batch_splits=4)
        with closing(Session({}, Setup(Listener(), shape=shape))) as session:
            session.executor = lambda stage: executor
            return session.run(str(job))

    return run


def lines(numbers):
    return "".join(f"{number}\n" for number in numbers).encode()


def overlaps(steps, step):
    return step in steps[steps.index("MapStep") :]


@pytest.mark.parametrize("seed", range(12))
def test_the_results_are_an_updates_and_no_line_is_mapped_twice(
    project, run, monkeypatch, capfd, seed
):
    chance, numbers = random.Random(seed), iter(range(10**6))
    surveyed = seed % 3 == 2
    monkeypatch.setattr("mr_cli.engine.scan._SURVEYED_FILES", 0 if surveyed else 10**6)
    for number in range(80 if surveyed else 12):
        length = 2 if surveyed and number < 70 else chance.choice([2, 20, 30, 200])
        content, name = lines(islice(numbers, length)), f"a.{number:02}"
        if number == 9 and seed % 2 and not surveyed:
            with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
                archive.writestr("member", content)
            project.input(f"{name}.zip", packed.getvalue())
            project.input(f"{name}.zip.txt", lines(islice(numbers, 200)))
        elif length > 2 and chance.random() < 0.3:
            project.input(f"{name}.gz", gzip.compress(content))
        else:
            project.input(name, content)
    first = run(eager := Eager())
    assert sorted(map(int, capfd.readouterr().err.split())) == list(range(next(numbers)))
    assert overlaps(eager.steps, "SurveyStep" if surveyed else "CutStep")

    # With kept work, the plan is made whole before anything is mapped.
    second = run(late := Eager())
    assert (second.digest, second.inputs, second.mapped) == (first.digest, first.inputs, 0)
    assert (second.reduced, late.steps.count("ReduceStep")) == (0, 0)


def test_one_large_file_is_mapped_while_it_is_cut(project, run):
    project.input("log", lines(range(1000)))
    report = run(eager := Eager())
    assert overlaps(eager.steps, "CutStep")
    assert (report.inputs, report.mapped) == (1, 1)


def test_a_damaged_input_is_told_before_a_failure_of_map(project, run):
    project.input("a", lines(["no number", *range(500)]))
    project.input("b", lines(range(500)))
    project.input("c.gz", gzip.compress(lines(range(500)))[:-20])
    with pytest.raises(MrunError, match=r"c\.gz"):
        run(eager := Eager())
    assert overlaps(eager.steps, "CutStep")
