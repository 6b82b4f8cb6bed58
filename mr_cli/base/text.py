"""Wording that messages share, and making users' text harmless in a terminal."""

import os
import re
from collections.abc import Sequence

from mr_cli.base.masking import masked as masked

# Before the @ of these URLs stands a container or a bucket, not a user.
_CONTAINER_FIRST = ("abfs", "abfss", "az", "wasb", "wasbs", "oci", "ocilake")


def printable(text: str) -> str:
    """The text with everything that a terminal would act on spelt out. Line feeds stay."""
    if text.isprintable():
        return text
    acting = "[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(acting, lambda match: ascii(match[0])[1:-1], text)


def escaped(text: str) -> str:
    """The text on one line, with all that cannot be seen spelt as in a Python string."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[str], most: int = 3) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000 or unit == "GB":
            break
        size /= 1000
    return f"{size:.0f} {unit}" if unit == "B" or size >= 10 else f"{size:.1f} {unit}"


def is_url(place: str) -> bool:
    return "://" in place


def redacted(text: str) -> str:
    """The text without the credentials and queries of any URL in it."""
    text = re.sub(r"\b(\w*)://([^\s/]*)@", _without_user, text)
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]+", r"\1", text)


def _without_user(match: re.Match[str]) -> str:
    scheme, user = match.groups()
    container = f"{user.partition(':')[0]}@" if scheme.lower() in _CONTAINER_FIRST else ""
    return f"{scheme}://{container}"


def shown(place: str) -> str:
    """A path or URL as messages give it: relative, if it lies in the current folder."""
    if is_url(place):
        return redacted(place)
    try:
        return place.removeprefix(os.getcwd().rstrip("/") + "/")
    except FileNotFoundError:
        return place


def os_error_text(error: OSError) -> str:
    where = error.filename2 or error.filename
    return f"{shown(os.fsdecode(where))}: {error.strerror}" if where else str(error)


def brief(value: object, longest: int = 1000) -> str:
    shown = repr(value[: 4 * longest] if isinstance(value, str | bytes) else value)
    text = masked(shown).replace("\n", " ")
    return text if len(text) <= longest else text[: longest - 3] + "..."
