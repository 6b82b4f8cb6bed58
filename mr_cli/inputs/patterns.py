"""Matching `INPUT` globs one folder at a time, so that a walk enters only what can match."""

import re
from collections.abc import Callable, Iterable
from fnmatch import translate
from functools import cache, cached_property

_UNFINISHED = (".tmp", ".part", ".crdownload", "~")
_WILDCARD = re.compile(r"[*?[]")

_Parts = tuple[str, ...]


class Matcher:
    """What remains of some globs inside one folder."""

    def __init__(self, remainders: Iterable[_Parts]) -> None:
        self._remainders = set(remainders)
        for parts in list(self._remainders):
            while parts[0] == "**":  # It may stand for no folder at all.
                self._remainders.add(parts := parts[1:])

    @classmethod
    def of(cls, patterns: Iterable[str]) -> "Matcher":
        return cls(map(_parts, patterns))

    def enter(self, folder: str) -> "Matcher | None":
        """The matcher for a subfolder, or None if nothing in it can match."""
        inside = [
            parts if parts[0] == "**" else parts[1:]
            for parts in self._remainders
            if len(parts) > 1 and _compiled(parts[0], False).match(folder)
        ]
        return Matcher(inside) if inside else None

    def inside(self, path: str) -> "Matcher | None":
        """Like `enter`, for a relative path of any depth."""
        if not path:
            return self
        name, _, rest = path.partition("/")
        inner = self.enter(name)
        return inner and inner.inside(rest)

    @cached_property
    def file(self) -> Callable[[str], object]:
        """Tells whether a file of this folder matches."""
        names = [_compiled(parts[0], True).pattern for parts in self._remainders if len(parts) == 1]
        return re.compile("|".join(names) or "(?!)").match

    def select(self, names: Iterable[str]) -> list[str]:
        """Those of the relative paths that match."""

        @cache
        def inside(folder: str) -> Matcher | None:
            if not folder:
                return self
            parent, _, name = folder.rpartition("/")
            outer = inside(parent)
            return outer and outer.enter(name)

        parted = ((name, *name.rpartition("/")[::2]) for name in names)
        return [name for name, folder, file in parted if (m := inside(folder)) and m.file(file)]


def fixed_folder(pattern: str) -> str:
    """The folder that a glob names before its first wildcard."""
    return _WILDCARD.split("/".join(_parts(pattern)))[0].rpartition("/")[0]


@cache
def covering(pattern: str) -> Callable[[str], object]:
    """Tells whether a glob matches a path or a folder above it. Hidden names are not special."""
    parts = _parts(pattern)
    return lambda path: _covers(parts, path.split("/"))


def _covers(parts: _Parts, names: list[str]) -> bool:
    if not parts or not names:
        return not parts
    if parts[0] == "**":
        return any(_covers(parts[1:], names[at:]) for at in range(len(names)))
    return bool(_plain(parts[0]).match(names[0])) and _covers(parts[1:], names[1:])


def _parts(pattern: str) -> _Parts:
    parts = tuple(part for part in pattern.split("/") if part not in ("", "."))
    if pattern.endswith("/") or not parts:
        parts += ("**",)
    return (*parts, "*") if parts[-1] == "**" else parts


def _translated(part: str, is_file: bool) -> str:
    extension = re.search(r"(?<=.)(\.\w+)+\Z", part) if is_file else None
    stem = part[: extension.start()] if extension else part
    body = translate(stem)[:-2]  # Without its end anchor.
    return f"{body}(?i:{re.escape(extension[0])})" if extension else body


@cache
def _plain(part: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{_translated(part, True)})\Z")


@cache
def _compiled(part: str, is_file: bool) -> re.Pattern[str]:
    body = _translated(part, is_file)
    if _WILDCARD.search(part):
        if not part.startswith("."):
            body = r"(?!\.)" + body
        if not part.lower().endswith(_UNFINISHED):
            body += "".join(f"(?<!(?i:{re.escape(end)}))" for end in _UNFINISHED)
    return re.compile(rf"(?:{body})\Z")
