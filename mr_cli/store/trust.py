"""Checking that a store is this user's alone. Loading its pickles runs their author's code."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from mr_cli.base.errors import DamagedError, MrunError
from mr_cli.base.text import shown


def exists(path: str) -> bool:
    """Unlike `os.path.exists`, this does not take a file in a closed folder for a missing one."""
    try:
        os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except PermissionError:
        while not os.path.exists(path):
            path = os.path.dirname(path)
        check_owner(path)
        raise
    return True


def check_private(paths: Iterable[str]) -> None:
    """Raise unless each of these that exists is this user's, and nobody else can write it."""
    for path in paths:
        with suppress(FileNotFoundError):
            mode = check_owner(path).st_mode
            if mode & 0o022:
                # Kubernetes leaves just these bits on the folders of a volume.
                by_fs_group = stat.S_IMODE(mode) == 0o2770
                hint = " (under fsGroup, set fsGroupChangePolicy: OnRootMismatch)" * by_fs_group
                raise DamagedError(
                    f"other users can write {shown(path)}, so it is not trusted{hint}"
                )


def make_private(folders: Iterable[str]) -> None:
    for folder in folders:
        check_owner(folder)
        os.chmod(folder, 0o700)


def check_owner(path: str) -> os.stat_result:
    status = os.stat(path)
    if status.st_uid != os.geteuid():
        why = "it is not trusted" if os.access(path, os.R_OK) else "you may not read it"
        raise MrunError(
            f"{shown(path)} belongs to another user, so {why}."
            f" Run mrun as its owner, {_user_name(status.st_uid)}."
        )
    return status


def _user_name(number: int) -> str:
    import pwd

    try:
        return pwd.getpwuid(number).pw_name
    except KeyError:
        return f"user {number}"
