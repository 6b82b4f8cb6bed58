"""File events as hints that a round is due."""

import errno
import os
import select
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from watchdog import events
from watchdog.observers import Observer

from mr_cli.base import machine
from mr_cli.base.text import shown
from mr_cli.watch.interests import Coverage, Interests, within

_EDITS = (events.FileModifiedEvent, events.FileAttribEvent, events.DirAttribEvent)
# Events of opening and reading are left out, or each round would cause the next.
_KINDS: list[Any] = [
    *_EDITS,
    *(events.FileCreatedEvent, events.FileMovedEvent, events.FileDeletedEvent),
    *(events.DirCreatedEvent, events.DirMovedEvent, events.DirDeletedEvent),
    events.EventsLostEvent,
]
_MOST_WATCHES = 200  # Each takes a thread.


class _Watched(NamedTuple):
    folder: str
    deep: bool
    identity: tuple[int, int]  # A watch stays with the folder that it began on.


class Events(events.FileSystemEventHandler):
    def __init__(self, warn: Callable[[str], None], output: int | None) -> None:
        """`output` is a pipe whose closing ends the wait with `BrokenPipeError`."""
        machine.open_files()  # This raises the limit, for the watches.
        self._warn = warn
        self._observer = Observer()
        self._observer.start()
        self._watches: dict[_Watched, Any] = {}
        self._interests = Interests(set(), set(), set(), set(), set(), set())
        self._coverage = Coverage(self._interests)
        self._reshaped: list[str] = []  # The folders and links that came or went since `follow`.
        self._wake, self._waker = os.pipe()
        for end in (self._wake, self._waker):
            os.set_blocking(end, False)
        self._poll = select.poll()
        self._poll.register(self._wake, select.POLLIN)
        if output is not None:
            # macOS reports a hang-up only if it is asked to.
            self._poll.register(output, select.POLLHUP)

    def close(self) -> None:
        self._observer.stop()

    def wait(self, seconds: float) -> bool:
        """Whether something has happened since the last call, or does in time."""
        ready = dict(self._poll.poll(min(seconds * 1000, 2**31 - 1)))
        if ready.keys() - {self._wake}:
            raise BrokenPipeError
        with suppress(BlockingIOError):
            os.read(self._wake, 1 << 16)
        return bool(ready)

    def follow(self, interests: Interests) -> bool:
        """Watch what these interests need.

        Return whether anything is newly watched, since it may have changed before now.
        """
        reshaped = set()
        while self._reshaped:
            reshaped.add(self._reshaped.pop())
        moved = any(old != _watched(old.folder, old.deep) for old in self._watches)
        if interests == self._interests and not reshaped and not moved:
            return False
        before, self._coverage = self._coverage, Coverage(interests)
        grown = interests != self._interests or self._coverage.paths != before.paths
        self._interests = interests
        wanted = [w for place in self._coverage.folders().items() if (w := _watched(*place))]
        if len(wanted) > _MOST_WATCHES:
            self._warn("too many folders to watch, so some changes show late. See --poll.")
            del wanted[_MOST_WATCHES:]
        for old in list(self._watches):
            # A folder that is made anew may get the identity of the deleted one.
            if old not in wanted or within(old.folder, reshaped):
                with suppress(KeyError, OSError):
                    self._observer.unschedule(self._watches.pop(old))
        for new in wanted:
            if new not in self._watches:
                self._watches[new], grown = self._schedule(new), True
        return grown

    def dispatch(self, event: events.FileSystemEvent) -> None:
        """Runs in watchdog's thread."""
        paths = [os.fsdecode(path) for path in (event.src_path, event.dest_path) if path]
        coverage, edit = self._coverage, isinstance(event, _EDITS)
        matters = isinstance(event, events.EventsLostEvent)
        if matters:
            self._reshaped.append("/")
        for path in paths:
            named, link = path in coverage.paths, not edit and os.path.islink(path)
            held = coverage.holds(path, event.is_directory) or (link and coverage.holds(path, True))
            if not edit and (named or (held and (link or event.is_directory))):
                self._reshaped.append(path)
            matters |= named or held or (not edit and os.path.dirname(path) in coverage.listings)
        if matters:
            with suppress(BlockingIOError):
                os.write(self._waker, b".")

    def _schedule(self, new: _Watched) -> Any:
        # macOS always reports the whole tree. To make a watch shallow, watchdog drops events, and
        # with them those of a subfolder that comes or goes.
        deep = new.deep or type(self._observer).__name__ == "FSEventsObserver"
        try:
            return self._observer.schedule(self, new.folder, recursive=deep, event_filter=_KINDS)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR):
                problem = f"no events from {shown(new.folder)} ({error.strerror})"
                self._warn(f"{problem}, so changes show late. See --poll.")
            return None


def _watched(folder: str, deep: bool) -> _Watched | None:
    try:
        status = os.stat(folder)
    except OSError:
        return None
    return _Watched(folder, deep, (status.st_dev, status.st_ino))
