"""Whether workers or the coordinator plan the batches, a job gets the same ones."""

import gzip
import io
import os
import zipfile
from contextlib import closing

import pytest

from mr_cli.engine.report import Listener
from mr_cli.engine.session import Session
from mr_cli.engine.stage import Setup
from mr_cli.executors.inline import Inline
from mr_cli.protocol.shape import Shape

# How its sums are rounded shows the order of the values, and how they were grouped.
JOB = """
from math import sin
FORMAT, OUTPUT = "jsonl", "jsonl"
def map(name, record): return [(key, sin(key * record["n"])) for key in range(30)]
def combine(key, values): return sum(values)
"""


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("member", content)
    return packed.getvalue()


ODD_ONES = {
    "large": ("a.zip.20", b'{"n": 1}\n' * 30),
    "compressed": ("a.zip.21.gz", gzip.compress(b'{"n": 2}\n')),
    "misnamed": ("a.zip.22", gzip.compress(b'{"n": 3}\n')),
    "growing": ("a.zip.23", b'{"n": 4}\n{"n"'),
    "archive": ("a.zip", zipped('{"n": 5}\n')),  # Its member sorts after all other inputs.
}


@pytest.mark.parametrize("kind", ODD_ONES)
def test_the_batches_are_the_same(project, monkeypatch, kind):
    def run(surveyed_files):
        monkeypatch.setattr("mr_cli.engine.scan._SURVEYED_FILES", surveyed_files)
        shape = Shape(split_bytes=100, batch_bytes=400, batch_splits=4)
        with closing(Session({}, Setup(Listener(), shape=shape))) as session:
            session.executor = lambda stage: Inline()
            return session.run(str(job))

    job = project.job(JOB)
    for number in range(100, 180):
        os.utime(project.input(f"a.zip.{number}", f'{{"n": {number}}}\n'), (0, 0))
    project.input(*ODD_ONES[kind])
    first = run(1000)
    for _ in range(2):
        report = run(0)
        assert (report.digest, report.inputs) == (first.digest, first.inputs)
        project.mrun("clean", job)
