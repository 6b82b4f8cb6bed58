"""A local folder that files are published in."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from stat import S_ISDIR, S_ISREG

from mr_cli.base.disk import Disk
from mr_cli.base.errors import MrunError
from mr_cli.base.layout import drafts_name
from mr_cli.base.stamps import Stamp, stamp_of
from mr_cli.base.text import shown
from mr_cli.outputs.names import caseless, parents


class Destination:
    """Files are written as drafts, which nobody sees, and then put in place one by one."""

    local = True
    _DRAFTS_MODE = 0o777

    def __init__(self, place: str, job: str, disk: Disk) -> None:
        self.place = place
        self._job = job
        self.disk = disk
        self._drafts = f"{place}/{drafts_name(job)}"
        self._drafted = 0
        self._unsynced: set[str] = set()  # The folders in which a file has come or gone.

    def stamps(self, paths: Iterable[str]) -> dict[str, Stamp]:
        """The stamp of each of these paths that exists."""
        found = {}
        for path in paths:
            try:
                found[path] = stamp_of(os.lstat(f"{self.place}/{path}"))
            except (FileNotFoundError, NotADirectoryError):
                continue
        return found

    def read(self, path: str) -> bytes:
        with open(f"{self.place}/{path}", "rb") as file:
            return file.read()

    def holds(self, path: str, chunks: Iterable[bytes]) -> bool:
        # mrun never owns a link, whose stamp would miss an edit.
        if not S_ISREG(os.lstat(f"{self.place}/{path}").st_mode):
            return False
        with open(f"{self.place}/{path}", "rb") as file:
            return all(file.read(len(chunk)) == chunk for chunk in chunks) and not file.read(1)

    def check_way(self, new: Collection[str], taken: Iterable[str], gone: Collection[str]) -> None:
        """Raise now whatever would stop `put` or `remove` halfway.

        `new` are the paths to write, `taken` those of them that exist, and `gone` those to remove.
        """
        leaving = set(map(caseless, gone))
        for folder in {"", *parents([*new, *gone])}:
            full = f"{self.place}/{folder}"
            if os.path.isdir(full):
                if not os.access(full, os.W_OK | os.X_OK):
                    raise MrunError(f"cannot write to {shown(full)}: Permission denied")
                if os.stat(full).st_dev != os.stat(self.place).st_dev:
                    raise MrunError(
                        f"{shown(full)} is on another file system than {shown(self.place)}, so no"
                        " result can be moved there whole. Name a folder there with --output."
                    )
            elif os.path.lexists(full) and caseless(folder) not in leaving:
                raise MrunError(f"{shown(full)} is in the way of a folder of results. Move it.")
        for path in taken:
            full = f"{self.place}/{path}"
            if S_ISDIR(os.lstat(full).st_mode):
                inside = [f"{top}/{name}" for top, _, names in os.walk(full) for name in names]
                if not inside or any(
                    caseless(n[len(self.place) + 1 :]) not in leaving for n in inside
                ):
                    raise MrunError(f"the folder {shown(full)} is in the way of a result. Move it.")

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(f"{self.place}/{path}")

    def lacks(self, folder: str) -> bool:
        """Whether nothing has this name, so that a whole folder can be renamed to it."""
        return not os.path.lexists(f"{self.place}/{folder}")

    def is_bare(self, folder: str) -> bool:
        """Whether a folder is known to hold nothing but hidden files."""
        with suppress(OSError), os.scandir(f"{self.place}/{folder}") as entries:
            return all(entry.name.startswith(".") for entry in entries)
        return self.lacks(folder)

    def draft(self, chunks: Iterable[bytes]) -> str:
        (path,) = self.reserve(1)
        self.disk.write(path, chunks)
        return path

    def reserve(self, count: int) -> list[str]:
        """The paths for some drafts, which the caller writes."""
        if count and not self._drafted:
            self.drop_drafts()
            self.disk.make_lasting_folder(os.path.dirname(self._drafts))
            self.disk.make_folder(self._drafts, self._DRAFTS_MODE)
        start, self._drafted = self._drafted, self._drafted + count
        return [f"{self._drafts}/{number}" for number in range(start, self._drafted)]

    def sync_drafts(self, drafts: Collection[str]) -> None:
        self.disk.sync(drafts)

    def put(self, drafts: dict[str, str]) -> None:
        folders = [f"{self.place}/{folder}" for folder in sorted(parents(drafts))]
        for folder in folders:
            self.disk.make_folder(folder)
        for path, draft in drafts.items():
            self.disk.rename(draft, f"{self.place}/{path}")
        self._unsynced.update([self.place, *folders])

    def remove(self, paths: Collection[str]) -> None:
        """Remove the files, and any folder that this leaves empty."""
        for path in paths:
            if not self.is_folder(path):
                with suppress(FileNotFoundError, NotADirectoryError):
                    self.disk.remove(f"{self.place}/{path}")
        left = [self.place]
        for folder in sorted(parents(paths), reverse=True):
            full = f"{self.place}/{folder}"
            if os.path.isdir(full):
                if os.path.islink(full) or os.listdir(full):
                    left.append(full)
                else:
                    self.disk.remove_folder(full)
        self._unsynced.update(left)

    def sync(self, paths: Iterable[str] = ()) -> None:
        """Make all that `put` and `remove` have done durable, and the content of these files."""
        every = [*(f"{self.place}/{path}" for path in paths), *sorted(self._unsynced)]
        self.disk.sync(list(filter(os.path.exists, every)))
        self._unsynced.clear()

    def drop_drafts(self) -> None:
        self._drafted = 0
        with suppress(FileNotFoundError, NotADirectoryError):
            for folder, _, names in os.walk(self._drafts, topdown=False):
                for name in names:
                    self.disk.remove(f"{folder}/{name}")
                self.disk.remove_folder(folder)
