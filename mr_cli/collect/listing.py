"""Finding the files of each log."""

import os
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from stat import S_ISREG

from mr_cli.base.errors import ChangedError
from mr_cli.base.stamps import Stamp, cautious, stamp_now, stamp_of
from mr_cli.collect.names import (
    LIVE,
    UNNUMBERED,
    NamePattern,
    Rotation,
    pattern_of,
    rotation_of,
    stem_of,
)
from mr_cli.collect.sources import SourceFile

_QUIET_SECONDS = 3600  # A rotated file that has not been written for this long is finished.

_Places = dict[str, set[tuple[str, int]]]  # The path and inode of each file, by its log.


class Listing:
    """The sources of the logs that some paths belong to, as of one moment.

    `former` are logs that the same arguments led to in an earlier run. `rotations` pairs logs with
    paths that a rotation has had: any file that is named like one of those is a rotation too.
    """

    def __init__(
        self, paths: Collection[str], former: Iterable[str], rotations: Iterable[tuple[str, str]]
    ) -> None:
        self.logs: dict[str, list[SourceFile]] = {}  # The oldest source of each is first.
        self.log_of: dict[str, str] = {}  # For each of `paths` and `former`.
        self._folders: dict[str, _Folder] = {}
        for folder, name in map(os.path.split, chain(paths, former)):
            self._folder(folder).named.add(name)
        for folder, each in self._folders.items():
            each.find_logs()
            for name, log in each.log_of.items():
                self.log_of[os.path.join(folder, name)] = os.path.join(folder, log)
        wanted = {*self.log_of, *self.log_of.values()}
        for log, path in rotations:
            folder, name = os.path.split(path)
            if log in wanted and not _is_named_for(path, log):
                self._folder(folder).patterns[pattern_of(name, stem_of(log))] = log
        found = [source for each in self._folders.values() for source in each.list()]
        # Files that are renamed during a listing may be missed, or seen twice.
        for each in self._folders.values():
            if changed := each.changed_logs():
                raise ChangedError(min(changed))
        self.paths = {source.path for source in found}
        self._parts: dict[str, set[tuple[str, str]]] = {}  # Where each log was listed, and as what.
        current = {*paths, *(self.log_of[path] for path in paths)}
        self._group(found, paths, wanted - current)
        for log, sources in self.logs.items():
            _mark_finished(sources)
            sources[-1].deserted = log not in current and _is_quiet(sources[-1])
        self.missing = self._missing(paths)  # Why nothing was found for each of these paths.

    def confirm(self, log: str) -> None:
        """Raise `ChangedError` if the log has been rotated since the listing."""
        for folder, listed_as in self._parts[log]:
            if listed_as in self._folders[folder].changed_logs():
                raise ChangedError(log)

    def _folder(self, path: str) -> "_Folder":
        return self._folders.setdefault(path, _Folder(path))

    def _group(self, found: list[SourceFile], paths: Iterable[str], left: set[str]) -> None:
        """`left` are the logs that no argument leads to any more."""
        found.sort(key=lambda source: (source.order, source.path))
        # Of a file's hard links, the one with the live name stands for it.
        unique = {*{(s.status.st_dev, s.status.st_ino): s for s in found}.values()}
        # A live path that the user gave counts even while logrotate's `nocreate` leaves no file.
        lives = {source.log for source in found if source.live}
        lives |= {p for p in paths if self.log_of[p] == p and "*" not in os.path.basename(p)}
        homes: dict[str, list[str]] = {}
        for log in lives - left:
            homes.setdefault(os.path.basename(log), []).append(log)
        for source in filter(unique.__contains__, found):
            part = os.path.dirname(source.path), source.log
            # logrotate's `olddir` keeps rotations in another folder than the live file.
            home = homes.get(os.path.basename(source.log), [])
            if len(home) == 1 and source.log not in left:
                source.log = home[0]
            self._parts.setdefault(source.log, set()).add(part)
            self.logs.setdefault(source.log, []).append(source)
        for sources in self.logs.values():
            # A stray's name does not tell its age, so its log's rotations go by their mtimes.
            if any(source.order[:1] == UNNUMBERED != source.order for source in sources):
                for source in sources:
                    if not source.live:
                        source.order = (*UNNUMBERED, source.status.st_mtime_ns)
                sources.sort(key=lambda source: source.order)

    def _missing(self, paths: Iterable[str]) -> dict[str, str]:
        found = {*self.logs, *(log for each in self._folders.values() for log in each.places)}
        missing = {}
        for path in paths:
            if why := self._folders[folder := os.path.dirname(path)].error:
                missing[folder] = why
            elif found.isdisjoint((path, self.log_of[path])):
                missing[path] = "there is no such log"
        return missing


