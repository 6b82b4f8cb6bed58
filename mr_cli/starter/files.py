"""Lists the files that a starter job could read, with the members of archives among them."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple, TypeVar

from mr_cli.formats import archives
from mr_cli.formats.compressed import extension_of
from mr_cli.formats.model import BadFileError
from mr_cli.formats.unpacked import UnpackedFile
from mr_cli.inputs.folder import Folder
from mr_cli.inputs.patterns import Matcher, is_archive

T = TypeVar("T")

# These keep the command quick, whatever the folder holds.
_MOST_FILES = 20_000
_MOST_MEMBERS = 2_000
_MOST_UNPACKED = 128 << 20
# Rotation adds a number or a date, as in app.log.1 and app.log-20260131.
_ending = re.compile(r"(?<=[^/])(\.[a-z][a-z\d]*)(?:[-._]\d[-._\d]*)?\Z", re.IGNORECASE).search


class File(NamedTuple):
    name: str  # As `map` would get it.
    size: int = 0
    path: str = ""  # For a member, that of a temporary copy.
    archive: str = ""  # The name of the archive that holds it.

    @property
    def ending(self) -> str:
        """Such as `.log`, whatever rotation or compression has added. It may be empty."""
        found = _ending(self.name.rpartition(".")[0] if extension_of(self.name) else self.name)
        return found[1].lower() if found else ""

    @contextmanager
    def opened(self) -> Iterator[UnpackedFile]:
        with open(self.path, "rb") as file:
            yield UnpackedFile(self.name, file, self.size, temporary=True)


class Listing(NamedTuple):
    files: list[File]
    complete: bool


def list_files(place: str, glob: str, excluded: Collection[str], scratch: str) -> Listing:
    """What the glob matches, with archives replaced by members, which are copied to `scratch`."""
    sizes: dict[str, int] = {}
    for stamps in Folder(place).scan(Matcher.of([glob]), excluded, lambda warning: None):
        sizes |= {name: stamp[0] for name, stamp in stamps.items()}
        if len(sizes) > _MOST_FILES:
            break
    unpacker, files = _Unpacker(scratch), []
    for name in sorted(sizes):
        file = File(name, sizes[name], f"{place}/{name}")
        files += unpacker.members(file) if is_archive(name) else [file]
    return Listing(files, len(sizes) <= _MOST_FILES and not unpacker.is_full)


def spread(items: Sequence[T], most: int) -> list[T]:
    """At most so many items, evenly spaced."""
    return list(items[:: -(-len(items) // most) or 1])


def weight(files: Collection[File]) -> float:
    """How much of a folder these files are. Both their number and their size count."""
    return float(sum(file.size**0.5 for file in files))


class _Unpacker:
    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._members = self._bytes = 0

    @property
    def is_full(self) -> bool:
        return self._members >= _MOST_MEMBERS or self._bytes >= _MOST_UNPACKED

    def members(self, archive: File) -> list[File]:
        """Those that there is room for. An archive that cannot be read stays a file."""
        if self.is_full:
            return []
        with suppress(BadFileError, OSError):
            return list(self._copies(archive))
        return [archive]

    def _copies(self, archive: File) -> Iterator[File]:
        wanted, limit = Matcher.of(["**"]).holds, archives.SizeLimit(archive.size)
        with archive.opened() as content, ExitStack() as stack:
            if content.kind == "zip":
                members = archives.zip_members(stack.enter_context(content.as_file()), limit)
            else:
                members = archives.tar_members(content.peek, limit)
            for member in members:
                if wanted(member.path):
                    yield self._copy(archive, member)
                if self.is_full:
                    return

    def _copy(self, archive: File, member: archives.Member) -> File:
        """A huge member is cut short, far beyond the part of it that will be read."""
        self._members += 1
        with open(f"{self._scratch}/{self._members}", "wb") as copy:
            for chunk in member.chunks():
                self._bytes += copy.write(chunk)
                if copy.tell() >= _MOST_UNPACKED:
                    break
            return File(f"{archive.name}/{member.path}", copy.tell(), copy.name, archive.name)
