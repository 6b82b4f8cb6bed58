"""The list that a worker keeps of what its job has read and written."""

import os
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from mr_cli.base import masking
from mr_cli.base.text import masked
from mr_cli.dependencies import hooks
from mr_cli.dependencies.calls import Line, map_call
from mr_cli.dependencies.look import (
    PATH_KINDS,
    STATUS_KINDS,
    UNMATCHED,
    Key,
    from_status,
    look,
    same_version,
    status_of,
)
from mr_cli.dependencies.places import installed, volatile
from mr_cli.dependencies.sources import Sources
from mr_cli.dependencies.values import Encoder
from mr_cli.protocol.job import JobRef, Observations
from mr_cli.store.records import Dependencies, Seen

WRITE = "write"  # In place of a kind, for memos.
_BESIDE_A_DATABASE = ("-wal", "-shm", "-journal", ".wal")


class Read(NamedTuple):
    """One read or write, as memos need to know it."""

    key: Key
    seen: Seen
    # The job's lines on the stack, the innermost first. None stands for a library or the kernel.
    stack: list[Line | None]
    native: bool  # If so, any of the process's threads may have caused it.


class Recorder:
    def __init__(self, ref: JobRef, sources: Sources) -> None:
        self.root, self.sources = ref.root, sources
        self.seen: Dependencies = {}
        self.written: Dependencies = {}  # Each file or folder as it was before its first write.
        self.secrets: set[str] = set()  # The names of these variables.
        self.inputs: dict[str, str] = {}  # The names of the `path` inputs in hand, by path.
        self.temporary: tuple[str, ...] = ()  # The folders that the job got from `tempfile`.
        # Only for a job with memos, which must hear of each read, and not just of the first.
        self.hear: Callable[[Read], None] | None = None
        self._memos = (f"{ref.memos}/",) if ref.memos else ()
        self._excluded: list[str] = []
        self._ignored: set[str] = set()
        self._repeated: set[Key] = set()
        self._untold = Observations({}, {})
        self._phase = ""

    def name(self, path: Any) -> str | None:
        """A path relative to the root if it lies there, or None if it can be no side file."""
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        text = os.fsdecode(path)
        above, climb, rest = text.rpartition("../")
        # After a link, `..` leads to the parent of the link's target.
        full = os.path.abspath(f"{os.path.realpath(above + climb)}/{rest}" if climb else text)
        if installed(f"{full}/") or volatile(f"{full}/") or f"{full}/".startswith(self._memos):
            return None
        # A library may test whether a URL with a key in it is a file. That must not be stored.
        if "/__pycache__/" in f"{full}/" or (self.secrets and _holds_secret(full)):
            return None
        name = "." if full == self.root else full.removeprefix(f"{self.root}/")
        return None if f"{name}/".startswith(self.temporary) else name

    def path(self, name: str) -> str:
        return os.path.join(self.root, name)

    def now(self, kind: str, name: str) -> Seen:
        """A dependency as it is now. A file's content is left for the coordinator to digest."""
        if kind in STATUS_KINDS:
            return from_status(kind, name, status_of(self.path(name)))
        return look(kind, name, self.root)

    def add(
        self, kind: str, name: str, seen: Seen | None = None, stack: list[Line | None] | None = None
    ) -> None:
        """The job reads this. `stack` is given for a read that the kernel has told of."""
        if self.hear or kind == "file":
            seen = seen or self.now(kind, name)
        if kind not in PATH_KINDS or not self._is_input(name):
            self.note(kind, name, seen)
        if seen:
            self.tell(kind, name, seen, stack)

    def tell(
        self, kind: str, name: str, seen: Seen, stack: list[Line | None] | None = None
    ) -> None:
        if self.hear and not (kind == "environment" and name in self.secrets):
            native = stack is not None
            self.hear(Read((kind, name), seen, stack or self.stack(hooks.frames()), native))

    def note(self, kind: str, name: str, seen: Seen | None = None) -> None:
        """Make it a dependency of the job, unless it is one already."""
        key = kind, name
        if kind == "environment" and name in self.secrets:
            return
        if key not in self.seen:
            self._untold.read[key] = self.seen.setdefault(key, seen or self.now(kind, name))
            return
        self._repeated.add(key)
        if kind == "file" and seen and not same_version(seen, self.seen[key]):
            # Work that rests on two versions of a file must not be kept as that of the first.
            # Once the coordinator has had the first, it can compare the contents.
            self._untold.read[key] = UNMATCHED if key in self._untold.read else seen
            self.seen[key] = seen

    def wrote(
        self, name: str, before: Seen | None = None, stack: list[Line | None] | None = None
    ) -> None:
        key = "file", name
        if key not in self.written:
            before = self.seen.get(key) or before or self.now(*key)
            self._untold.written[key] = self.written[key] = before
        self.tell(WRITE, name, self.written[key], stack)

    def depend(self, key: Key, seen: Seen) -> None:
        """As `note`, unless it is the input in hand."""
        if key[0] not in PATH_KINDS or not self._is_input(key[1]):
            self.note(*key, seen)

    def encoder(self) -> Encoder:
        """For top-level values."""
        return Encoder(self.sources.loaded, self.portable)

    def portable(self, text: str) -> str:
        """A secret may be rotated, a project moved, and a temporary folder made anew."""
        text = masked(text).replace(self.root, "")
        for folder in self.temporary:
            text = text.replace(folder[:-1], "")
        return text

    def stack(self, frames: Iterable[Any]) -> list[Line | None]:
        found: list[Line | None] = []
        for frame in frames:
            if (file := frame.f_code.co_filename) in self.sources.texts:
                found.append((file, frame.f_lineno))
            elif "-packages/" in file and not frame.f_globals.get("__name__", "").startswith(
                "mr_cli."
            ):
                found += [None] if found[-1:] != [None] else []
        return found

    def made_temporary(self, folder: Any) -> None:
        if name := self.name(folder):
            kept = (old for old in self.temporary if os.path.isdir(self.path(old)))
            self.temporary = (*kept, f"{name}/")

    def forget(self, key: Key) -> None:
        self.seen.pop(key, None)
        self._untold.read.pop(key, None)

    def ignore(self, name: str) -> None:
        """From now on the path is no dependency."""
        self._ignored.add(name)

    def exclude(self, globs: Iterable[str]) -> None:
        """DEPENDS leaves these out. A folder stands for all that it holds."""
        names = [os.path.normpath(self.path(glob)).removeprefix(f"{self.root}/") for glob in globs]
        self._excluded = [glob for name in names for glob in (name, f"{name}/*")]

    def is_excluded(self, key: Key) -> bool:
        """The files that a database keeps beside it are left out with it."""
        kind, name = key
        names = {name.removesuffix(end) for end in _BESIDE_A_DATABASE}
        matched = (fnmatchcase(one, glob) for one in names for glob in self._excluded)
        return kind in PATH_KINDS and (not self._ignored.isdisjoint(names) or any(matched))

    def fatal(self, error: BaseException | None) -> Key | None:
        """The file or variable whose absence raised the error, if nothing else rests on that."""
        match error:
            case FileNotFoundError(filename=path):
                key = "file", self.name(path) or ""
            case KeyError(args=[str(name)]):
                key = "environment", name
            case _:
                return None
        return None if key in self._repeated else key

    def news(self, phase: str) -> Observations:
        """What is new since the last call, or everything if the phase has changed.

        A function that caches opens its file once, for whichever phase calls it first.
        """
        news, self._untold = self._untold, Observations({}, {})
        if phase != self._phase:
            self._phase = phase
            news = Observations(self.seen | news.read, dict(self.written))
        for key in list(filter(self.is_excluded, news.read)):
            del news.read[key]
        return news._replace(ignored=frozenset(self._ignored))

    def _is_input(self, name: str) -> bool:
        if not self.inputs or (path := self.path(name)) not in self.inputs:
            return False
        # To one call, the input of another that overlaps with it is a side file.
        call = map_call.get()
        return len(self.inputs) == 1 or not call or path in map(str, call.records)


def _holds_secret(path: str) -> bool:
    return masking.found_in(os.fsencode(path)) is not None
