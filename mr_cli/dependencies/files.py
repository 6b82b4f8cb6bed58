"""Which of the paths that a job touches are dependencies, and of what kind.

Python and the kernel both report here, so one rule serves both.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from mr_cli.dependencies.calls import Line
from mr_cli.dependencies.kernel.actions import FILL, LINK, LIST, READ, RUN, STAT, UPDATE, WRITE
from mr_cli.dependencies.look import (
    LOOK_HERE,
    SQLITE_LOG,
    from_names,
    from_status,
    same_version,
)
from mr_cli.dependencies.places import of_system
from mr_cli.dependencies.recorder import Recorder
from mr_cli.store.records import Dependencies, Seen

if TYPE_CHECKING:
    from mr_cli.dependencies.kernel.events import Event

Stack = list[Line | None]
_SCRATCH = "/var/tmp/"
_SQLITE_LOCKS = "-shm"  # Ends the name of a file beside a database, which even a reader changes.


class Files:
    def __init__(self, recorder: Recorder, on_cluster: bool) -> None:
        self.named_by_values: list[str] = []  # Strings that the job has computed or was given.
        self.first_read: Callable[[str], None] = lambda name: None
        self._recorder, self._on_cluster = recorder, on_cluster
        self._writable: set[str] = set()  # Opened through Python for both reading and writing.
        self._times: Dependencies = {}  # Of the files that native code has asked the status of.
        self._named: tuple[object, tuple[str, ...]] = None, ()

    def name(self, path: Any, by_job: bool) -> str | None:
        """Of a path that counts. `by_job` says that no library stands between the job and it."""
        recorder = self._recorder
        if not (name := recorder.name(path)) or by_job:
            return name
        # A module counts by its code. A library reads its text to show a stack.
        if (full := recorder.path(name)) in recorder.sources.texts:
            return None
        if name.endswith(_SQLITE_LOCKS) and os.path.isfile(full.removesuffix(_SQLITE_LOCKS)):
            return None
        return None if of_system(f"{name}/") and not self._is_named(name) else name

    def read(
        self,
        name: str,
        seen: Seen | None = None,
        stack: Stack | None = None,
        writable: bool = False,
    ) -> None:
        if writable and self._is_a_librarys(name):
            return self._recorder.ignore(name)
        new = ("file", name) not in self._recorder.seen
        self._recorder.add("file", name, seen, stack)
        if new:
            self.first_read(name)

    def wrote(self, name: str, before: Seen | None = None, stack: Stack | None = None) -> None:
        recorder = self._recorder
        recorder.wrote(name, before, stack)
        if recorder.written["file", name].stamp and self._is_a_librarys(name):
            recorder.ignore(name)

    def may_write(self, name: str) -> None:
        """Python tells of no single write, so a change in this file is put down to the job."""
        self._writable.add(name)

    def links(self, path: str, stack: Stack | None = None) -> None:
        """Each link on the way to a path, since what follows is told under its real path."""
        while name := self.name(path, by_job=False):
            if self._is_above_root(name):
                return
            if os.path.islink(self._recorder.path(name)):
                self._recorder.add("link", name, stack=stack)
            path = os.path.dirname(self._recorder.path(name))

    def status(self, name: str, seen: Seen | None = None, stack: Stack | None = None) -> None:
        if not self._is_above_root(name):  # Resolving a path passes every folder above it.
            self._recorder.add("path", name, seen, stack)

    def take(self, event: "Event", stack: Stack) -> None:
        """An event of the kernel's."""
        recorder, action = self._recorder, event.action
        if not (name := self.name(event.path, by_job=action == RUN)):
            return
        looks_around = action == LIST or (isinstance(event.status, int) and action != WRITE)
        if looks_around and self._is_shared_scratch(name):
            return
        # Each machine of a cluster has its own caches, locales and the like.
        local = self._on_cluster and os.path.isabs(name) and not self._is_named(name)

        def seen(kind: str) -> Seen:
            return LOOK_HERE if local else from_status(kind, name, event.status)

        if action in (READ, UPDATE):
            self.read(name, seen("file"), stack, writable=action == UPDATE)
        elif action == RUN:
            recorder.add("program", name, seen("program"), stack)
        elif action == LIST:
            recorder.add(
                "listing", name, LOOK_HERE if local else from_names(event.names or []), stack
            )
        elif action == LINK:
            self.links(event.path, stack)
            if isinstance(event.status, int):  # It is missing, or a link that leads nowhere.
                self.status(name, seen("path"), stack)
        elif action == STAT:
            self.status(name, seen("path"), stack)
            if from_status("file", name, event.status).stamp and not self._is_a_librarys(name):
                self._times.setdefault(("time", name), seen("time"))
        elif self._changes_data(name, action == FILL):
            self.wrote(name, from_status("file", name, event.status), stack)

    def settle(self) -> None:
        """Note what only the end of a task shows."""
        recorder = self._recorder
        for name in list(self._writable):
            before = recorder.seen.get(("file", name))
            if before and not same_version(before, recorder.now("file", name)):
                self._writable.discard(name)
                recorder.wrote(name)
        # A program that asks for a file's status, and does not read it, may be after its time.
        while self._times:
            (kind, name), seen = self._times.popitem()
            if ("path", name) in recorder.seen and not any(
                (other, name) in recorder.seen for other in ("file", "program")
            ):
                recorder.note(kind, name, seen)

    def _changes_data(self, name: str, fills: bool) -> bool:
        """Even to read, SQLite makes and removes its log, and moves others' commits out of it."""
        recorder = self._recorder
        if name.endswith(SQLITE_LOG):
            return fills
        log = "file", name + SQLITE_LOG
        return log not in recorder.seen or log in recorder.written

    def _is_a_librarys(self, name: str) -> bool:
        """Whether it lies hidden outside the project, as under `~/.cache`, and is not named.

        A model there counts. A file that is updated there is a library's own state, such as its
        telemetry, and every program that uses the library changes it.
        """
        return name[0] == "/" and "/." in name and not self._is_named(name)

    def _is_shared_scratch(self, name: str) -> bool:
        """Libraries look in /var/tmp for what other programs have left there, to clear it away."""
        in_scratch = name.startswith(_SCRATCH) and not self._recorder.root.startswith(_SCRATCH)
        return in_scratch and not self._is_named(name)

    def _is_above_root(self, name: str) -> bool:
        """Or the root itself."""
        return name == "." or f"{self._recorder.root}/".startswith(f"{name.rstrip('/')}/")

    def _is_named(self, path: str) -> bool:
        """Whether a string of the job's names the path, or a folder that is not a system's own."""
        from mr_cli.dependencies import named

        sources = self._recorder.sources
        if self._named[0] != (state := (len(sources.loaded), len(self.named_by_values))):
            texts = [text for module in sources.modules() for text in module.strings]
            words = (os.path.normpath(w) for w in named.words([*texts, *self.named_by_values]))
            self._named = state, tuple(f"{w}/" for w in words if w[0] == "/" and w.count("/") > 1)
        return f"{path}/".startswith(self._named[1])


def beginning(path: str, size: int = 1 << 20) -> str:
    """The first text of a file, or nothing."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, errors="replace") as file:
                return file.read(size)
    return ""
