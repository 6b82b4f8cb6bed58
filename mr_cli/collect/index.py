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
    gone: bool = False  # A run has seen that the source was no longer there.


class Index(msgspec.Struct):
    copies: dict[str, IndexEntry]
    # For each log that is followed, the argument that last led to it: a path, a link or a glob.
    arguments: dict[str, str] = {}


def encode(index: Index) -> bytes:
    # Unlike msgspec, `json` can write a file name that is not UTF-8.
    fields = {"version": VERSION, **msgspec.to_builtins(index)}
    body = json.dumps(fields, sort_keys=True).encode() + b"\n"
    return xxh3_64_hexdigest(body).encode() + b"\n" + body


def decode(path: str, data: bytes) -> Index | None:
    """None if the index is damaged."""
    checksum, _, body = data.partition(b"\n")
    if checksum != xxh3_64_hexdigest(body).encode():
        return None
    index = json.loads(body)
    if index["version"] != VERSION:
        raise MrunError(f"{shown(path)} was written by a later mrun. Upgrade this one.")
    return msgspec.convert(index, Index)
