"""Chooses an INPUT that selects some files, will select more of their like, and skips the rest."""

import glob
import os
from collections.abc import Sequence
from itertools import groupby

from mr_cli.inputs.patterns import ARCHIVE_ENDINGS, Matcher
from mr_cli.starter.files import File


def exactly(name: str) -> str:
    """The glob for one name. One that began with `!` would leave it out."""
    return "./" * name.startswith("!") + glob.escape(name)


def input_for(wanted: list[File], others: list[File], folder: str, deep: bool) -> list[str]:
    """The shortest list of globs, and of those the widest.

    All `wanted` lie under `folder`, which is empty or ends in a slash. With `deep`, there may be
    more in subfolders that were not listed.
    """
    names = [file.archive or file.name for file in wanted]
    shared = os.path.commonprefix(names)  # noqa: RUF071 (It may end inside a file's name.)
    inner, slash, start = shared.rpartition("/")
    start = start.partition(".")[0].rstrip("0123456789-_ ")  # Later files will have other numbers.
    beginnings = [(folder, ""), (inner + slash, ""), (inner + slash, start)]
    choices = []
    for under, start in beginnings[: 1 if deep else None]:
        globs = _by_ending(wanted, under, start, deep)
        if len(_selected(globs, wanted)) == len(wanted):
            choices.append(globs + _exclusions(_selected(globs, others), wanted))
    if not (deep and choices):
        choices.append([exactly(file.name) for file in wanted])
    return min(choices, key=len)


def narrowed(pattern: str, wanted: list[File], others: list[File]) -> list[str]:
    """The user's own glob, without the other files that it selects."""
    return [pattern, *_exclusions(_selected([pattern], others), wanted)]


def _by_ending(files: list[File], folder: str, start: str, deep: bool) -> list[str]:
    deep = deep or any("/" in (file.archive or file.name)[len(folder) :] for file in files)
    grown = {file.ending for file in files if not file.name.lower().endswith(file.ending)}
    top = exactly(folder) + "**/" * deep + (exactly(start) if start else "")
    return sorted({f"{top}{_into_archive(f)}*{f.ending}{'*' * (f.ending in grown)}" for f in files})


def _into_archive(file: File) -> str:
    return "".join(f"*{end}/**/" for end in ARCHIVE_ENDINGS if file.archive.lower().endswith(end))


def _exclusions(strays: list[File], wanted: list[File]) -> list[str]:
    """One for each extension that no wanted file has, and one for each other stray."""
    needed = {""} | {
        os.path.splitext(part)[1].lower() for f in wanted for part in f.name.split("/")
    }
    found = set()
    for file in strays:
        extension = os.path.splitext(file.name)[1]
        alone = extension.lower() in needed
        found.add(f"!{glob.escape(file.name)}" if alone else f"!**/*{glob.escape(extension)}")
    return sorted(found)


def _selected(globs: Sequence[str], files: list[File]) -> list[File]:
    """Those that a run would take."""
    matcher, names = Matcher.of_input(globs), set()
    for archive, some in groupby(files, lambda file: file.archive):
        if not archive or matcher.holds(archive):
            inner = Matcher.of_members(globs, archive) if archive else matcher
            names.update(inner.select(file.name for file in some))
    return [file for file in files if file.name in names]
