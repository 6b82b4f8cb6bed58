"""Deciding which copy, if any, holds the start of each source.

A name or an inode proves nothing, since rotation reuses both. So a source and its copy must agree
in their bytes, and each has one partner. Times and order decide only among copies that agree.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import starmap
from typing import NamedTuple

from mr_cli.collect.copies import Copy
from mr_cli.collect.index import CopyState
from mr_cli.collect.log_files import Overlap, overlap
from mr_cli.collect.names import Order, is_dated, rotation_of, unpacked_name
from mr_cli.collect.sources import SourceFile

# Two logs are unlikely to share this many bytes by chance.
_DISTINCTIVE = 1 << 12


class Match(NamedTuple):
    copy: Copy
    overlap: Overlap | None  # None if the source has not changed since it was last taken.


class CopyMatcher:
    def __init__(self, logs: Mapping[str, list[SourceFile]], copies: list[Copy]) -> None:
        self._logs, self._copies = logs, copies
        self._sources = [source for sources in logs.values() for source in sources]
        self.matches: dict[SourceFile, Match] = {}
        self._taken: set[Copy] = set()
        self._expired: set[Copy] = set()  # Those whose sources are known to have gone.

    def match_unchanged(self) -> None:
        """Match the finished copies whose sources have at most been renamed or compressed."""
        by_stamp = {(c.entry.inode, c.entry.source_size, c.entry.mtime_ns): c for c in self._copies}
        for source in self._sources:
            status = source.status
            copy = by_stamp.get((status.st_ino, status.st_size, status.st_mtime_ns))
            if copy and copy not in self._taken:
                if copy.entry.state != CopyState.OPEN or source.live:
                    self._pair(source, copy, None)
        self._pair_best(
            (source, copy)
            for source, copy in self._own_candidates()
            if copy.entry.mtime_ns == source.status.st_mtime_ns
            and copy.entry.state != CopyState.OPEN
        )

    def match_rest(self, left_out: list[SourceFile]) -> None:
        self._sources = [source for source in self._sources if source not in left_out]
        self._match_grown()
        for log in {source.log: None for source in self.unmatched() if not source.live}:
            self._match_in_order(log)
        self._pair_best(self._own_candidates())
        self._pair_best(self._moved_candidates())

    def unmatched(self) -> list[SourceFile]:
        return [source for source in self._sources if source not in self.matches]

    def free(self) -> list[Copy]:
        return [copy for copy in self._copies if copy not in self._taken]

    def _match_grown(self) -> None:
        """Match open copies by samples of their bytes, in logs where no file was renamed."""
        by_place = {
            (copy.entry.source, copy.entry.inode): copy
            for copy in self.free()
            if copy.entry.state == CopyState.OPEN
        }
        unmatched = {s: by_place.get((s.path, s.status.st_ino)) for s in self.unmatched()}
        rotated = {source.log for source, copy in unmatched.items() if not copy}
        for source, copy in unmatched.items():
            if copy and source.log not in rotated and (found := continuation(source, copy)):
                self._pair(source, copy, found)

    def _match_in_order(self, log: str) -> None:
        """Match a log's rotations to its finished copies by their order.

        Rotations are deleted oldest first, so today's oldest ones are the last run's newest ones.
        That tells rotations with the same text apart, even if their mtimes have been changed.
        """
        files = [source for source in self._sources if source.log == log]
        copies = [copy for copy in self._copies if copy.entry.log == log]
        before = sorted((c for c in copies if c.entry.state == CopyState.FINISHED), key=_last_place)
        opened = [copy for copy in copies if copy.entry.state == CopyState.OPEN]
        rotations = sum(not source.live for source in files)
        for expired in range(max(0, len(before) - rotations), len(before)):
            pairs = list(zip(files, before[expired:]))
            if not self._taken.isdisjoint(before[:expired]) or not all(starmap(self._fits, pairs)):
                continue
            new = {(s, c): _agreement(s, c) for s, c in pairs if s not in self.matches}
            if not all(shared and not shared.surplus for shared in new.values()):
                continue
            if len(new) == len(pairs) and not all(is_dated(s.order) for s, _ in pairs):
                # If all these files have the same text, they may just as well be new rotations,
                # the first of which continues the open copy. Then do not match them here.
                after = (_agreement(s, c) for s in files[len(pairs) :][:1] for c in opened)
                lengths = {shared.length for shared in (*new.values(), *after) if shared}
                if len(lengths) == 1 and any(_agreement(files[0], copy) for copy in opened):
                    continue
            for (source, copy), shared in new.items():
                self._pair(source, copy, shared)
            self._expired.update(before[:expired])
            return

    def _fits(self, source: SourceFile, copy: Copy) -> bool:
        """Whether neither an earlier match nor a date in a name speaks against the pair."""
        if match := self.matches.get(source):
            return match.copy is copy
        return copy not in self._taken and not _redated(source, copy)

    def _own_candidates(self) -> Iterator[tuple[SourceFile, Copy]]:
        # A copy that the index does not list is known only by its log's name.
        free: dict[str, list[Copy]] = {}
        for copy in self.free():
            free.setdefault(copy.entry.log or copy.log_name, []).append(copy)
        for source in self.unmatched():
            for copy in free.get(source.log, []) + free.get(os.path.basename(source.log), []):
                yield source, copy

    def _moved_candidates(self) -> Iterator[tuple[SourceFile, Copy]]:
        """Pairs from different logs, for a file that got an unusual name or a log that moved."""
        free = [copy for copy in self.free() if copy.entry.log]
        gone = {log for log in {c.entry.log or "" for c in free} if not os.path.exists(log)}
        known = {copy.entry.log for copy in self._copies}
        for source in self.unmatched():
            for copy in free:
                entry, status = copy.entry, source.status
                renamed = entry.state == CopyState.OPEN and entry.inode == status.st_ino
                orphaned = entry.log in gone or entry.log in self._logs
                newcomer = source.log not in known and entry.state != CopyState.EXPIRED
                moved = orphaned and (newcomer or entry.mtime_ns == status.st_mtime_ns)
                if entry.log != source.log and (renamed or moved):
                    yield source, copy

    def _pair_best(self, candidates: Iterable[tuple[SourceFile, Copy]]) -> None:
        """Pair those that agree, longest overlap first, since a mere header fits many sources."""

        def rank(found: tuple[SourceFile, Copy, Overlap]) -> tuple[int, ...]:
            source, copy, shared = found
            place = self._logs[source.log].index(source)
            later = source.status.st_mtime_ns - copy.entry.mtime_ns
            if not later:
                return -shared.length, 0, place, copy.number
            if later > 0 and _may_be_compressed_since(source, copy):
                return -shared.length, 1, place, copy.number
            if later > 0 and copy.entry.state == CopyState.OPEN:  # It was the first to be rotated.
                return -shared.length, 2, place, copy.number
            # Old sources get deleted, so pair the newest source with the newest copy first.
            return -shared.length, 3 if later > 0 else 4, -place, -copy.number

        agreeing = [
            (source, copy, shared)
            for source, copy in candidates
            if self._plausible(source, copy) and (shared := _agreement(source, copy))
        ]
        for source, copy, shared in sorted(agreeing, key=rank):
            if source not in self.matches and copy not in self._taken:
                if self._plausible(source, copy):
                    self._pair(source, copy, shared)

    def _plausible(self, source: SourceFile, copy: Copy) -> bool:
        """Whether times and order allow the pair. A new file may repeat an old one's bytes."""
        state = copy.entry.state
        if state == CopyState.OPEN:
            return True
        if source.live:
            return state == CopyState.LOST
        if copy.entry.mtime_ns == source.status.st_mtime_ns:
            return True
        if copy in self._expired or _redated(source, copy):
            return False
        if _may_be_compressed_since(source, copy):
            return True
        others = [(s, self.matches[s].copy) for s in self._logs[source.log] if s in self.matches]
        crossing = [c for s, c in others if s.order < source.order and c.number > copy.number]
        if any(copy.entry.mtime_ns < c.entry.mtime_ns for c in crossing):
            return False  # An older source than this one is matched with a newer copy.
        # Pairs may be out of order only if the other copy is just a start of this source, such as
        # a header. Such a copy may have been numbered late, or paired with an identical file.
        if not all((shared := _agreement(source, c)) and shared.surplus > 0 for c in crossing):
            return False
        # A source that had gone can come back only among the rotations that were already known.
        return state != CopyState.EXPIRED or any(
            s.order > source.order and c.entry.state != CopyState.OPEN for s, c in others
        )

    def _pair(self, source: SourceFile, copy: Copy, shared: Overlap | None) -> None:
        self.matches[source] = Match(copy, shared)
        self._taken.add(copy)


