"""Deciding which copy, if any, holds the start of each source.

A name or an inode proves nothing, since rotation reuses both. So a source and its copy must agree
in their bytes, and each has one partner. Times and order decide only among copies that agree.
"""

import os
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from functools import cache
from itertools import chain, islice, product, starmap
from typing import NamedTuple

from mr_cli.collect.birth import born_ns
from mr_cli.collect.copies import Copy
from mr_cli.collect.heads import Heads
from mr_cli.collect.index import CopyState
from mr_cli.collect.log_files import DISTINCTIVE, Overlap, overlap
from mr_cli.collect.names import UNNUMBERED, Order, is_dated, rotation_of, unpacked_name
from mr_cli.collect.sources import SourceFile

_CROWD = 32  # What more copies than this have in common does not tell where a file has come from.


class Match(NamedTuple):
    copy: Copy
    overlap: Overlap | None  # None if the source has not changed since it was last taken.


class CopyMatcher:
    def __init__(self, logs: Mapping[str, list[SourceFile]], copies: list[Copy]) -> None:
        self._logs, self._copies = logs, copies
        self._sources = [source for sources in logs.values() for source in sources]
        self._places = {s: at for sources in logs.values() for at, s in enumerate(sources)}
        self._left_out: Collection[SourceFile] = ()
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
        closed = [copy for copy in self.free() if copy.entry.state != CopyState.OPEN]
        by_time = _grouped(closed, lambda copy: (_owner(copy), copy.entry.mtime_ns))
        self._pair_best(self._own_candidates(by_time, lambda source: [source.status.st_mtime_ns]))

    def match_rest(self, left_out: Collection[SourceFile]) -> None:
        self._left_out = left_out
        self._sources = [source for source in self._sources if source not in left_out]
        self._match_grown()
        by_log = _grouped(self._copies, lambda copy: copy.entry.log)
        for log in {source.log: None for source in self.unmatched() if not source.live}:
            self._match_in_order(log, by_log.get(log, []))
        if not self.unmatched():
            return
        # A source with a date in its name need not be tried with copies of other dates.
        groups = _grouped(self.free(), lambda copy: (_owner(copy), _final_date(copy)))
        groups |= _grouped(self.free(), lambda copy: (_owner(copy), "all"))
        self._pair_best(self._own_candidates(groups, _dates_to_try))
        if self.unmatched():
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
            if copy.entry.state == CopyState.OPEN and not copy.entry.gone
        }
        unmatched = {s: by_place.get((s.path, s.status.st_ino)) for s in self.unmatched()}
        rotated = {source.log for source, copy in unmatched.items() if not copy}
        for source, copy in unmatched.items():
            if copy and source.log not in rotated and (found := continuation(source, copy)):
                self._pair(source, copy, found)

    def _match_in_order(self, log: str, copies: list[Copy]) -> None:
        """Match a log's rotations to its finished copies by their order.

        Rotations are deleted oldest first, so today's oldest ones are the last run's newest ones.
        That tells rotations with the same text apart, even if their mtimes have been changed.
        """
        files = [source for source in self._logs[log] if source not in self._left_out]
        before = sorted((c for c in copies if c.entry.state == CopyState.FINISHED), key=_last_place)
        opened = [copy for copy in copies if copy.entry.state == CopyState.OPEN]
        rotations = sum(not source.live for source in files)
        for expired in range(max(0, len(before) - rotations), len(before)):
            first = files[0], before[expired]  # Most shifts fail at this pair, which is quick.
            if not self._fits(*first) or not (files[0] in self.matches or _agreement(*first)):
                continue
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

    def _own_candidates(
        self, groups: Mapping[Hashable, list[Copy]], keys: Callable[[SourceFile], list[Hashable]]
    ) -> Iterator[tuple[SourceFile, Copy]]:
        """Copies are grouped by their `_owner` and a key. `keys` gives those for a source."""
        heads = cache(lambda group: Heads(groups[group]))
        for source in self.unmatched():
            for group in product((source.log, os.path.basename(source.log)), keys(source)):
                if group in groups and (head := source.head()):
                    yield from ((source, copy) for copy in heads(group).like(head))

    def _moved_candidates(self) -> Iterator[tuple[SourceFile, Copy]]:
        """Pairs from different logs, for a file that got an unusual name or a log that moved."""
        free = [copy for copy in self.free() if copy.entry.log]
        logs = {copy.entry.log or "" for copy in free}
        vacated = {log for log in logs if log in self._logs or not os.path.exists(log)}
        orphans = [copy for copy in free if copy.entry.log in vacated]
        opened = (copy for copy in free if copy.entry.state == CopyState.OPEN)
        by_inode = _grouped(opened, lambda copy: copy.entry.inode)
        by_time = _grouped(orphans, lambda copy: copy.entry.mtime_ns)
        unexpired = [copy for copy in orphans if copy.entry.state != CopyState.EXPIRED]
        by_name = _grouped(unexpired, lambda copy: os.path.basename(copy.entry.source or ""))
        heads = cache(lambda: Heads(unexpired))
        known = {copy.entry.log for copy in self._copies}
        for source in self.unmatched():
            status = source.status
            found = [by_inode.get(status.st_ino, []), by_time.get(status.st_mtime_ns, [])]
            if unexpired and source.log not in known:
                alike = list(islice(heads().like(source.head()), _CROWD + 1))
                if len(alike) > _CROWD:
                    alike = by_name.get(os.path.basename(source.path), [])
                found.append(alike if len(alike) <= _CROWD else [])
            for copy in dict.fromkeys(chain(*found)):
                if copy.entry.log != source.log:
                    yield source, copy

    def _pair_best(self, candidates: Iterable[tuple[SourceFile, Copy]]) -> None:
        """Pair those that agree, longest overlap first, since a mere header fits many sources."""

        def rank(found: tuple[SourceFile, Copy, Overlap]) -> tuple[int, ...]:
            source, copy, shared = found
            place = self._places[source]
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


