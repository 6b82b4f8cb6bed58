"""The files and variables that a job's strings name.

Where the kernel cannot tell what native code reads, these files stand in for that.
"""

import os
import re
from collections.abc import Iterable, Iterator

from mr_cli.dependencies.look import PASSING_VARIABLES, Key
from mr_cli.dependencies.syntax import Statement

_WORD = re.compile(r"""[^\s'"`(),;<>|&=\[\]{}]+""")
_QUOTED = re.compile(r"""'([^'\n]+)'|"([^"\n]+)\"""")
_URL_PARTS = re.compile(r"\A(?:file://|file:|\w+:///)|\?\w.*")
_FILE_NAME = re.compile(r"[\w/~*?.-]*[\w*?]\.[A-Za-z]\w{0,9}").fullmatch
_VARIABLE = re.compile(r"\$\{?([A-Z_][A-Z0-9_]*)|\A([A-Z_][A-Z0-9_]{2,})\Z")
_LONGEST_PATH = 1024
_MOST_FOLDERS = 20
_NOT_SIDE_FILES = {"INPUT", "AFTER", "DEPENDS", "KEY_COLUMNS", "COLUMNS"}


def strings(statements: Iterable[Statement]) -> list[str]:
    kept = (one for one in statements if _NOT_SIDE_FILES.isdisjoint(one.binds))
    return [text for statement in kept for text in statement.strings]


def words(texts: Iterable[str]) -> set[str]:
    """The parts of strings that may be paths: all of one, or a piece of SQL or of a command."""
    parts = (p for t in texts for p in (t, *map("".join, _QUOTED.findall(t)), *_WORD.findall(t)))
    plausible = (part for part in parts if len(part) < _LONGEST_PATH and part.isprintable())
    return {os.path.expanduser(_URL_PARTS.sub("", part)) for part in plausible} - {""}


def files(texts: Iterable[str], starts: list[str]) -> Iterator[Key]:
    """Files and globs, by absolute path. A word may start from a folder that another one names.

    A missing file counts if it looks like one, and lies in the first of the `starts`.
    """
    found, folders = sorted(words(texts)), list(starts)
    for folder in folders:
        for word in found:
            path = os.path.normpath(os.path.join(folder, word))
            if os.path.isdir(path):
                is_new = path not in folders and len(folders) < _MOST_FOLDERS
                folders += [path] if is_new and word.strip("./") else []
            elif os.path.isfile(path):
                yield "file", path
            elif folder == starts[0] and _FILE_NAME(word) and not word.startswith("**"):
                yield "glob" if "*" in word else "file", path


def variables(texts: Iterable[str]) -> set[str]:
    """Those named as `$NAME`, or by a whole string in capitals."""
    names = {"".join(found) for text in texts for found in _VARIABLE.findall(text)}
    return names - PASSING_VARIABLES - {"PATH", "PWD"}
