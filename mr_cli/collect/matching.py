"""Deciding which copy, if any, holds the start of each source.

A name or an inode proves nothing, since rotation reuses both. So a source and its copy must agree
in their bytes, and each has one partner. Times and order decide only among copies that agree.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import starmap
from typing import NamedTuple

from mr_cli.collect.content import Overlap, overlap
from mr_cli.collect.copies import Copy
from mr_cli.collect.index import State
from mr_cli.collect.names import Order, is_dated, rotation_of, unpacked_name
from mr_cli.collect.sources import Source

# Two logs are unlikely to share this many bytes by chance.
_DISTINCTIVE = 1 << 12


class Match(NamedTuple):
    copy: Copy
    overlap: Overlap | None  # None if the source has not changed since it was last taken.


class Matcher:
    def __init__(self, logs: Mapping[str, list[Source]], copies: list[Copy]) -> None:
        self._logs, self._copies = logs, copies
        self._sources = [source for sources in logs.values() for source in sources]
        self.matches: dict[Source, Match] = {}
        self._taken: set[Copy] = set()
        self._expired: set[Copy] = set()  # Those whose sources are known to have gone.

    def match_unchanged(self) -> None:
        """Match the finished copies whose sources have at most been renamed or compressed."""
        by_stamp = {(c.entry.inode, c.entry.source_size, c.entry.mtime_ns): c for c in self._copies}
        for source in self._sources:
            status = source.status
            copy = by_stamp.get((status.st_ino, status.st_size, status.st_mtime_ns))
            if copy and copy not in self._taken:
                if copy.entry.state != State.OPEN or source.live:
                    self._pair(source, copy, None)
        self._pair_best(
            (source, copy)
            for source, copy in self._own_candidates()
            if copy.entry.mtime_ns == source.status.st_mtime_ns and copy.entry.state != State.OPEN
        )

    def match_rest(self, left_out: list[Source]) -> None:
        self._sources = [source for source in self._sources if source not in left_out]
        self._match_grown()
        for log in {source.log: None for source in self.unmatched() if not source.live}:
            self._match_row(log)
        self._pair_best(self._own_candidates())
        self._pair_best(self._moved_candidates())

    def unmatched(self) -> list[Source]:
        return [source for source in self._sources if source not in self.matches]

    def free(self) -> list[Copy]:
        return [copy for copy in self._copies if copy not in self._taken]

    def _match_grown(self) -> None:
        """While a log's files have kept their names and inodes, samples are proof enough."""
        by_place = {
            (copy.entry.source, copy.entry.inode): copy
            for copy in self.free()
            if copy.entry.state == State.OPEN
        }
        unmatched = {s: by_place.get((s.path, s.status.st_ino)) for s in self.unmatched()}
        rotated = {source.log for source, copy in unmatched.items() if not copy}
        for source, copy in unmatched.items():
            if copy and source.log not in rotated and (found := continuation(source, copy)):
                self._pair(source, copy, found)

    def _match_row(self, log: str) -> None:
        """Rotations expire oldest first, so today's row of them begins with the end of the last.

        That tells rotations with the same text apart, even if their mtimes have been changed.
        """
        row = [source for source in self._sources if source.log == log]
        copies = [copy for copy in self._copies if copy.entry.log == log]
        before = sorted((c for c in copies if c.entry.state == State.FINISHED), key=_last_place)
        opened = [copy for copy in copies if copy.entry.state == State.OPEN]
        rotations = sum(not source.live for source in row)
        for expired in range(max(0, len(before) - rotations), len(before)):
            pairs = list(zip(row, before[expired:]))
            if not self._taken.isdisjoint(before[:expired]) or not all(starmap(self._fits, pairs)):
                continue
            new = {(s, c): _agreement(s, c) for s, c in pairs if s not in self.matches}
            if not all(shared and not shared.surplus for shared in new.values()):
                continue
            if len(new) == len(pairs) and not all(is_dated(s.order) for s, _ in pairs):
                # A row that only repeats one text may as well be all new, from the open copy on.
                after = (_agreement(s, c) for s in row[len(pairs) :][:1] for c in opened)
                lengths = {shared.length for shared in (*new.values(), *after) if shared}
                if len(lengths) == 1 and any(_agreement(row[0], copy) for copy in opened):
                    continue
            for (source, copy), shared in new.items():
                self._pair(source, copy, shared)
            self._expired.update(before[:expired])
            return

    def _fits(self, source: Source, copy: Copy) -> bool:
        """Whether neither an earlier match nor a date in a name speaks against the pair."""
        if match := self.matches.get(source):
            return match.copy is copy
        return copy not in self._taken and not _redated(source, copy)

    def _own_candidates(self) -> Iterator[tuple[Source, Copy]]:
        # A copy that the index does not list is known only by its log's name.
        free: dict[str, list[Copy]] = {}
        for copy in self.free():
            free.setdefault(copy.entry.log or copy.log_name, []).append(copy)
        for source in self.unmatched():
            for copy in free.get(source.log, []) + free.get(os.path.basename(source.log), []):
                yield source, copy

    def _moved_candidates(self) -> Iterator[tuple[Source, Copy]]:
        """A file may be given a name that is no rotation's, or a whole log be moved."""
        free = [copy for copy in self.free() if copy.entry.log]
        gone = {log for log in {c.entry.log or "" for c in free} if not os.path.exists(log)}
        known = {copy.entry.log for copy in self._copies}
        for source in self.unmatched():
            for copy in free:
                entry, status = copy.entry, source.status
                renamed = entry.state == State.OPEN and entry.inode == status.st_ino
                orphaned = entry.log in gone or entry.log in self._logs
                newcomer = source.log not in known and entry.state != State.EXPIRED
                moved = orphaned and (newcomer or entry.mtime_ns == status.st_mtime_ns)
                if entry.log != source.log and (renamed or moved):
                    yield source, copy

    def _pair_best(self, candidates: Iterable[tuple[Source, Copy]]) -> None:
        """The longest overlap wins, since a header fits many sources."""

        def rank(found: tuple[Source, Copy, Overlap]) -> tuple[int, ...]:
            source, copy, shared = found
            place = self._logs[source.log].index(source)
            later = source.status.st_mtime_ns - copy.entry.mtime_ns
            if not later:
                return -shared.length, 0, place, copy.number
            if later > 0 and _may_be_compressed_since(source, copy):
                return -shared.length, 1, place, copy.number
            if later > 0 and copy.entry.state == State.OPEN:  # It was the first to be rotated.
                return -shared.length, 2, place, copy.number
            # Old sources expire, so the two rows are laid side by side from their new ends.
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

    def _plausible(self, source: Source, copy: Copy) -> bool:
        """This tells a new log from an old one that had the same bytes."""
        state = copy.entry.state
        if state == State.OPEN:
            return True
        if source.live:
            return state == State.LOST
        if copy.entry.mtime_ns == source.status.st_mtime_ns:
            return True
        if copy in self._expired or _redated(source, copy):
            return False
        if _may_be_compressed_since(source, copy):
            return True
        others = [(s, self.matches[s].copy) for s in self._logs[source.log] if s in self.matches]
        crossing = [c for s, c in others if s.order < source.order and c.number > copy.number]
        if any(copy.entry.mtime_ns < c.entry.mtime_ns for c in crossing):
            return False  # A later log than the copy's has come before this source.
        # A copy of nothing but the header may have been numbered late, or paired with its twin.
        if not all((shared := _agreement(source, c)) and shared.surplus > 0 for c in crossing):
            return False
        # A source that had gone can come back only among the rotations that were already known.
        return state != State.EXPIRED or any(
            s.order > source.order and c.entry.state != State.OPEN for s, c in others
        )

    def _pair(self, source: Source, copy: Copy, shared: Overlap | None) -> None:
        self.matches[source] = Match(copy, shared)
        self._taken.add(copy)


