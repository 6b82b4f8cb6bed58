"""What an input's name decides about its records."""

import codecs
from typing import Any

from mr_cli.formats.compressed import extension_of
from mr_cli.formats.model import MANY_RECORDS, Reading
from mr_cli.inputs.patterns import covering

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def name_context(name: str, reading: Reading) -> tuple[Any, ...]:
    """The `Split.context` of a file that is not cut: what its name changes in how it is read."""
    if reading.format == "path":
        return ()
    context = unpacked_context(name, reading)
    if reading.format not in MANY_RECORDS and (extension := extension_of(name)):
        return (*context, ("extension", extension))
    return context


def unpacked_context(name: str, reading: Reading) -> tuple[Any, ...]:
    """Like `name_context` for bytes that are unpacked already, so the extension has no effect."""
    if reading.format == "parquet":
        found = hive_folders(name)
        return (("partitions", found),) if found else ()
    if isinstance(reading.encoding, str) or reading.format == "bytes":
        return ()
    encoding = codecs.lookup(encoding_of(name, reading)).name
    return () if encoding == "utf-8" else (("encoding", encoding),)


def encoding_of(name: str, reading: Reading) -> str:
    if isinstance(reading.encoding, str):
        return reading.encoding
    return next((code for glob, code in reading.encoding.items() if covering(glob)(name)), "utf-8")


def hive_folders(name: str) -> tuple[tuple[str, str | None], ...]:
    """The keys and values of the `key=value` folders that a file lies in, as Hive writes them."""
    if "=" not in name:
        return ()
    from urllib.parse import unquote

    parted = (folder.partition("=") for folder in name.split("/")[:-1])
    return tuple(
        (unquote(key), None if value == _HIVE_NULL else unquote(value))
        for key, equals, value in parted
        if key and equals
    )
