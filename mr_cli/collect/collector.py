"""One run of `mrun collect`: list the sources, match them to copies, and take what is new."""

import os
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import chain

from mr_cli.base.disk import Disk
from mr_cli.base.errors import ChangedError, MrunError
from mr_cli.base.text import counted, shown
from mr_cli.collect.copies import Copies, Copy, locked
from mr_cli.collect.duplicates import is_being_compressed, seconds_in_doubt
from mr_cli.collect.index import CopyState
from mr_cli.collect.listing import Listing
from mr_cli.collect.log_files import DamagedFileError, Overlap
from mr_cli.collect.matching import CopyMatcher, continuation
from mr_cli.collect.names import rotation_of
from mr_cli.collect.sources import SourceFile
from mr_cli.collect.strays import find_strays
from mr_cli.collect.taking import compress, record, take
from mr_cli.engine.report import Listener

# If a log is rotated as it is read, the run starts again, after a pause that grows by this step.
_SETTLE_SECONDS = 0.01
_ATTEMPTS = 20  # The pauses add up to two seconds, which outlasts a rotation.
_LONGEST_WAIT_SECONDS = 2  # For `copytruncate` to finish. If it may take longer, a later run looks.
_STILL_WRITTEN_SECONDS = 60  # A damaged file that is younger than this may only be unfinished.
_ABANDONED_SECONDS = 7 * 24 * 3600  # An open copy this old is compressed if its source has gone.


@dataclass
class Outcome:
    lines: int = 0
    copies: set[str] = field(default_factory=set)  # The names of those that got the lines.
    problems: list[str] = field(default_factory=list)  # What could not be collected.


def collect(
    folder: str, arguments: Mapping[str, Collection[str]], disk: Disk, listener: Listener
) -> Outcome:
    """`arguments` has the real, absolute paths that each path, link or glob leads to now."""
    disk.make_lasting_folder(folder)
    with locked(folder, lambda: listener.note(f"another collect holds {shown(folder)}; waiting")):
        copies = Copies(folder, disk, listener.warn)
        outcome = _Collector(copies, listener, arguments).run()
        copies.save()
        return outcome


