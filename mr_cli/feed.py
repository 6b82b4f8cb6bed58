"""Applying a change stream to a folder of inputs.

The folder's manifest lists the files that a feed wrote. Only those may be replaced or removed.
"""

import json
import os
from contextlib import suppress
from typing import Any, BinaryIO

from xxhash import xxh3_64_hexdigest

from mr_cli.base.config import Options, input_subfolder
from mr_cli.base.disk import Disk
from mr_cli.base.errors import MrunError
from mr_cli.base.text import os_error_text, shown
from mr_cli.inputs.patterns import Matcher
from mr_cli.outputs.destination import Destination
from mr_cli.outputs.lines import loads
from mr_cli.outputs.manifest import Manifest
from mr_cli.outputs.names import caseless, file_name
from mr_cli.store.keys import Key, token

_LONGEST_LINE = 256 << 20  # So that a stream without line feeds cannot fill the memory.
_MANIFEST = ".feed"
_SPARE_LINES = 1000  # A manifest with fewer outdated lines than this is not worth rewriting.
_ANY_INPUT = Matcher.of(["*/*"])
_FORMS = '{"key":…,"value":…}, {"key":…,"deleted":true}, {"reset":true} or {"done":true}'


def feed(options: Options, folder: str, stream: BinaryIO) -> None:
    target = _Target(input_subfolder(options, folder, "feed"), Disk())
    try:
        for number, line in enumerate(iter(lambda: stream.readline(_LONGEST_LINE + 1), b""), 1):
            try:
                if len(line) > _LONGEST_LINE:
                    raise ValueError("it is longer than 256 MiB")
                if text := line.decode("utf-8-sig").strip():
                    target.apply(text)
            except (ValueError, ArithmeticError, RecursionError) as error:
                raise MrunError(f"line {number} of the stream: {error}") from None
            except OSError as error:
                raise MrunError(f"line {number} of the stream: {os_error_text(error)}") from None
    finally:
        target.flush()


class _Target:
    def __init__(self, folder: str, disk: Disk) -> None:
        self._folder = folder
        # Several feeds may share a folder, so each has drafts of its own.
        self._destination = Destination(folder, f"feed-{os.urandom(8).hex()}", disk)
        self._manifest = Manifest(self._destination, _MANIFEST, journal=True)
        self._unsynced: set[str] = set()
        # The files that the stream has sent since a reset, until its `done`.
        self._kept: set[str] | None = None
        self._ours: dict[str, str] = {}  # The listed files, by their `caseless` names.
        disk.make_folder(folder)
        self._read_manifest()

    def apply(self, text: str) -> None:
        change = _parse(text)
        if change.keys() == {"key", "value"}:
            self._put(_key(change["key"]), f"{text}\n".encode())
        elif change.keys() == {"key", "deleted"} and change["deleted"] is True:
            key = _key(change["key"])
            name = self._name(key)
            if self._holder(name) in (token(key), None):
                self._remove(name)
        elif change == {"reset": True}:
            self._kept = set()
        elif change.get("done") is True and change.keys() <= {"done", "digest"}:
            if self._kept is not None:
                self._read_manifest()
                for name in {*self._ours.values()} - self._kept:
                    self._remove(name)
                self._kept = None
            self.flush()
        else:
            raise ValueError(f"it is not a change. A change is {_FORMS}.")

    def flush(self) -> None:
        """Make what has been applied durable, and keep the manifest short."""
        if self._manifest.lines > 2 * len(self._ours) + _SPARE_LINES:
            self._read_manifest()
            self._manifest.put(self._manifest.draft(self._ours.values()))
            self._unsynced.add(_MANIFEST)
        self._destination.drop_drafts()
        self._destination.sync({*self._unsynced, _MANIFEST} if self._unsynced else ())
        self._unsynced.clear()

    def _name(self, key: Key) -> str:
        """If another file's name differs only in case, this one gets a hash, and then keeps it."""
        *folders, last = file_name(key).split("/")
        stem = "/".join([*map(_scanned, folders), last])
        plain = f"{stem}.json"
        marked = f"{stem}~{xxh3_64_hexdigest(plain.encode())[:8]}.json"
        taken = self._ours.get(caseless(plain), plain) != plain
        return marked if taken or self._wrote(marked) else plain

    def _put(self, key: Key, content: bytes) -> None:
        name = self._name(key)
        old = self._content(name)
        if old != content and os.path.lexists(f"{self._folder}/{name}"):
            place = shown(f"{self._folder}/{name}")
            if not self._owns(name):
                raise ValueError(f"{place} is in the way, and feed did not write it. Move it.")
            # After a reset, a file that the stream has not sent again may go to another key.
            if self._holder(name) not in (token(key), None) and not self._unseen(name):
                raise ValueError(f"{place} holds something other than this key. Move it.")
        if self._kept is not None:
            self._kept.add(name)
        if old != content:
            if not self._wrote(name) or old is None:
                self._list(name, listed=True)
            self._write(name, content)

    def _wrote(self, name: str) -> bool:
        return self._ours.get(caseless(name)) == name

    def _owns(self, name: str) -> bool:
        """Whether the file that is there is a feed's, and not one that has taken its place."""
        if not self._wrote(name):
            self._read_manifest()  # Another feed may have written it.
        content = self._content(name)
        linked = os.path.islink(f"{self._folder}/{name}")
        return self._wrote(name) and not linked and content is not None and _looks_fed(content)

    def _unseen(self, name: str) -> bool:
        return self._kept is not None and name not in self._kept

    def _remove(self, name: str) -> None:
        there = os.path.lexists(f"{self._folder}/{name}")
        if self._owns(name) if there else self._wrote(name):
            self._destination.remove([name])
        if self._wrote(name):
            self._list(name, listed=False)

    def _content(self, name: str) -> bytes | None:
        if os.path.isfile(path := f"{self._folder}/{name}"):
            with suppress(FileNotFoundError), open(path, "rb") as file:
                return file.read()
        return None

    def _holder(self, name: str) -> str | None:
        """The token of the key whose line a file holds."""
        try:
            return token(_key(_parse((self._content(name) or b"").decode())["key"]))
        except (ValueError, KeyError):
            return None

    def _write(self, name: str, content: bytes) -> None:
        self._destination.put({name: self._destination.draft([content])})
        self._unsynced.add(name)

    def _list(self, name: str, listed: bool) -> None:
        self._manifest.append(name, listed)
        if listed:
            self._ours[caseless(name)] = name
        else:
            self._ours.pop(caseless(name), None)
        self._unsynced.add(name)

    def _read_manifest(self) -> None:
        self._ours = {caseless(name): name for name in self._manifest.read()}


def _looks_fed(content: bytes) -> bool:
    """Whether this is one line that sets a key, or what a power loss leaves of one."""
    line, end, rest = content.strip(b"\0").partition(b"\n")
    try:
        return _parse(line.decode()).keys() == {"key", "value"} and bool(end) and not rest
    except ValueError:
        return not end and line[:2] in (b"", b"{", b'{"')


def _scanned(folder: str) -> str:
    """A folder name that runs will read. They skip one like `a.tmp`, so its end is escaped."""
    return folder if _ANY_INPUT.enter(folder) else f"{folder[:-1]}%{ord(folder[-1]):02X}"


def _parse(text: str) -> dict[str, Any]:
    try:
        change = loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg}, column {error.colno})") from None
    return change if isinstance(change, dict) else {}


def _key(parsed: Any) -> Key:
    key = tuple(map(_key, parsed)) if isinstance(parsed, list) else parsed
    token(key)
    return key
