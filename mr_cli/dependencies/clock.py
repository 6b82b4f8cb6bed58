"""Hearing the job read the clock, and telling whether that can change a result."""

import ast
import builtins
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from types import FrameType
from typing import Any

from mr_cli.dependencies import hooks
from mr_cli.dependencies.calls import Line, memo_call
from mr_cli.dependencies.clock_sites import DATE, IGNORED, Finder, Site, Use, sites_in_sql
from mr_cli.dependencies.look import Key, clock_name
from mr_cli.dependencies.recorder import Recorder
from mr_cli.dependencies.syntax import Module

PROBE = "__mrun_clock__"  # Called with the number of a site and its value, which it may wrap.
_LOGGING = ("logging", "warnings", "tqdm", "loguru", "structlog")


class Clock:
    def __init__(self, recorder: Recorder) -> None:
        self.counted: dict[tuple[str, Site], Key] = {}  # By file.
        self._recorder = recorder
        self._sites: list[tuple[str, Site]] = []
        self._namespaces: dict[str, dict[str, Any]] = {}
        self._carriers: dict[str, list[Use]] = {}
        # Until the job has loaded: each read, with the top-level line that led to it.
        self._on_import: list[tuple[Line, str, Site, Any]] | None = []

    def instrument(self, module: Module, namespace: dict[str, Any], is_job: bool) -> None:
        """Wrap each site in a call of `PROBE`. This changes the module's tree."""
        finder = Finder(module, is_job)
        found = dict(finder.sites())
        self._carriers |= finder.carriers
        self._namespaces[module.path], namespace[PROBE] = namespace, self._probe
        numbers = {node: number for number, node in enumerate(found, len(self._sites))}
        self._sites += [(module.path, site) for site in found.values()]

        class Wrapper(ast.NodeTransformer):
            def visit(self, node: Any) -> ast.AST:
                self.generic_visit(node)
                if node in numbers:
                    probe = ast.Name(PROBE, ast.Load())
                    call = ast.Call(probe, [ast.Constant(numbers[node]), node], [])
                    node = ast.copy_location(call, node)
                return node  # type: ignore[no-any-return]

        Wrapper().visit(module.tree)

    def logged(self, path: str) -> set[str]:
        """The job's top-level names that hold a time only for logging."""
        namespace = self._namespaces.get(path, {})
        return {name for name, uses in self._carriers.items() if not _matters(uses, namespace)}

    def loaded(self, is_compared: Callable[[Line], bool]) -> bool:
        """Count the top level's reads, unless they went into values that are compared.

        Returns whether any of them matters.
        """
        reads, self._on_import = self._on_import or [], None
        # A logger may be made after the time is taken.
        reads = [r for r in reads if _matters(r[2].uses, self._namespaces[r[1]])]
        for top, path, site, value in reads:
            if not is_compared(top):
                self._count(path, site, value, _matters(site.uses, self._namespaces[path]))
        return bool(reads)

    def count_every_function(self) -> None:
        """A child process that runs the job's functions cannot tell which lines it reaches."""
        for path, site in list(self._sites):
            if site.in_function and (matters := _matters(site.uses, self._namespaces[path])):
                self._count(path, site, None, matters)

    def count_sql(self, path: str, script: str) -> None:
        for site in sites_in_sql(script):
            self._count(path, site, None, site.uses[0].matters)

    def _probe(self, number: int, value: Any) -> Any:
        path, site = place = self._sites[number]
        if site.is_sql:
            self._read(path, site, None, site.uses[0].matters)
            return value
        # A method of the job's own may be called `now`. If it reads the clock, it has a site.
        code = getattr(getattr(value, "__func__", value), "__code__", None)
        if place in self.counted or (code and code.co_filename in self._recorder.sources.texts):
            return value
        matters = _matters(site.uses, self._namespaces[path], sys._getframe(1))
        return partial(self._call, path, site, matters, value) if matters else value

    def _call(
        self, path: str, site: Site, matters: int, function: Any, /, *a: Any, **k: Any
    ) -> Any:
        self._read(path, site, value := function(*a, **k), matters)
        return value

    def _read(self, path: str, site: Site, value: Any, matters: int) -> None:
        if (path, site) in self.counted or memo_call.get():  # A memo's first answer stands.
            return
        texts = self._recorder.sources.texts
        frames = () if self._on_import is None or site.is_sql else hooks.frames()
        tops = (f for f in frames if f.f_code.co_name == "<module>")
        top = next((f for f in tops if f.f_code.co_filename in texts), None)
        if top and self._on_import is not None:
            self._on_import.append(((top.f_code.co_filename, top.f_lineno), path, site, value))
        else:
            self._count(path, site, value, matters)

    def _count(self, path: str, site: Site, value: Any, matters: int) -> None:
        if memo_call.get():
            return
        zone = getattr(value, "tzinfo", None) and value.utcoffset()
        offset = 0 if site.utc else None if zone is None else int(zone.total_seconds())
        daily = matters == DATE or (hasattr(value, "day") and not hasattr(value, "hour"))
        line = f"{os.path.relpath(path, self._recorder.root)}:{site.line}"
        self.counted[path, site] = key = "date" if daily else "clock", clock_name(line, offset)
        self._recorder.note(*key)


def _matters(
    uses: Iterable[Use], namespace: Mapping[str, Any], frame: FrameType | None = None
) -> int:
    """The most that any use makes of a time. `frame` is that of the code which reads it."""
    most = IGNORED
    for use in uses:
        if use.matters > most and not (use.callee and _only_reports(_find(use, namespace, frame))):
            most = use.matters
    return most


def _find(use: Use, namespace: Mapping[str, Any], frame: FrameType | None) -> object:
    name, *attributes = use.callee
    if not use.local_to:
        found = namespace.get(name, getattr(builtins, name, None))
    elif frame and frame.f_code.co_firstlineno <= use.local_to <= frame.f_lineno:
        found = frame.f_locals.get(name)
    else:
        return None
    try:
        for attribute in attributes:
            found = getattr(found, attribute)
    except Exception:
        return None
    return found


def _only_reports(callee: Any) -> bool:
    """Whether it prints, logs or sleeps, or is a stream that nothing can read back."""
    if callee is print or callee is time.sleep:
        return True
    if callee is getattr(sys.modules.get("asyncio"), "sleep", print):
        return True
    holder = getattr(callee, "__self__", callee)
    if holder is sys.stdout or holder is sys.stderr or getattr(holder, "mode", "") in ("a", "ab"):
        return True
    kinds = (callee, *(holder if isinstance(holder, type) else type(holder)).__mro__)
    modules = (str(getattr(kind, "__module__", "")).lstrip("_") for kind in kinds)
    return any(module.partition(".")[0] in _LOGGING for module in modules)
