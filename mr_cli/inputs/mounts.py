"""The mount points that input folders lie on."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress


class Mounts:
    """Those of this moment."""

    def __init__(self) -> None:
        # Only Linux's own table shows a bind mount within one file system.
        self._listed: set[str] = set()
        with suppress(OSError), open("/proc/self/mountinfo", "rb") as table:
            self._listed = {_unescaped(line.split(b" ")[4]) for line in table}

    def __contains__(self, path: str) -> bool:
        return path in self._listed or os.path.ismount(path)

    def under(self, place: str, crossings: Iterable[str]) -> dict[str, str]:
        """The mount point of each crossing, and those below it, by folder name within `place`."""
        found = {}
        for name in crossings:
            point = real = os.path.realpath(f"{place}/{name}")
            while point not in self:
                point = os.path.dirname(point)
            found[name] = point
            for point in self._listed:
                if point.startswith(f"{real}/"):
                    found[os.path.join(name, point[len(real) + 1 :])] = point
        return found


def _unescaped(field: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), field))
