"""A URL that files are published at. Drafts wait in a local folder."""

import os
from collections.abc import Collection, Iterable
from tempfile import gettempdir

from mr_cli.base.disk import Disk
from mr_cli.base.remote import Remote, concurrently
from mr_cli.base.stamps import Stamp
from mr_cli.outputs.destination import Destination


class RemoteDestination(Destination):
    local = False
    _DRAFTS_MODE = 0o700  # The drafts lie in the temporary folder, which all users share.

    def __init__(self, place: str, job: str, disk: Disk) -> None:
        super().__init__(place, job, disk)
        self._remote = Remote(place)
        self._drafts = f"{gettempdir()}/mrun-{os.urandom(8).hex()}"

    def stamps(self, paths: Iterable[str]) -> dict[str, Stamp]:
        listed: dict[str, Stamp] = {}
        for prefix in (self._job, f".{self._job}."):
            listed |= self._remote.stamps(missing_ok=True, prefix=prefix)
        return {path: listed[path] for path in paths if path in listed}

    def read(self, path: str) -> bytes:
        return self._remote.read(path)

    def holds(self, path: str, chunks: Iterable[bytes]) -> bool:
        data = b"".join(chunks)
        return self._remote.read(path, size=len(data)) == data

    def check_way(self, new: Collection[str], taken: Iterable[str], gone: Collection[str]) -> None:
        """An object store has no folders, so no name can block another."""

    def is_folder(self, path: str) -> bool:
        return False

    def lacks(self, folder: str) -> bool:
        return False

    def is_bare(self, folder: str) -> bool:
        return False

    def sync_drafts(self, drafts: Collection[str]) -> None:
        """Drafts need no sync here, since they are uploaded and then deleted."""

    def put(self, drafts: dict[str, str]) -> None:
        concurrently(lambda path: self._remote.upload(path, drafts[path]), list(drafts))

    def remove(self, paths: Collection[str]) -> None:
        self._remote.remove(list(paths))
