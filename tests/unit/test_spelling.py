"""Renaming a job's variables and functions, or adding comments, changes nothing that is tracked."""

import random
from contextlib import closing
from string import Template
from textwrap import dedent

import pytest

from mr_cli.engine.report import Listener
from mr_cli.engine.session import Session
from mr_cli.engine.stage import Setup
from mr_cli.executors.inline import Inline

PLAIN = {slot: f"plain_{slot}" for slot in "abcd"}
NAMES = """
    log logger now today utcnow mtime st_mtime getmtime stat Pool cache sleep info debug tqdm
    connect sqlite3 subprocess ctypes environ secret memo param eval globals f_locals localtime
""".split()  # noqa: SIM905
COMMENTS = [*NAMES, "KEY_COLUMNS", "time.time()", "import duckdb", "$HOME", "'rate'", "@memo"]
# Each job, with the kinds of dependency that its calls must be seen to have.
JOBS = {
    "a time in the result": (
        {"clock"},
        """
        import math, time
        def $a($b): return math.log($b)
        def map($c, $d): return 1, $a(time.time())
        """,
    ),
    "a time in a list": (
        {"clock"},
        """
        import time
        def map($a, $b):
            $c = []
            $d = $c.append
            $d(time.time())
            return 1, $c
        """,
    ),
    "a time that is printed, logged and slept for": (
        set(),
        """
        import logging, time
        $a = logging.getLogger()
        def $b($c): print($c)
        def map($c, _):
            $d = time.time()
            $a.debug($d)
            $b(time.time() - $d)
            time.sleep($d * 0)
            return $c, 1
        """,
    ),
    "the date in reduce": (
        {"date"},
        """
        from datetime import datetime
        $a = 3
        def $b(): return datetime.now().year + $a
        def map($c, $d): return 1, len($d)
        def reduce($c, $d): return $b()
        """,
    ),
    "a size and a listing": (
        {"path", "listing"},
        """
        import os
        def $a($b): return os.stat($b).st_size
        def map($c, $d): return $a("rate"), len([$b.name for $b in os.scandir("jobs")])
        """,
    ),
    "a file and a variable": (
        {"file", "environment"},
        """
        import functools, os
        $a = {"x": 1}
        @functools.cache
        def $b():
            with open("rate") as $c:
                return $c.read() + os.environ.get("RATE", "")
        def map($c, $d): return $b(), $a
        """,
    ),
    "functions that read nothing": (
        set(),
        """
        class $a:
            def __call__(self): return 1
        def $b(): return $a()()
        def map($c, $d): return $b(), 1
        def reduce($c, $d): return sum($d)
        """,
    ),
}


class Keeping(Inline):
    def load(self, ref):
        self.spec = super().load(ref)
        return self.spec


def tracked(project, source, names):
    """What a run tracks, with each name put back to its slot."""
    path, executor = project.job(source), Keeping()
    with closing(Session({"full": True}, Setup(Listener()))) as session:
        session.executor = lambda stage: executor
        session.run(str(path))
    slots = {("constant", name): ("constant", slot) for slot, name in names.items()}
    spec, observer = executor.spec, executor.job.observer
    return {
        "map": {slots.get(key, key) for key in spec.map_side},
        "reduce": {slots.get(key, key) for key in spec.reduce_side},
        "read": set(observer.recorder.seen),
        "sees name": spec.sees_name,
        "reads times": observer.reads_times,
        "leaves Python's sight": bool(observer.kernel or observer.blind),
        "has memos": executor.job.compiler.traces(),
    }


@pytest.mark.parametrize("title", JOBS)
def test_names_and_comments_change_nothing(project, title):
    kinds, template = JOBS[title][0], Template(dedent(JOBS[title][1]))
    project.input("input", "")
    project.write("rate", "1")
    expected = tracked(project, template.substitute(PLAIN), PLAIN)
    assert {kind for kind, _ in expected["read"]} == kinds
    chance = random.Random(title)
    words = chance.sample(NAMES, len(NAMES))
    for start in range(len(words)):  # Each name gets each slot once.
        names = dict(zip(PLAIN, (words * 2)[start:]))
        lines = template.substitute(names).splitlines()
        source = "".join(f"{line}  # {chance.choice(COMMENTS)}\n" for line in lines)
        assert tracked(project, source, names) == expected, source
