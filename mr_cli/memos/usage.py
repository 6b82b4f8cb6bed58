"""What the coordinator tells of memos, without opening any."""

import os
from contextlib import suppress

from mr_cli.base.layout import MemoPaths


def size(paths: MemoPaths, name: str) -> int:
    """The bytes that a memo's answers take on disk, even if they have yet to be migrated."""
    total = 0
    for folder in (paths.function(name), f"{paths.version1}/{name}"):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):  # SQLite's own files come and go.
                    total += 0 if entry.name.endswith("-shm") else entry.stat().st_size
    return total