class _Folder:
    """The sources that lie in one folder."""

    def __init__(self, path: str) -> None:
        self._path = path
        self.named: set[str] = set()
        self.log_of: dict[str, str] = {}  # The name of the log, for each name in `named`.
        self.patterns: dict[NamePattern, str] = {}  # The log that has such strays.
        self.error = ""
        self.places: _Places = {}
        self._stamp: Stamp | None = None
        self._changed: set[str] = set()

    def find_logs(self) -> None:
        names = self._names() | self.named
        self.log_of = {name: rotation_of(name, names).log for name in self.named}

    def changed_logs(self) -> set[str]:
        """The logs whose files are not those of the listing. A folder's stamp shows any rename."""
        with suppress(OSError):  # The folder may have been removed.
            if self.error or stamp_now(self._path) == self._stamp:
                return self._changed
        was, now = self.places, _places(self._sources())
        self._changed = {log for log in was.keys() | now if was.get(log) != now.get(log)}
        return self._changed

    def list(self) -> Iterable[SourceFile]:
        sources = [*self._sources()]
        self.places = _places(sources)
        return sources

    def _names(self) -> set[str]:
        try:
            self._stamp = stamp_now(self._path)
            return {*os.listdir(self._path), *self.named}
        except OSError as error:
            self.error = error.strerror or ""
            return set()

    def _sources(self) -> Iterator[SourceFile]:
        names = self._names()
        rotations = _rotations(names, {*self.log_of.values()})
        strays = _strays(names - rotations.keys(), self.patterns)
        for name in chain(rotations, strays):
            path, now_ns = os.path.join(self._path, name), time.time_ns()
            try:
                status = os.stat(path)
            except FileNotFoundError:
                continue
            if name in strays:
                log, order = strays[name], (*UNNUMBERED, status.st_mtime_ns)
            else:
                log, order = os.path.join(self._path, rotations[name].log), rotations[name].order
            if S_ISREG(status.st_mode):
                recent = cautious(stamp_of(status), now_ns) != stamp_of(status)
                yield SourceFile(path, log, order, status, recent)


def _rotations(names: set[str], logs: set[str]) -> dict[str, Rotation]:
    """Those of a folder's names that show that they belong to the logs."""
    stems = set(map(stem_of, logs))
    lengths = set(map(len, stems))
    alike = (name for name in names if any(name[:length] in stems for length in lengths))
    rotations = {name: rotation_of(name, names) for name in alike}
    # `app.8080.log` looks like a rotation of `app.log`, until it has rotations of its own.
    for name in rotations.keys() & {found.log for found in rotations.values()}:
        if not logs.isdisjoint((name, rotations[name].log)) and name[-1].isalpha():
            rotations[name] = Rotation(name, LIVE)
            logs.add(name)
    return {name: found for name, found in rotations.items() if found.log in logs}


def _strays(names: set[str], patterns: Mapping[NamePattern, str]) -> dict[str, str]:
    """The log of each name that fits a pattern. The longest stem wins."""
    stems = {pattern.stem for pattern in patterns}
    return {
        name: log
        for length in sorted(set(map(len, stems)))
        for name in names
        if name[:length] in stems and (log := patterns.get(pattern_of(name, name[:length])))
    }


def _is_named_for(path: str, log: str) -> bool:
    folder, name = os.path.split(path)
    return log in (path, os.path.join(folder, rotation_of(name, [os.path.basename(log)]).log))


def _places(sources: Iterable[SourceFile]) -> _Places:
    places: _Places = {}
    for source in sources:
        places.setdefault(source.log, set()).add((source.path, source.status.st_ino))
    return places


def _mark_finished(sources: list[SourceFile]) -> None:
    """Mark the sources that get no more lines. The last rotation may, until its writer reopens."""
    if sources[-1].order[0] == 0:  # With only numbered files, each may be some worker's live one.
        return
    for source in sources[:-2]:
        source.finished = True
    if sources[1:]:
        previous, latest = sources[-2:]
        previous.finished = latest.status.st_size > 0 or _is_quiet(previous)


def _is_quiet(source: SourceFile) -> bool:
    return time.time() - source.status.st_mtime > _QUIET_SECONDS
