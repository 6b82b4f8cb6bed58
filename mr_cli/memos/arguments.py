"""Encoding a call's arguments for its key. A change to these bytes would orphan users' answers."""

import inspect
import os
from collections.abc import Callable
from typing import Any

from mr_cli.base.stamps import Stamp, file_digest, stamp_now
from mr_cli.dependencies.look import digest
from mr_cli.dependencies.values import ArgumentEncoder
from mr_cli.job.loader import Job


class Incomparable(Exception):
    """Its text describes the value."""


class Parameters:
    """A function's signature. `f(1)`, `f(x=1)` and a default of 1 make the same call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.signature = inspect.signature(function)
        self._all = self.signature.parameters
        plain = all(p.kind <= p.POSITIONAL_OR_KEYWORD for p in self._all.values())
        self._names = list(self._all) if plain else None

    def encode(
        self,
        encoder: ArgumentEncoder,
        given: tuple[Any, ...],
        named: dict[str, Any],
        start: int = 0,
    ) -> bytes:
        """The arguments from position `start` on."""
        if self._names is not None and not named and len(given) == len(self._names):
            arguments = list(zip(self._names, given))
        else:
            bound = self.signature.bind(*given, **named)
            bound.apply_defaults()
            arguments = list(bound.arguments.items())
        parts = []
        for name, value in arguments[start:]:
            parameter = self._all[name]
            label = b"=" + name.encode() if parameter.kind is parameter.KEYWORD_ONLY else b""
            try:
                parts.append(label + encode(encoder, value))
            except Incomparable as error:
                if value is not parameter.default:  # Such as a client, which is part of the code.
                    raise Incomparable(f"{error} in its argument {name}") from None
        return b"".join(parts)


def encode(encoder: ArgumentEncoder, value: Any) -> bytes:
    data = encoder.encode(value)
    if encoder.opaque:
        kind, encoder.opaque = encoder.opaque[0], []
        raise Incomparable(f"a value of type {kind.__name__}")
    return data


class Paths:
    """The files and folders that are given as a `Path`. Requires `JobMemos.unobserved`."""

    def __init__(self, job: Job) -> None:
        self._job, self._recorder = job, job.observer.recorder
        self._digests: dict[str, tuple[Stamp, bytes]] = {}

    def encode(self, path: str) -> bytes:
        """Its name and its content. An input has the same name wherever the input folder lies."""
        full, ref = os.path.abspath(path), self._job.ref
        name = self._recorder.inputs.get(full) or full.removeprefix(f"{ref.input}/")
        return digest((name.removeprefix(f"{ref.root}/"), self._tree(full)))

    def content(self, path: str) -> bytes:
        stamp, known = stamp_now(path), self._digests.get(path)
        if not known or known[0] != stamp:
            known = self._digests[path] = stamp, file_digest(path)
        return known[1]

    def _tree(self, path: str) -> object:
        os.stat(path)  # A missing file is an error.
        kind = "listing" if os.path.isdir(path) else "file"
        if name := self._recorder.name(path):
            self._job.observer.depend((kind, name), self._recorder.now(kind, name))
        if kind == "file":
            return self.content(path)
        return [(entry, self._tree(f"{path}/{entry}")) for entry in sorted(os.listdir(path))]
