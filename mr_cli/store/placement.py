"""Where a store's segments lie: beside its catalog, or in a folder of their own under `--store`.

Projects may share a `--store`, and each removes the segments that it does not know. So the folder
is named after the store's path and its *birthplace*: the host name under which it was first used.
That is kept in a file, since a container or a laptop may have another name at each start.
"""

import errno
import os
import re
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
    host = _birthplace(paths) or os.uname().nodename
    owner = xxh3_64_hexdigest(os.fsencode(f"{host}:{paths.folder}"))
    return _segments(f"{elsewhere.rstrip('/')}/{paths.job}-{owner}", disk)


def settle(paths: StorePaths, disk: Disk) -> None:
    """Record the birthplace, before the first segment goes under `--store`."""
    if not _birthplace(paths):
        with suppress(FileNotFoundError):  # A crash may have left it empty.
            disk.remove(paths.birthplace)
        disk.write(paths.birthplace, [os.fsencode(os.uname().nodename)], 0o600)
        disk.sync([paths.birthplace, paths.folder])


def remove_strays(paths: StorePaths, elsewhere: str, disk: Disk) -> None:
    """Before a catalog of format 1 is discarded, remove its segments.

    It has no birthplace, so they may lie under any host's name. Their own names are random, so
    those that it mentions are its own.
    """
    if _birthplace(paths) or not (names := _mentioned_segments(paths.catalog)):
        return
    for folder in _folders(elsewhere, f"{paths.job}-"):
        segments = _segments(f"{elsewhere.rstrip('/')}/{folder}", disk)
        with suppress(PermissionError):  # Another user's.
            if own := names & segments.sizes().keys():
                segments.remove(own)
                if segments.place != segments_at(paths, elsewhere, disk).place:
                    with suppress(OSError):
                        disk.remove_folder(segments.place)


def _birthplace(paths: StorePaths) -> str | None:
    try:
        with open(paths.birthplace, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:  # If the store is closed to this user, opening it will say so.
        return None


def _segments(place: str, disk: Disk) -> Segments:
    if not is_url(place):
        return Segments(place, disk)
    from mr_cli.store.remote_segments import RemoteSegments

    return RemoteSegments(place, disk)


def _mentioned_segments(catalog: str) -> set[str]:
    """The records are searched as bytes, since another format's cannot be unpickled."""
    import sqlite3
    from contextlib import closing

    if os.path.exists(catalog):
        with suppress(sqlite3.Error), closing(sqlite3.connect(catalog)) as connection:
            rows = connection.execute("SELECT record FROM records WHERE typeof(record) = 'blob'")
            name = re.compile(rb"[0-9a-f]{20}\.seg")
            return {found.decode() for (record,) in rows for found in name.findall(record)}
    return set()


def _folders(place: str, prefix: str) -> set[str]:
    if not is_url(place):
        return {
            entry.name
            for entry in os.scandir(place)
            if entry.name.startswith(prefix) and entry.is_dir()
        }
    from mr_cli.base.remote import Remote

    names = Remote(place).stamps(missing_ok=True, prefix=prefix)
    return {name.partition("/")[0] for name in names if "/" in name}
