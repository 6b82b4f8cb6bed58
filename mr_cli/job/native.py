"""Noticing the files that a job reads out of Python's sight: in native code or in a subprocess.

There are two ways, and both err towards redoing work. On Linux, inotify reports the opens in the
project's folders while the job runs. Everywhere, a string in the job that names a file counts as
a read of that file, unless inotify has the file in sight.
"""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from mr_cli.dependencies import syntax
from mr_cli.dependencies.look import PASSING_VARIABLES, UNMATCHED, matches
from mr_cli.inputs.patterns import Matcher, fixed_folder
from mr_cli.job import folders
from mr_cli.job.databases import Databases
from mr_cli.job.importer import Importer
from mr_cli.job.inotify import Inotify, Usage
from mr_cli.job.recorder import Recorder
from mr_cli.protocol.job import JobRef

_WORD = re.compile(r"""[^\s'"`(),;<>|&=\[\]{}]+""")
_QUOTED = re.compile(r"""'([^'\n]+)'|"([^"\n]+)\"""")
_ADDRESS = re.compile(r"\A(?:file://|file:|\w+:///)|\?\w.*")
_FILE_NAME = re.compile(r"[\w/~*?. -]*[\w*?]\.[A-Za-z]\w{0,9}").fullmatch
_VARIABLE = re.compile(r"\$\{?([A-Z_][A-Z0-9_]*)|\A([A-Z_][A-Z0-9_]{2,})\Z")
_SQL_WRITES = re.compile(
    r"(?i)\b(insert\s+(or\s+\w+\s+)?into|create\s+(or\s+replace\s+)?table|delete\s+from)\s"
).search
_LONGEST_PATH = 1024
_matcher = cache(Matcher.of)
# What editors, SQLite, Python and mrun itself open beside a job's files.
_NEVER_SIDE_FILES = ("~", ".swp", ".swx", "-shm", "-journal", ".pyc", "/mrun.toml")
_SHARED_FOLDERS = {"/tmp", "/var/tmp", "/dev/shm", "/var/log", "/var"}
_SHARED_FOLDERS |= {"/etc", "/usr", "/bin", "/usr/bin"}


