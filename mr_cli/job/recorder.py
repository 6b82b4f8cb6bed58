"""The list that a worker keeps of what its job has read and written."""

import os
import re
from contextlib import suppress
from typing import Any

from mr_cli.dependencies.look import CONTENT_KINDS, clock_name, defer, look
from mr_cli.dependencies.packages import installed
from mr_cli.protocol.job import Observations
from mr_cli.store.records import Dependencies, Seen

_VOLATILE = re.compile(r"/(proc|sys|dev(?!/shm))/").match
_LARGE_FILE_BYTES = 1 << 20


class Recorder:
    def __init__(self, root: str) -> None:
        self.root = root
        self.temporary: tuple[str, ...] = ()  # The folders that the job got from `tempfile`.
        self.seen: Dependencies = {}
        self.written: set[str] = set()
        self.inputs: set[str] = set()  # The `path` inputs in hand, which are no side files.
        self.input_globs: tuple[str, ...] = ()
        self._untold = Observations({}, set())
        self._phase = ""

    def name(self, path: Any) -> str | None:
        """A path relative to the root if it lies there, or None if it is no side file."""
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        text = os.fsdecode(path)
        above, climb, rest = text.rpartition("../")
        # After a link, `..` leads to the parent of the link's target.
        full = os.path.abspath(f"{os.path.realpath(above + climb)}/{rest}" if climb else text)
        if full in self.inputs or installed(f"{full}/") or _VOLATILE(full):
            return None
        name = "." if full == self.root else full.removeprefix(f"{self.root}/")
        return None if f"{name}/".startswith(self.temporary) else name

    def add(self, kind: str, name: str, seen: Seen | None = None) -> None:
        """Note a dependency as it is now, unless it has been noted before."""
        if (kind, name) in self.seen:
            return
        if seen is None and kind in CONTENT_KINDS:
            # Closing a file would drop the locks that native code in this process holds on it.
            seen = defer(kind, name, self.root, _LARGE_FILE_BYTES if kind == "file" else 1)
        seen = seen or look(kind, name, self.root)
        self._untold.read[kind, name] = self.seen.setdefault((kind, name), seen)
        if kind in CONTENT_KINDS and name.endswith(".sql"):
            self._add_clocks_of_sql(name)

    def _add_clocks_of_sql(self, name: str) -> None:
        from mr_cli.job.clock import sites_in_sql

        if os.path.isfile(path := os.path.join(self.root, name)):
            with suppress(OSError), open(path, errors="replace") as file:
                for site in sites_in_sql(file.read(_LARGE_FILE_BYTES)):
                    where = clock_name(f"{name}:{site.line}", 0 if site.utc else None)
                    self.add("date" if site.daily else "clock", where)

    def read(self, kind: str, path: Any) -> None:
        if name := self.name(path):
            self.add(kind, name)

    def wrote(self, path: Any) -> None:
        if (name := self.name(path)) and name not in self.written:
            self.written.add(name)
            self._untold.written.add(name)

    def made_temporary(self, folder: Any) -> None:
        if name := self.name(folder):
            self.temporary = (*filter(os.path.isdir, self.temporary), f"{name}/")

    def forget(self, key: tuple[str, str]) -> None:
        self.seen.pop(key, None)
        self._untold.read.pop(key, None)

    def news(self, phase: str) -> Observations:
        """What is new since the last call, or everything if the phase has changed.

        A function that caches opens its file once, for whichever phase calls it first.
        """
        news, self._untold = self._untold, Observations({}, set())
        if phase != self._phase:
            self._phase = phase
            return Observations(dict(self.seen), set(self.written))
        return news
