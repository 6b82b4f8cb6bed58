"""What a memo without a version depends on, as far as its code tells before it is called."""

import ast
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

from mr_cli.dependencies import syntax
from mr_cli.dependencies.look import digest
from mr_cli.job.constants import Constants
from mr_cli.job.fingerprint import given
from mr_cli.job.loader import Job
from mr_cli.memos.reach import Modules, Reach, Statement

_WORD = re.compile(r"[\w.-]+")
NAMED, NEAR = 2, 1


class Words:
    """The strings in some code, which hint at the files and variables that it reads."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.texts = list(texts)
        self._words = {word for text in self.texts for word in _WORD.findall(text)}
        self._words |= {os.path.basename(text) for text in self.texts}

    def hint(self, name: str) -> int:
        """`NAMED` if they spell its last part, `NEAR` if its folder or its stem, or else 0."""
        folder, last = os.path.split(name)
        if last in self._words:
            return NAMED
        near = (os.path.basename(folder), os.path.splitext(last)[0])
        return NEAR if any(part and part in self._words for part in near) else 0


class Fingerprint:
    """Make it while the top-level values are as loading left them."""

    def __init__(self, function: Any, job: Job, modules: Modules) -> None:
        self.reach = reach = Reach(modules)
        constants = _Reaching(job, modules, reach)
        forms = {"": constants.digest(function)}
        own = reach.statements
        while names := [key for key in reach.values if f"{key[0].name}.{key[1]}" not in forms]:
            for module, name in names:
                namespace = getattr(sys.modules.get(module.name), "__dict__", {})
                # A function sets such a name when it first runs, and a hit does not run it.
                varies = (
                    any(name in one.globals for one in own) or name in job.importer.logged_times
                )
                value = None if varies else namespace.get(name)
                forms[f"{module.name}.{name}"] = constants.digest((name, value))
        nodes = [statement.node for statement in own]
        asked = syntax.requests(nodes)
        computed = {kind for kind, name in asked if not isinstance(name, str)}
        requested = [
            (key, seen.digest)
            for key, seen in given(job.context, constants).items()
            if key in asked or key[0] in computed
        ]
        self.digest = digest([reach.code(), sorted(map(repr, forms.values())), sorted(requested)])
        reach.packages |= syntax.packages({str(function.__module__).partition(".")[0]})
        reach.packages -= {name for name in reach.packages if modules.named(name)}

        parameters = [str(job.context.parameters[n]) for (k, n), _ in requested if k == "parameter"]
        self.words = Words([*_strings(own), *constants.texts, *parameters])
        others = (one for module in modules.loaded() for one in module.statements if one not in own)
        self.other_words = Words(_strings(others))
        self.caches = any(one.defines and one.remembers for one in own)
        running = (node for one in own if not one.defines for node in one.nodes)
        self.loads = any(isinstance(node, ast.Call) for node in running)


class _Reaching(Constants):
    """A function or a class that is met among the values is reached too, as in a registry."""

    def __init__(self, job: Job, modules: Modules, reach: Reach) -> None:
        super().__init__(job.observer.recorder, job.importer.loaded)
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


def _strings(statements: Iterable[Statement]) -> list[str]:
    return syntax.strings([statement.node for statement in statements])
