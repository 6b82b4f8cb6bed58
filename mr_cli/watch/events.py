"""File events as hints that a round is due."""

import os
import select
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from watchdog import events
from watchdog.observers import Observer

from mr_cli.inputs.patterns import Matcher

# Without a filter, our own reading would wake us.
_KINDS: list[Any] = [
    *(events.FileCreatedEvent, events.FileModifiedEvent, events.FileMovedEvent),
    *(events.FileDeletedEvent, events.DirCreatedEvent, events.DirMovedEvent),
    *(events.DirDeletedEvent, events.EventsLostEvent),
]


class Interests(NamedTuple):
    trees: dict[str, set[str]]  # Folders, each with the globs that matter in it.
    paths: set[str]  # Single files and folders.
    folders: set[str]  # Those in which any change matters.
    ignored: tuple[str, ...]  # What mrun writes.


class Events(events.FileSystemEventHandler):
    def __init__(self, warn: Callable[[str], None], output: int | None) -> None:
        """`output` is a pipe whose closing ends the wait with `BrokenPipeError`."""
        self._warn = warn
        self._observer = Observer()
        self._observer.start()
        self._watches: dict[tuple[str, bool], Any] = {}
        self._replaced: set[str] = set()
        self._interests = Interests({}, set(), set(), ())
        self._matchers: dict[str, Matcher] = {}
        self._wake, self._waker = os.pipe()
        for end in (self._wake, self._waker):
            os.set_blocking(end, False)
        self._poll = select.poll()
        self._poll.register(self._wake, select.POLLIN)
        if output is not None:
            self._poll.register(output, 0)

    def wait(self, seconds: float) -> bool:
        """Whether something has happened since the last call, or does in time."""
        ready = dict(self._poll.poll(max(seconds, 0) * 1000))
        if ready.keys() - {self._wake}:
            raise BrokenPipeError
        with suppress(BlockingIOError):
            os.read(self._wake, 1 << 16)
        return bool(ready)

    def follow(self, interests: Interests) -> bool:
        """Tell whether this began to cover something, which may have changed unseen."""
        # A folder that is replaced takes its watch with it, so its parent is watched too.
        paths = {*interests.paths, *interests.trees, *interests.folders}
        paths |= set(map(_nearest_child, paths))
        paths |= {os.path.dirname(path) for path in paths}
        grown = not paths <= self._interests.paths or interests.trees != self._interests.trees
        if interests.trees != self._interests.trees:
            self._matchers = {tree: Matcher.of(globs) for tree, globs in interests.trees.items()}
        self._interests = interests._replace(paths=paths)
        flat = {*map(os.path.dirname, paths), *interests.folders}
        wanted = {(folder, False) for folder in flat} | {(tree, True) for tree in interests.trees}
        replaced, self._replaced = self._replaced, set()
        for place in list(self._watches):
            if place not in wanted or _within(place[0], replaced):
                with suppress(KeyError, OSError):
                    self._observer.unschedule(self._watches.pop(place))
        for folder, recursive in wanted - self._watches.keys():
            if os.path.isdir(folder):
                grown |= self._watch(folder, recursive)
        return grown

    def close(self) -> None:
        self._observer.stop()

    def dispatch(self, event: events.FileSystemEvent) -> None:
        """Runs in watchdog's thread."""
        paths = [os.fsdecode(path) for path in (event.src_path, event.dest_path) if path]
        lost = isinstance(event, events.EventsLostEvent)
        if lost or any(self._matters(path, event.is_directory) for path in paths):
            if lost or not isinstance(event, events.FileModifiedEvent):
                watched = {folder for folder, _ in list(self._watches)}
                self._replaced |= watched if lost else watched.intersection(paths)
            with suppress(BlockingIOError):
                os.write(self._waker, b".")

    def _matters(self, path: str, is_folder: bool) -> bool:
        interests = self._interests
        if path in interests.paths or os.path.dirname(path) in interests.folders:
            return True
        for tree, matcher in self._matchers.items():
            if path.startswith(f"{tree}/") and not _within(path, interests.ignored):
                if is_folder or os.path.islink(path) or matcher.select([path[len(tree) + 1 :]]):
                    return True
        return False

    def _watch(self, folder: str, recursive: bool) -> bool:
        try:
            self._watches[folder, recursive] = self._observer.schedule(
                self, folder, recursive=recursive, event_filter=_KINDS, follow_symlink=recursive
            )
        except OSError as error:
            if recursive and os.path.isdir(folder):
                self._warn(f"no events from {folder} ({error}), so changes show late. See --poll.")
            return False
        return True


def _nearest_child(path: str) -> str:
    """The path, or else the missing folder above it whose creation can be seen."""
    while not os.path.isdir(parent := os.path.dirname(path)):
        path = parent
    return path


def _within(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(f"{folder}/") for folder in folders)
