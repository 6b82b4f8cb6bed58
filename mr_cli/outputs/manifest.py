"""The manifest: a hidden file that lists which files in a folder mrun wrote.

mrun replaces or removes no other file. It lists a file before it writes it, and takes it off the
list after it has removed it, so that no crash leaves a file of mrun's unlisted.
"""

import os
from collections.abc import Iterable

from mr_cli.outputs.destination import Destination


class Manifest:
    """It has a line for each path.

    A run knows all its files at once, and replaces its manifest whole. `feed` learns of one file
    at a time, so its manifest is a *journal*: lines are appended, and each begins with `+` to list
    a path or `-` to take it off the list.
    """

    def __init__(self, destination: Destination, name: str, journal: bool = False) -> None:
        self._destination, self.name, self._journal = destination, name, journal
        self.lines = 0  # How many the file has, as far as this process knows.

    def read(self) -> list[str]:
        """The listed paths. None is hidden or leaves the folder, whatever the file says."""
        try:
            text = os.fsdecode(self._destination.read(self.name))
        except FileNotFoundError:
            text = ""
        paths = text.split("\n")[:-1]  # A crash may have cut the last line short.
        self.lines = len(paths)
        if self._journal:
            signs = {line[1:]: line[:1] for line in paths}
            paths = [path for path, sign in signs.items() if sign == "+"]
        return [path for path in paths if "/." not in f"/{path}"]

    def draft(self, paths: Iterable[str]) -> str:
        """Write a manifest of just these paths out of sight. `put` makes it count."""
        lines = [f"{'+' * self._journal}{path}\n" for path in sorted(paths)]
        self.lines = len(lines)
        return self._destination.draft([os.fsencode("".join(lines))])

    def put(self, draft: str) -> None:
        self._destination.put({self.name: draft})

    def append(self, path: str, listed: bool) -> None:
        """Add a line to a journal."""
        line = os.fsencode(f"{'+' if listed else '-'}{path}\n")
        self._destination.disk.append(f"{self._destination.place}/{self.name}", line)
        self.lines += 1
