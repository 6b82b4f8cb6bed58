"""Each way in which a memo may come by a value: a change there asks again, and no other does."""

import sqlite3
import subprocess

import pytest
from harness import eventually

JOB = """
    import os, sqlite3, subprocess
    from concurrent.futures import ThreadPoolExecutor
    from dataclasses import dataclass
    from pathlib import Path
    from mr_cli import memo
    import early
    from kit import *
    from shared import from_helper

    OUTPUT = "jsonl"
    REGISTRY, LAZY, CALLS = {}, None, []
    DATABASE = sqlite3.connect("table.db")

    def register(function):
        REGISTRY[function.__name__] = function
        return function

    @register
    def registered():
        return "registered 1"

    class Empty(Exception):
        "It has only a docstring."

    class Holder:
        def text(self):
            if not hasattr(self, "held"):
                self.held = Path("held.txt").read_text()
            return self.held
    HOLDER = Holder()

    def load():
        global LAZY
        LAZY = Path("lazy.txt").read_text()

    def make(text):
        @memo
        def closure():
            return text
        return closure
    closure, twin = make("closure 1"), make("twin")

    @dataclass
    class Shouter:
        end: str
        @memo
        def method(self):
            return self.end

    @memo
    def registry():
        "A docstring."
        return REGISTRY["registered"]() if Empty else None
    @memo
    def held():
        return HOLDER.text()
    @memo
    def lazy():
        return LAZY
    @memo
    def late():
        from tardy import word
        return word()
    @memo
    def star():
        return starred()
    @memo
    def threaded():
        with ThreadPoolExecutor() as pool:
            return pool.submit(Path("threaded.txt").read_text).result()
    @memo
    def inner():
        return Path("inner.txt").read_text()
    @memo
    def outer():
        return inner()
    @memo
    def queried():
        return DATABASE.execute("select word from words").fetchone()[0]
    @memo
    def native(path):
        return subprocess.check_output(["cat", path], text=True)
    @memo
    def writer():
        CALLS.append(1)
        os.system("echo called >> shell.log")
        tally = Path("tally.txt")
        tally.write_text(tally.read_text() + "x" if tally.exists() else "")
        return "writer"
    @memo
    def at_top():
        return Path("top.txt").read_text()
    TOP = at_top()

    def map(name, data):
        load(), HOLDER.text(), inner(), twin()
        for one in (registry, held, lazy, late, star, threaded, outer, queried, closure, writer):
            yield one.__name__, one()
        yield from {"method": Shouter("method 1").method(), "at_top": TOP}.items()
        yield from {"native": native("one.bin"), "from_helper": from_helper()}.items()
        native("other.bin")
"""
HELPERS = {
    "early": 'TEXT = open("early.txt").read()',
    "kit": 'def starred():\n    return "starred 1"\ndef spare():\n    return "spare 1"',
    "tardy": 'def word():\n    return "tardy 1"',
    "shared": "from mr_cli import memo\nimport early\n@memo\ndef from_helper(): return early.TEXT",
}
FILES = ["held.txt", "lazy.txt", "threaded.txt", "inner.txt", "top.txt", "early.txt", "one.bin"]


def test_each_memo_follows_its_own_sources(project):
    project.input("x", "")
    project.job(JOB)
    for name, source in HELPERS.items():
        project.job(source, name)
    for name in [*FILES, "other.bin"]:
        project.write(name, "1")
    database = sqlite3.connect(project.root / "table.db")
    database.executescript("create table words(word); insert into words values ('1')")

    def calls(*flags):
        memos = project.run("-j1", *flags)["memos"]
        return {name.split(".")[-1]: use["calls"] for name, use in memos.items() if use["calls"]}

    def edit(job, *words):
        path = project.root / f"jobs/{job}.py"
        for word in words:
            path.write_text(path.read_text().replace(f"{word} 1", f"{word} 2"))

    assert len(calls()) == 15
    edit("kit", "spare")
    project.job(JOB.replace("A docstring", "Another"))
    assert calls("--full") == {}
    edit("tardy", "tardy")  # The last run did not even import it.
    assert calls() == {"late": 1}
    for name in FILES[:3]:
        project.write(name, "2")
    edit("job", "registered", "closure")
    assert calls() == dict.fromkeys(["held", "lazy", "threaded", "registry", "closure"], 1)
    for name in FILES[3:]:
        project.write(name, "2")
    edit("job", "method"), edit("kit", "starred")
    database.executescript("update words set word = '2'")
    database.close()
    expected = ["inner", "outer", "at_top", "from_helper", "native", "method", "star", "queried"]
    assert calls() == dict.fromkeys(expected, 1)
    assert [key for key, value in project.results().items() if value[-1] != "2"] == ["writer"]


