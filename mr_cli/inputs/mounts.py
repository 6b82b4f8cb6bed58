"""The mount points that input folders lie on."""

import os
from collections.abc import Iterable

from mr_cli.base.machine import mounts


class Mounts:
    """The mount points as they are when this is made."""

    def __init__(self) -> None:
        # Only Linux's own table shows a bind mount within one file system.
        self._listed = {mount.point for mount in mounts()}

    def __contains__(self, path: str) -> bool:
        return path in self._listed or os.path.ismount(path)

    def under(self, place: str, crossings: Iterable[str]) -> dict[str, str]:
        """The mount point that each of `Folder.crossings` lies on, and any mounted below it.

        The keys are folder names relative to `place`.
        """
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
