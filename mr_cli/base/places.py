"""Comparing folders and URLs, however each is spelt."""

import os
from contextlib import suppress

from mr_cli.base.text import is_url, redacted


def path_within(inner: str, outer: str) -> str | None:
    """The path from `outer` down to `inner`: empty if they are one place, None if there is none."""
    inner, outer = _real(inner), _real(outer)
    if f"{inner}/".startswith(f"{outer}/"):
        return inner[len(outer) + 1 :]
    # A bind mount, or a file system that ignores case, gives one folder two real paths.
    with suppress(OSError):
        if os.path.samefile(inner, outer):
            return ""
    return None


def lies_in(inner: str, outer: str) -> bool:
    return path_within(inner, outer) is not None


def _real(place: str) -> str:
    place = place.removeprefix("local://")
    real = redacted(place).replace("s3a://", "s3://") if is_url(place) else os.path.realpath(place)
    return real.rstrip("/")
