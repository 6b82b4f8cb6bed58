"""Each disk operation of a run fails in turn, as an error and as a power loss."""

import shutil
from contextlib import closing, suppress

import pytest
from faulty_disk import FaultyDisk, PowerLoss

from mr_cli.base.errors import MrunError
from mr_cli.engine.report import Listener
from mr_cli.engine.session import Session
from mr_cli.engine.stage import Setup
from mr_cli.executors.inline import Inline
from mr_cli.protocol.shape import Shape

JOB = """
FORMAT = "lines"
OUTPUT = "{}"

def map(name, line):
    yield tuple(line.split()), 1

def combine(key, values):
    return sum(values)
"""
PARTS_JOB = """
FORMAT = "lines"
OUTPUT = "{}"
KEY_COLUMNS = ["first", "second"]

def map(name, line):
    yield tuple(line.split()), dict(name=name)

def reduce_table(key, rows):
    return rows
"""
JOBS = {output: JOB.format(output) for output in ("files", "jsonl", "sqlite")}
JOBS |= {f"parts in {output}": PARTS_JOB.format(output) for output in ("parquet", "sqlite")}
TINY = Shape(split_bytes=16, batch_bytes=16, batch_splits=2, fan_out=4, page_rows=2)
OLD = {"a": "d x\nd y\n" * 3, "b": "gone z\n", "c": "d x\n", "d": "d y\n", "e": "d y\n"}
# The inputs before and after.
SCENARIOS = {
    "first run": (None, OLD),
    "update": (OLD, {**OLD, "b": None, "c": "d x\nnew w\n"}),
    # The work of a removed input is kept, but that of a quick one that was edited is not.
    "compaction": (OLD, {**OLD, "a": "d y\n", "b": "d y\n", "c": "d y\n"}),
}


class InProcess(Session):
    def executor(self, stage):
        return Inline()


class Warnings(Listener, list):
    warn = list.append


def run(project, **faults):
    """Run on a disk that syncs only in its own books. Return it, the warnings and any failure."""
    disk, warnings = FaultyDisk(project.root / "fs", **faults), Warnings()
    with closing(InProcess({}, Setup(warnings, disk=disk, shape=TINY))) as session:
        try:
            session.run(str(project.root / "jobs/job.py"))
        except (MrunError, PowerLoss) as failure:
            return disk, warnings, failure
    return disk, warnings, None


def set_inputs(project, inputs):
    for name, text in inputs.items():
        path = project.root / "fs_map" / name
        if text is None:
            path.unlink(missing_ok=True)
        elif not path.exists() or path.read_text() != text:
            path.write_text(text)


@pytest.mark.parametrize("fault", ["error", "power loss", "power loss that keeps names"])
@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("output", JOBS)
def test_every_operation_may_fail(project, monkeypatch, output, scenario, fault):
    # On a busy machine, batches could get segments of their own, or seem slow enough to keep.
    # Either would leave nothing to compact.
    monkeypatch.setattr("mr_cli.engine.dispatch._TASK_SECONDS", 60)
    monkeypatch.setattr("mr_cli.store.retention._QUICK_SECONDS", 60)
    fs, saved = project.root / "fs", project.root / "saved"
    before, after = SCENARIOS[scenario]

    def start_from(folder):
        with suppress(FileNotFoundError):
            shutil.rmtree(fs)
        shutil.copytree(folder, fs) if folder else fs.mkdir()

    project.job(JOBS[output])
    set_inputs(project, after)
    start_from(None)
    run(project)
    new = project.published()
    start_from(None)
    if before:
        set_inputs(project, before)
        run(project)
        set_inputs(project, after)
    old = project.published()
    shutil.copytree(fs, saved)
    operations = run(project)[0].operations
    assert new and project.published() == new != old
    if scenario == "compaction":
        assert operations.count("durable commit") == 2 + ("sqlite" in output)

    for step in range(len(operations) + 1):  # The last is a loss just after the run.
        start_from(saved)
        disk, _, failure = run(project, fail_at=step, power=fault != "error")
        when = (step, disk.operations[step : step + 1])
        if fault != "error":
            disk.lose_power(keep_names="names" in fault)
        elif failure:
            assert "No space left" in str(failure), when
        left = project.published()
        assert failure or left == new, when
        for name in {*old, *new, *left}:
            assert left.get(name) in (old.get(name), new.get(name)), (when, name)
        _, warnings, failure = run(project)
        assert (failure, warnings) == (None, []), when
        assert project.published() == new, when
        assert not list(fs.glob("*/.*.drafts")), when