def continuation(source: SourceFile, copy: Copy) -> Overlap | None:
    """The overlap, if a plain source begins with a plain copy. It compares only the two ends."""
    with source.open() as new, copy.open() as old:
        if new.compressed or old.compressed or new.length < old.length:
            return None
        if new.sample(old.length) != old.sample(old.length):
            return None
        return Overlap(old.length, int(new.length > old.length))


def _last_place(copy: Copy) -> tuple[Order, int]:
    """A key that sorts copies by age. Their numbers would not: one taken late gets a high one."""
    name = os.path.basename(copy.entry.source or "")
    return rotation_of(name, [copy.log_name]).order, copy.number


def _redated(source: SourceFile, copy: Copy) -> bool:
    """Whether the source's name has another date than the copy's last source had."""
    was, _ = _last_place(copy)
    return is_dated(was) and is_dated(source.order) and was != source.order


def _may_be_compressed_since(source: SourceFile, copy: Copy) -> bool:
    """Some rotators give a file a new mtime when they compress it."""
    was = copy.entry.source
    plain = was is not None and unpacked_name(was) == was
    return (
        plain
        and copy.entry.state == CopyState.FINISHED
        and unpacked_name(source.path) != source.path
    )


def _agreement(source: SourceFile, copy: Copy) -> Overlap | None:
    with source.open() as new, copy.open() as old:
        shared = overlap(new.chunks(), old.chunks())
    if not (shared and shared.length):
        return None
    # A rotation may be shorter than its copy: `copytruncate` drops the lines that arrive between
    # its two steps. A live file that is shorter has been truncated.
    if source.live and shared.surplus < 0:
        return None
    if source.live and copy.entry.state == CopyState.LOST and shared.length < _DISTINCTIVE:
        return None
    return shared
