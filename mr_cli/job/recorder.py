"""The list that a worker keeps of what its job has read and written."""

import os
import re
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NamedTuple

from mr_cli.dependencies.look import CONTENT_KINDS, clock_name, defer, look, read_anew
from mr_cli.dependencies.packages import installed
from mr_cli.job.context import map_call, memo_call
from mr_cli.protocol.job import JobRef, Observations
from mr_cli.store.records import Dependencies, Seen

_VOLATILE = re.compile(r"/(proc|sys|dev(?!/shm))/").match
_LARGE_FILE_BYTES = 1 << 20


class Read(NamedTuple):
    """One read, as a memo needs to know it."""

    key: tuple[str, str]
    seen: Seen
    stack: list[tuple[str, int]]  # The job's own files and lines.


class Recorder:
    def __init__(self, ref: JobRef, sources: Collection[str]) -> None:
        self.root = ref.root
        self.secrets: set[str] = set()  # The names of these variables.
        self.while_loading: list[Read] = []  # For a memo that is defined later.
        self.hear: Callable[[Read], None] | None = self.while_loading.append
        self._sources, self._memos = sources, (f"{ref.memos}/",) if ref.memos else ()
        self.temporary: tuple[str, ...] = ()  # The folders that the job got from `tempfile`.
        self.seen: Dependencies = {}
        self.repeated: set[tuple[str, str]] = set()  # Those that were read more than once.
        self.written: set[str] = set()
        self.inputs: set[str] = set()  # The `path` inputs in hand, which are no side files.
        self.input_globs: tuple[str, ...] = ()
        self._untold = Observations({}, set())
        self._phase = ""

    def name(self, path: Any, even_input: bool = False) -> str | None:
        """A path relative to the root if it lies there, or None if it is no side file."""
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        text = os.fsdecode(path)
        above, climb, rest = text.rpartition("../")
        # After a link, `..` leads to the parent of the link's target.
        full = os.path.abspath(f"{os.path.realpath(above + climb)}/{rest}" if climb else text)
        if full in self.inputs and not even_input:
            # To one call, the input of another that overlaps with it is a side file.
            if len(self.inputs) == 1 or ((call := map_call.get()) and str(call.record) == full):
                return None
        if f"{full}/".startswith(self._memos):
            return None
        # A library may test whether a URL with a key in it is a file. That must not be stored.
        if installed(f"{full}/") or _VOLATILE(full) or (self.secrets and _holds_secret(full)):
            return None
        name = "." if full == self.root else full.removeprefix(f"{self.root}/")
        return None if f"{name}/".startswith(self.temporary) else name

    def add(self, kind: str, name: str, seen: Seen | None = None) -> None:
        """The job reads this."""
        self.note(kind, name, seen)
        self.tell(kind, name)

    def tell(self, kind: str, name: str, guessed: bool = False) -> None:
        """Memos must hear of each read, and of who makes it, and not just of the first."""
        if self.hear and kind not in ("opened", "output", "missing"):
            frame: Any = None if guessed else sys._getframe()
            stack = []
            while frame:
                if frame.f_code.co_filename in self._sources:
                    stack.append((frame.f_code.co_filename, frame.f_lineno))
                frame = frame.f_back
            seen = defer(kind, name, self.root, 0) if kind in CONTENT_KINDS else None
            if seen := seen or self.seen.get((kind, name)):
                self.hear(Read((kind, name), seen, stack))

    def note(self, kind: str, name: str, seen: Seen | None = None) -> None:
        """Note a dependency as it is now, unless it has been noted before."""
        if (kind, name) in self.seen:
            self.repeated.add((kind, name))
            if (kind == "file" and seen is None) or (
                kind == "opened" and not name.endswith("-wal")
            ):
                self._note_edit((kind, name))
            return
        if kind == "environment" and name in self.secrets:
            return
        if kind in ("date", "clock") and memo_call.get():  # The first answer stands.
            return
        if seen is None and kind in CONTENT_KINDS:
            # Closing a file would drop the locks that native code in this process holds on it.
            seen = defer(kind, name, self.root, _LARGE_FILE_BYTES if kind == "file" else 1)
        seen = seen or look(kind, name, self.root)
        self._untold.read[kind, name] = self.seen.setdefault((kind, name), seen)
        if kind in CONTENT_KINDS and name.endswith(".sql"):
            self._add_clocks_of_sql(name)

    def _note_edit(self, key: tuple[str, str]) -> None:
        """Work that rests on two versions of a file must not be kept as that of the first."""
        if key[1] not in self.written:
            if seen := read_anew(key, self.seen[key], self.root, key not in self._untold.read):
                self._untold.read[key] = self.seen[key] = seen

    def fatal(self, error: BaseException | None) -> tuple[str, str] | None:
        """The file or variable whose absence raised the error, if nothing else rests on that."""
        match error:
            case FileNotFoundError(filename=path):
                key = "file", self.name(path) or ""
            case KeyError(args=[str(name)]):
                key = "environment", name
            case _:
                return None
        return None if key in self.repeated else key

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
        if (name := self.name(path)) and (call := memo_call.get()):
            call.written.add(name)
        if name and name not in self.written:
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


def _holds_secret(path: str) -> bool:
    from mr_cli.masking import found_in

    return found_in(os.fsencode(path)) is not None
