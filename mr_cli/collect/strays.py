"""Finds a rotation by its inode or its text, when its name does not show that it is one."""

import os
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress

from mr_cli.base.errors import ChangedError
from mr_cli.collect.copies import Copy
from mr_cli.collect.duplicates import begins_with
from mr_cli.collect.heads import Heads
from mr_cli.collect.log_files import DISTINCTIVE, DamagedFileError, overlap
from mr_cli.collect.matching import is_same_file
from mr_cli.collect.names import UNNUMBERED, parse_copy_name, unpacked_name
from mr_cli.collect.sources import SourceFile


def find_strays(
    sought: Mapping[Copy, str], rivals: Mapping[Copy, SourceFile], listed: Container[str]
) -> Iterator[tuple[str, str]]:
    """A log and the path of a rotation of it, for each copy whose source has turned up.

    `sought` gives each copy's log. The search covers the log's folder and those directly in it,
    except for the files that are `listed`. A *rival* is a new live file that begins with all of
    a copy. If it begins with all of the file that is found, too, that file is only a backup.
    """
    by_folder: dict[str, list[Copy]] = {}
    for copy, log in sought.items():
        by_folder.setdefault(os.path.dirname(log), []).append(copy)
    for folder, copies in by_folder.items():
        heads, found = Heads(copies), dict[Copy, list[SourceFile]]()
        since = min(copy.entry.mtime_ns for copy in copies)
        for file in _files(folder, deeper=True):
            # Renaming a file sets its ctime, as making one does.
            if file.path not in listed and file.status.st_ctime_ns >= since:
                with suppress(OSError, DamagedFileError, ChangedError):  # It may be anybody's.
                    for copy in heads.like(head) if (head := file.head()) else ():
                        is_backup = copy in rivals and begins_with(rivals[copy], file)
                        if not is_backup and _continues(file, copy):
                            found.setdefault(copy, []).append(file)
        for copy, files in found.items():
            files = [file for file in files if file.status.st_ino == copy.entry.inode] or files
            # If several files fit, the text is only a header that they share.
            if len({unpacked_name(file.path) for file in files}) == 1:
                yield sought[copy], files[0].path


def _files(folder: str, deeper: bool) -> Iterator[SourceFile]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.is_file(follow_symlinks=False) and not parse_copy_name(entry.name):
                    yield SourceFile(entry.path, "", UNNUMBERED, entry.stat(), recent=True)
                elif deeper and entry.is_dir(follow_symlinks=False):
                    yield from _files(entry.path, deeper=False)


def _continues(file: SourceFile, copy: Copy) -> bool:
    """Whether the file begins with all of the copy, and that cannot be put down to chance."""
    with file.open() as new, copy.open() as old:
        shared = overlap(new.chunks(), old.chunks())
    if not shared or shared.surplus < 0:
        return False
    if is_same_file(file, copy) or shared.length >= DISTINCTIVE:
        return True
    # A plain `app-2.log` may be another live log with the same header. A compressed one is not.
    start = os.path.splitext(copy.log_name)[0] if new.compressed else copy.log_name
    return os.path.basename(file.path).startswith(start)
