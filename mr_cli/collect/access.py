"""Sets a copy's permissions, so that nobody can read it who cannot read its source."""

import os
from contextlib import suppress
from pathlib import PurePath
from stat import S_IRGRP, S_IROTH, S_IXGRP, S_IXOTH


def share_like(source: str, status: os.stat_result, copy: str) -> None:
    """The copy's owner may read and write it. Others may at most read it."""
    with suppress(OSError):  # Only root and the group's members may give a file that group.
        os.chown(copy, -1, status.st_gid)
    group = os.stat(copy).st_gid
    mode = S_IRGRP | S_IROTH
    mode &= _admitted(source, status, group, S_IRGRP, S_IROTH)
    # A log that all may read often lies in a folder that few may enter.
    for folder in map(str, PurePath(source).parents):
        mode &= _admitted(folder, os.stat(folder), group, S_IXGRP, S_IXOTH)
    os.umask(umask := os.umask(0o077))
    with suppress(PermissionError):  # Some file systems have no modes.
        os.chmod(copy, 0o600 | mode & ~umask)


def _admitted(path: str, status: os.stat_result, group: int, members: int, others: int) -> int:
    """The read bits that a copy in `group` may have, going by who has access to `path`.

    `members` and `others` are the mode bits that give access to its group and to all others.
    """
    if _has_acl(path):  # The mode then does not tell who is let in.
        return 0
    if status.st_mode & members and status.st_mode & others:
        return S_IRGRP | S_IROTH
    return S_IRGRP if status.st_mode & members and status.st_gid == group else 0


def _has_acl(path: str) -> bool:
    with suppress(OSError, AttributeError):  # Only Linux has this call.
        return "system.posix_acl_access" in os.listxattr(path)
    return False
