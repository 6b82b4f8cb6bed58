"""Which edits make a memo ask again, and which do not."""

import pytest
from memo_oracle import play

HEAD = """
import functools, os, sys, traceback
from dataclasses import InitVar, dataclass, fields
from mr_cli import memo
FORMAT, OUTPUT = "lines", "jsonl"
"""
MAP = "\ndef map(name, line): return line, ask(line)\n"


def made(report):
    return sum(memo["calls"] for memo in report["memos"].values())


@pytest.mark.long
def test_each_run_equals_one_without_kept_answers(project, tmp_path_factory):
    play(project, tmp_path_factory.mktemp("oracle"), seed=7, steps=6, edits=2)


FOLLOWED = {
    "a cache made by a call": """
def _rate(): return open(f"word.{'txt'}").read()
rate = functools.cache(_rate)
@memo
def ask(line): return rate()""",
    "a method of a subclass": """
@dataclass
class Model:
    @memo
    def ask(self, line): return self.prompt()
class Short(Model):
    def prompt(self): return "old"
def ask(line): return Short().ask(line)""",
    "a class as a default": """
@dataclass
class Ticket:
    old: str
@memo
def ask(line, schema=Ticket): return fields(schema)[0].name""",
    "a name from globals": """
def step(): return "old"
@memo
def ask(line): return globals()["pets"[::-1]]()""",
    "an async helper": """
import asyncio
async def part(): return "old"
@memo
async def whole(line): return await asyncio.create_task(globals()["trap"[::-1]]())
def ask(line): return asyncio.run(whole(line))""",
    "a function that a package compiles": """
import compiler
@compiler.jit
def fast(): return "old"
@memo
def ask(line): return fast()""",
    "a module in a table": """
import words
TABLE = {"a": words}
@memo
def ask(line): return TABLE["a"].WORD""",
    "a module that it encloses": """
import words
def make(module): return memo(lambda line: module.WORD)
ask = make(words)""",
    "a variable that the job sets": """
os.environ["WORD"] = open("word.txt").read()
@memo
def ask(line): return os.getenv("WORD")""",
}
COMPILER = """
def jit(function):
    assert not function.__code__.co_names, "cannot compile a global name"
    return lambda: function()
"""


@pytest.mark.parametrize("source", FOLLOWED.values(), ids=FOLLOWED)
def test_every_answer_follows_an_edit_to_what_it_used(project, tmp_path, source):
    project.write("../site-packages/compiler.py", COMPILER)
    project.env["PYTHONPATH"] = str(tmp_path / "site-packages")
    project.input("a", "1\n2\n")
    for word in ("old", "new"):
        project.job(HEAD + source.replace("old", word) + MAP), project.write("word.txt", word)
        project.job(f"WORD = {word!r}", "words"), project.run("-j1")
        assert project.results() == dict.fromkeys("12", word)
    assert project.run("-j1")["mapped"] == 0


LIBRARY = """
import os, platform, sys, sysconfig, traceback
traceback.extract_stack()
os.environ.setdefault("LIBRARY_HOME", f"/cache/{os.getpid()}")
os.environ["LIBRARY_HOME"], os.environ.get("COLUMNS")
os.path.realpath(sys.executable), os.path.exists(f"{sys.prefix}/flag")
"""


@pytest.mark.parametrize("version", [None, 1])
@pytest.mark.parametrize("top", ["import library", ""], ids=["at the top", "in the loader"])
def test_what_a_library_does_to_set_itself_up_costs_no_call(project, tmp_path, top, version):
    project.write("../site-packages/library.py", LIBRARY)
    project.env["PYTHONPATH"] = str(tmp_path / "site-packages")
    project.input("a", "1\n2\n")
    source = f"""{top}
KEY_COLUMNS = ["line"]
@functools.cache
def model():
    os.environ["THREADS"] = "1"
    import library
    return os.environ["THREADS"]
@memo(version={version})
def ask(line): return model()"""
    project.job(HEAD + source + MAP)
    assert project.run("-j1")["memos"]["jobs.job.ask"]["hits"] == 0  # It took one attempt.
    assert project.run("-j1")["mapped"] == 0
    project.env["COLUMNS"] = "133"
    project.edit("return line, ask(line)", "return line, [ask(line)]  # A list.")
    project.run("-j1", "--max-calls=0")
    assert project.run("-j1")["mapped"] == 0
    # A new Python must not stop a memo with a version.
    stored = (project.root / "fs/memo/v2/jobs.job.ask/answers.sqlite").read_bytes()
    assert (b"/flag" in stored) == (not version)


def test_depends_counts_for_answers_that_exist_already(project):
    project.input("a", "1\n"), project.write("weights/a", "1")
    project.job(HEAD + "@memo\ndef ask(line): return line" + MAP), project.run()
    project.edit("FORMAT,", "DEPENDS = 'weights/*'\nFORMAT,")
    assert made(project.run()) == 1
    project.write("weights/a", "2")
    assert (made(project.run()), made(project.run("--full"))) == (1, 0)


def test_calls_and_functions_that_differ_share_no_answer(project):
    project.input("a", "a\n")
    source = """
@dataclass
class Query:
    text: InitVar[str]
    def __post_init__(self, text): self.words = text.split()
@memo
def length(query): return len(query.words)
def make(kind):
    if kind == "up":
        @memo
        def step(x): return x.upper()
    else:
        @memo
        def step(x): return x + "!"
    return step
STEPS = [make("up"), make("bang"), memo(lambda x: x * 2), memo(lambda x: x * 3)]
def ask(line): return [length(Query("a")), length(Query("a b")), *(f(line) for f in STEPS)]"""
    project.job(HEAD + source + MAP), project.run()
    assert project.results() == {"a": [1, 2, "A", "a!", "aa", "aaa"]}


def test_a_partial_is_refused_with_advice_that_helps(project):
    project.job(HEAD + "ask = memo(version=1)(functools.partial(max, 'a'))" + MAP)
    assert "Call it from a `def`" in project.fail(status=2)


def test_size_grows_in_step_with_the_answers(project):
    source = """
@functools.cache
def load(line): return open(f"ref/{int(line) + 1}.txt").read()
@memo
def ask(line): return load(line)"""
    project.job(HEAD + source + MAP)
    sizes = []
    for total in (100, 400):
        for number in range(total):
            project.write(f"ref/{number + 1}.txt", "")
        project.input("a", "\n".join(map(str, range(total))))
        sizes.append(project.run("-j1")["memos"]["jobs.job.ask"]["bytes"])
    assert sizes[1] < 5 * sizes[0]