class NativeReads:
    def __init__(self, ref: JobRef, importer: Importer, recorder: Recorder) -> None:
        self.databases = Databases(recorder)
        self.listings = dict(ref.listings)
        self.listed: set[str] = set()  # The folders that native code has listed.
        self._ref, self._importer, self._recorder = ref, importer, recorder
        self._input_folder = os.path.realpath(ref.input)
        self._trees = {ref.root}  # The project, and the folders that the job names.
        self._watched: set[str] = set()
        self._lone_files: set[str] = set()  # Watched by themselves, and not with their folders.
        self._globbed: set[str] = set()  # The folders of the globs that the job spells.
        self._read_in: set[str] = set()  # The folders at or under which it has read a file.
        self._literals: list[str] = []
        self._sources: set[str] = set()  # Those whose strings have been taken.
        self._scripts: set[str] = set()  # Those whose variables have been noted.
        self._words: set[str] = set()
        self._has_processes = False
        self._inotify: Inotify | None = None
        self._blind = False  # inotify should be there, but has failed.
        if sys.platform == "linux":
            try:
                self._inotify = Inotify()
            except OSError:
                self._blind = True
        self._watch_tree(ref.root)
        self.take_literals()
        for name in [name for kind, name in recorder.seen if kind == "environment"]:
            self.note_variable(name)
        self.note_values(map(str, ref.parameters.values()))
        self.listen()

    def listen(self) -> None:
        """The job is about to run. What has happened since it last did was not its doing."""
        if inotify := self._inotify:
            inotify.drain()
            if inotify.reshaped:
                inotify.reshaped = False
                for tree in self._trees:
                    self._watch_tree(tree)
            self._watch(self._lone_files)  # One may have been replaced.
            inotify.take()
            inotify.overflowed = False

    def watch_beside(self, path: str) -> None:
        """A job that gets the path of its input can compute the paths of its neighbours."""
        folder = os.path.dirname(path)
        if folder not in self._watched and path.startswith(f"{self._ref.input}/"):
            self._watch([folder])

    def just_made(self, name: str) -> bool:
        """Whether a file that the job is about to read was written while the job ran."""
        if not self._inotify:
            return False
        self._inotify.drain()
        usage = self._inotify.usage.get(os.path.join(self._ref.root, name))
        return bool(usage and usage.changed_before and not usage.read)

    def opened_since(self, number: int) -> tuple[int, list[str]]:
        """As `Inotify.opened_since`, for the side files that were not just written."""
        if not (inotify := self._inotify):
            return 0, []
        number, paths = inotify.opened_since(number)
        used = ((path, inotify.usage.get(path)) for path in paths)
        read = (path for path, use in used if use and not (use.folder or use.changed_before))
        return number, list(filter(self._is_side_file, read))

    def made(self, name: str) -> bool:
        """Whether the job seems to have written the file in this task, out of Python's sight."""
        usage = self._inotify and self._inotify.usage.get(os.path.join(self._ref.root, name))
        return bool(usage and usage.changed_before and (self._has_processes or not usage.read))

    def process_starts(self, command: Any, line: str) -> None:
        """Note the programs of a command, and the variables that it may read."""
        from shutil import which

        if not self._has_processes:
            self._has_processes = True
            self._note_variables(self._literals)
        parts = [command] if isinstance(command, str | bytes | os.PathLike) else command
        words = list(map(os.fsdecode, parts))
        scripts = words[-1:] if len(words) == 1 or "-c" in words else []
        steps = [s.split() for script in scripts for s in re.split(r"[|;&`\n]|\$\(", script)]
        for program, *arguments in filter(None, [words, *steps]):
            if program == "date" and not any(a.startswith(("-d", "--d", "-r")) for a in arguments):
                self._recorder.add("clock", line)
            for script in (word for word in (program, *arguments[:1]) if word.endswith(".sh")):
                self._note_script(os.path.abspath(script))
            if f"${program}" not in self._words:
                self._words.add(f"${program}")
                if path := which(program):
                    self._recorder.read("program", path)

    def note_values(self, texts: Iterable[str]) -> None:
        """Note the files that these strings name, which were computed at the top level."""
        for text in texts:
            self._note_spelt(text, literal=False)

    def note_variable(self, name: str) -> None:
        """The job may be about to read from the file or folder that this variable names."""
        value = os.fsdecode(os.environb.get(os.fsencode(name), b""))
        self._watch_alone(os.path.normpath(os.path.join(self._ref.root, value)))
        self.note_values([value])

    def take_stock(self) -> None:
        """Record what has been opened since `listen`."""
        self.take_literals()
        inotify = self._inotify
        usage = inotify.take() if inotify else {}
        if self._blind or (inotify and inotify.overflowed):  # Any file may have been read.
            for path in [*folders.files_in(self._watched), *self._lone_files]:
                if self._is_side_file(path):
                    self._recorder.read("spelt", path)
        for path, use in usage.items():
            if path.endswith(".wal") and (use.changed_before or use.changed_after):
                self._note_duckdb_write(path)
            if use.opened and not use.folder and self._is_side_file(path):
                self._note_opened(path, use)
        for path, use in usage.items():
            if use.opened and use.folder and self._is_data_folder(path):
                if name := self._recorder.name(path):
                    self.listed.add(name)
                    self._recorder.add("listing", name)

    def _note_duckdb_write(self, log: str) -> None:
        """DuckDB reads a database before it writes, which looks like an edit after the job's read.

        So the change is put down to the job if it has the SQL to make one.
        """
        if "duckdb" in sys.modules and any(map(_SQL_WRITES, self._literals)):
            self._recorder.wrote(log)
            self._recorder.wrote(log.removesuffix(".wal"))

    def _note_opened(self, path: str, use: Usage) -> None:
        recorder, name = self._recorder, self._recorder.name(path)
        if not name or name in self.databases.files or ("file", name) in recorder.seen:
            return
        if name in recorder.written and not use.read:  # As a log that is held open.
            return
        if name.endswith("-wal"):  # SQLite makes and removes its log even to read.
            recorder.add("opened", name)
        elif use.changed_before:
            if use.read:
                recorder.add("output", name)
            elif ("missing", name) in recorder.seen and ("path", name) not in recorder.seen:
                recorder.wrote(path)  # Or a run that resumes would take it for a new side file.
        elif ("output", name) not in recorder.seen:
            # After a change, it is too late to learn what was read.
            recorder.add("opened", name, UNMATCHED if use.changed_after else None)
        while (path := os.path.dirname(path)) not in self._read_in:
            self._read_in.add(path)

    def _is_side_file(self, path: str) -> bool:
        if path.endswith(_NEVER_SIDE_FILES) or path in self._importer.sources:
            return False
        # Editors and other runs read the jobs beside this one. Only a process can run a script.
        return (self._has_processes or not path.endswith(".py")) and not self._is_input(path)

    def _is_input(self, path: str) -> bool:
        for folder in (self._ref.input, self._input_folder):
            if path.startswith(f"{folder}/"):
                return bool(_matcher(self._recorder.input_globs).select([path[len(folder) + 1 :]]))
        return False

    def _is_data_folder(self, path: str) -> bool:
        """Python lists the folders that hold modules, and other programs list anything."""
        modules = {self._ref.root, *sys.path, *map(os.path.dirname, self._importer.sources)}
        if path in modules or path in self._globbed or path == self._ref.input:
            return False
        return path in self._read_in or path in self._trees

    def take_literals(self) -> None:
        """Note the files that new modules name. Requires that they have not yet read any."""
        for path in self._importer.sources.keys() - self._sources:
            self._sources.add(path)
            with suppress(SyntaxError, ValueError):  # The job reports it on importing the module.
                literals = syntax.strings(syntax.parse(self._importer.sources[path]))
                self._literals += literals
                self._note_variables(literals if self._has_processes else [])
                for text in literals:
                    self._note_spelt(text, literal=True)

    def _note_script(self, path: str) -> None:
        """A shell script may read variables that the job itself never spells."""
        if path not in self._scripts:
            with suppress(OSError), open(path, errors="replace") as file:
                self._note_variables([file.read()])
                self._scripts.add(path)

    def _note_variables(self, texts: list[str]) -> None:
        names = {"".join(found) for text in texts for found in _VARIABLE.findall(text)}
        for name in names - PASSING_VARIABLES - {"PATH", "PWD"}:
            self._recorder.note("environment", name)
            self._recorder.tell("environment", name, guessed=True)

    def _note_spelt(self, text: str, literal: bool) -> None:
        starts = (self._ref.root, os.path.dirname(self._ref.path))
        for word in _words(text, literal):
            if word in self._words:
                continue
            self._words.add(word)
            paths = [os.path.join(start, os.path.expanduser(word)) for start in starts]
            if "*" in word and _FILE_NAME(word):
                self._note_glob(paths[0])
            elif found := [path for path in paths if os.path.exists(path)]:
                for path in map(os.path.normpath, found):
                    if literal:
                        self._watch_alone(path)
                    self._note_existing(path)
            elif literal and _FILE_NAME(word) and " " not in word:
                self._recorder.read("missing", paths[0])
            elif "/" in word and os.path.isdir(folder := os.path.dirname(paths[0])):
                self._note_existing(os.path.normpath(folder))  # As in f"rates/day-{day}.csv".
            elif "/" in word and self._ref.mirror:
                self._ask_for(os.path.normpath(folder))

    def _ask_for(self, folder: str) -> None:
        """A cluster's worker has only what the job asks for, and native code cannot ask."""
        root, inputs = self._ref.root, self._ref.mirror + self._ref.input
        own = (f"{inputs}/", *(f"{self._ref.mirror}{place}/" for place in self._ref.own))
        if folder.startswith(f"{root}/") and not f"{folder}/".startswith(own):
            self.listed.add(name := folder.removeprefix(f"{root}/"))
            self._recorder.add("listing", name)

    def _note_glob(self, pattern: str) -> None:
        folder, name = f"/{fixed_folder(pattern)}", self._recorder.name(pattern)
        if name and not ("**" in pattern and f"{self._ref.root}/".startswith(folder)):
            self._globbed.add(folder)
            self._note_existing(folder)
            if not f"{folder}/".startswith(f"{self._ref.input}/"):
                self._recorder.add("matches", name)
                for path in matches(pattern, self._ref.root):
                    self._note_existing(path)

    def _watch_alone(self, path: str) -> None:
        """Only inotify can tell a named file that the job reads from one that it just writes."""
        if self._inotify and os.path.isfile(path) and os.path.dirname(path) not in self._watched:
            self._watch([path])
            if not self._blind:
                self._lone_files.add(path)

    def _note_existing(self, path: str) -> None:
        if os.path.isfile(path):
            in_folder = self._inotify and os.path.dirname(path) in self._watched
            in_sight = in_folder or path in self._lone_files
            is_code = path in self._importer.sources or path.endswith(".py")
            if not is_code and (not in_sight or path.startswith(f"{self._ref.input}/")):
                self._recorder.read("spelt", path)
        elif os.path.isdir(path) and path not in self._trees and self._recorder.name(path):
            shared = (*_SHARED_FOLDERS, os.path.expanduser("~"), os.environ.get("TMPDIR"))
            if path not in shared and not f"{self._ref.root}/".startswith(f"{path.rstrip('/')}/"):
                self._trees.add(path)
                self._watch_tree(path)

    def _watch_tree(self, top: str) -> None:
        barred = (self._ref.input, f"{self._ref.root}/fs_map", *self._ref.own)
        self._watch(folders.walk(top, set(map(os.path.realpath, barred)), self.listings))

    def _watch(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._watched.add(path)
            try:
                if self._inotify:
                    self._inotify.watch(path)
            except OSError:
                self._blind = True


def _words(text: str, literal: bool) -> Iterator[str]:
    """The parts of a string that may be paths: all of it, or a piece of SQL or of a command."""
    parts = [text, *map("".join, _QUOTED.findall(text))]
    for part in [*parts, *_WORD.findall(text)] if literal or len(text) < _LONGEST_PATH else ():
        if 0 < len(part) < _LONGEST_PATH and part.isprintable():
            yield _ADDRESS.sub("", part)