def _grouped(copies: Iterable[Copy], key: Callable[[Copy], Hashable]) -> dict[Hashable, list[Copy]]:
    groups: dict[Hashable, list[Copy]] = {}
    for copy in copies:
        groups.setdefault(key(copy), []).append(copy)
    return groups


def _owner(copy: Copy) -> str:
    """The path of its log. A copy that the index does not list is known only by its log's name."""
    return copy.entry.log or copy.log_name


def continuation(source: SourceFile, copy: Copy) -> Overlap | None:
    """The overlap, if a plain source begins with a plain copy. It compares only the two ends."""
    with source.open() as new, copy.open() as old:
        if new.compressed or old.compressed or new.length < old.length:
            return None
        if new.sample(old.length) != old.sample(old.length):
            return None
        return Overlap(old.length, int(new.length > old.length))


def is_same_file(source: SourceFile, copy: Copy) -> bool:
    """Whether it has the inode of the copy's source, and was not given that after a deletion."""
    if source.status.st_ino != copy.entry.inode:
        return False
    return not copy.entry.gone or born_ns(source.path) <= copy.entry.mtime_ns


def _last_place(copy: Copy) -> tuple[Order, int]:
    """A key that sorts copies by age. Their numbers would not: one taken late gets a high one."""
    name = os.path.basename(copy.entry.source or "")
    order = rotation_of(name, [copy.log_name]).order
    return (order if order < UNNUMBERED else (*UNNUMBERED, copy.entry.mtime_ns)), copy.number


def _dates_to_try(source: SourceFile) -> list[Hashable]:
    return [source.order, None] if is_dated(source.order) else ["all"]


def _final_date(copy: Copy) -> Order | None:
    """The date in the name of its source, unless that is open and so may yet get another."""
    order, _ = _last_place(copy)
    return order if is_dated(order) and copy.entry.state != CopyState.OPEN else None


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
    if source.live and copy.entry.state == CopyState.LOST and shared.length < DISTINCTIVE:
        return None
    if copy.entry.gone and (source.live or source.log != copy.entry.log):
        return shared if _has_come_back(source, copy, shared) else None
    return shared


def _has_come_back(source: SourceFile, copy: Copy, shared: Overlap) -> bool:
    """Whether a source is the one that was seen to go, and not a new one that repeats its text."""
    entry = copy.entry
    if source.status.st_mtime_ns == entry.mtime_ns or is_same_file(source, copy):
        return True
    # It may have been copied to another disk, where its writer has gone on.
    same_name = os.path.basename(source.path) == os.path.basename(entry.source or "")
    return same_name and shared.length >= DISTINCTIVE
