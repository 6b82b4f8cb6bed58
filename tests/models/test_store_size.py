"""The store over a long history of updates."""

from contextlib import closing

import pytest

from mr_cli.engine.report import Listener
from mr_cli.engine.session import Session
from mr_cli.engine.stage import Setup

LINE_COUNT = """
    FORMAT = "lines"
    OUTPUT = "jsonl"

    def map(name, line):
        yield line, 1

    def combine(key, values):
        return sum(values)
"""


def store_size(project):
    return sum(path.stat().st_size for path in (project.root / "fs/reduce/job/.store").rglob("*"))


@pytest.mark.long
def test_the_store_stays_small_over_many_updates(project):
    job = project.job(LINE_COUNT)
    for number in range(400):
        project.input(f"{number}.txt", "".join(f"{number * step % 3000}\n" for step in range(40)))
    sizes = []
    with closing(Session({"workers": 1}, Setup(Listener(), watching=True))) as session:
        for update in range(1000):
            text = "".join(f"{(update + 1) * step % 3000}\n" for step in range(40))
            project.input(f"{update * 37 % 400}.txt", text)
            session.run(str(job))
            sizes.append(store_size(project))
    digest = project.run()["digest"]
    project.mrun("clean", job)
    assert project.run()["digest"] == digest
    assert max(sizes) <= 2 * store_size(project)
