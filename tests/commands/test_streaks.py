"""Small splits that are mapped in streaks give what they give one by one."""

import json
import random
import shutil
from contextlib import closing

import pytest

from mr_cli.base.errors import MrunError
from mr_cli.engine.report import Listener
from mr_cli.engine.session import Session
from mr_cli.engine.stage import Setup
from mr_cli.executors.inline import Inline
from mr_cli.worker.map import batch

JOB = """
from math import sin
from mr_cli import count
FORMAT, OUTPUT, MAX_BAD_RECORDS = "json", "jsonl", {bad}
def map(name, record):
    print("mapped", name)
    kind, number = record["kind"], record["number"]
    shared = [number]
    yield "list", shared
    shared.append(0)
    if kind == "counts": count("counted", number)
    if kind == "raises": raise ValueError(number)
    if kind == "float": yield float(number % 3), [1]
    if kind == "invalid": yield [], [1]
    for key in range(100 if kind == "large" else number % 4): yield key, [sin(number + key)]
def combine(key, values): return [sum(value for some in values for value in some)]
"""
LATER = """
AFTER, OUTPUT = "job.py", "jsonl"
def map(key, value): return [(type(key).__name__, value[0])] * (70 if key == 50 else 1)
def reduce(key, values): return values
"""
ODD = ["counts", "float", "large"]
BAD = ["raises", "invalid", "broken"]


def write(project, number, kind):
    text = json.dumps({"kind": kind, "number": number})
    project.input(f"{number:03}.json", text[:-1] if kind == "broken" else text)


def run(job):
    with closing(Session({}, Setup(Listener()))) as session:
        session.executor = lambda stage: Inline()
        try:
            session.run(str(job))
        except MrunError as error:
            return str(error)
        fields = ("digest", "counters", "skipped", "mapped")
        return [[report[field] for field in fields] for report in session.reports.values()]


@pytest.mark.parametrize("seed", range(6))
def test_results_calls_and_faults_are_the_same(project, monkeypatch, capfd, seed):
    project.job(JOB.format(bad=(bad := 100 * (seed % 3 > 0))))
    later = project.job(LATER, "later")
    lengths, streak = [], batch.map_streak

    def noted(*arguments):
        lengths.append((found := streak(*arguments)).small.length)
        return found

    def history(longest):
        monkeypatch.setattr(batch, "LONGEST_STREAK", longest)
        chance, outcomes = random.Random(seed), []
        for numbers in (range(200), range(40, 70), range(200, 230)):
            for number in numbers:
                odd = chance.random() < 0.08
                write(project, number, chance.choice(ODD + BAD * (number > 99)) if odd else "plain")
            outcome, calls = run(later), capfd.readouterr().err
            # Unless records may be skipped, a streak's keys are checked only at its end. So a run
            # that fails for an invalid key may have made more calls.
            outcomes += [outcome, calls if bad or "cannot be a key" not in str(outcome) else None]
        for number in range(200, 230):
            project.input(f"{number:03}.json", "").unlink()
        shutil.rmtree(project.root / "fs")
        return outcomes

    monkeypatch.setattr(batch, "map_streak", noted)
    singly = history(0)
    assert not lengths
    assert history(256) == singly
    assert max(lengths) >= 8
