"""Finding a project's jobs without running any, for `status` and `--all`."""

import ast
import os
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from glob import glob
from typing import NamedTuple

from mr_cli.base.config import absolute, job_stem
from mr_cli.base.errors import FIRST_JOB, UsageError
from mr_cli.base.stamps import Stamp, stamp_now
from mr_cli.base.text import shown

_MAPS = {"map", "map_table", "reduce_table"}  # The last can do without the others.
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


class _Outline(NamedTuple):
    maps: bool
    starred: list[str]  # The modules that it imports everything from.
    reads: list[str]  # The stems that it spells in `AFTER` and `results`.


def jobs_in(root: str) -> list[str]:
    """The files in `jobs/` that define `map`. Each comes before the jobs that it reads.

    Run in this order, a job can lend its options to those, as it does when it runs alone.
    """
    paths = (absolute(f"{root}/jobs/{name}") for name in glob("[!_]*.py", root_dir=f"{root}/jobs"))
    files = {job_stem(path): path for path in sorted(paths, reverse=True) if _is_job(path)}
    order: list[str] = []

    def visit(stem: str) -> None:
        if path := files.pop(stem, None):
            for earlier in _outline(path).reads:
                visit(earlier)
            order.append(path)

    for stem in list(files):
        visit(stem)
    return order[::-1]


def all_jobs(root: str) -> list[str]:
    """The same, where finding none is a mistake."""
    if paths := jobs_in(root):
        return paths
    raise UsageError(f"there are no jobs in {shown(f'{root}/jobs')}. {FIRST_JOB}")


def _is_job(path: str, above: tuple[str, ...] = ()) -> bool:
    if path in above or not os.path.isfile(path):
        return False
    outline = _outline(path)
    starred = (f"{os.path.dirname(path)}/{name.replace('.', '/')}.py" for name in outline.starred)
    return outline.maps or any(_is_job(other, (*above, path)) for other in starred)


def _outline(path: str) -> _Outline:
    try:
        return _parsed(path, stamp_now(path))
    except OSError:  # It may be a job, and loading it will tell what is wrong.
        return _Outline(True, [], [])


@lru_cache(1000)
def _parsed(path: str, stamp: Stamp) -> _Outline:
    with open(path, "rb") as file:
        source = file.read()
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(_top_level(ast.parse(source)))
    except (SyntaxError, ValueError):  # A broken job must fail, and not drop out of sight.
        named = re.search(
            rb"\b(def|import) +(map|reduce_table)|\bmap(_table)? *=", source.replace(b"\0", b"")
        )
        return _Outline(bool(named), [], [])
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    return _Outline(
        maps=not _MAPS.isdisjoint(map(_bound_name, nodes)),
        starred=[node.module for node in imports if node.module and node.names[0].name == "*"],
        reads=[
            job_stem(inner.value)
            for node in filter(_names_jobs, nodes)
            for inner in ast.walk(node)
            if isinstance(inner, ast.Constant) and isinstance(inner.value, str)
        ],
    )


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from _top_level(child)


def _bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return node.name
        case ast.Name(ctx=ast.Store()):
            return node.id
        case ast.alias():
            return node.asname or node.name
    return None


def _names_jobs(node: ast.AST) -> bool:
    match node:
        case ast.Assign() | ast.AnnAssign():
            return "AFTER" in map(_bound_name, ast.walk(node))
        case ast.Call(func=ast.Name("results") | ast.Attribute(attr="results")):
            return True
    return False
