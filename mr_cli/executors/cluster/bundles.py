"""What travels with a job to a cluster: its code, side files and environment variables."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mr_cli.base.layout import STATE_FOLDER
from mr_cli.base.worker_environment import ENVIRONMENT
from mr_cli.dependencies import named, syntax
from mr_cli.dependencies.look import ALL_VARIABLES, PASSING_VARIABLES, matches

_NOT_CODE = (STATE_FOLDER, "fs_map", "__pycache__", "node_modules")


class Bundle(NamedTuple):
    files: dict[str, bytes | None]  # By absolute path. None stands for a folder.
    environment: dict[str, str | None]
    programs: set[str]  # Those of the files that may be run.
    deployment: bytes = b""  # The first bundle of a job has it, pickled.


def travels(kind: str, name: str) -> bool:
    """Packages, and files outside the root, must be on the workers already."""
    by_path = kind in ("file", "program", "path", "listing", "glob", "code")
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
        elif kind == "glob":
            wanted.update(os.path.normpath(f"{root}/{match}") for match in matches(name, root))
        elif kind == "listing" and os.path.isdir(path):
            wanted.update([path, *(f"{path}/{entry}" for entry in os.listdir(path))])
        else:
            wanted.add(path)
    files: dict[str, bytes | None] = {path: None for path in wanted if os.path.isdir(path)}
    for path in filter(os.path.isfile, wanted):
        with open(path, "rb") as file:
            files[path] = file.read()
    return Bundle(files, environment, {path for path in files if os.access(path, os.X_OK)})


def define_memos(paths: Iterable[str]) -> bool:
    for path in filter(os.path.isfile, paths):
        with suppress(SyntaxError, ValueError):  # The job reports it if it imports the module.
            if syntax.parse(path, Path(path).read_bytes()).uses(syntax.MEMO):
                return True
    return False


def named_by(root: str, sources: Mapping[str, bytes]) -> Iterator[tuple[str, str]]:
    """The variables and files that the code's strings name.

    Other tasks may run once without these, but a memo would keep what it answered meanwhile.
    """
    for module in (syntax.parse(*source) for source in sources.items()):
        for text in named.strings(module.statements):
            if text.isidentifier() and text not in PASSING_VARIABLES and text in os.environ:
                yield "environment", text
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