class _Collector:
    def __init__(
        self, copies: Copies, listener: Listener, arguments: Mapping[str, Collection[str]]
    ) -> None:
        self._copies, self._listener = copies, listener
        self._paths = {path: argument for argument, paths in arguments.items() for path in paths}
        # The logs that these arguments led to before, with the argument for each.
        self._former = {log: one for log, one in copies.arguments.items() if one in arguments}
        self._former |= _left_by_links(copies, self._paths)
        self._rotations = {
            (entry.log, entry.source): None
            for entry in (copy.entry for copy in copies.all)
            if entry.log and entry.source
        }
        self._outcome = Outcome()
        self._unreadable: dict[tuple[str, int], str] = {}  # Why, by path and mtime.
        self._waited = False

    def run(self) -> Outcome:
        for copy in filter(_holds_zip_data, self._copies.all):
            self._listener.warn(f"{shown(copy.path)} holds zip data, not lines. Delete it.")
        changes = 0
        while True:
            sources: list[SourceFile] = []
            try:
                self._listing = listing = Listing(self._paths, self._former, self._rotations)
                sources += chain.from_iterable(listing.logs.values())
                if self._attempt():
                    break
            except ChangedError as error:
                if (changes := changes + 1) == _ATTEMPTS:
                    raise MrunError(f"{shown(str(error))} keeps changing as it is read") from None
                time.sleep(_SETTLE_SECONDS * changes)
            except DamagedFileError as error:
                if not self._mark_unreadable(sources, error.path, str(error)):
                    raise MrunError(
                        f"the copy {shown(error.path)} is damaged. Restore it from a backup, or"
                        " move it away to have what is left of its source collected again."
                    ) from None
            except PermissionError as error:
                if not self._mark_unreadable(sources, error.filename, error.strerror or ""):
                    raise
        self._remember_arguments()
        problems = self._outcome.problems
        problems += (f"{shown(path)}: {why}" for path, why in listing.missing.items())
        for source in sources:
            if why := self._unreadable.get(_version(source)):
                young = time.time() - source.status.st_mtime < _STILL_WRITTEN_SECONDS
                if young and os.access(source.path, os.R_OK):
                    self._leave(source, "it may be half written")
                else:
                    problems.append(f"{shown(source.path)}: {why}")
        return self._outcome

    def _remember_arguments(self) -> None:
        listing, remembered = self._listing, self._copies.arguments
        for path, argument in chain(self._former.items(), self._paths.items()):
            log = path if path in listing.logs else listing.log_of[path]
            if log in listing.logs:
                remembered[log] = argument
            else:
                remembered.pop(path, None)

    def _mark_unreadable(self, sources: list[SourceFile], path: str, why: str) -> bool:
        """Leave the source at `path` out, so that the others are collected. False if none is."""
        bad = {_version(source): why for source in sources if source.path == path}
        self._unreadable |= bad
        return bool(bad)

    def _attempt(self) -> bool:
        """False if a stray has turned up, so that the logs must be listed again."""
        listed = self._listing.logs
        logs = {
            log: [s for s in sources if _version(s) not in self._unreadable]
            for log, sources in listed.items()
        }
        copies = [copy for copy in self._copies.all if not _holds_zip_data(copy)]
        matcher = CopyMatcher(logs, copies)
        matcher.match_unchanged()
        by_path = {source.path: source for source in chain.from_iterable(logs.values())}
        opened: dict[str | None, dict[int | None, Copy]] = {}  # By log, and the source's inode.
        for copy in copies:
            if copy.entry.state == CopyState.OPEN:
                opened.setdefault(copy.entry.log, {})[copy.entry.inode] = copy
        left = {
            source
            for source in matcher.unmatched()
            if self._repeats(source, logs[source.log][-1], by_path, opened.get(source.log, {}))
        }
        empty = {s for s in matcher.unmatched() if s not in left and not s.head()}
        matcher.match_rest(empty | left)
        # In these logs some file was not read, and it may be the source of an unmatched copy.
        unsure = {s.log for s in left} | {log for log in logs if logs[log] != listed[log]}
        if self._find_strays(matcher, unsure):
            return False
        for copy in matcher.free():
            if copy.entry.log not in unsure:
                self._retire(copy)
        new = set(matcher.unmatched())
        for source in chain.from_iterable(logs.values()):
            if source in new:
                self._take(source, self._copies.new(os.path.basename(source.log)), Overlap(0, 1))
            elif match := matcher.matches.get(source):
                shared = match.overlap
                if not shared and source.deserted and match.copy.entry.size < source.status.st_size:
                    shared = continuation(source, match.copy)  # Its last line has no end.
                if shared:
                    self._take(source, match.copy, shared)
                else:
                    record(match.copy, source, finished=not source.live)
        return True

    def _find_strays(self, matcher: CopyMatcher, unsure: set[str]) -> bool:
        """Search for the sources of open copies that are not where they were. True if any is."""
        listing = self._listing
        logs = {*listing.logs, *listing.log_of.values()} - unsure
        # A new live file that begins with all of a copy may only have the same header.
        rivals = {
            match.copy: source
            for source, match in matcher.matches.items()
            if source.live and match.copy.entry.inode not in (None, source.status.st_ino)
        }
        # A copy that the index does not list is known only by its log's name.
        by_name = {os.path.basename(log): log for log in sorted(logs)}
        sought = {
            copy: log
            for copy in chain(matcher.free(), rivals)
            if (log := copy.entry.log or by_name.get(copy.log_name, "")) in logs
            and copy.entry.state == CopyState.OPEN
        }
        known = len(self._rotations)
        self._rotations |= dict.fromkeys(find_strays(sought, rivals, listing.paths))
        return len(self._rotations) > known

    def _repeats(
        self,
        source: SourceFile,
        last: SourceFile,
        by_path: Mapping[str, SourceFile],
        opened: Mapping[int | None, Copy],
    ) -> bool:
        """Whether the source's lines may also be in another file, such as its log's `last`."""
        if not source.status.st_size:
            return False
        if is_being_compressed(source, by_path):
            return True
        if (seconds := seconds_in_doubt(source, last, opened)) <= 0:
            return False
        if seconds <= _LONGEST_WAIT_SECONDS and not self._waited:
            self._waited = True
            time.sleep(seconds)
            raise ChangedError(source.path)
        self._leave(source, "its lines are still in the live file")
        return True

    def _leave(self, source: SourceFile, why: str) -> None:
        self._listener.note(f"leaving {shown(source.path)} for a later run: {why}")

    def _take(self, source: SourceFile, copy: Copy, shared: Overlap) -> None:
        if lines := take(self._listing, source, self._copies, copy, shared):
            self._outcome.lines += lines
            self._outcome.copies.add(copy.name)
            self._listener.note(f"{shown(source.path)}: {counted(lines, 'line')} to {copy.name}", 1)

    def _retire(self, copy: Copy) -> None:
        """Record that a copy's source has gone, and compress the copy if it cannot grow again."""
        entry = copy.entry
        sources = self._listing.logs.get(entry.log or "")
        if entry.source and not entry.gone and entry.state != CopyState.EXPIRED:
            entry.gone = not os.path.exists(entry.source)
        if entry.state == CopyState.FINISHED and sources:
            entry.state = CopyState.EXPIRED
        elif entry.state == CopyState.OPEN:
            replaced = bool(sources and sources[-1].live)
            abandoned = time.time() - entry.mtime_ns / 1e9 > _ABANDONED_SECONDS
            if replaced or (abandoned and not os.path.exists(entry.source or "")):
                compress(self._listing, self._copies, copy)
            if replaced:
                entry.state = CopyState.LOST
                self._listener.warn(
                    f"{shown(entry.log or '')} has begun anew, and no rotation has its earlier"
                    " lines. If one lies elsewhere, name it too."
                )


def _left_by_links(copies: Copies, paths: Mapping[str, str]) -> dict[str, str]:
    """For an index of mrun 0.2, which lists no arguments: logs that a link may have led to."""
    known = {copy.entry.log for copy in copies.all}
    links = {}  # By the name of the new log that each leads to.
    for path, argument in paths.items():
        folder, name = os.path.split(path)
        name = rotation_of(name, ()).log
        if path != argument and os.path.exists(argument) and f"{folder}/{name}" not in known:
            links[name] = argument
    return {
        log: links[copy.log_name]
        for copy in copies.all
        if (log := copy.entry.log) and log not in copies.arguments and copy.log_name in links
        if copy.entry.state == CopyState.OPEN and not copy.entry.gone
    }


def _holds_zip_data(copy: Copy) -> bool:
    """mrun 0.2 copied a zip file as if it were text. Such a copy holds none of its lines."""
    return copy.log_name.lower().endswith(".zip")


def _version(source: SourceFile) -> tuple[str, int]:
    return source.path, source.status.st_mtime_ns
