"""Where a store's segments lie: beside its catalog, or in a folder of their own under `--store`.

Projects may share a `--store`, and each removes the segments that it does not know. So the folder
is named after the store's path and its *first host*: the host name under which it was first used.
That is kept in a file, since a container or a laptop may have another name at each start.
"""

import errno
import os
from contextlib import suppress

from xxhash import xxh3_64_hexdigest

from mr_cli.base.disk import Disk
from mr_cli.base.errors import MrunError
from mr_cli.base.layout import StorePaths
from mr_cli.base.text import is_url, os_error_text
from mr_cli.store import trust
from mr_cli.store.segments import Segments


def make_folder(paths: StorePaths, disk: Disk) -> None:
    """Make sure that the store's own folder exists, and is this user's."""
    if trust.exists(paths.folder):
        trust.check_owner(paths.folder)
    try:
        disk.make_lasting_folder(paths.folder, 0o700)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS):
            raise
        raise MrunError(f"{os_error_text(error)}. Name a writable folder with --state.") from None


def segments_at(paths: StorePaths, elsewhere: str | None, disk: Disk) -> Segments:
    if elsewhere is None:
        return Segments(paths.segments, disk)
    host = _first_host(paths) or os.uname().nodename
    owner = xxh3_64_hexdigest(os.fsencode(f"{host}:{paths.folder}"))
    return _segments(f"{elsewhere.rstrip('/')}/{paths.job}-{owner}", disk)


def record_first_host(paths: StorePaths, disk: Disk) -> None:
    """Call this before the first segment goes under `--store`."""
    if not _first_host(paths):
        with suppress(FileNotFoundError):  # A crash may have left it empty.
            disk.remove(paths.first_host)
        disk.write(paths.first_host, [os.fsencode(os.uname().nodename)], 0o600)
        disk.sync([paths.first_host, paths.folder])


def _first_host(paths: StorePaths) -> str | None:
    try:
        with open(paths.first_host, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:  # If the store is closed to this user, opening it will say so.
        return None


def _segments(place: str, disk: Disk) -> Segments:
    if not is_url(place):
        return Segments(place, disk)
    from mr_cli.store.remote_segments import RemoteSegments

    return RemoteSegments(place, disk)