def test_a_watch_asks_again_only_for_what_has_changed(project):
    project.input("a", "one"), project.write("prompt.txt", "1 ")
    project.job("""
        from functools import cache
        from mr_cli import memo
        FORMAT, OUTPUT = "text", "jsonl"
        prompt = cache(lambda: open("prompt.txt").read())
        @memo
        def ask(text):
            print("asked", prompt() + text)
            return prompt() + text
        def map(name, text):
            return name, text
        def reduce(name, texts):
            return ask(texts[0])
    """)
    watch = project.start("watch", "job", "-q", "-j1", stderr=subprocess.PIPE)
    for path, content, results in [
        ("fs_map/b", "one", {"a": "1 one", "b": "1 one"}),
        ("prompt.txt", "2 ", {"a": "2 one", "b": "2 one"}),
        ("prompt.txt", "1 ", {"a": "1 one", "b": "1 one"}),
    ]:
        project.write("draft", content).replace(project.root / path)
        eventually(lambda: project.results() == results)  # noqa: B023
    watch.terminate()
    asked = [line for line in watch.communicate()[1].splitlines() if "asked" in line]
    assert asked == ["asked 1 one", "asked 2 one"]


def test_a_job_without_memos_imports_none_of_them(project):
    project.input("a", "")
    project.job("""
        import sys
        def map(name, data):
            return "loaded", [m for m in sys.modules if "memos" in m]
    """)
    project.run()
    assert project.results() == {"loaded": []}


@pytest.mark.parametrize(
    ("top", "answer", "edited"),
    [
        ("TREE = lxml.etree.parse('word.xml')", "TREE.getroot().text", "word.xml"),
        (
            "PAGES = jinja2.Environment(loader=jinja2.FileSystemLoader('.'))",
            "PAGES.get_template('outer.xml').render()[3:6]",
            "word.xml",
        ),
        ("load = functools.cache(lambda path: open(path).read())", "load(path)[3:6]", "word.xml"),
        ("def use(word):\n    global WORD\n    WORD = word\nuse('old')", "WORD", "jobs/job.py"),
        (
            "HELD = threading.local()\ndef main():\n    setattr(HELD, 'word', 'old')\nmain()",
            "HELD.word",
            "jobs/job.py",
        ),
    ],
    ids=["native code", "a library's cache", "a cached loader", "a setter", "a call in main"],
)
def test_every_answer_follows_what_was_loaded_or_set_up_once(project, top, answer, edited):
    project.input("a", "1\n2\n3\n")
    project.write("word.xml", "<a>old</a>")
    project.write("outer.xml", "{% include 'word.xml' %}")
    named = "path" in answer
    project.job(
        "import functools, jinja2, lxml.etree, threading\nfrom mr_cli import memo\n"
        f"FORMAT, OUTPUT = 'lines', 'jsonl'\n{top}\n@memo\ndef ask(line, path): return {answer}\n"
        f"def map(name, line): return line, ask(line, {'word.xml' * named!r})"
    )
    project.run("-j1")
    project.write(edited, (project.root / edited).read_text().replace("old", "new"))
    project.run("-j1")
    assert project.results() == dict.fromkeys("123", "new")


def test_memos_that_only_their_clients_tell_apart_are_refused(project):
    project.input("a", "")
    project.job("""
        import threading
        from mr_cli import memo
        def make(client):
            @memo(version=1)
            def ask():
                return client.locked()
            return ask
        one, other = make(threading.Lock()), make(threading.Lock())
        def map(name, data):
            return name, [one(), other()]
    """)
    assert "differ only by a lock" in project.mrun("jobs/job.py", status=1).stderr
