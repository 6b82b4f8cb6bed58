"""What Python's own events say about the files that a job uses."""

import os
from contextlib import suppress
from typing import Any

from mr_cli.dependencies import hooks
from mr_cli.dependencies.files import Files
from mr_cli.dependencies.look import SQLITE_LOG
from mr_cli.dependencies.places import LIBRARY, OWN
from mr_cli.dependencies.recorder import Recorder

# For each event that changes files: the positions of its paths, each with that of its `dir_fd`.
_WRITES = {"os.remove": [(0, 1)], "os.rename": [(0, 2), (1, 3)], "os.mkdir": [(0, 2)]}
AUDITED = {"open", "os.listdir", "os.scandir", "tempfile.mkdtemp", *_WRITES}
# Side inputs are tracked by their content, and not as the files that hold them.
_STORE = f"{OWN}/store/"
_SHOWS_CODE = (f"{LIBRARY}/tokenize.py", f"{LIBRARY}/linecache.py")


class PythonEvents:
    def __init__(self, recorder: Recorder, files: Files) -> None:
        self.reads_times = False  # Whether the job's code can ask when a file was modified.
        self._recorder, self._files = recorder, files

    def take(self, event: str, arguments: tuple[Any, ...]) -> bool:
        """Returns False if the event is the import system's or mrun's."""
        if event == "open":
            return self._open(arguments[0], arguments[2])
        if event in ("os.listdir", "os.scandir"):
            return self._listing("." if arguments[0] is None else arguments[0], event)
        if event in _WRITES:
            self._write(event, arguments)
        elif event == "tempfile.mkdtemp":
            self._recorder.made_temporary(arguments[0])
        else:
            self._status(arguments[0], event)
        return True

    def database(self, address: str) -> None:
        """SQLite is about to open it, and the kernel will not tell of that."""
        if address not in ("", ":memory:"):
            from urllib.parse import unquote, urlsplit

            path = unquote(urlsplit(address).path) if address.startswith("file:") else address
            for name in filter(None, map(self._recorder.name, (path, path + SQLITE_LOG))):
                self._files.read(name)
                self._files.may_write(name)

    def _write(self, event: str, arguments: tuple[Any, ...]) -> None:
        # A name that is relative to an open folder, as in `rmtree`, is not in the root.
        paths = [arguments[at] for at, start in _WRITES[event] if arguments[start] in (None, -1)]
        for name in filter(None, map(self._recorder.name, paths)):
            if event != "os.mkdir" or not os.path.exists(self._recorder.path(name)):
                self._files.wrote(name)

    def _name(self, path: Any) -> str | None:
        """Of a path that Python is about to use."""
        if not self._recorder.name(path):  # The usual case, told without a look at the stack.
            return None
        by_job = hooks.caller(*hooks.STANDARD) in self._recorder.sources.texts
        return self._files.name(path, by_job and hooks.caller() not in _SHOWS_CODE)

    def _open(self, path: Any, flags: int) -> bool:
        if hooks.caller().startswith(_STORE):
            return False
        if isinstance(path, str) and "/__pycache__/" in path and not flags & os.O_CREAT:
            folder, _, cached = path.rpartition("/__pycache__/")  # Of a module loaded by its path.
            path = f"{folder}/{cached.partition('.')[0]}.py"
        if name := self._name(path):
            if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
                self._files.wrote(name)
            else:
                self._files.read(name, writable=bool(flags & os.O_RDWR))
                if flags & os.O_RDWR:
                    self._files.may_write(name)
        return True

    def _status(self, path: Any, event: str) -> None:
        if not (name := self._name(path)):
            return
        full = self._recorder.path(name)
        if event == "readlink" or (event == "lstat" and os.path.islink(full)):
            self._recorder.add("link", name)
        elif full not in self._recorder.sources.texts:
            self._files.status(name)
            if self.reads_times and os.path.isfile(full):
                self._recorder.add("time", name)

    def _listing(self, path: Any, event: str) -> bool:
        caller = hooks.caller()
        # Finding modules and their metadata lists every folder on `sys.path`.
        if "importlib" in caller or "/pkg_resources/" in caller:
            return False
        with suppress(OSError):
            if name := self._name(hooks.path_of(path) if isinstance(path, int) else path):
                self._recorder.add("listing", name)
                # The entries of `scandir` have a `stat` of their own, which cannot be wrapped.
                sources = self._recorder.sources
                asks = caller in sources.texts and event == "os.scandir"
                if asks and any("stat" in module.attributes for module in sources.modules()):
                    for entry in os.listdir(folder := self._recorder.path(name)):
                        self._status(f"{folder}/{entry}", "stat")
        return True
