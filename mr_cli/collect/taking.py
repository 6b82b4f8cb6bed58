"""Bringing one copy up to date with its source."""

import os
from collections.abc import Iterator
from contextlib import suppress

from mr_cli.base.errors import ChangedError
from mr_cli.collect.access import share_like
from mr_cli.collect.copies import Copies, Copy
from mr_cli.collect.index import CopyState
from mr_cli.collect.listing import Listing
from mr_cli.collect.log_files import LogFile, Overlap
from mr_cli.collect.matching import continuation
from mr_cli.collect.sources import SourceFile
from mr_cli.formats.text import count_lines


def take(listing: Listing, source: SourceFile, copies: Copies, copy: Copy, shared: Overlap) -> int:
    """Add the source's new lines to the copy, and return their number."""
    with source.open() as content:
        # While a log has no live file, its last rotation seems unfinished. Do not reopen its copy.
        was = bool(copy.entry.size) and copy.entry.state == CopyState.FINISHED and not source.live
        finished = source.finished or content.compressed or (was and shared.surplus <= 0)
        new = _NewLines(content, shared, finished or source.deserted)

        def check(draft: str) -> None:
            """Raise if a rotation or truncation may have mixed two files' lines in the draft."""
            listing.confirm(source.log)
            if not new.intact() or (new.unterminated and not source.unchanged()):
                raise ChangedError(source.path)
            share_like(source.path, source.status, draft)
            _date_like(source.status, draft)

        plain_copy = bool(copy.entry.size) and not copy.compressed()
        if new.any and plain_copy and not content.compressed and not continuation(source, copy):
            raise ChangedError(source.path)
        if new.any or (finished and plain_copy):
            # Sync the source first. If a power cut took these lines from it but not from the copy,
            # the two would no longer match.
            content.flush()
            copies.extend(copy, new.chunks(), finished, check)
        elif finished and copy.entry.size and copy.entry.mtime_ns != source.status.st_mtime_ns:
            _date_like(source.status, copy.path)
    record(copy, source, finished)
    return new.count + new.unterminated


def record(copy: Copy, source: SourceFile, finished: bool) -> None:
    entry, status = copy.entry, source.status
    entry.state = CopyState.FINISHED if finished else CopyState.OPEN
    entry.log, entry.source, entry.inode = source.log, source.path, status.st_ino
    entry.mtime_ns, entry.gone = status.st_mtime_ns, False
    entry.source_size = None if source.recent else status.st_size


def compress(listing: Listing, copies: Copies, copy: Copy) -> None:
    """Compress a copy that has no source."""

    def check(draft: str) -> None:
        if copy.entry.log in listing.logs:
            listing.confirm(copy.entry.log)
        status = os.stat(copy.path)
        with suppress(OSError):
            os.chown(draft, -1, status.st_gid)
            os.chmod(draft, status.st_mode & 0o777)
        _date_like(status, draft)

    if not copy.compressed():
        copies.extend(copy, (), True, check)


def _date_like(status: os.stat_result, path: str) -> None:
    """Give a copy its source's mtime, which tells identical copies apart if the index is lost."""
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


class _NewLines:
    """What a source has beyond its copy. A last line without its end waits until it is finished."""

    def __init__(self, content: LogFile, shared: Overlap, finished: bool) -> None:
        self._content, self._start, self._finished = content, shared.length, finished
        self._end = None
        if content.compressed:
            self.any = shared.surplus > 0
        else:
            self._end = content.length if finished else content.lines_end(self._start)
            self.any = self._end > self._start
        self._before = self._samples()
        self.count, self.unterminated = 0, False

    def chunks(self) -> Iterator[bytes]:
        last = b""
        for chunk in self._content.chunks(self._start, self._end) if self.any else ():
            text = last + chunk.replace(b"\0", b"")  # In UTF-16, a NUL parts the CR from the LF.
            self.count += count_lines(text) - count_lines(last)
            last = text[-1:]
            self.unterminated = self._finished and last not in b"\r\n"
            yield chunk

    def intact(self) -> bool:
        """Whether the source has not been truncated and written anew since this was made."""
        return self._samples() == self._before

    def _samples(self) -> list[bytes]:
        if not self.any or self._end is None:
            return []
        return [self._content.sample(self._start), self._content.sample(self._end)]
