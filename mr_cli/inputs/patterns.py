"""Matching `INPUT` globs one folder at a time, so that a walk enters only what can match."""

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import translate
from functools import cache, cached_property

_UNFINISHED = (".tmp", ".part", ".crdownload", "~")
# Files that Spark and desktops leave among data. Other names that begin with _ may well be data.
# Office's lock files begin with ~$, but so may the .json file that `feed` writes for a key.
_LITTER_FILE = (
    r"_SUCCESS|_(?:common_)?metadata|_(?:committed|started)_[^.]*|.*_\$folder\$"
    r"|(?i:Thumbs\.db|desktop\.ini)|~\$.*(?<!\.json)"
)
_LITTER_FOLDER = "_temporary|_spark_metadata|__MACOSX"
ARCHIVE_ENDINGS = (
    *(".zip", ".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".tzst"),
    *(".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst"),
)
_WILDCARD = re.compile(r"[*?[]")

_Parts = tuple[str, ...]


class Matcher:
    """Matches names in one folder, by the parts of each glob and exclusion that are left there."""

    def __init__(self, remainders: Iterable[_Parts], exclusions: Iterable[_Parts] = ()) -> None:
        self._remainders, self._exclusions = _expanded(remainders), _expanded(exclusions)

    @classmethod
    def of(cls, patterns: Iterable[str], exclusions: Iterable[str] = ()) -> "Matcher":
        return cls(map(_parts, patterns), map(_parts, exclusions))

    @classmethod
    def of_input(cls, patterns: Sequence[str]) -> "Matcher":
        """For the files that a job's INPUT selects."""
        return cls.of(included(patterns), excluded(patterns))

    @classmethod
    def of_members(cls, patterns: Sequence[str], archive: str) -> "Matcher":
        """For an archive's members. All match, unless INPUT has only globs that lead inside it."""
        globs = _without_exclusions(patterns)
        if cls.of(globs).holds(archive) or not cls.of(included(patterns)).holds(archive):
            globs.append(_WILDCARD.sub(r"[\g<0>]", archive) + "/**")
        return cls.of(globs, excluded(patterns))

    def enter(self, folder: str) -> "Matcher | None":
        """The matcher for a subfolder, or None if nothing in it can match."""
        inside = [
            parts if parts[0] == "**" else parts[1:]
            for parts in self._remainders
            if len(parts) > 1 and _compiled(parts[0], False).match(folder)
        ]
        exclusions = []
        for parts in self._exclusions:
            if _plain(parts[0]).match(folder):
                if len(parts) == 1:
                    return None
                exclusions.append(parts if parts[0] == "**" else parts[1:])
        return Matcher(inside, exclusions) if inside else None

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
        barred = [f"(?!{_plain(parts[0]).pattern})" for parts in self._exclusions if not parts[1:]]
        return re.compile(f"{''.join(barred)}(?:{'|'.join(names) or '(?!)'})").match

    def holds(self, path: str) -> bool:
        """Whether a file matches, by its relative path."""
        folder, _, name = path.rpartition("/")
        inner = self.inside(folder)
        return bool(inner and inner.file(name))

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


def _expanded(remainders: Iterable[_Parts]) -> set[_Parts]:
    found = set(remainders)
    for parts in list(found):
        while parts[0] == "**":  # It may stand for no folder at all.
            found.add(parts := parts[1:])
    return found


def is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVE_ENDINGS)


def included(patterns: Sequence[str]) -> list[str]:
    """The globs of an INPUT that select files. One that leads into an archive selects that too."""
    globs = _without_exclusions(patterns)
    parted = map(_parts, globs)
    return globs + [
        "/".join(parts[:at])
        for parts in parted
        for at in range(1, len(parts))
        if is_archive(parts[at - 1])
    ]


def excluded(patterns: Sequence[str]) -> list[str]:
    return [pattern[1:] for pattern in patterns if pattern.startswith("!")]


def _without_exclusions(patterns: Sequence[str]) -> list[str]:
    return [pattern for pattern in patterns if not pattern.startswith("!")] or ["**/*"]


def fixed_folder(pattern: str) -> str:
    """The folder that a glob names before its first wildcard."""
    return _WILDCARD.split("/".join(_parts(pattern)))[0].rpartition("/")[0]


@cache
def covering(pattern: str) -> Callable[[str], bool]:
    """A test of whether the glob matches a path, or any folder above that path."""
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
        litter = rf"(?:{_LITTER_FILE if is_file else _LITTER_FOLDER})\Z"
        if not re.match(litter, part):
            body = f"(?!{litter}){body}"
        if not part.lower().endswith(_UNFINISHED):
            body += "".join(f"(?<!(?i:{re.escape(end)}))" for end in _UNFINISHED)
    return re.compile(rf"(?:{body})\Z")
