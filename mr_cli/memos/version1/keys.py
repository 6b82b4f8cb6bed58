"""The keys under which format version 1 kept the answers of a call."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest

from mr_cli.memos.version1 import syntax
from mr_cli.memos.version1.arguments import Incomparable, Parameters, Spelling
from mr_cli.memos.version1.constants import SCALARS, Constants
from mr_cli.memos.version1.digests import digest
from mr_cli.memos.version1.reach import Modules, Reach

_parameters_of = lru_cache(64)(Parameters)


class LoadedJob(NamedTuple):
    root: str
    loaded: dict[str, str]  # The paths of the job's own modules, by name.
    source_of: Callable[[str], tuple[str, bytes] | None]  # A module's file and text, by its name.
    parameters: dict[str, object]  # What `param` has returned.
    given_parameters: dict[str, object]  # From `--set` and the configuration.
    side_inputs: dict[str, bytes]  # The typed digest of each job whose results it asked for.
    logged_times: set[str]  # The top-level names that hold a time only for logging.
    temporary: tuple[str, ...]  # The folders that it got from `tempfile`, each ending in a slash.
    has_secrets: bool


def identity(function: Any, inner: Any, version: object, job: LoadedJob) -> bytes:
    """Call it while the top-level values are as loading left them.

    `function` is what `@memo` was given, and `inner` is that without its other decorators.
    """
    if version is None:
        return _plain_identity(function, job)
    cells = [cell.cell_contents for cell in getattr(inner, "__closure__", None) or ()]
    constants = Constants(job.root, job.temporary, job.has_secrets, ())
    return digest((version, constants.digest(cells) if cells else None))


def keys(
    identity: bytes,
    function: Any,
    given: tuple[Any, ...],
    named: dict[str, Any],
    items: list[Any] | None,
    content: Callable[[str], bytes],
) -> list[bytes] | None:
    """The key of a call, or of each of a batch's `items`. None if the call could not be kept.

    `content` gives the `file_digest` of a file.
    """
    spelling, parameters = Spelling(partial(_content, content)), _parameters_of(function)
    try:
        if items is None:
            return [xxh3_128_digest(identity + parameters.spell(spelling, given, named))]
        rest = parameters.spell(spelling, given, named, start=1)
        return [xxh3_128_digest(identity + spelling.of(item) + rest) for item in items]
    except (Incomparable, RecursionError, OSError):
        return None


def _content(of_file: Callable[[str], bytes], path: str) -> bytes:
    full = os.path.abspath(path)
    if os.path.isdir(full):
        return digest([(n, _content(of_file, f"{full}/{n}")) for n in sorted(os.listdir(full))])
    return of_file(full)


def _plain_identity(function: Any, job: LoadedJob) -> bytes:
    modules = Modules(job.loaded, job.source_of)
    reach = Reach(modules)
    constants = _Reaching(job, modules, reach)
    forms = {"": constants.digest(function)}
    own = reach.statements
    while names := [key for key in reach.values if f"{key[0].name}.{key[1]}" not in forms]:
        for module, name in names:
            namespace = getattr(sys.modules.get(module.name), "__dict__", {})
            # A function sets such a name when it first runs, and a hit does not run it.
            varies = any(name in one.globals for one in own) or name in job.logged_times
            value = None if varies else namespace.get(name)
            forms[f"{module.name}.{name}"] = constants.digest((name, value))
    asked = syntax.requests([statement.node for statement in own])
    computed = {kind for kind, name in asked if not isinstance(name, str)}
    given = _given(job, constants).items()
    requested = [(key, found) for key, found in given if key in asked or key[0] in computed]
    return digest([reach.code(), sorted(map(repr, forms.values())), sorted(requested)])


def _given(job: LoadedJob, constants: Constants) -> dict[tuple[str, str], bytes]:
    """The digests of the parameters and side inputs that the job asked for."""
    found = {("results", name): typed for name, typed in job.side_inputs.items()}
    for name, value in job.parameters.items():
        form = constants.form(value)
        if type(value) not in SCALARS:  # What the form lacks shows in the text that was given.
            form = form, job.given_parameters.get(name)
        found["parameter", name] = digest(form)
    return found


class _Reaching(Constants):
    """A function or a class that is met among the values is reached too, as in a registry."""

    def __init__(self, job: LoadedJob, modules: Modules, reach: Reach) -> None:
        super().__init__(job.root, job.temporary, job.has_secrets, job.loaded)
        self._own, self._reach = modules, reach

    def form(self, value: Any) -> object:
        if isinstance(value, FunctionType):
            self._meet(value.__code__)
        elif isinstance(value, type) and value.__module__ in self._modules:
            if module := self._own.named(value.__module__):
                for statement in module.statements:
                    if value.__qualname__.partition(".")[0] in statement.binds:
                        self._reach.add(module, statement)
        elif type(value).__module__ != "builtins":  # A library's wrapper, such as a retry.
            with suppress(Exception):
                self._meet(vars(value)["__wrapped__"].__code__)
        return super().form(value)

    def _meet(self, code: CodeType) -> None:
        if module := self._own.in_file(code.co_filename):
            if statement := module.at(code.co_firstlineno):
                self._reach.add(module, statement)
