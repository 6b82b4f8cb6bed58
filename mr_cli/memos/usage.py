"""What the coordinator tells of memos, without opening any."""

import os
from contextlib import suppress

from mr_cli.layout import MemoPaths


def size(paths: MemoPaths, name: str) -> int:
    """The bytes that a function's answers take on disk."""
    with suppress(OSError), os.scandir(paths.function(name)) as entries:
        return sum(entry.stat().st_size for entry in entries)
    return 0
