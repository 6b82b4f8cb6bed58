"""One run of `mrun collect`: list the sources, match them to copies, and take what is new."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

from mr_cli.base.disk import Disk
from mr_cli.base.errors import ChangedError, MrunError
from mr_cli.base.text import counted, shown
from mr_cli.collect.copies import Copies, Copy, locked
from mr_cli.collect.duplicates import is_being_compressed, seconds_in_doubt
from mr_cli.collect.index import CopyState
from mr_cli.collect.log_files import DamagedFileError, Overlap
from mr_cli.collect.matching import CopyMatcher
from mr_cli.collect.sources import Listing, SourceFile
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


def collect(folder: str, paths: Sequence[str], disk: Disk, listener: Listener) -> Outcome:
    """Requires real, absolute paths."""
    disk.make_lasting_folder(folder)
    with locked(folder, lambda: listener.note(f"another collect holds {shown(folder)}; waiting")):
        copies = Copies(folder, disk, listener.warn)
        outcome = _Collector(copies, listener).run(paths)
        copies.save()
        return outcome


class _Collector:
    def __init__(self, copies: Copies, listener: Listener) -> None:
        self._copies, self._listener = copies, listener
        self._outcome = Outcome()
        self._unreadable: dict[tuple[str, int], str] = {}  # Why, by path and mtime.
        self._waited = False

    def run(self, paths: Sequence[str]) -> Outcome:
        changes = 0
        while True:
            sources: list[SourceFile] = []
            try:
                self._listing = listing = Listing(paths)
                sources += chain.from_iterable(listing.logs.values())
                self._attempt()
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

    def _mark_unreadable(self, sources: list[SourceFile], path: str, why: str) -> bool:
        """Leave the source at `path` out, so that the others are collected. False if none is."""
        bad = {_version(source): why for source in sources if source.path == path}
        self._unreadable |= bad
        return bool(bad)

    def _attempt(self) -> None:
        listed = self._listing.logs
        logs = {
            log: [s for s in sources if _version(s) not in self._unreadable]
            for log, sources in listed.items()
        }
        matcher = CopyMatcher(logs, list(self._copies.all))
        matcher.match_unchanged()
        left = [s for s in matcher.unmatched() if self._repeats(s, logs[s.log])]
        empty = [s for s in matcher.unmatched() if s not in left and s.empty()]
        matcher.match_rest(empty + left)
        # In these logs some file was not read, and it may be the source of an unmatched copy.
        unsure = {s.log for s in left} | {log for log in logs if logs[log] != listed[log]}
        for copy in matcher.free():
            if copy.entry.log not in unsure:
                self._retire(copy)
        new = set(matcher.unmatched())
        for source in chain.from_iterable(logs.values()):
            if source in new:
                self._take(source, self._copies.new(os.path.basename(source.log)), Overlap(0, 1))
            elif match := matcher.matches.get(source):
                if match.overlap:
                    self._take(source, match.copy, match.overlap)
                else:
                    record(match.copy, source, finished=not source.live)

    def _repeats(self, source: SourceFile, log: list[SourceFile]) -> bool:
        """Whether the source's lines may also be in another file of its log."""
        if not source.status.st_size:
            return False
        if is_being_compressed(source, log):
            return True
        if (seconds := seconds_in_doubt(source, log, self._copies.all)) <= 0:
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
                    " lines. If one lies elsewhere or has an unusual name, name it too."
                )


def _version(source: SourceFile) -> tuple[str, int]:
    return source.path, source.status.st_mtime_ns
