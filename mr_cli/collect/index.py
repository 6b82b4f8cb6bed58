"""The index records each copy's source. It can be rebuilt, since the copies hold the lines."""

import json
from enum import StrEnum

import msgspec
from xxhash import xxh3_64_hexdigest

from mr_cli.base.errors import MrunError
from mr_cli.base.text import shown

VERSION = 1


class CopyState(StrEnum):
    OPEN = "open"  # Its source may still be written to.
    FINISHED = "finished"  # Its source has been rotated, and was there at the last run.
    EXPIRED = "expired"  # Its source was finished, and has gone.
    LOST = "lost"  # Its source was replaced while it was open, so its end may not have been seen.


class IndexEntry(msgspec.Struct, omit_defaults=True):
    size: int  # Of the copy's file. An entry that has another size is out of date.
    state: CopyState
    mtime_ns: int  # Of the source.
    log: str | None = None
    source: str | None = None
    inode: int | None = None
    source_size: int | None = None  # None if the source's mtime was too recent to trust.
    spare: tuple[int, int] | None = None  # The size and mtime of the copy's spare: see `copies`.


def encode(entries: dict[str, IndexEntry]) -> bytes:
    # Unlike msgspec, `json` can write a file name that is not UTF-8.
    index = {"version": VERSION, "copies": msgspec.to_builtins(entries)}
    body = json.dumps(index, sort_keys=True).encode() + b"\n"
    return xxh3_64_hexdigest(body).encode() + b"\n" + body


def decode(path: str, data: bytes) -> dict[str, IndexEntry] | None:
    """None if the index is damaged."""
    checksum, _, body = data.partition(b"\n")
    if checksum != xxh3_64_hexdigest(body).encode():
        return None
    index = json.loads(body)
    if index["version"] != VERSION:
        raise MrunError(f"{shown(path)} was written by a later mrun. Upgrade this one.")
    return msgspec.convert(index["copies"], dict[str, IndexEntry])
