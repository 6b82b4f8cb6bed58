"""Random edits to a job with memos. After each, a run must equal one that has no kept answers."""

import random
import shutil
from string import Template

from harness import Project

# Each `$name` is a number that an edit changes.
FILES = {
    "jobs/job.py": """
import importlib, os, sqlite3
from dataclasses import dataclass
from functools import cache, singledispatch
from mr_cli import memo, param
import steps, tools
# $comment
FORMAT, OUTPUT = "text", "jsonl"
SCALE, LIMITS = param("scale", $parameter), {"low": 0}
LIMITS["high"] = $value
catalog = sqlite3.connect(":memory:")
catalog.executescript("create table p(v); insert into p values ($statement)")
REGISTRY = {}
def register(function):
    REGISTRY[function.__name__] = function
    return function
@register
def registered(word): return $registered
@dataclass
class Doc:
    text: str
    def prompt(self): return self.text, $method
class Short(Doc):
    def prompt(self): return self.text, $override
@singledispatch
def shown(value): return None
@shown.register
def _(value: str): return $overload
@cache
def model(): return open("model.txt").read(), $loader
def unrelated(): return $unrelated
def chunks(text): return text.split()[: 9 + $chunker]

@memo
def of_values(word): return SCALE, LIMITS, tools.helper(), tools.RATE
@memo
def of_catalog(word): return catalog.execute("select v from p").fetchall()
@memo
def of_method(doc): return doc.prompt()
@memo
def of_registry(word): return REGISTRY["registered"](word), shown(word)
@memo
def of_dispatch(word): return getattr(steps, f"step_{word}")()
@memo
def of_plugin(word): return importlib.import_module(f"plugin_{word}").run()
@memo(batch=2)
def of_model(words): return [(word, model()) for word in words]
@memo
def of_note(word): return open(f"notes/{word}.txt").read()
@memo
def nested(word): return of_model([word]), of_dispatch(word), of_note(word), $outer
LAMBDAS = {"one": memo(lambda word: $first), "two": memo(lambda word: -$second)}

def map(name, text):
    for word in chunks(text):
        memos = of_values, of_catalog, of_registry, of_plugin, nested, *LAMBDAS.values()
        docs = [of_method(kind(word)) for kind in (Doc, Short)]
        yield (name, word), [$map, docs, of_model([word]), [ask(word) for ask in memos]]
""",
    "jobs/tools.py": "RATE = $rate\ndef helper(): return $helper\ndef spare(): return $spare",
    "jobs/steps.py": "def step_a(): return $step_a\ndef step_b(): return $step_b\n"
    "def step_unused(): return $unused_step",
    "jobs/plugin_a.py": "def run(): return $plugin_a",
    "jobs/plugin_b.py": "WEIGHT = $plugin_b\ndef run(): return WEIGHT",
    "model.txt": "$model",
    "notes/a.txt": "$note_a",
    "notes/b.txt": "$note_b",
    "fs_map/1": "a b",
    "fs_map/2": "b a",
}
NAMES = sorted({name for text in FILES.values() for name in Template(text).get_identifiers()})
FREE = {"comment", "unrelated", "chunker", "map", "spare", "unused_step"}  # They cost no call.


def play(project, folder, seed, steps, edits):
    """The edits go through all the names in a random order, `edits` at a time, and then again."""
    chance, numbers = random.Random(seed), dict.fromkeys(NAMES, 1)
    oracle, seen, waiting = Project(folder), [dict(numbers)], []
    _write(project, numbers), project.run()
    for step in range(steps):
        waiting = waiting or chance.sample(sorted(set(NAMES) - FREE), len(NAMES) - len(FREE))
        if step % 4 == 3:
            changed = sorted(FREE)
        else:
            changed, waiting = waiting[:edits], waiting[edits:]
        numbers |= dict.fromkeys(changed, step + 2)
        if step % 8 == 5:
            changed, numbers = ["back"], dict(chance.choice(seen))
        seen.append(dict(numbers))
        _write(project, numbers), _write(oracle, numbers)
        made = _calls(project.run(f"-j{chance.choice([1, 2])}"))
        shutil.rmtree(oracle.root / "fs", ignore_errors=True)
        needed = _calls(oracle.run("-j1"))
        assert project.published() == oracle.published(), (seed, step, changed)
        if changed in (sorted(FREE), ["back"]):
            assert made == 0, (seed, step, changed)
        else:
            assert 0 < made < needed, (seed, step, changed)


def _write(project, numbers):
    for path, template in FILES.items():
        text, file = Template(template).substitute(numbers), project.root / path
        if not file.exists() or file.read_text() != text:
            project.write(path, text)


def _calls(report):
    return sum(memo["calls"] for memo in report["memos"].values())
