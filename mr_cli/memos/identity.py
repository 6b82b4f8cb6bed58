"""What tells one decorated function from another: its name, and the start of each of its keys."""

import ast
import os
import re
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from mr_cli.dependencies.look import digest
from mr_cli.dependencies.syntax import FUNCTIONS
from mr_cli.dependencies.values import KeyEncoder, enclosed
from mr_cli.job.loader import Job
from mr_cli.memos.records import Definition


def name_of(function: Any, job: Job) -> str:
    """Such as `jobs.search.embed`. It is the name of a folder."""
    path, module = _file_of(function), str(function.__module__)
    if path in job.sources.texts and path.startswith(f"{job.ref.root}/"):
        module = path.removeprefix(f"{job.ref.root}/").removesuffix(".py")
    return re.sub(r"[<>]", "", f"{module}.{function.__qualname__}").replace("/", ".")


def identify(function: Any, inner: Any, version: bytes, job: Job) -> bytes:
    """`inner` is the function without its other decorators.

    Two closures of one function differ by what they enclose, as by an argument. With a version,
    what a decorator encloses is left out: a change there must stop the run, and not pay again.
    """
    encoder, layers = KeyEncoder(job.sources.loaded, job.observer.recorder.portable), [inner]
    while not version and function is not inner:
        layers += [function] if _file_of(function) in job.sources.texts else []
        function = function.__wrapped__
    held = encoder.digest([enclosed(layer) for layer in layers])
    functions = [code for code in (inner, *encoder.code) if isinstance(code, FunctionType)]
    return digest((version, held, [_place(one.__code__, job) for one in functions]))


def definition_of(function: Any, job: Job) -> Definition | None:
    if (path := _file_of(function)) not in job.sources.texts:
        return None
    for statement in job.sources.module(path).at(function.__code__.co_firstlineno):
        for node in statement.nodes:
            if isinstance(node, FUNCTIONS) and node.name == function.__name__:
                body = statement.digest_of([node.args, *node.body[bool(ast.get_docstring(node)) :]])
                return Definition(os.path.relpath(path, job.ref.root), function.__qualname__, body)
    return None


def _place(code: CodeType, job: Job) -> object:
    """Among functions of one name, as two lambdas are, or two branches of a factory."""
    if (path := code.co_filename) not in job.compiler.compiled:
        return None
    module = job.sources.module(path)

    def bound(other: CodeType) -> list[str]:
        statements = module.at(other.co_firstlineno) if other.co_qualname[0] == "<" else []
        return sorted(name for statement in statements for name in statement.binds)

    namesakes = (
        c for c in _inside(job.compiler.compiled[path]) if c.co_qualname == code.co_qualname
    )
    rivals = [other for other in namesakes if bound(other) == bound(code)]
    return bound(code), rivals.index(code) if code in rivals else None


def _inside(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _inside(constant)


def _file_of(function: Any) -> str:
    return getattr(getattr(function, "__code__", None), "co_filename", "")
