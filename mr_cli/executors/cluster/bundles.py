"""What travels with a job to a cluster: its code, side files and environment variables."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mr_cli.dependencies import syntax
from mr_cli.dependencies.look import ALL_VARIABLES, CONTENT_KINDS, matches
from mr_cli.layout import STATE_FOLDER
from mr_cli.worker_environment import ENVIRONMENT

_NOT_CODE = (STATE_FOLDER, "fs_map", "__pycache__", "node_modules")
_IMPORTS_MEMO = re.compile(rb"mr_cli(?s:.*)\bmemo\b").search
_VARIABLE = re.compile(rb"""(?:environ(?:\.get)?|getenv)[(\[]\s*["'](\w+)""")


class Bundle(NamedTuple):
    files: dict[str, bytes | None]  # By absolute path. None stands for a folder.
    environment: dict[str, str | None]
    deployment: bytes = b""  # The first bundle of a job has it, pickled.


def travels(kind: str, name: str) -> bool:
    """Packages, and files outside the root, must be on the workers already."""
    by_path = kind in (*CONTENT_KINDS, "missing", "path", "listing", "glob", "matches", "code")
    return kind in ("environment", "secret") or (by_path and not os.path.isabs(name))


def pack(root: str, dependencies: Iterable[tuple[str, str]], paths: Iterable[str] = ()) -> Bundle:
    wanted = {root, *paths}
    environment: dict[str, str | None] = {}
    for kind, name in dependencies:
        path = os.path.normpath(os.path.join(root, name))
        if (kind, name) == ("environment", ALL_VARIABLES):
            environment.update(os.environ | ENVIRONMENT)
        elif kind in ("environment", "secret"):
            environment[name] = os.environ.get(name)
        elif kind in ("glob", "matches"):
            wanted.update(os.path.normpath(f"{root}/{match}") for match in matches(name, root))
        elif kind == "listing" and os.path.isdir(path):
            wanted.update([path, *(f"{path}/{entry}" for entry in os.listdir(path))])
        else:
            wanted.add(path)
    files: dict[str, bytes | None] = {path: None for path in wanted if os.path.isdir(path)}
    for path in filter(os.path.isfile, wanted):
        with open(path, "rb") as file:
            files[path] = file.read()
    return Bundle(files, environment)


def import_memo(modules: Iterable[str]) -> bool:
    return any(_IMPORTS_MEMO(Path(path).read_bytes()) for path in filter(os.path.isfile, modules))


def named(root: str, sources: Iterable[bytes]) -> Iterator[tuple[str, str]]:
    """The variables and files that the code spells.

    Other tasks may run once without these, but a memo would keep what it answered meanwhile.
    """
    for source in sources:
        yield from (("environment", name.decode()) for name in _VARIABLE.findall(source))
        for text in syntax.strings(syntax.parse(source)):
            if not text.startswith("..") and os.path.isfile(os.path.join(root, text)):
                yield "file", os.path.normpath(text)


def modules_beside(job: str) -> Iterator[str]:
    """All that the job could import from its folder, since a function may import late."""
    for folder, inner, names in os.walk(os.path.dirname(job)):
        inner[:] = [
            name
            for name in inner
            if name.isidentifier()
            and name not in _NOT_CODE
            and not os.path.exists(f"{folder}/{name}/pyvenv.cfg")
        ]
        yield from (f"{folder}/{name}" for name in names if name.endswith(".py"))
