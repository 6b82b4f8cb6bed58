"""Finding the files of each log. Nothing here writes to them."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from stat import S_ISREG

from mr_cli.base.errors import ChangedError
from mr_cli.base.stamps import cautious, stamp_of
from mr_cli.collect.log_files import LogFile
from mr_cli.collect.names import LIVE, Order, Rotation, rotation_of

_QUIET_SECONDS = 3600  # A rotated file that has not been written for this long is finished.


@dataclass(eq=False)
class SourceFile:
    path: str
    log: str  # The path of its log's live file, which need not exist.
    order: Order
    status: os.stat_result
    recent: bool  # It was written so lately that another write could leave its mtime as it is.
    finished: bool = False  # Its writer has moved on to a later file.

    @property
    def live(self) -> bool:
        return self.order == LIVE

    @contextmanager
    def open(self) -> Iterator[LogFile]:
        """The content as it was listed. A live file may have grown since."""
        try:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            raise ChangedError(self.path) from None
        with open(descriptor, "rb", buffering=0) as file:
            if not os.path.samestat(os.fstat(descriptor), self.status):
                raise ChangedError(self.path)
            yield LogFile(self.path, file, self.status.st_size)

    def empty(self) -> bool:
        if not self.status.st_size:
            return True
        with self.open() as content:
            return not any(content.chunks())

    def unchanged(self) -> bool:
        try:
            return stamp_of(os.stat(self.path)) == stamp_of(self.status)
        except FileNotFoundError:
            return False


class Listing:
    """The sources of the logs that some paths belong to, as of one moment."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.logs: dict[str, list[SourceFile]] = {}  # The oldest source of each is first.
        self.missing: dict[str, str] = {}  # Why nothing was found for each of these paths.
        self._named: dict[str, set[str]] = {}  # By folder.
        for folder, name in map(os.path.split, paths):
            self._named.setdefault(folder, set()).add(name)
        self._named_live: set[str] = set()
        found = [source for folder in self._named for source in self._list(folder)]
        found.sort(key=lambda source: (source.order, source.path))
        self._inodes: dict[str, dict[str, int]] = {}  # By log and path.
        for source in found:
            self._inodes.setdefault(source.log, {})[source.path] = source.status.st_ino
        # Files that are renamed during a listing may be missed, or seen twice.
        again = (source for folder in self._named for source in self._list(folder))
        if changed := _places(found) ^ _places(again):
            raise ChangedError(min(changed)[0])
        # Of a file's hard links, the one with the live name stands for it.
        unique = {*{(s.status.st_dev, s.status.st_ino): s for s in found}.values()}
        # A live path that the user gave counts even while logrotate's `nocreate` leaves no file.
        lives = {source.log for source in found if source.live} | self._named_live
        self._parts: dict[str, set[str]] = {}  # The keys of `_inodes` that make up each log.
        for source in filter(unique.__contains__, found):
            listed_as = source.log
            if source.log not in lives:
                # logrotate's `olddir` keeps rotations in another folder than the live file.
                name = os.path.basename(source.log)
                if len(homes := [log for log in lives if os.path.basename(log) == name]) == 1:
                    source.log = homes[0]
            self._parts.setdefault(source.log, set()).add(listed_as)
            self.logs.setdefault(source.log, []).append(source)
        for log, sources in self.logs.items():
            _mark_finished(sources)
            self.missing.pop(log, None)

    def confirm(self, log: str) -> None:
        """Raise `ChangedError` if the log has been rotated since the listing."""
        for part in self._parts[log]:
            folder, name = os.path.split(part)
            now = _sources(folder, {*os.listdir(folder), *self._named[folder]}, {name})
            if dict(_places(source for source in now if source.log == part)) != self._inodes[part]:
                raise ChangedError(log)

    def _list(self, folder: str) -> list[SourceFile]:
        named = sorted(self._named[folder])
        try:
            names = {*os.listdir(folder), *named}
        except OSError as error:
            self.missing[folder] = error.strerror or ""
            return []
        logs = {name: rotation_of(name, names).log for name in named}
        sources = list(_sources(folder, names, {*logs.values()}))
        found = {os.path.basename(source.log) for source in sources}
        for name in named:
            if logs[name] == name and "*" not in name:
                self._named_live.add(os.path.join(folder, name))
            if found.isdisjoint((logs[name], name)):
                self.missing[os.path.join(folder, name)] = "there is no such log"
        return sources


def _sources(folder: str, names: set[str], logs: set[str]) -> Iterator[SourceFile]:
    """Those of a folder's files that belong to the logs."""
    starts = tuple(os.path.splitext(log)[0] for log in logs)
    rotations = {name: rotation_of(name, names) for name in names if name.startswith(starts)}
    # `app.8080.log` looks like a rotation of `app.log`, until it has rotations of its own.
    for name in rotations.keys() & {found.log for found in rotations.values()}:
        if not logs.isdisjoint((name, rotations[name].log)) and name[-1].isalpha():
            rotations[name], logs = Rotation(name, LIVE), logs | {name}
    for name, found in rotations.items():
        if found.log in logs:
            path, now_ns = os.path.join(folder, name), time.time_ns()
            try:
                status = os.stat(path)
            except FileNotFoundError:
                continue
            if S_ISREG(status.st_mode):
                recent = cautious(stamp_of(status), now_ns) != stamp_of(status)
                yield SourceFile(path, os.path.join(folder, found.log), found.order, status, recent)


def _places(sources: Iterable[SourceFile]) -> set[tuple[str, int]]:
    return {(source.path, source.status.st_ino) for source in sources}


def _mark_finished(sources: list[SourceFile]) -> None:
    """Mark the sources that get no more lines. The last rotation may, until its writer reopens."""
    if sources[-1].order[0] == 0:  # With only numbered files, each may be some worker's live one.
        return
    for source in sources[:-2]:
        source.finished = True
    if sources[1:]:
        previous, latest = sources[-2:]
        quiet = time.time() - previous.status.st_mtime > _QUIET_SECONDS
        previous.finished = latest.status.st_size > 0 or quiet
