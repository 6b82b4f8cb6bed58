"""The file name of a key, and what file systems make of names."""

import os
import re
from collections.abc import Iterable
from datetime import date

from xxhash import xxh3_64_hexdigest

from mr_cli.store.keys import Key

_UNSAFE = re.compile(r'[%/\\<>:"|?*]|\A[. ]|[. ]\Z')
_SIMPLE = re.compile(r"[\w-]{1,200}", re.ASCII).fullmatch  # Such a key is its own name.
_LONGEST_PART = 200  # In bytes. File systems take 255, and the extension must fit too.
_LONGEST_PATH = 700  # In bytes. macOS takes 1,024, and the project's own path must fit too.
_HASH_LENGTH = 17  # Of `~` and the 16 digits that end a name which was cut.


def file_name(key: Key) -> str:
    """A relative path without an extension. No part of it is empty, hidden or `..`."""
    if type(key) is str and _SIMPLE(key):
        return key
    if not isinstance(key, tuple):
        return _cut(_part(key), _LONGEST_PART)
    path = "/".join(map(file_name, key)) or "%()"
    return path if len(path.encode()) <= _LONGEST_PATH else _cut(path, _LONGEST_PART)


def _part(key: Key) -> str:
    if isinstance(key, bytes):
        text = key.decode(errors="surrogateescape")
    elif isinstance(key, str):
        text = str.__str__(key)
    elif isinstance(key, date):
        text = key.isoformat()
    else:
        from mr_cli.outputs.json_text import dumps

        text = dumps(key, True).decode().strip('"')
    text = _UNSAFE.sub(lambda match: _escaped(match[0]), text)
    if not text.isprintable():
        text = "".join(letter if letter.isprintable() else _escaped(letter) for letter in text)
    return text or "%"


def _escaped(letter: str) -> str:
    data = (
        os.fsencode(letter)
        if "\udc80" <= letter <= "\udcff"
        else letter.encode(errors="surrogatepass")
    )
    return "".join(f"%{byte:02X}" for byte in data)


def _cut(name: str, most: int) -> str:
    data = name.encode()
    if len(data) <= most:
        return name
    return f"{data[: most - _HASH_LENGTH].decode(errors='ignore')}~{xxh3_64_hexdigest(data)}"


def caseless(name: str) -> str:
    """The name as macOS compares it, which is without regard to case or Unicode form."""
    if name.isascii():
        return name.lower()
    from unicodedata import normalize

    return normalize("NFC", normalize("NFD", name).casefold())


def parents(paths: Iterable[str]) -> set[str]:
    """Every folder above the relative paths."""
    found: set[str] = set()
    while paths := {path.rpartition("/")[0] for path in paths} - {""}:
        found |= paths
    return found