def continuation(source: Source, copy: Copy) -> Overlap | None:
    """Whether a plain source begins with a plain copy, going by the copy's two ends."""
    with source.open() as new, copy.open() as old:
        if new.packed or old.packed or new.length < old.length:
            return None
        if new.sample(old.length) != old.sample(old.length):
            return None
        return Overlap(old.length, int(new.length > old.length))


def _last_place(copy: Copy) -> tuple[Order, int]:
    """The number alone would not do, since a rotation that is taken late gets a later one."""
    name = os.path.basename(copy.entry.source or "")
    return rotation_of(name, [copy.log_name]).order, copy.number


def _redated(source: Source, copy: Copy) -> bool:
    was, _ = _last_place(copy)
    return is_dated(was) and is_dated(source.order) and was != source.order


def _may_be_compressed_since(source: Source, copy: Copy) -> bool:
    """Some rotators give a file a new mtime when they compress it."""
    was = copy.entry.source
    plain = was is not None and unpacked_name(was) == was
    return (
        plain and copy.entry.state == State.FINISHED and unpacked_name(source.path) != source.path
    )


def _agreement(source: Source, copy: Copy) -> Overlap | None:
    with source.open() as new, copy.open() as old:
        shared = overlap(new.chunks(), old.chunks())
    if not (shared and shared.length):
        return None
    # A rotation may be shorter than its copy: `copytruncate` drops the lines that arrive between
    # its two steps. A live file that is shorter has been truncated.
    if source.live and shared.surplus < 0:
        return None
    if source.live and copy.entry.state == State.LOST and shared.length < _DISTINCTIVE:
        return None
    return shared
