"""A real `mrun watch` in the background, and what it has said so far."""

import json
import os

import psutil
from harness import PYTHON, eventually

# The sum of the numbers in each folder's files.
SUMS = """
    FORMAT = "json"
    OUTPUT = "jsonl"
    def map(name, number):
        return name.partition("/")[0], number
    def reduce(key, numbers):
        return sum(numbers)
"""


# Rescans would hide a missed event, so this `mrun` makes none.
_EVENTS_ONLY = """
import mr_cli.__main__, mr_cli.watch.loop
mr_cli.watch.loop._pause = lambda *_: 600
mr_cli.__main__.main()
"""


class Daemon:
    def __init__(self, project, *arguments, rescans=False):
        options = {}
        if not rescans:
            options["executable"] = script = project.root.parent / f"mrun-{os.urandom(4).hex()}"
            script.write_text(f"#!{PYTHON}{_EVENTS_ONLY}")
            script.chmod(0o700)
        self.project = project
        self._out, self._err = (project.root.parent / f"{os.urandom(4).hex()}.log" for _ in "oe")
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = project.start(*arguments, stdout=out, stderr=err, **options)

    @property
    def said(self):
        return self._err.read_text()

    def lines(self):
        return [json.loads(line) for line in self._out.read_text().split("\n")[:-1]]

    def until(self, condition):
        def check():
            assert self.process.poll() is None, self.said
            try:
                return condition()
            except FileNotFoundError:  # A result went while it was being listed.
                return False

        try:
            return eventually(check)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.said}") from None

    def gives(self, results, job="job"):
        self.until(lambda: self.project.results(job) == results)

    def says(self, text, times=1):
        self.until(lambda: self.said.count(text) >= times)

    def workers(self):
        return {child.pid for child in psutil.Process(self.process.pid).children()}
